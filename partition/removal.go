package partition

import (
	"context"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/table"
)

// Removal detaches and drops the partitions of surveyed expiries in one transaction, under a swap's locks.
type Removal struct {
	Expiries []*Expiry
	Locker   Locker
	// Record runs while nobody can write to the partitions, before the exclusive
	// lock is taken, and again if the removal has to step back.
	Record func(pgx.Tx) error
	// RecordLock is as in a Swap.
	RecordLock func(milliseconds string) string
}

// Run drops, and returns for how many milliseconds the tables were locked exclusively.
func (r Removal) Run(ctx context.Context, conn *pgx.Conn) (lockMS float64, err error) {
	var locks, statements []string
	var relations []uint32
	var tables []*table.Table
	var dropped []*table.Relation
	for _, e := range r.Expiries {
		locks, relations = append(locks, "only "+e.Table.SQL()), append(relations, e.Table.OID)
		tables, dropped = append(tables, e.Table), append(dropped, e.relations...)
		for _, p := range e.Partitions {
			locks, relations = append(locks, p.SQL()), append(relations, p.OID)
			statements = append(statements, "alter table "+e.Table.SQL()+" detach partition "+p.SQL(), "drop table "+p.SQL())
		}
		for _, key := range e.Table.Constraints {
			relations = append(relations, key.TargetOID)
		}
		for _, key := range e.referrers() {
			relations = append(relations, key.OID)
		}
	}
	err = r.Locker.retry(ctx, conn, relations, func(settledDumps []int32) error {
		tx, err := conn.Begin(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback(context.WithoutCancel(ctx)) }()
		if _, err := tx.Exec(ctx, beforeDDL(tables)+lineUp(locks, locks)); err != nil {
			return err
		}
		for _, e := range r.Expiries {
			if err := Unchanged(ctx, tx, e.relations...); err != nil {
				return err
			}
		}
		if err := r.Record(tx); err != nil {
			return err
		}
		lockMS, err = exclusive{tables, dropped, relations, locks, append(statements, holdBackDumps), r.RecordLock}.commit(ctx, conn, settledDumps)
		return err
	})
	return lockMS, err
}

// Vacuum gives back the pages of partitions whose rows were deleted, which DETACH would scan under the lock.
func (e *Expiry) Vacuum(ctx context.Context, conn *pgx.Conn) error {
	for _, p := range e.Partitions {
		if _, err := conn.Exec(ctx, "vacuum (analyze, skip_locked) "+p.SQL()); err != nil {
			return err
		}
	}
	return nil
}
