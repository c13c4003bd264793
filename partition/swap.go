package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/table"
)

var (
	// ErrWritten says that someone else wrote rows that the load had already compared.
	ErrWritten = errors.New("another session wrote to the day during the load")
	// ErrCrowded says that transactions which wait for the swap keep holding locks that it needs.
	ErrCrowded = errors.New("other sessions' transactions kept crossing its locks")
	// ErrRedefined says that the table's definition is no longer the one that the load read.
	ErrRedefined = errors.New("the table's definition changed during the load")
)

const checkViolation = "23514"

// Swap publishes stages in one transaction.
type Swap struct {
	Stages []*Stage
	// Together makes readers of one table wait for all, even where only a new day is attached.
	Together bool
	// Record, if set, writes what must commit with the data. It runs before the exclusive
	// lock is taken, and again if the swap has to step back.
	Record func(pgx.Tx) error
	// RecordLock, if set, returns a statement that stores and returns the given milliseconds.
	RecordLock func(milliseconds string) string
}

// Run swaps, and returns for how many milliseconds the tables were locked exclusively.
func (w Swap) Run(ctx context.Context, conn *pgx.Conn) (lockMS float64, err error) {
	slices.SortFunc(w.Stages, func(a, b *Stage) int { return cmp.Compare(a.Table.OID, b.Table.OID) })
	var relations []uint32
	for _, s := range w.Stages {
		if err := s.fenceDefault(ctx, conn); err != nil {
			return 0, err
		}
		relations = append(relations, s.relations()...)
	}
	if slices.ContainsFunc(w.Stages, func(s *Stage) bool { return s.Stamp.Rows > 0 }) {
		if err := w.Stages[0].Locker.outwait(ctx, conn, w.tables()...); err != nil {
			return 0, err
		}
	}
	const mostCrossings = 4
	crossings := 0
	err = w.Stages[0].Locker.retry(ctx, conn, relations, func(settledDumps []int32) error {
		tx, err := conn.Begin(ctx)
		if err != nil {
			return err
		}
		// After the exchange has committed, this only tells pgx so.
		defer func() { _ = tx.Rollback(context.WithoutCancel(ctx)) }()
		if err := w.prepare(ctx, tx, crossings > 0); err != nil {
			return err
		}
		if lockMS, err = w.exchange(ctx, conn, settledDumps); db.Is(err, deadlock) {
			// A patch cannot make the partition of a new day.
			if crossings++; crossings >= mostCrossings && len(w.replaced()) > 0 {
				return ErrCrowded
			}
		}
		return err
	})
	if db.Is(err, checkViolation) {
		// Only a row of the day in the default partition can cause that here.
		return 0, ErrWritten
	}
	return lockMS, err
}

// prepare lines up behind autovacuum and other loads, which blocks nobody, then
// holds off the day's writers, not readers, and makes sure that what was compared still stands.
// With wholeTable, writers wait before they have any lock on the parent, and so cannot cross the swap.
func (w Swap) prepare(ctx context.Context, tx pgx.Tx, wholeTable bool) error {
	var queue, hold []string
	for _, s := range w.Stages {
		queue = append(queue, "only "+s.Table.SQL())
		if s.Default != nil {
			queue = append(queue, s.Default.SQL())
		}
		if s.Old != nil {
			queue = append(queue, s.Old.SQL())
			hold = present(append(hold, when(wholeTable, "only "+s.Table.SQL()), s.Old.SQL()))
		}
	}
	_, err := tx.Exec(ctx, beforeDDL(w.tables())+lineUp(queue, hold)+"select set_config('loader.seen', "+w.unlockedTraits()+", true)")
	if db.Is(err, db.NoTable) {
		return ErrRedefined
	}
	if err != nil {
		return err
	}
	for _, s := range w.Stages {
		if err := Unchanged(ctx, tx, &s.Table.Relation, s.Old); err != nil {
			return err
		}
		if s.Old == nil {
			continue
		}
		if now, err := (Scope{From: s.Old.SQL(), Where: "true", Sharding: s.Table.Sharding}).Stamp(ctx, tx); err != nil || now != s.Replaces {
			return cmp.Or(err, ErrWritten)
		}
	}
	if w.Record == nil {
		return nil
	}
	return w.Record(tx)
}

