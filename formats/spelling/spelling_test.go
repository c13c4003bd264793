package spelling

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/day"
)

// outcomes that are no text.
const (
	bad  = "bad"
	open = "unsettled"
)

type example struct {
	value string
	known Facts
	want  string
	adds  Facts
}

func try(t *testing.T, read func(*Reader, []byte) ([]byte, error), examples []example) {
	t.Helper()
	for _, e := range examples {
		r := Reader{Facts: e.known, Day: day.Of(time.Date(2026, 9, 6, 0, 0, 0, 0, time.UTC))}
		text, err := read(&r, []byte(e.value))
		got := string(text)
		if errors.Is(err, ErrUnsettled) {
			got = open
		} else if err != nil {
			got = bad
		}
		if got != e.want || r.Facts != e.known|e.adds {
			t.Errorf("%q: %s with facts %08b, want %s with %08b", e.value, got, r.Facts, e.want, e.known|e.adds)
		}
	}
}

var numberExamples = []example{
	{"-12", 0, "-12", 0},
	{"12.5", 0, "12.5", Point},
	{"12,5", 0, "12.5", Comma},
	{"12,5", Point, "12.5", Comma},
	{",5", 0, ".5", Comma},
	{"0,125", 0, "0.125", Comma},
	{"1234,567", 0, "1234.567", Comma},
	{"1.234", 0, "1.234", AssumedPoint},
	{"1.234", Comma, "1234", 0},
	{"1,234", 0, open, NeedsMark},
	{"1,234", Point, "1234", 0},
	{"1,234", Comma, "1.234", 0},
	{"1,234,567", 0, "1234567", Point},
	{"1.234.567", 0, "1234567", Comma},
	{"1,234.567", 0, "1234.567", Point},
	{"-1.234.567,8", 0, "-1234567.8", Comma},
	{"12,34,567.5", 0, "1234567.5", Point},
	{"1 234", 0, "1234", 0},
	{"1\u00a0234,500", 0, "1234.500", Comma},
	{"1\u202f234\u202f567.5", 0, "1234567.5", Point},
	{"1'234.50", 0, "1234.50", Point},
	{"1’234", 0, "1234", 0},
	{"1,234E+05", 0, "1.234E+05", Comma},
	{"1e3", 0, "1e3", 0},
	{"−2.5", 0, "-2.5", Point},
	{"(1,234.50)", 0, "-1234.50", Point},
	{"2,50-", 0, "-2.50", Comma},
	{" +7 ", 0, "7", 0},
}

func TestNumber(t *testing.T) {
	number := func(r *Reader, value []byte) ([]byte, error) { return r.Number(value, false) }
	try(t, number, numberExamples)
	for _, value := range []string{"1,2,3", "1.2.3", "12,34.5", "1,234,5", "1.234,567.8", "1 2", "31.01.2026", "1,234 567", "(-1)", "5%", "$5", "NaN", "-", "."} {
		try(t, number, []example{{value, 0, value, 0}})
	}
	try(t, func(r *Reader, value []byte) ([]byte, error) { return r.Number(value, true) }, []example{
		{"1.000", 0, open, NeedsMark}, {"1.000", Point, "1.000", 0}, {"1.000", Comma, "1000", 0}, {"7,0", 0, "7.0", Comma},
	})
}

var dateExamples = []example{
	{"2026-01-31T10:00:00.5+01:00", 0, "2026-01-31T10:00:00.5+01:00", 0},
	{"2026/1/31", 0, "2026-01-31", 0},
	{"2026年1月31日", 0, "2026-01-31", 0},
	{"25/04/2026", 0, "2026-04-25", DayFirst},
	{"4-25-2026", 0, "2026-04-25", MonthFirst},
	{"03/04/2026", 0, open, NeedsOrder},
	{"03/04/2026", MonthFirst, "2026-03-04", 0},
	{"04/04/2026", 0, "2026-04-04", 0},
	{"3.4.2026", MonthFirst, "2026-04-03", 0},
	{"3. 4. 2026.", 0, "2026-04-03", 0},
	{"04.25.2026", 0, bad, 0},
	{"25/25/2026", 0, bad, 0},
	{"25/04/69", 0, "2069-04-25", DayFirst | ShortYear},
	{"25.04.70", 0, "1970-04-25", ShortYear},
	{"26-01-31", 0, open, NeedsOrder | ShortYear},
	{"31-JAN-26 02.05.00.000001 PM", 0, "2026-01-31 14:05:00.000001", ShortYear},
	{"31JAN2026:14:05:00", 0, "2026-01-31 14:05:00", 0},
	{"Saturday, January 31st, 2026 at 2:05 p.m.", 0, "2026-01-31 14:05:00", 0},
	{"Sat, 31 Jan 2026 14:05:00 GMT", 0, "2026-01-31 14:05:00Z", 0},
	{"Jan 31 2026  2:05:00:123PM", 0, "2026-01-31 14:05:00.123", 0},
	{"1. MÄRZ 2026", 0, "2026-03-01", 0},
	{"1 févr. 2026", 0, "2026-02-01", 0},
	{"1 jui 2026", 0, bad, 0},
	{"2026-01-31 12:00:00 AM", 0, "2026-01-31 00:00:00", 0},
	{"2026-01-31 12 pm", 0, "2026-01-31 12:00:00", 0},
	{"2026-01-31 9:05:00,25 UTC+02:00", 0, "2026-01-31 09:05:00.25+02:00", 0},
	{"2026-01-31 09:05 America/Lima", 0, "2026-01-31 09:05:00 America/Lima", 0},
	{"31.1.2026 9.05", 0, "2026-01-31 09:05:00", 0},
	{"0044-03-15 BC", 0, "0044-03-15 BC", 0},
	{"20260131140500", 0, "20260131T140500", 0},
	{"260131", 0, bad, 0},
	{"46053.5", 0, bad, 0},
	{"Jan-26", 0, bad, 0},
	{"infinity", 0, "infinity", 0},
}

