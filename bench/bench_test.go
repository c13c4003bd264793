package main

import (
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestTheLoaderAndPsqlAgree(t *testing.T) {
	var table strings.Builder
	err := run(t.Context(), options{
		cases: "first,patch,commands,run-log", shapes: "orders", contenders: "*,-pgloader,-timescale*",
		rows: 500, days: 1, repeats: 1, cache: t.TempDir(), database: pgtest.NewDatabase(t),
	}, &table)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"| first | orders | 500 | server-floor |", "| patch | orders | 500 | loader-parquet |", "| orders | 500 | parquet |", "| loader status |"} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("no %q in\n%s", want, table.String())
		}
	}
}

func TestAWrongResultGetsNoTime(t *testing.T) {
	right := outcome{counts{Inserted: 2}, "2 rows, hash 1"}
	for _, wrong := range []outcome{{counts{Updated: 2}, right.rows}, {right.counts, "2 rows, hash 2"}} {
		lines, err := report(job{}, []*entry{
			{contender: loaderCSV, times: []time.Duration{9 * time.Second, time.Second, 2 * time.Second}, outcome: right},
			{contender: loaderParquet, times: []time.Duration{time.Second}, outcome: wrong},
			{contender: psqlFreeze, times: []time.Duration{6 * time.Second}, outcome: right},
			{contender: floor, times: []time.Duration{time.Second}, outcome: right},
		})
		if err == nil || !strings.Contains(lines, "loader-parquet | failed") || !strings.Contains(lines, "loader-csv | 2.000 | 1.00–9.00 | 3.00 |") {
			t.Errorf("got %v and\n%s", err, lines)
		}
	}
}
