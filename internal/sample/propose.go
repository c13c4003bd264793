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

	"warehouse-loader/formats"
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

	// key has the columns that the request names, whether or not the settings need them.
	key []string
	// indexed says that the table exists, and has that key in a unique index.
	indexed bool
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
	s.keepDigits(p, by)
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
		case column == nil && formats.Fold(wanted) == formats.Fold(by.Name):
			column = by
		case column == nil:
			return nil, fault.Usagef("--key: the sample has no column %q; it has %s", wanted, s.names())
		}
		if !slices.Contains(key, column.Name) {
			key = append(key, column.Name)
		}
	}
	p.key = slices.Clone(key)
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

// keepDigits makes text of the times that PostgreSQL would cut. The partition column cannot be text.
func (s *Sample) keepDigits(p *Proposal, by *Column) {
	for i := range s.Columns {
		switch column := &s.Columns[i]; {
		case !column.Cut || column.Type == "text":
		case column == by:
			p.note("%s loses its digits beyond the microsecond; to keep them, partition by a new column, such as load_day", column.Name)
		default:
			p.note("%s stays text, because %s would cut its digits beyond the microsecond", column.Name, column.Type)
			column.Type = "text"
		}
	}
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
		at := slices.IndexFunc(t.Columns, func(c table.Column) bool { return formats.Fold(c.Name) == formats.Fold(name) })
		if name != "" && t.Column(name) == nil {
			if at < 0 {
				return nil, fault.Usagef("%s has no column %q; it has %s", t.Label, name, strings.Join(table.Names(t.Columns), ", "))
			}
			names[i] = t.Columns[at].Name
		}
	}
	p.key, p.indexed = names[1:], slices.ContainsFunc(t.Indexes, func(index table.Index) bool { return isUniqueOn(index, names) })
	if r.PartitionBy, p.Settings.Key = names[0], p.key; r.PartitionBy != t.PartitionColumn {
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

func isUniqueOn(index table.Index, names []string) bool {
	var columns []string
	for _, term := range index.Terms {
		columns = append(columns, term.Column)
	}
	slices.Sort(columns)
	return index.Unique && slices.Equal(columns, slices.Compact(slices.Sorted(slices.Values(names))))
}

// findDay sets the proposal's day, and returns the sample's partition column, if it has it, and last day.
func (s *Sample) findDay(ctx context.Context, r Request, p *Proposal) (by *Column, last day.Day, err error) {
	named := daysInPath(s.Location, s.csv.DateOrder)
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
	named := daysInPath(s.Location, s.csv.DateOrder)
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
	named := daysInPath(location, s.csv.DateOrder)
	if p.Settings.Mode == config.Upsert && len(named) == 1 {
		p.Day = named[0]
	}
	p.Settings.Source, p.Settings.Zone, p.Settings.CSV = patternOf(location, p.Day, s.csv.DateOrder), r.Zone, s.csv
	switch {
	case !p.Dated() && s.csv.DateOrder == "" && (len(named) > 1 || slices.Contains(named, p.Day)):
		p.note("the date in the path can be read with the day or the month first; --date-order dmy or mdy would settle it")
	case strings.Count(p.Settings.Source, "*") > strings.Count(location, "*"):
		p.note("the source has * for what changes from day to day, and a load takes every file that matches")
	}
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
