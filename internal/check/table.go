package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/formats"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/human"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
	"warehouse-loader/loader"
	"warehouse-loader/partition"
)

// checkTable looks at yesterday's load. Without a session it looks only at the source.
func checkTable(ctx context.Context, r *report, s *session, t config.Table) {
	yesterday := day.Of(time.Now().In(t.Zone)) - 1
	var forecast *loader.Forecast
	if s != nil {
		forecast = s.foresee(ctx, r, t, yesterday)
	}
	if !source.HasDate(t.Source) {
		r.add(Note, "put {date}, or {yyyy}, {mm} and {dd}, in its source:", "loader run and loader serve refuse a source that is the same for every day")
	}
	files, d := findFiles(ctx, r, t, yesterday)
	if forecast == nil {
		return
	}
	// The day settles how the file's dates are read.
	if files != nil && d != yesterday {
		if then, err := loader.Foresee(ctx, s, t, d); err == nil {
			forecast = &then
		}
	}
	checkHeader(ctx, r, *forecast, files)
}

// foresee returns nil if no load of the table could begin.
func (s *session) foresee(ctx context.Context, r *report, t config.Table, d day.Day) *loader.Forecast {
	f, err := loader.Foresee(ctx, s, t, d)
	switch {
	case errors.Is(err, table.ErrNotFound):
		r.add(Problem, fmt.Sprintf("correct name:, or create the table: loader init FILE --table %s --partition-by C --apply", human.ShellWord(t.Name)),
			"the database has no such table")
		return nil
	case db.Is(err, db.NoPrivilege) && f.Table == nil:
		var schema string
		if s.QueryRow(ctx, "select quote_ident((parse_ident($1))[1])", t.Name).Scan(&schema) == nil {
			r.add(Problem, s.grant("USAGE", "SCHEMA "+schema), "the role cannot look into the schema %s; check again after that", schema)
			return nil
		}
	case err == nil:
		if partner := s.unswappedPartner(ctx, t); f.Mode == config.Swap && partner != "" {
			f.Mode, f.Obstacle = config.Patch, partner+", of the same group, is not swapped"
		}
		s.explainMode(r, f)
	}
	if f.Table != nil {
		r.fail(s.checkPrivileges(ctx, r, t, f))
	}
	if err != nil {
		if !db.Is(err, db.NoPrivilege) || !r.hasProblem() {
			r.fail(err)
		}
		return nil
	}
	if f.Place != nil && f.Place.NeedsPartition() && !s.subscribersReady {
		r.fail(partition.RefuseIfPublished([]*partition.Place{f.Place}))
	}
	for _, check := range t.Checks {
		if err := s.parseCheck(ctx, f.Table, check); err != nil {
			r.add(Problem, "correct its query under checks:", "check %q cannot run: %v", check.Name, err)
		}
	}
	return &f
}

func (s *session) explainMode(r *report, f loader.Forecast) {
	switch {
	case f.Obstacle != "" && !f.Table.Owned:
		r.add(Note, s.joinOwner(f.Table), "mode patch instead of swap, because %s", f.Obstacle)
	case f.Obstacle != "":
		r.add(Note, "", "mode patch instead of swap, because %s", f.Obstacle)
	case f.Mode == config.Swap:
		r.add(OK, "", "mode swap, because each day of %s has a partition of its own and nothing stands in the way", f.DayColumn)
	default:
		r.add(OK, "", "mode %s, because the config says so", f.Mode)
	}
}

// unswappedPartner returns a table of the same group that is not swapped, if there is one.
func (s *session) unswappedPartner(ctx context.Context, t config.Table) string {
	for _, other := range s.tables {
		if t.Group == "" || other.Group != t.Group || other.Name == t.Name {
			continue
		}
		if f, err := loader.Foresee(ctx, s, other, day.Of(time.Now().In(t.Zone))-1); err == nil && f.Mode != config.Swap {
			return other.Name
		}
	}
	return ""
}

// parseCheck has the server parse a check's query, without running it.
func (s *session) parseCheck(ctx context.Context, t *table.Table, check config.Check) error {
	rows := "(select * from " + t.SQL() + ")"
	return s.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		_, err := conn.Conn().PgConn().Prepare(ctx, "", loader.CheckQuery(check, rows, rows), nil)
		return err
	})
}

// findFiles returns the files of the latest day in the past week that has any.
func findFiles(ctx context.Context, r *report, t config.Table, yesterday day.Day) ([]source.File, day.Day) {
	const furthest = 7
	if source.Absolute(t.Source) == "-" {
		return nil, 0
	}
	for d := yesterday; d >= yesterday-furthest; d-- {
		location := source.Expand(t.Source, d)
		files, err := source.List(ctx, location, t.Ready)
		switch {
		case err == nil:
			var size int64
			for _, file := range files {
				size += file.Size
			}
			r.add(OK, "", "%s, %s, at %s", human.Plural(len(files), "file"), human.Bytes(size), source.Absolute(location))
			checkMarker(ctx, r, t.Ready, location)
			return files, d
		case !errors.Is(err, source.ErrNoFiles):
			r.add(Problem, "correct source:, or this user's access to it", "%v", err)
			return nil, 0
		case d == yesterday:
			r.add(Note, "", "the files of %s have not arrived at %s", d, source.Absolute(location))
		}
	}
	return nil, 0
}

func checkMarker(ctx context.Context, r *report, marker, location string) {
	if marker == "" {
		return
	}
	ready, err := source.Ready(ctx, location, marker)
	if r.fail(err); err == nil && !ready {
		r.add(Note, "", "a scheduled load waits until %s is beside them", marker)
	}
}

// checkHeader tries the first file that is not empty, and says what the key is.
func checkHeader(ctx context.Context, r *report, f loader.Forecast, files []source.File) {
	for _, file := range files {
		key, warnings, err := f.Glance(ctx, file)
		if errors.Is(err, formats.ErrEmpty) {
			continue
		}
		if r.fail(err); err != nil {
			return
		}
		for _, warning := range warnings {
			r.add(Note, "", "a load would warn: %s", warning)
		}
		f.Key = key
		break
	}
	if len(f.Key) == 0 {
		r.add(Note, "add a unique index, or name the columns in key:", "there is no key, so duplicates stay, and a changed row counts as one deleted and one inserted")
		return
	}
	r.add(OK, "", "the key is (%s)", strings.Join(f.Key, ", "))
}
