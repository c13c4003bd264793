package schedule

import (
	"context"
	"errors"
	"fmt"
	"time"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/runlog"
)

// tidy logs what the journal holds, and then clears up after dead processes.
func (s *Scheduler) tidy(ctx context.Context) error {
	s.Journal.Replay(ctx)
	return s.Sweep(ctx)
}

// prune deletes what is older than keep_runs.
func (s *Scheduler) prune(ctx context.Context) error {
	if s.Config.KeepRuns == 0 {
		return nil
	}
	_, err := runlog.Prune(ctx, s.Pool, s.Config.KeepRuns)
	return errors.Join(err, s.Outbox.Prune(ctx, s.Config.KeepRuns))
}

// retain drops the days that a unit's tables no longer retain.
func (s *Scheduler) retain(ctx context.Context, u unit, now time.Time) error {
	for _, target := range u {
		if target.RetainDays == 0 {
			continue
		}
		// One call serves the whole group.
		results, err := s.Retain(ctx, target.Table, now, false)
		for _, r := range results {
			if r.Error != nil {
				s.Log.Warn().Str("table", r.Table).Stringer("day", r.Day).Str("error", *r.Error).Msg("the day is past retain, and stays")
			} else {
				s.Log.Info().Str("table", r.Table).Stringer("day", r.Day).Int64("deleted", r.Deleted).Msg("dropped, as retain says")
			}
		}
		if err != nil {
			return fmt.Errorf("drop the old days of %s: %w", u, err)
		}
		break
	}
	return nil
}

// retainer returns the chore that drops old days, once a day whatever the schedule.
func (s *Scheduler) retainer(units []unit) func(context.Context) error {
	done := make([]day.Day, len(units))
	return func(ctx context.Context) (failures error) {
		for i, u := range units {
			if now := time.Now(); u.yesterday(now) != done[i] {
				err := s.retain(ctx, u, now)
				if failures = errors.Join(failures, err); err == nil {
					done[i] = u.yesterday(now)
				}
			}
		}
		return failures
	}
}
