package parquet

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"

	"warehouse-loader/internal/pgcopy"
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86_400
	microsPerDay    = secondsPerDay * microsPerSecond
	// outOfRange stands for a time that does not fit an int64 of microseconds.
	outOfRange = math.MinInt64
	// A decimal of more digits than a numeric column can declare is taken for damage.
	maxDecimalDigits = 1000
)

// microsOf converts a time that has so many decimals of a second, and cuts what is finer.
func microsOf(n int64, scale int) int64 {
	factor := int64(1000)
	switch scale {
	case 6:
		return n
	case 9:
		return pgcopy.FloorDiv(n, 1000)
	case 0:
		factor = microsPerSecond
	}
	if n > math.MaxInt64/factor || n < math.MinInt64/factor {
		return outOfRange
	}
	return n * factor
}

func (v *vector) interval(i int) (months, days, micros int64) {
	switch {
	case v.form == formMonths:
		return v.ints[i], 0, 0
	case v.form == formInterval:
		part := func(at int) int64 { return int64(int32(binary.LittleEndian.Uint32(v.bytes[i][at:]))) }
		return part(0), part(4), int64(uint32(part(8))) * 1000
	case v.scale == 9:
		return 0, 0, v.ints[i] / 1000
	}
	return 0, 0, microsOf(v.ints[i], v.scale)
}

// appendText appends value i as the server reads it, with instants on the clock of zone.
func (v *vector) appendText(dst []byte, i int, zone *time.Location) []byte {
	var digits [20]byte
	switch v.form {
	case formBool:
		return strconv.AppendBool(dst, v.ints[i] != 0)
	case formNumber:
		text, negative := bytes.CutPrefix(strconv.AppendInt(digits[:0], v.ints[i], 10), []byte("-"))
		return pgcopy.AppendDecimal(dst, text, v.scale, negative)
	case formUint64:
		return strconv.AppendUint(dst, uint64(v.ints[i]), 10)
	case formWideNumber:
		return appendWideNumber(dst, v.bytes[i], v.scale)
	case formFloat:
		return appendFloat(dst, v.floats[i], v.bits)
	case formDate:
		return appendDate(dst, v.ints[i])
	case formTimestamp:
		return appendTimestamp(dst, microsOf(v.ints[i], v.scale), v.instant, zone)
	case formTime:
		return appendClock(dst, microsOf(v.ints[i], v.scale))
	case formDuration, formMonths, formInterval:
		months, days, micros := v.interval(i)
		if months != 0 || days != 0 {
			dst = fmt.Appendf(dst, "%d mons %d days ", months, days)
		}
		return appendClock(dst, micros)
	case formUUID:
		id := v.bytes[i]
		return fmt.Appendf(dst, "%x-%x-%x-%x-%x", []byte(id[:4]), []byte(id[4:6]), []byte(id[6:8]), []byte(id[8:10]), []byte(id[10:]))
	case formBinary:
		return hex.AppendEncode(append(dst, `\x`...), v.bytes[i])
	}
	return append(dst, v.bytes[i]...)
}

func appendWideNumber(dst, number []byte, scale int) []byte {
	if len(number) > maxDecimalDigits/2 {
		return append(dst, textOutOfRange...)
	}
	n := new(big.Int).SetBytes(number)
	negative := len(number) > 0 && number[0] >= 0x80
	if negative {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(number))), n)
	}
	return pgcopy.AppendDecimal(dst, n.Append(nil, 10), scale, negative)
}

// appendFloat writes the shortest digits that stand for v, as pandas does in a CSV file.
func appendFloat(dst []byte, v float64, bits int) []byte {
	switch size := math.Abs(v); {
	case math.IsInf(v, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(v, -1):
		return append(dst, "-Infinity"...)
	case size >= 1e16, size < 1e-4 && size != 0:
		return strconv.AppendFloat(dst, v, 'e', -1, bits)
	case v == math.Trunc(v):
		return append(strconv.AppendFloat(dst, v, 'f', -1, bits), ".0"...)
	}
	return strconv.AppendFloat(dst, v, 'f', -1, bits)
}

// textOutOfRange is what a message shows for a value that cannot be spelled.
const textOutOfRange = "(out of range)"

// appendInfinity spells the greatest value and its negative as DuckDB means them.
func appendInfinity(dst []byte, n int64) []byte {
	if n < 0 {
		dst = append(dst, '-')
	}
	return append(dst, "infinity"...)
}

func appendDate(dst []byte, days int64) []byte {
	if days == math.MaxInt32 || days == -math.MaxInt32 {
		return appendInfinity(dst, days)
	}
	return appendMoment(dst, time.Unix(days*secondsPerDay, 0).UTC(), "-01-02")
}

func appendTimestamp(dst []byte, micros int64, instant bool, zone *time.Location) []byte {
	const layout = "-01-02T15:04:05.999999"
	switch {
	case micros == outOfRange:
		return append(dst, textOutOfRange...)
	case micros == math.MaxInt64, micros == -math.MaxInt64:
		return appendInfinity(dst, micros)
	case !instant:
		return appendMoment(dst, time.UnixMicro(micros).UTC(), layout)
	}
	moment := time.UnixMicro(micros).In(zone)
	if _, offset := moment.Zone(); offset%60 != 0 {
		return appendMoment(dst, moment, layout+"-07:00:00")
	}
	return appendMoment(dst, moment, layout+"-07:00")
}

// appendMoment writes the year, which the server counts without a 0, and then the layout.
func appendMoment(dst []byte, moment time.Time, layout string) []byte {
	year, era := moment.Year(), ""
	if year < 1 {
		year, era = 1-year, " BC"
	}
	return append(moment.AppendFormat(fmt.Appendf(dst, "%04d", year), layout), era...)
}

// appendClock writes a time of day, or a length of time of any number of hours.
func appendClock(dst []byte, micros int64) []byte {
	if micros == outOfRange {
		return append(dst, textOutOfRange...)
	}
	if micros < 0 {
		dst, micros = append(dst, '-'), -micros
	}
	return time.UnixMicro(micros).UTC().AppendFormat(fmt.Appendf(dst, "%02d", micros/(3600*microsPerSecond)), ":04:05.999999")
}
