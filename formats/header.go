package formats

import (
	"bytes"
	"slices"
	"strings"

	"warehouse-loader/formats/csv"
	"warehouse-loader/internal/table"
)

// findHeader looks for the line, and the separator, with which the most names match the table's.
func (h *head) findHeader() (layout, error) {
	var lines []candidate
	top := 0
	for splits := range h.candidates {
		var best candidate
		for _, c := range splits {
			if c.score = h.score(c.columns); c.score > best.score || c.score == best.score && c.filled > best.filled {
				best = c
			}
		}
		lines, top = append(lines, best), max(top, best.score)
		if 2*best.score > len(h.spec.Columns) {
			break
		}
	}
	// A header that lacks some columns must not lose to a fuller one further down, as its rows would be lost.
	at := slices.IndexFunc(lines, func(c candidate) bool { return 2*c.score > top })
	if at < 0 {
		return layout{}, h.refuseNoHeader()
	}
	header := lines[at]
	if header.score == 1 && header.filled > 1 && slices.ContainsFunc(lines[:at], func(c candidate) bool { return c.filled >= header.filled }) {
		return layout{}, h.refuseNoHeader() // a value that happens to be a column's name
	}
	if len(header.columns) == 1 && len(h.separators) > 1 && h.styleAt(header.columns[0]) == numberStyle {
		header.dialect.Separator = ';' // so that a comma is the number's own
	}
	return header.layout, h.checkTitles(header)
}

func (h *head) score(names []string) int {
	var matched []int
	for _, name := range names {
		if column, _ := h.matcher.find(name); column != noColumn {
			matched = append(matched, column)
		}
	}
	slices.Sort(matched)
	return len(slices.Compact(matched))
}

func (h *head) styleAt(name string) style {
	if column, _ := h.matcher.find(name); column >= 0 {
		return styleOf(h.spec.Columns[column].Type)
	}
	return asWritten
}

func (h *head) refuseNoHeader() error {
	rest := bytes.TrimLeft(h.text[h.offset:], " \t\r\n")
	line := h.line + csv.CountLines(h.text[h.offset:len(h.text)-len(rest)])
	first := bytes.TrimRight(rest[:lineSize(rest)], "\r\n")
	if err := h.checkEncoding(first, line); err != nil {
		return err
	}
	names := table.Names(h.spec.Columns)
	if most := 12; len(names) > most {
		names = append(names[:most], "…")
	}
	return h.refuse(line, first, "no header names the table's columns (%s); map other names in columns:, "+
		"name the separator in csv.delimiter, or set csv.header to false if there is none", strings.Join(names, ", "))
}

// checkTitles refuses rows of data above the header, as sorting a file leaves them.
func (h *head) checkTitles(header candidate) error {
	// A line like "Rows,25" above two columns is a note.
	if header.titles == 0 || len(header.columns) <= 2 && h.styleAt(header.columns[0]) == asWritten {
		return nil
	}
	var scanner csv.Scanner
	for scanner.Reset(header.dialect, h.text[h.offset:], h.line); scanner.Next() && scanner.Line < header.line; {
		if len(scanner.Fields) == len(header.columns) && 2*countFilled(scanner.Fields) > max(2, header.filled) && h.isData(header.columns, scanner.Fields) {
			return h.refuse(scanner.Line, scanner.Text(), "looks like a row of data, but the header is below it, at line %d; "+
				"move the header to the top", header.line)
		}
	}
	return nil
}

// isData reports whether there are numbers and dates wherever the table wants them.
func (h *head) isData(names []string, fields []csv.Field) (data bool) {
	for i, field := range fields {
		if s := h.styleAt(names[i]); s == asWritten || s == wordStyle || isNullWord(field.Value) {
			continue
		}
		if data = startsWithDigit(field.Value); !data {
			return false
		}
	}
	return data
}

func startsWithDigit(value []byte) bool {
	value = bytes.TrimLeft(value, " +-")
	return len(value) > 0 && value[0] >= '0' && value[0] <= '9'
}

