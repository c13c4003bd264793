package formats

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"warehouse-loader/formats/spelling"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/pgcopy"
)

// family is a set of kinds of value.
type family uint8

const (
	numbers family = 1 << iota
	moments
	clocks
	booleans
	uuids
	documents
)

// profile gathers what the texts of one column have in common.
type profile struct {
	// possible has the families that every value so far belongs to.
	possible family
	seen     bool
	// facts are what the values show or need, each taken alone.
	facts spelling.Facts
	// respelled says that some number or date is not as PostgreSQL writes it.
	respelled bool

	// Some number has digits; is no bigint; has a decimal mark; is grouped as a telephone number could be.
	finite, wide, fraction, spaced bool
	// commaLists says that 1,2 may be a list, and listed that some value is like that.
	commaLists, listed bool
	// Some moment has a time; an offset; digits beyond the microsecond.
	timed, zoned, cut bool
	// Some boolean is true; false; spelled out as one of these.
	yes, no, certain bool
	// days has the range of the days, when read with the day first and with the month first.
	days [2]dayRange

	reader      spelling.Reader
	encoders    map[uint32]*pgcopy.Encoder
	field, last []byte
}

type dayRange struct{ first, last day.Day }

func (r *dayRange) add(d day.Day) { r.first, r.last = min(r.first, d), max(r.last, d) }

var (
	noDays   = dayRange{math.MaxInt32, math.MinInt32}
	manyDays = dayRange{math.MinInt32, math.MaxInt32}
	orders   = [2]spelling.Facts{spelling.DayFirst, spelling.MonthFirst}
)

func newProfile(fixed spelling.Facts) *profile {
	p := &profile{possible: math.MaxUint8, days: [2]dayRange{noDays, noDays}, encoders: map[uint32]*pgcopy.Encoder{}}
	p.reader.Fixed = fixed
	return p
}

// encodes reports whether text is a value of the type beyond doubt, and leaves it in field.
func (p *profile) encodes(oid uint32, text []byte) bool {
	if p.encoders[oid] == nil {
		p.encoders[oid] = pgcopy.NewEncoder(baseType(oid), time.UTC)
	}
	var err error
	p.field, err = p.encoders[oid].Text(p.field[:0], text)
	return err == nil
}

// consider sees a value if it could show anything new.
func (p *profile) consider(value []byte, nulls []string) {
	if p.possible != 0 && !bytes.Equal(value, p.last) && !isNullWord(value) && !isAmong(value, nulls) {
		p.last = append(p.last[:0], value...)
		p.see(value)
	}
}

// see takes a value that is not blank. No value belongs to two families.
func (p *profile) see(value []byte) {
	p.seen, value = true, bytes.TrimSpace(value)
	switch may := p.possible; {
	case len(value) == 0:
		p.possible = 0
	case may&numbers != 0 && p.isNumber(value):
		p.possible = numbers
	case may&moments != 0 && p.isMoment(value):
		p.possible = moments
	case may&clocks != 0 && bytes.Count(value, []byte(":")) == 2 && p.isClock(p.reader.Clock(value)):
		p.possible = clocks
	case may&booleans != 0 && p.isBoolean(value):
		p.possible = booleans
	case may&uuids != 0 && len(value) == 36 && p.encodes(pgtype.UUIDOID, value):
		p.possible = uuids
	case may&documents != 0 && (value[0] == '{' || value[0] == '[') && p.isDocument(value):
		p.possible = documents
	default:
		p.possible = 0
	}
}

func (p *profile) isNumber(value []byte) bool {
	p.reader.Facts = p.reader.Fixed
	text, err := p.reader.Number(value, false)
	if errors.Is(err, spelling.ErrUnsettled) {
		p.facts, p.finite, p.wide, p.respelled = p.facts|spelling.NeedsMark, true, true, true
		return true
	}
	// A plus or a leading zero would be lost, and 12e3 is likelier a code.
	digits := bytes.TrimPrefix(text, []byte("-"))
	finite := len(digits) > 0 && digits[0] <= '9'
	if err != nil || value[0] == '+' || len(digits) > 1 && digits[0] == '0' && digits[1] != '.' || string(text) == "-0" ||
		finite && bytes.ContainsAny(text, "eE") && !bytes.ContainsAny(digits, ".+-") {
		return false
	}
	point := bytes.IndexByte(text, '.') >= 0
	whole := !point && !p.wide && !bytes.ContainsAny(text, "eE") && p.encodes(pgtype.Int8OID, text)
	if !whole && !p.encodes(pgtype.NumericOID, text) {
		return false
	}
	changed := !bytes.Equal(text, value)
	if p.commaLists && p.reader.Facts.Has(spelling.Comma) && len(bytes.Trim(value, "-0123456789")) == 1 {
		p.listed = true
	} else {
		p.facts |= p.reader.Facts
	}
	p.finite, p.wide, p.fraction, p.respelled = p.finite || finite, !whole, p.fraction || point, p.respelled || changed
	p.spaced = p.spaced || changed && !bytes.ContainsAny(value, ".,'’−")
	p.seeCompactDay(value)
	return true
}

func (p *profile) seeCompactDay(value []byte) {
	if p.days[0].first < p.days[0].last {
		return
	}
	if t, err := time.Parse("20060102", string(value)); err == nil && t.Year() >= 1900 && t.Year() < 2200 {
		p.days[0].add(day.Of(t))
	} else {
		p.days[0] = manyDays
	}
	p.days[1] = p.days[0]
}

