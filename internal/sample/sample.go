// Package sample works out a table and its config from one day's files.
package sample

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"warehouse-loader/formats"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// Column is a column of the files, with the name and type that a new table gives it.
type Column struct {
	formats.Described
	// Written is the name in the files; it is empty for a column that they lack.
	Written string
}

// Sample is one day's files.
type Sample struct {
	// Location is absolute, and free of credentials.
	Location string
	Columns  []Column

	files   []source.File
	csv     config.CSV
	renames map[string]string
}

// Read describes the files at a path, folder, glob or URL.
func Read(ctx context.Context, location string, options config.CSV) (*Sample, error) {
	s := &Sample{Location: source.Absolute(location), csv: options}
	if s.Location == "-" {
		return nil, fault.Usagef("a sample is read more than once, so it cannot be standard input: give a file")
	}
	var err error
	if s.files, err = source.List(ctx, location); errors.Is(err, source.ErrNoFiles) {
		return nil, fault.Usagef("%v", err)
	}
	if err != nil {
		return nil, err
	}
	return s, s.describe(ctx)
}

func (s *Sample) describe(ctx context.Context) error {
	const patience = 10 * time.Second
	s.Columns = nil
	began := time.Now()
	for _, file := range s.files {
		columns, err := formats.Describe(ctx, file, s.csv)
		if err != nil && !errors.Is(err, formats.ErrEmpty) {
			return err
		}
		for _, column := range columns {
			s.merge(column)
		}
		if time.Since(began) > patience && file.Address != s.files[len(s.files)-1].Address && s.Columns != nil {
			s.Columns[0].Sampled = true
			break
		}
	}
	if len(s.Columns) == 0 {
		return fault.Refusef("%s is empty: give a sample with a header and some rows", s.Location)
	}
	s.renames = nameColumns(s.Columns)
	return nil
}

// merge adds a column, or widens it to take the values of one more file.
func (s *Sample) merge(seen formats.Described) {
	at := slices.IndexFunc(s.Columns, func(c Column) bool { return c.Written == seen.Name })
	if at < 0 {
		s.Columns = append(s.Columns, Column{Described: seen, Written: seen.Name})
		return
	}
	column := &s.Columns[at]
	column.Sampled = column.Sampled || seen.Sampled
	switch types := min(column.Type, seen.Type) + " " + max(column.Type, seen.Type); {
	case column.Type == seen.Type:
	case types == "bigint numeric", types == "bigint integer", types == "integer numeric":
		column.Type = "numeric"
	case types == "date timestamp":
		column.Type = "timestamp"
	default:
		column.Type = "text"
	}
}

// find returns the column that a person means by name, or nil.
func (s *Sample) find(name string) *Column {
	for _, matches := range []func(Column) bool{
		func(c Column) bool { return c.Written == name },
		func(c Column) bool { return c.Name == name },
		func(c Column) bool { return likeness(c.Name) == likeness(name) },
	} {
		if at := slices.IndexFunc(s.Columns, matches); at >= 0 {
			return &s.Columns[at]
		}
	}
	return nil
}

// dayTypes are the types, as Describe names them, that can hold a day.
var dayTypes = map[string]table.Type{
	"date":        {OID: pgtype.DateOID, Name: "date", Category: "D"},
	"timestamp":   {OID: pgtype.TimestampOID, Name: "timestamp", Category: "D"},
	"timestamptz": {OID: pgtype.TimestamptzOID, Name: "timestamptz", Category: "D"},
	"integer":     {OID: pgtype.Int4OID, Name: "int4", Category: "N"},
	"bigint":      {OID: pgtype.Int8OID, Name: "int8", Category: "N"},
}

// span reads all of a column that dayTypes knows, and returns its first and last day. It refuses a row without one.
func (s *Sample) span(ctx context.Context, column Column, zone *time.Location) (first, last day.Day, err error) {
	read := table.Column{Name: column.Written, Type: dayTypes[column.Type]}
	sink := &scanner{calendar: partition.NewCalendar(&read, zone)}
	err = s.scan(ctx, sink, zone, read, "every row needs a day in the partition column: mend the sample, or partition by a new column")
	if err == nil && sink.first > sink.last {
		err = fault.Refusef("%s has no rows: give a sample that has some", s.Location)
	}
	return sink.first, sink.last, err
}

// requireValues refuses a row that has none in a column of the key.
func (s *Sample) requireValues(ctx context.Context, column Column) error {
	read := table.Column{Name: column.Written, Type: table.Type{OID: pgtype.TextOID, Name: "text", Category: "S"}}
	return s.scan(ctx, &scanner{}, time.UTC, read, "every row needs a value in each column of the key: mend the sample, or choose another --key")
}

func (s *Sample) scan(ctx context.Context, sink *scanner, zone *time.Location, column table.Column, cause string) error {
	column.NotNull, column.Type.Typmod, column.Type.Binary, column.Type.SQL = true, -1, true, column.Type.Name
	sink.cause = fmt.Sprintf("column %q: %s", column.Name, cause)
	_ = sink.Restart()
	// No server is at hand to judge an unusual value.
	noServer := func(context.Context) (*pgx.Conn, func(), error) { return nil, nil, fault.Refusef("%s", sink.cause) }
	_, err := formats.Read(ctx, formats.Job{
		Files: s.files, Spec: formats.Spec{Columns: []table.Column{column}, CSV: s.csv, Zone: zone},
		Fields: []formats.Field{{Column: column}}, Workers: 1, Converter: pgcopy.NewConverter(noServer, zone), Sink: sink,
	})
	return err
}

// scanner is the Sink of one column. With a calendar, it notes the range of the days.
type scanner struct {
	calendar    *partition.Calendar
	cause       string
	first, last day.Day
}

func (s *scanner) Rows(_, _ int, batch *pgcopy.Batch) error {
	if s.calendar == nil {
		return nil
	}
	for row := range batch.Ends {
		field, _ := pgcopy.Cut(batch.Row(row))
		value := int64(int8(field[4]))
		for _, b := range field[5:] {
			value = value<<8 | int64(b)
		}
		d, ok := s.calendar.DayOf(value)
		if !ok {
			return fault.Refusef("%s", s.cause)
		}
		s.first, s.last = min(s.first, d), max(s.last, d)
	}
	return nil
}

func (s *scanner) Bad(_, _ int, row formats.BadRow) error {
	if row.Rejects[0].Column == "" {
		return &fault.Refusal{Cause: "the sample has a row that no table would take", Rejects: slices.Clone(row.Rejects)}
	}
	return &fault.Refusal{Cause: s.cause, Rejects: slices.Clone(row.Rejects)}
}

func (s *scanner) Restart() error {
	s.first, s.last = math.MaxInt32, math.MinInt32
	return nil
}
