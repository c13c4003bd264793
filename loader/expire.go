package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// The modes of retention's runs.
const (
	dropMode   = "drop"
	deleteMode = "delete"
)

// expiry is one table's part in an expiration.
type expiry struct {
	*retained
	site
	*partition.Expiry
	run    runlog.Run
	report *Report
}

// expiration removes, in one transaction, what ends with one day in a table or a group.
type expiration struct {
	*retention
	due []*expiry
	// deleting says that a drop would do harm to one of the tables. Then all of them
	// delete, or an old snapshot would see the rows of one and not those of another.
	deleting bool
}

func (x *expiration) carryOut(ctx context.Context) error {
	began := time.Now().UTC().Truncate(time.Microsecond)
	for _, e := range x.due {
		e.run = runlog.Run{Table: e.Label, Day: e.Last, Mode: dropMode, Trigger: Retention, StartedAt: began}
		if x.dryRun {
			e.report = newReport(partition.Shape{})
		}
	}
	for i := 0; i < len(x.due) && !x.dryRun; i++ {
		if err := runlog.Start(ctx, x.session, &x.due[i].run); err != nil {
			return err
		}
	}
	if err := x.chooseMode(ctx); err != nil {
		return err
	}
	switch {
	case x.dryRun:
		return x.foresee(ctx)
	case x.deleting:
		return x.delete(ctx)
	}
	return x.drop(ctx)
}

func (x *expiration) chooseMode(ctx context.Context) (err error) {
	var reason string
	for _, e := range x.due {
		if e.obstacle, err = e.Survey(ctx, x.session); err != nil {
			return err
		}
		if e.obstacle != "" {
			x.deleting, reason = true, e.Label+", of the same group, is not dropped"
		}
	}
	for _, e := range x.due {
		if e.obstacle = cmp.Or(e.obstacle, reason); x.deleting {
			e.run.Mode = deleteMode
		}
	}
	return nil
}

func (x *expiration) parts() []*partition.Expiry {
	var parts []*partition.Expiry
	for _, e := range x.due {
		parts = append(parts, e.Expiry)
	}
	return parts
}

func (x *expiration) foresee(ctx context.Context) (err error) {
	for _, e := range x.due {
		e.report.Why = cmp.Or(e.obstacle, "nothing stands in the way of a drop")
		if err := e.RefuseIfReferenced(ctx, x.session, x.parts()); err != nil {
			return err
		}
		if e.run.Deleted, err = e.Count(ctx, x.session); err != nil {
			return err
		}
		e.run.End(runlog.Loaded, e.warnings(), nil)
	}
	return nil
}

func (x *expiration) recordLock(milliseconds string) string {
	var ids []int64
	for _, e := range x.due {
		ids = append(ids, e.run.ID)
	}
	return runlog.RecordLock(ids, milliseconds)
}

func (x *expiration) held(lockMS float64) {
	for _, e := range x.due {
		e.run.LockMS = &lockMS
	}
}

func (x *expiration) drop(ctx context.Context) error {
	lockMS, err := partition.Removal{
		Expiries: x.parts(), Locker: x.locker, RecordLock: x.recordLock,
		Record: func(tx pgx.Tx) (err error) {
			for _, e := range x.due {
				if e.run.Deleted, err = e.Count(ctx, tx); err != nil {
					return err
				}
			}
			return x.record(ctx, tx)
		},
	}.Run(ctx, x.session.Conn())
	x.held(lockMS)
	return err
}

func (x *expiration) delete(ctx context.Context) error {
	var tables []*table.Table
	for _, e := range x.due {
		tables = append(tables, e.table)
	}
	tx, err := x.locker.BeginPatch(ctx, x.session.Conn(), tables, partition.Sharded(tables...))
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(context.WithoutCancel(ctx)) }()
	for _, e := range slices.Backward(parentsFirst(slices.Clone(x.due))) {
		if e.run.Deleted, err = e.Delete(ctx, tx); err != nil {
			return err
		}
	}
	if err := x.record(ctx, tx); err != nil {
		return err
	}
	lockMS, err := x.locker.CommitPatch(ctx, tx, tables, x.recordLock)
	x.held(lockMS)
	return err
}

