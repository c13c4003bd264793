package pgcopy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
)

var (
	// ErrRoundedID is the cause for a text of which RoundedID holds.
	ErrRoundedID = errors.New("looks like an id that a spreadsheet has rounded; export the column as text, with all its digits")

	errNumber   = errors.New("not a number; correct it, or change the column's type")
	errFraction = errors.New("not a whole number; correct it, or make the column numeric")
	// ErrInexactID is the cause for a float of which InexactID holds.
	ErrInexactID = errors.New("a float this large has lost its last digits; export the column as integers or text")
)

var integerLimits = map[uint32]int64{pgtype.Int2OID: math.MaxInt16, pgtype.Int4OID: math.MaxInt32, pgtype.Int8OID: math.MaxInt64}

var powersOfTen = [...]uint64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
}

const (
	// smallDigits is how many decimal digits always fit an int64.
	smallDigits = 18
	// Every whole number below these is exact in a float of that size.
	exactFloat8 = 1 << 53
	exactFloat4 = 1 << 24
	// maxExponent is the greatest exponent that is read in Go.
	maxExponent = 1000
)

// scanSmall reads the common spelling of a number: a minus, and up to 18 digits and a point.
// The scale is -1 without a point.
func scanSmall(text []byte) (digits uint64, scale int, negative, ok bool) {
	if len(text) > 1 && text[0] == '-' {
		text, negative = text[1:], true
	}
	if len(text) == 0 || len(text) > smallDigits || string(text) == "." {
		return 0, 0, false, false
	}
	// Eight bytes at a time, the first being the least significant, leave no loop whose end is hard to predict.
	const ones = 0x0101010101010101
	scale = -1
	for size := (len(text)-1)&7 + 1; len(text) > 0; text, size = text[size:], 8 {
		word := (firstWord(text) ^ '0'*ones) << (uint(64-8*size) & 63)
		unit := uint64(1e8)
		if others := (word | (word + (0x80-10)*ones)) & (0x80 * ones); others != 0 {
			at := uint(bits.TrailingZeros64(others)) & 56
			if scale >= 0 || others&(others-1) != 0 || byte(word>>at) != '.'^'0' {
				return 0, 0, false, false
			}
			before := uint64(1)<<at - 1
			word, unit, scale = word&before<<8|word&(^before<<8), 1e7, len(text)-size+7-int(at/8)
		}
		word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
		word = (word*100 + word>>16) & 0x0000ffff0000ffff
		digits = digits*unit + (word*10000+word>>32)&0xffffffff
	}
	return digits, scale, negative, true
}

// firstWord returns eight bytes that begin with those of text, and may go on with any.
func firstWord(text []byte) (word uint64) {
	if cap(text) >= 8 {
		return binary.LittleEndian.Uint64(text[:8])
	}
	for i, c := range text {
		word |= uint64(c) << (8 * i)
	}
	return word
}

// Plain appends a number that is spelled in the common way, with a point only if point is set.
// It is the quick way of Text, for a caller that would otherwise look at the spelling first.
func (e *Encoder) Plain(dst, text []byte, point bool) ([]byte, bool) {
	digits, scale, negative, ok := scanSmall(text)
	switch {
	case !ok || scale >= 0 && !point:
	case e.kind == Integer && scale < 0:
		return e.appendInteger(dst, signed(digits, negative))
	case e.kind == Numeric:
		return e.appendSmallNumeric(dst, digits, max(scale, 0), negative)
	case e.kind == Float8, e.kind == Float4:
		return e.appendSmallFloat(dst, digits, max(scale, 0), negative)
	}
	return dst, false
}

// decimal is any number in decimal digits.
type decimal struct {
	// digits has no leading zeros, so it is empty for zero.
	digits []byte
	// scale counts the digits after the point; it is negative if they stop short of the units.
	scale                           int
	negative, hasPoint, hasExponent bool
}

// wholeDigits counts the digits before the point.
func (d decimal) wholeDigits() int { return len(d.digits) - d.scale }

func (d decimal) roundedID() bool {
	return d.hasExponent && d.scale < 0 && len(d.digits) > 0 && d.wholeDigits() > 11
}

