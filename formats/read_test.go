package formats_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"warehouse-loader/formats"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/source"
)

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func zstdFrame(text string) string {
	w, _ := zstd.NewWriter(nil)
	return string(w.EncodeAll([]byte(text), nil))
}

func TestArchives(t *testing.T) {
	b := newBench(t)
	spec := b.spec(t, idLabel)
	const first, second = "id,label\n1,a\n2", ",b\n"
	for name, parts := range map[string][2]string{
		"gzip": {gzipped(first), gzipped(second)},
		"zstd": {zstdFrame(first), zstdFrame(second)},
		// Go has no bzip2 writer; these hold the same two texts.
		"bzip2": {
			"\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x28\x91\x96\x73\x00\x00\x05\xd9\x00\x00\x10\x00\x04\x30\x00\x36\x24\x20\x00\x22\x03\x23\x21\x00\x30\x64\x70\x82\x4b\x49\xef\x8b\xb9\x22\x9c\x28\x48\x14\x48\xcb\x39\x80",
			"\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x94\xb4\xd6\x88\x00\x00\x00\xd1\x00\x00\x10\x00\x04\x10\x00\x20\x00\x21\x98\x19\x84\x61\x77\x24\x53\x85\x09\x09\x4b\x4d\x68\x80",
		},
	} {
		t.Run(name, func(t *testing.T) {
			archive := parts[0] + parts[1]
			b.load(t, spec, filesOf(archive)).expect(t, twoRows)
			for size := 4; size < len(archive); size++ {
				if size != len(parts[0]) {
					b.load(t, spec, filesOf(archive[:size])).expect(t, "", name, "cut off")
				}
			}
		})
	}
}

func TestManyFiles(t *testing.T) {
	b := newBench(t)
	spec := b.spec(t, "id int, label text, region text, d date")
	files := filesOf("id,label\n1,a\n", "", gzipped("LABEL;Region;id\nb;own;2\n"), gzipped(""), "id,label\n3,c\n")
	files[0].Folders = []source.Folder{{Name: "region", Value: "outer"}, {Name: "Region", Value: "north"}, {Name: "d", Value: "06"}}
	files[2].Folders = []source.Folder{{Name: "region", Value: "south"}}
	files[4].Folders = []source.Folder{{Name: "region", Null: true}, {Name: "d", Value: "2026-09-05"}}
	job, err := b.job(t.Context(), spec, files)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := formats.Read(t.Context(), job); !errors.Is(err, formats.ErrColumnsDiffer) {
		t.Errorf("a file with one more column: %v", err)
	}
	job.Fields, job.Sink = append(job.Fields, formats.Field{Column: spec.Columns[3]}), &collector{}
	if _, err := formats.Read(t.Context(), job); !errors.Is(err, formats.ErrColumnsDiffer) {
		t.Errorf("a file with one column less: %v", err)
	}
	job.Fields[3].Fill, job.Sink = []byte("\x00\x00\x00\x04\x00\x00\x00\x00"), &collector{}
	o := b.run(t, job)
	o.expect(t, "(1,a,north,2000-01-01) (2,b,own,2000-01-01) (3,c,,2026-09-05)")
	for i, want := range []int64{1, 0, 1, 0, 1} {
		if o.summaries[i].Rows != want {
			t.Errorf("file %d: %+v", i, o.summaries[i])
		}
	}
}

func TestLinesAcrossChunks(t *testing.T) {
	b := newBench(t)
	random := rand.New(rand.NewPCG(1, 1))
	text, line, rows := []byte("line,label\n"), 2, 0
	for ; len(text) < 5<<20; rows++ {
		inner := random.IntN(4)
		if rows == 20_000 {
			inner = 300_000 // longer than a chunk
		}
		text = fmt.Appendf(text, "%d,\"%s\"%s", line, strings.Repeat("語\"\",\r\n", inner), []string{"\n", "\r\n", "\r"}[random.IntN(3)])
		line += inner + 1
	}
	job, _ := b.job(t.Context(), b.spec(t, "line bigint, label text"), filesOf(string(text)))
	if _, err := formats.Read(t.Context(), job); err != nil {
		t.Fatal(err)
	}
	got := job.Sink.(*collector).good
	for _, row := range got {
		if want := fmt.Sprintf("%016x", row.line); fmt.Sprintf("%x", row.row[4:12]) != want {
			t.Fatalf("line %d holds %x", row.line, row.row[4:12])
		}
	}
	if len(got) != rows {
		t.Errorf("%d rows of %d", len(got), rows)
	}
}

