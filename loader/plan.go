package loader

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"warehouse-loader/formats"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// plan is the make-up of a load's rows, as each step needs to know it.
type plan struct {
	fields []formats.Field
	layout rowset.Layout
	shape  partition.Shape
}

// planner makes a plan from the table, its settings and the columns that the files have.
type planner struct {
	site
	settings config.Table
	day      day.Day
	// earlier is the input of the latest day before, or nil.
	earlier *runlog.Input
}

// absentError is a refusal for want of a column.
type absentError struct {
	column string
	error
}

func (a absentError) Unwrap() error { return a.error }

func (p planner) checkSettings() error {
	s := p.settings
	named := []struct {
		option  string
		columns []string
	}{
		{"key", s.Key}, {"optional", s.Optional}, {"order_by", []string{s.OrderBy}}, {"touch", []string{s.Touch}},
		{"hash_column", []string{s.HashColumn}}, {"columns", slices.Sorted(maps.Values(s.Columns))},
	}
	for _, n := range named {
		for _, name := range n.columns {
			if name != "" && table.Position(p.table.Stored(), name) < 0 {
				return fault.Usagef("%s: %s has no column %s that can be written", n.option, p.table.Label, name)
			}
		}
	}
	if column := p.table.Column(s.OrderBy); column != nil && !rowset.CanOrderBy(column.Type) {
		return fault.Usagef("order_by: column %s is %s; it must be a number, a date or time, text or an enum", column.Name, column.Type.SQL)
	}
	if column := p.table.Column(s.Touch); column != nil && touchValue(*column) == "" {
		return fault.Usagef("touch: column %s needs a date or timestamp type, or a default", column.Name)
	}
	if column := p.table.Column(s.HashColumn); column != nil && hashEncoder(column.Type) == nil {
		return fault.Usagef("hash_column: column %s is %s; it must be uuid, bytea, bigint or text of 32 characters", column.Name, column.Type.SQL)
	}
	return nil
}

// candidates are the columns that a file may supply.
func (p planner) candidates() []table.Column {
	return slices.DeleteFunc(p.table.Stored(), func(c table.Column) bool { return c.Name == p.settings.HashColumn })
}

// fromDay returns the field that the day gives a column, or nil.
func (p planner) fromDay(column table.Column) []byte {
	if calendar := p.calendarOf(column); calendar != nil {
		return calendar.Field(p.day)
	}
	return nil
}

// calendarOf returns the calendar of a column that the day can fill, or nil.
func (p planner) calendarOf(column table.Column) *partition.Calendar {
	switch {
	case p.calendar != nil && p.calendar.Column.Name == column.Name:
		return p.calendar
	case p.partitions != nil && p.partitions.Column.Name == column.Name && column.Default == "":
		return p.partitions.Calendar
	}
	return nil
}

func touchValue(column table.Column) string {
	if slices.Contains([]string{"timestamptz", "timestamp", "date"}, column.Type.Name) {
		return "now()"
	}
	return column.Default
}

func (p planner) touches(column table.Column) bool {
	return column.Name == cmp.Or(p.settings.Touch, "updated_at") && touchValue(column) != ""
}

