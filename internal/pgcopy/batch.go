// Package pgcopy encodes values as PostgreSQL's binary COPY does.
//
// A field is a big-endian int32 length and that many bytes, which are exactly
// those that the server would send for the stored value. A row is its fields,
// back to back, without COPY's leading field count.
package pgcopy

import "encoding/binary"

const (
	// Null is the field of an SQL NULL.
	Null = "\xff\xff\xff\xff"
	// Absent is the field of a column that the row's file lacks. It never reaches the server.
	Absent = "\xff\xff\xff\xfe"
)

// Batch is some rows of one file, in the file's order.
type Batch struct {
	Data []byte
	// Ends[i] is where row i ends in Data.
	Ends []int
	// Lines[i] is the line, or the Parquet row, at which row i begins, from 1.
	Lines []int64
}

// Row returns row i.
func (b *Batch) Row(i int) []byte {
	if i == 0 {
		return b.Data[:b.Ends[0]]
	}
	return b.Data[b.Ends[i-1]:b.Ends[i]]
}

// EndRow closes the row that has been appended to Data.
func (b *Batch) EndRow(line int64) {
	b.Ends = append(b.Ends, len(b.Data))
	b.Lines = append(b.Lines, line)
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() { b.Data, b.Ends, b.Lines = b.Data[:0], b.Ends[:0], b.Lines[:0] }

// FieldSize returns the size of the field at the start of row, length included.
func FieldSize(row []byte) int {
	return 4 + max(0, int(int32(binary.BigEndian.Uint32(row))))
}

// Split appends the fields of row to fields.
func Split(fields [][]byte, row []byte) [][]byte {
	for len(row) > 0 {
		size := FieldSize(row)
		fields, row = append(fields, row[:size]), row[size:]
	}
	return fields
}

// AppendField appends value as a field.
func AppendField[Bytes []byte | string](dst []byte, value Bytes) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
}

// Cut returns the first field of row, and the others.
func Cut(row []byte) (field, rest []byte) {
	size := FieldSize(row)
	return row[:size], row[size:]
}

// Size returns the size of the first fields of row.
func Size(row []byte, fields int) int {
	size := 0
	for range fields {
		size += FieldSize(row[size:])
	}
	return size
}

// ReadInt reads a field that holds 2, 4 or 8 bytes of a signed number, such as a date or a timestamp.
func ReadInt(field []byte) (n int64, ok bool) {
	switch value := field[4:]; len(value) {
	case 2:
		return int64(int16(binary.BigEndian.Uint16(value))), true
	case 4:
		return int64(int32(binary.BigEndian.Uint32(value))), true
	case 8:
		return int64(binary.BigEndian.Uint64(value)), true
	}
	return 0, false
}

// AppendInt64 appends the field of a bigint.
func AppendInt64(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(dst, 8), uint64(n))
}
