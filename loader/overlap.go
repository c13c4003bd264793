package loader

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/partition"
)

// How a swap's comparison overlaps its COPY depends on what it needs of the old day:
//
//	nothing, or only its digest   one walk gives the rows and the counts
//	its hashes                    they are read while the input's rows are copied
//	its values                    they are read first, and then one walk does all

// takesStoredValues reports whether the stage has values from the old day, whatever the input holds.
func (l *load) takesStoredValues() bool {
	return l.stored != nil && (len(l.shape.Kept) > 0 || l.layout.Defaults != nil)
}

// readBothFirst is for a stage whose rows depend on the old day.
func (l *load) readBothFirst(ctx context.Context, conn *pgx.Conn, begin beginBuild) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.readOldPartition(groupCtx, l.MaxRejects != config.RejectLimit{}) })
	group.Go(func() error { return l.read(groupCtx) })
	if err := group.Wait(); err != nil {
		return err
	}
	l.clock.enter("compare", 0)
	if l.trace {
		if err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { return l.vet(ctx, tx, []*load{l}) }); err != nil {
			return err
		}
	}
	return l.compareWhileCopying(ctx, begin)
}

// readInputFirst leaves the old day until the input is read. Reading takes every
// core, but a COPY takes one, so the comparison then costs next to no time.
func (l *load) readInputFirst(ctx context.Context, begin beginBuild) error {
	if l.mayStream() {
		l.stream = newStream(begin)
	}
	if err := l.read(ctx); err != nil {
		return err
	}
	if l.stream.end(); !l.stream.flowing() {
		l.clock.enter("compare", 0)
	}
	if spares := l.run.Rejected > 0 && !l.stream.flowing(); l.stored == nil || spares {
		if err := l.readOldPartition(ctx, spares); err != nil {
			return err
		}
		return l.compareWhileCopying(ctx, begin)
	}
	if l.digests.found != nil {
		if counted, err := l.compareWithDigest(ctx, begin); counted || err != nil {
			return err
		}
	}
	return l.compareAside(ctx, begin)
}

// compareWithDigest may begin the build and yet count nothing, if the digest turns out to be stale.
func (l *load) compareWithDigest(ctx context.Context, begin beginBuild) (counted bool, err error) {
	conn := db.Spare(ctx, l.Pool)
	if conn == nil {
		return false, rowset.ErrDigestBroken
	}
	defer conn.Release()
	var tally rowset.Tally
	counted, err = l.consultDigest(ctx, conn, func(ctx context.Context, diff rowset.Diff) (err error) {
		tally, err = l.countWhileCopying(ctx, diff, begin)
		return err
	})
	if !counted {
		return false, err
	}
	if err := l.guardRollback(l.stamp); err != nil {
		return false, err
	}
	return true, l.count(tally)
}

// compareAside reads the old day while the input is copied, from the first sign that they differ.
func (l *load) compareAside(ctx context.Context, begin beginBuild) error {
	differs := func() { begin(l.digesting(rowset.Diff{Input: l.input}.Walk)) }
	if l.outgrown() {
		differs()
	} else if l.watchesStored() {
		l.stored.Watch(l.input, differs)
	}
	err := l.readOldPartition(ctx, false)
	if err == nil {
		err = l.compare(ctx, nil)
	}
	if err == nil && l.run.Changes() > 0 {
		differs()
	}
	return err
}

func (l *load) compareWhileCopying(ctx context.Context, begin beginBuild) error {
	tally, err := l.countWhileCopying(ctx, l.diff(), begin)
	if err != nil {
		return err
	}
	return l.count(tally)
}

// countWhileCopying makes one walk serve the stage, the counts and the next digest.
func (l *load) countWhileCopying(ctx context.Context, diff rowset.Diff, begin beginBuild) (rowset.Tally, error) {
	walk := l.digesting(diff.Walk)
	if l.stream.flowing() {
		tally, err := walk(ctx, nil)
		if err == nil && tally.Duplicates+tally.Spared > 0 {
			err = errStreamSpoiled
		}
		return tally, err
	}
	if !l.outgrown() {
		if differs, tally, err := diff.Differs(ctx); !differs {
			return tally, err
		}
	}
	counted := make(chan rowset.Tally, 1)
	begin(func(ctx context.Context, visit func(*rowset.Change) error) (rowset.Tally, error) {
		tally, err := walk(ctx, visit)
		if err == nil && len(counted) == 0 {
			counted <- tally
		}
		return tally, err
	})
	select {
	case tally := <-counted:
		return tally, nil
	case <-ctx.Done():
		return rowset.Tally{}, ctx.Err()
	}
}

// watchesStored reports whether the build is to begin at the first stored row that the input lacks.
func (l *load) watchesStored() bool {
	return l.mode == config.Swap && !l.DryRun && !l.trace && l.stored != nil && !l.takesStoredValues() && l.digests.found == nil
}

// outgrown reports whether the input has more rows than the day's last one, as when late
// rows have been added. Only the last rows may show that, and it is only a stage that is at stake.
func (l *load) outgrown() bool {
	last := l.history.Same
	return l.restored == nil && last != nil && last.Rows > 0 && l.run.RowsRead > last.Rows
}

// readOldPartition is told whether there may be bad rows, which leave stored ones to go into the stage.
func (l *load) readOldPartition(ctx context.Context, spares bool) error {
	if l.stored != nil {
		err := l.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) (err error) {
			l.stamp, err = partition.Reading{Shape: l.shape, Scope: l.dayScope(), Whole: spares || l.wholeRows(), Kept: true}.Read(ctx, conn.Conn(), l.stored)
			return err
		})
		if err != nil {
			return err
		}
	}
	return l.guardRollback(l.stamp)
}