// plan sorts the columns. Every file has those in supplied, and only some have those in partial.
func (p planner) plan(supplied, partial []string) (made plan, err error) {
	made.shape.Zone, made.shape.Sharding = p.settings.Zone.String(), p.table.Sharding
	var lacking, vanished []string
	for _, column := range p.candidates() {
		field := formats.Field{Column: column, Fill: p.fromDay(column)}
		if field.Fill == nil && !slices.Contains(supplied, column.Name) {
			switch {
			case slices.Contains(p.settings.Optional, column.Name):
			case column.Default == "" && !p.touches(column):
				lacking = append(lacking, column.Name)
			case p.earlier != nil && slices.Contains(p.earlier.Columns, column.Name):
				vanished = append(vanished, column.Name)
			}
			if !slices.Contains(partial, column.Name) {
				made.keep(column, p.touches(column))
				continue
			}
			field.Fill = []byte(pgcopy.Absent)
		}
		made.fields = append(made.fields, field)
		made.shape.Supplied = append(made.shape.Supplied, column)
	}
	const wayOut = "map another name to it with columns:, or list it in optional:"
	switch {
	case len(lacking) > 0:
		return made, absentError{lacking[0], fault.Refusef("the input lacks %s: %s", columnsPhrase(lacking), wayOut)}
	case len(vanished) > 0:
		return made, absentError{vanished[0], fault.Refusef("the input lacks %s, which the files of %s had: %s", columnsPhrase(vanished), p.earlier.Day, wayOut)}
	}
	if column := p.table.Column(p.settings.HashColumn); column != nil {
		made.layout.Derive = rowHasher(made.shape.Supplied, column.Type)
		made.shape.Supplied = append(made.shape.Supplied, *column)
	}
	return made, p.chooseKey(&made, partial)
}

func (made *plan) keep(column table.Column, touched bool) {
	if !touched {
		made.shape.Kept = append(made.shape.Kept, column)
		return
	}
	made.shape.Kept, made.shape.Touch = slices.Insert(made.shape.Kept, 0, column), touchValue(column)
}

func columnsPhrase(names []string) string {
	if len(names) == 1 {
		return "the column " + names[0]
	}
	return "the columns " + strings.Join(names, ", ")
}

// chooseKey takes key:, else the first primary or unique key whose columns every file supplies.
func (p planner) chooseKey(made *plan, partial []string) error {
	position := func(name string) int {
		at := slices.IndexFunc(made.fields, func(f formats.Field) bool { return f.Column.Name == name })
		if at >= 0 && slices.Contains(partial, name) && string(made.fields[at].Fill) == pgcopy.Absent {
			return -1
		}
		return at
	}
	layout := &made.layout
	layout.Columns, layout.OrderBy = slices.Clone(made.shape.Supplied), position(p.settings.OrderBy)
	for _, name := range append(slices.Clone(p.settings.Key), p.settings.OrderBy) {
		if name != "" && position(name) < 0 {
			return absentError{name, fault.Refusef("the input lacks the column %s, which key or order_by names", name)}
		}
		if column := p.table.Column(name); column != nil && slices.Contains(p.settings.Key, name) {
			made.shape.Key = append(made.shape.Key, table.Term{Column: name, Collation: column.Collation, Inexact: column.Inexact})
		}
	}
	for _, index := range p.uniqueIndexes() {
		unusable := func(term table.Term) bool {
			return position(term.Column) < 0 || len(p.settings.Key) > 0 && !slices.Contains(p.settings.Key, term.Column)
		}
		if !slices.ContainsFunc(index.Terms, unusable) && len(index.Terms) >= len(p.settings.Key) {
			made.shape.Key, layout.NullsEqual = index.Terms, index.NullsEqual
			break
		}
	}
	for _, term := range made.shape.Key {
		at := position(term.Column)
		layout.Key, made.fields[at].Key = append(layout.Key, at), true
		layout.Columns[at].Collation, layout.Columns[at].Inexact = term.Collation, term.Inexact
	}
	if len(layout.Key) == 0 && p.mode == config.Upsert {
		return fault.Usagef("an upsert needs a key, and %s has no primary or unique key whose columns the input supplies: "+
			"add one (CREATE UNIQUE INDEX ON %[1]s (...)), or name the columns with key (--key)", p.table.Label)
	}
	return nil
}

// uniqueIndexes are the table's, then those that its partitions have for themselves.
func (p planner) uniqueIndexes() []table.Index {
	indexes := slices.Clone(p.table.Indexes)
	if p.place != nil && p.place.Model != nil {
		indexes = append(indexes, p.place.Model.Indexes...)
	}
	return slices.DeleteFunc(indexes, func(i table.Index) bool { return !i.Unique || i.Exclusion || i.Predicate != "" })
}
