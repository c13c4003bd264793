package loader

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/config"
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

// startsEarly reports whether the stage's rows are the input's alone, so that it can be built before the comparison ends.
func (l *load) startsEarly() bool {
	return l.mode == config.Swap && !l.trace && (l.stored == nil || len(l.shape.Kept) == 0 && !l.wholeRows())
}

// stage reads the input and the old day, compares them and, if they differ, builds the stage.
func (l *load) stage(ctx context.Context, conn *pgx.Conn) error {
	stage := l.compareThenBuild
	if l.startsEarly() {
		stage = l.buildWhileComparing
	}
	if err := stage(ctx, conn); err != nil || l.run.Changes() == 0 || len(l.checks()) == 0 {
		return err
	}
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		return l.runChecks(ctx, tx, l.stages[0].All())
	})
}

func (l *load) compareThenBuild(ctx context.Context, conn *pgx.Conn) error {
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
	if err := l.compare(ctx, nil); err != nil || l.run.Changes() == 0 {
		return err
	}
	return l.build(ctx, conn)
}

// buildWhileComparing leaves the old day until the input is read. Reading takes every
// core, but a COPY takes one, so the comparison then costs next to no time.
func (l *load) buildWhileComparing(ctx context.Context, conn *pgx.Conn) error {
	if err := l.read(ctx); err != nil {
		return err
	}
	l.clock.enter("compare", 0)
	sure := l.run.RowsRead > l.run.Rejected && (l.stored == nil || l.outgrown())
	var differs <-chan struct{}
	if l.stored != nil {
		differs = l.stored.Watch(l.input)
	}
	group, ctx := errgroup.WithContext(ctx)
	compared := make(chan struct{})
	group.Go(func() error {
		err := l.readOldPartition(ctx)
		if err == nil {
			err = l.compare(ctx, nil)
		}
		if err == nil {
			close(compared)
		}
		return err
	})
	group.Go(func() error {
		if !sure {
			select {
			case <-differs:
			case <-ctx.Done():
				return ctx.Err()
			case <-compared:
				if l.run.Changes() == 0 {
					return nil
				}
			}
		}
		return l.build(ctx, conn)
	})
	return group.Wait()
}

// outgrown reports whether the input has more rows than the day's last one, as when late
// rows have been added. No stored row shows that, and it is only a stage that is at stake.
func (l *load) outgrown() bool {
	last := l.history.Same
	return l.restored == nil && last != nil && last.Rows != nil && l.run.RowsRead > *last.Rows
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
	l.clock.enter("copy", 0)
	stage, diff := l.newStage(l.place), l.diff()
	if l.startsEarly() {
		diff = rowset.Diff{Input: l.input}
	}
	if err := stage.Create(ctx, conn, l.shape); err != nil {
		return err
	}
	builders := stage.Builders(ctx, l.Pool, l.run.RowsRead)
	defer builders.Close()
	if err := stage.Copy(ctx, conn, l.outcome(diff)); err != nil {
		return err
	}
	l.clock.enter("index", 0)
	return stage.Index(ctx, conn, builders)
}
