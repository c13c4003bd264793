package schedule

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
)

// lookers is how many units are looked at side by side, and how many days of each.
const lookers = 8

// finding is how a unit's day stands.
type finding struct {
	day day.Day
	// looks are those of the tables that a load would take.
	looks   []*look
	verdict verdict
	// trouble is why a source is unreadable.
	trouble error
}

// survey looks at days of a unit's tables.
func (s *Scheduler) survey(ctx context.Context, tables []*owed, days []day.Day, now time.Time, thorough bool) ([]finding, error) {
	findings := make([]finding, len(days))
	for _, t := range tables {
		records, err := readRecords(ctx, s.Pool, t.Label, days...)
		if err != nil {
			return nil, err
		}
		for i, r := range records {
			if findings[i].day = r.Day; r.Day >= t.start && r.Settled != "dropped" {
				findings[i].looks = append(findings[i].looks, &look{owed: t, record: r, now: now})
			}
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(lookers)
	for i := range findings {
		group.Go(func() error {
			for _, l := range findings[i].looks {
				if err := l.judge(ctx, s.Pool, thorough); err != nil {
					return err
				}
				if err := l.hold(ctx, s.Pool); err != nil {
					return err
				}
			}
			findings[i].conclude()
			return ctx.Err()
		})
	}
	return findings, group.Wait()
}

// conclude gives the verdict on the day.
func (f *finding) conclude() {
	movers := slices.DeleteFunc(slices.Clone(f.looks), func(l *look) bool { return l.verdict != due && l.verdict != unreadable })
	f.looks = slices.DeleteFunc(f.looks, func(l *look) bool { return len(movers) > 0 && l.standsAside(movers) })
	for _, l := range f.looks {
		if f.verdict = max(f.verdict, l.verdict); l.trouble != nil {
			f.trouble = l.trouble
		}
	}
	// Files that cannot be read are a failed run, so that someone is told. So is a day that is owed and cannot be listed.
	unlisted := f.has(func(l *look) bool { return l.trouble != nil && l.files == nil })
	if f.verdict != unreadable || f.has((*look).incomplete) || unlisted && f.has((*look).touched) {
		return
	}
	f.verdict = due
	for _, l := range f.looks {
		if l.trouble != nil && l.awaitsRetry() {
			f.verdict, l.until = backingOff, l.RetryAt
		}
	}
}

func (f *finding) has(such func(*look) bool) bool { return slices.ContainsFunc(f.looks, such) }

// standsAside reports whether a group's load for the sake of the movers' files leaves the table out, so as not
// to undo what a person has made of it. Whenever the table has a part in that load, it must not be left out.
func (l *look) standsAside(movers []*look) bool {
	noNews := l.verdict == known && l.Outcome != refused || l.verdict == absent && l.Settled == "loaded"
	// Tables that were rolled back or skipped together come back together.
	return noNews && l.overruled() && !slices.ContainsFunc(movers, func(mover *look) bool {
		return l.RolledBack && mover.RolledBack || l.Settled != "loaded" && mover.Settled != "loaded"
	})
}

// overruled reports whether the day is as a person, and not the source, has it.
func (l *look) overruled() bool { return l.Basis != "" && !l.followsSource() }

// touched reports whether anything but failures has come of the day.
func (l *look) touched() bool { return l.Basis != "" || l.Outcome != "" && l.Outcome != failed }

func (l *look) incomplete() bool { return l.verdict == absent || l.verdict == arriving }

// pending reports whether the source holds something that has yet to be dealt with, or may.
func (l *look) pending() bool { return l.verdict != known && l.verdict != absent }

// hold keeps a correction that has been seen under watch until it is dealt with, however far the watermark moves.
func (l *look) hold(ctx context.Context, q db.Querier) error {
	// Files that a person has loaded without their marker may never get one.
	unmarked := l.verdict == arriving && l.until.IsZero() && !newest(l.files).After(l.ActedAt)
	held := l.Settled != "" && l.pending() && !unmarked
	if held == l.Held {
		return nil
	}
	_, err := q.Exec(ctx, `insert into loader.sightings (table_name, day, held) values ($1, $2, $3)
		on conflict (table_name, day) do update set held = $3`, l.Label, l.Day, held)
	return err
}

// open reports whether the day is worth a look before the next tick.
func (f *finding) open() bool {
	return f.has(func(l *look) bool { return l.Settled == "" || l.Outcome == refused || l.pending() })
}

// lacking returns the tables that make a day without complete files late, once their deadline has passed.
func (f *finding) lacking() []*look {
	if !f.has((*look).incomplete) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.looks), func(l *look) bool { return l.Settled != "" || l.Late })
}

// next is the first moment after now at which the finding changes by the clock alone, or limit.
func (f *finding) next(now, limit time.Time) time.Time {
	var moments []time.Time
	for _, l := range f.looks {
		moments = append(moments, l.until)
	}
	for _, l := range f.lacking() {
		moments = append(moments, l.deadline(f.day))
	}
	for _, moment := range moments {
		if moment.After(now) && moment.Before(limit) {
			limit = moment
		}
	}
	return limit
}

// reason says why a day is not being loaded, if that is worth saying.
func (f *finding) reason() string {
	for _, l := range f.looks {
		switch {
		case f.verdict == due:
		case l.verdict == absent && (l.Settled == "" || f.has((*look).pending)):
			return "no files yet at " + l.location
		case l.verdict == arriving && l.until.IsZero() && l.Ready != "":
			return "waiting for " + l.Ready + " at " + l.location
		case l.verdict == arriving:
			return "waiting until the files at " + l.location + " have rested for " + l.Settle.String()
		case f.verdict == known && l.Outcome == refused:
			return "the files were refused, and wait for a change to them or to the config, or for loader reload"
		case f.verdict == known && l.Outcome == rolledBack && l.Settled == "":
			return "the files were rolled back, and wait for a change to them or to the config, or for loader reload"
		}
	}
	return ""
}
