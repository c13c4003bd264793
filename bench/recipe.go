package main

import (
	_ "embed"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"warehouse-loader/internal/day"
)

//go:embed recipes.tmpl
var recipesText string

var recipes = template.Must(template.New("").Parse(recipesText))

// recipe fills in recipes.tmpl for one day of a job.
type recipe struct {
	Day, Next day.Day
	// Rows go from the file to Landing, and from there to Stage unless that is the same table. Stage replaces Live.
	Landing, Stage, Live                string
	Definitions, Columns, QuotedColumns string
	Key                                 string
	Indexes                             []string
	Kept, Repeated, Reload, Patch       bool
	Rows                                int
	// Population is the query that fills an unpartitioned table.
	Population string
	Siblings   []day.Day

	values []column
	in     input
	folder string
	// err is the first failure to write a script.
	err error
}

func newRecipe(j job, on day.Day, in input, folder string) *recipe {
	s, columns := j.shape, j.shape.allColumns()
	r := &recipe{
		Day: on, Next: on + 1, Stage: "stage_" + on.Compact(), Live: "facts_" + on.Compact(),
		Definitions:   each(columns, func(c column) string { return c.name + " " + c.sqlType }),
		Columns:       each(columns, func(c column) string { return c.name }),
		QuotedColumns: each(columns, func(c column) string { return `"` + c.name + `"` }),
		Indexes:       s.indexes, Kept: s.kept, Repeated: s.repeated, Reload: j.reload, Patch: j.mode == "patch", Rows: j.data.rows,

		values: slices.DeleteFunc(slices.Clone(s.columns), func(c column) bool { return c.name == s.key }),
		in:     input{path: dated(in.path, on), pipe: dated(in.pipe, on)},
		folder: folder,
	}
	if r.Landing = r.Stage; s.repeated || (s.kept && j.reload) {
		r.Landing = "landing"
	}
	if s.repeated {
		r.Rows = (r.Rows + 1) / 2
	}
	if s.key != "" {
		r.Key = "day, " + s.key
	}
	if j.tableRows > 0 {
		r.Key, r.Live, r.Population = s.key, "facts", j.before().query(on)
	}
	for back := range day.Day(s.siblings) {
		r.Siblings = append(r.Siblings, on-1-back)
	}
	return r
}

// Values lists the columns outside the key, of a table alias if there is one.
func (r *recipe) Values(alias string) string {
	return each(r.values, func(c column) string { return strings.TrimPrefix(alias+"."+c.name, ".") })
}

// KeyOf lists the key's columns of a table alias.
func (r *recipe) KeyOf(alias string) string {
	return alias + "." + strings.ReplaceAll(r.Key, ", ", ", "+alias+".")
}

// file writes out a template, and returns its path for the shell.
func (r *recipe) file(name string) string {
	path := filepath.Join(r.folder, name+"-"+r.Day.String())
	r.err = errors.Join(r.err, writeFile(path, func(w io.Writer) error { return recipes.ExecuteTemplate(w, name, r) }))
	return quote(path)
}

const psql = `psql -XqAt -v ON_ERROR_STOP=1 -d "$DATABASE_URL"`

// run returns the command that runs a template in psql.
func (r *recipe) run(name string) string { return psql + " -f " + r.file(name) }

// fed gives a command the day's file as its standard input.
func (r *recipe) fed(command string) string {
	if r.in.path != "" {
		return command + " <" + quote(r.in.path)
	}
	return r.in.pipe + " | " + command
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// sideBySide runs commands at once, and fails if one does.
func sideBySide(commands ...string) string {
	return "pids=()\n" + strings.Join(commands, " & pids+=($!)\n") + " & pids+=($!)\nfor pid in ${pids[@]}; do wait $pid; done"
}
