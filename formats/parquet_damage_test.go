package formats_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"warehouse-loader/formats"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
)

type footer = metadata.FileMetaData

func editFooter(t testing.TB, text string, edit func(*footer)) string {
	t.Helper()
	start := len(text) - 8 - int(binary.LittleEndian.Uint32([]byte(text[len(text)-8:])))
	meta, err := metadata.NewFileMetaData([]byte(text[start:len(text)-8]), nil)
	if err != nil {
		t.Fatal(err)
	}
	edit(meta)
	edited, err := meta.Serialize(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	return text[:start] + string(binary.LittleEndian.AppendUint32(edited, uint32(len(edited)))) + "PAR1"
}

// rawParquet writes one leaf beneath field, with the low-level writer.
func rawParquet[Writer interface {
	WriteBatch(values []T, definitions, repetitions []int16) (int64, error)
}, T any](t testing.TB, field schema.Node, values []T, definitions, repetitions []int16) string {
	t.Helper()
	var out bytes.Buffer
	root := schema.MustGroup(schema.NewGroupNode("root", parquet.Repetitions.Required, schema.FieldList{field}, -1))
	w := file.NewParquetWriter(&out, root, file.WithWriterProps(parquet.NewWriterProperties(parquet.WithDictionaryDefault(false))))
	group, err := w.AppendRowGroupChecked()
	if err != nil {
		t.Fatal(err)
	}
	column, err := group.NextColumn()
	if err == nil {
		_, err = column.(Writer).WriteBatch(values, definitions, repetitions)
	}
	if err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return out.String()
}

// onePage returns a file with the integers 1 and 2, whose page is stored as given, with a checksum.
func onePage(t testing.TB, codec compress.Compression, size int64, stored []byte, checksum uint32) string {
	t.Helper()
	// In Thrift's compact form, 0x15 begins the next i32 field and 0x1c the next struct.
	var page []byte
	for _, field := range []int64{0, size, int64(len(stored)), int64(int32(checksum))} {
		page = binary.AppendVarint(append(page, 0x15), field)
	}
	page = append(append(page, 0x1c, 0x15, 4, 0x15, 0, 0x15, 6, 0x15, 6, 0, 0), stored...)
	whole := rawParquet[*file.Int32ColumnChunkWriter](t, schema.NewInt32Node("v", parquet.Repetitions.Required, -1), []int32{1, 2}, nil, nil)
	return editFooter(t, "PAR1"+string(page)+whole[4:], func(f *footer) {
		chunk := f.RowGroups[0].Columns[0].MetaData
		chunk.TotalCompressedSize = int64(len(page))
		if err := chunk.Codec.UnmarshalText([]byte(codec.String())); err != nil {
			t.Fatal(err)
		}
	})
}

func TestParquetAsSparkAndOlderWritersStoreIt(t *testing.T) {
	b := newBench(t)
	required, repeated := parquet.Repetitions.Required, parquet.Repetitions.Repeated
	int96 := func(julianDay uint32, nanos uint64) (value parquet.Int96) {
		binary.LittleEndian.PutUint64(value[:], nanos)
		binary.LittleEndian.PutUint32(value[8:], julianDay)
		return value
	}
	times := rawParquet[*file.Int96ColumnChunkWriter](t, schema.NewInt96Node("v", required, -1),
		[]parquet.Int96{int96(5_373_484, 86_399_999_999_999), int96(1_721_426, 0)}, nil, nil)
	b.load(t, b.spec(t, "v timestamp"), filesOf(times)).expect(t, `("9999-12-31 23:59:59.999999") ("0001-01-01 00:00:00")`)

	// Julian day 1,721,424 is 0001-01-01 in the Julian calendar, and 2,299,160 the last before the reform.
	early := rawParquet[*file.Int96ColumnChunkWriter](t, schema.NewInt96Node("v", required, -1),
		[]parquet.Int96{int96(1_721_424, 0), int96(2_299_160, 1e9), int96(2_299_161, 0)}, nil, nil)
	for version, stored := range map[string]string{
		"2.4.8": `("0001-01-01 00:00:00") ("1582-10-04 00:00:01") ("1582-10-15 00:00:00")`,
		"3.5.1": `("0001-12-30 00:00:00 BC") ("1582-10-14 00:00:01") ("1582-10-15 00:00:00")`,
	} {
		noted := editFooter(t, early, func(f *footer) {
			notes := metadata.NewKeyValueMetadata()
			_ = notes.Append("org.apache.spark.version", version)
			f.FileMetaData.KeyValueMetadata = notes
		})
		b.load(t, b.spec(t, "v timestamp"), filesOf(noted)).expect(t, stored)
	}

	half := schema.MustPrimitive(schema.NewPrimitiveNodeLogical("v", required, schema.Float16LogicalType{}, parquet.Types.FixedLenByteArray, 2, -1))
	tiny := rawParquet[*file.FixedLenByteArrayColumnChunkWriter](t, half, []parquet.FixedLenByteArray{{1, 0}, {0, 0xfc}}, nil, nil)
	b.load(t, b.spec(t, "v real"), filesOf(tiny)).expect(t, "(5.9604645e-08) (-Infinity)")

	block := "\x80\x01\x00\x00\x00\x02\x00\x00\x00" // eight literal bytes
	for _, stored := range []string{block, "\x00\x00\x00\x08\x00\x00\x00\x09" + block} {
		lz4 := onePage(t, compress.Codecs.Lz4, 8, []byte(stored), crc32.ChecksumIEEE([]byte(stored)))
		b.load(t, b.spec(t, "v int"), filesOf(lz4)).expect(t, "(1) (2)")
	}

	twoLevels := schema.MustGroup(schema.NewGroupNodeLogical("v", required,
		schema.FieldList{schema.NewInt32Node("array", repeated, -1)}, schema.NewListLogicalType(), -1))
	for _, field := range []schema.Node{twoLevels, schema.NewInt32Node("v", repeated, -1)} {
		lists := rawParquet[*file.Int32ColumnChunkWriter](t, field, []int32{1, 2, 3}, []int16{1, 1, 0, 1}, []int16{0, 1, 0, 0})
		b.load(t, b.spec(t, "v int[]"), filesOf(lists)).expect(t, `("{1,2}") ({}) ({3})`)
	}

	for sparkType, stored := range map[string]string{"interval day to second": "(00:00:00.000014)", "interval year to month": `("1 year 2 mons")`} {
		spans := editFooter(t, parquetOf(t, []fileColumn{{"v", int64s, "14"}}), func(f *footer) {
			note := f.KeyValueMetadata()[0]
			note.Key, *note.Value = "org.apache.spark.sql.parquet.row.metadata", `{"fields":[{"name":"v","type":"`+sparkType+`"}]}`
		})
		b.load(t, b.spec(t, "v interval"), filesOf(spans)).expect(t, stored)
	}
}

func TestDamagedParquetIsRefused(t *testing.T) {
	b := newBench(t)
	columns, _ := series(50)
	sound := parquetOf(t, columns)
	edited := func(edit func(*footer)) string { return editFooter(t, sound, edit) }
	withRows := func(rows int64) string {
		return edited(func(f *footer) { f.NumRows, f.RowGroups[0].NumRows = rows, rows })
	}
	values, bomb := []byte{1, 0, 0, 0, 2, 0, 0, 0}, []byte{0xff, 0xff, 0xff, 0xff, 0x07, 0}
	for name, c := range map[string]struct{ file, cause string }{
		"cut off":          {sound[:len(sound)-30], "cut off"},
		"only a signature": {"PAR1", "cut off"},
		"encrypted":        {sound[:len(sound)-1] + "E", "encrypted"},
		"long footer":      {sound[:len(sound)-8] + "\xff\xff\xff\x7fPAR1", "footer"},
		"other total":      {edited(func(f *footer) { f.NumRows++ }), "as many rows"},
		"fewer rows":       {withRows(1 << 60), "as many rows"},
		"more rows":        {withRows(49), "as many rows"},
		"chunk too long":   {edited(func(f *footer) { f.RowGroups[0].Columns[1].MetaData.TotalCompressedSize = 1 << 40 }), "footer"},
		"endless schema":   {edited(func(f *footer) { *f.FileMetaData.Schema[0].NumChildren = 1<<31 - 1 }), "footer"},
		"checksum":         {onePage(t, compress.Codecs.Uncompressed, 8, values, 1), "checksum"},
		"short page":       {onePage(t, compress.Codecs.Uncompressed, 4, values[:4], crc32.ChecksumIEEE(values[:4])), "damaged"},
		"huge page":        {onePage(t, compress.Codecs.Snappy, 1<<31-1, values, crc32.ChecksumIEEE(values)), "page"},
		"huge block":       {onePage(t, compress.Codecs.Snappy, 8, bomb, crc32.ChecksumIEEE(bomb)), "page"},
		"LZO":              {onePage(t, compress.Codecs.Lzo, 8, values, crc32.ChecksumIEEE(values)), "LZO"},
	} {
		t.Run(name, func(t *testing.T) {
			spec, before := b.spec(t, seriesTable+", v int"), allocated()
			o := b.load(t, spec, filesOf(c.file))
			if o.expect(t, "", "part-0", c.cause); o.err == nil || allocated()-before > 32<<20 {
				t.Errorf("error %v after allocating %d bytes", o.err, allocated()-before)
			}
		})
	}
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

// A file with any bytes changed ends in rows or a refusal, and in little memory.
func TestParquetWithRandomDamage(t *testing.T) {
	columns, _ := series(40)
	var sound []string
	for _, options := range parquetLayouts() {
		sound = append(sound, parquetOf(t, columns, options...))
	}
	slices.Sort(sound)
	b := newBench(t)
	job, err := b.job(t.Context(), b.spec(t, "id text, note text, list jsonb, amount text"), filesOf(sound[0]))
	if err != nil {
		t.Fatal(err)
	}
	for i := range job.Fields {
		job.Fields[i].Fill = []byte(pgcopy.Null) // the damage may be to a name
	}
	random := rand.New(rand.NewPCG(7, 8))
	for i := range 3000 {
		file := []byte(sound[i%len(sound)])
		for range 1 + random.IntN(2) {
			copy(file[4+random.IntN(len(file)-4):], bytes.Repeat([]byte{byte(random.Uint32())}, 1+random.IntN(2)*random.IntN(5)))
		}
		job.Files, job.Sink = filesOf(string(file)), &collector{}
		before := allocated()
		if _, err := formats.Read(t.Context(), job); err != nil && !fault.IsRefusal(err) || allocated()-before > 64<<20 {
			t.Fatalf("file %d: error %v after allocating %d bytes", i, err, allocated()-before)
		}
	}
}
