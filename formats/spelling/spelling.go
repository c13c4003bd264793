// Package spelling rewrites numbers, dates and times as people write them into
// the forms that PostgreSQL reads one way only.
//
// Day or month first, and decimal point or comma, hold for a whole file, so a
// Reader gathers what each value shows and says when it had too little to go on.
package spelling

import (
	"errors"

	"warehouse-loader/internal/day"
)

// Facts is a set of things known about the values of one file.
type Facts uint8

// What values or options have shown.
const (
	DayFirst Facts = 1 << iota
	MonthFirst
	Point
	Comma
	// NeedsOrder and NeedsMark say that a value was left unread for want of an Order or a Mark.
	NeedsOrder
	NeedsMark
	// AssumedPoint says that a value like 1.234 was read as a fraction before any Mark was known.
	AssumedPoint
	// ShortYear says that a year had two digits.
	ShortYear

	Order = DayFirst | MonthFirst
	Mark  = Point | Comma
)

// Has reports whether any of some is among the facts.
func (f Facts) Has(some Facts) bool { return f&some != 0 }

// Settled returns the facts that hold for the file, however often it is read.
func (f Facts) Settled() Facts { return f & (Order | Mark) }

// Wanted returns Order, Mark or both, if some value depends on them and they are not known.
func (f Facts) Wanted() (wanted Facts) {
	if f.Has(NeedsOrder) && !f.Has(Order) {
		wanted |= Order
	}
	if f.Has(NeedsMark|AssumedPoint) && !f.Has(Mark) {
		wanted |= Mark
	}
	return wanted
}

// Outdated reports whether values read with these facts come out otherwise once known is known.
func (f Facts) Outdated(known Facts) bool {
	return f.Has(NeedsOrder) && known.Has(Order) || f.Has(NeedsMark) && known.Has(Mark) ||
		f.Has(AssumedPoint) && known.Has(Comma)
}

// ErrUnsettled says that a value can be read two ways, and nothing has yet shown which.
var ErrUnsettled = errors.New("can be read two ways")

// Reader reads the values of one file. What it returns is valid until its next call.
type Reader struct {
	// Facts grows as values are read. It starts with Fixed and whatever else is known.
	Facts Facts
	// Fixed is what options have decided; a value that says otherwise is an error.
	Fixed Facts
	// Day is what the values given to DayValue should be.
	Day day.Day
	// CommaGroups says that 1,234 in an integer column is no misplaced fraction.
	CommaGroups bool

	out []byte
}

// show notes that a value has only the reading fact, one of pair. It reports whether the options allow it.
func (r *Reader) show(fact, pair Facts) bool {
	if r.Fixed.Has(pair) {
		return r.Fixed.Has(fact)
	}
	r.Facts |= fact
	return true
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

// digits returns how many digits text begins with.
func digits(text []byte) int {
	for i, c := range text {
		if !isDigit(c) {
			return i
		}
	}
	return len(text)
}

func atoi(text []byte) (n int) {
	for _, c := range text {
		n = n*10 + int(c-'0')
	}
	return n
}

// cutAny removes the first of prefixes that text begins with.
func cutAny(text []byte, prefixes ...string) ([]byte, bool) {
	for _, prefix := range prefixes {
		if len(text) >= len(prefix) && text[0] == prefix[0] && string(text[:len(prefix)]) == prefix {
			return text[len(prefix):], true
		}
	}
	return text, false
}

// cutFold removes word, which is in lower case, in whichever case text has it.
func cutFold(text []byte, word string) ([]byte, bool) {
	if len(text) < len(word) {
		return text, false
	}
	for i := range len(word) {
		if text[i] != word[i] && (!isLetter(text[i]) || text[i]|0x20 != word[i]) {
			return text, false
		}
	}
	return text[len(word):], true
}

// cutSpace removes one space: plain, no-break, narrow or thin.
func cutSpace(text []byte) ([]byte, bool) { return cutAny(text, " ", "\u00a0", "\u202f", "\u2009") }

func skipSpaces(text []byte) []byte {
	for more := true; more; {
		text, more = cutSpace(text)
	}
	return text
}
