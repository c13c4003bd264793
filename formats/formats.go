// Package formats turns CSV and Parquet files into rows of a table's own types.
package formats

import (
	"errors"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
)

// ErrColumnsDiffer says that a file supplies a column that is not among the
// fields, or lacks one that has no Fill.
var ErrColumnsDiffer = errors.New("the files do not all have the same columns")

// ErrEmpty says that a file has no bytes, or only blank lines.
var ErrEmpty = errors.New("the file is empty")

// Spec says what the files are read for.
type Spec struct {
	// Columns are those that a file may supply, in the table's order.
	Columns []table.Column
	// Rename maps a file's column name to the table's.
	Rename map[string]string
	CSV    config.CSV
	// Zone is that of times written without one.
	Zone *time.Location
	// DayColumn, if any, is expected to give Day, which settles day or month first.
	DayColumn string
	Day       day.Day
}

// Header is how one file's columns meet the table's.
type Header struct {
	// Supplied are the table's columns that the file or its folders give, in the table's order.
	Supplied []string
	// Extra are the file's named columns that the table lacks.
	Extra []string
}

// Field is one field of the rows to produce.
type Field struct {
	Column table.Column
	// Key says that the column is part of the key.
	Key bool
	// Fill is the field for rows of a file that lacks the column.
	Fill []byte
}

// BadRow is a row that cannot be loaded.
type BadRow = pgcopy.BadRow

// Sink takes the rows. Each worker calls it from its own goroutine, and reuses
// what it passed once the call returns. An error ends the read.
type Sink interface {
	Rows(worker, file int, batch *pgcopy.Batch) error
	Bad(worker, file int, row BadRow) error
	// Restart drops all that was given so far, because the read begins again.
	// No other call is under way.
	Restart() error
}

// Job is one read of a day's files.
type Job struct {
	Files []source.File
	Spec  Spec
	// Fields are those of every row, in order.
	Fields []Field
	// Workers is how many goroutines make rows; the Sink sees them numbered from 0.
	Workers int
	// PageMemory, if set, bounds the memory of Parquet pages.
	PageMemory int64
	Converter  *pgcopy.Converter
	Sink       Sink
	// InOrder, if set, says whether the Sink wants a file's next batch only after those before it.
	InOrder func() bool
	// Progress, if set, is told of stored bytes as they are consumed, one call
	// at a time. A negative count takes back bytes that will be read again.
	Progress func(bytes int64)
}

// Summary describes one file that has been read.
type Summary struct {
	Header
	// Rows counts good and bad rows, and not blank ones.
	Rows int64
	// ByRow says that positions count rows, not lines.
	ByRow bool
	// Warnings never quote a cell value.
	Warnings []string
}
