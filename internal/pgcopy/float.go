package pgcopy

import (
	"bytes"
	"math"
	"strconv"
)

// appendSmallFloat divides two exact floats, which rounds correctly.
func (e *Encoder) appendSmallFloat(dst []byte, digits uint64, scale int, negative bool) ([]byte, bool) {
	var sign uint64
	if negative {
		sign = 1
	}
	switch {
	case e.kind == Float8 && digits < exactFloat8:
		v := float64(int64(digits)) / float64(int64(powersOfTen[scale]))
		return appendUint64Field(dst, math.Float64bits(v)|sign<<63), true
	case digits < exactFloat4 && scale <= 10:
		v := float32(int64(digits)) / float32(int64(powersOfTen[scale]))
		return appendUint32Field(dst, math.Float32bits(v)|uint32(sign)<<31), true
	}
	return dst, false
}

// scanSpecial reads NaN and the infinities.
func scanSpecial(text []byte) (float64, bool) {
	text = trimSpace(text)
	word, negative := cutSign(text)
	if isWord(word, "inf") || isWord(word, "infinity") {
		return math.Inf(int(signed(1, negative))), true
	}
	return math.NaN(), isWord(text, "nan")
}

func (e *Encoder) parseFloat(dst, text []byte) ([]byte, error) {
	if dst, ok := e.Plain(dst, text, true); ok {
		return dst, nil
	}
	bits := 64
	if e.kind == Float4 {
		bits = 32
	}
	// Go reads a few spellings that the server does not, and calls an underflow zero.
	v, err := strconv.ParseFloat(view(trimSpace(text)), bits)
	if err == nil && v != 0 && bytes.IndexByte(text, '_') < 0 {
		return e.appendFloat(dst, v), nil
	}
	d, err := e.scanDecimal(text)
	switch {
	case err == nil && len(d.digits) == 0:
		return e.appendFloat(dst, v), nil
	case err == nil:
		return dst, e.errRange()
	case bytes.Contains(bytes.ToLower(text), []byte("nan")): // C also reads -nan and nan(1)
		return dst, ErrAskServer
	}
	return dst, err
}

// appendFloat gives every NaN the bits that the server reads NaN as.
func (e *Encoder) appendFloat(dst []byte, v float64) []byte {
	if math.IsNaN(v) {
		v = math.Float64frombits(0x7ff8 << 48)
	}
	if e.kind == Float4 {
		return appendUint32Field(dst, math.Float32bits(float32(v)))
	}
	return appendUint64Field(dst, math.Float64bits(v))
}

// Float appends a float that was stored in 32 or 64 bits. A numeric takes the shortest decimal
// that stands for it, so that 0.1 stays 0.1.
func (e *Encoder) Float(dst []byte, v float64, bits int) ([]byte, bool) {
	switch size := math.Abs(v); {
	case e.kind == Float8, e.kind == Float4 && (bits == 32 || size > 1e-37 && size < 1e38):
		return e.appendFloat(dst, v), true
	case e.kind == Integer && v == math.Trunc(v) && !InexactID(v, bits):
		return e.appendInteger(dst, int64(v))
	case e.kind == Numeric && bits == 64 && e.limit > 0 && e.scale >= 0 && e.scale <= smallDigits:
		// No two decimals of up to 15 digits are the same float.
		unit := float64(int64(powersOfTen[e.scale]))
		if digits := math.Floor(size*unit + 0.5); digits < 1e15 && digits/unit == size {
			return e.appendSmallNumeric(dst, uint64(int64(digits)), e.scale, v < 0)
		}
	}
	return dst, false
}

// InexactID reports whether v is too large for a float of its size to hold every whole number.
func InexactID(v float64, bits int) bool {
	return math.Abs(v) >= exactFloat8 || bits == 32 && math.Abs(v) >= exactFloat4
}
