package groups_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/loader"
)

const (
	shopDDL = `create table orders (day date, id int, version int, primary key (day, id)) partition by range (day);
		create table items (day date, id int, order_id int, version int check (version >= 0), primary key (day, id)) partition by range (day);`
	foreignKey = "alter table items add foreign key (day, order_id) references orders"
	trigger    = "create trigger quiet before update on items for each row execute function suppress_redundant_updates_trigger()"
	versions   = "select (select string_agg(distinct version::text, ',') from orders), (select string_agg(distinct version::text, ',') from items)"
	lastRuns   = "select table_name, status, mode from (select * from loader.runs order by run_id desc limit 2) r order by 1"
)

// shops are the ways in which a group is published.
var shops = map[string]struct{ ddl, mode string }{
	"swap": {"", "swap"}, "foreign key": {foreignKey, "patch"}, "cascade": {foreignKey + " on delete cascade", "patch"}, "trigger": {trigger, "patch"},
}

func member(name string) config.Table {
	t := config.NewTable(name)
	t.Group = "shop"
	return t
}

// files are a version's ten orders and their items. From one version to
// the next an order comes, one goes, and each item moves to another order.
func files(version int) (orders, items string) {
	orders, items = "id,version\n", "id,order_id,version\n"
	for n := range 10 {
		orders += fmt.Sprintf("%d,%d\n", version+n, version)
		items += fmt.Sprintf("%d,%d,%d\n%d,%[2]d,%[3]d\n", n, version+n, version, 100+version+n)
	}
	return orders, items
}

func shopJob(f *loadertest.Fixture, orders, items string) loader.Job {
	return loader.Job{Day: first, Trigger: loader.Manual, Targets: []loader.Target{f.Target(member("orders"), orders), f.Target(member("items"), items)}}
}

func versionJob(f *loadertest.Fixture, version int) loader.Job {
	orders, items := files(version)
	return shopJob(f, orders, items)
}

func shopRollback() loader.Job {
	return loader.Job{Day: first, Trigger: loader.Rollback, Targets: []loader.Target{{Table: member("orders")}, {Table: member("items")}}}
}

// readJoined fails unless each day has all of one version in both tables. Its snapshot is older than its query.
func readJoined(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, "select pg_sleep(random() / 30)"); err != nil {
		return err
	}
	var days, whole int
	err := tx.QueryRow(ctx, `select count(*), count(*) filter (where whole) from (
		select count(*) = 20 and bool_and(o.version is not distinct from i.version) and count(distinct o.version) = 1 as whole
		from orders o full join items i on (o.day, o.id) = (i.day, i.order_id) group by coalesce(o.day, i.day)) d`).Scan(&days, &whole)
	if err == nil && (days == 0 || whole != days) {
		err = fmt.Errorf("%d of %d days are whole", whole, days)
	}
	return err
}

func TestGroupIsNeverSeenFromDifferentLoads(t *testing.T) {
	for name, shop := range shops {
		t.Run(name, func(t *testing.T) {
			f := loadertest.New(t, shopDDL+shop.ddl)
			f.Run(versionJob(f, 0))
			stop := f.KeepReading(readJoined)
			for version := 1; version <= 6; version++ {
				f.Run(versionJob(f, version))
				f.Expect(lastRuns, "public.items|loaded|"+shop.mode, "public.orders|loaded|"+shop.mode)
			}
			f.Run(shopRollback())
			f.Expect(versions, "5|5")
			f.Run(shopRollback())
			f.Expect(versions, "6|6")

			var older []loader.Job
			for d := first - 3; d < first; d++ {
				older = append(older, versionJob(f, 1))
				older[len(older)-1].Day = d
			}
			f.Loader.RunAll(t.Context(), older, func(_ loader.Job, _ []loader.Result, err error) {
				if err != nil {
					t.Error(err)
				}
			})
			f.Expect(versions, "1,6|1,6")

			orders, items := member("orders"), member("items")
			orders.RetainDays, items.RetainDays = 1, 1
			f.Loader.Config.Tables = []config.Table{orders, items}
			for _, dryRun := range []bool{true, false} {
				results, err := f.Loader.Retain(t.Context(), orders, (first + 1).Start(time.UTC), dryRun)
				if err != nil || len(results) != 6 || results[4].Deleted != 20 || results[5].Deleted != 10 {
					t.Errorf("retention gave %+v, %v", results, err)
				}
			}
			stop()
			f.Expect(versions, "6|6")
			f.Expect("select count(*) from pg_class where relispartition and relkind = 'r'", "2")
		})
	}
}

