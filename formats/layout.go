package formats

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"warehouse-loader/formats/csv"
)

const (
	// headerLines is how many lines that are not blank are searched for the header.
	headerLines = 100
	// sampleRows is how many rows tell the shape of those below the header.
	sampleRows = 50
)

// layout is where a CSV file has its columns and its rows.
type layout struct {
	dialect csv.Dialect
	columns []string
	// A row has the named columns, and may go on with empty fields up to width.
	named, width int
	// titles counts the lines above the header that are not blank.
	titles     int
	bodyOffset int
	bodyLine   int64
}

func (l *layout) fits(fields []csv.Field) bool {
	return len(fields) >= l.named && len(fields) <= l.width && countFilled(fields[l.named:]) == 0
}

func isUnnamed(name string) bool { return strings.TrimSpace(name) == "" }

func countFilled(fields []csv.Field) (count int) {
	for _, field := range fields {
		if !isVacant(field) {
			count++
		}
	}
	return count
}

// head is the start of a file's text.
type head struct {
	opening
	// text has whole lines only.
	text []byte
	// separators are those that the file may have.
	separators []byte
	// The first line is at offset, and has the number line.
	offset int
	line   int64
}

var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([^"\r\n])"?[,;\t|]*(\r\n|\r|\n)`)

func (o opening) findLayout(text []byte, whole bool) (layout, error) {
	h := head{opening: o, text: text, separators: []byte(",;\t|"), line: 1}
	if end := bytes.LastIndexAny(bytes.TrimSuffix(text, []byte("\r")), "\r\n"); !whole && end >= 0 {
		h.text = text[:end+1]
	}
	if found := separatorLine.FindSubmatch(h.text); found != nil && len(found[1]) == 1 {
		h.separators, h.offset, h.line = []byte{found[1][0]}, len(found[0]), 2
	}
	if delimiter := o.spec.CSV.Delimiter; delimiter != "" {
		h.separators = []byte(delimiter)
	}
	if start := text[:min(len(text), 4)]; bytes.IndexByte(start, 0) >= 0 {
		return layout{}, o.refuse(1, nil, "has NUL bytes, as UTF-16 without a byte-order mark does; save the file as UTF-8, "+
			"or set csv.encoding (such as utf-16le)")
	}
	find := h.findHeader
	switch {
	case o.spec.CSV.NoHeader:
		find = h.withoutHeader
	case len(o.spec.Columns) == 0:
		find = h.guessHeader
	}
	l, err := find()
	if err != nil {
		return l, err
	}
	if err := o.checkEncoding(text[:l.bodyOffset], 1); err != nil {
		return l, err
	}
	h.measure(&l)
	return l, nil
}

// candidate is a line, split by one separator, that may be the header.
type candidate struct {
	layout
	line   int64
	filled int
	score  int
}

// byMerit sorts the best candidate first.
func byMerit(a, b candidate) int { return cmp.Or(b.score-a.score, b.filled-a.filled) }

// candidates yields each line that is not blank, split by each separator. It starts
// afresh on every line, so that a lone quote in a title hides nothing.
func (h *head) candidates(yield func([]candidate) bool) {
	var scanner csv.Scanner
	offset, line := h.offset, h.line
	for titles := 0; titles < headerLines && offset < len(h.text); line++ {
		rest := h.text[offset:]
		size := lineSize(rest)
		if !isBlankLine(rest[:size]) {
			var splits []candidate
			for _, separator := range h.separators {
				if c, ok := h.split(&scanner, separator, offset, line); ok {
					c.titles = titles
					splits = append(splits, c)
				}
			}
			if titles++; len(splits) > 0 && !yield(splits) {
				return
			}
		}
		offset += size
	}
}

func isBlankLine(line []byte) bool { return len(bytes.Trim(line, ",;|\" \t\r\n")) == 0 }

func lineSize(text []byte) int {
	end := bytes.IndexAny(text, "\r\n")
	switch {
	case end < 0:
		return len(text)
	case bytes.HasPrefix(text[end:], []byte("\r\n")):
		return end + 2
	}
	return end + 1
}

func (h *head) split(scanner *csv.Scanner, separator byte, offset int, line int64) (candidate, bool) {
	c := candidate{line: line}
	c.dialect = csv.Dialect{Separator: separator, Backslash: h.backslash}
	scanner.Reset(c.dialect, h.text[offset:], line)
	scanner.Next()
	if c.dialect.Space = hasSpaces(scanner.Fields); c.dialect.Space {
		scanner.Reset(c.dialect, h.text[offset:], line)
		scanner.Next()
	}
	for _, field := range scanner.Fields {
		c.columns = append(c.columns, string(field.Value))
	}
	size, next := scanner.Rest()
	c.bodyOffset, c.bodyLine, c.filled = offset+size, next, countFilled(scanner.Fields)
	return c, scanner.Flaw <= csv.StrayQuote
}

// hasSpaces reports whether a space follows each separator, but for one at the line's end.
func hasSpaces(fields []csv.Field) bool {
	if last := fields[len(fields)-1]; len(last.Value) == 0 && !last.Quoted {
		fields = fields[:len(fields)-1]
	}
	return len(fields) > 1 && !slices.ContainsFunc(fields[1:], func(field csv.Field) bool {
		return field.Quoted || !bytes.HasPrefix(field.Value, []byte(" "))
	})
}

// sample calls each with the first rows that are not blank.
func (h *head) sample(l *layout, each func(s *csv.Scanner)) {
	var scanner csv.Scanner
	scanner.Reset(l.dialect, h.text[l.bodyOffset:], l.bodyLine)
	for count := 0; count < sampleRows && scanner.Next(); {
		if countFilled(scanner.Fields) > 0 && scanner.Flaw == csv.Sound {
			each(&scanner)
			count++
		}
	}
}

// measure allows for separators at the end of the header, or of every row. If only some rows
// went past the named columns, a separator in a value would be the likelier cause.
func (h *head) measure(l *layout) {
	l.named, l.width = len(l.columns), len(l.columns)
	for l.named > 1 && isUnnamed(l.columns[l.named-1]) && !h.spec.CSV.NoHeader {
		l.named--
	}
	width, even := 0, true
	h.sample(l, func(s *csv.Scanner) {
		even = even && (width == 0 || width == len(s.Fields)) && len(s.Fields) > l.width && countFilled(s.Fields[l.named:]) == 0
		width = len(s.Fields)
	})
	if even && width > 0 {
		l.width = width
	}
}