func TestLastLineSettles(t *testing.T) {
	b := newBench(t)
	const rows, files = 30_000, 3
	for _, c := range []struct{ columns, early, last, want, wantLast string }{
		{"v date", "03/04/2026", "25/04/2026", "(2026-04-03)", "(2026-04-25)"},
		{"v numeric", "1.234", "2,5", "(1234)", "(2.5)"},
		{"v numeric", "1,234", "2.5", "(1234)", "(2.5)"},
		{"v text", `"a\\;"`, `"\"b"`, `("a\\;")`, `("""b")`},
	} {
		text := "v;other\n" + strings.Repeat(c.early+";padding that fills several chunks\n", rows) + c.last + ";\n"
		job, _ := b.job(t.Context(), b.spec(t, c.columns), filesOf(slices.Repeat([]string{text}, files)...))
		var consumed int64
		job.Workers, job.Progress = 1, func(bytes int64) { consumed += bytes }
		o := b.run(t, job)
		o.expect(t, strings.TrimSpace(strings.Repeat(strings.Repeat(c.want+" ", rows)+c.wantLast+" ", files)))
		if o.restarts != 1 || o.summaries[0].Rows != rows+1 || consumed != files*int64(len(text)) {
			t.Errorf("%s: %d restarts, %d rows, %d bytes", c.early, o.restarts, o.summaries[0].Rows, consumed)
		}
	}
}

func TestEachFileSettlesForItself(t *testing.T) {
	b := newBench(t)
	spec := b.spec(t, "v date")
	o := b.load(t, spec, filesOf("v\n03/04/2026\n13/04/2026\n", "v\n03/04/2026\n04/13/2026\n"))
	if o.expect(t, "(2026-04-03) (2026-04-13) (2026-03-04) (2026-04-13)"); o.restarts > 0 {
		t.Error("short files made the read begin again")
	}
	b.load(t, spec, filesOf("v\n13/04/2026\n", "v\n03/04/2026\n")).expect(t, "", "part-1, line 2", "csv.date_order")
}

// opener is a file whose bytes a function gives.
type opener func() io.Reader

func (o opener) Open(context.Context, int64, int64) (io.ReadCloser, error) {
	return io.NopCloser(o()), nil
}
func (o opener) Checksum(context.Context) (string, error) { return "", nil }

// endless repeats a text for ever.
type endless struct {
	text string
	read *atomic.Int64
}

func (e endless) Read(p []byte) (int, error) {
	n := copy(p, e.text)
	e.read.Add(int64(n))
	return n, nil
}

func TestRowLimit(t *testing.T) {
	b := newBench(t)
	spec := b.spec(t, idLabel)
	for start, c := range map[string]struct{ text, cause string }{`1,"a`: {"2,b\n", "quote"}, "1,a": {"aaaa", "64 MiB"}} {
		var read atomic.Int64
		file := source.File{Size: 5 << 30, Content: opener(func() io.Reader {
			return io.MultiReader(strings.NewReader("id,label\n"+start), endless{strings.Repeat(c.text, 4096), &read})
		})}
		b.load(t, spec, []source.File{file}).expect(t, "", "line 2", c.cause)
		if read.Load() > 66<<20 {
			t.Errorf("read %d bytes", read.Load())
		}
	}
	const size = 64<<20 - len("1,")
	job, _ := b.job(t.Context(), spec, filesOf("id,label\n1,"+strings.Repeat("a", size)+"\r\n2,b\n"))
	_, err := formats.Read(t.Context(), job)
	got := job.Sink.(*collector).good
	if err != nil || len(got) != 2 || len(got[0].row)+len(got[1].row) != 2*12+size+1 {
		t.Errorf("a row at the limit: %d rows, %v", len(got), err)
	}
}

type failingSink struct {
	collector
	err error
}

func (s *failingSink) Rows(int, int, *pgcopy.Batch) error { return s.err }

func TestErrorsPassThrough(t *testing.T) {
	b := newBench(t)
	text := "id,label\n" + strings.Repeat("1,a\n", 500_000)
	job, _ := b.job(t.Context(), b.spec(t, idLabel), filesOf(text))
	for _, stored := range []string{text, gzipped(text), zstdFrame(text)} {
		for _, want := range []error{source.ErrChanged, io.ErrUnexpectedEOF} {
			job.Files = []source.File{{Content: opener(func() io.Reader {
				return io.MultiReader(strings.NewReader(stored[:len(stored)/2]), iotest.ErrReader(want))
			})}}
			if _, err := formats.Read(t.Context(), job); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	}
	full := errors.New("disk full")
	job.Files, job.Sink = filesOf(slices.Repeat([]string{gzipped(text)}, 40)...), &failingSink{err: full}
	if _, err := formats.Read(t.Context(), job); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	job.Sink, job.Progress = &collector{}, func(int64) { cancel() }
	if _, err := formats.Read(ctx, job); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestFilesAreFetchedTogether(t *testing.T) {
	b := newBench(t)
	const together = 16
	job, _ := b.job(t.Context(), b.spec(t, idLabel), filesOf("id,label\n"))
	var waiting atomic.Int32
	all := make(chan struct{})
	giveUp := sync.OnceFunc(func() { t.Error("the files were opened one after another") })
	job.Workers, job.Files = 1, slices.Repeat([]source.File{{Content: opener(func() io.Reader {
		if waiting.Add(1) == together {
			close(all)
		}
		select {
		case <-all:
		case <-time.After(5 * time.Second):
			giveUp()
		}
		return strings.NewReader(gzipped("id,label\n1,a\n"))
	})}}, together)
	b.run(t, job).expect(t, strings.TrimSpace(strings.Repeat("(1,a) ", together)))
}
