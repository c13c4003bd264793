package pgcopy

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

var errJSON = errors.New("not valid JSON; correct it, or make the column text")

const (
	jsonbVersion = 1
	// maxJSONDepth is well within the server's stack, which limits anything deeper.
	maxJSONDepth = 100
)

func (e *Encoder) parseJSON(dst, text []byte) ([]byte, error) {
	if err := checkText(text); err != nil {
		return dst, err
	}
	w := &e.jsonb
	w.in, w.out, w.keys, w.members = text, dst, w.keys[:0], w.members[:0]
	w.out = append(w.out, 0, 0, 0, 0, jsonbVersion)
	ok := w.value(0) && w.peek() == 0
	field := w.out
	w.in, w.out = nil, nil
	switch {
	case ok && e.kind == JSON:
		return AppendField(field[:len(dst)], text), nil
	case ok:
		return closeField(field, len(dst)), nil
	case json.Valid(text):
		return dst, ErrAskServer
	}
	return dst, errJSON
}

// closeField sets the length of the last field, which begins at start.
func closeField(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// jsonbWriter moves JSON from in to out, spelled as the server prints a jsonb.
// Its methods report whether they could.
type jsonbWriter struct {
	in, out []byte
	// members and keys are stacks, shared by the objects that are open.
	members []member
	keys    []byte
	scratch []byte
}

// member has the bounds of `"key": value` in out, and of the unescaped key in keys.
type member struct{ start, end, keyStart, keyEnd int }

// peek skips space and returns the next byte, or 0 at the end.
func (w *jsonbWriter) peek() byte {
	for i, c := range w.in {
		if c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			w.in = w.in[i:]
			return c
		}
	}
	return 0
}

// pass moves c, if it comes next.
func (w *jsonbWriter) pass(c byte) bool {
	if w.peek() != c {
		return false
	}
	w.in, w.out = w.in[1:], append(w.out, c)
	if c == ',' || c == ':' {
		w.out = append(w.out, ' ')
	}
	return true
}

func (w *jsonbWriter) value(depth int) bool {
	switch w.peek() {
	case '"':
		_, ok := w.string()
		return ok
	case '{':
		return depth < maxJSONDepth && w.object(depth+1)
	case '[':
		return depth < maxJSONDepth && w.array(depth+1)
	case 't':
		return w.word("true")
	case 'f':
		return w.word("false")
	case 'n':
		return w.word("null")
	}
	return w.number()
}

func (w *jsonbWriter) word(word string) (ok bool) {
	w.in, ok = bytes.CutPrefix(w.in, []byte(word))
	w.out = append(w.out, word...)
	return ok
}

func (w *jsonbWriter) array(depth int) bool {
	if w.pass('['); w.pass(']') {
		return true
	}
	for w.value(depth) {
		if !w.pass(',') {
			return w.pass(']')
		}
	}
	return false
}

func (w *jsonbWriter) object(depth int) bool {
	if w.pass('{'); w.pass('}') {
		return true
	}
	firstMember, firstKey := len(w.members), len(w.keys)
	for more := true; more; more = w.pass(',') {
		m := member{start: len(w.out), keyStart: len(w.keys)}
		if w.peek() != '"' {
			return false
		}
		key, ok := w.string()
		w.keys = append(w.keys, key...)
		if m.keyEnd = len(w.keys); !ok || !w.pass(':') || !w.value(depth) {
			return false
		}
		m.end = len(w.out)
		w.members = append(w.members, m)
	}
	w.order(w.members[firstMember:])
	w.members, w.keys = w.members[:firstMember], w.keys[:firstKey]
	return w.pass('}')
}

// compare puts shorter keys first.
func (w *jsonbWriter) compare(a, b member) int {
	if order := cmp.Compare(a.keyEnd-a.keyStart, b.keyEnd-b.keyStart); order != 0 {
		return order
	}
	return bytes.Compare(w.keys[a.keyStart:a.keyEnd], w.keys[b.keyStart:b.keyEnd])
}