func TestGroupCommitsOnceWithItsLogAndOneAnnouncement(t *testing.T) {
	for name, shop := range shops {
		t.Run(name, func(t *testing.T) {
			f := loadertest.New(t, shopDDL+shop.ddl+"; create table announced (runs int)")
			f.Loader.Announce = func(ctx context.Context, tx pgx.Tx, runs []runlog.Run) error {
				_, err := tx.Exec(ctx, "insert into announced values ($1)", len(runs))
				return err
			}
			f.Run(versionJob(f, 0))
			f.Expect("table announced", "2")
			f.Expect("select table_name, day from loader.watermarks order by 1", "public.items|2026-09-06", "public.orders|2026-09-06")
			f.Expect(`select count(*), count(distinct x::text) from (select xmin from loader.runs
				union all select xmin from loader.watermarks union all select xmin from announced) w(x)`, "5|1")

			f.Loader.Announce = func(_ context.Context, _ pgx.Tx, runs []runlog.Run) error {
				if runs[0].Status == runlog.Loaded {
					return errors.New("the outbox is full")
				}
				return nil
			}
			_ = f.Fail(versionJob(f, 1), "the outbox is full")
			f.Expect(versions, "0|0")
			f.Expect(lastRuns, "public.items|failed|"+shop.mode, "public.orders|failed|"+shop.mode)
		})
	}
}

func TestGroupIsRefusedAsAWhole(t *testing.T) {
	for name, shop := range shops {
		t.Run(name, func(t *testing.T) {
			f := loadertest.New(t, shopDDL+shop.ddl)
			f.Run(versionJob(f, 0))
			orders, items := files(1)
			missing, checked := versionJob(f, 1), versionJob(f, 1)
			missing.Targets[1].Location += ".gone"
			checked.Targets[1].Checks = []config.Check{{Name: "none", Query: "select id from {new}"}}
			for words, job := range map[string]loader.Job{
				".gone": missing, `check "none"`: checked, "line 22": shopJob(f, orders, items+"x,1,1\n"),
				"items_version_check": shopJob(f, orders, items+"999,1,-1\n"), "min_ratio": shopJob(f, orders, "id,order_id,version\n1,1,1\n"),
			} {
				f.Refuse(job, "public.items", words)
				f.Expect(versions, "0|0")
				f.Expect(lastRuns, "public.items|refused|"+shop.mode, "public.orders|refused|"+shop.mode)
				job.Day++
				if words != "min_ratio" {
					f.Refuse(job, words)
				}
			}
			f.Expect("select distinct day from loader.watermarks union select day from orders", "2026-09-06")
			f.Expect("select distinct table_name from loader.rejects join loader.runs using (run_id)", "public.items")
			f.Expect("select count(*) from pg_class where relname like 'stage%'", "0")
		})
	}
}

func TestGroupKeepsItsForeignKeys(t *testing.T) {
	const orders, items = "id,version\n", "id,order_id,version\n"
	for _, action := range []string{"", " on delete restrict", " on delete cascade", " deferrable initially deferred"} {
		t.Run(action, func(t *testing.T) {
			f := loadertest.New(t, shopDDL+foreignKey+action+"; create unique index on orders (day, version)")
			f.Run(shopJob(f, orders+"1,1\n2,2\n", items+"1,1,0\n2,2,0\n"))
			f.Refuse(shopJob(f, orders+"1,1\n2,2\n3,3\n", items+"1,3,0\n2,4,0\n"), "public.items", "line 3", "has no such row")

			orphaning := shopJob(f, orders+"1,1\n", items+"1,1,0\n2,2,0\n")
			orphaning.Force = true
			f.Refuse(orphaning, "items")
			f.Expect("select count(*) from items", "2")

			// A new order takes over a unique value from one that goes, with its item.
			f.Run(shopJob(f, orders+"1,1\n3,2\n", items+"1,1,0\n3,3,0\n"))
			f.Expect("select i.id, o.id from items i join orders o on o.id = order_id order by 1", "1|1", "3|3")
			f.Run(shopRollback())
			f.Expect("select i.id, o.id from items i join orders o on o.id = order_id order by 1", "1|1", "2|2")
		})
	}
}

func TestGroupPatchesForAnOldSnapshotIfOneMust(t *testing.T) {
	for name, change := range map[string]func(*loadertest.Fixture, *loader.Job){
		"trigger": func(f *loadertest.Fixture, _ *loader.Job) { f.Exec(trigger) },
		"mode":    func(_ *loadertest.Fixture, job *loader.Job) { job.Targets[1].Mode = config.Upsert },
	} {
		t.Run(name, func(t *testing.T) {
			f := loadertest.New(t, shopDDL)
			f.Run(versionJob(f, 0))
			job := versionJob(f, 1)
			change(f, &job)
			f.Exec("begin isolation level repeatable read; select")
			f.Run(job)
			f.Expect(versions, "0|0")
			f.Exec("commit")
			f.Expect("select mode, warnings from loader.runs where table_name = 'public.orders' order by run_id desc limit 1",
				"patch|patched instead of swapped, because public.items, of the same group, is not swapped")
		})
	}
}

// rendezvous lets neither of two tables begin to copy until both have come that far.
type rendezvous struct {
	t    *testing.T
	meet chan struct{}
}

