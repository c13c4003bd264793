package spelling

import (
	"bytes"
	"errors"
)

var (
	errNotPoint = errors.New(`is not written with a decimal point, as csv.decimal says`)
	errNotComma = errors.New(`is not written with a decimal comma, as csv.decimal says`)
)

// Number returns value with a decimal point, a leading minus and no grouping.
// What is no number in any spelling comes back as it is, for the column's type to judge.
func (r *Reader) Number(value []byte, integer bool) ([]byte, error) {
	points := 0
	for i, c := range value {
		switch {
		case isDigit(c), c == '-' && i == 0:
		case c == '.' && points == 0 && r.Facts&Mark == Point:
			points++
		default:
			return r.respell(value, integer)
		}
	}
	return value, nil
}

// number is a value taken apart.
type number struct {
	negative bool
	// runs counts the runs of digits. The last follows the mark last, and the others follow group.
	runs        int
	group, last byte
	// head is the digits and marks before the last mark, and tail the digits after it.
	head, tail []byte
	exponent   []byte
	// groupedHead says that the runs of head are as long as groups are, and groupedTail that tail goes on so.
	groupedHead, groupedTail bool
}

func (r *Reader) respell(value []byte, integer bool) ([]byte, error) {
	n, ok := parseNumber(bytes.TrimSpace(value))
	if !ok {
		return value, nil
	}
	canGroup := n.runs == 1 || n.groupedTail && (n.runs == 2 || n.group == n.last) && n.exponent == nil
	canDivide := markFact(n.last) != 0 && (n.runs == 2 || n.groupedHead && n.group != n.last)
	fraction := canDivide
	var shown Facts
	switch {
	case canGroup && canDivide:
		var err error
		if fraction, err = r.isFraction(n, integer); err != nil {
			return nil, err
		}
	case canDivide:
		shown = markFact(n.last)
	case !canGroup:
		return value, nil
	case markFact(n.last) != 0:
		shown = Mark &^ markFact(n.last)
	}
	if shown != 0 && !r.show(shown, Mark) {
		if shown == Point {
			return nil, errNotComma
		}
		return nil, errNotPoint
	}
	r.out = n.append(r.out[:0], fraction)
	return r.out, nil
}

// isFraction decides a value like 1.234 or 1,234.
func (r *Reader) isFraction(n number, integer bool) (bool, error) {
	switch {
	case r.Facts.Has(Mark):
		return r.Facts.Has(markFact(n.last)), nil
	case n.last == '.' && !integer:
		r.Facts |= AssumedPoint
		return true, nil
	case n.last == ',' && integer && r.CommaGroups && string(n.tail) != "000":
		r.Facts |= Point
		return false, nil
	}
	r.Facts |= NeedsMark
	return false, ErrUnsettled
}

func markFact(mark byte) Facts {
	switch mark {
	case '.':
		return Point
	case ',':
		return Comma
	}
	return 0
}

func (n number) append(dst []byte, fraction bool) []byte {
	if n.negative {
		dst = append(dst, '-')
	}
	for _, c := range n.head {
		if isDigit(c) {
			dst = append(dst, c)
		}
	}
	if fraction {
		dst = append(dst, '.')
	}
	return append(append(dst, n.tail...), n.exponent...)
}

func parseNumber(value []byte) (n number, ok bool) {
	var body []byte
	body, n.negative = cutSign(value)
	rest, total, widest := body, 0, 0
	for {
		size := digits(rest)
		if n.runs++; n.runs == 1 {
			n.groupedTail = size >= 1 && size <= 3 && rest[0] != '0'
			widest = size
		} else {
			// In India groups have two digits, but for the last: 12,34,567.
			n.groupedHead = n.groupedTail
			inner := n.runs == 2 || len(n.tail) == 3 || len(n.tail) == 2 && n.group == ',' && widest <= 2
			if !inner {
				return n, false
			}
			n.groupedTail = size == 3 && body[0] != '0' && digits(body) >= 1 && digits(body) <= 3
		}
		n.tail, rest, total = rest[:size], rest[size:], total+size
		mark, after := cutMark(rest)
		if mark == 0 {
			break
		}
		if n.runs > 2 && n.last != n.group {
			return n, false
		}
		n.head, n.group, n.last, rest = body[:len(body)-len(rest)], n.last, mark, after
	}
	if len(rest) > 0 {
		power, _ := cutAny(rest[1:], "+", "-")
		if rest[0]|0x20 != 'e' || len(power) == 0 || digits(power) < len(power) {
			return n, false
		}
		n.exponent = rest
	}
	return n, total > 0
}

// cutMark removes what may stand between digits. All spaces are one mark, and so are all apostrophes.
func cutMark(text []byte) (mark byte, rest []byte) {
	if len(text) > 0 && markFact(text[0]) != 0 {
		return text[0], text[1:]
	}
	if rest, ok := cutSpace(text); ok {
		return ' ', rest
	}
	if rest, ok := cutAny(text, "'", "’"); ok {
		return '\'', rest
	}
	return 0, text
}

// cutSign also knows the accountant's (12) and 12-.
func cutSign(value []byte) (body []byte, negative bool) {
	if body, ok := cutAny(value, "-", "−", "–"); ok {
		return body, true
	}
	if body, ok := cutAny(value, "+"); ok {
		return body, false
	}
	if len(value) > 2 && value[0] == '(' && value[len(value)-1] == ')' {
		return value[1 : len(value)-1], true
	}
	return bytes.CutSuffix(value, []byte{'-'})
}
