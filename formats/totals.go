package formats

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strconv"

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

// dataFollows reports whether the scanner's own text shows that its row is not the last.
func (in *csvInput) dataFollows(s *csv.Scanner) bool {
	for ahead := s.Ahead(); ahead.Next(); {
		if in.isData(ahead.Fields) {
			return true
		}
	}
	return false
}

// findTotals returns the line of the file's row of totals, or 0.
func (in *csvInput) findTotals(ctx context.Context) (line int64, err error) {
	// The file's decimal mark may not be known yet, so there are sums for both.
	tallies := []*columnSums{newColumnSums(spelling.Point, in.named), newColumnSums(spelling.Comma, in.named)}
	err = in.rescan(ctx, func(s *csv.Scanner) {
		line = 0
		for _, sums := range tallies {
			if sums.add(s.Fields) && hasTotalsLabel(s.Fields) {
				line = s.Line
			}
		}
	})
	return line, err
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
