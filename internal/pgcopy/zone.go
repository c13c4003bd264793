package pgcopy

import (
	"math"
	"time"
)

const (
	secondsPerDay   = 86_400
	microsPerSecond = 1_000_000
	microsPerDay    = secondsPerDay * microsPerSecond
)

// zone converts between instants and wall-clock times, both in seconds since 1970.
// It remembers the latest period without a change of offset.
type zone struct {
	location           *time.Location
	start, end, offset int64
}

func newZone(location *time.Location) zone {
	if location == nil {
		location = time.UTC
	}
	return zone{location: location}
}

func (z *zone) offsetAt(instant int64) int64 {
	if instant < z.start || instant >= z.end {
		z.lookUp(instant)
	}
	return z.offset
}

func (z *zone) lookUp(instant int64) {
	moment := time.Unix(instant, 0).In(z.location)
	_, offset := moment.Zone()
	z.start, z.end, z.offset = math.MinInt64, math.MaxInt64, int64(offset)
	start, end := moment.ZoneBounds()
	if !start.IsZero() {
		z.start = start.Unix()
	}
	if !end.IsZero() {
		z.end = end.Unix()
	}
}

// offsetOfWall follows the server: a time in a gap has the offset from before the change, and a
// repeated time the one from after it.
func (z *zone) offsetOfWall(wall int64) int64 {
	before := z.offsetAt(wall - secondsPerDay)
	change := z.end
	if wall+secondsPerDay < change {
		return before
	}
	later := *z
	if after := later.offsetAt(change); wall-after >= change {
		return after
	}
	return before
}
