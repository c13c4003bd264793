package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"warehouse-loader/formats"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// fileSet is the files of a load.
type fileSet struct {
	location string
	own      []source.File
	// later are the files of the later days that an upsert replays.
	later []source.File
	// logged are own as the run log has them.
	logged []runlog.File
	// columns are those that the files supply.
	columns []string
}

func (f *fileSet) all() []source.File { return slices.Concat(f.own, f.later) }

func (f *fileSet) address(file int) string {
	if file < len(f.own) {
		return f.own[file].Address
	}
	return f.later[file-len(f.own)].Address
}

func (l *load) findFiles(ctx context.Context) error {
	files := &fileSet{location: source.Expand(cmp.Or(l.Location, l.Source), l.Day)}
	var err error
	if l.Listing != nil {
		files.own, err = l.Listing.Files, l.Listing.Err
	} else {
		files.own, err = source.List(ctx, files.location, l.Ready)
	}
	if errors.Is(err, source.ErrNoFiles) {
		return fault.Refusef("%v; if the day has none on purpose, say so with loader skip", err)
	}
	if err != nil {
		return err
	}
	for _, file := range files.own {
		files.logged = append(files.logged, runlog.File{Address: runlog.Storable(file.Address), Size: file.Size})
		l.run.Bytes += file.Size
	}
	if l.files = files; l.replay {
		return l.findLaterFiles(ctx)
	}
	return nil
}

// sumFiles works out the checksums.
func (l *load) sumFiles(ctx context.Context) error {
	for i, file := range l.files.own {
		sum, err := file.Checksum(ctx)
		if err != nil {
			return err
		}
		l.files.logged[i].Checksum = &sum
	}
	return nil
}

func (l *load) planner() planner {
	return planner{site: l.site, settings: l.Table, day: l.Day, earlier: l.history.Earlier}
}

func (l *load) spec() formats.Spec {
	spec := formats.Spec{Columns: l.planner().candidates(), Rename: l.Columns, CSV: l.CSV, Zone: l.Zone, Day: l.Day}
	if l.oneDay() {
		spec.DayColumn = l.calendar.Column.Name
	}
	return spec
}

// planFiles plans the rows from the header of the first file, or of all once they have been seen to differ.
func (l *load) planFiles(ctx context.Context) error {
	p := l.planner()
	if err := p.checkSettings(); err != nil {
		return err
	}
	headers, err := l.readHeaders(ctx)
	if err != nil {
		return err
	}
	var supplied, partial []string
	for _, name := range table.Names(p.candidates()) {
		has := func(h fileHeader) bool { return slices.Contains(h.Supplied, name) }
		switch {
		case !slices.ContainsFunc(headers, func(h fileHeader) bool { return !has(h) }):
			supplied = append(supplied, name)
		case slices.ContainsFunc(headers, has):
			partial = append(partial, name)
		}
	}
	if len(headers) > 0 {
		l.files.columns = slices.Concat(supplied, partial)
	}
	l.plan, err = p.plan(supplied, partial)
	if absent, ok := errors.AsType[absentError](err); ok {
		if at := slices.IndexFunc(headers, func(h fileHeader) bool { return !slices.Contains(h.Supplied, absent.column) }); at >= 0 {
			return fmt.Errorf("%s: %w%s", headers[at].address, err, unknownColumns(headers[at].Extra))
		}
	}
	if err != nil {
		return err
	}
	return l.planDefaults(ctx)
}

func unknownColumns(extra []string) string {
	if len(extra) == 0 {
		return ""
	}
	return " (the file has " + columnsPhrase(extra) + ", which the table lacks)"
}

type fileHeader struct {
	formats.Header
	address string
}