func lineUp(queue, hold []string) string {
	return patient + "lock table " + commas(queue) + " in share update exclusive mode;" +
		when(len(hold) > 0, brief+"lock table "+commas(hold)+" in share row exclusive mode;") + unhurried
}

func (w Swap) tables() []*table.Table {
	var tables []*table.Table
	for _, s := range w.Stages {
		tables = append(tables, s.Table)
	}
	return tables
}

func (w Swap) replaced() []uint32 {
	var oids []uint32
	for _, s := range w.Stages {
		if s.Old != nil {
			oids = append(oids, s.Old.OID)
		}
	}
	return oids
}

// unlockedTraits is the SQL for what can change on the old partitions until they are locked exclusively: grants and views.
func (w Swap) unlockedTraits() string {
	return fmt.Sprintf(`concat(array(select relacl::text from pg_class where oid = any (%[1]s) order by oid),
		array(select attacl::text from pg_attribute where attrelid = any (%[1]s) order by attrelid, attnum),
		(select count(*) from pg_depend where refclassid = 'pg_class'::regclass and refobjid = any (%[1]s)))`, array(w.replaced()))
}

// yieldTo steps back if a session that waits for this one holds any of the relations.
// Its deadlock_timeout is running already, so the server could choose it as the victim.
func yieldTo(relations []uint32) string {
	return `if exists (select from pg_locks where granted and relation = any (` + array(relations) + `) and pid in (
		select pid from pg_locks where not granted and pg_backend_pid() = any (pg_blocking_pids(pid)))) then
		raise deadlock_detected; end if`
}

// Unchanged fails with ErrRedefined unless the relations, of which any may be nil, are as they were read.
func Unchanged(ctx context.Context, q db.Querier, relations ...*table.Relation) error {
	var names []string
	var before []table.Relation
	for _, r := range relations {
		if r != nil {
			names, before = append(names, r.SQL()), append(before, *r)
		}
	}
	now, err := table.ReadRelations(ctx, q, names...)
	if errors.Is(err, table.ErrNotFound) || err == nil && !reflect.DeepEqual(now, before) {
		return ErrRedefined
	}
	return err
}

// exchange goes from the lock to the commit in one message, so that the
// distance to the server adds nothing to the time for which readers wait.
func (w Swap) exchange(ctx context.Context, conn *pgx.Conn, settledDumps []int32) (float64, error) {
	statements := []string{"if current_setting('loader.seen') <> " + w.unlockedTraits() + " then raise lock_not_available; end if"}
	var locks []string
	var wanted []uint32
	var vacuumed []*table.Relation
	for _, s := range w.Stages {
		vacuumed = append(vacuumed, s.Old)
		parent, final := s.Table.SQL(), db.Ident(s.Schema, s.Name)
		// Attaching a new day blocks nobody, unless there is a default partition or a foreign key.
		if w.Together || s.Old != nil || s.Default != nil {
			locks = append(locks, "only "+parent)
		}
		if w.Together || s.Old != nil || s.Default != nil || len(s.foreignKeys()) > 0 {
			wanted = append(wanted, s.relations()...)
		}
		if s.Default != nil {
			locks = append(locks, s.Default.SQL())
		}
		if s.Old != nil {
			locks = append(locks, s.Old.SQL())
			statements = append(append(statements, "alter table "+parent+" detach partition "+final), s.retire()...)
		}
		locks = append(locks, s.SQL())
		statements = append(append(statements, s.takeOver()...),
			"alter table "+parent+" attach partition "+final+" "+s.Bound, "alter table "+final+" drop constraint "+boundsCheck)
		if s.fenced {
			statements = append(statements, "alter table "+s.Default.SQL()+" drop constraint "+s.fence())
		}
	}
	if len(wanted) == 0 {
		w.RecordLock = nil
	}
	return exclusive{w.tables(), vacuumed, wanted, locks, append(statements, holdBackDumps), w.RecordLock}.commit(ctx, conn, settledDumps)
}

// exclusive is the end of a transaction, for which readers wait.
type exclusive struct {
	tables []*table.Table
	// vacuumed are those among the locked relations that autovacuum may be at work on; any may be nil.
	vacuumed []*table.Relation
	// wanted are all the relations that the locks and the statements lock exclusively.
	wanted            []uint32
	locks, statements []string
	recordLock        func(milliseconds string) string
}

