package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/day"
	"warehouse-loader/loader"
)

// inspect is the quick look at a unit: at these days or, if nil, at all that are watched through last.
func (s *Scheduler) inspect(ctx context.Context, u unit, days []day.Day, last day.Day, now time.Time) ([]finding, error) {
	tables, err := s.enrol(ctx, u, now)
	if err == nil && days == nil {
		days, err = watched(ctx, s.Pool, tables, last)
	}
	if err != nil {
		return nil, err
	}
	findings, err := s.survey(ctx, tables, days, now, false)
	if err != nil {
		return nil, err
	}
	return findings, s.announceLate(ctx, now, findings...)
}

// lines sorts days into lists that may load side by side.
func (u unit) lines(days []day.Day) [][]day.Day {
	if u.inOrder() {
		return slices.Collect(slices.Chunk(days, max(1, len(days))))
	}
	return slices.Collect(slices.Chunk(days, 1))
}

// pass is one Pass under way.
type pass struct {
	*Scheduler
	clock func() time.Time

	mutex  sync.Mutex
	report Report
	lines  []line
}

// line is days of a unit to load one after another.
type line struct {
	unit unit
	days []day.Day
}

// Pass loads all that is due through the day before now, whatever the tables' schedules say, and sends the
// notifications that are due. It tells report, one call at a time, of each job, and of all that keeps a
// table or a day from being loaded. Once ctx ends it begins no load, and those that run have a grace period.
func (s *Scheduler) Pass(ctx context.Context, now time.Time, report Report) error {
	units, err := s.units()
	if err != nil {
		return err
	}
	began := time.Now()
	p := &pass{Scheduler: s, report: report, clock: func() time.Time { return now.Add(time.Since(began)) }}
	if err := s.Migrate(ctx); err != nil {
		for i := 0; unreachable(err) && i < len(units); i++ {
			s.unreached(ctx, units[i], units[i].yesterday(now), err)
		}
		return err
	}
	work, done := s.graceful(ctx)
	defer done()
	defer s.deliver(work)()

	tidyErr := s.tidy(ctx)
	sideBySide(ctx, units, lookers, func(u unit) { p.plan(ctx, u) })
	// Days that are watched come before a backlog, so that no table's night waits for another's year.
	slices.SortStableFunc(p.lines, func(a, b line) int {
		return cmp.Or(cmp.Compare(a.unit.priority(a.days, now), b.unit.priority(b.days, now)), cmp.Compare(a.days[0], b.days[0]))
	})
	sideBySide(ctx, p.lines, s.Parallelism(), func(l line) {
		for i := 0; i < len(l.days) && ctx.Err() == nil; i++ {
			f, err := s.load(work, l.unit, l.days[i], p.clock, p.tell)
			if err != nil {
				p.fail(work, l.unit, l.days[i], err)
				continue
			}
			p.explain(l.unit, f)
		}
	})
	if ctx.Err() != nil {
		return fmt.Errorf("interrupted: %w", context.Cause(ctx))
	}
	for _, u := range units {
		tidyErr = errors.Join(tidyErr, s.retain(ctx, u, now))
	}
	return errors.Join(tidyErr, s.prune(ctx))
}

// priority is 1 for days within the lookback, and 2 for older ones.
func (u unit) priority(days []day.Day, now time.Time) int {
	if slices.Max(days) >= u.yesterday(now)-day.Day(u[0].Lookback) {
		return 1
	}
	return 2
}

// deliver sends notifications as they come, until the returned function has sent the last.
func (s *Scheduler) deliver(ctx context.Context) (finish func()) {
	serving, stop := context.WithCancel(ctx)
	var server sync.WaitGroup
	server.Go(func() { s.Outbox.Serve(serving) })
	return func() {
		stop()
		server.Wait()
		// The failures of abandoned loads are news too, so the last round outlasts the grace period by a little.
		const overtime = 5 * time.Second
		last, cancel := outlasting(ctx, overtime, nil)
		defer cancel()
		s.Outbox.Flush(last)
	}
}

func sideBySide[T any](ctx context.Context, items []T, limit int, do func(T)) {
	var group errgroup.Group
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error {
			if ctx.Err() == nil {
				do(item)
			}
			return nil
		})
	}
	_ = group.Wait()
}

func (p *pass) plan(ctx context.Context, u unit) {
	now := p.clock()
	findings, err := p.inspect(ctx, u, nil, u.yesterday(now), now)
	if err != nil {
		p.fail(ctx, u, u.yesterday(now), err)
		return
	}
	var days []day.Day
	for _, f := range findings {
		if p.explain(u, f); f.verdict == due {
			days = append(days, f.day)
		}
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, days := range u.lines(days) {
		p.lines = append(p.lines, line{u, days})
	}
}

// explain says why a day is not loaded: as an error if it should have been.
func (p *pass) explain(u unit, f finding) {
	job := loader.Job{Day: f.day, Targets: u}
	switch reason := f.reason(); {
	case f.verdict == unreadable:
		p.tell(job, nil, fmt.Errorf("%s %s: %w", u, f.day, f.trouble))
	case f.verdict == backingOff:
		now := p.clock()
		p.tell(job, nil, fmt.Errorf("%s %s has failed more than once; a pass tries it again in %s, and loader reload at any time",
			u, f.day, f.next(now, now.Add(time.Hour)).Sub(now).Round(time.Second)))
	case reason != "":
		p.Log.Info().Stringer("table", u).Stringer("day", f.day).Msg(reason)
	}
}

func (p *pass) fail(ctx context.Context, u unit, d day.Day, err error) {
	if ctx.Err() != nil {
		return
	}
	if unreachable(err) {
		p.unreached(ctx, u, d, err)
	}
	p.tell(loader.Job{Day: d, Targets: u}, nil, err)
}

func (p *pass) tell(job loader.Job, results []loader.Result, err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.report(job, results, err)
}
