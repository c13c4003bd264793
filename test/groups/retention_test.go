package groups_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/loader"
)

const (
	first     = loadertest.Day
	dailyDDL  = "create table orders (day date, id int, note text, primary key (day, id)) partition by range (day);"
	twoRows   = "id,note\n1,a\n2,b\n"
	daysLeft  = "select distinct day from orders order by 1"
	watermark = "select day from loader.watermarks where table_name = 'public.orders'"
	children  = "select inhrelid::regclass::text from pg_inherits where inhparent = 'orders'::regclass order by 1"
	logged    = "select table_name, day, status, mode, deleted from loader.runs where trigger = 'retention' order by run_id"
)

func loadDays(f *loadertest.Fixture, settings config.Table, content string, days ...day.Day) {
	f.T.Helper()
	for _, d := range days {
		job := f.Job(settings, content)
		job.Day = d
		f.Run(job)
	}
}

// retainFrom applies retention on the day on which limit is the oldest day kept, and sums up the results.
func retainFrom(f *loadertest.Fixture, settings config.Table, limit day.Day, dryRun bool, want ...string) []loader.Result {
	f.T.Helper()
	settings.RetainDays = 400
	results, err := f.Loader.Retain(f.T.Context(), settings, (limit + 400).Start(time.UTC), dryRun)
	if err != nil {
		f.T.Fatal(err)
	}
	var got []string
	for _, r := range results {
		got = append(got, fmt.Sprint(r.Table, " ", r.Day, " ", r.Status, " ", r.Mode, " ", r.Deleted))
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		f.T.Fatalf("retention gave %q, want %q", got, want)
	}
	return results
}

func TestRetentionDropsTheDaysBeforeTheLimit(t *testing.T) {
	f, orders := loadertest.New(t, dailyDDL), config.NewTable("orders")
	loadDays(f, orders, twoRows, first, first+1, first+2)
	loadDays(f, orders, twoRows+"3,c\n", first)
	f.Loader.Announce = func(context.Context, pgx.Tx, []runlog.Run) error {
		t.Error("a drop was announced as a load")
		return nil
	}
	if results, err := f.Loader.Retain(t.Context(), orders, (first + 9999).Start(time.UTC), false); len(results) > 0 || err != nil {
		t.Fatalf("without retain: %v, %v", results, err)
	}
	want := []string{"public.orders 2026-09-06 loaded drop 3", "public.orders 2026-09-07 loaded drop 2"}
	retainFrom(f, orders, first+2, true, want...)
	f.Expect(daysLeft, "2026-09-06", "2026-09-07", "2026-09-08")
	f.Expect(logged)

	retainFrom(f, orders, first+2, false, want...)
	f.Expect(children, "orders_20260908")
	f.Expect("select day, deleted, lock_ms > 0 from loader.runs where trigger = 'retention' order by 1", "2026-09-06|3|t", "2026-09-07|2|t")
	f.Expect("select day, state from loader.days", "2026-09-08|loaded")
	f.Expect("select day from loader.day_states where settled = 'dropped' order by 1", "2026-09-06", "2026-09-07")
	f.Expect(watermark, "2026-09-08")
	f.Expect("select day from loader.versions", "2026-09-08")
	f.Expect("select count(*) from pg_class where relnamespace = 'loader_stage'::regnamespace", "0")
	retainFrom(f, orders, first+2, false)
	f.Loader.Announce = nil
	_ = f.Fail(loadertest.RollbackJob(orders), "no previous version")
}

func TestRetentionAndTheWatermark(t *testing.T) {
	f := loadertest.New(t, dailyDDL+"create table ancient partition of orders for values from (minvalue) to ('2020-01-01'); insert into orders values ('2019-05-05', 1)")
	orders := config.NewTable("orders")
	loadDays(f, orders, twoRows, first, first+2, first+4)

	retainFrom(f, orders, first-100, false, "public.orders 2019-12-31 loaded drop 1")
	f.Expect(watermark, "2026-09-06")
	f.Expect("select min(day) from loader.days", "2026-09-06")

	// A gap within reach still holds it, also when all before it is gone.
	retainFrom(f, orders, first+1, false, "public.orders 2026-09-06 loaded drop 2")
	f.Expect(watermark, "2026-09-06")
	retainFrom(f, orders, first+2, false)
	f.Expect(watermark, "2026-09-08")
	f.Expect("select day, state from loader.days order by 1", "2026-09-08|loaded", "2026-09-09|missing", "2026-09-10|loaded")

	orders.Start = new(first - 300)
	retainFrom(f, orders, first+2, false)
	f.Expect(watermark, "2026-09-08")
}