// readHeaders passes over files that are empty.
func (l *load) readHeaders(ctx context.Context) ([]fileHeader, error) {
	files, spec := l.files.all(), l.spec()
	headers := make([]fileHeader, len(files))
	match := func(ctx context.Context, i int) error {
		header, err := formats.Match(ctx, files[i], spec)
		if errors.Is(err, formats.ErrEmpty) {
			return nil
		}
		headers[i] = fileHeader{Header: header, address: files[i].Address}
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range files {
		if l.allHeaders {
			group.Go(func() error { return match(ctx, i) })
		} else if err := match(ctx, i); err != nil || headers[i].address != "" {
			return headers[i : i+1], err
		}
	}
	err := group.Wait()
	return slices.DeleteFunc(headers, func(h fileHeader) bool { return h.address == "" }), err
}

// planDefaults finds what a column that only some files have takes in the new rows of the others.
func (l *load) planDefaults(ctx context.Context) error {
	for i, field := range l.fields {
		if string(field.Fill) != pgcopy.Absent {
			continue
		}
		value, column := []byte(pgcopy.Null), field.Column
		if column.Default != "" {
			varies := column.Sequence != ""
			if !varies {
				query := fmt.Sprintf("select (%s)::text is distinct from (%[1]s)::text", column.Default)
				if err := l.session.QueryRow(ctx, query).Scan(&varies); err != nil {
					return err
				}
			}
			if varies {
				return fault.Refusef("only some of the files have the column %s, whose default differs from row to row: give it in all of them, or in none", column.Name)
			}
			var err error
			if value, err = partition.Evaluate(ctx, l.session.Conn(), l.shape.Zone, column, column.Default); err != nil {
				return err
			}
		}
		if len(l.shape.Key) == 0 {
			l.fields[i].Fill = value
			continue
		}
		if l.layout.Defaults == nil {
			l.layout.Defaults = make([][]byte, len(l.fields))
		}
		l.layout.Defaults[i] = value
	}
	return nil
}

// mostWarnings keeps a thousand files from each adding their own.
const mostWarnings = 20

// readFiles decodes the files into the intake.
func (l *load) readFiles(ctx context.Context) error {
	summed := make(chan error, 1)
	go func() { summed <- l.sumFiles(ctx) }()
	summaries, err := formats.Read(ctx, formats.Job{
		Files: l.files.all(), Spec: l.spec(), Fields: l.fields, Workers: len(l.intake.workers), Sink: l.intake,
		PageMemory: l.share(len(l.loads)) / 8, InOrder: l.stream.possible,
		Converter: pgcopy.NewConverter(db.Dedicated(l.Pool), l.Zone),
		Progress:  func(bytes int64) { l.clock.advance(bytes, 0) },
	})
	if sumErr := <-summed; err == nil {
		err = sumErr
	}
	if errors.Is(err, formats.ErrColumnsDiffer) && !l.allHeaders {
		l.allHeaders = true
		return errAgain
	}
	if err != nil {
		return err
	}
	var extra []string
	for i, summary := range summaries[:len(l.files.own)] {
		l.files.logged[i].Rows = &summary.Rows
		l.run.RowsRead += summary.Rows
		l.rejects.byRow[i] = summary.ByRow
		extra = append(extra, summary.Extra...)
		if len(l.warnings) < mostWarnings {
			l.warnings = append(l.warnings, summary.Warnings...)
		}
	}
	return l.leaveOut(extra)
}

// leaveOut deals with the files' columns that the table lacks. One that the table works out itself is no news.
func (l *load) leaveOut(extra []string) error {
	slices.Sort(extra)
	extra = slices.DeleteFunc(slices.Compact(extra), func(name string) bool {
		return slices.ContainsFunc(l.table.Columns, func(c table.Column) bool { return strings.EqualFold(c.Name, name) })
	})
	switch {
	case len(extra) > 0 && l.Strict:
		return fault.Refusef("%s lacks %s of the input, and strict is on: change the table, or map the name with columns:", l.Label, columnsPhrase(extra))
	case len(extra) > 0:
		l.warn("left out %s, which the table lacks", columnsPhrase(extra))
	}
	return nil
}
