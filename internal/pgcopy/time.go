package pgcopy

import (
	"errors"
	"math"
)

var (
	errNoSuchDate = errors.New("no such date; correct it")
	errTime       = errors.New("not a time of day; write it as HH:MM:SS")
)

const (
	// epochDays is the server's epoch, 2000-01-01, in days since 1970.
	epochDays = 10_957
	// Typed values from 0001-01-01 up to 10000-01-01 are encoded in Go.
	firstDay, endDay = -719_162, 2_932_897
)

// civilDays returns the days since 1970 of a date in the year 1 or later.
func civilDays(year, month, day uint32) (days int64, exists bool) {
	lengths := [...]uint32{0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}
	if year == 0 || month > 12 || day == 0 || day > lengths[month] ||
		month == 2 && day == 29 && (year%4 != 0 || year%100 == 0 && year%400 != 0) {
		return 0, false
	}
	// In a year that begins in March, the leap day comes last.
	if month < 3 {
		year, month = year-1, month+12
	}
	return int64(365*year+year/4-year/100+year/400+(153*(month-3)+2)/5+day) - 719_469, true
}

// pair returns the value of two digits, or at least 100.
func pair(a, b byte) uint32 {
	if !isDigit(a) || !isDigit(b) {
		return 100
	}
	return uint32(a-'0')*10 + uint32(b-'0')
}

// scanClock reads HH:MM[:SS[.fraction]] into microseconds, and cuts further digits.
func scanClock(text []byte) (micros int64, rest []byte, ok bool) {
	if len(text) < 5 || text[2] != ':' {
		return 0, nil, false
	}
	hour, minute, second := pair(text[0], text[1]), pair(text[3], text[4]), uint32(0)
	if rest = text[5:]; len(rest) >= 3 && rest[0] == ':' {
		second, rest = pair(rest[1], rest[2]), rest[3:]
		if len(rest) >= 2 && rest[0] == '.' && isDigit(rest[1]) {
			var fraction []byte
			fraction, rest = cutDigits(rest[1:])
			fraction = fraction[:min(6, len(fraction))]
			for _, c := range fraction {
				micros = micros*10 + int64(c-'0')
			}
			micros *= int64(powersOfTen[6-len(fraction)])
		}
	}
	return micros + int64(hour*3600+minute*60+second)*microsPerSecond, rest, hour < 24 && minute < 60 && second < 60
}

// scanOffset reads all of Z, UTC, +HH, +HHMM or +HH:MM into seconds east.
func scanOffset(text []byte) (seconds int64, ok bool) {
	if text[0] == ' ' {
		text = text[1:]
	}
	if len(text) < 3 || text[0] != '+' && text[0] != '-' {
		return 0, isWord(text, "z") || isWord(text, "utc") || isWord(text, "gmt")
	}
	hour, minute := pair(text[1], text[2]), uint32(0)
	switch {
	case len(text) == 5, len(text) == 6 && text[3] == ':':
		minute = pair(text[len(text)-2], text[len(text)-1])
	case len(text) != 3:
		return 0, false
	}
	return signed(uint64(hour*3600+minute*60), text[0] == '-'), hour < 16 && minute < 60
}

// parseMoment reads ISO dates, with or without a time and an offset.
func (e *Encoder) parseMoment(dst, text []byte) ([]byte, error) {
	if text = trimSpace(text); len(text) == len("yyyymmdd") {
		if _, rest := cutDigits(text); len(rest) == 0 {
			e.scratch = append(e.scratch[:0], text[0], text[1], text[2], text[3], '-', text[4], text[5], '-', text[6], text[7])
			text = e.scratch
		}
	}
	if len(text) < 10 || text[4] != text[7] || text[4] != '-' && text[4] != '/' {
		return e.oddMoment(dst, text)
	}
	century, year, month, day := pair(text[0], text[1]), pair(text[2], text[3]), pair(text[5], text[6]), pair(text[8], text[9])
	ok := max(century, year, month, day) < 100
	var clock, offset int64
	rest := text[10:]
	if ok && len(rest) > 0 {
		if ok = rest[0] == ' ' || rest[0] == 'T'; ok {
			clock, rest, ok = scanClock(rest[1:])
		}
		if ok && len(rest) > 0 {
			offset, ok = scanOffset(rest)
		}
	}
	if !ok {
		return e.oddMoment(dst, text)
	}
	days, exists := civilDays(century*100+year, month, day)
	switch {
	case !exists:
		return dst, errNoSuchDate
	case e.kind == Date:
		return appendUint32Field(dst, uint32(days-epochDays)), nil
	}
	return e.appendTimestamp(dst, days*microsPerDay+clock-offset*microsPerSecond, len(rest) > 0), nil
}

