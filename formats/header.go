package formats

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"warehouse-loader/formats/csv"
	"warehouse-loader/internal/table"
)

// findHeader looks for the line, and the separator, with which the most names match the table's.
func (h *head) findHeader() (layout, error) {
	var lines []candidate
	top := 0
	for splits := range h.candidates {
		for i := range splits {
			splits[i].score = h.score(splits[i].columns)
		}
		best := slices.MinFunc(splits, byMerit)
		lines, top = append(lines, best), max(top, best.score)
		if 2*best.score > len(h.spec.Columns) || best.score > 2 && best.score == best.filled {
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
		if s := h.styleAt(names[i]); s == asWritten || s == truthStyle || s == wordStyle || isNullWord(field.Value) {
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

// guessHeader has no table to go by. It takes the first line that is as wide as
// the rows below it, unless a line soon after is more like a header.
func (h *head) guessHeader() (layout, error) {
	const near = 10
	var first *candidate
	var wide []candidate
	for splits := range h.candidates {
		for i, c := range splits {
			width, count := h.usualWidth(&c.layout)
			if 2*c.filled >= len(c.columns) && len(c.columns) > 1 && (count == 0 || width == len(c.columns) || width == len(c.columns)+1) {
				splits[i].score = c.filled
			}
		}
		best := slices.MinFunc(splits, byMerit)
		if first == nil {
			first = &best
		}
		if best.score > 0 && (len(wide) == 0 || best.dialect.Separator == wide[0].dialect.Separator) {
			wide = append(wide, best)
		}
		if len(wide) == near {
			break
		}
	}
	if first == nil {
		return layout{}, ErrEmpty
	}
	if len(wide) == 0 {
		return first.layout, nil
	}
	header := wide[0]
	for _, c := range wide[1:] {
		next := c.titles == header.titles+1
		if !c.hasNumbers() && (header.hasNumbers() || next && (c.namedColumns() > header.namedColumns() || h.gapBelow(header) && !h.gapBelow(c))) {
			header = c
		}
	}
	return header.layout, nil
}

func (c candidate) hasNumbers() bool {
	return slices.ContainsFunc(c.columns, func(name string) bool {
		return startsWithDigit([]byte(name)) && !strings.ContainsFunc(name, unicode.IsLetter)
	})
}

// namedColumns counts a first column too, which a data frame's index leaves unnamed.
func (c candidate) namedColumns() int {
	if c.columns[0] == "" {
		return c.filled + 1
	}
	return c.filled
}

func (h *head) gapBelow(c candidate) bool {
	rest := h.text[c.bodyOffset:]
	return len(rest) > 0 && isBlankLine(rest[:lineSize(rest)])
}
