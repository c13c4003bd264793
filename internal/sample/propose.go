package sample

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
)

// Request is what the user has said of the table.
type Request struct {
	Table       string
	PartitionBy string
	Key         []string
	Zone        *time.Location
	// Folder is that of the config, where a relative source starts.
	Folder string
}

// Proposal is a table and a config under which a sample loads.
type Proposal struct {
	// DDL is empty for a table that exists.
	DDL      string
	Settings config.Table
	// Day is the day as which the sample loads.
	Day   day.Day
	Notes []string
}

func (p *Proposal) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// NewTable proposes a table that takes every column of the sample.
func (s *Sample) NewTable(ctx context.Context, r Request) (*Proposal, error) {
	name, err := splitName(r.Table)
	if err != nil {
		return nil, err
	}
	if snakeCase(r.PartitionBy) == "" && s.find(r.PartitionBy) == nil {
		return nil, fault.Usagef("a new table needs --partition-by: one of the sample's columns (%s) or a new name, such as day", s.names())
	}
	p := &Proposal{Settings: config.NewTable(quoteAll(name, "."))}
	by, last, err := s.findDay(ctx, r, p)
	if err != nil {
		return nil, err
	}
	columns := s.Columns
	if by == nil {
		added := []Column{{Written: r.PartitionBy}}
		nameColumns(added)
		by = &added[0]
		by.Written, by.Type = "", "date"
		columns = append(added, columns...)
		p.note("the sample has no column %s, so the table gets one, which each load fills with its day", by.Name)
	}
	var key []string
	for _, wanted := range r.Key {
		column := s.find(wanted)
		switch {
		case column == nil && likeness(wanted) == likeness(by.Name):
			column = by
		case column == nil:
			return nil, fault.Usagef("--key: the sample has no column %q; it has %s", wanted, s.names())
		}
		if !slices.Contains(key, column.Name) {
			key = append(key, column.Name)
		}
	}
	if err := p.chooseMode(*by, key, last); err != nil {
		return nil, err
	}
	if key != nil && !slices.Contains(key, by.Name) {
		key = slices.Insert(key, 0, by.Name)
	}
	p.DDL, p.Settings.Columns = ddl(name, columns, by.Name, key), s.renames
	s.noteDoubts(p)
	s.finish(r, p)
	return p, nil
}

func (p *Proposal) chooseMode(by Column, key []string, last day.Day) error {
	switch {
	case last > p.Day && key == nil:
		return fault.Usagef("the sample has rows from %s to %s in %s, and a load is one day: give --key to upsert rows of any day, "+
			"--partition-by a new column, such as load_day, to keep each day's whole file, or --timezone if the days begin elsewhere", p.Day, last, by.Name)
	case last > p.Day:
		p.note("the sample has rows from %s to %s, so the mode is upsert: rows go to their own days, and none is deleted", p.Day, last)
		p.Settings.Mode, p.Day = config.Upsert, last
	case strings.HasPrefix(by.Type, "timestamp") && !slices.Contains(key, by.Name):
		// The primary key must hold the time, which is no part of what identifies a row.
		p.Settings.Key = key
	}
	return nil
}

// ExistingTable proposes the config for a table that exists.
func (s *Sample) ExistingTable(ctx context.Context, r Request, t *table.Table) (*Proposal, error) {
	p := &Proposal{Settings: config.NewTable(t.Label)}
	names := slices.Concat([]string{cmp.Or(r.PartitionBy, t.PartitionColumn)}, r.Key)
	for i, name := range names {
		at := slices.IndexFunc(t.Columns, func(c table.Column) bool { return likeness(c.Name) == likeness(name) })
		if name != "" && t.Column(name) == nil {
			if at < 0 {
				return nil, fault.Usagef("%s has no column %q; it has %s", t.Label, name, strings.Join(table.Names(t.Columns), ", "))
			}
			names[i] = t.Columns[at].Name
		}
	}
	if r.PartitionBy, p.Settings.Key = names[0], names[1:]; r.PartitionBy != t.PartitionColumn {
		p.Settings.DayColumn = r.PartitionBy
	}
	_, last, err := s.findDay(ctx, r, p)
	if err != nil {
		return nil, err
	}
	if r.PartitionBy == "" || last > p.Day {
		p.note("the sample's rows are not those of one day of the table, so the mode is upsert: none is deleted")
		p.Settings.Mode, p.Day = config.Upsert, last
	}
	p.Settings.Columns = map[string]string{}
	for from, to := range s.renames {
		if t.Column(to) != nil && t.Column(from) == nil {
			p.Settings.Columns[from] = to
		}
	}
	s.finish(r, p)
	return p, nil
}

