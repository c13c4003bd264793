package spelling

import "bytes"

// Clock returns a time of day as HH:MM:SS, with its fraction and zone.
// What is no time in any spelling comes back as it is, for the column's type to judge.
func (r *Reader) Clock(value []byte) []byte {
	if isISOClock(value) {
		return value
	}
	r.out = appendClock(r.out[:0], bytes.TrimSpace(value), false)
	return r.out
}

func isISOClock(text []byte) bool {
	if len(text) < 8 || text[2] != ':' || text[5] != ':' || len(text) > 8 && text[8] == ':' {
		return false
	}
	for _, c := range text[8:] {
		if (c > ':' || c < '+' || c == ',') && c != 'Z' {
			return false
		}
	}
	return true
}

// appendClock takes 10.50 for a time only after a date: alone, it may be ten and a half hours.
func appendClock(dst, text []byte, afterDate bool) []byte {
	size := digits(text)
	if size < 1 || size > 2 {
		return append(dst, text...)
	}
	clock, count, rest := [3]int{atoi(text[:size])}, 1, text[size:]
	var joint byte
	for ; count < 3 && len(rest) > 0 && digits(rest[1:]) == 2; count++ {
		if rest[0] != ':' && rest[0] != '.' || count == 2 && rest[0] != joint {
			break
		}
		joint, clock[count], rest = rest[0], atoi(rest[1:3]), rest[3:]
	}
	var fraction []byte
	if count == 3 {
		fraction, rest = cutFraction(rest)
	}
	rest, hours, twelve := cutHalfOfDay(skipSpaces(rest))
	whole := twelve || count == 3 || joint == ':' || count == 2 && afterDate
	if !whole || twelve && clock[0] > 12 || len(rest) > 0 && (rest[0] == '.' || rest[0] == ':' || isDigit(rest[0])) {
		return append(dst, text...)
	}
	if twelve {
		clock[0] = clock[0]%12 + hours
	}
	dst = appendPair(append(appendPair(append(appendPair(dst, clock[0]), ':'), clock[1]), ':'), clock[2])
	if fraction != nil {
		dst = append(append(dst, '.'), fraction...)
	}
	return appendZone(dst, skipSpaces(rest))
}

// cutFraction also takes SQL Server's colon before the milliseconds.
func cutFraction(text []byte) (fraction, rest []byte) {
	if len(text) > 0 {
		if size := digits(text[1:]); size > 0 && (text[0] == '.' || text[0] == ',' || text[0] == ':' && size == 3) {
			return text[1 : 1+size], text[1+size:]
		}
	}
	return nil, text
}

func cutHalfOfDay(text []byte) (rest []byte, hours int, found bool) {
	for i, half := range [...]string{"am", "pm", "a.m.", "p.m.", "a. m.", "p. m."} {
		if rest, ok := cutFold(text, half); ok && (len(rest) == 0 || !isLetter(rest[0])) {
			return rest, i % 2 * 12, true
		}
	}
	return text, 0, false
}

// appendZone writes UTC+2 as +2: PostgreSQL would follow POSIX, and put it west of Greenwich.
func appendZone(dst, zone []byte) []byte {
	if offset, ok := cutAny(zone, "UTC", "GMT"); ok {
		if len(offset) == 0 {
			return append(dst, 'Z')
		}
		if offset[0] == '+' || offset[0] == '-' {
			zone = offset
		}
	}
	if len(zone) > 0 && zone[0] != '+' && zone[0] != '-' && string(zone) != "Z" {
		dst = append(dst, ' ')
	}
	return append(dst, zone...)
}
