// Package schedule works out from the database and the sources which days are due, and has
// them loaded: once, in a pass, or for as long as a service runs, through a queue that replicas share.
package schedule

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/journal"
	"warehouse-loader/internal/outbox"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
	"warehouse-loader/loader"
)

// Scheduler is a loader with its outbox and its journal.
type Scheduler struct {
	*loader.Loader
	Outbox  *outbox.Outbox
	Journal *journal.Journal
}

// New gives a loader an outbox and a journal, which from then on serve all its jobs.
func New(l *loader.Loader) *Scheduler {
	box := outbox.New(l.Pool, l.Config.Notify, l.Log)
	s := &Scheduler{Loader: l, Outbox: box, Journal: journal.New(l.Config.Journal, l.Pool, box, l.Log)}
	l.Announce, l.Unlogged, l.Migrated = box.Announce, s.Journal.Record, s.Journal.Replay
	return s
}

// unit is what one job loads: a table, or a group, whose tables share zone and schedule.
type unit []loader.Target

func (s *Scheduler) units() ([]unit, error) {
	var units []unit
	for _, targets := range loader.Targets(s.Config.Tables) {
		units = append(units, targets)
	}
	if len(units) == 0 {
		return nil, fault.Usagef("no table to work on: list tables in loader.yaml")
	}
	return units, nil
}

func (u unit) String() string {
	if u[0].Group != "" {
		return "group " + u[0].Group
	}
	return u[0].Name
}

func (u unit) inOrder() bool { return loader.Job{Targets: u}.InOrder() }

// yesterday is the last day that has ended at an instant.
func (u unit) yesterday(at time.Time) day.Day { return day.Of(at.In(u[0].Zone)) - 1 }

// called returns the last day that a tick has called for by now.
func (u unit) called(now time.Time) day.Day {
	const rarestTick = 8 * 366 // The 29th of February.
	yesterday := u.yesterday(now)
	d := yesterday
	for d > yesterday-rarestTick && u[0].NextTick((d + 1).Start(u[0].Zone).Add(-time.Second)).After(now) {
		d--
	}
	return d
}

func (u unit) check() error {
	const longestBacklog = 100 * 366
	for _, target := range u {
		if target.Start != nil && *target.Start < u.yesterday(time.Now())-longestBacklog {
			return fault.Usagef("the start of %s, %s, is more than 100 years ago", target.Name, target.Start)
		}
		if !source.HasDate(target.Source) {
			return fault.Usagef("a schedule needs {date}, or {yyyy}, {mm} and {dd}, in the source of %s, or every day would get the same files", target.Name)
		}
	}
	return nil
}

// unreachable reports whether err says that the database is down, or lets nobody in.
func unreachable(err error) bool {
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return db.Disconnected(err) || connecting && !fault.IsUsage(err) && !errors.Is(err, context.Canceled)
}

// unreached journals and announces, as a failed run, that the database kept a unit's day from being looked at.
func (s *Scheduler) unreached(ctx context.Context, u unit, d day.Day, cause error) {
	var runs []runlog.Run
	began := time.Now().UTC().Truncate(time.Microsecond)
	for _, target := range u {
		run := runlog.Run{Table: target.Name, Day: d, Mode: string(target.Mode), Trigger: loader.Schedule, StartedAt: began}
		run.End(runlog.Failed, nil, fmt.Errorf("the database is out of reach: %w", cause))
		runs = append(runs, run)
	}
	s.Journal.Record(ctx, runs)
}

var errGraceOver = errors.New("the process was told to stop, and the grace period is over")

// graceful returns the context of running loads, which ends a grace period after ctx does.
func (s *Scheduler) graceful(ctx context.Context) (context.Context, func()) {
	work, cancel := outlasting(ctx, s.Config.Grace, errGraceOver)
	stop := context.AfterFunc(ctx, func() { s.Log.Info().Msgf("stopping; running loads have %s to finish", s.Config.Grace) })
	return work, func() {
		stop()
		cancel()
	}
}

// outlasting returns a context that ends, with cause, a while after ctx does.
func outlasting(ctx context.Context, while time.Duration, cause error) (context.Context, func()) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(while, func() { cancel(cause) }) })
	return longer, func() {
		stop()
		cancel(nil)
	}
}
