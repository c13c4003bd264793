package config

import (
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/day"
)

func scheduled(t *testing.T, schedule, zoneName string) Table {
	t.Helper()
	zone, err := ParseZone(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	return Table{Schedule: schedule, Zone: zone}
}

func TestNextTick(t *testing.T) {
	for _, c := range []struct{ schedule, zone, ticks string }{
		{"15 2 * * *", "Asia/Tokyo", "2026-09-06T12:00:00Z 2026-09-07T02:15:00+09:00 2026-09-08T02:15:00+09:00"},
		{"15 2 * * *", "Europe/Berlin", "2026-03-28T12:00:00Z 2026-03-29T03:00:00+02:00 2026-03-30T02:15:00+02:00"},
		{"15 2 * * *", "America/New_York", "2026-03-07T12:00:00Z 2026-03-08T03:00:00-04:00 2026-03-09T02:15:00-04:00"},
		{"30 * * * *", "Europe/Berlin", "2026-10-25T00:00:00Z 2026-10-25T02:30:00+02:00 2026-10-25T02:30:00+01:00"},
		{"@every 10m", "UTC", "2026-09-06T12:03:00Z 2026-09-06T12:10:00Z 2026-09-06T12:20:00Z"},
	} {
		ticks := strings.Fields(c.ticks)
		at, err := time.Parse(time.RFC3339, ticks[0])
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range ticks[1:] {
			at = scheduled(t, c.schedule, c.zone).NextTick(at)
			equal(t, at.Format(time.RFC3339), want)
		}
	}
}

func TestADailyScheduleTicksOnceEveryDay(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe"} {
		for _, schedule := range []string{"@daily", "30 1 * * *", "15 2 * * *", "30 23 * * *"} {
			table := scheduled(t, schedule, zone)
			tick := table.NextTick(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
			for range 400 {
				next := table.NextTick(tick)
				if day.Of(next) != day.Of(tick)+1 {
					t.Fatalf("%s in %s: %v follows %v", schedule, zone, next, tick)
				}
				tick = next
			}
		}
	}
}
