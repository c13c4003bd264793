package pgcopy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

var errArray = errors.New("not an array; write it as {a,b,c}")

// parseArray reads arrays of one dimension. Servers differ on stray quotes, backslashes and
// braces, so those are theirs to judge.
func (e *Encoder) parseArray(dst, text []byte) ([]byte, error) {
	elem := e.elem.typ
	text = trimSpace(text)
	switch {
	case len(text) < 2 || text[0] != '{' && !bytes.Contains(text, []byte("=")):
		return dst, errArray
	case text[0] != '{' || text[len(text)-1] != '}' || e.elem.kind == Other || elem.DeclaredOID != elem.OID:
		return dst, ErrAskServer
	}
	// The header is the number of dimensions, whether there are NULLs, and the elements' type.
	start := len(dst)
	field := binary.BigEndian.AppendUint32(append(dst, make([]byte, 12)...), elem.OID)
	if text = trimSpace(text[1 : len(text)-1]); len(text) == 0 {
		return closeField(field, start), nil
	}
	field[start+7] = 1
	field = append(field, 0, 0, 0, 0, 0, 0, 0, 1) // the length, and the first subscript
	for count := uint32(1); ; count++ {
		value, rest, quoted, ok := e.scanElement(text)
		if !ok {
			return dst, ErrAskServer
		}
		var err error
		if !quoted && isWord(value, "null") {
			field[start+11] = 1
			field = append(field, Null...)
		} else if field, err = e.elem.Text(field, value); err != nil {
			if errors.Is(err, ErrAskServer) {
				return dst, ErrAskServer
			}
			return dst, fmt.Errorf("element %d: %w", count, err)
		}
		if len(rest) == 0 {
			binary.BigEndian.PutUint32(field[start+16:], count)
			return closeField(field, start), nil
		}
		text = trimSpace(rest[1:])
	}
}

// scanElement returns a rest that is empty or begins with a comma.
func (e *Encoder) scanElement(text []byte) (value, rest []byte, quoted, ok bool) {
	if len(text) == 0 || text[0] != '"' {
		n := 0
		for ; n < len(text) && text[n] != ','; n++ {
			if c := text[n]; c == '"' || c == '\\' || c == '{' || c == '}' || c == '\v' {
				return nil, nil, false, false
			}
		}
		return trimSpace(text[:n]), text[n:], false, n > 0
	}
	value = e.scratch[:0]
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			e.scratch, rest = value, trimSpace(text[i+1:])
			return value, rest, true, len(rest) == 0 || rest[0] == ','
		}
		if text[i] == '\\' && i+1 < len(text) && text[i+1] < 0x80 {
			i++
		} else if text[i] == '\\' {
			break
		}
		value = append(value, text[i])
	}
	return nil, nil, false, false
}

// AppendArrayElement appends text in the quotes of an array literal.
func AppendArrayElement(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}