func cutSign(text []byte) (rest []byte, negative bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

func cutDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

// scanDecimal reads a number, putting its digits in buffer.
func scanDecimal(buffer, text []byte) (d decimal, err error) {
	var whole, fraction []byte
	text, d.negative = cutSign(trimSpace(text))
	whole, rest := cutDigits(text)
	if d.hasPoint = len(rest) > 0 && rest[0] == '.'; d.hasPoint {
		fraction, rest = cutDigits(rest[1:])
	}
	if len(whole)+len(fraction) == 0 {
		return d, errNumber
	}
	d.scale = len(fraction)
	if d.hasExponent = len(rest) > 0 && rest[0]|0x20 == 'e'; d.hasExponent {
		exponent, err := strconv.Atoi(view(rest[1:]))
		if err != nil || exponent > maxExponent || exponent < -maxExponent {
			return d, ErrAskServer
		}
		d.scale -= exponent
	} else if len(rest) > 0 {
		// Some servers read 1_000 and 0x1F.
		if rest[0] == '_' || string(whole) == "0" && bytes.ContainsAny(rest[:1], "xXoObB") {
			return d, ErrAskServer
		}
		return d, errNumber
	}
	if whole = bytes.TrimLeft(whole, "0"); len(whole) == 0 {
		fraction = bytes.TrimLeft(fraction, "0")
	}
	d.digits = append(append(buffer[:0], whole...), fraction...)
	return d, nil
}

func (e *Encoder) scanDecimal(text []byte) (decimal, error) {
	d, err := scanDecimal(e.scratch, text)
	if err == nil {
		e.scratch = d.digits
	}
	return d, err
}

// RoundedID reports whether text is an exponent form of 10^11 or more whose digits stop short of
// the units, which is how a spreadsheet saves a long id.
func RoundedID(text []byte) bool {
	// Spreadsheets write a point or a signed exponent; a hash or a code such as 12e345 has neither.
	if len(text) < 4 || !isDigit(text[len(text)-1]) && !isSpace(text[len(text)-1]) || !bytes.ContainsAny(text, ".+") {
		return false
	}
	var buffer [32]byte
	d, err := scanDecimal(buffer[:], text)
	return err == nil && d.roundedID()
}

func (e *Encoder) errRange() error {
	return fmt.Errorf("out of range for %s; correct it, or widen the column", e.typ.BaseSQL)
}

func signed(magnitude uint64, negative bool) int64 {
	if negative {
		return -int64(magnitude)
	}
	return int64(magnitude)
}

func (e *Encoder) parseInteger(dst, text []byte) ([]byte, error) {
	if dst, ok := e.Plain(dst, text, true); ok {
		return dst, nil
	}
	d, err := e.scanDecimal(text)
	if err != nil {
		return dst, err
	}
	magnitude, err := e.wholeNumber(d)
	if err != nil {
		return dst, err
	}
	dst, ok := e.appendInteger(dst, signed(magnitude, d.negative))
	if !ok {
		return dst, e.errRange()
	}
	return dst, nil
}

// wholeNumber returns the magnitude of d, which must fit an int64.
func (e *Encoder) wholeNumber(d decimal) (magnitude uint64, err error) {
	whole := max(0, d.wholeDigits())
	switch {
	case len(d.digits) == 0:
		return 0, nil
	case d.roundedID():
		return 0, ErrRoundedID
	case len(bytes.TrimRight(d.digits, "0")) > whole:
		return 0, errFraction
	case whole > smallDigits+1:
		return 0, e.errRange()
	}
	for _, c := range d.digits[:min(whole, len(d.digits))] {
		magnitude = magnitude*10 + uint64(c-'0')
	}
	magnitude *= powersOfTen[max(0, -d.scale)]
	switch {
	case (d.hasPoint || d.hasExponent) && magnitude >= exactFloat8:
		return 0, ErrInexactID
	case magnitude > 1<<63, magnitude == 1<<63 && !d.negative:
		return 0, e.errRange()
	}
	return magnitude, nil
}

func (e *Encoder) appendInteger(dst []byte, v int64) ([]byte, bool) {
	switch {
	case v > e.limit || v < -e.limit-1:
		return dst, false
	case e.limit == math.MaxInt32:
		return appendUint32Field(dst, uint32(v)), true
	case e.limit == math.MaxInt64:
		return appendUint64Field(dst, uint64(v)), true
	}
	return append(dst, 0, 0, 0, 2, byte(v>>8), byte(v)), true
}

// Decimal appends unscaled / 10^scale; an integer has the scale 0.
func (e *Encoder) Decimal(dst []byte, unscaled int64, scale int) ([]byte, bool) {
	if scale < 0 || scale > smallDigits {
		return dst, false
	}
	magnitude := uint64(signed(uint64(unscaled), unscaled < 0))
	switch e.kind {
	case Integer:
		if scale == 0 {
			return e.appendInteger(dst, unscaled)
		}
		if unit := int64(powersOfTen[scale]); unscaled%unit == 0 {
			return e.appendInteger(dst, unscaled/unit)
		}
	case Numeric:
		return e.appendSmallNumeric(dst, magnitude, scale, unscaled < 0)
	case Float4, Float8:
		return e.appendSmallFloat(dst, magnitude, scale, unscaled < 0)
	}
	return dst, false
}
