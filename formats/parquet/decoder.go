package parquet

import (
	"encoding/binary"
	"time"

	format "github.com/apache/arrow-go/v18/parquet"

	"warehouse-loader/internal/pgcopy"
)

// batchBytes is when a batch is full, however few rows it has.
const batchBytes = 1 << 20

// Field says where one field of the rows comes from.
type Field struct {
	// Place is the column's place among the file's Names, or negative if the file lacks it.
	Place int
	// Key says that the column is part of the key, and so takes no rounded id.
	Key bool
}

// Output is where rows go.
type Output struct {
	Builder *pgcopy.Builder
	// Zone is the table's.
	Zone *time.Location
	// String appends one of the file's strings to Builder, by the rules for a value in a CSV file.
	String func(row int64, field int, text []byte)
	// Supply appends a field that the file lacks.
	Supply func(field int)
}

// Decoder turns blocks into rows. Each worker has its own.
type Decoder struct {
	Output

	file    *File
	vectors []vector
	scratch scratch
	fields  []plan
	// row is the next to write, and end the one after the block, from 1.
	row, end int64
	// keptRow is where the next Write begins.
	keptRow int64
	// text and part hold the spelling of a value and of its parts.
	text, part []byte
	// warmed keeps the compiler from dropping the reads of warm.
	warmed byte
}

// plan is how one field is written.
type plan struct {
	Field
	encoder *pgcopy.Encoder
	// A flat column has a vector and a nested one a node.
	vector  *vector
	node    *node
	defined int16
	// dense says that the vector has no NULL.
	dense bool
}

// Load decodes a block, whose rows are to have these fields.
func (d *Decoder) Load(block Block, fields []Field) error {
	d.file, d.keptRow = block.group.scan.file, block.group.firstRow+block.first+1
	d.end = d.keptRow + int64(block.Rows)
	if missing := len(d.file.leaves) - len(d.vectors); missing > 0 {
		d.vectors = append(d.vectors, make([]vector, missing)...)
	}
	d.fields = d.fields[:0]
	for _, field := range fields {
		p := plan{Field: field}
		if field.Place >= 0 {
			if p.node = d.file.columns[field.Place]; p.node.shape == scalar {
				p.vector, p.defined, p.node = &d.vectors[p.node.first], p.node.defined, nil
			}
		}
		d.fields = append(d.fields, p)
	}
	err := block.decode(d.vectors, &d.scratch)
	for i := range d.fields {
		if p := &d.fields[i]; p.vector != nil {
			p.dense = p.vector.values() == len(p.vector.definitions)
			d.warmed += warm(p.vector.bytes)
		}
	}
	return err
}

// warm reads a byte of each value. They may lie all over a dictionary, and
// in so short a loop the processor waits for many of them at once.
func warm(values []format.ByteArray) (sum byte) {
	for _, value := range values {
		if len(value) > 0 {
			sum += value[0]
		}
	}
	return sum
}

// More reports whether the block has rows that are not yet kept.
func (d *Decoder) More() bool { return d.keptRow < d.end }

// Keep moves on from the rows of the last Write.
func (d *Decoder) Keep() {
	d.keptRow = d.row
	for i := range d.vectors {
		v := &d.vectors[i]
		if v.kept = v.cursor; !d.More() {
			clear(v.bytes) // they hold on to their pages
		}
	}
}

// Write appends the block's next rows until they make a batch; without Keep, the same ones again.
func (d *Decoder) Write(to Output) (err error) {
	defer d.file.explain(&err)
	b := to.Builder
	d.Output, d.row = to, d.keptRow
	if d.Zone == nil {
		d.Zone = time.UTC
	}
	for i := range d.vectors {
		d.vectors[i].cursor = d.vectors[i].kept
	}
	for i := range d.fields {
		d.fields[i].encoder = b.Encoders[i]
	}
	for ; d.row < d.end && b.Size() < batchBytes; d.row++ {
		for i := range d.fields {
			p := &d.fields[i]
			switch v := p.vector; {
			case v != nil:
				if v.level++; !p.dense && v.definitions[v.level-1] < p.defined {
					b.Null(i)
				} else if !d.writeDirect(i, p, v) {
					d.writeSpelled(i, p, v)
				}
			case p.node != nil:
				if err := d.writeNested(i, p); err != nil {
					return err
				}
			default:
				d.Supply(i)
			}
		}
		b.EndRow(d.row)
	}
	return nil
}

