package formats

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strconv"
	"sync"

	"warehouse-loader/formats/csv"
	"warehouse-loader/formats/spelling"
)

// A row of totals whose label falls in a text column would load, and double every sum.
// But Total is also a name, so the row must be the last, and add up the rows above it.

var totalsLabels = []string{"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"}

func hasTotalsLabel(fields []csv.Field) bool {
	at := slices.IndexFunc(fields, func(field csv.Field) bool { return !isVacant(field) })
	if at < 0 {
		return false
	}
	label := bytes.TrimSuffix(bytes.TrimSpace(fields[at].Value), []byte(":"))
	return slices.ContainsFunc(totalsLabels, func(known string) bool {
		return len(known) == len(label) && bytes.EqualFold(label, []byte(known))
	})
}

// totalsFinder returns a function that gives the line of the file's row of totals, or 0.
// Its first call reads the file once more.
func (in *csvInput) totalsFinder(ctx context.Context) func() (int64, error) {
	o := in.opening
	o.progress, o.unpackers = func(int64) {}, make(chan struct{}, 1)
	return sync.OnceValues(func() (int64, error) {
		s, err := openStream(ctx, o)
		if err != nil {
			return 0, err
		}
		again, err := openCSV(o, s)
		if err != nil {
			s.close()
			return 0, err
		}
		defer again.close()
		return again.findTotals(ctx)
	})
}

func (in *csvInput) findTotals(ctx context.Context) (found int64, err error) {
	// The file's decimal mark may not be known yet, so there are sums for both.
	tallies := []*columnSums{newColumnSums(spelling.Point, in.named), newColumnSums(spelling.Comma, in.named)}
	var scanner csv.Scanner
	err = in.split(ctx, make(chan struct{}, 1), func(text []byte, line int64, release func()) error {
		defer release()
		for scanner.Reset(in.dialect, text, line); scanner.Next(); {
			if !in.fits(scanner.Fields) || countFilled(scanner.Fields) == 0 {
				continue
			}
			found = 0
			labelled := hasTotalsLabel(scanner.Fields)
			for _, sums := range tallies {
				if sums.add(scanner.Fields) && labelled {
					found = scanner.Line
				}
			}
		}
		return ctx.Err()
	})
	return found, err
}

type columnSums struct {
	reader spelling.Reader
	sums   []float64
	// terms counts the numbers other than 0 in each sum.
	terms []int
}

func newColumnSums(mark spelling.Facts, columns int) *columnSums {
	return &columnSums{reader: spelling.Reader{Facts: mark, Fixed: mark}, sums: make([]float64, columns), terms: make([]int, columns)}
}

// add reports whether most of the row's numbers are the sums of those above them.
func (c *columnSums) add(fields []csv.Field) bool {
	numbers, sums := 0, 0
	for i := range c.sums {
		value := bytes.TrimLeft(fields[i].Value, " ")
		if len(value) == 0 || value[0] > '9' && value[0] < 0x80 {
			continue
		}
		text, err := c.reader.Number(value, false)
		if err != nil {
			continue
		}
		number, err := strconv.ParseFloat(string(text), 64)
		if err != nil || number == 0 {
			continue
		}
		if numbers++; c.terms[i] > 1 && math.Abs(number-c.sums[i]) <= 0.011+1e-9*math.Abs(number) {
			sums++
		}
		c.sums[i] += number
		c.terms[i]++
	}
	return sums > 0 && 2*sums >= numbers
}
