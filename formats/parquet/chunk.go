package parquet

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"
	format "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
)

const (
	// listStep is how many levels of a list are decoded at a time.
	listStep = 1024
	// A block of rows may draw so many bytes and values from one column.
	maxBlockBytes  = 2 * maxPage
	maxBlockValues = 8 << 20

	errRowSize = unsupported("its rows are too large; keep a row under 64 MiB and 8 million values")
)

// vector is one leaf's values for some whole rows. NULLs have levels but no value.
type vector struct {
	*leaf
	definitions, repetitions []int16

	// The leaf's form decides which of these is used.
	ints   []int64
	floats []float64
	bytes  []format.ByteArray

	// cursor says how far the rows have been written, and kept where the next batch begins.
	cursor
	kept cursor
}

type cursor struct{ level, value int }

func (v *vector) reset(l *leaf) {
	clear(v.bytes)
	*v = vector{
		leaf: l, definitions: v.definitions[:0], repetitions: v.repetitions[:0],
		ints: v.ints[:0], floats: v.floats[:0], bytes: v.bytes[:0],
	}
}

func (v *vector) values() int { return len(v.ints) + len(v.floats) + len(v.bytes) }

// moveTail moves the levels from the given one on, with their values, to the end of dst.
func (v *vector) moveTail(dst *vector, level int) {
	values := 0
	for _, definition := range v.definitions[level:] {
		if definition == v.column.MaxDefinitionLevel() {
			values++
		}
	}
	moveLast(&dst.repetitions, &v.repetitions, len(v.definitions)-level)
	moveLast(&dst.definitions, &v.definitions, len(v.definitions)-level)
	moveLast(&dst.ints, &v.ints, values)
	moveLast(&dst.floats, &v.floats, values)
	moveLast(&dst.bytes, &v.bytes, values)
}

func moveLast[T any](dst, src *[]T, count int) {
	kept := max(0, len(*src)-count)
	*dst = append(*dst, (*src)[kept:]...)
	clear((*src)[kept:])
	*src = (*src)[:kept]
}

// chunk decodes one leaf of one row group, from start to end.
type chunk struct {
	leaf           *leaf
	offset, length int64
	pages          pages
	reader         file.ColumnChunkReader
	// ahead is what was decoded of a list beyond the rows asked for.
	ahead vector
	// spilled has the blocks of a chunk that is already decoded.
	spilled *bufio.Reader
}

// scratch holds values of the types that a vector stores in a wider one.
type scratch struct {
	bools  []bool
	ints   []int32
	int96s []format.Int96
	floats []float32
	fixed  []format.FixedLenByteArray
}

func (c *chunk) start(from *stream) {
	c.pages.start(from)
	//nolint:staticcheck // No other constructor takes a page reader.
	c.reader = file.NewColumnReader(c.pages.column, &c.pages, memory.DefaultAllocator, nil)
	c.ahead.reset(c.leaf)
}

// read decodes the next rows into v. After the last rows, nothing may be left.
func (c *chunk) read(v *vector, rows int, last bool, s *scratch) (err error) {
	v.reset(c.leaf)
	if c.spilled != nil {
		return readSpilled(c.spilled, v)
	}
	if c.leaf.column.MaxRepetitionLevel() > 0 {
		err = c.readLists(v, rows, s)
	} else {
		for loaded := c.pages.loaded; len(v.definitions) < rows && err == nil; {
			err = c.decode(v, rows-len(v.definitions), s)
			if c.pages.loaded-loaded > maxBlockBytes {
				return errRowSize
			}
		}
	}
	if err == nil && last && (len(c.ahead.definitions) > 0 || c.reader.HasNext()) {
		return errRowCount
	}
	return cmp.Or(err, c.reader.Err())
}

// readLists decodes until it meets the start of the row after the last, or the chunk's end.
func (c *chunk) readLists(v *vector, rows int, s *scratch) error {
	c.ahead.moveTail(v, 0)
	for level, loaded := 0, c.pages.loaded; ; level++ {
		if level == len(v.repetitions) {
			switch {
			case rows == 0 && !c.reader.HasNext():
				return nil
			case level > maxBlockValues, c.pages.loaded-loaded > maxBlockBytes:
				return errRowSize
			}
			if err := c.decode(v, listStep, s); err != nil {
				return err
			}
		}
		if v.repetitions[level] == 0 {
			if rows--; rows < 0 {
				v.moveTail(&c.ahead, level)
				return nil
			}
		}
	}
}

