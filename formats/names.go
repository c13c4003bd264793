package formats

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
)

// matcher finds the table's column for a name in a file.
type matcher struct {
	spec *Spec
	// ways are tried in order, from the closest likeness to the loosest.
	ways []way
}

type way struct {
	key func(name string) string
	// columns has indexes into Spec.Columns, or else noColumn or twoColumns.
	columns map[string]int
}

const (
	noColumn   = -1
	twoColumns = -2
)

func newMatcher(spec *Spec) *matcher {
	m := &matcher{spec: spec}
	exact := func(name string) string { return name }
	plain := func(name string) string { return strings.ToLower(strings.TrimSpace(name)) }
	own, renamed := map[string]int{}, map[string]int{}
	for i, column := range spec.Columns {
		own[column.Name] = i
	}
	for from, to := range spec.Rename {
		renamed[from] = table.Position(spec.Columns, to)
	}
	add := func(names map[string]int, key func(string) string) {
		w := way{key: key, columns: map[string]int{}}
		for _, name := range slices.Sorted(maps.Keys(names)) {
			column := names[name]
			if other, taken := w.columns[key(name)]; taken && other != column {
				column = twoColumns
			}
			w.columns[key(name)] = column
		}
		delete(w.columns, "")
		m.ways = append(m.ways, w)
	}
	add(renamed, exact)
	add(own, exact)
	for _, key := range []func(string) string{plain, Fold} {
		add(renamed, key)
		add(own, key)
	}
	return m
}

// Fold leaves out case, spaces and punctuation, and so is the same for names that a load takes for one another.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}

// find returns the column, and how loose the likeness is.
func (m *matcher) find(name string) (column, looseness int) {
	for looseness, w := range m.ways {
		if len(w.columns) == 0 {
			continue
		}
		if column, found := w.columns[w.key(name)]; found {
			return column, looseness
		}
	}
	return noColumn, 0
}

// origin is where a file has one of the table's columns.
type origin struct {
	// index is that of the file's column, or -1.
	index  int
	folder *source.Folder
}

// bind matches a file's names and folders, and returns the origin of each column that they supply.
func (m *matcher) bind(names []string, file source.File) (Header, map[string]origin, error) {
	origins := map[string]origin{}
	for i, folder := range file.Folders {
		if column := m.folderColumn(folder); column >= 0 {
			origins[m.spec.Columns[column].Name] = origin{index: -1, folder: &file.Folders[i]}
		}
	}
	columns, err := m.columnsOf(names, file)
	if err != nil {
		return Header{}, nil, err
	}
	var header Header
	for i, column := range columns {
		if column >= 0 {
			origins[m.spec.Columns[column].Name] = origin{index: i}
		} else if name := strings.TrimSpace(names[i]); name != "" {
			header.Extra = append(header.Extra, shown([]byte(name)))
		}
	}
	for _, column := range m.spec.Columns {
		if _, supplied := origins[column.Name]; supplied {
			header.Supplied = append(header.Supplied, column.Name)
		}
	}
	return header, origins, nil
}

func (m *matcher) folderColumn(folder source.Folder) int {
	column, _ := m.find(folder.Name)
	// In year=2026/month=09/day=06, the last is only a part of the day.
	if column >= 0 && m.spec.Columns[column].Name == m.spec.DayColumn && !folder.Null && len(folder.Value) <= 2 {
		return noColumn
	}
	return column
}

// columnsOf gives each column to the name that is most like it.
func (m *matcher) columnsOf(names []string, file source.File) ([]int, error) {
	refuse := func(column, format string, args ...any) error {
		return &fault.Refusal{
			Cause:   "cannot match the file's columns to the table's",
			Rejects: []fault.Reject{{File: file.Address, Column: column, Cause: fmt.Sprintf(format, args...)}},
		}
	}
	columns, looseness := make([]int, len(names)), make([]int, len(names))
	closest := map[int]int{}
	for i, name := range names {
		if columns[i], looseness[i] = m.find(name); columns[i] == twoColumns {
			return nil, refuse("", "the name %q fits more than one of the table's columns; say which in columns:", name)
		}
		if best, seen := closest[columns[i]]; !seen || looseness[i] < looseness[best] {
			closest[columns[i]] = i
		}
	}
	for i, column := range columns {
		switch best := closest[column]; {
		case column < 0 || best == i:
		case looseness[i] == looseness[best]:
			return nil, refuse(m.spec.Columns[column].Name, "the header names it twice, as columns %d (%q) and %d (%q); "+
				"rename one, or choose between different spellings in columns:", best+1, names[best], i+1, names[i])
		default:
			columns[i] = noColumn
		}
	}
	return columns, nil
}
