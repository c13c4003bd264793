package formats_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"warehouse-loader/formats"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/source"
)

var (
	int32s, int64s, float64s = arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Float64
	texts                    = arrow.BinaryTypes.String
	instants, wallTimes      = &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"}, &arrow.TimestampType{Unit: arrow.Millisecond}
)

// fileColumn has its values as the items of a JSON array.
type fileColumn struct {
	name   string
	kind   arrow.DataType
	values string
}

func parquetOf(t testing.TB, columns []fileColumn, options ...parquet.WriterProperty) string {
	t.Helper()
	var fields, declared []arrow.Field
	var arrays []arrow.Array
	for _, column := range columns {
		// Arrow Go writes no durations. Store them as pyarrow does: as integers, with a note in the footer.
		declared = append(declared, arrow.Field{Name: column.name, Type: column.kind})
		if list, ok := column.kind.(*arrow.ListType); ok && list.Elem().ID() == arrow.DURATION {
			column.kind = arrow.ListOf(int64s)
		} else if column.kind.ID() == arrow.DURATION {
			column.kind = int64s
		}
		values, _, err := array.FromJSON(memory.DefaultAllocator, column.kind, strings.NewReader("["+column.values+"]"))
		if err != nil {
			t.Fatal(err)
		}
		fields, arrays = append(fields, arrow.Field{Name: column.name, Type: column.kind, Nullable: true}), append(arrays, values)
	}
	var file bytes.Buffer
	schema := arrow.NewSchema(fields, nil)
	w, err := pqarrow.NewFileWriter(schema, &file, parquet.NewWriterProperties(options...), pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
	if err == nil {
		err = errors.Join(w.Write(array.NewRecordBatch(schema, arrays, int64(arrays[0].Len()))), w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	var note bytes.Buffer
	if err := ipc.NewWriter(&note, ipc.WithSchema(arrow.NewSchema(declared, nil))).Close(); err != nil {
		t.Fatal(err)
	}
	return editFooter(t, file.String(), func(f *footer) { *f.KeyValueMetadata()[0].Value = base64.StdEncoding.EncodeToString(note.Bytes()) })
}

func TestParquetValuesTakeTheColumnsType(t *testing.T) {
	b := newBench(t)
	decimals := &arrow.Decimal128Type{Precision: 38, Scale: 3}
	pairs := arrow.StructOf(arrow.Field{Name: "n", Type: int32s, Nullable: true}, arrow.Field{Name: "at", Type: arrow.ListOf(instants), Nullable: true})
	for _, c := range []struct {
		kind                   arrow.DataType
		values, column, stored string
		complaint              string
	}{
		{int64s, "1, null, 40000", "v int2", "(1) ()", "row 3, column v"},
		{int64s, "null", "v int not null", "", "NOT NULL"},
		{int64s, "-42", "v numeric(6,2)", "(-42.00)", ""},
		{int64s, "7", "v text", "(7)", ""},
		{int32s, "20260906", "v date", "(2026-09-06)", ""},
		{int32s, "1, 0, 2", "v bool", "(t) (f)", "not a boolean"},
		{arrow.FixedWidthTypes.Boolean, "true, false", "v int", "(1) (0)", ""},
		{arrow.PrimitiveTypes.Uint32, "4294967295", "v int8", "(4294967295)", ""},
		{arrow.PrimitiveTypes.Uint64, "18446744073709551615", "v numeric", "(18446744073709551615)", ""},
		{arrow.PrimitiveTypes.Uint64, "18446744073709551615", "v int8", "", "out of range"},
		{float64s, "7, 7.5", "v int", "(7)", "whole"},
		{float64s, "9007199254740992", "v int8", "", "lost its last digits"},
		{float64s, "9007199254740992", "k numeric(20)", "", "lost its last digits"},
		{float64s, `0.1, 1.005, -2.5, "NaN"`, "v numeric(4,2)", "(0.10) (1.01) (-2.50) (NaN)", ""},
		{float64s, "0.1, 1e300", "v real", "(0.1)", "out of range"},
		{arrow.PrimitiveTypes.Float32, "0.1", "v numeric", "(0.1)", ""},
		{arrow.FixedWidthTypes.Float16, "-1.5", "v float8", "(-1.5)", ""},
		{decimals, `"-1.005", "-12345678901234567890123.456"`, "v numeric(30,2)", "(-1.01) (-12345678901234567890123.46)", ""},
		{decimals, `"7.000", "7.001"`, "v int", "(7)", "whole"},
		{arrow.FixedWidthTypes.Date32, `"2026-07-01"`, "v timestamptz", `("2026-07-01 04:00:00+00")`, ""},
		{arrow.FixedWidthTypes.Date32, "2147483647, -735160", "v date", `(infinity) ("0044-03-15 BC")`, ""},
		{instants, "-1", "v timestamptz", `("1969-12-31 23:59:59.999999+00")`, ""},
		{instants, `"2026-07-01T02:00:00Z"`, "v timestamp", `("2026-06-30 22:00:00")`, ""},
		{instants, `"2026-07-01T02:00:00Z"`, "v date", "(2026-06-30)", ""},
		{wallTimes, `"2026-03-08T02:30:00"`, "v timestamptz", `("2026-03-08 07:30:00+00")`, ""},
		{wallTimes, "9223372036854775000", "v timestamp", "", "out of range"},
		{arrow.FixedWidthTypes.Time64ns, "86399999999999", "v time", "(23:59:59.999999)", ""},
		{arrow.FixedWidthTypes.Duration_ns, "-90000000000", "v interval", "(-00:01:30)", ""},
		{arrow.FixedWidthTypes.Duration_ms, "90500", "v interval(0)", "(00:01:31)", ""},
		{extensions.NewUUIDType(), `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`, "v text", "(a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11)", ""},
		{arrow.BinaryTypes.Binary, `"AP8="`, "v bytea", `("\\x00ff")`, ""},
		{arrow.BinaryTypes.Binary, `"/w=="`, "v text", "", "UTF-8"},
		{texts, `"", "NA"`, "v text", `("") (NA)`, ""},
		{texts, `"", "NA", "7.0"`, "v int", "() () (7)", ""},
		{texts, `"03/04/2026", "25/04/2026"`, "v date", "(2026-04-03) (2026-04-25)", ""},
		{texts, `"03/04/2026"`, "v date", "", "row 1"},
		{texts, `"[1,3]"`, "v int4range", `("[1,4)")`, ""},
		{&arrow.DictionaryType{IndexType: int32s, ValueType: texts}, `"NA", "EU", "NA"`, "v region", "(NA) (EU) (NA)", ""},
		{arrow.ListOf(texts), `["a,\"", null, "NULL"], [], null`, "v text[]", `("{""a,\\"""",NULL,""NULL""}") ({}) ()`, ""},
		{arrow.ListOf(arrow.ListOf(int32s)), "[[1],[2]], [[1],[2,3]]", "v int[]", `("{{1},{2}}")`, "row 2"},
		{arrow.ListOf(arrow.ListOf(int32s)), "[[1],null,[]]", "v json", `("[[1],null,[]]")`, ""},
		{arrow.ListOf(arrow.FixedWidthTypes.Duration_s), "[3600]", "v interval[]", "({01:00:00})", ""},
		{arrow.MapOf(int32s, float64s), `[{"key":1,"value":"NaN"}], []`, "v json", `("{""1"":""NaN""}") ({})`, ""},
		{pairs, `{"n":1,"at":[0]}, {}, null`, "v json", `("{""n"":1,""at"":[""1969-12-31T19:00:00-05:00""]}") ("{""n"":null,""at"":null}") ()`, ""},
	} {
		t.Run(fmt.Sprint(c.kind, " to ", c.column), func(t *testing.T) {
			spec := b.spec(t, c.column)
			spec.Zone, _ = time.LoadLocation("America/New_York")
			file := parquetOf(t, []fileColumn{{c.column[:1], c.kind, c.values}})
			b.load(t, spec, filesOf(file)).expect(t, c.stored, strings.FieldsFunc(c.complaint, func(r rune) bool { return r == ',' })...)
		})
	}
}

// series returns columns of so many rows, and how the server shows them in seriesTable.
func series(rows int) (columns []fileColumn, stored string) {
	var ids, notes, lists, amounts, shown []string
	for i := range rows {
		note, list := fmt.Sprint("note", i*i%1000), strings.TrimSuffix(strings.Repeat(fmt.Sprint(i, ","), i%4+i%997/996*2500), ",")
		ids, notes, lists = append(ids, fmt.Sprint(i)), append(notes, `"`+note+`"`), append(lists, "["+list+"]")
		if i%7 == 0 {
			note, notes[i] = "", "null"
		}
		if list = "{" + list + "}"; strings.Contains(list, ",") {
			list = `"` + list + `"`
		}
		amounts, shown = append(amounts, fmt.Sprintf(`"%d.25"`, i)), append(shown, fmt.Sprintf("(%d,%s,%s,%d.25)", i, note, list, i))
	}
	return []fileColumn{
		{"id", int64s, strings.Join(ids, ",")}, {"note", texts, strings.Join(notes, ",")}, {"list", arrow.ListOf(int32s), strings.Join(lists, ",")},
		{"amount", &arrow.Decimal128Type{Precision: 20, Scale: 2}, strings.Join(amounts, ",")},
	}, strings.Join(shown, " ")
}

const seriesTable = "id int, note text, list int[], amount numeric"

// loadSeries shows the rows by id, since the server does not keep long ones in the order of arrival.
func (b *bench) loadSeries(t *testing.T, file string) outcome {
	t.Helper()
	o := b.load(t, b.spec(t, seriesTable), filesOf(file))
	b.exec(t, "create index by_id on t (id); cluster t using by_id")
	o.rows = b.contents(t)
	for _, row := range o.good {
		if id := binary.BigEndian.Uint32(row.row[4:]); int64(id)+1 != row.line {
			t.Fatalf("id %d is said to be in row %d", id, row.line)
		}
	}
	return o
}

func parquetLayouts() map[string][]parquet.WriterProperty {
	codecs, encodings := compress.Codecs, parquet.Encodings
	plain, v2 := parquet.WithDictionaryDefault(false), parquet.WithDataPageVersion(parquet.DataPageV2)
	return map[string][]parquet.WriterProperty{
		"plain":       {plain},
		"snappy":      {parquet.WithCompression(codecs.Snappy), parquet.WithDataPageSize(1000), parquet.WithBatchSize(100)},
		"zstd groups": {parquet.WithCompression(codecs.Zstd), parquet.WithMaxRowGroupLength(9000), v2},
		"gzip split": {
			parquet.WithCompression(codecs.Gzip), plain,
			parquet.WithEncodingFor("id", encodings.ByteStreamSplit), parquet.WithEncodingFor("amount", encodings.ByteStreamSplit),
		},
		"brotli fallback": {parquet.WithCompression(codecs.Brotli), parquet.WithCompressionLevel(1), parquet.WithDictionaryPageSizeLimit(2000)},
		"lz4 delta": {
			parquet.WithCompression(codecs.Lz4Raw), plain,
			parquet.WithEncodingFor("id", encodings.DeltaBinaryPacked), parquet.WithEncodingFor("note", encodings.DeltaByteArray),
		},
	}
}

func TestParquetLayoutsGiveTheSameRows(t *testing.T) {
	b := newBench(t)
	columns, stored := series(20_000)
	for name, options := range parquetLayouts() {
		t.Run(name, func(t *testing.T) {
			o := b.loadSeries(t, parquetOf(t, columns, options...))
			if o.expect(t, stored); o.err == nil && (o.summaries[0].Rows != 20_000 || !o.summaries[0].ByRow) {
				t.Errorf("summary %+v", o.summaries[0])
			}
		})
	}
}

// A footer that names DuckDB and claims large chunks makes the reader spill them.
func TestParquetColumnsBeyondTheBudget(t *testing.T) {
	b := newBench(t)
	columns, stored := series(3000)
	file := editFooter(t, parquetOf(t, columns, parquet.WithCreatedBy("DuckDB"), parquet.WithMaxRowGroupLength(2000)), func(f *footer) {
		for _, group := range f.RowGroups {
			for _, chunk := range group.Columns {
				chunk.MetaData.TotalUncompressedSize = 40 << 20
			}
		}
	})
	b.loadSeries(t, file).expect(t, stored)

	t.Setenv("TMPDIR", "/nonexistent")
	if err := b.loadSeries(t, file).err; err == nil || fault.IsRefusal(err) {
		t.Errorf("without room for temporary files: %v", err)
	}
}

// metered is a file that counts its reads, and whose bytes from brokenAt on cannot be read in a range.
type metered struct {
	content
	brokenAt            int64
	reads, bytes, opens atomic.Int64
}

var errBroken = errors.New("connection lost")

func (m *metered) Open(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	m.reads.Add(1)
	m.opens.Add(1)
	m.bytes.Add(max(length, 0))
	body, err := m.content.Open(ctx, offset, length)
	reader := io.Reader(body)
	if offset < m.brokenAt && m.brokenAt < offset+length {
		reader = io.MultiReader(io.LimitReader(body, m.brokenAt-offset), iotest.ErrReader(errBroken))
	}
	return meteredBody{reader, m}, err
}

type meteredBody struct {
	io.Reader
	file *metered
}

func (b meteredBody) Close() error {
	b.file.opens.Add(-1)
	return nil
}

func TestParquetReads(t *testing.T) {
	b := newBench(t)
	columns, _ := series(10_000)
	columns[1].values = strings.Repeat(`"`+strings.Repeat("x", 300)+`",`, 9_999) + "null"
	large := parquetOf(t, columns, parquet.WithDictionaryDefault(false), parquet.WithDataPageSize(4000))
	read := func(file string, brokenAt int64) (*metered, error) {
		m := &metered{content: content(file), brokenAt: brokenAt}
		job, err := b.job(t.Context(), b.spec(t, "id int, amount numeric"), filesOf(file))
		if err != nil {
			t.Fatal(err)
		}
		job.Files = []source.File{{Size: int64(len(file)), Content: m}}
		if err = b.run(t, job).err; m.opens.Load() != 0 {
			t.Errorf("%d reads stayed open", m.opens.Load())
		}
		return m, err
	}
	if m, err := read(large, 0); err != nil || m.reads.Load() != 4 || m.bytes.Load() > int64(len(large)/5) {
		t.Errorf("two columns took %d reads, and %d bytes of %d: %v", m.reads.Load(), m.bytes.Load(), len(large), err)
	}
	if m, err := read(parquetOf(t, columns), 0); err != nil || m.reads.Load() != 1 {
		t.Errorf("a small file took %d reads: %v", m.reads.Load(), err)
	}
	// In a page's header, in its values, and in the footer.
	for _, at := range []int64{8, 40_000, int64(len(large)) - 20} {
		if _, err := read(large, at); !errors.Is(err, errBroken) || fault.IsRefusal(err) {
			t.Errorf("a failure at byte %d became %v", at, err)
		}
	}
}

func TestDescribeParquet(t *testing.T) {
	file := parquetOf(t, []fileColumn{
		{"id", int32s, "1"}, {"at", instants, `"2026-09-06T10:00:00Z"`}, {"day", texts, `"2026-09-06"`}, {"zip", texts, `"12345"`},
		{"amount", &arrow.Decimal128Type{Precision: 9, Scale: 2}, `"1.5"`}, {"tags", arrow.ListOf(texts), "[]"},
		{"more", arrow.MapOf(texts, int32s), "[]"}, {"took", arrow.FixedWidthTypes.Duration_us, "1"},
	})
	columns, err := formats.Describe(t.Context(), filesOf(file)[0], config.CSV{})
	var got []string
	for _, column := range columns {
		got = append(got, strings.TrimSuffix(fmt.Sprint(column.Name, " ", column.Type, " ", column.Days), " []"))
	}
	const want = "id integer, at timestamptz, day date [2026-09-06], zip text, amount numeric(9,2), tags text[], more jsonb, took interval"
	if err != nil || strings.Join(got, ", ") != want {
		t.Errorf("got %q, %v", got, err)
	}
}
