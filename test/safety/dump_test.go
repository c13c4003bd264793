package safety_test

import (
	"context"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/runlog"
)

var dumpOptions = map[string][]string{"everything": nil, "without the stages": {"-N", "loader_stage"}}

func TestADumpDuringSwapsRestoresWhole(t *testing.T) {
	for name, options := range dumpOptions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = 200
			f := loadertest.New(t, ordersDDL+"create index on orders (version)")
			f.Load(orders, rows(count, 0))
			// Only the test's own goroutine can skip it, should pg_dump be missing.
			var commands []*exec.Cmd
			for range rounds(3, 60) {
				commands = append(commands, client(f, "pg_dump", options...))
			}
			var dumps []string
			var done atomic.Bool
			wait := background(t, func() {
				defer done.Store(true)
				for i, command := range commands {
					time.Sleep(time.Duration(100+i*37%150) * time.Millisecond)
					dumps = append(dumps, output(t, command))
				}
			})
			swaps := 0
			for ; !done.Load(); swaps++ {
				f.Load(orders, rows(count, swaps+1))
			}
			wait()
			f.Expect("select distinct mode from loader.runs", "swap")
			t.Logf("%d dumps during %d swaps", len(dumps), swaps)

			restored := loadertest.New(t, "")
			for _, dump := range dumps {
				restored.Exec("drop schema if exists loader, loader_stage cascade; drop table if exists orders")
				psql(restored, dump)
				// The rows are those of the last run that the dump knows to have loaded.
				restored.Expect(`select count(*), count(distinct version), min(version) + 1 = (select count(*) from loader.runs where status = 'loaded')
					from orders`, "200|1|t")
				restored.Expect("select count(*) from pg_index where indrelid::regclass::text like 'orders%' and indisvalid", "4")
			}
			restored.Load(orders, rows(count, -1))
			restored.Run(loadertest.RollbackJob(orders))
			expectTidy(restored)
		})
	}
}

// The dump is held between taking its snapshot and locking its tables.
func TestASwapWaitsForADumpThatHasNotLockedItsTablesYet(t *testing.T) {
	t.Parallel()
	f := loaded(t, "")
	p := newProxy(t, f.URL)
	held, release := make(chan struct{}), make(chan struct{})
	var once atomic.Bool
	p.trap.Store(&trap{when: func(piece []byte) bool {
		if strings.Contains(string(piece), "LOCK TABLE") && !once.Swap(true) {
			close(held)
			<-release
		}
		return false
	}})
	slow := *f
	slow.URL = p.route(f.URL)
	var dump string
	command, ended := client(&slow, "pg_dump"), make(chan struct{})
	wait := background(t, func() {
		defer close(ended)
		dump = output(t, command)
	})
	letGo := sync.OnceFunc(func() { close(release) })
	defer letGo()
	select {
	case <-held:
	case <-ended:
		t.Fatal("pg_dump ended before it locked a table")
	}
	var tries atomic.Int32
	f.Loader.Announce = func(context.Context, pgx.Tx, []runlog.Run) error {
		tries.Add(1)
		return nil
	}
	finish := start(f, f.Job(orders, rows(10, 2)))
	// The second try comes late enough for a swap that took the dump to be settled after a while.
	eventually(t, "the swap to step back twice", func() bool { return tries.Load() > 2 || f.Query(summary) != whole(10, 1) })
	f.Expect(summary, whole(10, 1))
	letGo()
	wait()
	finish()
	restored := loadertest.New(t, "")
	psql(restored, dump)
	restored.Expect(summary, whole(10, 1))
}

// A parallel dump's leader locks the tables, and its workers then lock each again with NOWAIT.
func TestALoadNeverQueuesForATableThatADumpHolds(t *testing.T) {
	for name, meanwhile := range map[string]string{"to publish": "", "to drop the stage of an earlier attempt": "grant select on orders to public"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := loaded(t, customersDDL)
			leader := session(f, "set application_name = pg_dump; begin; lock customers, orders in access share mode")
			other := session(f, "")
			at(f, "index", func() { run(t, other, meanwhile) })
			finish := start(f, jobOn(f, today+1, orders, rows(10, 2)))
			for began := time.Now(); time.Since(began) < 4*time.Second; time.Sleep(20 * time.Millisecond) {
				f.Exec("begin; lock customers in access share mode nowait; commit")
			}
			_ = leader.Close(t.Context())
			finish()
			expectTidy(f)
		})
	}
}

// stallCommit starts a swap and holds it inside its commit, after its last look for dumps, until finish is called.
func stallCommit(f *fixture) (finish func()) {
	f.T.Helper()
	f.Exec(`create function stall() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock_shared(1); return null; end';
		create constraint trigger stall after update on loader.runs initially deferred
			for each row when (new.status = 'loaded') execute function stall()`)
	gate := session(f, "select pg_advisory_lock(1)")
	wait := start(f, f.Job(orders, rows(10, 2)))
	awaitWaiting(f, isLoader)
	return func() {
		run(f.T, gate, "select pg_advisory_unlock(1)")
		wait()
	}
}

func TestADumpThatStartsDuringTheCommitGetsTheNewDay(t *testing.T) {
	for name, options := range dumpOptions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := owned(t, "")
			f.Load(orders, rows(10, 1))
			finish := stallCommit(f)
			var dump string
			command := client(f, "pg_dump", options...)
			wait := background(t, func() { dump = output(t, command) })
			awaitWaiting(f, "application_name = 'pg_dump'")
			finish()
			wait()
			restored := loadertest.New(t, "")
			psql(restored, dump)
			restored.Expect(summary, whole(10, 2))
			restored.Expect("select string_agg(status, ' ' order by run_id) from loader.runs", "unchanged loaded")
		})
	}
}

func TestHoldingBackDumpsHarmsNobodyElse(t *testing.T) {
	const heldBack = "select count(*) from pg_locks where relation = 'pg_settings'::regclass and mode = 'AccessExclusiveLock'"
	for name, arrange := range map[string]func(f *fixture){
		"a transaction that has read the settings": func(f *fixture) { session(f, "begin; select from pg_settings") },
		"a synchronous standby, which may be down": func(f *fixture) {
			// Or the commit would never end.
			f.Exec("alter system set synchronous_commit = local")
			f.Exec("alter system set synchronous_standby_names = absent")
			f.Exec("select pg_reload_conf()")
			await(f, "show synchronous_standby_names", "absent")
		},
		"a standby, which would have to replay the lock": func(f *fixture) {
			standby, err := pgconn.Connect(f.T.Context(), changed(f.T, f.URL, func(u *url.URL) { u.RawQuery += "&replication=true" }))
			if err != nil {
				f.T.Fatal(err)
			}
			f.T.Cleanup(func() { _ = standby.Close(context.Background()) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := onServer(t, ordersDDL)
			f.Load(orders, rows(10, 1))
			arrange(f)
			finish := stallCommit(f)
			f.Expect(heldBack, "0")
			finish()
			f.Expect(summary, whole(10, 2))
		})
	}
}
