package pgcopy

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/jackc/pgx/v5/pgtype"
)

var (
	errEncoding = errors.New("not valid UTF-8; save the file as UTF-8, or name its encoding with `csv: {encoding: ...}`")
	errNUL      = errors.New("holds a NUL byte, which PostgreSQL cannot store in text; remove it, or use a bytea column")
	errBool     = errors.New("not a boolean; write true or false, yes or no, on or off, 1 or 0")
	errUUID     = errors.New("not a UUID; write its 32 hexadecimal digits")
)

// checkText refuses what no text in PostgreSQL can hold.
func checkText(text []byte) error {
	switch {
	case plainASCII(text):
		return nil
	case !utf8.Valid(text):
		return errEncoding
	case bytes.IndexByte(text, 0) >= 0:
		return errNUL
	}
	return nil
}

// plainASCII reports whether all bytes are 1 to 127. Subtracting 1 gives NUL a high bit too.
func plainASCII(text []byte) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	if len(text) < 8 {
		var seen byte
		for _, c := range text {
			seen |= c | (c - 1)
		}
		return seen < 0x80
	}
	word := binary.LittleEndian.Uint64(text[len(text)-8:])
	seen := word | (word - ones)
	for ; len(text) > 8; text = text[8:] {
		word = binary.LittleEndian.Uint64(text)
		seen |= word | (word - ones)
	}
	return seen&highs == 0
}

func isSpace(c byte) bool { return c == ' ' || c-'\t' < 5 }

func isDigit(c byte) bool { return c-'0' < 10 }

// trimSpace removes what the server's input functions skip, which is ASCII space alone.
func trimSpace(text []byte) []byte {
	for len(text) > 0 && isSpace(text[0]) {
		text = text[1:]
	}
	for len(text) > 0 && isSpace(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

// isWord compares text with a word of lower-case ASCII letters, ignoring case.
func isWord(text []byte, word string) bool {
	if len(text) != len(word) {
		return false
	}
	for i, c := range text {
		if c|0x20 != word[i] {
			return false
		}
	}
	return true
}

// view returns text as a string without copying it, for calls that do not keep it.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// Verbatim appends a text that is plain ASCII, if the column is one that takes it as it is. It is the quick way of Text.
func (e *Encoder) Verbatim(dst, text []byte) ([]byte, bool) {
	if e.kind != Text || e.limit != 0 && (int64(len(text)) > e.limit || e.typ.OID == pgtype.BPCharOID) || !plainASCII(text) {
		return dst, false
	}
	return AppendField(dst, text), true
}

func (e *Encoder) appendString(dst, text []byte) ([]byte, error) {
	if err := checkText(text); err != nil {
		return dst, err
	}
	limit, padded := int(e.limit), e.typ.OID == pgtype.BPCharOID
	if limit == 0 || len(text) <= limit && !padded {
		return AppendField(dst, text), nil
	}
	missing := limit - utf8.RuneCount(text)
	if missing < 0 {
		// The server drops surplus characters if all are spaces.
		end := len(text) + missing
		if len(bytes.TrimRight(text, " ")) > end {
			return dst, fmt.Errorf("too long for %s; shorten it, or widen the column", e.typ.BaseSQL)
		}
		return AppendField(dst, text[:end]), nil
	}
	if !padded {
		missing = 0
	}
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(text)+missing)), text...)
	return appendRepeated(dst, ' ', missing), nil
}

func (e *Encoder) parseLabel(dst, text []byte) ([]byte, error) {
	if _, known := e.labels[string(text)]; !known {
		return dst, fmt.Errorf("not a label of %s; correct it, or add the label with ALTER TYPE", e.typ.BaseSQL)
	}
	return AppendField(dst, text), nil
}

func parseBool(dst, text []byte) ([]byte, error) {
	text = trimSpace(text)
	begins := func(word string) bool { return len(text) <= len(word) && isWord(text, word[:len(text)]) }
	switch {
	case len(text) == 0:
	case begins("true"), string(text) == "1", begins("yes"), isWord(text, "on"):
		return appendBool(dst, true), nil
	case begins("false"), string(text) == "0", begins("no"), len(text) > 1 && begins("off"):
		return appendBool(dst, false), nil
	}
	return dst, errBool
}

func appendBool(dst []byte, v bool) []byte {
	var b byte
	if v {
		b = 1
	}
	return append(dst, 0, 0, 0, 1, b)
}

// Bool appends a boolean.
func (e *Encoder) Bool(dst []byte, v bool) ([]byte, bool) {
	if e.kind != Bool {
		return dst, false
	}
	return appendBool(dst, v), true
}

// hexValues has 0xff for a byte that is no hexadecimal digit.
var hexValues = func() (values [256]byte) {
	for c := range values {
		values[c] = byte(strings.IndexRune("0123456789abcdef", rune(c)))
		if c >= 'A' && c <= 'F' {
			values[c] = byte(c - 'A' + 10)
		}
	}
	return values
}()

const uuidSize = 16

// parseUUID allows braces around the whole, and a hyphen after any four digits.
func parseUUID(dst, text []byte) ([]byte, error) {
	if len(text) > 2 && text[0] == '{' && text[len(text)-1] == '}' {
		text = text[1 : len(text)-1]
	}
	var id [uuidSize]byte
	var seen byte
	for i := 0; i < uuidSize; i += 2 {
		if i > 0 && len(text) > 0 && text[0] == '-' {
			text = text[1:]
		}
		if len(text) < 4 {
			return dst, errUUID
		}
		a, b, c, d := hexValues[text[0]], hexValues[text[1]], hexValues[text[2]], hexValues[text[3]]
		id[i], id[i+1], text = a<<4|b, c<<4|d, text[4:]
		seen |= a | b | c | d
	}
	if len(text) > 0 || seen > 0xf {
		return dst, errUUID
	}
	return AppendField(dst, id[:]), nil
}

func parseBytea(dst, text []byte) ([]byte, error) {
	if digits, isHex := bytes.CutPrefix(text, []byte(`\x`)); isHex {
		if field, err := hex.AppendDecode(binary.BigEndian.AppendUint32(dst, uint32(len(digits)/2)), digits); err == nil {
			return field, nil
		}
	}
	if bytes.IndexByte(text, '\\') >= 0 || checkText(text) != nil {
		return dst, ErrAskServer
	}
	return AppendField(dst, text), nil
}

// Bytes appends raw bytes.
func (e *Encoder) Bytes(dst, v []byte) ([]byte, bool) {
	if e.kind == Bytea || e.kind == UUID && len(v) == uuidSize {
		return AppendField(dst, v), true
	}
	return dst, false
}
