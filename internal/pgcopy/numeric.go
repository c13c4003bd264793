package pgcopy

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

// A numeric is sent as four int16s and then its digits in groups of four, without zero groups at
// either end: the number of groups, the power of 10000 of the first, the sign and the scale shown.
const (
	numericHeader   = 8
	numericNegative = 0x4000
	numericNaN      = "\x00\x00\x00\x08\x00\x00\x00\x00\xc0\x00\x00\x00"
	// The scale of 32 is an accident of how the server stores infinities.
	numericInfinity      = "\x00\x00\x00\x08\x00\x00\x00\x00\xd0\x00\x00\x20"
	numericMinusInfinity = "\x00\x00\x00\x08\x00\x00\x00\x00\xf0\x00\x00\x20"
	// maxNumericDigits is well within the server's limits, which it applies to anything longer.
	maxNumericDigits = 10_000
)

func (e *Encoder) parseNumeric(dst, text []byte) ([]byte, error) {
	if dst, ok := e.Plain(dst, text, true); ok {
		return dst, nil
	}
	if len(text) > maxNumericDigits {
		return dst, ErrAskServer
	}
	d, err := e.scanDecimal(text)
	if err == nil {
		return e.appendNumeric(dst, d)
	}
	switch v, special := scanSpecial(text); {
	case !special:
		return dst, err
	case math.IsNaN(v):
		return append(dst, numericNaN...), nil
	case e.limit > 0:
		return dst, e.errRange()
	case v > 0:
		return append(dst, numericInfinity...), nil
	}
	return append(dst, numericMinusInfinity...), nil
}

// appendSmallNumeric is appendNumeric in one machine word.
func (e *Encoder) appendSmallNumeric(dst []byte, digits uint64, scale int, negative bool) ([]byte, bool) {
	shown := scale
	if e.limit > 0 {
		if shown = e.scale; shown < 0 {
			return dst, false
		}
		if scale > shown {
			unit := powersOfTen[scale-shown]
			digits, scale = (digits+unit/2)/unit, shown
		}
		if room := int(e.limit) - shown + scale; room < len(powersOfTen) && digits >= powersOfTen[max(room, 0)] {
			return dst, false
		}
	}

	// Groups come out last first. Constant divisors make each division a multiplication.
	var group uint64
	switch scale & 3 {
	case 0:
		group, digits = digits%10000, digits/10000
	case 1:
		group, digits = digits%10*1000, digits/10
	case 2:
		group, digits = digits%100*100, digits/100
	case 3:
		group, digits = digits%1000*10, digits/1000
	}
	weight := -((scale + 3) >> 2)
	for group == 0 && digits > 0 {
		group, digits, weight = digits%10000, digits/10000, weight+1
	}
	// first and second hold the groups, from their high ends.
	first, second, groups := group<<48, uint64(0), min(1, int(group))
	for ; digits > 0; digits /= 10000 {
		first, second = first>>16|digits%10000<<48, second>>16|first<<48
		groups, weight = groups+1, weight+1
	}
	dst = slices.Grow(dst, 4+numericHeader+16)
	field := dst[len(dst) : len(dst)+4+numericHeader+16]
	putNumericHeader(field, groups, weight, shown, negative)
	binary.BigEndian.PutUint64(field[12:], first)
	binary.BigEndian.PutUint64(field[20:], second)
	return dst[:len(dst)+4+numericHeader+2*groups], true
}

func putNumericHeader(field []byte, groups, weight, shown int, negative bool) {
	header := uint64(shown)
	if groups > 0 {
		header |= uint64(groups)<<48 | uint64(uint16(weight))<<32
		if negative {
			header |= numericNegative << 16
		}
	}
	binary.BigEndian.PutUint32(field, uint32(numericHeader+2*groups))
	binary.BigEndian.PutUint64(field[4:], header)
}

func (e *Encoder) appendNumeric(dst []byte, d decimal) ([]byte, error) {
	shown := d.scale
	if e.limit > 0 {
		d, shown = d.round(e.scale), e.scale
		if len(d.digits) > 0 && d.wholeDigits() > int(e.limit)-e.scale {
			return dst, e.errRange()
		}
	}
	start, power := len(dst), d.wholeDigits()-1
	weight := power >> 2
	dst = append(dst, make([]byte, 4+numericHeader)...)
	digits := bytes.TrimRight(d.digits, "0")
	for width := power&3 + 1; len(digits) > 0; width = 4 {
		taken, group := min(width, len(digits)), uint16(0)
		for _, c := range digits[:taken] {
			group = group*10 + uint16(c-'0')
		}
		dst, digits = binary.BigEndian.AppendUint16(dst, group*uint16(powersOfTen[width-taken])), digits[taken:]
	}
	putNumericHeader(dst[start:], (len(dst)-start-4-numericHeader)/2, weight, max(shown, 0), d.negative)
	return dst, nil
}

// round rounds half away from zero, in place.
func (d decimal) round(scale int) decimal {
	if d.scale <= scale {
		return d
	}
	kept := d.wholeDigits() + scale
	if kept < 0 || d.digits[kept] < '5' {
		d.digits, d.scale = d.digits[:max(kept, 0)], scale
		return d
	}
	// Nines at the end become zeros, which need not be kept.
	carried := len(bytes.TrimRight(d.digits[:kept], "9"))
	d.scale = scale - (kept - carried)
	if carried == 0 {
		d.digits = append(d.digits[:0], '1')
		return d
	}
	d.digits = d.digits[:carried]
	d.digits[carried-1]++
	return d
}

// AppendDecimal appends the text of digits / 10^scale as a numeric prints it.
func AppendDecimal(dst, digits []byte, scale int, negative bool) []byte {
	digits = bytes.TrimLeft(digits, "0")
	if len(digits) == 0 {
		scale = max(scale, 0)
	} else if negative {
		dst = append(dst, '-')
	}
	whole := len(digits) - scale
	if whole <= 0 {
		dst = append(dst, '0')
	}
	point := min(max(whole, 0), len(digits))
	dst = appendRepeated(append(dst, digits[:point]...), '0', -scale)
	if scale > 0 {
		dst = append(appendRepeated(append(dst, '.'), '0', -whole), digits[point:]...)
	}
	return dst
}

func appendRepeated(dst []byte, c byte, count int) []byte {
	for range count {
		dst = append(dst, c)
	}
	return dst
}