// decode appends at least one level and at most count, all from one page.
func (c *chunk) decode(v *vector, count int, s *scratch) error {
	if !c.reader.HasNext() {
		return cmp.Or[error](c.reader.Err(), errRowCount)
	}
	if before := len(v.ints); c.leaf.julianDay != 0 {
		defer func() { toGregorian(v.ints[before:], c.leaf.julianDay) }()
	}
	switch r := c.reader.(type) {
	case *file.Int64ColumnChunkReader:
		return appendValues(r, v, &v.ints, count)
	case *file.Float64ColumnChunkReader:
		return appendValues(r, v, &v.floats, count)
	case *file.ByteArrayColumnChunkReader:
		return appendValues(r, v, &v.bytes, count)
	case *file.Int32ColumnChunkReader:
		if v.unsigned {
			return appendWidened(r, v, &s.ints, &v.ints, count, func(n int32) int64 { return int64(uint32(n)) })
		}
		return appendWidened(r, v, &s.ints, &v.ints, count, func(n int32) int64 { return int64(n) })
	case *file.Float32ColumnChunkReader:
		return appendWidened(r, v, &s.floats, &v.floats, count, func(n float32) float64 { return float64(n) })
	case *file.BooleanColumnChunkReader:
		return appendWidened(r, v, &s.bools, &v.ints, count, intOfBool)
	case *file.Int96ColumnChunkReader:
		return appendWidened(r, v, &s.int96s, &v.ints, count, microsOfInt96)
	case *file.FixedLenByteArrayColumnChunkReader:
		if v.form == formFloat {
			return appendWidened(r, v, &s.fixed, &v.floats, count, floatOfHalf)
		}
		return appendWidened(r, v, &s.fixed, &v.bytes, count, func(b format.FixedLenByteArray) format.ByteArray { return format.ByteArray(b) })
	}
	return errFooter
}

type columnReader[T any] interface {
	ReadBatchInPage(count int64, values []T, definitions, repetitions []int16) (levels int64, read int, err error)
}

// spare grows a slice, and returns the room for count more items.
func spare[T any](items *[]T, count int) []T {
	*items = slices.Grow(*items, count)
	return (*items)[len(*items) : len(*items)+count]
}

func appendValues[T any](r columnReader[T], v *vector, values *[]T, count int) error {
	definitions := spare(&v.definitions, count)
	var repetitions []int16
	if v.column.MaxRepetitionLevel() > 0 {
		repetitions = spare(&v.repetitions, count)
	}
	total, read, err := r.ReadBatchInPage(int64(count), spare(values, count), definitions, repetitions)
	if err != nil {
		return err
	}
	levels, top, present := int(total), v.column.MaxDefinitionLevel(), 0
	if top == 0 {
		clear(definitions)
	}
	// The library reports neither a level out of range nor a page that runs out of values.
	for _, definition := range definitions[:levels] {
		if definition == top {
			present++
		} else if uint16(definition) > uint16(top) {
			return errPage
		}
	}
	if levels == 0 || present != read {
		return errPage
	}
	v.definitions, *values = v.definitions[:len(v.definitions)+levels], (*values)[:len(*values)+read]
	if repetitions != nil {
		v.repetitions = v.repetitions[:len(v.definitions)]
	}
	return nil
}

func appendWidened[T, Wide any](r columnReader[T], v *vector, narrow *[]T, wide *[]Wide, count int, widen func(T) Wide) error {
	// One decoder writes through the byte slices that it finds here.
	clear(*narrow)
	*narrow = (*narrow)[:0]
	err := appendValues(r, v, narrow, count)
	room := spare(wide, len(*narrow))
	for i, value := range *narrow {
		room[i] = widen(value)
	}
	*wide = (*wide)[:len(*wide)+len(room)]
	return err
}

func intOfBool(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// floatOfHalf works out the subnormal numbers itself, because the library gets them wrong.
func floatOfHalf(value format.FixedLenByteArray) float64 {
	const sign, exponent = 0x8000, 0x7c00
	v := float64(float16.FromLEBytes(value).Float32())
	if bits := binary.LittleEndian.Uint16(value); bits&exponent == 0 {
		return math.Copysign(float64(bits&^sign)*0x1p-24, v)
	}
	return v
}

// microsOfInt96 reads the nanoseconds of a day, and its Julian number.
// A day beyond an int64 comes out at its edge, which no column takes.
func microsOfInt96(value format.Int96) int64 {
	const julian1970, maxDays = 2_440_588, math.MaxInt64/microsPerDay - 2
	nanos, days := int64(binary.LittleEndian.Uint64(value[:])), int64(int32(binary.LittleEndian.Uint32(value[8:])))-julian1970
	if days > maxDays || days < -maxDays {
		return outOfRange
	}
	return days*microsPerDay + microsOf(nanos, 9)
}
