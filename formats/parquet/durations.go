package parquet

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	flatbuffers "github.com/google/flatbuffers/go"
)

// findDurations marks the integers that are lengths of time. Parquet has no type for them, so
// writers say so in a schema of their own, in the footer.
func (f *File) findDurations() {
	notes := f.meta.KeyValueMetadata()
	if note := notes.FindValue("ARROW:schema"); note != nil {
		f.findArrowDurations(*note)
	}
	if note := notes.FindValue("org.apache.spark.sql.parquet.row.metadata"); note != nil {
		f.findSparkIntervals(*note)
	}
}

func (l *leaf) markDuration(form form, scale int) {
	if l.form == formNumber && l.scale == 0 {
		l.form, l.scale = form, scale
	}
}

func (f *File) findSparkIntervals(note string) {
	var spark struct{ Fields []struct{ Type any } }
	if json.Unmarshal([]byte(note), &spark) != nil || len(spark.Fields) != len(f.columns) {
		return
	}
	for i, field := range spark.Fields {
		name, _ := field.Type.(string)
		switch l := &f.leaves[f.columns[i].first]; {
		case strings.HasPrefix(name, "interval year"), name == "interval month":
			l.markDuration(formMonths, 0)
		case strings.HasPrefix(name, "interval "):
			l.markDuration(formDuration, 6)
		}
	}
}

// Places in Arrow's flatbuffer tables, and the number of its Duration type.
const (
	messageHeader, schemaFields             = 8, 6
	fieldTypeKind, fieldType, fieldChildren = 8, 10, 14
	durationUnit, durationKind              = 4, 18
)

// findArrowDurations walks the schema itself, because Arrow's reader fails on a type that it does
// not know and allocates whatever a damaged schema asks for.
func (f *File) findArrowDurations(note string) {
	message, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(note, "="))
	if err != nil || len(message) < 8 {
		return
	}
	// The length comes first, in newer files after a marker.
	message = []byte(strings.TrimPrefix(string(message), "\xff\xff\xff\xff"))[4:]
	root := flatbuffers.Table{Bytes: message, Pos: flatbuffers.GetUOffsetT(message)}
	units := appendUnits(nil, childTable(root, messageHeader), schemaFields, len(f.leaves), 0)
	if len(units) != len(f.leaves) {
		return
	}
	for i, unit := range units {
		if unit >= 0 && unit <= 3 {
			f.leaves[i].markDuration(formDuration, 3*int(unit))
		}
	}
}

func childTable(table flatbuffers.Table, place flatbuffers.VOffsetT) (child flatbuffers.Table) {
	table.Union(&child, flatbuffers.UOffsetT(table.Offset(place)))
	return child
}

// appendUnits appends, for each leaf under the fields at place, -1 or a duration's unit: 0 for
// seconds up to 3 for nanoseconds. It gives up after more than limit.
func appendUnits(units []int16, table flatbuffers.Table, place flatbuffers.VOffsetT, limit, depth int) []int16 {
	fields := flatbuffers.UOffsetT(table.Offset(place))
	for i := 0; fields != 0 && depth < maxSchemaDepth && len(units) <= limit && i < table.VectorLen(fields); i++ {
		field := flatbuffers.Table{Bytes: table.Bytes, Pos: table.Indirect(table.Vector(fields) + flatbuffers.UOffsetT(4*i))}
		before := len(units)
		switch units = appendUnits(units, field, fieldChildren, limit, depth+1); {
		case len(units) > before:
		case field.GetByteSlot(fieldTypeKind, 0) == durationKind:
			duration := childTable(field, fieldType)
			units = append(units, duration.GetInt16Slot(durationUnit, 1))
		default:
			units = append(units, -1)
		}
	}
	return units
}
