package safety_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/runlog"
)

const customersDDL = `create table customers (id int primary key, seen int);
	insert into customers select generate_series(0, 20);
	alter table orders add foreign key (version) references customers;`

// beforeExchange calls act once, when a swap holds off writers and has yet to ask for its exclusive lock.
func beforeExchange(f *fixture, act func()) {
	var once sync.Once
	f.Loader.Announce = func(context.Context, pgx.Tx, []runlog.Run) error {
		once.Do(act)
		return nil
	}
}

func TestASwapStepsBackBehindALongQuery(t *testing.T) {
	t.Parallel()
	f := loaded(t, "")
	long := session(f, "begin; select count(*) from orders")
	finish := start(f, f.Job(orders, rows(10, 2)))
	awaitWaiting(f, isLoader)
	// If the swap kept its place in the queue, these would wait for as long as the long query.
	// That they wait under half a second is proved, without a clock, by the test of what happens under the lock.
	f.Exec("set lock_timeout = '3s'")
	var longest time.Duration
	for began := time.Now(); time.Since(began) < time.Duration(rounds(1, 10))*time.Second; time.Sleep(5 * time.Millisecond) {
		asked := time.Now()
		f.Expect(summary, whole(10, 1))
		longest = max(longest, time.Since(asked))
	}
	t.Logf("the longest read took %s", longest)
	run(t, long, "commit")
	expectMode(f, finish(), config.Swap, "")
	f.Expect(summary, whole(10, 2))
}

func TestPatienceEndsAndNamesTheBlocker(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mode    config.Mode
		blocker string
	}{
		"reader":              {config.Swap, "select count(*) from orders"},
		"reader of partition": {config.Swap, "select count(*) from orders_20260906"},
		"reader of a target":  {config.Swap, "select count(*) from customers"},
		"writer of a target":  {config.Swap, "update customers set seen = 1"},
		"table lock":          {config.Patch, "lock table orders"},
		"partition lock":      {config.Swap, "lock table orders_20260906"},
		"writer":              {config.Patch, "update orders set version = 5"},
		"insert of a new key": {config.Patch, "insert into orders values ('2026-09-06', 11, 1)"},
		"row lock":            {config.Upsert, "select from orders for update"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := loaded(t, customersDDL)
			blocker := session(f, "set application_name = 'monthly report'; begin;"+c.blocker)
			f.Loader.Config.LockPatience = 500 * time.Millisecond
			// A load that ignores its patience gets its lock in the end, and so fails the test.
			defer time.AfterFunc(time.Minute, func() { run(t, blocker, "rollback") }).Stop()
			_ = f.Fail(f.Job(inMode(c.mode), rows(11, 2)),
				"lock_patience", fmt.Sprint("pid ", blocker.PgConn().PID()), blocker.Config().User, "monthly report")
			run(t, blocker, "rollback")
			f.Expect(summary, whole(10, 1))
			f.Expect("select status, error like '%monthly report%' from loader.runs where run_id = 2", "failed|t")
			f.Loader.Config.LockPatience = time.Minute
			f.Load(inMode(c.mode), rows(10, 2))
			expectTidy(f)
		})
	}
}

func TestPatienceAlsoBoundsTheWaitForAnotherLoadOfTheDay(t *testing.T) {
	t.Parallel()
	f := loaded(t, "")
	second := *f
	second.Loader = loadertest.NewLoader(t, f.URL, 512<<20)
	second.Loader.Config.LockPatience = 300 * time.Millisecond
	at(f, "read", func() {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		_, err := second.Loader.Run(ctx, second.Job(orders, rows(10, 2)))
		expectWords(t, fmt.Sprint(err), "lock_patience", "pid ", "warehouse-loader")
	})
	f.Load(orders, rows(10, 2))
}

func TestAReaderOfThePartitionAndThenTheParentIsNotKilled(t *testing.T) {
	t.Parallel()
	f := loaded(t, "")
	reader := seenBy(f, session(f, "begin; select count(*) from orders_20260906"))
	finish := start(f, f.Job(orders, rows(10, 2)))
	awaitWaiting(f, isLoader)
	reader.Expect(summary, whole(10, 1))
	reader.Exec("commit")
	expectMode(f, finish(), config.Swap, "")
}

// The writer has waited for most of deadlock_timeout when the swap comes to want what it holds.
func TestAWriterThatHoldsTheTargetOfAForeignKeyIsNotKilled(t *testing.T) {
	t.Parallel()
	f := loaded(t, customersDDL)
	writer := session(f, "")
	var wait func()
	beforeExchange(f, func() {
		wait = background(t, func() {
			run(t, writer, "begin; update customers set seen = 1; insert into orders values ('2026-09-06', 99, 2); commit")
		})
		awaitWaiting(f, is(writer))
		time.Sleep(800 * time.Millisecond)
	})
	f.Load(orders, rows(10, 2))
	wait()
	f.Expect("select count(seen) from customers", "21")
}

