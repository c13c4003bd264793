package rowset

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/table"
)

// A normaliser appends bytes that are equal exactly when the values are equal
// to the server, and that are never the start of another value's bytes.
type normaliser func(dst, value []byte) []byte

// sortable returns the normaliser that also keeps the type's order, text in byte order, or nil.
func sortable(t table.Type) normaliser {
	if t.Category == "E" {
		return func(dst, label []byte) []byte {
			return binary.BigEndian.AppendUint32(dst, uint32(slices.Index(t.Labels, string(label))))
		}
	}
	switch t.Name {
	case "int2", "int4", "int8", "money", "date", "time", "timestamp", "timestamptz":
		return appendSigned
	case "bool", "uuid", "oid", "pg_lsn", "macaddr", "macaddr8":
		return func(dst, value []byte) []byte { return append(dst, value...) }
	case "text", "varchar", "name":
		return appendText
	case "bpchar":
		return func(dst, value []byte) []byte { return appendText(dst, bytes.TrimRight(value, " ")) }
	case "float4", "float8":
		return appendFloat
	case "numeric":
		return appendNumeric
	}
	return nil
}

// comparableInGo returns a normaliser for the type, or nil if only the server can judge it.
func comparableInGo(t table.Type) normaliser {
	switch t.Name {
	case "bytea", "inet", "cidr", "bit", "varbit", "char":
		return pgcopy.AppendField[[]byte]
	}
	return sortable(t)
}

// CanOrderBy reports whether a column of the type can decide between rows.
func CanOrderBy(t table.Type) bool { return sortable(t) != nil }

func appendSigned(dst, value []byte) []byte {
	return append(append(dst, value[0]^0x80), value[1:]...)
}

func appendText(dst, value []byte) []byte { return append(append(dst, value...), 0) }

func appendFloat(dst, value []byte) []byte {
	number := float64(math.Float32frombits(binary.BigEndian.Uint32(value)))
	if len(value) == 8 {
		number = math.Float64frombits(binary.BigEndian.Uint64(value))
	}
	bits := math.Float64bits(number)
	switch {
	case math.IsNaN(number):
		bits = math.MaxUint64
	case number < 0:
		bits = ^bits
	default:
		bits |= 1 << 63
	}
	return binary.BigEndian.AppendUint64(dst, bits)
}

// appendNumeric leaves out the display scale, in which alone 1.0 and 1.00 differ.
func appendNumeric(dst, value []byte) []byte {
	const negative, notANumber, infinity, minusInfinity = 0x4000, 0xC000, 0xD000, 0xF000
	weight, sign, digits := value[2:4], binary.BigEndian.Uint16(value[4:]), value[8:]
	switch {
	case sign == minusInfinity:
		return append(dst, 0)
	case sign == infinity:
		return append(dst, 4)
	case sign == notANumber:
		return append(dst, 5)
	case len(digits) == 0:
		return append(dst, 2)
	}
	start := len(dst)
	dst = appendSigned(append(dst, 3), weight)
	for ; len(digits) > 0; digits = digits[2:] {
		dst = binary.BigEndian.AppendUint16(dst, binary.BigEndian.Uint16(digits)+1)
	}
	dst = append(dst, 0, 0)
	if sign == negative {
		for i := start; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
		dst[start] = 1
	}
	return dst
}
