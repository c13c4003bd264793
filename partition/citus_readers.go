package partition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/table"
)

// Citus has no snapshot across its workers, and does not freeze the rows that it copies.
// So a load waits for the snapshots that are older than it, and every commit shuts out readers.

// snapshotsHere lists a node's transactions that have a snapshot, each under the process of its client.
const snapshotsHere = `
	select coalesce(json_agg(json_build_object('id', virtualxid, 'usename', usename,
		'pid', coalesce(substring(application_name from '^citus_internal gpid=(\d+)$')::int8 % 10000000000, pid))), '[]')
	from pg_stat_activity join pg_locks using (pid)
	where locktype = 'virtualxid' and granted and backend_xmin is not null and datname = current_database()
		and usename is not null and pid <> pg_backend_pid() and pid not in (select pid from pg_stat_progress_vacuum)`

// snapshots returns the transactions that have a snapshot on a node with shards of the tables.
func snapshots(ctx context.Context, conn *pgx.Conn, tables []uint32) ([]holder, error) {
	rows, _ := conn.Query(ctx, `
		with node as (
			select distinct nodename, nodeport from pg_dist_shard_placement join pg_dist_shard using (shardid) where logicalrelid::oid = any ($1)
		)
		select concat_ws(':', node_name, node_port, s.id), coalesce(s.pid, 0), coalesce(s.usename, ''),
			coalesce(a.application_name, ''), case when not success then result end
		from (select array_agg(nodename) names, array_agg(nodeport) ports, array_agg($2::text) commands from node) n,
			master_run_on_worker(names, ports, commands, true)
		left join json_to_recordset(case when success then result::json end) s(id text, pid int, usename text) on true
		left join pg_stat_activity a on a.pid = s.pid
		where s.id is not null or not success`, tables, snapshotsHere)
	var found []holder
	var h holder
	var failure *string
	_, err := pgx.ForEachRow(rows, []any{&h.Transaction, &h.PID, &h.User, &h.Application, &failure}, func() error {
		if found = append(found, h); failure != nil {
			return fmt.Errorf("%w: %s: %s", errWorker, h.Transaction, *failure)
		}
		return nil
	})
	return found, err
}

var errWorker = errors.New("a Citus worker is out of reach")

// outwait returns once no transaction can still be blind to what has been committed so far.
func (l Locker) outwait(ctx context.Context, conn *pgx.Conn, tables ...*table.Table) error {
	var oids []uint32
	for _, t := range tables {
		if Sharded(t) {
			oids = append(oids, t.OID)
		}
	}
	if len(oids) == 0 {
		return nil
	}
	began := time.Now()
	older, err := snapshots(ctx, conn, oids)
	for err == nil && len(older) > 0 {
		waited := time.Since(began)
		if waited > l.Patience {
			return fmt.Errorf("%w, with a snapshot older than the load", l.giveUp(older))
		}
		if l.Waiting != nil && waited > time.Second {
			l.Waiting(describe(older) + ", with a snapshot older than the load")
		}
		var now []holder
		if err = db.Pause(ctx, min(waited/2, time.Second)); err == nil {
			now, err = snapshots(ctx, conn, oids)
		}
		older = slices.DeleteFunc(older, func(h holder) bool {
			return !slices.ContainsFunc(now, func(still holder) bool { return still.Transaction == h.Transaction })
		})
	}
	return err
}

// beforePatch waits for older snapshots if the patch is going to write, and returns the settings of its transaction.
func (l Locker) beforePatch(ctx context.Context, conn *pgx.Conn, tables []*table.Table, writes bool) (string, error) {
	const unlimited = "set local citus.max_intermediate_result_size = -1;"
	switch {
	case !Sharded(tables...):
		return "", nil
	case !writes:
		return unlimited + oneConnection, nil
	}
	return unlimited + when(slices.ContainsFunc(tables, hasForeignKey), oneConnection), l.outwait(ctx, conn, tables...)
}

// CommitPatch commits a transaction that has written to the tables. Workers commit one by one, so distributed
// tables are locked exclusively for that long; it returns for how many milliseconds. RecordLock is as in a Swap.
func (l Locker) CommitPatch(ctx context.Context, tx pgx.Tx, tables []*table.Table, recordLock func(string) string) (lockMS float64, err error) {
	if !Sharded(tables...) {
		return 0, tx.Commit(context.WithoutCancel(ctx))
	}
	conn, last := tx.Conn(), exclusive{tables: tables, recordLock: recordLock}
	for _, t := range tables {
		last.locks, last.wanted = append(last.locks, t.SQL()), append(last.wanted, t.OID)
		last.statements, last.vacuumed = append(last.statements, holdShards(t)...), append(last.vacuumed, &t.Relation)
	}
	// Writers are waiting, so the patch is given up rather than kept behind a long query.
	short := Locker{Patience: min(l.Patience, 3*time.Second)}
	err = short.retry(ctx, conn, last.wanted, func(settledDumps []int32) error {
		if _, err := conn.Exec(ctx, "savepoint written"); err != nil {
			return err
		}
		if lockMS, err = last.commit(ctx, conn, settledDumps); !steppedBack(ctx, err) {
			return err
		}
		if _, lost := conn.Exec(ctx, "rollback to written"); lost != nil || db.Is(err, deadlock) {
			return ErrBlocked
		}
		return err
	})
	if !errors.Is(err, ErrBlocked) {
		return lockMS, err
	}
	_ = tx.Rollback(context.WithoutCancel(ctx))
	if err := l.exec(ctx, conn, last.wanted, "lock table "+commas(last.locks)+" in access exclusive mode"+";"); err != nil {
		return 0, err
	}
	return 0, ErrReaders
}

// inTwoSteps returns the message in which only the locks are under the brief timeout. The tables that foreign
// keys point at are among them, since a wait for one later on could outlast a reader's deadlock_timeout.
func (e exclusive) inTwoSteps(locking []string, settledDumps []int32) string {
	for _, t := range e.tables {
		for _, key := range t.Constraints {
			if slices.Contains(e.wanted, key.TargetOID) && key.Target != "" {
				locking = append(locking, "lock table only "+key.Target+" in access exclusive mode")
			}
		}
	}
	// LOCK does not reach the shards. This changes nothing, and has their autovacuum give way while nobody waits.
	var claims string
	for _, r := range e.vacuumed {
		if r != nil && r.Kind == "r" && r.Owned {
			claims += "alter table " + r.SQL() + " reset (loader);"
		}
	}
	return patient + "do " + db.Literal("begin "+claims+" end") + ";" + brief + block(settledDumps, e.wanted, locking...) + leeway + block(settledDumps, e.wanted, append([]string{"null"}, e.statements...)...) + unhurried
}

// ErrReaders says that a patch was given up for a long query, which has ended since.
var ErrReaders = errors.New("a reader held up the commit")

// holdShards returns DDL that changes nothing and locks the table's shards, which LOCK does not.
// A worker that crashes during the commit then keeps its readers out until it has caught up.
func holdShards(t *table.Table) []string {
	deferred := slices.ContainsFunc(t.Indexes, func(i table.Index) bool { return i.Deferred }) ||
		slices.ContainsFunc(t.Constraints, func(c table.Constraint) bool { return strings.Contains(c.Definition, " INITIALLY DEFERRED") })
	if !Sharded(t) || !t.Owned || deferred && t.Kind == "r" {
		return nil
	}
	return []string{"alter table " + t.SQL() + when(!t.ForceRowSecurity, " no") + " force row level security"}
}
