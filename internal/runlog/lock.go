package runlog

import (
	"context"
	"strings"

	"github.com/zeebo/xxh3"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
)

// runLockClass and a run's id make the advisory lock that its session holds while it lives.
const runLockClass = "1819238756"

const runLocks = `pg_locks where locktype = 'advisory' and objsubid = 2 and classid = ` + runLockClass + `
	and database = (select oid from pg_database where datname = current_database())`

// alive is true for a run_id whose session still exists.
const alive = `run_id % 2147483648 in (select objid::int8 from ` + runLocks + `)`

func lockKey(parts ...string) int64 {
	return int64(xxh3.HashString("warehouse-loader\x00" + strings.Join(parts, "\x00")))
}

// LockDay waits until no other session loads the table's day. With wholeTable it
// waits for every other day as well. The lock lasts until Unlock or the session's end.
func LockDay(ctx context.Context, session db.Querier, table string, d day.Day, wholeTable bool) error {
	query := "select pg_advisory_lock_shared($1), pg_advisory_lock($2)"
	if wholeTable {
		query = "select pg_advisory_lock($1), pg_advisory_lock($2)"
	}
	_, err := session.Exec(ctx, query, db.Unprepared, lockKey(table), lockKey(table, d.String()))
	return err
}

// Reclaim ends the session that a run has lost touch with, and takes its place.
// After that, the run's row says for certain whether its commit went through.
func Reclaim(ctx context.Context, session db.Querier, id int64) (Run, error) {
	_, err := session.Exec(ctx, `
		select count(pg_terminate_backend(pid)), pg_advisory_lock(`+runLockClass+`, ($1::int8 % 2147483648)::int)
		from `+runLocks+` and objid::int8 = $1 % 2147483648 and pid <> pg_backend_pid()`, id)
	if err == nil {
		// A sweep may be about to commit the run as failed.
		_, err = session.Exec(ctx, "select from loader.runs where run_id = $1 for share", id)
	}
	if err != nil {
		return Run{}, err
	}
	return Get(ctx, session, id)
}

// Unlock gives up all the session's locks.
func Unlock(ctx context.Context, session db.Querier) error {
	_, err := session.Exec(ctx, "select pg_advisory_unlock_all()")
	return err
}
