package spelling

import (
	"bytes"
	"errors"
	"time"

	"warehouse-loader/internal/day"
)

var (
	errNotDate    = errors.New("is not a date in a known spelling: write it as YYYY-MM-DD")
	errNoSuchDate = errors.New("is not a date of the calendar")
	errBareNumber = errors.New("is a number, not a date: a spreadsheet's serial number or a Unix time must be saved as a date")
	errOtherOrder = errors.New("does not have day and month in the order that csv.date_order says")
	errDotted     = errors.New("has the month first, but dates with dots are read day first: set csv.date_order to mdy")
)

// Date returns a date, with or without a time, as YYYY-MM-DD and a 24-hour time.
func (r *Reader) Date(value []byte) ([]byte, error) {
	if isISO(value) {
		return value, nil
	}
	return r.redate(value, false)
}

// DayValue is Date for a value that should fall on r.Day, which may settle the order.
func (r *Reader) DayValue(value []byte) ([]byte, error) {
	if isISO(value) {
		return value, nil
	}
	return r.redate(value, true)
}

func isISO(value []byte) bool {
	if len(value) < 10 || value[4] != '-' || value[7] != '-' || digits(value[:4]) < 4 {
		return false
	}
	return len(value) == 10 || (value[10] == ' ' || value[10] == 'T') && isISOClock(value[11:])
}

// part is a number or a month's name.
type part struct {
	value int
	// size is the count of digits, or 0 for a name.
	size int
}

func (r *Reader) redate(value []byte, onDay bool) ([]byte, error) {
	value = bytes.TrimSpace(value)
	switch size := digits(value); {
	case size == 14:
		r.out = append(append(append(r.out[:0], value[:8]...), 'T'), value[8:]...)
		return r.out, nil
	case size == 8, size > 4 && size < len(value) && value[size] == '-':
		return value, nil
	case size > 4:
		return nil, errBareNumber
	case size == 0 && !bytes.ContainsAny(value, "0123456789"):
		return value, nil // such as infinity
	}
	var parts [3]part
	var joint byte
	rest := cutWeekday(value)
	for i := range parts {
		if i > 0 {
			rest, joint = cutJoint(rest, joint)
		}
		var ok bool
		if parts[i], rest, ok = cutPart(rest); !ok {
			return nil, errNotDate
		}
	}
	if parts[0].size == 0 && parts[2].size == 2 && len(rest) > 3 && rest[0] == ':' {
		return r.yearLast(value)
	}
	rest, _ = cutAny(rest, "日", "일", ".")
	year, month, date, err := r.arrange(parts, joint, onDay, len(rest) > 0)
	if err != nil {
		return nil, err
	}
	if month < 1 || month > 12 || date < 1 || date > 31 {
		return nil, errNoSuchDate
	}
	r.out = appendPair(appendPair(r.out[:0], year/100), year%100)
	r.out = appendPair(append(appendPair(append(r.out, '-'), month), '-'), date)
	if len(rest) > 0 {
		rest, _ = cutAny(rest, ",", "T", ":", "_")
		rest, _ = cutFold(skipSpaces(rest), "at ")
		r.out = appendClock(append(r.out, ' '), rest, true)
	}
	return r.out, nil
}

// yearLast takes "Sat Jan 31 14:05:00 2026", which the server reads one way if the year is whole.
func (r *Reader) yearLast(value []byte) ([]byte, error) {
	for word := range bytes.FieldsSeq(value) {
		if len(word) == 4 && digits(word) == 4 {
			return value, nil
		}
	}
	return nil, errNotDate
}

// arrange tells year, month and day apart.
func (r *Reader) arrange(parts [3]part, joint byte, onDay, timed bool) (year, month, date int, err error) {
	first, second, third := parts[0], parts[1], parts[2]
	switch {
	case third.size == 0 || second.size > 2 || first.size == 0 && second.size == 0:
		return 0, 0, 0, errNotDate
	case first.size == 4 && third.size <= 2:
		return first.value, second.value, third.value, nil
	case first.size > 2 || third.size != 2 && third.size != 4:
		return 0, 0, 0, errNotDate
	}
	if year = third.value; third.size == 2 {
		r.Facts |= ShortYear
		if year += 1900; year < 1970 {
			year += 100
		}
	}
	order := DayFirst
	switch {
	case first.size == 0:
		order = MonthFirst
	case second.size == 0:
	case joint == '.' && !r.Fixed.Has(Order):
		if second.value > 12 && first.value <= 12 {
			return 0, 0, 0, errDotted
		}
	default:
		// 26-01-31 may as well have the year first, so it shows nothing.
		telling := joint == '/' || third.size == 4
		if order, err = r.order(year, first.value, second.value, telling, onDay, timed); err != nil {
			return 0, 0, 0, err
		}
	}
	if order == MonthFirst {
		return year, first.value, second.value, nil
	}
	return year, second.value, first.value, nil
}

// order decides whether first or second is the day.
func (r *Reader) order(year, first, second int, telling, onDay, timed bool) (Facts, error) {
	var shown Facts
	switch {
	case min(first, second) < 1 || min(first, second) > 12 || max(first, second) > 31:
		return 0, errNoSuchDate
	case first == second && (telling || onDay && r.isDay(year, first, second, timed)):
		return DayFirst, nil
	case first > 12 && telling:
		shown = DayFirst
	case second > 12 && telling:
		shown = MonthFirst
	case !onDay || r.Fixed.Has(Order):
	case r.isDay(year, second, first, timed):
		shown = DayFirst
	case r.isDay(year, first, second, timed):
		shown = MonthFirst
	}
	switch {
	case shown != 0 && !r.show(shown, Order):
		return 0, errOtherOrder
	case shown != 0:
		return shown, nil
	case r.Facts.Has(Order):
		return r.Facts & Order, nil
	}
	r.Facts |= NeedsOrder
	return 0, ErrUnsettled
}

// isDay allows a time the day before and after, since its zone may not be the table's.
func (r *Reader) isDay(year, month, date int, timed bool) bool {
	apart := day.Of(time.Date(year, time.Month(month), date, 0, 0, 0, 0, time.UTC)) - r.Day
	return month <= 12 && (apart == 0 || timed && (apart == 1 || apart == -1))
}

func cutPart(text []byte) (p part, rest []byte, ok bool) {
	size := digits(text)
	if size == 0 {
		p.value, rest = cutMonth(text)
		return p, rest, p.value > 0
	}
	if size > 4 {
		return p, text, false
	}
	p, rest = part{value: atoi(text[:size]), size: size}, text[size:]
	if len(rest) > 0 && isLetter(rest[0]) {
		rest, _ = cutAny(rest, "st", "nd", "rd", "th")
	}
	return p, rest, true
}

// cutJoint removes what stands between two parts. It returns the date's first dot, slash or dash so far.
func cutJoint(text []byte, joint byte) ([]byte, byte) {
	if len(text) > 0 && (text[0] == '/' || text[0] == '-' || text[0] == '.') {
		if joint == 0 {
			joint = text[0]
		}
		text = text[1:]
	}
	if len(text) > 0 && !isDigit(text[0]) {
		text, _ = cutAny(text, ",", "年", "月", "년", "월")
		text = skipSpaces(text)
	}
	return text, joint
}

func appendPair(dst []byte, n int) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }
