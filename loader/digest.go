package loader

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// A large load that leaves the day equal to its input saves a digest of the rows. The next one
// compares with that and does not read the day back, if the stamp shows that nobody has written to it.

// digests are those that a load reads and writes; either may be nil.
type digests struct {
	found, saved *partition.Digest
	savedRows    int64
}

// usesDigests leaves out a swap that needs the stored values anyway, and a patch that could not find rows by key.
func (l *load) usesDigests() bool {
	if l.calendar == nil || !l.large() || !l.keys.Digestible() {
		return false
	}
	if l.mode == config.Swap && !l.DryRun {
		return len(l.shape.Kept) == 0
	}
	return len(l.shape.Key) > 0
}

// signature hashes all that a digest depends on, but for the rows.
func (l *load) signature() string {
	return hashOf(l.table.Relation, l.calendar.Condition("", l.Day, l.Day),
		table.Names(l.shape.Supplied), l.shape.Key, l.layout.NullsEqual, l.layout.OrderBy)
}

func (l *load) findDigest(ctx context.Context) (err error) {
	if l.history.Same != nil && !l.noShortcuts && l.usesDigests() && !l.previewed() {
		l.digests.found, err = partition.FindDigest(ctx, l.session, l.table, l.Day, l.signature())
	}
	return err
}

// consultDigest runs a comparison with the digest while the server works out the day's
// stamp. It reports whether the result stands; if not, the stored rows have to be read.
func (l *load) consultDigest(ctx context.Context, q db.Querier, compare func(context.Context, rowset.Diff) error) (stands bool, err error) {
	whileOfUse, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var group errgroup.Group
	group.Go(func() (err error) {
		l.stamp, err = l.dayScope().StampAside(ctx, q)
		if stands = err == nil && l.digests.found.Describes(l.stamp); !stands {
			giveUp()
		}
		return err
	})
	diff := l.diff()
	diff.Stored, diff.Digest = nil, l.digests.found.Read(ctx, l.Pool)
	err = compare(whileOfUse, diff)
	switch stampErr := group.Wait(); {
	case !stands || errors.Is(err, rowset.ErrTooWide):
		return false, stampErr
	case err != nil:
		return false, err
	}
	l.note("compared with the digest")
	return true, nil
}

// narrow has the digest settle the rows that stay as they are, if that leaves only a few to look up.
func (l *load) narrow(ctx context.Context, tx pgx.Tx) error {
	if l.digests.found == nil || !l.withinDay() || l.history.Same.Rows > partition.LookupCost*l.run.RowsRead {
		return nil
	}
	stands, err := l.consultDigest(ctx, tx, func(ctx context.Context, diff rowset.Diff) (err error) {
		l.narrowed, err = diff.Narrow(ctx, l.space, l.run.RowsRead/partition.LookupCost+1, l.changes.Want)
		return err
	})
	if !stands && l.narrowed != nil {
		l.narrowed.Input.Close()
		l.narrowed = nil
	}
	return err
}

func (l *load) savesDigest() bool {
	return l.files != nil && l.usesDigests() && l.Keep > 0 && !l.keys.InFileOrder
}

// digesting returns a walk that also saves a digest of its rows.
func (l *load) digesting(walk rowset.Walk) rowset.Walk {
	if !l.savesDigest() {
		return walk
	}
	return func(ctx context.Context, visit func(*rowset.Change) error) (tally rowset.Tally, err error) {
		l.digests.saved, err = partition.SaveDigest(ctx, l.Pool, l.table, l.run.ID, func(write func(part []byte)) (err error) {
			tally, err = l.input.WriteDigest(ctx, walk, visit, write)
			return err
		})
		if l.digests.savedRows = tally.Remaining(); l.digests.saved == nil && err == nil {
			l.note("the digest could not be saved")
		}
		return tally, err
	}
}

// leavesOnlyInput reports, after the comparison, whether a patch will leave the day with just the input's rows.
func (l *load) leavesOnlyInput() bool {
	t := l.tally
	return l.withinDay() && !l.sawPart && l.stamp.Rows == t.Updated+t.Unchanged+t.Deleted && t.Outdated == 0
}

// writeWithDigests is write, with the digests saved meanwhile.
func (x *execution) writeWithDigests(ctx context.Context, tx pgx.Tx, loads []*load) error {
	var wanting []*load
	for _, l := range loads {
		if l.run.Changes() > 0 && l.savesDigest() && l.leavesOnlyInput() {
			wanting = append(wanting, l)
		}
	}
	if len(wanting) == 0 {
		return x.write(ctx, tx, loads)
	}
	asTold, err := partition.WriteAsTold(ctx, tx, tablesOf(loads))
	if err != nil {
		return err
	}
	if !asTold {
		return x.write(ctx, tx, loads)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return x.write(groupCtx, tx, loads) })
	for _, l := range wanting {
		group.Go(func() error {
			_, err := l.digesting(rowset.Diff{Input: l.input}.Walk)(groupCtx, nil)
			l.freeRows()
			return l.blame(err)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// Only the writes' locks keep a trigger from being added.
	if asTold, err = partition.WriteAsTold(ctx, tx, tablesOf(loads)); !asTold {
		for _, l := range wanting {
			l.digests.saved = nil
		}
	}
	return err
}

// sealDigest queues what ties the saved digest to the day as it is committed.
func (l *load) sealDigest(batch *pgx.Batch) {
	if l.digests.saved != nil && l.digests.savedRows == l.stamp.Rows {
		batch.Queue(l.digests.saved.Seal(l.signature(), l.stamp))
	}
}
