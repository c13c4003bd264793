package formats

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"warehouse-loader/formats/csv"
	"warehouse-loader/internal/fault"
)

const (
	causeTotals     = "is a row of totals, which would count every amount twice; remove it, or let max_rejects set it aside"
	causeUnclosed   = `a quote opens here and does not close at the end of a field; close it, or write a quote in quotes as ""`
	causeStrayQuote = `has text after its closing quote; put the whole value in quotes, and write each quote in it as ""`
)

// rowReader turns the text of one file into rows. Workers share it.
type rowReader struct {
	*csvInput
	file *fileRead
	// textual says of each of the file's columns that "" is a value in it.
	textual []bool
	// folded are the header's names, if it could come again.
	folded []string
	// suspects are the first fields that may begin a header or a row of totals.
	suspects   wordFilter
	totalsLine func() (int64, error)
}

func newRowReader(ctx context.Context, in *csvInput, f *fileRead) *rowReader {
	c := &rowReader{csvInput: in, file: f, textual: slices.Repeat([]bool{true}, len(in.columns))}
	c.totalsLine = sync.OnceValues(func() (int64, error) { return in.findTotals(ctx) })
	for field, from := range f.origins {
		if from.index >= 0 {
			c.textual[from.index] = styleOf(f.reading.Fields[field].Column.Type) == asWritten
		}
	}
	for _, label := range totalsLabels {
		c.suspects.add(label)
		c.suspects.add(label + ":")
	}
	// In a lone column of text, the column's name may well be a value.
	if in.spec.CSV.NoHeader || len(in.columns) == 1 && c.textual[0] {
		return c
	}
	c.suspects[byteOrderMark[0]] = ^uint64(0)
	for _, name := range in.columns {
		c.folded = append(c.folded, Fold(name))
		c.suspects.add(name)
	}
	return c
}

// wordFilter has, by first byte, a bit for the length of each word in it.
type wordFilter [256]uint64

func (f *wordFilter) add(word string) {
	for _, written := range []string{word, strings.ToLower(word), strings.ToUpper(word)} {
		if written != "" {
			f[written[0]] |= 1 << (len(written) % 64)
		}
	}
}

// mayHold is also true of a word that is empty or begins with a space.
func (f *wordFilter) mayHold(word []byte) bool {
	return len(word) == 0 || word[0] <= ' ' || f[word[0]]&(1<<(len(word)%64)) != 0
}

func (c *rowReader) readChunk(ctx context.Context, w *worker, text []byte, line int64) error {
	if err := c.checkEncoding(text, line); err != nil {
		return err
	}
	for len(text) > 0 {
		var used int
		var next int64
		err := w.build(ctx, c.file, func(r *rows) error {
			s := &w.scanner
			for s.Reset(c.dialect, text, line); !r.full() && s.Next(); {
				if err := c.readRow(r, s); err != nil {
					return err
				}
			}
			used, next = s.Rest()
			return nil
		})
		if err != nil {
			return err
		}
		text, line = text[used:], next
	}
	return nil
}

func (o opening) checkEncoding(text []byte, line int64) error {
	at := firstInvalid(text)
	if at < 0 {
		return nil
	}
	start := max(bytes.LastIndexAny(text[:at], "\r\n")+1, at-100)
	value := text[start:]
	if end := bytes.IndexAny(value, "\r\n"); end >= 0 {
		value = value[:end]
	}
	return o.refuse(line+csv.CountLines(text[:at]), value, "has bytes that do not fit the encoding, which is UTF-8 unless a byte-order "+
		"mark or csv.encoding says otherwise; save the file as UTF-8, or set csv.encoding (such as windows-1252)")
}

func (c *rowReader) readRow(r *rows, s *csv.Scanner) error {
	r.line = s.Line
	if s.Flaw != csv.Sound || len(s.Fields) != c.named || c.suspects.mayHold(s.Fields[0].Value) {
		var err error
		if r, err = c.examine(r, s); r == nil {
			return err
		}
	}
	fields, nulls := s.Fields, c.spec.CSV.Nulls
	for i, from := range c.file.origins {
		if from.index < 0 {
			r.supply(i)
			continue
		}
		if from.index >= len(fields) {
			r.Null(i)
			continue
		}
		field := &fields[from.index]
		// As in COPY, quotes keep a text from being NULL.
		if len(field.Value) == 0 && !field.Quoted || len(nulls) > 0 && isAmong(field.Value, nulls) && (!field.Quoted || !c.textual[from.index]) {
			r.Null(i)
		} else {
			r.text(i, field.Value)
		}
	}
	r.EndRow(s.Line)
	return nil
}

