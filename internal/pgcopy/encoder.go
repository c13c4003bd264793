package pgcopy

import (
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"warehouse-loader/internal/table"
)

// ErrAskServer says that only the server can judge a text: see Builder.Defer.
var ErrAskServer = errors.New("only the server can read this value")

// Kind is the family of types that an Encoder writes.
type Kind uint8

// Other is every type that is left to the server.
const (
	Other Kind = iota
	Text
	Integer
	Numeric
	Float4
	Float8
	Bool
	Date
	Time
	Timestamp
	Timestamptz
	UUID
	Bytea
	Enum
	JSON
	JSONB
	Array
	Interval
	Inet
)

var kinds = map[uint32]Kind{
	pgtype.TextOID: Text, pgtype.VarcharOID: Text, pgtype.BPCharOID: Text,
	pgtype.Int2OID: Integer, pgtype.Int4OID: Integer, pgtype.Int8OID: Integer,
	pgtype.NumericOID: Numeric, pgtype.Float4OID: Float4, pgtype.Float8OID: Float8,
	pgtype.BoolOID: Bool, pgtype.DateOID: Date, pgtype.TimeOID: Time,
	pgtype.TimestampOID: Timestamp, pgtype.TimestamptzOID: Timestamptz,
	pgtype.UUIDOID: UUID, pgtype.ByteaOID: Bytea, pgtype.JSONOID: JSON, pgtype.JSONBOID: JSONB,
	pgtype.IntervalOID: Interval, pgtype.InetOID: Inet,
}

// KindOf returns the kind of a type.
func KindOf(t table.Type) Kind {
	switch {
	case t.Category == "E":
		return Enum
	case t.Category == "S" && t.Name == "citext":
		return Text
	case t.Category == "A" && t.Elem != nil && strings.HasPrefix(t.Name, "_"):
		return Array
	}
	return kinds[t.OID]
}

// Encoder writes the fields of one column. It keeps scratch space, so each goroutine needs its own.
//
// Its methods append one field to dst, or fail and return dst as long as it was. Those that take
// a typed value only say whether they could: if not, Text settles the matter and gives the cause.
type Encoder struct {
	kind Kind
	typ  table.Type

	// limit is an integer's greatest value, a string's length, a numeric's precision or a time's
	// resolution in microseconds. It is 0 where there is none.
	limit int64
	// scale is that of a numeric with a precision.
	scale   int
	labels  map[string]struct{}
	elem    *Encoder
	zone    zone
	scratch []byte
	jsonb   jsonbWriter
}

// varlenaHeader is added to the modifiers of strings and numerics.
const varlenaHeader = 4

// NewEncoder returns the encoder of a type, for a table whose times are in location.
func NewEncoder(t table.Type, location *time.Location) *Encoder {
	e := &Encoder{kind: KindOf(t), typ: t, zone: newZone(location)}
	switch e.kind {
	case Integer:
		e.limit = integerLimits[t.OID]
	case Text:
		e.limit = int64(max(0, t.Typmod-varlenaHeader))
	case Numeric:
		if modifier := int(t.Typmod - varlenaHeader); modifier >= 0 {
			e.limit, e.scale = int64(modifier>>16), (modifier&0x7ff^1024)-1024
		}
	case Time, Timestamp, Timestamptz:
		if t.Typmod >= 0 && t.Typmod < 6 {
			e.limit = int64(powersOfTen[6-t.Typmod])
		}
	case Enum:
		e.labels = make(map[string]struct{}, len(t.Labels))
		for _, label := range t.Labels {
			e.labels[label] = struct{}{}
		}
	case Array:
		elem := *t.Elem
		if t.Typmod >= 0 {
			elem.Typmod = t.Typmod
		}
		e.elem = NewEncoder(elem, location)
	}
	return e
}

// Kind returns the kind of the encoder's type.
func (e *Encoder) Kind() Kind { return e.kind }

// Elem returns the encoder of an array's elements.
func (e *Encoder) Elem() *Encoder { return e.elem }

// Text appends the value that text spells, with a decimal point and the year first. An error other
// than ErrAskServer is the cause of a bad value, and does not quote it.
func (e *Encoder) Text(dst, text []byte) ([]byte, error) {
	var err error
	switch e.kind {
	case Text:
		return e.appendString(dst, text)
	case Integer:
		dst, err = e.parseInteger(dst, text)
	case Numeric:
		dst, err = e.parseNumeric(dst, text)
	case Float4, Float8:
		dst, err = e.parseFloat(dst, text)
	case Bool:
		dst, err = parseBool(dst, text)
	case Date, Timestamp, Timestamptz:
		dst, err = e.parseMoment(dst, text)
	case Time:
		dst, err = e.parseTime(dst, text)
	case UUID:
		dst, err = parseUUID(dst, text)
	case Bytea:
		dst, err = parseBytea(dst, text)
	case Enum:
		dst, err = e.parseLabel(dst, text)
	case JSON, JSONB:
		return e.parseJSON(dst, text)
	case Array:
		dst, err = e.parseArray(dst, text)
	case Interval:
		dst, err = e.parseInterval(dst, text)
	case Inet:
		dst, err = parseInet(dst, text)
	default:
		err = ErrAskServer
	}
	if err != nil {
		if unreadable := checkText(text); unreadable != nil {
			return dst, unreadable
		}
	}
	return dst, err
}

func appendUint32Field(dst []byte, v uint32) []byte {
	return append(dst, 0, 0, 0, 4, byte(v>>24), byte(v>>16), byte(v>>8), byte(v))
}

func appendUint64Field(dst []byte, v uint64) []byte {
	return append(dst, 0, 0, 0, 8,
		byte(v>>56), byte(v>>48), byte(v>>40), byte(v>>32), byte(v>>24), byte(v>>16), byte(v>>8), byte(v))
}
