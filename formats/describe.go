package formats

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"warehouse-loader/formats/spelling"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
)

// describeTime is how long Describe reads before it goes by what it has seen.
const describeTime = 4 * time.Second

// Described is one column of a file that has no table yet.
type Described struct {
	// Name is as written, or column_1 and so on in a file without a header.
	Name string
	// Type is SQL for a type that takes every value as it is, unless Cut is set.
	Type string
	// Cut says that some time has digits beyond the microsecond, which only text would keep.
	Cut bool
	// Blank says that the column has no value, so that any type would do.
	Blank bool
	// Days has the day, in UTC, of a column of dates, timestamps (in Parquet, without a zone) or yyyymmdd numbers that
	// all fall on one. It has two if they differ by whether day or month comes first.
	Days []day.Day
	// Needs names the option, csv.date_order or csv.decimal, without which the column has to be text.
	Needs string
	// Folder says that the column comes from a name=value folder.
	Folder bool
	// Sampled says that the file was too long for all of it to be seen.
	Sampled bool
}

// Describe proposes a table for a file: its named columns in order, then those of its folders.
func Describe(ctx context.Context, file source.File, options config.CSV) ([]Described, error) {
	in, err := newOpening(file, &Spec{CSV: options}).open(ctx)
	if err != nil {
		return nil, err
	}
	defer in.close()
	columns, err := in.describe(ctx)
	if err != nil {
		return nil, err
	}
	for _, folder := range file.Folders {
		if slices.ContainsFunc(columns, func(c Described) bool { return Fold(c.Name) == Fold(folder.Name) }) {
			continue
		}
		// A folder's value takes no local spelling.
		p := newProfile(0)
		if p.see([]byte(folder.Value)); folder.Null || p.respelled {
			p.possible = 0
		}
		column := p.describe(p.facts.Settled())
		column.Name, column.Folder, column.Blank = folder.Name, true, folder.Null
		columns = append(columns, column)
	}
	return columns, nil
}

var errSeenEnough = errors.New("seen enough")

func (in *csvInput) describe(ctx context.Context) ([]Described, error) {
	options := in.spec.CSV
	options.Delimiter = string(rune(in.dialect.Separator))
	return describeValues(ctx, in.file, options, in.columns)
}

// describeValues reads the named columns into a table of text, so that it sees the values that a load would.
func describeValues(ctx context.Context, file source.File, options config.CSV, names []string) ([]Described, error) {
	file.Folders = nil
	job := Job{Files: []source.File{file}, Spec: Spec{CSV: options}}
	for _, name := range names {
		if name = strings.TrimSpace(name); name != "" {
			column := table.Column{Name: name, Type: baseType(pgtype.TextOID)}
			job.Spec.Columns, job.Fields = append(job.Spec.Columns, column), append(job.Fields, Field{Column: column})
		}
	}
	sink := &profiler{options: options, columns: len(job.Fields), deadline: time.Now().Add(describeTime)}
	_ = sink.Restart()
	job.Sink = sink
	_, err := Read(ctx, job)
	if err != nil && !errors.Is(err, errSeenEnough) {
		return nil, err
	}
	columns, known := make([]Described, len(job.Fields)), sink.settle()
	for i, p := range sink.profiles {
		columns[i] = p.describe(known)
		columns[i].Name, columns[i].Sampled = job.Fields[i].Column.Name, err != nil
	}
	return columns, nil
}

func baseType(oid uint32) table.Type { return table.Type{OID: oid, Typmod: -1} }

// profiler is the Sink of one worker that reads text.
type profiler struct {
	options  config.CSV
	columns  int
	deadline time.Time
	profiles []*profile
}

func (s *profiler) Rows(_, _ int, batch *pgcopy.Batch) error {
	var fields [][]byte
	for row := range batch.Ends {
		fields = pgcopy.Split(fields[:0], batch.Row(row))
		for i, p := range s.profiles {
			p.consider(fields[i][4:], s.options.Nulls)
		}
	}
	if time.Now().After(s.deadline) {
		return errSeenEnough
	}
	return nil
}

// Bad leaves it to the load to report a row that no table would take.
func (s *profiler) Bad(int, int, BadRow) error { return nil }

func (s *profiler) Restart() error {
	s.profiles = make([]*profile, s.columns)
	for i := range s.profiles {
		s.profiles[i] = newProfile(fixedFacts(s.options))
		s.profiles[i].commaLists = s.options.Delimiter == "," && s.options.Decimal == ""
	}
	return nil
}

// settle returns what holds for the file. Where its columns disagree, it has both of a pair.
func (s *profiler) settle() (known spelling.Facts) {
	known = fixedFacts(s.options)
	for _, p := range s.profiles {
		known |= p.shown()
	}
	return known
}
