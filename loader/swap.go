package loader

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/partition"
)

// swap builds each changed day aside, then publishes them all with their run rows in one transaction.
func (x *execution) swap(ctx context.Context, loads []*load) error {
	if err := x.sideBySide(ctx, loads, (*load).stage); err != nil {
		return err
	}
	swap := partition.Swap{Together: len(x.loads) > 1, Record: func(tx pgx.Tx) error { return x.record(ctx, tx) }}
	var swapped []*load
	var ids []int64
	for _, l := range loads {
		l.clock.enter("publish", 0)
		if err := l.lastLook(ctx, x.session); err != nil {
			return l.blame(err)
		}
		if l.run.Changes() == 0 {
			continue
		}
		stage := l.stages[0]
		stage.Replaces, l.stamp = l.stamp, stage.Stamp
		l.keepVersion(true, stage.Replaces.Rows, l.stamp)
		swap.Stages, swapped, ids = append(swap.Stages, stage), append(swapped, l), append(ids, l.run.ID)
	}
	if len(swapped) == 0 {
		return x.commitUnchanged(ctx)
	}
	swap.RecordLock = func(milliseconds string) string { return runlog.RecordLock(ids, milliseconds) }
	lockMS, err := swap.Run(ctx, x.session.Conn())
	if err != nil {
		return err
	}
	for _, l := range swapped {
		l.run.LockMS, l.stages = &lockMS, nil
	}
	return nil
}

// takesStoredValues reports whether the stage has values from the old day, whatever the input holds.
func (l *load) takesStoredValues() bool {
	return l.stored != nil && (len(l.shape.Kept) > 0 || l.layout.Defaults != nil)
}

// watchesStored reports whether the build is to begin at the first stored row that the input lacks.
func (l *load) watchesStored() bool {
	return l.mode == config.Swap && !l.DryRun && !l.trace && l.stored != nil && !l.takesStoredValues() && l.digests.found == nil
}

// stage reads the input, compares it with the old day and, if they differ, builds the stage.
// The build begins as soon as they are known to, so that the rest runs while the server is busy.
func (l *load) stage(ctx context.Context, conn *pgx.Conn) error {
	group, groupCtx := errgroup.WithContext(ctx)
	begin := sync.OnceFunc(func() { group.Go(func() error { return l.build(groupCtx, conn) }) })
	group.Go(func() (err error) {
		if l.trace || l.takesStoredValues() {
			err = l.compareFirst(groupCtx, conn)
		} else {
			err = l.compareAside(groupCtx, begin)
		}
		if err != nil || l.run.Changes() == 0 {
			return err
		}
		if begin(); !l.wantsDigest() {
			return nil
		}
		return l.saveDigest(groupCtx)
	})
	err := group.Wait()
	if l.stream.flowing() && (errors.Is(err, errStreamSpoiled) || db.Is(err, uniqueViolation)) {
		l.holdBack = true
		return errAgain
	}
	if err != nil || l.run.Changes() == 0 || len(l.checks()) == 0 {
		return err
	}
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		return l.runChecks(ctx, tx, l.stages[0].All())
	})
}

// compareFirst is for a stage whose rows are known only when the comparison has ended.
func (l *load) compareFirst(ctx context.Context, conn *pgx.Conn) error {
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
	return l.compare(ctx, nil)
}

// compareAside leaves the old day until the input is read. Reading takes every
// core, but a COPY takes one, so the comparison then costs next to no time.
func (l *load) compareAside(ctx context.Context, begin func()) error {
	if l.mayStream() {
		l.stream = newStream(begin)
	}
	if err := l.read(ctx); err != nil {
		return err
	}
	if l.stream.end(); !l.stream.flowing() {
		l.clock.enter("compare", 0)
	}
	switch {
	case l.stored != nil && l.run.Rejected > 0 && !l.stream.flowing():
		// The stored rows that the bad ones would have replaced go into the stage.
		l.stored.Whole, l.digests.found = true, nil
	case l.run.RowsRead > l.run.Rejected && (l.stored == nil || l.outgrown()):
		begin()
	case l.watchesStored():
		l.stored.Watch(l.input, begin)
	}
	err := l.compareWithOld(ctx, begin)
	if l.stream.flowing() && l.tally.Duplicates+l.tally.Spared > 0 {
		return errStreamSpoiled
	}
	return err
}

func (l *load) compareWithOld(ctx context.Context, differs func()) error {
	var tally rowset.Tally
	stands, err := l.consultDigest(ctx, l.Pool, func(diff rowset.Diff) (err error) {
		tally, err = diff.Walk(ctx, func(c *rowset.Change) error {
			if c.Kind != rowset.Same {
				differs()
			}
			return nil
		})
		return err
	})
	if stands {
		return l.count(tally)
	}
	if err == nil {
		err = l.readOldPartition(ctx)
	}
	if err != nil {
		return err
	}
	return l.compare(ctx, nil)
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

func (l *load) build(ctx context.Context, conn *pgx.Conn) error {
	stage, rows := l.newStage(l.place), l.outcome(rowset.Diff{Input: l.input})
	many := l.stream.flowing()
	if many {
		rows.Stream = func(write func(row []byte) error) error { return l.stream.drain(ctx, write) }
	} else {
		l.clock.enter("copy", 0)
		many = l.run.RowsRead >= partition.ManyRows
	}
	if l.takesStoredValues() || l.stored != nil && l.stored.Whole {
		rows.Diff = l.diff()
	}
	if err := stage.Create(ctx, conn, l.shape); err != nil {
		return err
	}
	builders := stage.Builders(ctx, l.Pool, many)
	defer builders.Close()
	if err := stage.Copy(ctx, conn, rows); err != nil {
		return err
	}
	l.clock.enter("index", 0)
	return stage.Index(ctx, conn, builders)
}
