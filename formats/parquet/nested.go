package parquet

import (
	"encoding/json"
	"math"

	"warehouse-loader/internal/pgcopy"
)

const (
	errLevels = damage("the parts of a nested column do not fit together")
	// maxNestedText stops a long list of one long dictionary value.
	maxNestedText = 64 << 20
)

// writeNested writes the next value of a nested column: a list as an array if the column is one, and
// all else as JSON.
func (d *Decoder) writeNested(field int, p *plan) error {
	n := p.node
	switch {
	case d.skipped(n, n.defined):
		d.Builder.Null(field)
		return d.checkRowEnd(n)
	case n.shape == list && p.encoder.Kind() == pgcopy.Array:
		d.text = d.appendArray(d.text[:0], n, p.encoder.Elem().Kind())
	default:
		d.text = d.appendJSON(d.text[:0], n)
	}
	if len(d.text) > maxNestedText {
		return errRowSize
	}
	d.Builder.Text(field, d.text)
	return d.checkRowEnd(n)
}

// checkRowEnd makes sure that the first leaf, which the walk follows, has spoken for all.
func (d *Decoder) checkRowEnd(n *node) error {
	for i := n.first; i < n.end; i++ {
		v := &d.vectors[i]
		if v.level < len(v.repetitions) && v.repetitions[v.level] != 0 ||
			d.row+1 == d.end && (v.level != len(v.definitions) || v.value != v.values()) {
			return errLevels
		}
	}
	return nil
}

// skipped passes over n if it is not defined up to the level.
func (d *Decoder) skipped(n *node, level int16) bool {
	if v := &d.vectors[n.first]; v.definitions[v.level] >= level {
		return false
	}
	for i := n.first; i < n.end; i++ {
		d.vectors[i].level++
	}
	return true
}

// continues reports whether the list or mapping has another item.
func (d *Decoder) continues(n *node) bool {
	v := &d.vectors[n.first]
	return v.level < len(v.repetitions) && v.repetitions[v.level] == n.repeats
}

// take passes over a scalar that is not NULL, and returns where its value is.
func (d *Decoder) take(n *node) (*vector, int) {
	v := &d.vectors[n.first]
	v.level, v.value = v.level+1, v.value+1
	return v, v.value - 1
}

// appendItems writes the items of a list or a mapping with commas between, in two brackets.
func (d *Decoder) appendItems(dst []byte, n *node, brackets string, item func([]byte) []byte) []byte {
	dst = append(dst, brackets[0])
	if !d.skipped(n, n.defined+1) {
		for dst = item(dst); d.continues(n) && len(dst) <= maxNestedText; {
			dst = item(append(dst, ','))
		}
	}
	return append(dst, brackets[1])
}

// appendArray writes a list as an array literal. Lists within it are dimensions, unless the elements are JSON.
func (d *Decoder) appendArray(dst []byte, n *node, kind pgcopy.Kind) []byte {
	item := n.children[0]
	return d.appendItems(dst, n, "{}", func(dst []byte) []byte {
		switch {
		case d.skipped(item, item.defined):
			return append(dst, "NULL"...)
		case item.shape == list && !isJSON(kind):
			return d.appendArray(dst, item, kind)
		}
		start := len(dst)
		if item.shape != scalar {
			dst = d.appendJSON(dst, item)
		} else {
			switch v, i := d.take(item); {
			case v.form == formString, v.form == formBinary && kind != pgcopy.Bytea:
				return pgcopy.AppendArrayElement(dst, v.bytes[i])
			case isJSON(kind):
				dst = d.appendJSONScalar(dst, v, i)
			default:
				dst = v.appendText(dst, i, d.Zone)
			}
		}
		d.part = append(d.part[:0], dst[start:]...)
		return pgcopy.AppendArrayElement(dst[:start], d.part)
	})
}

func (d *Decoder) appendJSON(dst []byte, n *node) []byte {
	switch {
	case d.skipped(n, n.defined):
		return append(dst, "null"...)
	case n.shape == scalar:
		v, i := d.take(n)
		return d.appendJSONScalar(dst, v, i)
	case n.shape == list:
		return d.appendItems(dst, n, "[]", func(dst []byte) []byte { return d.appendJSON(dst, n.children[0]) })
	case n.shape == mapping:
		return d.appendItems(dst, n, "{}", func(dst []byte) []byte {
			start := len(dst)
			if dst = d.appendJSON(dst, n.children[0]); dst[start] != '"' {
				dst = d.quoteFrom(dst, start)
			}
			return d.appendJSON(append(dst, ':'), n.children[1])
		})
	}
	separator := byte('{')
	for _, child := range n.children {
		dst = pgcopy.AppendJSONString(append(dst, separator), []byte(child.name))
		dst, separator = d.appendJSON(append(dst, ':'), child), ','
	}
	return append(dst, '}')
}

// appendJSONScalar writes as a string whatever JSON has no type for.
func (d *Decoder) appendJSONScalar(dst []byte, v *vector, i int) []byte {
	start := len(dst)
	dst = v.appendText(dst, i, d.Zone)
	switch v.form {
	case formBool, formNumber, formUint64, formWideNumber:
		return dst
	case formFloat:
		if !math.IsNaN(v.floats[i]) && !math.IsInf(v.floats[i], 0) {
			return dst
		}
	case formJSON:
		if json.Valid(v.bytes[i]) {
			return dst
		}
	}
	return d.quoteFrom(dst, start)
}

// quoteFrom makes the end of dst a JSON string.
func (d *Decoder) quoteFrom(dst []byte, start int) []byte {
	d.part = append(d.part[:0], dst[start:]...)
	return pgcopy.AppendJSONString(dst[:start], d.part)
}
