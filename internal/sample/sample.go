// Package sample works out a table and its config from one day's files.
package sample

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"warehouse-loader/formats"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/source"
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

// adopt reads the sample as a config does, but for the options that it was given.
func (s *Sample) adopt(ctx context.Context, options config.CSV) error {
	options.Delimiter, options.Encoding = cmp.Or(s.csv.Delimiter, options.Delimiter), cmp.Or(s.csv.Encoding, options.Encoding)
	options.DateOrder, options.Decimal = cmp.Or(s.csv.DateOrder, options.DateOrder), cmp.Or(s.csv.Decimal, options.Decimal)
	if options.NoHeader = s.csv.NoHeader || options.NoHeader; reflect.DeepEqual(options, s.csv) {
		return nil
	}
	s.csv = options
	return s.describe(ctx)
}

// merge adds a column, or widens it to take the values of one more file.
func (s *Sample) merge(seen formats.Described) {
	at := slices.IndexFunc(s.Columns, func(c Column) bool { return c.Written == seen.Name })
	if at < 0 {
		s.Columns = append(s.Columns, Column{Described: seen, Written: seen.Name})
		return
	}
	column := &s.Columns[at]
	if column.Blank {
		seen.Sampled, column.Described = column.Sampled, seen
	}
	column.Sampled, column.Cut = column.Sampled || seen.Sampled, column.Cut || seen.Cut
	switch types := min(column.Type, seen.Type) + " " + max(column.Type, seen.Type); {
	case column.Type == seen.Type, seen.Blank:
	case types == "bigint numeric", types == "bigint integer", types == "integer numeric":
		column.Type = "numeric"
	case types == "date timestamp":
		column.Type = "timestamp"
	case column.Type != "text":
		column.Type, column.Needs = "text", seen.Needs
	}
}

// find returns the column that a person means by name, or nil.
func (s *Sample) find(name string) *Column {
	for _, matches := range []func(Column) bool{
		func(c Column) bool { return c.Written == name },
		func(c Column) bool { return c.Name == name },
		func(c Column) bool { return formats.Fold(c.Name) == formats.Fold(name) },
	} {
		if at := slices.IndexFunc(s.Columns, matches); at >= 0 {
			return &s.Columns[at]
		}
	}
	return nil
}

func (s *Sample) findAll(names []string) (columns []*Column) {
	for _, name := range names {
		columns = append(columns, s.find(name))
	}
	return columns
}
