package schedule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/loader"
)

// Report is told how a job has ended. There are no results if it could not begin.
type Report func(loader.Job, []loader.Result, error)

// load takes a thorough look at a day, and loads it if it is due. Its error is that of the look, or loader.ErrBusy.
func (s *Scheduler) load(ctx context.Context, u unit, d day.Day, clock func() time.Time, report Report) (finding, error) {
	for {
		tables, err := s.enrol(ctx, u, clock())
		if err != nil {
			return finding{}, err
		}
		findings, err := s.survey(ctx, tables, []day.Day{d}, clock(), true)
		if err != nil {
			return finding{}, err
		}
		f := findings[0]
		if f.verdict != due {
			return f, s.announceLate(ctx, clock(), f)
		}
		job := f.job(ctx, clock)
		results, err := s.Run(ctx, job)
		if errors.Is(err, loader.ErrBusy) {
			return f, fmt.Errorf("%s %s: %w", u, d, err)
		}
		if len(results) > 0 || !errors.Is(err, loader.ErrWithdrawn) {
			report(job, results, err)
			return f, nil
		}
	}
}

// job loads exactly the files that were looked at, and only if nobody has dealt with the day since.
func (f *finding) job(running context.Context, clock func() time.Time) loader.Job {
	job := loader.Job{Day: f.day, Trigger: loader.Schedule, Deferrable: true}
	for _, l := range f.looks {
		job.Targets = append(job.Targets, loader.Target{Table: l.Table, Listing: &loader.Listing{Files: l.files, Err: l.trouble}})
	}
	job.Admit = func(ctx context.Context, session db.Querier) error {
		for _, l := range f.looks {
			now, err := readRecords(ctx, session, l.Label, f.day)
			if err != nil {
				return err
			}
			if now[0].Basis != l.Basis || now[0].RunID != l.RunID {
				return loader.ErrWithdrawn
			}
		}
		return nil
	}
	job.Ended = func(ctx context.Context, tx pgx.Tx, runs []runlog.Run) error {
		for _, run := range runs {
			l := f.looks[slices.IndexFunc(f.looks, func(l *look) bool { return l.Label == run.Table })]
			if err := l.remember(ctx, tx, run, clock(), running.Err() != nil); err != nil {
				return err
			}
		}
		return nil
	}
	return job
}

// remember notes what has become of the files.
func (l *look) remember(ctx context.Context, tx pgx.Tx, run runlog.Run, now time.Time, interrupted bool) error {
	seen := l.sight(taken)
	switch seen.RunID = run.ID; run.Status {
	case runlog.Refused:
		seen.Outcome = refused
	case runlog.Failed:
		// An interruption says nothing of the files, and what another has done to the day meanwhile stands.
		current, err := readRecords(ctx, tx, l.Label, l.Day)
		if err != nil || interrupted || current[0].Basis != l.Basis {
			return err
		}
		if l.trouble != nil {
			// Nothing was seen, so what was seen before still tells whether the files have changed.
			seen = l.sighting
			seen.RunID, seen.Unreadable, seen.Failures = run.ID, newest(l.files), l.Failures+1
			seen.RetryAt = now.Add(backoff(seen.Failures))
			return seen.save(ctx, tx, l.Label, l.Day, &l.sighting)
		}
		if seen.Outcome, seen.Failures = failed, 1; l.Content == l.content {
			seen.Failures += l.Failures
		}
		seen.RetryAt = now.Add(backoff(seen.Failures))
	}
	return seen.commit(ctx, tx, l.Label, l.Day)
}

// backoff has the first retry made at the next look, and then doubles from 15 seconds to an hour.
func backoff(failures int) time.Duration {
	if failures < 2 {
		return 0
	}
	return min(15*time.Second<<min(failures-2, 10), time.Hour)
}