// withoutHeader takes the separator that gives the rows as many fields as there are names.
func (h *head) withoutHeader() (layout, error) {
	choices := h.nameChoices()
	var best layout
	most, tied := 0, false
	for _, separator := range h.separators {
		l := layout{dialect: csv.Dialect{Separator: separator, Backslash: h.backslash}, bodyOffset: h.offset, bodyLine: h.line}
		if best.columns == nil {
			best = l
			best.columns = choices[0]
		}
		width, count := h.usualWidth(&l)
		at := slices.IndexFunc(choices, func(names []string) bool { return len(names) == width })
		switch {
		case len(h.spec.Columns) == 0 && len(choices[0]) == 0 && (width > 1 || most == 0):
			l.columns = make([]string, width)
		case at >= 0 && (width > 1 || separator == h.separators[0]):
			l.columns = choices[at]
		case len(best.columns) > 1 && most == 0 && width > 1:
			best.dialect = l.dialect // no row fits, and this separator says best why
			continue
		default:
			continue
		}
		if width == 1 {
			count = 0 // any separator that the rows do have is likelier
		}
		if tied = count == most && count > 0 || tied && count < most; count > most || most == 0 {
			best, most = l, count
		}
	}
	if tied {
		return best, h.refuse(h.line, nil, "more than one separator gives the rows the right number of fields; set csv.delimiter")
	}
	return best, nil
}

// nameChoices lists what the columns of a file without a header may be. A file
// often lacks those of its folders, and the day.
func (h *head) nameChoices() [][]string {
	if len(h.spec.CSV.Names) > 0 {
		return [][]string{h.spec.CSV.Names}
	}
	all := table.Names(h.spec.Columns)
	own := slices.Clone(all)
	for _, folder := range h.file.Folders {
		if column := h.matcher.folderColumn(folder); column >= 0 {
			own = slices.DeleteFunc(own, func(name string) bool { return name == all[column] })
		}
	}
	dayless := slices.DeleteFunc(slices.Clone(own), func(name string) bool { return name == h.spec.DayColumn })
	return [][]string{all, own, dayless}
}

// usualWidth returns the commonest number of fields in the first rows, and how many have it.
func (h *head) usualWidth(l *layout) (width, count int) {
	counts := map[int]int{}
	h.sample(l, func(s *csv.Scanner) {
		fields := len(s.Fields)
		if counts[fields]++; counts[fields] > count {
			width, count = fields, counts[fields]
		}
	})
	return width, count
}

// guessHeader has no table to go by. It takes the first line that names most of
// the columns of the rows below it, with the separator that the most rows agree on.
func (h *head) guessHeader() (layout, error) {
	var lines []candidate
	top := 0
	for splits := range h.candidates {
		var best candidate
		for _, c := range splits {
			width, count := h.usualWidth(&c.layout)
			if c.filled > 1 && 2*c.filled >= len(c.columns) && (count == 0 || width == len(c.columns) || width == len(c.columns)+1) {
				c.score = c.filled
			}
			if c.score > best.score || best.columns == nil {
				best = c
			}
		}
		if lines, top = append(lines, best), max(top, best.score); len(lines) > 1 && best.score == top && top > 0 && hasNumbers(best.columns) {
			break
		}
	}
	// Titles and notes are narrower than the table, and a row of group names has gaps.
	for i, c := range lines {
		first := c.columns != nil && (top == 0 || c.score > 0 && c.score >= top-1 && (c.score == top || c.columns[0] == ""))
		if first && (!hasNumbers(c.columns) || i == 0 && top == 0) {
			return c.layout, nil
		}
	}
	if len(lines) > 0 && lines[0].columns != nil {
		return lines[0].layout, nil
	}
	return layout{}, h.refuse(h.line, nil, "no header found; name the separator in csv.delimiter, or set csv.header to false")
}

func hasNumbers(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return startsWithDigit([]byte(name)) })
}
