package schedule

import (
	"context"
	"errors"
	"time"

	"github.com/riverqueue/river"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
	"warehouse-loader/loader"
)

// worker carries out one unit's tasks.
type worker struct {
	river.WorkerDefaults[task]
	*service
	unit unit
}

// Work leaves the retrying of a due day to the next look at it, and that of a backfill to River.
func (w *worker) Work(ctx context.Context, job *river.Job[task]) error {
	w.working.Store(job.ID, true)
	defer w.working.Delete(job.ID)
	var failures error
	for _, d := range job.Args.Days {
		select {
		case w.slots <- struct{}{}:
		case <-w.stopping:
			return river.JobSnooze(0)
		}
		err := w.workDay(ctx, job, d)
		<-w.slots
		if errors.Is(err, errStopping) || errors.Is(err, loader.ErrBusy) || ctx.Err() != nil {
			return river.JobSnooze(0)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

var errStopping = errors.New("the service is stopping")

func (w *worker) workDay(ctx context.Context, job *river.Job[task], d day.Day) error {
	select {
	case <-w.stopping:
		return errStopping
	default:
	}
	if job.Args.Backfill {
		return w.backfill(ctx, job, d)
	}
	f, err := w.load(ctx, w.unit, d, time.Now, w.logEnd)
	if err == nil && f.verdict == unreadable {
		err = f.trouble
	}
	if errors.Is(err, loader.ErrBusy) {
		w.Log.Warn().Msg(err.Error())
	} else if err != nil && ctx.Err() == nil {
		w.Log.Error().Stringer("table", w.unit).Stringer("day", d).Err(err).Msg("the day cannot be looked at")
	}
	return nil
}

// backfill passes over a day that has been dealt with since it was queued: by this
// task before a kill, by the scheduler, or by a person, whose load, rollback or skip it must not undo.
func (w *worker) backfill(ctx context.Context, queued *river.Job[task], d day.Day) error {
	job := loader.Job{Day: d, Targets: w.unit, Trigger: loader.Backfill, Force: queued.Args.Force, Deferrable: true}
	job.Admit = func(ctx context.Context, session db.Querier) error {
		var labels []string
		for _, target := range w.unit {
			id, err := table.Find(ctx, session, target.Name)
			if err != nil {
				return err
			}
			labels = append(labels, id.Label)
		}
		var overtaken bool
		err := session.QueryRow(ctx, `select exists (select from loader.runs where table_name = any ($1) and day = $2 and finished_at > $3
				and (status in ('loaded', 'unchanged', 'rolled_back') or status = 'refused' and trigger = 'backfill' and not $4))
			or exists (select from loader.day_states where table_name = any ($1) and day = $2 and settled = 'skipped' and marked_at > $3)`,
			labels, d, queued.CreatedAt, job.Force).Scan(&overtaken)
		if overtaken {
			return loader.ErrWithdrawn
		}
		return err
	}
	results, err := w.Run(ctx, job)
	if errors.Is(err, loader.ErrWithdrawn) {
		return nil
	}
	if errors.Is(err, loader.ErrBusy) {
		return err
	}
	if w.logEnd(job, results, err); fault.IsRefusal(err) || fault.IsUsage(err) {
		return nil
	}
	return err
}

// logEnd is the service's Report.
func (s *service) logEnd(job loader.Job, results []loader.Result, err error) {
	if s.loaded.Store(true); len(results) == 0 {
		s.Log.Error().Stringer("table", unit(job.Targets)).Stringer("day", job.Day).Err(err).Msg(string(runlog.Failed))
	}
	for _, r := range results {
		event := s.Log.Info
		if err != nil {
			event = s.Log.Error
		}
		fields := map[string]any{
			"table": r.Table, "day": r.Day.String(), "run_id": r.ID, "trigger": r.Trigger, "mode": r.Mode, "duration_ms": r.DurationMS,
			"rows_read": r.RowsRead, "inserted": r.Inserted, "updated": r.Updated, "unchanged": r.Unchanged, "deleted": r.Deleted,
			"duplicates": r.Duplicates, "rejected": r.Rejected,
		}
		if r.Warnings != nil {
			fields["warnings"] = *r.Warnings
		}
		event().Fields(fields).Err(err).Msg(string(r.Status))
	}
}
