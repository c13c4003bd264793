package formats_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"warehouse-loader/formats"
	"warehouse-loader/internal/pgcopy"
)

type discard struct{}

func (discard) Rows(int, int, *pgcopy.Batch) error { return nil }
func (discard) Bad(_, _ int, row formats.BadRow) error {
	return fmt.Errorf("bad row: %v", row.Rejects)
}
func (discard) Restart() error { return nil }

const orderColumns = "d date, k text, customer bigint, product int, qty smallint, price numeric(10,2), total numeric(12,2), " +
	"status text, country text, paid bool, at timestamptz, note text"

func orders(rows int, spreadsheet bool) string {
	random := rand.New(rand.NewPCG(1, 2))
	header := "d,k,customer,product,qty,price,total,status,country,paid,at,note\n"
	format := "2026-09-06,ORD-%010d,%d,%d,%d,%d.%02d,%d%03d.50,%s,DE,true,2026-09-06 %02d:%02d:07+00,%s\n"
	if spreadsheet {
		header = strings.ReplaceAll(header, ",", ";")
		format = "06/09/2026;ORD-%010d;%d;%d;%d;%d,%02d;%d.%03d,50;%s;DE;TRUE;06/09/2026 %d:%02d PM;%s\r\n"
	}
	text := []byte(header)
	for i := range rows {
		text = fmt.Appendf(text, format, i, random.IntN(1e7), random.IntN(1e5), random.IntN(20), random.IntN(500), random.IntN(100),
			1+random.IntN(9), random.IntN(1000), []string{"new", "shipped", "cancelled"}[random.IntN(3)], 1+random.IntN(12), random.IntN(60),
			[]string{"", "leave it at the front door", `"ring twice, then wait"`, "a gift for a friend"}[random.IntN(4)])
	}
	return string(text)
}

// BenchmarkRead reads 200,000 rows of 12 columns on one worker.
func BenchmarkRead(b *testing.B) {
	const rows = 200_000
	bench := newBench(b)
	spec, clean := bench.spec(b, orderColumns), orders(rows, false)
	var parts []string
	for range 1000 {
		parts = append(parts, orders(rows/1000, false))
	}
	quoted := strings.NewReplacer(`"`, "", ", ", " ", ",", `","`, "\n", "\"\n\"").Replace(clean)
	for _, c := range []struct {
		name  string
		texts []string
	}{
		{"clean", []string{clean}},
		{"quoted", []string{`"` + strings.TrimSuffix(quoted, `"`)}},
		{"spreadsheet", []string{orders(rows, true)}},
		{"gzip", []string{gzipped(clean)}},
		{"1000 files", parts},
	} {
		b.Run(c.name, func(b *testing.B) {
			job, _ := bench.job(b.Context(), spec, filesOf(c.texts...))
			job.Workers, job.Sink = 1, discard{}
			b.SetBytes(int64(len(clean)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := formats.Read(b.Context(), job); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