// findDay sets the proposal's day, and returns the sample's partition column, if it has it, and last day.
func (s *Sample) findDay(ctx context.Context, r Request, p *Proposal) (by *Column, last day.Day, err error) {
	named := daysInPath(s.Location)
	if by = s.find(r.PartitionBy); by == nil || r.PartitionBy == "" {
		if p.Day = day.Of(time.Now().In(r.Zone)) - 1; len(named) == 1 {
			p.Day = named[0]
		}
		_, _, err = s.scan(ctx, nil, s.findAll(r.Key), r.Zone)
		return nil, p.Day, err
	}
	if by.Needs == "csv.date_order" {
		if s.csv.DateOrder = orderOf(*by, named); s.csv.DateOrder == "" {
			return nil, 0, fault.Usagef("the dates in %q can be read with the day or the month first: give --date-order dmy or --date-order mdy", by.Written)
		}
		if err := s.describe(ctx); err != nil {
			return nil, 0, err
		}
		by = s.find(r.PartitionBy)
	}
	if _, holdsDays := dayTypes[by.Type]; !holdsDays {
		return nil, 0, fault.Usagef("--partition-by: %q is %s in the sample, not all dates, timestamps or yyyymmdd numbers: "+
			"choose another column, or a new name, such as load_day", by.Written, by.Type)
	}
	p.Day, last, err = s.scan(ctx, by, s.findAll(r.Key), r.Zone)
	return by, last, err
}

// orderOf returns the date order under which a column's day is the one in the path.
func orderOf(column Column, named []day.Day) string {
	if len(named) == 1 && len(column.Days) == 2 {
		if at := slices.Index(column.Days, named[0]); at >= 0 {
			return []string{"dmy", "mdy"}[at]
		}
	}
	return ""
}

// DayColumn returns the column that gives all the sample's rows one day, else a name that the sample lacks.
func (s *Sample) DayColumn(ctx context.Context, zone *time.Location) string {
	named := daysInPath(s.Location)
	for _, column := range s.Columns {
		if orderOf(column, named) != "" {
			column.Type = "date"
		}
		kind, holdsDays := dayTypes[column.Type]
		if !holdsDays || len(column.Days) == 0 && column.Type != "timestamptz" {
			continue
		}
		trial := *s
		trial.csv.DateOrder = cmp.Or(s.csv.DateOrder, orderOf(column, named))
		first, last, err := trial.scan(ctx, &column, nil, zone)
		// Many an id looks like yyyymmdd.
		if err == nil && first == last && (slices.Contains(named, first) || named == nil && kind.Category == "D") {
			return column.Written
		}
	}
	name := "day"
	for s.find(name) != nil {
		name = "load_" + name
	}
	return name
}

func (s *Sample) noteDoubts(p *Proposal) {
	flags := map[string]string{"csv.date_order": "--date-order dmy or mdy", "csv.decimal": "--decimal , or ."}
	for _, column := range s.Columns {
		if column.Needs != "" {
			p.note("%s stays text, because its values can be read in two ways; %s would settle it", column.Name, flags[column.Needs])
		}
	}
	if slices.ContainsFunc(s.Columns, func(c Column) bool { return c.Sampled }) {
		p.note("the sample is long, so the types go by its first part")
	}
}

// finish sets the source, and the options with which the sample was read.
func (s *Sample) finish(r Request, p *Proposal) {
	location := s.Location
	if relative, err := filepath.Rel(r.Folder, location); err == nil && filepath.IsLocal(relative) && !strings.HasPrefix(relative, "~") {
		location = relative
	}
	if named := daysInPath(location); p.Settings.Mode == config.Upsert && len(named) == 1 {
		p.Day = named[0]
	}
	p.Settings.Source, p.Settings.Zone, p.Settings.CSV = patternOf(location, p.Day), r.Zone, s.csv
}

// Dated reports whether the source gives each day files of its own, as a schedule needs.
func (p *Proposal) Dated() bool { return source.HasDate(p.Settings.Source) }

func (s *Sample) names() string {
	var names []string
	for _, column := range s.Columns {
		names = append(names, column.Name)
	}
	return strings.Join(names, ", ")
}

func ddl(name []string, columns []Column, partitionBy string, key []string) string {
	var width int
	for _, column := range columns {
		width = max(width, utf8.RuneCountInString(quote(column.Name)))
	}
	var lines []string
	for _, column := range columns {
		line := fmt.Sprintf("  %-*s %s", width, quote(column.Name), column.Type)
		if column.Name == partitionBy || slices.Contains(key, column.Name) {
			line += " NOT NULL"
		}
		lines = append(lines, line)
	}
	if key != nil {
		lines = append(lines, "  PRIMARY KEY ("+quoteAll(key, ", ")+")")
	}
	return fmt.Sprintf("CREATE TABLE %s (\n%s\n) PARTITION BY RANGE (%s);\n", quoteAll(name, "."), strings.Join(lines, ",\n"), quote(partitionBy))
}
