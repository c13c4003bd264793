package loader

import (
	"context"

	"github.com/jackc/pgx/v5"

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