// dropEmptied drops the partitions whose rows have been deleted, which can no longer do harm.
func (x *expiration) dropEmptied(ctx context.Context) error {
	var emptied []*partition.Expiry
	for _, e := range x.due {
		if len(e.Partitions) > 0 {
			emptied = append(emptied, e.Expiry)
		}
		if err := e.Vacuum(ctx, x.session.Conn()); err != nil {
			return err
		}
	}
	if len(emptied) == 0 {
		return nil
	}
	_, err := partition.Removal{Expiries: emptied, Locker: x.locker, Record: func(tx pgx.Tx) error {
		for _, e := range emptied {
			if found, err := e.Any(ctx, tx); err != nil || found {
				return cmp.Or(err, partition.ErrWritten)
			}
		}
		return nil
	}}.Run(ctx, x.session.Conn())
	if errors.Is(err, partition.ErrWritten) {
		// They are left for the next time.
		return nil
	}
	return err
}

func (e *expiry) warnings() []string {
	var warnings []string
	if e.obstacle != "" && len(e.Partitions) > 0 {
		warnings = append(warnings, "the rows are deleted before their partition is dropped, because "+e.obstacle)
	}
	if e.First < e.Last {
		warnings = append(warnings, fmt.Sprintf("the partition also takes days before %s, which go with it", e.Last))
	}
	return warnings
}

func (x *expiration) record(ctx context.Context, tx pgx.Tx) error {
	batch := &pgx.Batch{}
	for _, e := range x.due {
		e.run.End(runlog.Loaded, e.warnings(), nil)
		x.queueEnd(batch, e)
		runlog.MarkDropped(batch, e.Label, e.First, e.Last)
	}
	return tx.SendBatch(ctx, batch).Close()
}

func (x *expiration) queueEnd(batch *pgx.Batch, e *expiry) {
	runlog.Register(batch, e.Label, e.retained.Table)
	runlog.Finish(batch, e.run, nil, nil)
	runlog.WriteOff(batch, e.Label, FirstRetained(e.retained.Table, x.now))
}

// fail logs the runs as refused or failed, unless the last ones ended in the same way.
func (x *expiration) fail(ctx context.Context, cause error) error {
	const dependentObjects = "2BP01"
	if db.Is(cause, dependentObjects) {
		cause = fault.Refusef("the partition is kept, because something is bound to it: %v", cause)
	}
	cause = withoutValues(cause)
	status := runlog.Failed
	if fault.IsRefusal(cause) {
		status = runlog.Refused
	}
	for _, e := range x.due {
		e.run.Deleted = 0
		if e.run.End(status, nil, cause); x.dryRun {
			e.report.Guards = append(e.report.Guards, cause.Error())
		}
	}
	if x.dryRun {
		return cause
	}
	ctx, cancel := lastWords(ctx)
	defer cancel()
	if err := pgx.BeginFunc(ctx, x.session, func(tx pgx.Tx) error { return x.recordFailure(ctx, tx) }); err != nil {
		// The next sweep ends the runs, unless their commit went through.
		return errors.Join(errors.New(cause.Error()), ErrUnlogged)
	}
	return cause
}

func (x *expiration) recordFailure(ctx context.Context, tx pgx.Tx) error {
	batch := &pgx.Batch{}
	var news []runlog.Run
	for _, e := range x.due {
		switch earlier, err := runlog.Repeats(ctx, tx, e.run); {
		case err == nil:
			runlog.Withdraw(batch, e.run.ID)
			e.run = earlier
		case errors.Is(err, pgx.ErrNoRows):
			x.queueEnd(batch, e)
			news = append(news, e.run)
		default:
			return err
		}
	}
	if err := tx.SendBatch(ctx, batch).Close(); err != nil || len(news) == 0 || x.Announce == nil {
		return err
	}
	return x.Announce(ctx, tx, news)
}
