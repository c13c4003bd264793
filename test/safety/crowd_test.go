package safety_test

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/localpg"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/loader"
	"warehouse-loader/partition"
)

func TestSeveralProcessesSetUpAndLoadOneDayAtOnce(t *testing.T) {
	t.Parallel()
	f := loadertest.New(t, ordersDDL)
	file := f.Write("in.csv", rows(100, 1))
	var group sync.WaitGroup
	for range 4 {
		load := reload(f, f.URL, file)
		group.Go(func() { load.succeed(t) })
	}
	group.Wait()
	f.Expect("select status, count(*), sum(inserted) from loader.runs group by 1 order by 1", "loaded|1|100", "unchanged|3|0")
	f.Expect("select count(*) = count(distinct version_id) from loader.migrations", "t")
}

func TestManyDaysAndTablesLoadAtOnce(t *testing.T) {
	t.Parallel()
	tables := map[string]config.Mode{"orders": config.Swap, "patched": config.Patch, "upserted": config.Upsert, "monthly": config.Swap, "mixed": config.Swap}
	ddl := "create table customers (id int primary key); insert into customers select generate_series(0, 99);"
	for name := range tables {
		ddl += strings.ReplaceAll(ordersDDL+"create index on orders (version); alter table orders add foreign key (version) references customers;", "orders", name)
	}
	f := onServer(t, ddl+`create table monthly_202608 partition of monthly for values from ('2026-08-01') to ('2026-09-01');
		create table orders_rest partition of orders default;
		create table orders_20260905 partition of orders for values from ('2026-09-05') to ('2026-09-06');
		grant select on orders_20260905 to public`)
	days := rounds(6, 24)
	f.Loader.Config.Workers = 12
	for version := 1; version <= 2; version++ {
		var jobs []loader.Job
		for name, mode := range tables {
			for d := range days {
				settings := config.NewTable(name)
				if settings.Mode = mode; name == "mixed" {
					settings.Mode = modes[(d+version)%2]
				}
				// The second time, new days take after siblings that are being swapped.
				jobs = append(jobs, jobOn(f, today+day.Day(d*2), settings, rows(50, version)))
				if version == 2 && name == "orders" {
					jobs = append(jobs, jobOn(f, today+day.Day(d*2+1), settings, rows(50, version)))
				}
			}
		}
		f.Loader.RunAll(t.Context(), jobs, func(job loader.Job, _ []loader.Result, err error) {
			if err != nil {
				t.Errorf("%s %s: %v", job.Targets[0].Name, job.Day, err)
			}
		})
	}
	for name := range tables {
		f.Expect("select count(*), min(version) from "+name, fmt.Sprintf("%d|2", 50*days*map[bool]int{false: 1, true: 2}[name == "orders"]))
	}
	f.Expect("select relname from pg_class where relname ~ '^orders_2026....$' and not has_table_privilege('public', oid, 'select')")
	// In such a crowd a swap may give way to a patch, but for no other reason.
	f.Expect("select distinct mode from loader.runs where table_name = 'public.orders' and position("+
		db.Literal(partition.ErrCrowded.Error())+" in coalesce(warnings, '')) = 0", "swap")
	expectTidy(f)
	awaitNoLoader(f)
	f.Expect("select sum(deadlocks) from pg_stat_database", "0")
}

// pooled returns the fixture's address by way of a new PgBouncer.
func pooled(f *fixture, mode string, size int) string {
	t, server := f.T, f.Conn.Config()
	path := program(t, "pgbouncer", "/usr/sbin/pgbouncer")
	port, err := localpg.FreePort(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	args := []string{f.Write("pgbouncer.ini", fmt.Sprintf("[databases]\n* = host=%s port=%d user=%s password='%s'\n[pgbouncer]\n"+
		"listen_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\nauth_type = any\npool_mode = %s\ndefault_pool_size = %d\n",
		server.Host, server.Port, server.User, server.Password+map[bool]string{true: "none"}[server.Password == ""], port, mode, size))}
	if os.Geteuid() == 0 {
		args = append([]string{"-u", "nobody"}, args...)
	}
	bouncer := exec.CommandContext(t.Context(), path, args...)
	if err := bouncer.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = bouncer.Wait() })
	address := changed(t, f.URL, func(u *url.URL) {
		u.Host, u.RawQuery = net.JoinHostPort("127.0.0.1", strconv.Itoa(port)), "sslmode=disable"
	})
	eventually(t, "PgBouncer", func() bool {
		conn, err := pgx.Connect(t.Context(), address)
		return err == nil && conn.Close(t.Context()) == nil
	})
	return address
}

func TestAPoolerThatSharesSessionsIsRefusedAndKeepsNoSetting(t *testing.T) {
	for _, c := range []struct {
		mode string
		size int
	}{{"transaction", 1}, {"transaction", 5}, {"statement", 5}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			f := loadertest.New(t, ordersDDL)
			address := pooled(f, c.mode, c.size)
			other := seenBy(f, pgtest.Open(t, address))
			const settings = "select name, setting from pg_settings where name <> 'application_name' order by 1"
			before := other.Query(settings)
			load := reload(f, address, f.Write("in.csv", rows(10, 1)))
			if status := load.finish(); status != 2 {
				t.Errorf("status %d", status)
			}
			expectWords(t, load.said.String(), "PgBouncer", "session mode")
			if other.Query(settings) != before {
				t.Error("another client of the pool has got new settings")
			}
			f.Expect("select to_regnamespace('loader')", "∅")
		})
	}
}

func TestAPoolerInSessionModeWorks(t *testing.T) {
	t.Parallel()
	f := loadertest.New(t, ordersDDL)
	f.Loader = loadertest.NewLoader(t, pooled(f, "session", 4), 512<<20)
	for i, mode := range modes {
		f.Load(inMode(mode), rows(10, i))
	}
	f.Load(orders, rows(10, 7))
	f.Run(loadertest.RollbackJob(orders))
	f.Expect(summary, whole(10, 2))
	expectTidy(f)
}

func TestAReplayedDayKeepsItsOwnDate(t *testing.T) {
	for _, kind := range []string{"date", "timestamptz", "int"} {
		f := loadertest.New(t, strings.Replace(ordersDDL, "day date", "day "+kind, 1))
		upsert := inMode(config.Upsert)
		upsert.Zone, _ = config.ParseZone("Asia/Tokyo")
		f.Load(upsert, rows(3, 1))
		f.Run(jobOn(f, today+1, upsert, rows(3, 5)))
		f.ExpectCounts(f.Load(upsert, rows(3, 2)), "updated 3")
		f.Expect("select count(*), min(version) from orders group by day order by day", "3|2", "3|5")
	}
}

func TestAPoolWithOneConnectionIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	f := loadertest.New(t, ordersDDL)
	f.Loader = loadertest.NewLoader(t, pooled(f, "session", 1), 512<<20)
	_ = f.Fail(f.Job(orders, rows(10, 1)), "pool size")
}
