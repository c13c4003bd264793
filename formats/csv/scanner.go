// Package csv splits delimited text into rows and fields.
//
// Unlike encoding/csv it tells an empty field from "", keeps the line ends
// inside quotes as they are, and can cut text into chunks of whole rows.
// LF, CRLF and CR each end a row, and a quote opens a field only at its start.
package csv

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Dialect is how a file marks its fields.
type Dialect struct {
	Separator byte
	// Space says that a space after a separator belongs to the separator.
	Space bool
	// Backslash says that a quote inside quotes is written \" and not "".
	Backslash bool
}

// Field is one value, without its quotes.
type Field struct {
	Value  []byte
	Quoted bool
}

// Flaw is what is wrong with the quotes of a row.
type Flaw uint8

// The flaws, from harmless to worst.
const (
	Sound Flaw = iota
	// StrayQuote is text after a closing quote.
	StrayQuote
	// Unclosed is a quote that never closes, or that runs on to a stray one on a later line.
	Unclosed
	// Backslashed is a field that is sound only if a backslash escapes a quote.
	Backslashed
)

// Scanner reads the rows of some text, which it never changes.
type Scanner struct {
	// Fields is the current row, valid until the next call of Next.
	Fields []Field
	// Line is where the row begins.
	Line int64
	// Flaw is the row's worst, and Flawed the index of the field that has
	// it. That field's Value is its first line, as written.
	Flaw   Flaw
	Flawed int

	dialect  Dialect
	data     []byte
	start    int
	next     int
	nextLine int64
	unquoted []byte
}

// MaxFields bounds a row's memory: fields past it are dropped.
const MaxFields = 1 << 15

// Reset starts on data, whose first row is at line.
func (s *Scanner) Reset(dialect Dialect, data []byte, line int64) {
	s.dialect, s.data, s.start, s.next, s.nextLine = dialect, data, 0, 0, line
}

// Text returns the current row as written, without its line end.
func (s *Scanner) Text() []byte { return bytes.TrimRight(s.data[s.start:s.next], "\r\n") }

// Rest returns the offset and the line at which the next row begins.
func (s *Scanner) Rest() (offset int, line int64) { return s.next, s.nextLine }

// Ahead returns a scanner of the rows after the current one.
func (s *Scanner) Ahead() *Scanner {
	return &Scanner{dialect: s.dialect, data: s.data, next: s.next, nextLine: s.nextLine}
}

// Next moves to the next row, and reports whether there is one.
func (s *Scanner) Next() bool {
	data, at := s.data, s.next
	if at >= len(data) {
		return false
	}
	s.start, s.Line, s.Flaw, s.unquoted = at, s.nextLine, Sound, s.unquoted[:0]
	fields, separator := s.Fields[:0], s.dialect.Separator
	for {
		var field Field
		if at < len(data) && data[at] == '"' {
			field.Quoted = true
			field.Value, at = s.quoted(at, len(fields))
		} else {
			end := fieldEnd(data, at, separator)
			field.Value, at = data[at:end], end
		}
		if len(fields) < MaxFields {
			fields = append(fields, field)
		}
		if at == len(data) {
			break
		}
		at++
		if ender := data[at-1]; ender != separator {
			if ender == '\r' && at < len(data) && data[at] == '\n' {
				at++
			}
			s.nextLine++
			break
		}
		if s.dialect.Space && at < len(data) && data[at] == ' ' {
			at++
		}
	}
	s.Fields, s.next = fields, at
	return true
}

// quoted reads the field whose quote is at open, and returns where it ends.
func (s *Scanner) quoted(open, index int) (value []byte, end int) {
	data := s.data
	closing, escaped := s.dialect.closingQuote(data, open)
	if closing < 0 {
		return s.flawed(Unclosed, open, len(data), index)
	}
	value = data[open+1 : closing]
	var lines int64
	if fieldEnd(data[:closing], open+1, '\n') < closing {
		lines = CountLines(value)
		s.nextLine += lines
	}
	end = closing + 1
	if s.dialect.endsField(data, end) && !escaped {
		return value, end
	}
	end = fieldEnd(data, end, s.dialect.Separator)
	padding := data[closing+1 : end]
	if len(padding) > 0 && len(bytes.Trim(padding, " \t")) > 0 {
		if lines > 0 {
			return s.flawed(Unclosed, open, end, index)
		}
		return s.flawed(StrayQuote, open, end, index)
	}
	from := len(s.unquoted)
	s.unquoted = append(s.dialect.unescape(s.unquoted, value), padding...)
	return s.unquoted[from:], end
}

func (s *Scanner) flawed(flaw Flaw, open, end, index int) ([]byte, int) {
	if !s.dialect.Backslash {
		other := s.dialect
		other.Backslash = true
		// The search stops at the first quote that no backslash precedes, so it stays near this field.
		if closing, _ := other.closingQuote(s.data, open); closing >= 0 && other.endsField(s.data, closing+1) &&
			bytes.Contains(s.data[open:closing], []byte(`\"`)) {
			flaw = Backslashed
		}
	}
	if flaw > s.Flaw {
		s.Flaw, s.Flawed = flaw, min(index, MaxFields-1)
	}
	return s.data[open:fieldEnd(s.data[:end], open, '\n')], end
}

func (d Dialect) endsField(data []byte, at int) bool {
	return at == len(data) || data[at] == d.Separator || isLineEnd(data[at])
}

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }

// closingQuote finds the quote that closes the one at open, or returns -1.
func (d Dialect) closingQuote(data []byte, open int) (at int, escaped bool) {
	if d.Backslash {
		for at = open + 1; at < len(data); at++ {
			switch data[at] {
			case '"':
				return at, escaped
			case '\\':
				at, escaped = at+1, true
			}
		}
		return -1, escaped
	}
	for at = open + 1; ; at, escaped = at+2, true {
		if at = nextQuote(data, at); at < 0 || at+1 == len(data) || data[at+1] != '"' {
			return at, escaped
		}
	}
}

func (d Dialect) unescape(dst, value []byte) []byte {
	escape := byte('"')
	if d.Backslash {
		escape = '\\'
	}
	for i := 0; i < len(value); i++ {
		if value[i] == escape && i+1 < len(value) && (value[i+1] == '"' || value[i+1] == escape) {
			i++
		}
		dst = append(dst, value[i])
	}
	return dst
}

// Fields are short, so looking at eight bytes at a time beats a call of bytes.IndexByte.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// zeros sets the high bit of the first zero byte of word, and of no byte before it.
func zeros(word uint64) uint64 { return (word - lowBits) &^ word & highBits }

// fieldEnd finds the next separator or line end, or returns len(data).
func fieldEnd(data []byte, at int, separator byte) int {
	separators := lowBits * uint64(separator)
	for ; at+8 <= len(data); at += 8 {
		word := binary.LittleEndian.Uint64(data[at : at+8])
		if found := zeros(word^separators) | zeros(word^lowBits*'\n') | zeros(word^lowBits*'\r'); found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(data) && data[at] != separator && !isLineEnd(data[at]) {
		at++
	}
	return at
}

// nextQuote finds the next quote, or returns -1.
func nextQuote(data []byte, at int) int {
	if at+8 <= len(data) {
		if found := zeros(binary.LittleEndian.Uint64(data[at:at+8]) ^ lowBits*'"'); found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	if found := bytes.IndexByte(data[at:], '"'); found >= 0 {
		return at + found
	}
	return -1
}