// order sorts the members at the end of out, and keeps the last of those with one key.
func (w *jsonbWriter) order(members []member) {
	ordered := 1
	for ordered < len(members) && w.compare(members[ordered-1], members[ordered]) < 0 {
		ordered++
	}
	if ordered == len(members) {
		return
	}
	start := members[0].start
	w.scratch, w.out = append(w.scratch[:0], w.out[start:]...), w.out[:start]
	slices.SortStableFunc(members, w.compare)
	for i, m := range members {
		if i+1 == len(members) || w.compare(m, members[i+1]) != 0 {
			w.out = append(append(w.out, w.scratch[m.start-start:m.end-start]...), ", "...)
		}
	}
	w.out = w.out[:len(w.out)-2]
}

// string returns the string's content, which is valid until the next call of any method.
func (w *jsonbWriter) string() (content []byte, ok bool) {
	in := w.in[1:]
	n := plainPrefix(in)
	if n < len(in) && in[n] == '"' {
		w.out, w.in = append(w.out, w.in[:n+2]...), in[n+1:]
		return in[:n], true
	}
	for content = w.scratch[:0]; n < len(in); n = plainPrefix(in) {
		content, in = append(content, in[:n]...), in[n:]
		if in[0] == '"' {
			w.out, w.in, w.scratch = AppendJSONString(w.out, content), in[1:], content
			return content, true
		}
		r, size := scanEscape(in)
		if r == 0 {
			break
		}
		content, in = utf8.AppendRune(content, r), in[size:]
	}
	return nil, false
}

// plainPrefix counts the bytes that stand for themselves in a JSON string.
func plainPrefix(text []byte) int {
	for i, c := range text {
		if c < ' ' || c == '"' || c == '\\' {
			return i
		}
	}
	return len(text)
}

// The letters after a backslash, and what they stand for.
var escapeLetters, escapedBytes = []byte(`"\bfnrt/`), []byte("\"\\\b\f\n\r\t/")

// scanEscape returns 0 for anything that jsonb refuses, of which NUL is one.
func scanEscape(text []byte) (r rune, size int) {
	if len(text) < 2 || text[0] != '\\' {
		return 0, 0
	}
	if i := bytes.IndexByte(escapeLetters, text[1]); i >= 0 {
		return rune(escapedBytes[i]), 2
	}
	if r = scanCodeUnit(text); !utf16.IsSurrogate(r) {
		return r, 6
	}
	if r = utf16.DecodeRune(r, scanCodeUnit(text[6:])); r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

func scanCodeUnit(text []byte) rune {
	if len(text) < 6 || string(text[:2]) != `\u` {
		return 0
	}
	unit, _ := strconv.ParseUint(view(text[2:6]), 16, 16) // 0 if it is no number
	return rune(unit)
}

// AppendJSONString appends text in quotes, with the escapes that the server uses.
func AppendJSONString(dst, text []byte) []byte {
	const digits = "0123456789abcdef"
	dst = append(dst, '"')
	for {
		n := plainPrefix(text)
		if dst = append(dst, text[:n]...); n == len(text) {
			return append(dst, '"')
		}
		if i := bytes.IndexByte(escapedBytes, text[n]); i >= 0 {
			dst = append(dst, '\\', escapeLetters[i])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', digits[text[n]>>4], digits[text[n]&0xf])
		}
		text = text[n+1:]
	}
}

// number writes a number as a numeric prints: without an exponent, and without a minus on zero.
func (w *jsonbWriter) number() bool {
	unsigned, negative := bytes.CutPrefix(w.in, []byte("-"))
	whole, rest := cutDigits(unsigned)
	if len(whole) == 0 || len(whole) > 1 && whole[0] == '0' {
		return false
	}
	if len(rest) > 1 && rest[0] == '.' && isDigit(rest[1]) {
		_, rest = cutDigits(rest[1:])
	}
	hasExponent := len(rest) > 0 && rest[0]|0x20 == 'e'
	if hasExponent {
		rest, _ = cutSign(rest[1:])
		_, rest = cutDigits(rest)
	}
	text := w.in[:len(w.in)-len(rest)]
	if w.in = rest; len(text) > maxNumericDigits {
		return false
	}
	if !hasExponent && (!negative || whole[0] != '0') {
		w.out = append(w.out, text...)
		return true
	}
	d, err := scanDecimal(w.scratch, text)
	if err == nil {
		w.out, w.scratch = AppendDecimal(w.out, d.digits, d.scale, d.negative), d.digits
	}
	return err == nil
}