func TestWritersOfOtherDaysDoNotWaitWhileTheDayIsChecked(t *testing.T) {
	f := loaded(t, "")
	f.Run(jobOn(f, today+1, orders, rows(1, 1)))
	writer := session(f, "set lock_timeout = '5s'")
	beforeExchange(f, func() { run(t, writer, "insert into orders values ('2026-09-07', 2, 1)") })
	expectMode(f, f.Load(orders, rows(10, 2)), config.Swap, "")
}

func TestTransactionsThatReadAndThenWriteNeitherDieNorStarveTheLoad(t *testing.T) {
	t.Parallel()
	f := loaded(t, "")
	f.Run(jobOn(f, today+1, orders, rows(200, 1)))
	// The update names no day, so it locks every partition.
	work := func(conn *pgx.Conn) error {
		return conn.PgConn().Exec(context.Background(), "begin; select count(*) from orders; update orders set version = version + 1 where id = 100; commit").Close()
	}
	stop := keepBusy(f, work, work)
	f.Loader.Announce = func(context.Context, pgx.Tx, []runlog.Run) error {
		time.Sleep(100 * time.Millisecond) // as long as it takes to check a large day
		return nil
	}
	f.ExpectCounts(f.Load(orders, rows(10, 2)), "updated 10")
	stop()
	f.Expect(summary, whole(10, 2))
}

func TestANewDayWaitsForNoReaderOrWriter(t *testing.T) {
	f := loaded(t, "")
	session(f, "begin; select count(*) from orders; update orders set version = 5")
	if r := f.Run(jobOn(f, today+1, orders, rows(10, 1))); *r.LockMS != 0 {
		t.Errorf("lock_ms is %v", *r.LockMS)
	}
}

func TestALoadEndsAVacuumOfTheDay(t *testing.T) {
	t.Parallel()
	f := onServer(t, ordersDDL, "autovacuum_naptime=1")
	f.Load(orders, rows(20000, 1))
	f.Exec(`alter table orders_20260906 set (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
		update orders set version = 2; select pg_stat_force_next_flush()`)
	await(f, "select count(*) from pg_stat_activity where query like 'autovacuum:%orders_20260906%'", "1")
	f.Loader.Config.LockPatience = 20 * time.Second
	expectMode(f, f.Load(orders, rows(20000, 3)), config.Swap, "")
}

// An event trigger notes how often the session has begun a scan of the users' tables, at each
// ALTER TABLE from the swap's first step, which moves a table to another schema, to the commit.
// It also notes the timeout of the one statement that waits for the lock and holds it.
const scanWatchDDL = `create schema watch; create table watch.scans (xid xid8, scans bigint, indexes bigint, timeout interval);
	create function watch.note() returns event_trigger language plpgsql as $$ begin
		if current_query() ilike '%attach partition%' then
			insert into watch.scans select pg_current_xact_id(), sum(pg_stat_get_xact_numscans(oid)), max(oid::int8) filter (where relkind = 'i'),
				current_setting('statement_timeout')::interval
			from pg_class where oid >= 16384 and relnamespace::regnamespace::text in ('public', 'loader_stage');
		end if;
	end $$;
	create event trigger before on ddl_command_start execute function watch.note();
	create event trigger after on ddl_command_end execute function watch.note();`

func TestNothingIsScannedOrBuiltUnderTheLock(t *testing.T) {
	count := rounds(1000, 1_000_000)
	plain := ordersDDL + "create index on orders (version) where version > 0; alter table orders add unique (id, day) deferrable, add check (id > 0);"
	for name, ddl := range map[string]string{
		"indexes":     plain,
		"foreign key": plain + customersDDL,
		"partitioned target": plain + `create table customers (id int primary key) partition by hash (id);
			create table customers_0 partition of customers for values with (modulus 2, remainder 0);
			create table customers_1 partition of customers for values with (modulus 2, remainder 1);
			insert into customers values (1), (2); alter table orders add foreign key (version) references customers;`,
		"large default": plain + fmt.Sprintf(`create table orders_rest partition of orders default;
			insert into orders select '2020-01-01', generate_series(1, %d), 1;`, max(count, 40000)),
		"list":         `create table orders (day date, id int, version int) partition by list (day);`,
		"nullable key": `create table orders (day date, id int, version int) partition by range (day);`,
		"partition of another": `create table world (day date not null, id int, version int) partition by range (id);
			create table orders partition of world for values from (0) to (9999999) partition by range (day);`,
	} {
		t.Run(name, func(t *testing.T) {
			f := loadertest.New(t, ddl+scanWatchDDL)
			f.Load(orders, rows(count, 1))
			r := f.Load(orders, rows(count, 2))
			expectMode(f, r, config.Swap, "")
			f.Expect("select count(distinct xid), count(distinct (xid, scans, indexes)) from watch.scans", "2|2")
			f.Expect("select bool_and(timeout between '1 ms' and '500 ms') from watch.scans", "t")
			f.Exec("drop schema watch cascade")
			r = f.Load(orders, rows(count, 1))
			f.Expect(fmt.Sprintf("select lock_ms > 0, lock_ms = %v from loader.runs where run_id = %d", *r.LockMS, r.ID), "t|t")
			t.Logf("%d rows: lock_ms %v", count, *r.LockMS)
			expectTidy(f)
		})
	}
}
