package schedule

import (
	"testing"
	"time"

	"warehouse-loader/internal/config"
)

func TestATickCallsForTheDayBeforeIt(t *testing.T) {
	for _, c := range []struct{ zone, schedule, now, want string }{
		{"UTC", "15 2 * * *", "2026-09-07T02:14:59Z", "2026-09-05"},
		{"UTC", "15 2 * * *", "2026-09-07T02:15:00Z", "2026-09-06"},
		{"UTC", "0 0 * * *", "2026-09-07T00:00:00Z", "2026-09-06"},
		{"UTC", "@every 1h", "2026-09-07T00:30:00Z", "2026-09-06"},
		{"UTC", "0 6 * * MON", "2026-09-13T12:00:00Z", "2026-09-06"},
		{"UTC", "0 0 29 2 *", "2026-09-07T12:00:00Z", "2024-02-28"},
		{"Pacific/Auckland", "15 2 * * *", "2026-09-06T14:15:00Z", "2026-09-06"},
		// 02:15 does not exist on the first of these days, and comes twice on the second.
		{"Europe/Berlin", "15 2 * * *", "2026-03-29T00:59:59Z", "2026-03-27"},
		{"Europe/Berlin", "15 2 * * *", "2026-03-29T01:00:00Z", "2026-03-28"},
		{"Europe/Berlin", "15 2 * * *", "2026-10-25T01:15:00Z", "2026-10-24"},
		// Midnight does not exist.
		{"America/Santiago", "0 0 * * *", "2026-09-06T04:00:00Z", "2026-09-05"},
	} {
		zone, _ := config.ParseZone(c.zone)
		now, _ := time.Parse(time.RFC3339, c.now)
		if got := (unit{{Table: config.Table{Zone: zone, Schedule: c.schedule}}}).called(now); got.String() != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
