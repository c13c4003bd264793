package pgcopy_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/table"
)

func encoderOf(oid uint32, typmod int32) *pgcopy.Encoder {
	return pgcopy.NewEncoder(table.Type{OID: oid, Typmod: typmod}, time.UTC)
}

func arrayEncoderOf(oid uint32) *pgcopy.Encoder {
	elem := table.Type{OID: oid, DeclaredOID: oid, Typmod: -1}
	return pgcopy.NewEncoder(table.Type{Name: "_elem", Category: "A", Typmod: -1, Elem: &elem}, time.UTC)
}

const numeric12and2 = 12<<16 + 2 + 4

// encode checks that an encoder appends one whole field or nothing, and returns its value.
func encode(t *testing.T, e *pgcopy.Encoder, text string) (value []byte, ok bool) {
	t.Helper()
	const before = "before"
	got, err := e.Text([]byte(before), []byte(text))
	field, kept := bytes.CutPrefix(got, []byte(before))
	if !kept || err != nil && len(field) > 0 || err == nil && pgcopy.FieldSize(field) != len(field) {
		t.Fatalf("%q gave %q, %v", text, got, err)
	}
	if err != nil {
		return nil, false
	}
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		t.Fatalf("%q is no text, but was taken", text)
	}
	return field[4:], true
}

func FuzzNumbers(f *testing.F) {
	for _, seed := range []string{"0", "-12.345", "99999.995", "1.2e3", "-9223372036854775808", ".000000000000000000005", "inf"} {
		f.Add(seed)
	}
	types := pgtype.NewMap()
	f.Fuzz(func(t *testing.T, text string) {
		exact := func() *big.Rat {
			number, _ := new(big.Rat).SetString(strings.TrimSpace(text))
			return number
		}
		if value, ok := encode(t, encoderOf(pgtype.Int8OID, -1), text); ok && exact().Cmp(big.NewRat(int64(binary.BigEndian.Uint64(value)), 1)) != 0 {
			t.Errorf("int8 %q gave %x", text, value)
		}
		if value, ok := encode(t, encoderOf(pgtype.Float8OID, -1), text); ok {
			if want, _ := strconv.ParseFloat(strings.TrimSpace(text), 64); !math.IsNaN(want) && math.Float64bits(want) != binary.BigEndian.Uint64(value) {
				t.Errorf("float8 %q gave %x", text, value)
			}
		}
		for _, typmod := range []int32{-1, numeric12and2} {
			value, ok := encode(t, encoderOf(pgtype.NumericOID, typmod), text)
			if !ok || value[4] >= 0xc0 { // NaN or infinite
				continue
			}
			var printed string
			if err := types.Scan(pgtype.NumericOID, pgtype.BinaryFormatCode, value, &printed); err != nil {
				t.Fatal(err)
			}
			want := exact()
			if typmod >= 0 {
				want.SetString(want.FloatString(2))
			}
			if got, _ := new(big.Rat).SetString(printed); got.Cmp(want) != 0 {
				t.Errorf("numeric %q with modifier %d gave %s", text, typmod, printed)
			}
		}
	})
}

func FuzzMoments(f *testing.F) {
	for _, seed := range []string{"2026-09-06T23:59:59.9999999+05:30", "2024-02-29", "-infinity", "3 days 10:00", "10:00:01.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, oid := range []uint32{pgtype.DateOID, pgtype.TimeOID, pgtype.TimestampOID, pgtype.IntervalOID} {
			encode(t, encoderOf(oid, -1), text)
		}
		value, ok := encode(t, encoderOf(pgtype.TimestamptzOID, -1), text)
		epoch := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
		if want, err := time.Parse(time.RFC3339, text); ok && err == nil && want.UnixMicro()-epoch != int64(binary.BigEndian.Uint64(value)) {
			t.Errorf("%q gave %x", text, value)
		}
	})
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"b":[1e2,-0.0,null],"a":"\ud83d\ude00\n","b":{}}`, `"\u0000"`, " 1 "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e := encoderOf(pgtype.JSONBOID, -1)
		value, ok := encode(t, e, text)
		if !ok {
			return
		}
		var got, want any
		if !json.Valid([]byte(text)) {
			t.Fatalf("%q is not JSON, but was taken", text)
		}
		// Numbers beyond a float64 do not unmarshal.
		if errors.Join(json.Unmarshal([]byte(text), &want), json.Unmarshal(value[1:], &got)) == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %q", text, value)
		}
		if again, _ := encode(t, e, string(value[1:])); !bytes.Equal(again, value) {
			t.Errorf("%q gave %q, and that gave %q", text, value, again)
		}
	})
}

func FuzzTextsAndArrays(f *testing.F) {
	for _, seed := range []string{`{a, "b\"c" ,NULL}`, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", `\x00ff`, "::1/64", "é     ", "off"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, oid := range []uint32{pgtype.UUIDOID, pgtype.ByteaOID, pgtype.InetOID, pgtype.BoolOID} {
			encode(t, encoderOf(oid, -1), text)
		}
		if value, ok := encode(t, encoderOf(pgtype.BPCharOID, 3+4), text); ok && utf8.RuneCount(value) != 3 {
			t.Errorf("char(3) %q gave %q", text, value)
		}
		encode(t, arrayEncoderOf(pgtype.TextOID), text)
		literal := "{" + string(pgcopy.AppendArrayElement(nil, []byte(text))) + "}"
		if value, ok := encode(t, arrayEncoderOf(pgtype.TextOID), literal); ok && string(value[24:]) != text {
			t.Errorf("%q gave %q", literal, value)
		}
	})
}

var samples = []struct {
	encoder *pgcopy.Encoder
	text    string
}{
	{encoderOf(pgtype.Int8OID, -1), "123456789"},
	{encoderOf(pgtype.Int4OID, -1), "7.0"},
	{encoderOf(pgtype.NumericOID, numeric12and2), "12345.67"},
	{encoderOf(pgtype.NumericOID, -1), "12345678901234567890.1234567890"},
	{encoderOf(pgtype.Float8OID, -1), "123.456"},
	{encoderOf(pgtype.Float8OID, -1), "0.12345678901234568"},
	{encoderOf(pgtype.BoolOID, -1), "false"},
	{encoderOf(pgtype.TextOID, -1), "ORD-000001234567"},
	{encoderOf(pgtype.DateOID, -1), "2026-09-06"},
	{encoderOf(pgtype.TimestamptzOID, -1), "2026-09-06 12:34:56.789+00"},
	{encoderOf(pgtype.UUIDOID, -1), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
	{encoderOf(pgtype.InetOID, -1), "10.1.2.3"},
	{encoderOf(pgtype.JSONBOID, -1), `{"source":"web","id":12,"tags":["a","b\n"]}`},
	{arrayEncoderOf(pgtype.TextOID), `{red,"dark blue"}`},
}

func TestEncodersDoNotAllocate(t *testing.T) {
	dst := make([]byte, 0, 1024)
	for _, sample := range samples {
		text := []byte(sample.text)
		var err error
		if count := testing.AllocsPerRun(10, func() { _, err = sample.encoder.Text(dst, text) }); count > 0 || err != nil {
			t.Errorf("%s: %v allocations, error %v", text, count, err)
		}
	}
}

func BenchmarkText(b *testing.B) {
	dst := make([]byte, 0, 1024)
	for _, sample := range samples {
		b.Run(sample.text, func(b *testing.B) {
			text := []byte(sample.text)
			for b.Loop() {
				_, _ = sample.encoder.Text(dst, text)
			}
		})
	}
}