func TestRetentionKeepsAPartitionThatReachesIntoTheLimit(t *testing.T) {
	for name, c := range map[string]struct{ ddl, zone string }{
		"month": {`create table orders (day date) partition by range (day);
			create table old partition of orders for values from ('2026-08-01') to ('2026-09-01');
			create table kept partition of orders for values from ('2026-09-01') to ('2026-10-01');
			insert into orders values ('2026-08-02'), ('2026-09-01')`, "UTC"},
		"integer": {`create table orders (day int) partition by range (day);
			create table old partition of orders for values from (20260831) to (20260832);
			create table kept partition of orders for values from (20260906) to (20260907);
			insert into orders values (20260831)`, "UTC"},
		"list": {`create table orders (day date) partition by list (day);
			create table old partition of orders for values in ('2026-08-01', '2026-08-31');
			create table kept partition of orders for values in ('2026-08-02', null);
			insert into orders values ('2026-08-01'), (null)`, "UTC"},
		"hours": {`create table orders (day timestamptz) partition by range (day);
			create table old partition of orders for values from ('2026-08-31 00:00+09') to ('2026-08-31 12:00+09');
			create table older partition of orders for values from ('2026-08-31 12:00+09') to ('2026-09-01 00:00+09');
			create table kept partition of orders for values from ('2026-09-06 00:00+09') to ('2026-09-06 01:00+09');
			insert into orders values ('2026-08-31 13:00+09')`, "Asia/Tokyo"},
	} {
		t.Run(name, func(t *testing.T) {
			f, orders := loadertest.New(t, c.ddl), config.NewTable("orders")
			orders.Zone, _ = time.LoadLocation(c.zone)
			retainFrom(f, orders, first, false, "public.orders 2026-08-31 loaded drop 1")
			f.Expect(children, "kept")
		})
	}
}

func TestRetentionDeletesRowsThatHaveNoPartitionOfTheirOwn(t *testing.T) {
	const rows = "insert into orders values ('2026-09-04 23:59+05:45'), ('2026-09-05 00:00+05:45'), ('2026-09-05 23:59:59+05:45'), ('2026-09-06 00:00+05:45'), (null)"
	for name, ddl := range map[string]string{
		"plain":   "create table orders (at timestamptz);",
		"default": "create table orders (at timestamptz) partition by range (at); create table rest partition of orders default;",
	} {
		t.Run(name, func(t *testing.T) {
			f, orders := loadertest.New(t, ddl+rows), config.NewTable("orders")
			orders.Zone, _ = time.LoadLocation("Asia/Kathmandu")
			if orders.RetainDays = 1; name == "plain" {
				if _, err := f.Loader.Retain(t.Context(), orders, first.Start(time.UTC), false); !fault.IsUsage(err) || !strings.Contains(err.Error(), "day_column") {
					t.Errorf("without a day column: %v", err)
				}
				orders.DayColumn = "at"
			}
			retainFrom(f, orders, first, false, "public.orders 2026-09-04 loaded delete 1", "public.orders 2026-09-05 loaded delete 2")
			f.Expect("select at from orders order by 1", "2026-09-05 18:15:00+00", "∅")
		})
	}
}

