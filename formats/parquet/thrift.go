package parquet

import (
	"bytes"
	"context"

	"github.com/apache/thrift/lib/go/thrift"
)

// structReader picks fields out of the format's Thrift structs, whose Go types Arrow keeps to itself.
// After an error it reads nothing more.
type structReader struct {
	protocol thrift.TProtocol
	err      error
}

func newStructReader(transport thrift.TTransport) *structReader {
	return &structReader{protocol: thrift.NewTCompactProtocolConf(transport, &thrift.TConfiguration{})}
}

// fields reads a struct. It skips each field that take does not read.
func (r *structReader) fields(ctx context.Context, take func(id int16, kind thrift.TType) bool) {
	for _, r.err = r.protocol.ReadStructBegin(ctx); r.err == nil; {
		var id int16
		var kind thrift.TType
		switch _, kind, id, r.err = r.protocol.ReadFieldBegin(ctx); {
		case r.err != nil:
		case kind == thrift.STOP:
			r.err = r.protocol.ReadStructEnd(ctx)
			return
		case !take(id, kind):
			r.err = r.protocol.Skip(ctx, kind)
		}
	}
}

// number reads a field into numbers[id], if it is an i32 or a bool (as 1 or -1) and has a place there.
func (r *structReader) number(ctx context.Context, numbers []int32, id int16, kind thrift.TType) bool {
	switch {
	case id < 0 || int(id) >= len(numbers):
		return false
	case kind == thrift.I32:
		numbers[id], r.err = r.protocol.ReadI32(ctx)
	case kind == thrift.BOOL:
		var set bool
		set, r.err = r.protocol.ReadBool(ctx)
		if numbers[id] = -1; set {
			numbers[id] = 1
		}
	default:
		return false
	}
	return true
}

func (r *structReader) numbers(ctx context.Context, numbers []int32) {
	r.fields(ctx, func(id int16, kind thrift.TType) bool { return r.number(ctx, numbers, id, kind) })
}

// The ids of fields in FileMetaData and SchemaElement.
const footerSchema, elementChildren = 2, 5

const maxSchemaDepth = 100

// checkSchemaShape refuses the counts of children for which the library would allocate or recurse unchecked.
func checkSchemaShape(footer []byte) error {
	ctx := context.Background()
	r := newStructReader(&thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(footer)})
	r.fields(ctx, func(id int16, kind thrift.TType) bool {
		if id != footerSchema || kind != thrift.LIST {
			return false
		}
		var left int
		var open []int32 // for each open group, its children still to come
		for _, left, r.err = r.protocol.ReadListBegin(ctx); left > 0 && r.err == nil; left-- {
			var element [elementChildren + 1]int32
			r.numbers(ctx, element[:])
			children := element[elementChildren]
			if children < 0 || int(children) >= left || len(open) > maxSchemaDepth {
				r.err = errFooter
			}
			for open = append(open, children); len(open) > 0 && open[len(open)-1] == 0; {
				open = open[:len(open)-1]
			}
			if len(open) > 0 {
				open[len(open)-1]--
			}
		}
		return true
	})
	if r.err != nil {
		return errFooter
	}
	return nil
}
