package citus_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/loader"
)

// atPhase calls do the first time that a load enters the phase.
func (c cluster) atPhase(phase string, do func()) {
	once := sync.OnceFunc(do)
	c.Loader.Watch = func(string, day.Day) loader.Progress {
		return hook(func(name string) {
			if name == phase {
				once()
			}
		})
	}
}

// wholeDay returns a read that fails unless it finds all of one version.
func wholeDay(from string) func(context.Context, pgx.Tx) error {
	return func(ctx context.Context, tx pgx.Tx) error {
		time.Sleep(5 * time.Millisecond)
		var count, oldest, newest int
		err := tx.QueryRow(ctx, "select count(*), coalesce(min(version), -1), coalesce(max(version), -1) from "+from).Scan(&count, &oldest, &newest)
		if err == nil && (count != 40 || oldest != newest) {
			err = fmt.Errorf("%d rows, of versions %d to %d", count, oldest, newest)
		}
		return err
	}
}

func TestCitusReadersSeeOneWholeVersion(t *testing.T) {
	inEachMode(t, func(c cluster, orders config.Table) {
		c.Load(orders, rows(1, 40, 0))
		read := wholeDay("orders")
		defer c.KeepReading(func(ctx context.Context, tx pgx.Tx) error {
			if orders.Mode == config.Swap {
				// This takes a snapshot on one worker, and no lock on orders.
				if _, err := tx.Exec(ctx, "select from items where id = 1"); err != nil {
					return err
				}
			}
			return read(ctx, tx)
		})()
		for version := 1; version <= 15; version++ {
			c.Load(orders, rows(1, 40, version))
		}
	}, ordersDDL, itemsDDL)
}

func TestCitusWaitsForOlderSnapshots(t *testing.T) {
	inEachMode(t, func(c cluster, orders config.Table) {
		c.Load(orders, rows(1, 40, 0))
		for version, level := range loadertest.Levels[1:] {
			reader := session(c.T, c.URL)
			reader.Exec("set application_name = 'report'")
			reader.Exec("begin isolation level " + string(level))
			reader.Exec("select from items where id = 1")
			c.Loader.Config.LockPatience = 300 * time.Millisecond
			_ = c.Fail(c.Job(orders, rows(1, 40, 9)), fmt.Sprint("pid ", reader.Conn.PgConn().PID()), `"report"`, "snapshot older")

			c.Loader.Config.LockPatience = time.Minute
			finish := c.start(c.Job(orders, rows(1, 40, version+1)))
			time.Sleep(1500 * time.Millisecond)
			reader.Expect(summary, fmt.Sprint("40|1|40|", version))
			reader.Exec("commit")
			finish()
			c.Expect(summary, fmt.Sprint("40|1|40|", version+1))
		}
	}, ordersDDL, itemsDDL)
}

func TestCitusStepsBackFromALongTransaction(t *testing.T) {
	inEachMode(t, func(c cluster, orders config.Table) {
		c.Load(orders, rows(1, 40, 0))
		long := session(c.T, c.URL)
		long.Exec("begin; lock table orders in access share mode")
		finish := c.start(c.Job(orders, rows(1, 40, 1)))
		c.Exec("set lock_timeout = 900")
		for began := time.Now(); time.Since(began) < 6*time.Second; time.Sleep(20 * time.Millisecond) {
			c.Expect(summary, "40|1|40|0")
		}
		long.Exec("commit")
		c.ExpectCounts(finish(), "updated 40")
	}, ordersDDL)
}

func TestCitusKeepsNoReaderBehindTheVacuumOfAShard(t *testing.T) {
	c, orders := newCluster(t, ordersDDL), config.NewTable("orders")
	c.Load(orders, rows(1, 40, 0))
	worker := session(t, c.workers[0])
	worker.Exec("set citus.enable_manual_changes_to_shards = on; set citus.override_table_visibility = off")
	shard := worker.Query("select min(relname) from pg_class where relkind = 'r' and relname ~ '^orders_20260906_'")
	worker.Exec("begin; lock table " + shard + " in share update exclusive mode")
	finish := c.start(c.Job(orders, rows(1, 40, 1)))
	await(session(t, c.workers[0]), fmt.Sprintf(waiting, "relation"))
	c.Exec("set lock_timeout = 500")
	c.Expect(summary, "40|1|40|0")
	worker.Exec("commit")
	c.ExpectCounts(finish(), "updated 40")
}