func TestRetentionKeepsWhatSomethingDependsOn(t *testing.T) {
	const referrer = "create table notes (day date, id int, foreign key (day, id) references orders %s); insert into notes values ('2026-09-06', 1)"
	for name, c := range map[string]struct{ ddl, mode, why, undo, then string }{
		"view":        {"create view v as table orders_20260906", "drop", "view v", "drop view v", "drop"},
		"foreign key": {fmt.Sprintf(referrer, ""), "delete", "notes", "delete from notes", "delete"},
		"cascade":     {fmt.Sprintf(referrer, "on delete cascade"), "delete", "notes", "delete from notes", "delete"},
	} {
		t.Run(name, func(t *testing.T) {
			f, orders := loadertest.New(t, dailyDDL), config.NewTable("orders")
			loadDays(f, orders, twoRows, first, first+1)
			f.Exec(c.ddl)
			announced := 0
			f.Loader.Announce = func(context.Context, pgx.Tx, []runlog.Run) error { announced++; return nil }
			refused, next := "public.orders 2026-09-06 refused "+c.mode+" 0", "public.orders 2026-09-07 loaded "+c.then+" 2"
			retainFrom(f, orders, first+2, true, refused, next)
			retainFrom(f, orders, first+2, false, refused, next)
			retainFrom(f, orders, first+2, false, refused)
			f.Expect(children, "orders_20260906")
			f.Expect("select count(*) from orders", "2")
			f.Expect("select error like '%"+c.why+"%' from loader.runs where status not in ('loaded', 'unchanged')", "t")
			if announced != 1 {
				t.Errorf("the refusal was announced %d times", announced)
			}
			f.Exec(c.undo)
			retainFrom(f, orders, first+2, false, "public.orders 2026-09-06 loaded "+c.then+" 2")
			f.Expect(children)
		})
	}
}

func TestRetentionTellsSubscribers(t *testing.T) {
	f, orders := loadertest.On(t, pgtest.NewServer(t).URL, dailyDDL), config.NewTable("orders")
	loadDays(f, orders, twoRows, first)
	f.Exec("create publication feed for table orders")
	f.Exec("select pg_create_logical_replication_slot('feed', 'pgoutput')")
	retainFrom(f, orders, first+1, false, "public.orders 2026-09-06 loaded delete 2")
	f.Expect(`select count(*) from pg_logical_slot_get_binary_changes('feed', null, null, 'proto_version', '1', 'publication_names', 'feed')
		where get_byte(data, 0) = ascii('D')`, "2")
	f.Expect("select warnings like '%publication feed%' from loader.runs where trigger = 'retention'", "t")
	f.Expect(children)
}

func TestRetentionStepsBackFromALongQuery(t *testing.T) {
	f, orders := loadertest.New(t, dailyDDL), config.NewTable("orders")
	loadDays(f, orders, twoRows, first, first+1)
	long := pgtest.Open(t, f.URL)
	if _, err := long.Exec(t.Context(), "begin; select from orders"); err != nil {
		t.Fatal(err)
	}
	orders.RetainDays, f.Loader.Config.LockPatience = 1, time.Second
	done := make(chan error, 1)
	retain := func() {
		_, err := f.Loader.Retain(t.Context(), orders, (first + 2).Start(time.UTC), false)
		done <- err
	}
	retain()
	if err := <-done; err == nil || !strings.Contains(err.Error(), fmt.Sprint("pid ", long.PgConn().PID())) {
		t.Errorf("retention ended with %v", err)
	}
	f.Expect(logged, "public.orders|2026-09-06|failed|drop|0")
	f.Expect("select state from loader.days", "loaded", "loaded")

	f.Loader.Config.LockPatience = time.Minute
	go retain()
	expectBriefWait(f, done, func() { f.Expect("select count(*) from orders", "4") })
	if _, err := long.Exec(t.Context(), "commit"); err != nil {
		t.Fatal(err)
	}
	if err := <-done; err != nil {
		t.Error(err)
	}
	f.Expect(daysLeft, "2026-09-07")
}

