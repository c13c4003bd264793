package loader

import (
	"context"
	"errors"
	"slices"
	"strings"

	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/source"
)

// guard returns a refusal, except in a dry run, which notes it and goes on.
func (l *load) guard(err error) error {
	if l.DryRun && fault.IsRefusal(err) {
		if !slices.ContainsFunc(l.refusals, func(other error) bool { return other.Error() == err.Error() }) {
			l.refusals = append(l.refusals, err)
		}
		return nil
	}
	return err
}

// guardInput refuses too many bad rows, and no rows.
func (l *load) guardInput() error {
	if l.run.Rejected = l.rejects.rows; l.restored != nil && l.run.Rejected > 0 || !l.MaxRejects.Allows(l.run.Rejected, l.run.RowsRead) {
		return l.guard(l.rejects.refusal(false))
	}
	if l.run.RowsRead == l.run.Rejected && l.restored == nil && !l.Force {
		return l.guard(fault.Refusef("the input is empty: %s has no rows to load; if that is right, use --force", source.Absolute(l.files.location)))
	}
	return nil
}

// compare counts what would change, and passes each row to visit, if that is set.
func (l *load) compare(ctx context.Context, visit func(*rowset.Change) error) error {
	tally, err := l.diff().Walk(ctx, visit)
	if errors.Is(err, rowset.ErrKeyNotUnique) {
		return fault.Usagef("several rows of %s share a value of the key (%s): remove the surplus and add a unique index",
			l.Label, strings.Join(l.shape.KeyNames(), ", "))
	}
	if err != nil {
		return err
	}
	if l.narrowed != nil {
		tally.Add(l.narrowed.Settled)
	}
	return l.count(tally)
}

// count takes the result of the comparison, and refuses one that shrinks the day too much.
func (l *load) count(t rowset.Tally) error {
	l.tally = t
	counts := &l.run.Counts
	counts.Inserted, counts.Updated, counts.Unchanged, counts.Deleted, counts.Duplicates = t.Inserted, t.Updated, t.Unchanged, t.Deleted, t.Duplicates
	if l.restored != nil {
		return nil
	}
	before, after := t.Updated+t.Unchanged+t.Deleted+t.Spared, t.Inserted+t.Updated+t.Unchanged
	if l.oneDay() && !l.Force && after > 0 && float64(after) < l.MinRatio*float64(before) {
		return l.guard(fault.Refusef("the input has %d rows and would replace %d, which is under min_ratio (%g): if that is right, use --force",
			after, before, l.MinRatio))
	}
	return nil
}
