package loader

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/partition"
)

// beginBuild has the stage built from the rows of a walk, and does not wait for it. Only the first call counts.
type beginBuild func(rows rowset.Walk)

// stage reads the input, compares it with the old day and, if they differ, builds the stage.
// The build begins as soon as they are known to, so that the rest runs while the server is busy.
func (l *load) stage(ctx context.Context, conn *pgx.Conn) error {
	group, groupCtx := errgroup.WithContext(ctx)
	var once sync.Once
	copied := make(chan struct{})
	begin := func(rows rowset.Walk) {
		once.Do(func() { group.Go(func() error { return l.build(groupCtx, conn, rows, copied) }) })
	}
	group.Go(func() (err error) {
		if l.trace || l.takesStoredValues() {
			err = l.readBothFirst(groupCtx, conn, begin)
		} else {
			err = l.readInputFirst(groupCtx, begin)
		}
		if err == nil && l.run.Changes() > 0 {
			select {
			case <-copied:
				l.freeRows()
			case <-groupCtx.Done():
			}
		}
		return err
	})
	err := group.Wait()
	if l.stream.flowing() && (db.Is(err, uniqueViolation) || err == nil && l.stages[0].Stamp.Rows != l.tally.Remaining()) {
		return errStreamSpoiled
	}
	if err != nil || l.run.Changes() == 0 || len(l.checks()) == 0 {
		return err
	}
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		return l.runChecks(ctx, tx, l.stages[0].All())
	})
}

// takesStoredValues reports whether the stage has values from the old day, whatever the input holds.
func (l *load) takesStoredValues() bool {
	return l.stored != nil && (len(l.shape.Kept) > 0 || l.layout.Defaults != nil)
}

// readBothFirst is for a stage whose rows depend on the old day.
func (l *load) readBothFirst(ctx context.Context, conn *pgx.Conn, begin beginBuild) error {
	if l.stored != nil && l.MaxRejects != (config.RejectLimit{}) {
		l.stored.Whole = true
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.readOldPartition(groupCtx) })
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
	// The stored rows that bad ones would have replaced go into the stage.
	if l.stored != nil && l.run.Rejected > 0 && !l.stream.flowing() {
		l.stored.Whole = true
	}
	if l.stored == nil || l.stored.Whole {
		if err := l.readOldPartition(ctx); err != nil {
			return err
		}
		return l.compareWhileCopying(ctx, begin)
	}
	var tally rowset.Tally
	stands, err := l.consultDigest(ctx, l.Pool, func(diff rowset.Diff) (err error) {
		tally, err = l.countWhileCopying(ctx, diff, begin)
		return err
	})
	switch {
	case err != nil:
		return err
	case stands:
		return l.count(tally)
	}
	return l.compareAside(ctx, begin)
}

// compareAside reads the old day while the input is copied, from the first sign that they differ.
func (l *load) compareAside(ctx context.Context, begin beginBuild) error {
	differs := func() { begin(l.digesting(rowset.Diff{Input: l.input}.Walk)) }
	if l.outgrown() {
		differs()
	} else if l.watchesStored() {
		l.stored.Watch(l.input, differs)
	}
	err := l.readOldPartition(ctx)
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
		if err == nil && tally.Duplicates > 0 {
			err = errStreamSpoiled
		}
		return tally, err
	}
	if differs, tally, err := diff.Differs(ctx); !differs {
		return tally, err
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
// rows have been added. No stored row shows that, and it is only a stage that is at stake.
func (l *load) outgrown() bool {
	last := l.history.Same
	return l.restored == nil && last != nil && last.Rows > 0 && l.run.RowsRead > last.Rows
}

func (l *load) readOldPartition(ctx context.Context) error {
	if l.stored != nil {
		err := l.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) (err error) {
			l.stamp, err = partition.Reading{Shape: l.shape, Scope: l.dayScope(), Kept: true}.Read(ctx, conn.Conn(), l.stored)
			return err
		})
		if err != nil {
			return err
		}
	}
	return l.guardRollback(l.stamp)
}

func (l *load) newStage(place *partition.Place) *partition.Stage {
	stage := &partition.Stage{Place: place, RunID: l.run.ID, Locker: l.locker}
	l.stages = append(l.stages, stage)
	return stage
}

func (l *load) build(ctx context.Context, conn *pgx.Conn, walk rowset.Walk, copied chan<- struct{}) error {
	stage, rows := l.newStage(l.place), l.outcome(l.diff())
	rows.Walk = walk
	many := l.stream.flowing()
	if many {
		// The readers report the progress.
		rows.Progress = nil
	} else {
		l.clock.enter("copy", 0)
		many = l.run.RowsRead >= partition.ManyRows
	}
	if err := stage.Create(ctx, conn, l.shape); err != nil {
		return err
	}
	builders := stage.Builders(ctx, l.Pool, many)
	defer builders.Close()
	if err := stage.Copy(ctx, conn, rows); err != nil {
		return err
	}
	close(copied)
	l.clock.enter("index", 0)
	return stage.Index(ctx, conn, builders)
}
