package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const everyHour = 1<<24 - 1

func parseSchedule(text string) (cron.Schedule, error) {
	// The library panics on some of these, and the zone has a key of its own.
	if strings.Contains(text, "TZ=") {
		return nil, errors.New("takes no zone: set the table's timezone instead")
	}
	if interval, found := strings.CutPrefix(text, "@every "); found {
		delay, err := ParseDuration(strings.TrimSpace(interval))
		if err == nil && delay < time.Second {
			err = errors.New("@every needs at least 1s")
		}
		return cron.Every(delay), err
	}
	schedule, err := cron.ParseStandard(text)
	if err != nil {
		return nil, fmt.Errorf(`%w; write five cron fields, such as "15 2 * * *", or "@every 1h"`, err)
	}
	if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, fmt.Errorf("%q names a date that never comes", text)
	}
	return schedule, nil
}

func scheduleText(text string) (string, error) {
	text = strings.Join(strings.Fields(text), " ")
	_, err := parseSchedule(text)
	return text, err
}

// NextTick returns the schedule's first tick later than after, in the table's
// zone. A time of day that daylight saving skips ticks as the gap ends, and one
// that it repeats ticks once. A schedule that Load would refuse gives the zero time.
func (t Table) NextTick(after time.Time) time.Time {
	parsed, err := parseSchedule(t.Schedule)
	if err != nil {
		return time.Time{}
	}
	after = after.In(t.Zone)
	switch schedule := parsed.(type) {
	case cron.ConstantDelaySchedule:
		// Fixed multiples, so that replicas and restarts agree on the ticks.
		return after.Truncate(schedule.Delay).Add(schedule.Delay)
	case *cron.SpecSchedule:
		if schedule.Hour&everyHour == everyHour {
			return schedule.Next(after)
		}
	}
	for wall := parsed.Next(wallClock(after)); !wall.IsZero(); wall = parsed.Next(wall) {
		if tick := instantOf(wall, t.Zone); tick.After(after) {
			return tick
		}
	}
	return time.Time{}
}

// wallClock returns what t's clock shows as a time in UTC, where no hour is skipped or repeated.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// instantOf returns when the zone's clocks show wall, or jump over it.
func instantOf(wall time.Time, zone *time.Location) time.Time {
	t := time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), 0, 0, zone)
	begin, end := t.ZoneBounds()
	switch shown := wallClock(t); {
	case shown.Before(wall):
		return end
	case shown.After(wall):
		return begin
	}
	return t
}