const waiting = "exists (select from pg_stat_activity where datname = current_database() and wait_event = '%s')"

func TestCitusWorkerCrashesDuringCopy(t *testing.T) {
	inEachMode(t, func(c cluster, orders config.Table) {
		c.Load(orders, rows(1, 40, 0))
		worker := session(c.T, c.workers[0])
		worker.Exec("select pg_advisory_lock(1)")
		finish := c.start(c.Job(orders, rows(1, 80, 0)))
		await(worker, strings.Replace(fmt.Sprintf(waiting, "advisory"), "where", "where query ilike 'copy%' and", 1))
		c.crash()
		c.ExpectCounts(finish(), "inserted 40, unchanged 40")
		c.Expect(summary, "80|1|80|0")
		c.Expect("select status from loader.runs", "loaded", "loaded")
		c.Expect("select distinct result from run_command_on_workers($$"+leftover+"$$)", "0")
	}, ordersDDL, "create function pause() returns bool language sql as 'select pg_advisory_xact_lock_shared(1) is not null'", "alter table orders add constraint paused check (pause())")
}

func TestCitusWorkerCrashesAsTheCommitBegins(t *testing.T) {
	inEachMode(t, func(c cluster, orders config.Table) {
		c.Load(orders, rows(1, 40, 0))
		c.Loader.Announce = func(ctx context.Context, tx pgx.Tx, _ []runlog.Run) error {
			_, err := tx.Exec(ctx, "insert into announced default values")
			return err
		}
		c.Exec("select pg_advisory_lock(1)")
		finish := c.start(c.Job(orders, rows(1, 40, 1)))
		await(c.Fixture, fmt.Sprintf(waiting, "advisory"))
		c.crash()
		c.Exec("select pg_advisory_unlock(1)")
		c.ExpectCounts(finish(), "updated 40")
		c.Expect(summary, "40|1|40|1")
		c.Expect("select count(*) from announced", "1")
	}, ordersDDL, "create table announced ()",
		"create function pause() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock(1); return null; end'",
		"create constraint trigger paused after insert on announced initially deferred for each row execute function pause()")
}

// A standby that does not exist holds the coordinator between its own commit and those of the workers.
func TestCitusWorkerCrashesBetweenPrepareAndCommit(t *testing.T) {
	inEachMode(t, func(c cluster, orders config.Table) {
		c.Load(orders, rows(1, 40, 0))
		configure := func(change string) {
			eventually(c.T, c.URL, "alter system "+change)
			eventually(c.T, c.URL, "select pg_reload_conf(), pg_sleep(0.5)")
		}
		resume := func() { configure("reset synchronous_standby_names") }
		defer resume()
		pause := sync.OnceFunc(func() { configure("set synchronous_standby_names = nobody") })
		c.Loader.Announce = func(context.Context, pgx.Tx, []runlog.Run) error {
			pause()
			return nil
		}
		finish := c.start(c.Job(orders, rows(1, 40, 1)))
		await(c.Fixture, fmt.Sprintf(waiting, "SyncRep"))
		c.crash()
		session(c.T, c.workers[0]).Expect("select count(*) > 0 from pg_prepared_xacts", "t")
		resume()
		c.ExpectCounts(finish(), "updated 40")

		// Until Citus has finished the commit, a reader waits rather than see half of it.
		reader := session(c.T, c.URL)
		reader.Exec("set statement_timeout = 500")
		if err := pgx.BeginFunc(c.T.Context(), reader.Conn, func(tx pgx.Tx) error { return wholeDay("orders")(c.T.Context(), tx) }); err != nil && !strings.Contains(err.Error(), "57014") {
			c.T.Error(err)
		}
		eventually(c.T, c.URL, "select recover_prepared_transactions()")
		session(c.T, c.URL).Expect(summary, "40|1|40|1")
		c.Expect("select status from loader.runs", "loaded", "loaded")
	}, ordersDDL)
}