func (e *Encoder) oddMoment(dst, text []byte) ([]byte, error) {
	word, negative := cutSign(text)
	switch {
	case isWord(text, "epoch") && e.kind != Date:
		return e.appendTimestamp(dst, 0, e.kind == Timestamptz), nil
	case !isWord(word, "infinity") || text[0] == '+':
		if err := checkMoment(text); err != nil {
			return dst, err
		}
		return dst, ErrAskServer
	case e.kind == Date && negative:
		return appendUint32Field(dst, 1<<31), nil
	case e.kind == Date:
		return appendUint32Field(dst, math.MaxInt32), nil
	case negative:
		return appendUint64Field(dst, 1<<63), nil
	}
	return appendUint64Field(dst, math.MaxInt64), nil
}

func (e *Encoder) parseTime(dst, text []byte) ([]byte, error) {
	micros, rest, ok := scanClock(trimSpace(text))
	switch {
	case ok && len(rest) == 0:
		return e.appendMicros(dst, micros), nil
	case len(text) == 0:
		return dst, errTime
	}
	return dst, ErrAskServer
}

// appendTimestamp takes microseconds since 1970, of an instant or else of the table's wall clock.
func (e *Encoder) appendTimestamp(dst []byte, micros int64, instant bool) []byte {
	switch {
	case instant && e.kind == Timestamp:
		micros += e.zone.offsetAt(FloorDiv(micros, microsPerSecond)) * microsPerSecond
	case !instant && e.kind == Timestamptz:
		micros -= e.zone.offsetOfWall(FloorDiv(micros, microsPerSecond)) * microsPerSecond
	}
	return e.appendMicros(dst, micros-epochDays*microsPerDay)
}

// appendMicros rounds to the column's precision as the server does: half away from its epoch.
func (e *Encoder) appendMicros(dst []byte, micros int64) []byte {
	if e.limit > 0 {
		micros = (micros + signed(uint64(e.limit/2), micros < 0)) / e.limit * e.limit
	}
	return appendUint64Field(dst, uint64(micros))
}

// FloorDiv divides by a positive number and rounds down, so that a cut never moves a time forward.
func FloorDiv(a, b int64) int64 {
	if a < 0 {
		return (a+1)/b - 1
	}
	return a / b
}

// Date appends a date given in days since 1970.
func (e *Encoder) Date(dst []byte, days int64) ([]byte, bool) {
	switch {
	case days < firstDay || days >= endDay:
		return dst, false
	case e.kind == Date:
		return appendUint32Field(dst, uint32(days-epochDays)), true
	}
	return e.Timestamp(dst, days*microsPerDay, false)
}

// Timestamp appends microseconds since 1970, of an instant or else of the table's wall clock.
// A date column takes the day on which it falls in the table's zone.
func (e *Encoder) Timestamp(dst []byte, micros int64, instant bool) ([]byte, bool) {
	switch {
	case micros < firstDay*microsPerDay || micros >= endDay*microsPerDay:
	case e.kind == Timestamp, e.kind == Timestamptz:
		return e.appendTimestamp(dst, micros, instant), true
	case e.kind == Date:
		seconds := FloorDiv(micros, microsPerSecond)
		if instant {
			seconds += e.zone.offsetAt(seconds)
		}
		return appendUint32Field(dst, uint32(FloorDiv(seconds, secondsPerDay)-epochDays)), true
	}
	return dst, false
}

// Time appends a time of day given in microseconds.
func (e *Encoder) Time(dst []byte, micros int64) ([]byte, bool) {
	if e.kind != Time || micros < 0 || micros > microsPerDay {
		return dst, false
	}
	return e.appendMicros(dst, micros), true
}