func (r rendezvous) Phase(name string, _ int64) {
	if name != "copy" {
		return
	}
	select {
	case r.meet <- struct{}{}:
	case <-r.meet:
	case <-time.After(time.Minute):
		r.t.Error("the tables are staged one after another")
	}
}
func (rendezvous) Advance(_, _ int64) {}
func (rendezvous) Done()              {}

func TestGroupIsStagedSideBySide(t *testing.T) {
	f, both := loadertest.New(t, shopDDL), rendezvous{t, make(chan struct{})}
	f.Loader.Watch = func(string, day.Day) loader.Progress { return both }
	f.Run(versionJob(f, 0))
	f.Expect(versions, "0|0")
}

// expectBriefWait calls read whenever the work that ends on done queues for a table, until it gets past
// in half a second. A busy machine makes some reads slower than that; only a long wait for locks makes all.
func expectBriefWait(f *loadertest.Fixture, done <-chan error, read func()) {
	f.T.Helper()
	f.Eventually("a reader gets past the queued lock in time", func() bool {
		select {
		case err := <-done:
			f.T.Fatalf("the work ended early, with %v", err)
		default:
		}
		if f.Query(`select count(*) from pg_locks where not granted and locktype = 'relation'
			and database = (select oid from pg_database where datname = current_database())`) == "0" {
			return false
		}
		began := time.Now()
		read()
		return time.Since(began) < 500*time.Millisecond
	})
}

func TestGroupStepsBackFromAReaderOfEitherTable(t *testing.T) {
	for _, order := range [][2]string{{"orders", "items"}, {"items", "orders"}} {
		t.Run(order[0], func(t *testing.T) {
			f := loadertest.New(t, shopDDL)
			f.Run(versionJob(f, 0))
			f.Exec("begin; select from " + order[0])
			job, done := versionJob(f, 1), make(chan error, 1)
			go func() {
				_, err := f.Loader.Run(t.Context(), job)
				done <- err
			}()
			other := &loadertest.Fixture{T: t, Conn: pgtest.Open(t, f.URL)}
			expectBriefWait(other, done, func() {
				// The swap may hold the other table by now, and must not make this reader a deadlock's victim.
				f.Exec("select from " + order[1])
				other.Expect(versions, "0|0")
			})
			f.Exec("commit")
			if err := <-done; err != nil {
				t.Fatal(err)
			}
			f.Expect(versions, "1|1")
		})
	}
}

func TestGroupRollbackUndoesOnlyItsLatestLoad(t *testing.T) {
	f := loadertest.New(t, shopDDL)
	f.Run(versionJob(f, 0))
	f.Run(versionJob(f, 1))
	orders, _ := files(1)
	_, items := files(2)
	f.Run(shopJob(f, orders, items))
	f.Expect(lastRuns, "public.items|loaded|swap", "public.orders|unchanged|swap")

	dry := shopRollback()
	dry.DryRun = true
	if results, err := f.Loader.Run(t.Context(), dry); err != nil || len(results) != 1 || results[0].Table != "public.items" {
		t.Errorf("the dry run gave %+v, %v", results, err)
	}
	f.Run(shopRollback())
	f.Expect(versions, "1|1")

	f.Run(versionJob(f, 3))
	f.Exec("update items set version = 9 where id = 0")
	f.Refuse(shopRollback(), "public.items", "--force")
	f.Expect(versions, "3|3,9")
}

func TestGroupThroughTheCommand(t *testing.T) {
	f := loadertest.New(t, shopDDL+foreignKey)
	f.Write("loader.yaml", `tables:
  - {name: orders, source: 'orders/{date}.csv', group: shop}
  - {name: items, source: 'items/{date}.csv', group: shop}`)
	deliver := func(version int) string {
		orders, items := files(version)
		f.Write("orders/2026-09-06.csv", orders)
		return f.Write("items/2026-09-06.csv", items)
	}
	deliver(0)
	call(f, 0, "public.items 2026-09-06 would be loaded", "reload", "--day", "2026-09-06", "--dry-run")
	call(f, 0, "public.items 2026-09-06 loaded", "reload", "--day", "2026-09-06", "--table", "orders")
	stop := f.KeepReading(readJoined)
	defer stop()
	if err := os.Remove(deliver(1)); err != nil {
		t.Fatal(err)
	}
	call(f, 3, "group shop 2026-09-06 refused: public.items", "reload", "--day", "2026-09-06")
	f.Expect(versions, "0|0")
	deliver(1)
	if stdout, stderr, _ := f.Call("reload", "--day", "2026-09-06", "--json"); strings.Count(stdout, `"status":"loaded"`) != 2 {
		t.Errorf("want a line for each table: %s%s", stdout, stderr)
	}
	call(f, 0, "public.orders 2026-09-06 rolled_back", "rollback", "--day", "2026-09-06", "--table", "items")
	f.Expect(versions, "0|0")
}
