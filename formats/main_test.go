package formats_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/formats"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var theDay = day.Of(time.Date(2026, 9, 6, 0, 0, 0, 0, time.UTC))

// content is a file in memory.
type content []byte

func (c content) Open(_ context.Context, offset, length int64) (io.ReadCloser, error) {
	if length < 0 {
		length = int64(len(c)) - offset
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(c), offset, length)), nil
}

func (c content) Checksum(context.Context) (string, error) { return "", nil }

func filesOf(texts ...string) []source.File {
	var files []source.File
	for i, text := range texts {
		files = append(files, source.File{Address: fmt.Sprintf("part-%d", i), Size: int64(len(text)), Content: content(text)})
	}
	return files
}

type placedRow struct {
	file int
	line int64
	row  []byte
}

// collector is a Sink that keeps everything.
type collector struct {
	mu       sync.Mutex
	good     []placedRow
	bad      []formats.BadRow
	restarts int
}

func (c *collector) Rows(_, file int, batch *pgcopy.Batch) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, line := range batch.Lines {
		c.good = append(c.good, placedRow{file, line, slices.Clone(batch.Row(i))})
	}
	return nil
}

func (c *collector) Bad(_, _ int, row formats.BadRow) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bad = append(c.bad, formats.BadRow{Rejects: slices.Clone(row.Rejects), Row: slices.Clone(row.Row)})
	return nil
}

func (c *collector) Restart() error {
	c.good, c.bad = nil, nil
	c.restarts++
	return nil
}

// bench is a database in which to try files against tables.
type bench struct {
	conn *pgx.Conn
	mu   sync.Mutex
}

func newBench(t testing.TB) *bench {
	b := &bench{conn: pgtest.Connect(t)}
	b.exec(t, "set timezone = 'UTC'; set lc_monetary = 'C'; create type region as enum ('EU', 'NA')")
	return b
}

func (b *bench) exec(t testing.TB, sql string) {
	t.Helper()
	if _, err := b.conn.Exec(t.Context(), sql); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

// spec makes the table t. A column named d is that of the day.
func (b *bench) spec(t testing.TB, columns string) formats.Spec {
	t.Helper()
	b.exec(t, "drop table if exists t; create table t ("+columns+")")
	read, err := table.Read(t.Context(), b.conn, "t")
	if err != nil {
		t.Fatal(err)
	}
	return formats.Spec{Columns: read.Columns, Zone: time.UTC, DayColumn: "d", Day: theDay}
}

// job reads the columns that the first file supplies. A column named k is the key.
func (b *bench) job(ctx context.Context, spec formats.Spec, files []source.File) (formats.Job, error) {
	header, err := formats.Match(ctx, files[0], spec)
	job := formats.Job{Files: files, Spec: spec, Workers: 3, Sink: &collector{}}
	for _, name := range header.Supplied {
		job.Fields = append(job.Fields, formats.Field{Column: spec.Columns[table.Position(spec.Columns, name)], Key: name == "k"})
	}
	job.Converter = pgcopy.NewConverter(func(context.Context) (*pgx.Conn, func(), error) {
		b.mu.Lock()
		return b.conn, b.mu.Unlock, nil
	}, spec.Zone)
	return job, err
}

// outcome is all that a read gave.
type outcome struct {
	*collector
	summaries []formats.Summary
	// rows are as the server shows them, in the files' order, with a space between.
	rows string
	// complaints are the refusal, or the bad rows.
	complaints string
	err        error
}

func (b *bench) load(t testing.TB, spec formats.Spec, files []source.File) outcome {
	t.Helper()
	job, err := b.job(t.Context(), spec, files)
	if err != nil {
		return outcome{collector: &collector{}, err: err, complaints: fault.Detail(err)}
	}
	return b.run(t, job)
}

func (b *bench) run(t testing.TB, job formats.Job) outcome {
	t.Helper()
	o := outcome{collector: job.Sink.(*collector)}
	if o.summaries, o.err = formats.Read(t.Context(), job); o.err != nil {
		o.complaints = fault.Detail(o.err)
		return o
	}
	for _, row := range o.bad {
		if got := len(pgcopy.Split(nil, row.Row)); got != len(job.Fields) {
			t.Errorf("a bad row has %d fields of %d", got, len(job.Fields))
		}
		o.complaints += fault.Detail(&fault.Refusal{Rejects: row.Rejects})
	}
	slices.SortFunc(o.good, func(a, b placedRow) int { return cmp.Or(a.file-b.file, cmp.Compare(a.line, b.line)) })
	o.rows = b.store(t, job.Fields, o.good)
	return o
}

func (b *bench) store(t testing.TB, fields []formats.Field, rows []placedRow) (shown string) {
	t.Helper()
	var names []string
	for _, field := range fields {
		names = append(names, pgx.Identifier{field.Column.Name}.Sanitize())
	}
	b.exec(t, "truncate t")
	_, err := pgcopy.CopyIn(t.Context(), b.conn.PgConn(), "copy t ("+strings.Join(names, ",")+") from stdin (format binary)",
		func(w *pgcopy.Writer) (err error) {
			for i := 0; i < len(rows) && err == nil; i++ {
				err = w.Row(len(fields), rows[i].row)
			}
			return err
		})
	if err != nil {
		t.Fatal(err)
	}
	return b.contents(t)
}

func (b *bench) contents(t testing.TB) (shown string) {
	t.Helper()
	err := b.conn.QueryRow(t.Context(), "select coalesce(string_agg(row(t.*)::text, ' ' order by ctid), '') from t", pgx.QueryExecModeExec).Scan(&shown)
	if err != nil {
		t.Fatal(err)
	}
	return shown
}

// expect checks the good rows, and that there are complaints with all these words, or else none.
func (o outcome) expect(t testing.TB, rows string, words ...string) {
	t.Helper()
	if o.rows != rows {
		t.Errorf("rows: %.300s\nwant: %.300s\n%.500s", o.rows, rows, o.complaints)
	}
	if o.err != nil && !fault.IsRefusal(o.err) || len(words) == 0 && o.complaints != "" {
		t.Errorf("unexpected: %.500s", o.complaints)
	}
	for _, word := range words {
		if !strings.Contains(o.complaints, word) {
			t.Errorf("no %q in the complaints: %.500s", word, o.complaints)
		}
	}
}
