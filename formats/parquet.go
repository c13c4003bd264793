package formats

import (
	"context"
	"io"
	"slices"
	"strings"

	"warehouse-loader/formats/parquet"
)

// parquetInput is an open Parquet file.
type parquetInput struct {
	opening
	footer *parquet.File
	scan   *parquet.Scan
}

func openParquet(ctx context.Context, o opening, begun io.Reader) (input, error) {
	footer, err := parquet.Open(ctx, o.file, begun)
	if err != nil {
		return nil, err
	}
	return &parquetInput{opening: o, footer: footer}, nil
}

func (in *parquetInput) names() []string { return in.footer.Names() }

func (in *parquetInput) close() {
	if in.scan != nil {
		in.scan.Close()
	}
}

func (in *parquetInput) read(ctx context.Context, f *fileRead, submit func(task) error) (err error) {
	f.summary.ByRow, f.commaGroups = true, true
	var places []int
	var fields []parquet.Field
	for i, from := range f.origins {
		places = append(places, from.index)
		fields = append(fields, parquet.Field{Place: from.index, Key: f.reading.Fields[i].Key})
	}
	if in.scan, err = in.footer.Scan(places, f.reading.rowGroups); err != nil {
		return err
	}
	var dealt, reported int64
	defer func() { in.progress(in.file.Size - reported) }()
	return in.scan.Deal(ctx, func(block parquet.Block) error {
		dealt += int64(block.Rows)
		share := int64(float64(in.file.Size) * (float64(dealt) / float64(in.footer.Rows())))
		in.progress(share - reported)
		reported = share
		return submit(func(ctx context.Context, w *worker) error { return in.readBlock(ctx, w, f, block, fields) })
	})
}

func (in *parquetInput) readBlock(ctx context.Context, w *worker, f *fileRead, block parquet.Block, fields []parquet.Field) error {
	decoder := &w.decoder
	err := decoder.Load(block, fields)
	for ; err == nil && decoder.More(); decoder.Keep() {
		err = w.build(ctx, f, func(r *rows) error {
			return decoder.Write(parquet.Output{
				Builder: r.Builder, Zone: in.spec.Zone, Supply: r.supply,
				String: func(row int64, field int, text []byte) {
					r.line = row
					r.text(field, text)
				},
			})
		})
	}
	return err
}

// describe takes the types from the file. It reads only the columns that may give a day, and lets
// strings that are all dates be dates.
func (in *parquetInput) describe(ctx context.Context) ([]Described, error) {
	var columns []Described
	var dated []string
	types := in.footer.Types()
	for i, name := range in.names() {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		columns = append(columns, Described{Name: name, Type: types[i]})
		// Which days a timestamptz falls on depends on the zone.
		if slices.Contains([]string{"date", "timestamp", "integer", "bigint", "text"}, types[i]) {
			dated = append(dated, name)
		}
	}
	seen, err := describeValues(ctx, in.file, in.spec.CSV, dated)
	for _, values := range seen {
		column := &columns[slices.IndexFunc(columns, func(c Described) bool { return c.Name == values.Name })]
		if column.Type != "text" {
			column.Days, column.Sampled = values.Days, values.Sampled
		} else if values.Blank || isMomentType(values.Type) || values.Needs == "csv.date_order" {
			*column = values
		}
	}
	return columns, err
}

func isMomentType(sql string) bool {
	return sql == "date" || sql == "timestamp" || sql == "timestamptz"
}
