package safety_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
)

var isolationLevels = []string{"read committed", "repeatable read", "serializable"}

// keepBusy repeats each piece of work on a connection of its own, until the returned function is called.
func keepBusy(f *fixture, works ...func(*pgx.Conn) error) (stop func()) {
	var stopped atomic.Bool
	var group sync.WaitGroup
	for _, work := range works {
		conn := session(f, "")
		group.Go(func() {
			for ; !stopped.Load(); time.Sleep(2 * time.Millisecond) {
				if err := work(conn); err != nil {
					f.T.Error(err)
					return
				}
			}
		})
	}
	stop = func() { stopped.Store(true); group.Wait() }
	f.T.Cleanup(stop)
	return stop
}

func TestReadersAlwaysSeeOneWholeVersion(t *testing.T) {
	const count = 300
	f := loadertest.New(t, ordersDDL)
	f.Load(orders, rows(count, 0))
	var reads atomic.Int64
	read := func(conn *pgx.Conn, query string, args ...any) error {
		var n, versions int
		if err := conn.QueryRow(context.Background(), "select count(*), count(distinct version) from "+query, args...).Scan(&n, &versions); err != nil {
			return err
		}
		if reads.Add(1); n != count || versions != 1 {
			return fmt.Errorf("%s: saw %d rows of %d versions", query, n, versions)
		}
		return nil
	}
	readers := []func(*pgx.Conn) error{
		func(conn *pgx.Conn) error { return read(conn, "orders_20260906") },
		func(conn *pgx.Conn) error {
			run(t, conn, "set plan_cache_mode = force_generic_plan")
			return read(conn, "orders where day = $1", today)
		},
	}
	for _, level := range isolationLevels {
		readers = append(readers, func(conn *pgx.Conn) error {
			// The snapshot is taken well before the table is touched.
			run(t, conn, "begin isolation level "+level+"; select pg_sleep(0.02)")
			defer run(t, conn, "commit")
			return read(conn, "orders where day = '2026-09-06'")
		})
	}
	stop := keepBusy(f, readers...)
	swaps := rounds(15, 400)
	for version := 1; version <= swaps; version++ {
		expectMode(f, f.Load(orders, rows(count, version)), config.Swap, "")
	}
	stop()
	f.Expect(summary, whole(count, swaps))
	expectTidy(f)
	// Some twenty times the usual median: a busy machine stays under it, and a pause under the lock does not.
	f.Expect("select percentile_disc(0.5) within group (order by lock_ms) < 50 from loader.runs", "t")
	t.Logf("%d reads during %d swaps; lock_ms median|99th percentile|most: %s", reads.Load(), swaps,
		f.Query("select percentile_disc(0.5) within group (order by lock_ms), percentile_disc(0.99) within group (order by lock_ms), max(lock_ms) from loader.runs"))
}

func TestASnapshotOlderThanTheLoadSeesAWholeDay(t *testing.T) {
	// With a column that the files lack, the stage takes two COPYs.
	for _, ddl := range []string{"", "alter table orders add note text default 'kept'"} {
		f := loaded(t, ddl)
		oldSnapshot := func() *fixture { return seenBy(f, session(f, "begin isolation level repeatable read; select 1")) }
		expectOnce := func(reader *fixture, want string) {
			t.Helper()
			reader.Expect(summary, want)
			reader.Exec("commit")
		}

		reader := oldSnapshot()
		f.Load(orders, rows(12, 9)+rows(12, 2)[len("id,version\n"):])
		expectOnce(reader, whole(12, 2))

		reader = oldSnapshot()
		f.Run(loadertest.RollbackJob(orders))
		expectOnce(reader, whole(10, 1))

		reader = oldSnapshot()
		f.Load(inMode(config.Patch), rows(11, 3))
		expectOnce(reader, whole(10, 1))
	}
}

func TestTheNewDaySurvivesAsALoggedAnalysedTable(t *testing.T) {
	f := loaded(t, "")
	f.Load(orders, rows(2000, 2))
	f.Expect("select relpersistence, reltuples, reloptions from pg_class where relname = 'orders_20260906'", "p|2000|∅")
	f.Expect("select n_distinct from pg_stats where tablename = 'orders_20260906' and attname = 'version'", "1")
}
