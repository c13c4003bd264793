package pgcopy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"warehouse-loader/internal/pgcopy"
)

func TestBuilderPartsGoodRowsFromBad(t *testing.T) {
	s := newServer(t, "UTC")
	b := pgcopy.NewBuilder(s.columns("id int not null, span int4range, net cidr"), s.zone, s.converter)
	for range 2 { // the second round shows that Reset leaves nothing behind
		for line, row := range []string{"1 [1,2] 10/8", "2 [9,1] 11/8", "- [3,4] nonsense", "x - -", "6 NA -", "7 - -"} {
			for column, text := range strings.Fields(row) {
				switch text {
				case "-":
					b.Field(column, []byte(pgcopy.Null))
				case "NA":
					b.DeferOrNull(column, []byte(text))
				default:
					b.Text(column, []byte(text))
				}
			}
			b.EndRow(int64(line + 1))
		}
		good, bad, err := b.Finish(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		want := s.rows(`values (1, '[1,2]'::int4range, '10/8'::cidr), (6, null, null), (7, null, null)`)
		if !slices.Equal(good.Lines, []int64{1, 5, 6}) || string(good.Data) != strings.Join(want, "") {
			t.Errorf("good rows: lines %v, %q", good.Lines, good.Data)
		}
		var rows, rejects []string
		for _, row := range bad {
			rows = append(rows, string(row.Row))
			for _, reject := range row.Rejects {
				rejects = append(rejects, fmt.Sprint(reject.Line, " ", reject.Column, " ", reject.Value))
			}
		}
		if !slices.Equal(rows, s.rows(`values (2, null::int4range, '11/8'::cidr), (null, '[3,4]', null), (null, null, null)`)) {
			t.Errorf("bad rows: %q", rows)
		}
		if !slices.Equal(rejects, []string{"2 span [9,1]", "3 id ", "3 net nonsense", "4 id x"}) {
			t.Errorf("rejects: %q", rejects)
		}
		b.Reset()
	}
}

func TestConverterLeavesTheSessionAsItWas(t *testing.T) {
	s := newServer(t, "Asia/Tokyo")
	s.built(s.columns("v tstzrange"), []string{"[2026-01-01,)", "[2026-01-32,)"})
	if conn := s.conn.PgConn(); conn.ParameterStatus("TimeZone") != "UTC" || conn.TxStatus() != 'I' {
		t.Errorf("zone %s, transaction status %c", conn.ParameterStatus("TimeZone"), conn.TxStatus())
	}
}