func TestRetentionWaitsForALoadOfTheDay(t *testing.T) {
	f, orders := loadertest.New(t, dailyDDL), config.NewTable("orders")
	loadDays(f, orders, twoRows, first)
	if err := runlog.LockDay(t.Context(), f.Conn, "public.orders", first, false); err != nil {
		t.Fatal(err)
	}
	orders.RetainDays = 1
	done := make(chan error)
	for range 2 {
		go func() {
			_, err := f.Loader.Retain(t.Context(), orders, (first + 2).Start(time.UTC), false)
			done <- err
		}()
	}
	f.Eventually("both wait for the day", func() bool {
		return f.Query("select count(*) from pg_stat_activity where wait_event = 'advisory' and datname = current_database()") == "2"
	})
	f.Exec("insert into orders values ('2026-09-06', 3); select pg_advisory_unlock_all()")
	for range 2 {
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
	f.Expect(logged, "public.orders|2026-09-06|loaded|drop|3")
}

func TestReloadAppliesRetention(t *testing.T) {
	f := loadertest.New(t, dailyDDL)
	today := loadertest.Today
	old, recent := (today - 9).String(), (today - 1).String()
	for d := today - 9; d < today; d++ {
		f.Write(d.String()+".csv", twoRows)
	}
	f.Write("loader.yaml", "tables:\n  - {name: orders, source: '{date}.csv', retain: 5d, timezone: "+loadertest.Midday.String()+"}\n")

	call(f, 2, "older than orders retains", "reload", "--day", old)
	call(f, 0, "retention will drop it", "reload", "--day", old, "--force")
	call(f, 0, old+" would be dropped by retention", "reload", "--day", recent, "--dry-run")
	call(f, 0, `"trigger":"retention"`, "reload", "--day", recent, "--dry-run", "--json")
	f.Expect(daysLeft, old)
	call(f, 0, old+" dropped by retention", "reload", "--day", recent)
	f.Expect(daysLeft, recent)
	call(f, 0, "are left out", "reload", "--from", old, "--to", recent)
	f.Expect("select min(day), count(*) from orders", (today-5).String()+"|10")
	f.Expect(watermark, recent)
}

func TestReloadEndsWithTheGraverOfItsLoadsAndItsRetention(t *testing.T) {
	f := loadertest.New(t, `create table orders (id int primary key, note text);
		create function fail() returns trigger language plpgsql as $$ begin perform from no_such_table; end $$`)
	f.Write("in.csv", twoRows)
	f.Write("loader.yaml", "tables:\n  - {name: orders, source: in.csv, mode: upsert, retain: 5d}\n")
	call(f, 2, "day_column", "reload", "--day", "yesterday")
	// A failure is graver than the wrong config.
	f.Write("in.csv", twoRows+"3,c\n")
	f.Exec("create trigger fail before insert on orders for each row execute function fail()")
	call(f, 1, "day_column", "reload", "--day", "yesterday")
}

// call runs the command, which must end with status and print words on one of its streams.
func call(f *loadertest.Fixture, status int, words string, args ...string) {
	f.T.Helper()
	if stdout, stderr, got := f.Call(args...); got != status || !strings.Contains(stdout+stderr, words) {
		f.T.Errorf("%v ended with %d, want %d and %q:\n%s%s", args, got, status, words, stdout, stderr)
	}
}

func TestSchedulerDoesNotLoadDroppedDaysAgain(t *testing.T) {
	f := loadertest.New(t, shopDDL+foreignKey)
	today := loadertest.Today
	orders, items := files(0)
	for d := today - 9; d < today; d++ {
		f.Write("orders/"+d.String()+".csv", orders)
		f.Write("items/"+d.String()+".csv", items)
	}
	pass := func(ordersRetain, itemsRetain string) {
		entry := "  - {name: %s, source: '%[1]s/{date}.csv', group: shop, start: %s, lookback: 30, settle: 0s, retain: %s, timezone: " + loadertest.Midday.String() + "}\n"
		f.Write("loader.yaml", "tables:\n"+fmt.Sprintf(entry, "orders", today-9, ordersRetain)+fmt.Sprintf(entry, "items", today-9, itemsRetain))
		call(f, 0, "", "run")
	}
	const days = "select (select count(distinct day) from orders), (select count(distinct day) from items)"
	pass("7d", "7d")
	f.Expect(days, "7|7")
	pass("5d", "3d")
	f.Expect(days, "5|3")
	runs := f.Query("select count(*) from loader.runs")
	pass("5d", "3d")
	f.Expect("select count(*) from loader.runs", runs)
	f.Expect("select distinct day from loader.watermarks", (today - 1).String())
	f.Expect("select distinct state from loader.days", "loaded")
	call(f, 0, (today-1).String()+" loaded", "status")
}