// writeDirect writes the vector's next value if the column takes it as it is.
func (d *Decoder) writeDirect(field int, p *plan, v *vector) (ok bool) {
	e, data, i := p.encoder, d.Builder.Data, v.value
	switch v.form {
	case formString, formJSON, formBinary:
		if v.form == formBinary {
			data, ok = e.Bytes(data, v.bytes[i])
		}
		if !ok {
			v.value++
			d.String(d.row, field, v.bytes[i])
			return true
		}
	case formNumber:
		data, ok = e.Decimal(data, v.ints[i], v.scale)
	case formWideNumber:
		if n, fits := narrow(v.bytes[i]); fits {
			data, ok = e.Decimal(data, n, v.scale)
		}
	case formFloat:
		data, ok = e.Float(data, v.floats[i], v.bits)
		ok = ok && (!p.Key || !losesID(p, v))
	case formTimestamp:
		data, ok = e.Timestamp(data, microsOf(v.ints[i], v.scale), v.instant)
	case formDate:
		data, ok = e.Date(data, v.ints[i])
	case formBool:
		if data, ok = e.Bool(data, v.ints[i] != 0); !ok {
			data, ok = e.Decimal(data, v.ints[i], 0)
		}
	case formUint64:
		if v.ints[i] >= 0 {
			data, ok = e.Decimal(data, v.ints[i], 0)
		}
	case formTime:
		data, ok = e.Time(data, microsOf(v.ints[i], v.scale))
	case formUUID:
		data, ok = e.Bytes(data, v.bytes[i])
	case formDuration, formMonths, formInterval:
		if months, days, micros := v.interval(i); micros != outOfRange {
			data, ok = e.Interval(data, months, days, micros)
		}
		// A column that is no interval takes what the file stores.
		if !ok && v.form == formInterval {
			data, ok = e.Bytes(data, v.bytes[i])
		} else if !ok {
			data, ok = e.Decimal(data, v.ints[i], 0)
		}
	}
	if ok {
		d.Builder.Data = data
		v.value++
	}
	return ok
}

// losesID reports whether the next float, taken as an id, may not be the one that was meant.
func losesID(p *plan, v *vector) bool {
	kind := p.encoder.Kind()
	return (kind == pgcopy.Integer || p.Key && kind != pgcopy.Float4 && kind != pgcopy.Float8) &&
		pgcopy.InexactID(v.floats[v.value], v.bits)
}

// writeSpelled writes the vector's next value by way of its text.
func (d *Decoder) writeSpelled(field int, p *plan, v *vector) {
	if isJSON(p.encoder.Kind()) {
		d.text = d.appendJSONScalar(d.text[:0], v, v.value)
	} else {
		d.text = v.appendText(d.text[:0], v.value, d.Zone)
	}
	if v.form == formFloat && losesID(p, v) {
		d.Builder.Bad(field, d.text, pgcopy.ErrInexactID.Error())
	} else {
		d.Builder.Text(field, d.text)
	}
	v.value++
}

func isJSON(kind pgcopy.Kind) bool { return kind == pgcopy.JSON || kind == pgcopy.JSONB }

// narrow returns a big-endian two's-complement number, if it fits an int64.
func narrow(number []byte) (n int64, fits bool) {
	if len(number) < 8 {
		if len(number) > 0 {
			n = int64(int8(number[0])) >> 7
		}
		for _, b := range number {
			n = n<<8 | int64(b)
		}
		return n, true
	}
	n = int64(binary.BigEndian.Uint64(number[len(number)-8:]))
	for _, b := range number[:len(number)-8] {
		if b != byte(n>>63) {
			return 0, false
		}
	}
	return n, true
}
