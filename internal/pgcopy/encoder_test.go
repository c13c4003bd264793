package pgcopy_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/pgcopy"
)

// maker makes random texts, of which most are valid.
type maker struct{ *rand.Rand }

func (m maker) pick(choices ...string) string { return choices[m.IntN(len(choices))] }

func (m maker) some(most int, choices ...string) string {
	var text strings.Builder
	for range m.IntN(most + 1) {
		text.WriteString(m.pick(choices...))
	}
	return text.String()
}

// spoil sometimes drops, replaces or adds one ASCII byte.
func (m maker) spoil(text string) string {
	runes := []rune(text)
	if len(runes) == 0 || m.IntN(5) > 0 {
		return text
	}
	at := m.IntN(len(runes))
	return string(runes[:at]) + m.some(1, " ", ",", `"`, `\`, "-", "0", "x", "_", ".", "}", ":") + string(runes[at+m.IntN(2):])
}

func (m maker) digits(most int) string {
	return m.some(most, "0", "0", "0", "9", "9", "9", "5", "4", "1", "7")
}

func (m maker) integer() string {
	edge := strconv.FormatUint(1<<[]int{15, 31, 63}[m.IntN(3)]+m.Uint64N(3)-1, 10)
	return m.pick("", "", "", "-", "-", "+", " ") + m.pick(m.digits(4), m.digits(9), m.digits(21), edge) + m.pick("", "", "", "", " ", "x", "_0")
}

func (m maker) number() string {
	if m.IntN(15) == 0 {
		return m.pick("NaN", "nan", "-nan", "Infinity", "-inf", " +INF ", "infi", "0x1p3", "0x10", "1e400", "1e-400", "1e-320", "1e39",
			"1e-46", "1e", "e1", ".", "-", "1e2000", "-0", "-0.00", "1e 2", "1_0.5", "0e5", "16777217", "9007199254740993")
	}
	most := []int{3, 3, 8, 25}[m.IntN(4)]
	return m.spoil(m.pick("", "", "-", "+") + m.digits(most) + m.pick("", ".", ".", ".") + m.digits(most) +
		m.pick("", "", "", "e"+strconv.Itoa(m.IntN(24)-12)))
}

func (m maker) text() string {
	return m.some(6, "a", "b", " ", " ", "é", "日", "😀", "\t", `\`, "long enough") + m.some(3, " ")
}

func (m maker) clock() string {
	return fmt.Sprintf("%02d:%02d", m.IntN(25), []int{0, 30, 59}[m.IntN(3)]) +
		m.pick("", ":00", ":59", ":59.999999", ":30.5", ":60", ":07.4"+m.digits(5))
}

func (m maker) date() string {
	switch m.IntN(12) {
	case 0:
		return m.pick("Jan 5 2026", "5 March 1999", "2026-1-5", "20260105", "12026-01-05", "0000-01-01", "2026.01.05", "05-Jan-2026", "2026/01/05")
	case 1, 2, 3, 4: // clocks change on these days, here or there
		return m.pick("2026-03-08", "2026-11-01", "2026-04-05", "2026-10-04", "2080-03-10", "2080-11-03", "2040-12-31", "2011-12-30")
	}
	return fmt.Sprintf("%04d-%02d-%02d", []int{1 + m.IntN(9999), 1970 + m.IntN(80), 1900, 2000}[m.IntN(4)], m.IntN(13), 1+m.IntN(31))
}

func (m maker) wallTime() string {
	if m.IntN(40) == 0 {
		return m.pick("infinity", "-Infinity", "epoch", "", "0044-03-15 BC")
	}
	return m.date() + m.pick("", " "+m.clock(), " "+m.clock(), "T"+m.clock())
}

func (m maker) moment() string {
	return m.pick(m.wallTime(), m.date()+" "+m.clock()+m.pick("Z", " UTC", "+02", "-0330", " +05:45", "-16", "+01:02:03", " Europe/Paris"))
}

func (m maker) uuid() string {
	hex := fmt.Sprintf("%016x%016X", m.Uint64(), m.Uint64())
	usual := hex[:8] + "-" + hex[8:12] + "-" + hex[12:16] + "-" + hex[16:20] + "-" + hex[20:]
	return m.spoil(m.pick(hex, usual, "{"+usual+"}"))
}

func (m maker) jsonString() string {
	return `"` + m.some(2, "a", "b", "a", "b", "é", `\u00e9`, `\n`, `\/`, `\"`, `\\`, `\u0001`, `\u0061`, `\ud83d\ude00`, "\x7f") +
		m.some(m.IntN(30)/29, `\u0000`, `\ud83d`, `\ude00`, `\q`, "\n") + `"`
}

func (m maker) list(item func() string) string {
	items := make([]string, m.IntN(5))
	for i := range items {
		items[i] = m.pick("", "", " ", "\n") + item() + m.pick("", "", " ")
	}
	return strings.Join(items, ",")
}

func (m maker) json(depth int) string {
	switch m.IntN(3 + min(depth, 1)*4) {
	case 0:
		return m.jsonString()
	case 1:
		return m.pick("", "-") + m.pick("0", "1"+m.digits(22)) + m.pick("", ".0"+m.digits(4)) + m.pick("", "", "e3", "E-4", "e+0")
	case 2:
		return m.pick("true", "false", "null")
	case 3:
		return "[" + m.list(func() string { return m.json(depth - 1) }) + "]"
	}
	return "{" + m.list(func() string { return m.jsonString() + m.pick(":", " : ") + m.json(depth-1) }) + "}"
}

func (m maker) array(item func() string) func() string {
	return func() string {
		return "{" + m.list(func() string {
			return m.pick("NULL", "null", item(), item(), string(pgcopy.AppendArrayElement(nil, []byte(item()))))
		}) + "}"
	}
}

func (m maker) oneOf(choices ...string) func() string {
	return func() string { return m.spoil(m.pick(choices...)) }
}

func TestFieldsEqualTheServers(t *testing.T) {
	m := maker{rand.New(rand.NewPCG(1, 2))}
	numerics := []string{"numeric", "numeric(12,2)", "numeric(3)", "numeric(4,4)", "numeric(38,10)", "numeric(5,-2)", "numeric(2,5)"}
	for range 5 {
		numerics = append(numerics, fmt.Sprintf("numeric(%d,%d)", 8+m.IntN(20), m.IntN(12)))
	}
	moods := m.oneOf("sad", "NA", "so so", "Sad")
	s := newServer(t, "America/New_York")
	for _, family := range []struct {
		types []string
		text  func() string
	}{
		{[]string{"int2", "int4", "int8"}, m.integer},
		{append(numerics, "float4", "float8"), m.number},
		{[]string{"text", "varchar(4)", "char(5)", "bpchar", "name"}, m.text},
		{[]string{"bool"}, m.oneOf("t", "TRUE", "tr", "y", "yes", "on", "o", "of", "off", "1", "0", "False", "n", "no", " f ", "2")},
		{[]string{"date", "timestamptz", "timestamptz(0)", "timestamptz(3)"}, m.moment},
		{[]string{"timestamp", "timestamp(0)", "timestamp(5)"}, m.wallTime},
		{[]string{"time", "time(0)", "time(4)"}, m.clock},
		{[]string{"interval", "interval(1)", "interval day"}, func() string {
			return m.pick("", "1 day ", "0 days ", "12 days ", "-1 days +", "2 mons ", "3 days") + m.pick(m.clock(), m.clock(), "", "5")
		}},
		{[]string{"uuid"}, m.uuid},
		{[]string{"bytea"}, m.oneOf(`\x`, `\x00fF10`, "plain é", `a\\b\001`)},
		{[]string{"inet", "cidr"}, m.oneOf("10.0.0.1", "10.1.0.0/16", "::1", "2001:db8::/32", "::ffff:1.2.3.4", "1::2:3:4:5:6:7", "10/8")},
		{[]string{"mood"}, moods},
		{[]string{"json", "jsonb"}, func() string { return m.spoil(m.json(3)) }},
		{[]string{"int8[]", "positive[]"}, m.array(m.integer)},
		{[]string{"numeric(9,2)[]", "float8[]"}, m.array(m.number)},
		{[]string{"text[]", "varchar(12)[]"}, func() string { return m.spoil(m.array(m.text)()) }},
		{[]string{"mood[]"}, m.array(moods)},
		{[]string{"timestamptz(2)[]"}, m.array(m.moment)},
		{[]string{"jsonb[]"}, m.array(func() string { return m.json(1) })},
		{[]string{"text[]", "char(1)[]"}, m.oneOf("{{a,b},{c,d}}", "[0:1]={a,b}", "{{a},{bb}}", "{}")},
		{[]string{"bit(3)", "varbit(3)", "money"}, m.oneOf("101", "1", "1010", "110")},
		{[]string{"int4range", "point", "xml"}, m.oneOf("[1,5]", "(1,2)", "empty", "<a>b</a>", "(5,1)")},
		{[]string{`"it's"`}, m.oneOf(`(see you today,2026-01-31)`, `(,)`, `(much too long for twenty,)`)},
	} {
		for _, typ := range family.types {
			texts := make([]string, 300)
			for i := range texts {
				texts[i] = family.text()
			}
			s.compare(typ, texts)
		}
	}
}

func TestZonesAsTheServerResolvesThem(t *testing.T) {
	m := maker{rand.New(rand.NewPCG(3, 4))}
	for _, zone := range []string{"Australia/Lord_Howe", "Pacific/Apia", "UTC"} {
		texts := make([]string, 400)
		for i := range texts {
			texts[i] = m.wallTime()
		}
		newServer(t, zone).compare("timestamptz", texts)
	}
}

func (s *server) compare(typ string, texts []string) {
	s.t.Helper()
	got := s.built(s.columns("v "+typ), texts)
	valid := 0
	for i, want := range s.copied(texts) {
		if want != "" {
			valid++
		}
		if string(got[i].Field) != want && (typ != `"it's"` || got[i].Cause != pgcopy.ErrDate.Error()) {
			s.t.Errorf("%s %q: got %q %s, the server has %q", typ, texts[i], got[i].Field, got[i].Cause, want)
		}
	}
	if valid == 0 {
		s.t.Errorf("%s: no text was valid", typ)
	}
}

func TestRulesBeyondTheServers(t *testing.T) {
	s := newServer(t, "America/New_York")
	for _, c := range []struct{ typ, text, stored, cause string }{
		{typ: "int4", text: "7.0", stored: "7"},
		{typ: "int8", text: "-1.2e3", stored: "-1200"},
		{typ: "int8", text: "1.23456789012E+11", stored: "123456789012"},
		{typ: "int4", text: "7.5", cause: "whole"},
		{typ: "int4", text: "1e-3", cause: "whole"},
		{typ: "int8", text: "9007199254740992.0", cause: "lost its last digits"},
		{typ: "int8", text: "1.23457E+12", cause: "spreadsheet"},
		{typ: "text", text: "a\x00b", cause: "NUL"},
		{typ: "text", text: "caf\xe9 au lait", cause: "encoding"},
		{typ: "int4range", text: "\xe9", cause: "encoding"},
		{typ: "timestamptz", text: "2026-09-06 23:59:59.9999999Z", stored: "2026-09-06 23:59:59.999999Z"},
		{typ: "timestamptz", text: "Sep 6 2026 23:59:59.9999999 UTC", stored: "2026-09-06 23:59:59.999999Z"},
		{typ: "time", text: "11:59:59.9999999 PM", stored: "23:59:59.999999"},
		{typ: "timestamp", text: "2026-07-01T12:00:00+02:00", stored: "2026-07-01 06:00"},
		{typ: "timestamp", text: "July 1 2026 12:00 Europe/Paris", stored: "2026-07-01 06:00"},
		{typ: "timestamp", text: "March 8 2026 02:30", stored: "2026-03-08 02:30"},
		{typ: "date", text: "03/04/2026", cause: "one way"},
		{typ: "date", text: "260304", cause: "one way"},
		{typ: "date", text: "03-Apr-26", cause: "one way"},
		{typ: "timestamp", text: "Fri 03/04/2026 10:00", cause: "one way"},
		{typ: "timestamptz", text: "03-Apr-26 10:00 -0500", cause: "one way"},
		{typ: "date", text: "Today", cause: "each time"},
		{typ: "time", text: "now", cause: "each time"},
		{typ: "date[]", text: "{{2026-01-01},{yesterday}}", cause: "each time"},
		{typ: "daterange", text: "[01/02/2026,)", cause: "one way"},
		{typ: "tstzmultirange", text: `{["now",)}`, cause: "each time"},
		{typ: `"it's"`, text: "(x,tomorrow)", cause: "each time"},
		{typ: `"it's"[]`, text: `{"(x,01/02/2026)"}`, cause: "one way"},
		{typ: "tsrange", text: `["2026-01-01 10:00+02",)`, cause: "offset"},
		{typ: "timetz", text: "10:00", cause: "offset"},
		{typ: "int4range", text: `[1,se"cret)`, cause: "malformed range literal; correct"},
		{typ: "positive[]", text: "{-12345}", cause: "violates check constraint"},
	} {
		got := s.built(s.columns("v "+c.typ), []string{c.text})[0]
		if c.cause != "" {
			if !strings.Contains(got.Cause, c.cause) || strings.Contains(got.Cause, c.text) {
				t.Errorf("%s %q: cause %q, want one with %q", c.typ, c.text, got.Cause, c.cause)
			}
		} else if want := s.copied([]string{c.stored})[0]; string(got.Field) != want {
			t.Errorf("%s %q: got %q %s, want %s", c.typ, c.text, got.Field, got.Cause, c.stored)
		}
	}
}

func TestRoundedID(t *testing.T) {
	for text, want := range map[string]bool{
		"1.23457E+12": true, "1E+11": true, "4.5e15": true, "1.23456789012E+11": false,
		"9.9E+10": false, "1234570000000": false, "12e345": false, "A-1.5e12": false, "": false,
	} {
		if pgcopy.RoundedID([]byte(text)) != want {
			t.Errorf("RoundedID(%q) should be %v", text, want)
		}
	}
}

// A typed value, where an encoder takes it, gives the field of its text.
func TestTypedValuesEqualTheirTexts(t *testing.T) {
	m := maker{rand.New(rand.NewPCG(5, 6))}
	s := newServer(t, "America/New_York")
	for _, column := range s.columns(`a int2, b int8, c numeric, d numeric(9,2), e float4, f float8, g timestamp, h timestamptz(2), i time(3), j interval`) {
		e, taken := pgcopy.NewEncoder(column.Type, s.zone), 0
		same := func(text string) func([]byte, bool) {
			return func(got []byte, ok bool) {
				if want, err := e.Text(nil, []byte(text)); ok && string(got) != string(want) {
					t.Fatalf("%s %s: got %q, want %q (%v)", column.Type.SQL, text, got, want, err)
				} else if ok {
					taken++
				}
			}
		}
		for range 3000 {
			n, scale := int64(m.Uint64())>>m.IntN(64), m.IntN(3)*m.IntN(10)
			text := string(pgcopy.AppendDecimal(nil, []byte(strings.TrimPrefix(strconv.FormatInt(n, 10), "-")), scale, n < 0))
			if e.Kind() == pgcopy.Integer && scale > 0 { // unlike a float, a decimal is exact at any size
				text = strings.TrimSuffix(text, "."+strings.Repeat("0", scale))
			}
			same(text)(e.Decimal(nil, n, scale))
			v := float64(n) / math.Pow10(scale)
			same(strconv.FormatFloat(v, 'f', -1, 64))(e.Float(nil, v, 64))
			v = float64(float32(v))
			same(strconv.FormatFloat(v, 'f', -1, 64))(e.Float(nil, v, 32))
			moment := time.UnixMicro(m.Int64N(1<<53) - 1<<52).UTC()
			same(moment.Format(time.RFC3339Nano))(e.Timestamp(nil, moment.UnixMicro(), true))
			same(moment.Format("2006-01-02 15:04:05.999999"))(e.Timestamp(nil, moment.UnixMicro(), false))
			same(moment.Format(time.DateOnly))(e.Date(nil, pgcopy.FloorDiv(moment.Unix(), 86400)))
			clock := moment.Sub(moment.Truncate(24 * time.Hour)).Microseconds()
			same(moment.Format("15:04:05.999999"))(e.Time(nil, clock))
			same("3 days " + moment.Format("15:04:05.999999"))(e.Interval(nil, 0, 3, clock))
		}
		if taken == 0 {
			t.Errorf("%s took no typed value", column.Type.SQL)
		}
	}
}
