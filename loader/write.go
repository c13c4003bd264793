package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// write makes the collected changes, in an order in which the foreign keys among the tables hold throughout.
func (x *execution) write(ctx context.Context, tx pgx.Tx, loads []*load) error {
	changed := parentsFirst(slices.DeleteFunc(slices.Clone(loads), func(l *load) bool { return l.run.Changes() == 0 }))
	if err := each(ctx, tx, changed, (*load).keepRows); err != nil {
		return err
	}
	// Deletes come first, to free unique values, except where another row of the job still points at them.
	var deleteLast []*load
	for _, l := range slices.Backward(changed) {
		pointing, err := l.changes.Pointing(ctx, tx, slices.DeleteFunc(l.referrers(), l.fromOutside))
		if pointing != "" {
			deleteLast = append(deleteLast, l)
		} else if err == nil {
			err = l.delete(ctx, tx)
		}
		if err != nil {
			return l.blame(err)
		}
	}
	for _, l := range changed {
		steps := []func(*load, context.Context, pgx.Tx) error{(*load).update, (*load).insert}
		if l.refersTo(l.at()) {
			slices.Reverse(steps)
		}
		for _, step := range steps {
			if err := step(l, ctx, tx); err != nil {
				return l.blame(err)
			}
		}
	}
	if err := each(ctx, tx, deleteLast, (*load).delete); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, "set constraints all immediate"); err != nil {
		return err
	}
	return each(ctx, tx, loads, (*load).conclude)
}

func (s *site) refersTo(other *site) bool {
	return slices.ContainsFunc(s.table.Constraints, func(c table.Constraint) bool { return c.TargetOID == other.table.OID })
}

func (s *site) at() *site { return s }

func parentsFirst[T interface{ at() *site }](work []T) []T {
	var ordered []T
	for len(work) > 0 {
		next := max(0, slices.IndexFunc(work, func(w T) bool {
			return !slices.ContainsFunc(work, func(other T) bool { return other.at() != w.at() && w.at().refersTo(other.at()) })
		}))
		ordered = append(ordered, work[next])
		work = slices.Delete(work, next, next+1)
	}
	return ordered
}

// keepRows saves what a rollback needs: the rows about to be written or, where the key does not tell them apart, the day.
func (l *load) keepRows(ctx context.Context, tx pgx.Tx) (err error) {
	if l.Keep == 0 {
		return nil
	}
	whole := l.mode != config.Upsert && (l.tally.Unkeyed || l.stamp.Rows == 0)
	var rows int64
	if !whole || l.stamp.Rows > 0 {
		rows, err = l.changes.Keep(ctx, tx, l.run.ID, whole)
	}
	l.keepVersion(whole, rows, partition.Stamp{})
	return err
}

// fromOutside reports whether a foreign key is that of a table which is not in the job.
func (x *execution) fromOutside(key table.Referrer) bool {
	return !slices.ContainsFunc(x.loads, func(l *load) bool { return l.OID == key.OID })
}

// guardCascade refuses deletes that would reach into another table.
func (l *load) guardCascade(ctx context.Context, tx pgx.Tx) error {
	var ours, others []table.Referrer
	for _, key := range l.referrers() {
		switch {
		case !key.Cascades:
		case !l.fromOutside(key) && key.OID != l.OID:
			ours = append(ours, key)
		case !l.Force:
			others = append(others, key)
		}
	}
	// A dry run has not made the group's own deletes, and finds such rows in its previews.
	if !l.DryRun && len(ours)+len(others) > 0 {
		if err := l.changes.Claim(ctx, tx); err != nil {
			return err
		}
		if reached, err := l.changes.Pointing(ctx, tx, ours); err != nil || reached != "" {
			return cmp.Or(err, fault.Refusef("rows of %s, of the same group, still point at rows that the load would delete: correct the input", reached))
		}
	}
	reached, err := l.changes.Pointing(ctx, tx, others)
	if err != nil || reached == "" {
		return err
	}
	return l.guard(fault.Refusef("deleting %d rows would cascade to rows of %s, which a rollback would not bring back: if that is right, use --force",
		l.run.Deleted, reached))
}

func (l *load) delete(ctx context.Context, tx pgx.Tx) (err error) {
	if err := l.guardCascade(ctx, tx); err != nil {
		return err
	}
	l.run.Deleted, err = l.changes.Delete(ctx, tx)
	return err
}

func (l *load) update(ctx context.Context, tx pgx.Tx) (err error) {
	l.changes.Reinsert = l.reinsert
	l.run.Updated, err = l.changes.Update(ctx, tx)
	// With every row traced and no other writer, what is left is rows that take over each other's values.
	if !db.Is(err, uniqueViolation) || !l.trace || !l.holdWriters || l.reinsert {
		return err
	}
	triggers, lookErr := partition.HasTriggers(ctx, l.Pool, l.table)
	if lookErr != nil {
		return lookErr
	}
	if triggers || slices.ContainsFunc(l.referrers(), func(r table.Referrer) bool { return r.Cascades }) {
		return fmt.Errorf("rows take over each other's values in a unique index, which an UPDATE can do only if the constraint is DEFERRABLE: %w", withoutValues(err))
	}
	l.reinsert = true
	return errAgain
}

// referrers are the foreign keys that point at the table, or at one of its partitions.
func (l *load) referrers() []table.Referrer {
	return slices.Concat(l.table.Referrers, l.partitionReferrers)
}

func (l *load) insert(ctx context.Context, tx pgx.Tx) (err error) {
	l.run.Inserted, err = l.changes.Insert(ctx, tx)
	return err
}

// conclude settles the counts and the stamp, after the writes.
func (l *load) conclude(ctx context.Context, tx pgx.Tx) error {
	l.clock.enter("publish", 0)
	if vetoed := l.tally.Inserted + l.tally.Updated - l.run.Inserted - l.run.Updated; vetoed > 0 {
		l.run.Unchanged += vetoed
		l.warn("a trigger passed over %d rows, which count as unchanged", vetoed)
	}
	if err := l.changes.Settle(ctx, tx, l.mode == config.Upsert); err != nil {
		return err
	}
	if l.stamp = l.changes.Stamp; l.version != nil {
		l.version.Stamp = l.stamp.String()
		if l.mode == config.Upsert {
			l.version.Stamp = l.changes.Written.String()
		}
	}
	return l.lastLook(ctx, tx)
}