func isAmong(value []byte, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return word == string(value) })
}

// closingLine is what COPY, psql, sqlcmd and DOS put below the rows.
var closingLine = regexp.MustCompile(`^(\\\.|\(\d+ rows?( affected)?\)|\x1a)$`)

// examine looks at a row that may be out of the ordinary, and returns where its fields go, if anywhere.
func (c *rowReader) examine(r *rows, s *csv.Scanner) (*rows, error) {
	fields := s.Fields
	switch s.Flaw {
	case csv.Backslashed:
		return nil, errBackslashed
	case csv.Unclosed:
		return nil, c.refuse(s.Line, fields[s.Flawed].Value, causeUnclosed)
	case csv.StrayQuote:
		return r.misfit(fault.Reject{Column: c.columnAt(s.Flawed), Value: shown(fields[s.Flawed].Value), Cause: causeStrayQuote}), nil
	case csv.Sound:
	}
	if c.isBlank(fields) || len(fields) == 1 && c.named > 1 && closingLine.Match(s.Text()) {
		r.skipped.blank++
		return nil, nil
	}
	switch same, reordered := c.isHeader(fields); {
	case same:
		r.skipped.headers++
		return nil, nil
	case reordered:
		return nil, c.refuse(s.Line, s.Text(), "is a second header, with the columns in another order; split the file here")
	}
	if !c.fits(fields) {
		cause := fmt.Sprintf("has %s, not %d; ", plural(len(fields), "field"), c.named)
		if len(fields) > c.named {
			cause += fmt.Sprintf("put a value that holds %q in quotes, or set csv.delimiter", c.dialect.Separator)
		} else {
			cause += "complete or remove the row, and put a value that holds a line end in quotes"
		}
		return r.misfit(fault.Reject{Value: shown(s.Text()), Cause: cause}), nil
	}
	if hasTotalsLabel(fields) && !c.dataFollows(s) {
		switch line, err := c.totalsLine(); {
		case err != nil:
			return nil, err
		case line == s.Line:
			return r.misfit(fault.Reject{Value: shown(s.Text()), Cause: causeTotals}), nil
		}
	}
	return r, nil
}

func (c *rowReader) columnAt(index int) string {
	for field, from := range c.file.origins {
		if from.index == index {
			return c.file.reading.Fields[field].Column.Name
		}
	}
	return ""
}

// isBlank takes "" for a value, unless the row shows that its writer quotes missing values too.
func (c *rowReader) isBlank(fields []csv.Field) bool {
	emptyText, quotesMissing := false, false
	for i, field := range fields {
		switch {
		case !isVacant(field):
			return false
		case field.Quoted && i < len(c.textual) && c.textual[i]:
			emptyText = true
		case field.Quoted:
			quotesMissing = true
		}
	}
	return quotesMissing || !emptyText
}

func isVacant(field csv.Field) bool {
	return len(field.Value) == 0 || !field.Quoted && field.Value[0] <= ' ' && len(bytes.TrimSpace(field.Value)) == 0
}

// isHeader finds the header of a file that was appended to this one.
func (c *rowReader) isHeader(fields []csv.Field) (same, reordered bool) {
	if len(fields) < c.named || len(fields) > len(c.folded) {
		return false, false
	}
	// Names are dear to fold, and the last field rules out most rows that come here.
	if last := fields[c.named-1].Value; len(last) == 0 || !c.suspects.mayHold(last) {
		return false, false
	}
	names := make([]string, 0, 16)
	for _, field := range fields[:c.named] {
		name := Fold(string(field.Value))
		if !slices.Contains(c.folded, name) {
			return false, false
		}
		names = append(names, name)
	}
	if slices.Equal(names, c.folded[:c.named]) {
		return true, false
	}
	slices.Sort(names)
	return false, slices.Equal(names, slices.Sorted(slices.Values(c.folded[:c.named])))
}
