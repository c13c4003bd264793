package loader

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
)

// record writes, in the transaction that publishes the data, all that must commit with it.
func (x *execution) record(ctx context.Context, tx pgx.Tx) error {
	batch := &pgx.Batch{}
	for _, l := range x.loads {
		l.queueSuccess(batch)
	}
	if err := tx.SendBatch(ctx, batch).Close(); err != nil {
		return err
	}
	for _, l := range x.loads {
		if l.run.Rejected == 0 {
			continue
		}
		if err := runlog.StoreRejects(ctx, tx, l.run.ID, l.rejects.first(math.MaxInt64)); err != nil {
			return err
		}
	}
	return x.announce(ctx, tx)
}

func (x *execution) commitUnchanged(ctx context.Context) error {
	return pgx.BeginFunc(ctx, x.session, func(tx pgx.Tx) error { return x.record(ctx, tx) })
}

func (x *execution) announce(ctx context.Context, tx pgx.Tx) error {
	if x.Ended != nil {
		if err := x.Ended(ctx, tx, x.runs()); err != nil {
			return err
		}
	}
	if x.Announce == nil {
		return nil
	}
	return x.Announce(ctx, tx, x.runs())
}

func (x *execution) runs() []runlog.Run {
	var runs []runlog.Run
	for _, m := range x.members {
		runs = append(runs, m.run)
	}
	return runs
}

func (l *load) status() runlog.Status {
	switch {
	case l.restored != nil:
		return runlog.RolledBack
	case l.run.Changes() == 0:
		return runlog.Unchanged
	}
	return runlog.Loaded
}

func (l *load) loggedFiles() []runlog.File {
	if l == nil || l.files == nil {
		return nil
	}
	return l.files.logged
}

func (l *load) queueSuccess(batch *pgx.Batch) {
	warnings := l.warnings
	if l.run.Rejected > 0 {
		warnings = append(warnings[:len(warnings):len(warnings)], fmt.Sprintf("bad rows set aside in loader.rejects: %d", l.run.Rejected))
	}
	l.run.End(l.status(), warnings, nil)
	runlog.Register(batch, l.Label, l.Table)
	runlog.Finish(batch, l.run, l.loggedFiles(), l.clock.phases())
	if l.run.Changes() > 0 {
		runlog.KeepVersion(batch, l.Label, l.Day, l.version, l.Keep)
		l.sealDigest(batch)
	}
	switch was := l.restored; {
	case was == nil:
		runlog.MarkLoaded(batch, l.run, runlog.Input{
			RunID: l.run.ID, Source: source.Absolute(l.files.location), FromPattern: l.Location == "",
			Columns: l.files.columns, Fingerprint: l.fingerprint(), Stamp: l.stamp.String(),
		})
	case was.Previous != nil:
		// The source may well hold the very files that were rolled back.
		runlog.MarkLoaded(batch, l.run, runlog.Input{RunID: was.Previous.RunID, Source: was.Previous.Source, Columns: was.Previous.Columns})
	case l.oneDay() && l.stamp.Rows > 0:
		runlog.MarkLoaded(batch, l.run, runlog.Input{})
	default:
		runlog.Mark(batch, l.Label, l.Day, "")
	}
}

// lastWords bounds the work that goes on after an interrupt.
func lastWords(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
}

// fail logs the runs as refused or failed, and returns the job's error: none, if it turns out to have committed.
func (x *execution) fail(ctx context.Context, cause error) error {
	cause = x.completeDDL(ctx, cause)
	ctx, cancel := lastWords(ctx)
	defer cancel()
	status, started := runlog.Failed, x.members[0].run.ID != 0
	if fault.IsRefusal(cause) {
		status = runlog.Refused
	}
	var err error
	if started {
		// An interrupt can hide a commit without costing the session. One that turns out to be dead is replaced.
		var done bool
		if x.connected() {
			done, _ = x.reclaim(ctx)
		}
		if !done {
			done, err = x.connect(ctx)
		}
		if done {
			return nil
		}
		if err == nil && status == runlog.Refused {
			// A run that was found dead has ended as failed, so the refusal needs another.
			err = x.logRunning(ctx)
		}
	}
	for i, m := range x.members {
		var warnings []string
		if i < len(x.loads) {
			warnings = x.loads[i].warnings
		}
		if !x.DryRun {
			m.run.Counts = runlog.Counts{RowsRead: m.run.RowsRead, Rejected: m.run.Rejected}
		}
		m.run.End(status, warnings, cause)
	}
	if started && err == nil {
		err = pgx.BeginFunc(ctx, x.session, func(tx pgx.Tx) error { return x.recordFailure(ctx, tx, cause) })
	}
	if err != nil || !started && !x.DryRun && !fault.IsUsage(cause) {
		return errors.Join(cause, ErrUnlogged)
	}
	return cause
}

// completeDDL adds to a refusal for the subscribers' sake the partitions that the job did not get
// as far as. The option that lets it go on covers them all, so one list must name them all.
func (x *execution) completeDDL(ctx context.Context, cause error) error {
	first, ok := errors.AsType[*fault.SubscribersLack](cause)
	if !ok || x.DryRun || len(x.members) == 1 && len(x.loads) == 1 {
		return cause
	}
	all := *first
	for _, m := range x.members {
		_, err := x.Run(ctx, Job{Day: x.Day, Targets: []Target{m.Target}, Trigger: x.Trigger, Force: x.Force, DryRun: true})
		if more, ok := errors.AsType[*fault.SubscribersLack](err); ok && !strings.Contains(all.DDL, more.DDL) {
			all.DDL += more.DDL
		}
	}
	return &all
}

func (x *execution) recordFailure(ctx context.Context, tx pgx.Tx, cause error) error {
	batch := &pgx.Batch{}
	for i, m := range x.members {
		if m.run.ID == 0 {
			continue
		}
		var l *load
		if i < len(x.loads) {
			l = x.loads[i]
		}
		runlog.Register(batch, m.Label, m.Table)
		runlog.Finish(batch, m.run, l.loggedFiles(), m.clock.phases())
	}
	if err := tx.SendBatch(ctx, batch).Close(); err != nil {
		return err
	}
	if refusal, ok := errors.AsType[*fault.Refusal](cause); ok {
		const mostStored = 1000
		id, examples := x.members[0].run.ID, examplesOf(refusal)
		if blamed, ok := errors.AsType[blamedError](cause); ok {
			id = blamed.member.run.ID
		}
		if many, ok := errors.AsType[tooManyRejects](cause); ok {
			examples = many.all.first(mostStored)
		}
		if err := runlog.StoreRejects(ctx, tx, id, examples); err != nil {
			return err
		}
	}
	return x.announce(ctx, tx)
}

func examplesOf(refusal *fault.Refusal) iter.Seq2[fault.Reject, error] {
	return func(yield func(fault.Reject, error) bool) {
		for _, reject := range refusal.Rejects {
			if !yield(reject, nil) {
				return
			}
		}
	}
}