func TestDate(t *testing.T) {
	try(t, (*Reader).Date, dateExamples)
	try(t, (*Reader).DayValue, []example{
		{"06/09/2026", 0, "2026-09-06", DayFirst},
		{"9/6/26", 0, "2026-09-06", MonthFirst | ShortYear},
		{"06-09-26", 0, "2026-09-06", DayFirst | ShortYear},
		{"05/09/2026 23:00 -05", 0, "2026-09-05 23:00:00-05", DayFirst},
		{"05/09/2026", 0, open, NeedsOrder},
	})
}

func TestOptionsOutrankValues(t *testing.T) {
	r := Reader{Facts: MonthFirst | Comma, Fixed: MonthFirst | Comma}
	if text, err := r.Date([]byte("04.03.2026")); string(text) != "2026-04-03" {
		t.Errorf("dots: %s, %v", text, err)
	}
	_, dateErr := r.Date([]byte("25/04/2026"))
	_, numberErr := r.Number([]byte("1.5"), false)
	if dateErr == nil || numberErr == nil || r.Facts != r.Fixed {
		t.Errorf("%v, %v, facts %08b", dateErr, numberErr, r.Facts)
	}
}

func TestCommonSpellingsAllocateNothing(t *testing.T) {
	r := Reader{Facts: Comma | DayFirst}
	number, numeric, named := []byte("1.234,50"), []byte("03/04/2026 2:05 PM"), []byte("3 Apr 2026")
	if allocations := testing.AllocsPerRun(10, func() {
		_, _ = r.Number(number, false)
		_, _ = r.Date(numeric)
		_, _ = r.Date(named)
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// FuzzNumber checks that no digit is lost or made, and that what a value gives alone, it gives in any file that it fits.
func FuzzNumber(f *testing.F) {
	for _, e := range numberExamples {
		f.Add(e.value)
	}
	plain, others := regexp.MustCompile(`^-?\d*\.?\d*([eE][-+]?\d+)?$`), regexp.MustCompile(`\D`)
	f.Fuzz(func(t *testing.T, value string) {
		number := func(r *Reader, value []byte) ([]byte, error) { return r.Number(value, false) }
		for _, text := range readings(t, number, value, Point, Comma, NeedsMark|AssumedPoint) {
			if text != value && !plain.MatchString(text) || others.ReplaceAllString(text, "") != others.ReplaceAllString(value, "") {
				t.Errorf("%q became %q", value, text)
			}
		}
	})
}

// FuzzDate checks that a date comes out with the year first or with its month named, and then stays as it is.
func FuzzDate(f *testing.F) {
	for _, e := range dateExamples {
		f.Add(e.value)
	}
	certain := regexp.MustCompile(`^\d{4}|^\D*$|^\pL`)
	f.Fuzz(func(t *testing.T, value string) {
		for _, text := range readings(t, (*Reader).Date, value, DayFirst, MonthFirst, NeedsOrder) {
			var r Reader
			again, err := r.Date([]byte(text))
			if !certain.MatchString(text) || err != nil || r.Facts != 0 || !strings.HasPrefix(string(again), text[:min(len(text), 10)]) {
				t.Errorf("%q became %q, and then %q, %v", value, text, again, err)
			}
		}
		new(Reader).Clock([]byte(value))
	})
}

// readings returns value as read when either fact is known, and checks that these differ only if the value says so.
func readings(t *testing.T, read func(*Reader, []byte) ([]byte, error), value string, one, other, doubt Facts) (texts []string) {
	var alone Reader
	first, firstErr := read(&alone, []byte(value))
	for _, known := range []Facts{one, other} {
		r := Reader{Facts: known}
		text, err := read(&r, []byte(value))
		if errors.Is(err, ErrUnsettled) || !alone.Facts.Has(doubt) && (string(text) != string(first) || !errors.Is(err, firstErr) || r.Facts != alone.Facts|known) {
			t.Errorf("%q gives %q, %v alone, but %q, %v with %08b", value, first, firstErr, text, err, known)
		}
		if err == nil {
			texts = append(texts, string(text))
		}
	}
	return texts
}
