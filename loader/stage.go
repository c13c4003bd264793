package loader

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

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
	// The server may have refused a row that a later one replaces. And a COPY that had to begin again has missed some.
	if l.stream.flowing() && (rowsRefused(err) || err == nil && l.stages[0].Stamp.Rows != l.tally.Remaining()) {
		return errStreamSpoiled
	}
	if err != nil || l.run.Changes() == 0 || len(l.checks()) == 0 {
		return err
	}
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		return l.runChecks(ctx, tx, l.stages[0].All())
	})
}

func (l *load) newStage(place *partition.Place) *partition.Stage {
	stage := &partition.Stage{Place: place, RunID: l.run.ID, Locker: l.locker}
	l.stages = append(l.stages, stage)
	return stage
}

func (l *load) build(ctx context.Context, conn *pgx.Conn, walk rowset.Walk, copied chan<- struct{}) error {
	stage, rows := l.newStage(l.place), l.outcome(walk)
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
