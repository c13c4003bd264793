package parquet

import (
	"fmt"

	format "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// Types returns, for each of Names, the SQL of a type that takes all its values as they are.
func (f *File) Types() []string {
	types := make([]string, len(f.columns))
	for i, column := range f.columns {
		switch {
		case column.shape == scalar:
			types[i] = f.leaves[column.first].sqlType()
		case column.shape == list && column.children[0].shape == scalar:
			types[i] = f.leaves[column.first].sqlType() + "[]"
		default:
			types[i] = "jsonb"
		}
	}
	return types
}

var typeOfForm = map[form]string{
	formBool: "boolean", formUint64: "numeric(20)", formDate: "date", formTime: "time", formTimestamp: "timestamp",
	formDuration: "interval", formMonths: "interval", formInterval: "interval", formFloat: "double precision",
	formNumber: "bigint", formUUID: "uuid", formString: "text", formJSON: "jsonb", formBinary: "bytea",
}

func (l *leaf) sqlType() string {
	switch logical := l.column.LogicalType().(type) {
	case schema.DecimalLogicalType:
		return fmt.Sprintf("numeric(%d,%d)", logical.Precision(), logical.Scale())
	case schema.NullLogicalType:
		return "text"
	}
	switch {
	case l.instant:
		return "timestamptz"
	case l.bits == 32:
		return "real"
	case l.form == formNumber && l.column.PhysicalType() == format.Types.Int32 && !l.unsigned:
		return "integer"
	}
	return typeOfForm[l.form]
}
