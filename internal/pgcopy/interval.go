package pgcopy

import (
	"bytes"
	"encoding/binary"
	"math"
)

// parseInterval reads "3 days 04:05:06.7" and either half of it.
func (e *Encoder) parseInterval(dst, text []byte) ([]byte, error) {
	var days, micros int64
	ok := true
	if digits, rest := cutDigits(text); len(digits) > 0 && len(digits) < 9 && bytes.HasPrefix(rest, []byte(" day")) {
		count, _, _, _ := scanSmall(digits)
		days, text = int64(count), bytes.TrimPrefix(rest[len(" day"):], []byte("s"))
		if len(text) > 0 {
			text, ok = bytes.CutPrefix(text, []byte(" "))
		}
	}
	if ok && (days == 0 || len(text) > 0) {
		micros, text, ok = scanClock(text)
	}
	if ok && len(text) == 0 {
		if dst, ok = e.Interval(dst, 0, days, micros); ok {
			return dst, nil
		}
	}
	return dst, ErrAskServer
}

// Interval appends an interval.
func (e *Encoder) Interval(dst []byte, months, days, micros int64) ([]byte, bool) {
	if e.kind != Interval || e.typ.Typmod >= 0 || min(months, days) <= math.MinInt32 || max(months, days) >= math.MaxInt32 {
		return dst, false
	}
	dst = binary.BigEndian.AppendUint64(append(dst, 0, 0, 0, 16), uint64(micros))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, uint32(days)), uint32(months)), true
}
