package parquet

import (
	format "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// shape is how a node holds its values.
type shape uint8

const (
	scalar shape = iota
	// A list has one child, a mapping a key and a value, and a record its fields.
	list
	mapping
	record
	// variant is a self-describing binary value, which is not read.
	variant
)

// node is a column, or a part of a nested one.
type node struct {
	name     string
	shape    shape
	children []*node
	// defined is the lowest definition level at which the node is not NULL.
	defined int16
	// repeats is the repetition level that continues a list or a mapping.
	repeats int16
	// The node's leaves are File.leaves[first:end].
	first, end int
}

// form is what a leaf's values mean.
type form uint8

const (
	// These are decoded into integers.
	formBool form = iota
	formNumber
	formUint64
	formDate
	formTime
	formTimestamp
	formDuration
	formMonths

	formFloat

	// These are decoded into bytes.
	formWideNumber
	formInterval
	formUUID
	formString
	formJSON
	formBinary
)

// leaf is a column as the file stores it.
type leaf struct {
	column *schema.Column
	form   form
	// scale is the number of decimals: of a number, or of a time's seconds.
	scale int
	// bits is a float's size. A float16 counts as the float32 that holds it.
	bits int
	// instant says that a timestamp is in UTC, and not on some wall clock.
	instant  bool
	unsigned bool
	// julianDay, if not 0, is the units in a day of a column whose days before 1582 are Julian.
	julianDay int64
}

func (f *File) readSchema() {
	root := f.meta.Schema.Root()
	for i := range root.NumFields() {
		f.columns = append(f.columns, f.fieldNode(root.Field(i), 0, 0))
	}
	f.findDurations()
	f.findJulian()
}

// fieldNode describes a field whose parent is at the given levels.
func (f *File) fieldNode(field schema.Node, defined, repeats int16) *node {
	switch field.RepetitionType() {
	case format.Repetitions.Optional:
		defined++
	case format.Repetitions.Repeated:
		return parent(field, list, defined, repeats+1, f.valueNode(field, defined+1, repeats+1))
	}
	return f.valueNode(field, defined, repeats)
}

func parent(field schema.Node, shape shape, defined, repeats int16, children ...*node) *node {
	return &node{
		name: field.Name(), shape: shape, children: children, defined: defined, repeats: repeats,
		first: children[0].first, end: children[len(children)-1].end,
	}
}

// valueNode describes one value of a field; the levels take the field's repetition into account.
func (f *File) valueNode(field schema.Node, defined, repeats int16) *node {
	group, isGroup := field.(*schema.GroupNode)
	if !isGroup {
		f.leaves = append(f.leaves, leafOf(f.meta.Schema.Column(len(f.leaves))))
		return &node{name: field.Name(), defined: defined, first: len(f.leaves) - 1, end: len(f.leaves)}
	}
	kind := record
	switch group.LogicalType().(type) {
	case schema.ListLogicalType:
		kind = list
	case schema.MapLogicalType:
		kind = mapping
	case schema.VariantLogicalType:
		kind = variant
	}
	if repeated := group.Field(0); kind == list || kind == mapping {
		if group.NumFields() == 1 && repeated.RepetitionType() == format.Repetitions.Repeated {
			items := f.itemNodes(group, kind, defined+1, repeats+1)
			if len(items) == 1 {
				kind = list
			}
			return parent(field, kind, defined, repeats+1, items...)
		}
		kind = record
	}
	return parent(field, kind, defined, repeats, f.fieldNodes(group, defined, repeats)...)
}

func (f *File) fieldNodes(group *schema.GroupNode, defined, repeats int16) []*node {
	nodes := make([]*node, group.NumFields())
	for i := range nodes {
		nodes[i] = f.fieldNode(group.Field(i), defined, repeats)
	}
	return nodes
}

// itemNodes describes what a list or a mapping repeats. Today the repeated field only wraps the
// element. In older files it is the element, which the format tells by its fields and its name.
func (f *File) itemNodes(group *schema.GroupNode, kind shape, defined, repeats int16) []*node {
	if wrapper, ok := group.Field(0).(*schema.GroupNode); ok {
		wraps := wrapper.NumFields() == 1 && wrapper.Field(0).RepetitionType() != format.Repetitions.Repeated &&
			wrapper.Name() != "array" && wrapper.Name() != group.Name()+"_tuple"
		if wraps || kind == mapping && wrapper.NumFields() <= 2 {
			return f.fieldNodes(wrapper, defined, repeats)
		}
	}
	return []*node{f.valueNode(group.Field(0), defined, repeats)}
}

var decimalsOfUnit = map[schema.TimeUnitType]int{schema.TimeUnitMillis: 3, schema.TimeUnitMicros: 6, schema.TimeUnitNanos: 9}

func leafOf(column *schema.Column) leaf {
	l := leaf{column: column, form: formBinary}
	switch column.PhysicalType() {
	case format.Types.Boolean:
		l.form = formBool
	case format.Types.Int32, format.Types.Int64:
		l.form = formNumber
	case format.Types.Int96:
		l.form, l.scale, l.instant = formTimestamp, 6, true
	case format.Types.Float:
		l.form, l.bits = formFloat, 32
	case format.Types.Double:
		l.form, l.bits = formFloat, 64
	}
	switch logical := column.LogicalType().(type) {
	case schema.IntLogicalType:
		if l.unsigned = !logical.IsSigned(); l.unsigned && logical.BitWidth() == 64 {
			l.form = formUint64
		}
	case schema.DecimalLogicalType:
		if l.scale = int(logical.Scale()); l.form == formBinary {
			l.form = formWideNumber
		}
	case schema.DateLogicalType:
		l.form = formDate
	case schema.TimeLogicalType:
		l.form, l.scale = formTime, decimalsOfUnit[logical.TimeUnit()]
	case schema.TimestampLogicalType:
		l.form, l.scale, l.instant = formTimestamp, decimalsOfUnit[logical.TimeUnit()], logical.IsAdjustedToUTC()
	case schema.Float16LogicalType:
		l.form, l.bits = formFloat, 32
	case schema.IntervalLogicalType:
		l.form = formInterval
	case schema.UUIDLogicalType:
		l.form = formUUID
	case schema.JSONLogicalType:
		l.form = formJSON
	case schema.StringLogicalType, schema.EnumLogicalType:
		l.form = formString
	}
	return l
}

func (n *node) has(wanted shape) bool {
	for _, child := range n.children {
		if child.has(wanted) {
			return true
		}
	}
	return n.shape == wanted
}
