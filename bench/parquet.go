package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/csv"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// rowGroupRows is DuckDB's default.
const rowGroupRows = 122_880

var arrowTypes = map[string]arrow.DataType{
	"date":             arrow.FixedWidthTypes.Date32,
	"timestamptz":      arrow.FixedWidthTypes.Timestamp_us,
	"boolean":          arrow.FixedWidthTypes.Boolean,
	"integer":          arrow.PrimitiveTypes.Int32,
	"bigint":           arrow.PrimitiveTypes.Int64,
	"double precision": arrow.PrimitiveTypes.Float64,
}

// arrowType leaves uuid, JSON and arrays as their text.
func arrowType(sqlType string) arrow.DataType {
	var decimal arrow.Decimal128Type
	if _, err := fmt.Sscanf(sqlType, "numeric(%d,%d)", &decimal.Precision, &decimal.Scale); err == nil {
		return &decimal
	}
	if known, ok := arrowTypes[sqlType]; ok {
		return known
	}
	return arrow.BinaryTypes.String
}

func writeParquet(to io.Writer, csvText io.Reader, columns []column) error {
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = arrow.Field{Name: c.name, Type: arrowType(c.sqlType), Nullable: true}
	}
	schema := arrow.NewSchema(fields, nil)
	writer, err := pqarrow.NewFileWriter(schema, to,
		parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy)), pqarrow.DefaultWriterProps())
	if err != nil {
		return err
	}
	reader := csv.NewReader(csvText, schema, csv.WithHeader(true), csv.WithChunk(rowGroupRows), csv.WithNullReader(true, ""))
	defer reader.Release()
	for err == nil && reader.Next() {
		err = writer.Write(reader.RecordBatch())
	}
	return errors.Join(err, reader.Err(), writer.Close())
}
