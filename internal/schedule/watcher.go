package schedule

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"github.com/rs/zerolog"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/source"
)

const (
	// shortOutage is how long a tick waits for the database before it counts as a failed run.
	shortOutage = 10 * time.Second
	// longestSleep bounds how late a tick is after the clock has jumped, or the machine has slept.
	longestSleep = 30 * time.Second
)

// watcher wakes for one unit, and queues what is due. All that it remembers is when to look again.
type watcher struct {
	*service
	unit unit
	log  zerolog.Logger
	// tick is when all the watched days get their next look.
	tick time.Time
	// open has the days that get one sooner, and when.
	open map[day.Day]time.Time
	// said keeps the log from repeating what it has said of each open day.
	said map[day.Day]string

	failingSince time.Time
	failure      string
	// unreachedDay has been journaled in this outage.
	unreachedDay day.Day
}

func newWatcher(s *service, u unit) *watcher {
	return &watcher{service: s, unit: u, log: s.Log.With().Stringer("table", u).Logger(), open: map[day.Day]time.Time{}, said: map[day.Day]string{}}
}

func (w *watcher) run(ctx context.Context) {
	for began := time.Now(); ctx.Err() == nil; {
		select {
		case <-w.ready:
			w.watch(ctx)
		case <-ctx.Done():
		case <-time.After(shortOutage):
			if err := w.Pool.Ping(ctx); unreachable(err) {
				w.failingSince = began
				w.stumble(ctx, err)
			}
		}
	}
}

func (w *watcher) watch(ctx context.Context) {
	for {
		pause := w.pollEvery()
		if err := w.wake(ctx); err != nil {
			w.stumble(ctx, err)
		} else {
			w.failingSince, w.failure, w.unreachedDay = time.Time{}, "", 0
			pause = time.Until(w.tick)
			for _, at := range w.open {
				pause = min(pause, time.Until(at))
			}
		}
		if db.Pause(ctx, min(pause, longestSleep)) != nil {
			return
		}
	}
}

// wake takes the look that the time calls for, if any.
func (w *watcher) wake(ctx context.Context) error {
	ticked := !time.Now().Before(w.tick)
	var days []day.Day
	for d, at := range w.open {
		if !ticked && !time.Now().Before(at) {
			days = append(days, d)
		}
	}
	if slices.Sort(days); !ticked && days == nil {
		return nil
	}
	select {
	case w.looking <- struct{}{}:
		defer func() { <-w.looking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	now := time.Now()
	findings, err := w.inspect(ctx, w.unit, days, w.unit.called(now), now)
	if err == nil {
		err = w.enqueue(ctx, findings, now)
	}
	if err != nil {
		return err
	}
	w.note(findings, now, ticked)
	if ticked {
		w.tick = w.unit[0].NextTick(now)
	}
	return nil
}

func (w *watcher) enqueue(ctx context.Context, findings []finding, now time.Time) error {
	var days []day.Day
	for _, f := range findings {
		if f.verdict == due {
			days = append(days, f.day)
		}
	}
	var insertions []river.InsertManyParams
	for _, line := range w.unit.lines(days) {
		t := task{Unit: w.unit.String(), Days: line}
		if !w.unit.inOrder() {
			t.Line = line[0].String()
		}
		insertions = append(insertions, t.insertion(dueQueue, w.unit.priority(line, now)))
	}
	if len(insertions) == 0 {
		return nil
	}
	_, err := w.client.InsertMany(ctx, insertions)
	return err
}

// note sets when each day that is still open gets its next look.
func (w *watcher) note(findings []finding, now time.Time, all bool) {
	said := w.said
	if all {
		w.open, w.said = map[day.Day]time.Time{}, map[day.Day]string{}
	}
	for _, f := range findings {
		if !f.open() {
			delete(w.open, f.day)
			delete(w.said, f.day)
			continue
		}
		const week, rarer = 7, 12
		every := w.pollEvery()
		if f.day < w.unit.yesterday(now)-week {
			every *= rarer
		}
		w.open[f.day] = f.next(now, time.Now().Add(every))
		reason, level := f.reason(), zerolog.InfoLevel
		if f.verdict == unreadable {
			reason, level = f.trouble.Error(), zerolog.ErrorLevel
		}
		if reason != "" && reason != said[f.day] {
			w.log.WithLevel(level).Stringer("day", f.day).Msg(reason)
		}
		w.said[f.day] = reason
	}
}

// pollEvery is longer for an object store, which charges for each listing.
func (w *watcher) pollEvery() time.Duration {
	if source.IsLocal(w.unit[0].Source) || !w.failingSince.IsZero() {
		return 5 * time.Second
	}
	return 30 * time.Second
}

// stumble logs why a look has failed, once, and journals a tick that the database has been down for.
func (w *watcher) stumble(ctx context.Context, err error) {
	if ctx.Err() != nil || errors.Is(err, context.Canceled) {
		return
	}
	now := time.Now()
	if w.failingSince.IsZero() {
		w.failingSince = now
	}
	if err.Error() != w.failure {
		w.failure = err.Error()
		w.log.Error().Err(err).Msg("the table cannot be looked at; trying again")
	}
	if d := w.unit.called(now); unreachable(err) && !now.Before(w.tick) && now.Sub(w.failingSince) >= shortOutage && d != w.unreachedDay {
		w.unreachedDay = d
		w.unreached(ctx, w.unit, d, err)
	}
}
