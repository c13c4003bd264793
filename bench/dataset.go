package main

import (
	"fmt"
	"strings"

	"warehouse-loader/internal/day"
)

// dataset is the seeded content of the files of the days from one through lastDay.
type dataset struct {
	shape shape
	seed  int
	from  day.Day
	rows  int
	// stride spreads the rows' keys over a larger table.
	stride int
	// changed is the percentage of rows that differ from the first version.
	changed int
}

func (d dataset) days() (days []day.Day) {
	for each := d.from; each <= lastDay; each++ {
		days = append(days, each)
	}
	return days
}

// query returns a day's rows, with their keys in shuffled order.
func (d dataset) query(on day.Day) string {
	var values []string
	for i, c := range d.shape.allColumns() {
		random := fmt.Sprintf("(hashint8extended(k, %d) & 9223372036854775807)", d.seed*1000+i)
		values = append(values, fmt.Sprintf("(%s)::%s as %s", strings.ReplaceAll(c.value, "#", random), c.sqlType, c.name))
	}
	number := "n"
	if d.shape.repeated {
		number = "(n + 1) / 2"
	}
	return fmt.Sprintf(`select %s from (
		select %s * %d as k, (%[2]s %% 100 < %[4]d)::int as c, date '%s' as d
		from (select generate_series(1, %d::bigint) n) series order by hashint8extended(n, %d), n offset 0) shuffled`,
		strings.Join(values, ", "), number, d.stride, d.changed, on, d.rows, -d.seed)
}

func (d dataset) copyCSV(on day.Day) string {
	if d.shape.packaging != spreadsheet {
		return fmt.Sprintf("copy (%s) to stdout (format csv, header)", d.query(on))
	}
	spelled := each(d.shape.allColumns(), func(c column) string {
		spelling := "%s"
		switch {
		case c.sqlType == "date":
			spelling = "to_char(%s, 'DD.MM.YYYY')"
		case c.sqlType == "timestamptz":
			spelling = "to_char(%s, 'DD.MM.YYYY HH24:MI:SS')"
		case c.sqlType == "boolean":
			spelling = "upper(%s::text)"
		case c.sqlType == "double precision" || strings.HasPrefix(c.sqlType, "numeric"):
			spelling = "replace(%s::text, '.', ',')"
		}
		return fmt.Sprintf(spelling, c.name) + " as " + c.name
	})
	return fmt.Sprintf("copy (select %s from (%s) clean) to stdout (format csv, header, delimiter ';')", spelled, d.query(on))
}

// copySorted gives the rows as the server takes them fastest: binary, in key order, each once.
func (d dataset) copySorted(on day.Day) string {
	if d.shape.key == "" {
		return fmt.Sprintf("copy (%s) to stdout (format binary)", d.query(on))
	}
	return fmt.Sprintf("copy (select distinct on (%s) * from (%s) shuffled order by %[1]s) to stdout (format binary)", d.shape.key, d.query(on))
}

// each joins a text for every column with commas.
func each(columns []column, text func(column) string) string {
	texts := make([]string, len(columns))
	for i, c := range columns {
		texts[i] = text(c)
	}
	return strings.Join(texts, ", ")
}