func (p *profile) isMoment(value []byte) bool {
	p.reader.Facts = p.reader.Fixed
	text, err := p.reader.Date(value)
	facts, open := p.reader.Facts, errors.Is(err, spelling.ErrUnsettled)
	// 1.2.10 may be a version, and 10-11-12 a bank's code.
	if facts.Has(spelling.ShortYear) && !bytes.ContainsFunc(value, func(r rune) bool { return r == '/' || r == ':' || r > '9' }) {
		return false
	}
	for i, order := range orders {
		if open {
			p.reader.Facts = p.reader.Fixed | order
			text, err = p.reader.Date(value)
		}
		if (open || i == 0) && (err != nil || len(text) < len(time.DateOnly) || !p.encodes(pgtype.TimestampOID, text)) {
			return false
		}
		const microsPerDay, epoch = 86_400_000_000, 10_957 // PostgreSQL counts from 2000
		p.days[i].add(day.Day(epoch + pgcopy.FloorDiv(int64(binary.BigEndian.Uint64(p.field[4:])), microsPerDay)))
	}
	clock := text[len(time.DateOnly):]
	p.facts, p.respelled = p.facts|facts, p.respelled || !bytes.Equal(text, value)
	p.timed, p.zoned = p.timed || len(clock) > 0, p.zoned || bytes.ContainsAny(clock, "Zz+-")
	p.cut = p.cut || beyondMicrosecond(clock)
	return true
}

func (p *profile) isClock(text []byte) bool {
	p.cut = p.cut || beyondMicrosecond(text)
	return p.encodes(pgtype.TimeOID, text)
}

func beyondMicrosecond(clock []byte) bool {
	_, fraction, _ := bytes.Cut(clock, []byte("."))
	fraction = fraction[:len(fraction)-len(bytes.TrimLeft(fraction, "0123456789"))]
	return len(bytes.TrimRight(fraction, "0")) > 6
}

// isDocument is false for an object that repeats a key, of which jsonb keeps only the last.
func (p *profile) isDocument(value []byte) bool {
	const lengthAndVersion = 5
	return p.encodes(pgtype.JSONBOID, value) && countKeys(p.field[lengthAndVersion:]) == countKeys(value)
}

func countKeys(json []byte) (keys int) {
	for i, quoted := 0, false; i < len(json); i++ {
		switch c := json[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ':' && !quoted:
			keys++
		}
	}
	return keys
}

func (p *profile) isBoolean(value []byte) bool {
	switch {
	case bytes.EqualFold(value, []byte("true")), bytes.EqualFold(value, []byte("false")):
		p.certain = true
	case string(value) == "t", bytes.EqualFold(value, []byte("yes")):
		p.yes = true
	case string(value) == "f", bytes.EqualFold(value, []byte("no")):
		p.no = true
	default:
		return false
	}
	return true
}

// shown returns what a load would learn from the column.
func (p *profile) shown() spelling.Facts {
	switch {
	case p.possible == moments:
		return p.facts & spelling.Order
	case p.isNumeric():
		return p.facts & spelling.Mark
	}
	return 0
}

func (p *profile) isNumeric() bool {
	return p.possible == numbers && p.finite && (p.fraction || !p.spaced)
}

// describe proposes a type, given what all the file's columns have shown.
func (p *profile) describe(known spelling.Facts) Described {
	d := Described{Type: "text"}
	switch {
	case !p.seen:
		d.Blank = true
	case p.isNumeric():
		p.describeNumbers(&d, known&spelling.Mark)
	case p.possible == moments:
		p.describeMoments(&d, known&spelling.Order)
		d.Cut = p.cut
	case p.possible == clocks:
		d.Type, d.Cut = "time", p.cut
	case p.possible == booleans && (p.certain || p.yes && p.no):
		d.Type = "boolean"
	case p.possible == uuids:
		d.Type = "uuid"
	case p.possible == documents:
		d.Type = "jsonb"
	}
	return d
}

func (p *profile) describeNumbers(d *Described, mark spelling.Facts) {
	switch {
	case mark == 0 && p.facts.Has(spelling.NeedsMark), p.listed && mark != spelling.Comma,
		mark == spelling.Mark && p.facts.Has(spelling.Comma|spelling.NeedsMark|spelling.AssumedPoint):
		d.Needs = "csv.decimal"
	case p.wide:
		d.Type = "numeric"
	default:
		d.Type, d.Days = "bigint", p.oneDay(spelling.DayFirst)
	}
}

func (p *profile) describeMoments(d *Described, order spelling.Facts) {
	switch d.Days = p.oneDay(order); {
	case order == 0 && p.facts.Has(spelling.NeedsOrder), order == spelling.Order && p.facts.Has(spelling.Order|spelling.NeedsOrder):
		d.Needs = "csv.date_order"
	case p.zoned:
		d.Type = "timestamptz"
	case p.timed:
		d.Type = "timestamp"
	default:
		d.Type = "date"
	}
}

// oneDay returns the day for each order that may hold, if the values have but one.
func (p *profile) oneDay(known spelling.Facts) (days []day.Day) {
	for i, r := range p.days {
		if (known == 0 || known.Has(orders[i])) && r.first == r.last && (days == nil || days[0] != r.first) {
			days = append(days, r.first)
		}
	}
	return days
}
