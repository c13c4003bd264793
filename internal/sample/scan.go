package sample

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"warehouse-loader/formats"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// dayTypes are the types, as Describe names them, that can hold a day.
var dayTypes = map[string]table.Type{
	"date":        {OID: pgtype.DateOID, Name: "date", Category: "D"},
	"timestamp":   {OID: pgtype.TimestampOID, Name: "timestamp", Category: "D"},
	"timestamptz": {OID: pgtype.TimestamptzOID, Name: "timestamptz", Category: "D"},
	"integer":     {OID: pgtype.Int4OID, Name: "int4", Category: "N"},
	"bigint":      {OID: pgtype.Int8OID, Name: "int8", Category: "N"},
}

const badRow = "the sample has a row that no table would take"

// scan reads all of the sample, and refuses a row that a load would. The columns in key need a value, and so does by,
// which may be nil. It returns by's first and last day.
func (s *Sample) scan(ctx context.Context, by *Column, key []*Column, zone *time.Location) (first, last day.Day, err error) {
	sink := &scanner{causes: map[string]string{}}
	var columns []table.Column
	for i := range s.Columns {
		column := &s.Columns[i]
		read := table.Column{Name: column.Written, Type: table.Type{OID: pgtype.TextOID, Name: "text", Category: "S"}}
		switch {
		case by != nil && by.Written == column.Written:
			read.Type, read.NotNull = dayTypes[by.Type], true
			sink.calendar = partition.NewCalendar(&read, zone)
			sink.causes[read.Name] = fmt.Sprintf("every row needs a day in %q: mend the sample, or partition by a new column, such as load_day", read.Name)
			columns = slices.Insert(columns, 0, read)
			continue
		case column.Type == "bytea":
			read.Type = table.Type{OID: pgtype.ByteaOID, Name: "bytea", Category: "U"}
		}
		if read.NotNull = slices.Contains(key, column); read.NotNull {
			sink.causes[read.Name] = fmt.Sprintf("every row needs a value in %q: mend the sample, or choose another --key", read.Name)
		}
		columns = append(columns, read)
	}
	err = s.read(ctx, sink, zone, columns)
	return sink.first, sink.last, err
}

func (s *Sample) read(ctx context.Context, sink *scanner, zone *time.Location, columns []table.Column) error {
	// No server is at hand to judge an unusual value.
	noServer := func(context.Context) (*pgx.Conn, func(), error) { return nil, nil, fault.Refusef(badRow) }
	job := formats.Job{Files: s.files, Spec: formats.Spec{CSV: s.csv, Zone: zone}, Workers: min(runtime.GOMAXPROCS(0), 4), Converter: pgcopy.NewConverter(noServer, zone), Sink: sink}
	for _, column := range columns {
		column.Type.Typmod, column.Type.Binary, column.Type.SQL = -1, true, column.Type.Name
		job.Spec.Columns, job.Fields = append(job.Spec.Columns, column), append(job.Fields, formats.Field{Column: column})
	}
	_ = sink.Restart()
	summaries, err := formats.Read(ctx, job)
	if errors.Is(err, formats.ErrColumnsDiffer) {
		return fault.Refusef("%s: %v; give files that do", s.Location, err)
	}
	if err == nil && !slices.ContainsFunc(summaries, func(file formats.Summary) bool { return file.Rows > 0 }) {
		return fault.Refusef("%s has no rows: give a sample that has some", s.Location)
	}
	return err
}

// scanner is a Sink that stops at a bad row. With a calendar, it notes the range of the first column's days.
type scanner struct {
	calendar *partition.Calendar
	// causes say what a bad value means in each column that needs one.
	causes map[string]string

	mutex       sync.Mutex
	first, last day.Day
}

func (s *scanner) Rows(_, _ int, batch *pgcopy.Batch) error {
	if s.calendar == nil {
		return nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for row := range batch.Ends {
		field, _ := pgcopy.Cut(batch.Row(row))
		value, _ := pgcopy.ReadInt(field)
		d, ok := s.calendar.DayOf(value)
		if !ok {
			return fault.Refusef("%s", s.causes[s.calendar.Column.Name])
		}
		s.first, s.last = min(s.first, d), max(s.last, d)
	}
	return nil
}

func (s *scanner) Bad(_, _ int, row formats.BadRow) error {
	return &fault.Refusal{Cause: cmp.Or(s.causes[row.Rejects[0].Column], badRow), Rejects: slices.Clone(row.Rejects)}
}

func (s *scanner) Restart() error {
	s.first, s.last = math.MaxInt32, math.MinInt32
	return nil
}