// commit takes the locks, runs the statements and commits.
func (e exclusive) commit(ctx context.Context, conn *pgx.Conn, settledDumps []int32) (float64, error) {
	locking := []string{
		yieldTo(e.wanted),
		"lock table " + commas(e.locks) + " in access exclusive mode",
		"perform set_config('loader.locked_at', clock_timestamp()::text, true)",
	}
	message := brief + block(settledDumps, e.wanted, slices.Concat(locking, e.statements)...) + unhurried
	if Sharded(e.tables...) {
		message = e.inTwoSteps(locking, settledDumps)
	}
	if e.recordLock != nil {
		message += e.recordLock("extract(epoch from clock_timestamp() - current_setting('loader.locked_at')::timestamptz) * 1000") + ";"
	}
	// Once this is sent, an interrupt must not leave it open whether it committed.
	results, err := conn.PgConn().Exec(context.WithoutCancel(ctx), message+"commit").ReadAll()
	if err != nil {
		return 0, err
	}
	if recorded := results[len(results)-2]; len(recorded.Rows) > 0 {
		return strconv.ParseFloat(string(recorded.Rows[0][0]), 64)
	}
	return 0, nil
}

func (s *Stage) fence() string { return fmt.Sprintf("loader_fence_%d", s.RunID) }

// needsFence is the SQL that says whether the default partition $1 is too large to scan under the lock.
func needsFence(t *table.Table) string {
	const quickToScan = 1 << 20
	return fmt.Sprintf("(select coalesce(sum(%s), 0) > %d from pg_partition_tree($1::oid))", sizeOf(t), quickToScan)
}

// fenceDefault gives a large default partition a CHECK that keeps the day out,
// without which ATTACH would scan it under the exclusive lock.
func (s *Stage) fenceDefault(ctx context.Context, conn *pgx.Conn) error {
	if s.Default == nil {
		return nil
	}
	var large bool
	err := conn.QueryRow(ctx, "select "+needsFence(s.Table), s.Default.OID).Scan(&large)
	if err != nil || !large {
		return err
	}
	alter := "alter table " + s.Default.SQL()
	err = s.Locker.retry(ctx, conn, s.relations(), func([]int32) error {
		// The fence turns away rows of the day, so it waits for the same locks as the swap that removes it.
		lock := "lock table only " + s.Table.SQL() + ", " + s.Default.SQL()
		_, err := conn.Exec(ctx, patient+lock+" in share update exclusive mode;"+brief+lock+" in access exclusive mode;"+
			briefly(s.Table, fmt.Sprintf("%s drop constraint if exists %s; %[1]s add constraint %[2]s check (not (%s)) not valid", alter, s.fence(), s.Check)))
		return err
	})
	if s.fenced = err == nil; s.fenced {
		_, err = conn.Exec(ctx, alter+" validate constraint "+s.fence())
	}
	if db.Is(err, checkViolation) {
		return ErrWritten
	}
	return err
}

// Discard returns the statements that drop what a stage which was not published has left.
func (s *Stage) Discard() []string {
	statements := []string{"drop table if exists " + s.SQL()}
	if s.fenced {
		statements = append(statements, "alter table "+s.Default.SQL()+" drop constraint if exists "+s.fence())
	}
	return statements
}

// CreateEmpty publishes the stage without rows, for a patch to fill.
func (s *Stage) CreateEmpty(ctx context.Context, conn *pgx.Conn) error {
	err := s.Create(ctx, conn, Shape{})
	if err == nil {
		err = s.finish(ctx, conn, s.indexBuilds(false))
	}
	if err == nil {
		_, err = Swap{Stages: []*Stage{s}}.Run(ctx, conn)
	}
	const overlaps, nameTaken = "42P17", "42P07"
	switch {
	case db.Is(err, overlaps, nameTaken):
		// Someone else, such as the load of another day of the same month, was quicker.
		return ErrRedefined
	case db.Is(err, db.NoPrivilege):
		return fmt.Errorf("the role cannot create the partition that the rows need: %w; have the table's owner run:\n\n%s", err, s.ddl())
	}
	return err
}
