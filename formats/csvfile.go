package formats

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"warehouse-loader/formats/csv"
)

const (
	// chunkSize is how much text a worker takes at a time. The header lies within the first chunk.
	chunkSize = 512 << 10
	maxRow    = 64 << 20
)

// errBackslashed ends an attempt that took \" for the end of a field.
var errBackslashed = errors.New("quotes are escaped with a backslash")

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

func newChunk() []byte { return chunks.Get().(*[chunkSize]byte)[:0] }

func releaseChunk(chunk []byte) {
	if cap(chunk) == chunkSize {
		chunks.Put((*[chunkSize]byte)(chunk[:chunkSize]))
	}
}

// csvInput is an open file of delimited text.
type csvInput struct {
	opening
	layout
	stream *stream
	text   io.Reader
	// buffer has the text that has been read, but not handed on; ended says that there is no more.
	buffer []byte
	ended  bool
}

// openCSV reads the first chunk, and finds the header in it.
func openCSV(o opening, s *stream) (*csvInput, error) {
	in := &csvInput{opening: o, stream: s, text: s}
	const tarHeader = 512
	start, err := in.fill(make([]byte, 0, tarHeader))
	if err != nil {
		return nil, err
	}
	if format := foreignFormat(start); format != "" {
		return nil, o.refuse(0, nil, "it is %s; save it as CSV or Parquet (CSV may be in gzip, zstd or bzip2)", format)
	}
	if in.text, err = decode(start, s, o.spec.CSV.Encoding); err != nil {
		return nil, err
	}
	if in.buffer, err = in.fill(newChunk()); err != nil {
		return nil, err
	}
	if in.ended && len(bytes.TrimSpace(in.buffer)) == 0 {
		releaseChunk(in.buffer)
		return nil, ErrEmpty
	}
	in.layout, err = o.findLayout(in.buffer, in.ended)
	return in, err
}

// fill reads until buffer is full or the text ends.
func (in *csvInput) fill(buffer []byte) ([]byte, error) {
	for in.ended = false; len(buffer) < cap(buffer) && !in.ended; {
		n, err := in.text.Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
		if in.ended = isEOF(err); err != nil && !in.ended {
			return nil, err
		}
	}
	return buffer, nil
}

func (in *csvInput) names() []string { return in.columns }

func (in *csvInput) close() {
	in.stream.close()
	releaseChunk(in.buffer)
}

func (in *csvInput) read(ctx context.Context, f *fileRead, submit func(task) error) error {
	if in.titles > 0 {
		f.warn("skipped %s above the header", plural(in.titles, "line"))
	}
	for i, name := range in.columns[:in.named] {
		if isUnnamed(name) && !in.spec.CSV.NoHeader {
			f.warn("left out column %d, which has no name", i+1)
		}
	}
	f.commaGroups = in.dialect.Separator != ';'
	reader := newRowReader(ctx, in, f)
	return in.split(ctx, f.reading.oversize, func(text []byte, line int64, release func()) error {
		return submit(func(ctx context.Context, w *worker) error {
			defer release()
			return reader.readChunk(ctx, w, text, line)
		})
	})
}

func (in *csvInput) isData(fields []csv.Field) bool {
	return in.fits(fields) && countFilled(fields) > 0
}

// rescan reads the file once more, and calls each with every row of data.
func (in *csvInput) rescan(ctx context.Context, each func(*csv.Scanner)) error {
	// The caller may hold the last decompressor's place, or that of a long row.
	o := in.opening
	o.progress, o.unpackers = func(int64) {}, make(chan struct{}, 1)
	s, err := openStream(ctx, o)
	if err != nil {
		return err
	}
	again, err := openCSV(o, s)
	if err != nil {
		s.close()
		return err
	}
	defer again.close()
	var scanner csv.Scanner
	return again.split(ctx, make(chan struct{}, 1), func(text []byte, line int64, release func()) error {
		defer release()
		for scanner.Reset(in.dialect, text, line); scanner.Next(); {
			if in.isData(scanner.Fields) {
				each(&scanner)
			}
		}
		return ctx.Err()
	})
}

// split hands on the rows below the header in chunks, each to be released after use.
// It holds oversize while a chunk is longer than chunkSize.
func (in *csvInput) split(ctx context.Context, oversize chan struct{}, emit func(text []byte, line int64, release func()) error) error {
	in.buffer = in.buffer[:copy(in.buffer, in.buffer[in.bodyOffset:])]
	for line := in.bodyLine; !in.ended || len(in.buffer) > 0; {
		end, err := in.wholeRows()
		if err != nil {
			return err
		}
		long := end == 0 && len(in.buffer) > 0
		if long {
			select {
			case oversize <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
			if end, err = in.longRow(line); err != nil {
				<-oversize
				return err
			}
		}
		chunk, first := in.buffer, line
		in.buffer = nil
		if !in.ended || end < len(chunk) {
			in.buffer = append(newChunk(), chunk[end:]...)
			line += csv.CountLines(chunk[:end])
		}
		err = emit(chunk[:end], first, func() {
			releaseChunk(chunk)
			if long {
				<-oversize
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// wholeRows fills the buffer, and returns the length of the whole rows in it.
func (in *csvInput) wholeRows() (end int, err error) {
	if !in.ended {
		if in.buffer, err = in.fill(in.buffer); err != nil {
			return 0, err
		}
	}
	if in.ended {
		return len(in.buffer), nil
	}
	return in.dialect.Cut(in.buffer), nil
}

// longRow grows the buffer until it holds the row at line.
func (in *csvInput) longRow(line int64) (end int, err error) {
	const most = maxRow + len("\r\n")
	for end == 0 && err == nil {
		if len(in.buffer) >= most {
			return 0, in.refuseLongRow(line)
		}
		size := 2 * len(in.buffer)
		if size >= maxRow {
			size = most
		}
		in.buffer = append(make([]byte, 0, size), in.buffer...)
		end, err = in.wholeRows()
	}
	return end, err
}

func (in *csvInput) refuseLongRow(line int64) error {
	var scanner csv.Scanner
	scanner.Reset(in.dialect, in.buffer, line)
	scanner.Next()
	switch scanner.Flaw {
	case csv.Backslashed:
		return errBackslashed
	case csv.Unclosed:
		return in.refuse(line, scanner.Fields[scanner.Flawed].Value, "%s (or the row is past the limit of %d MiB)", causeUnclosed, maxRow>>20)
	default:
		return in.refuse(line, in.buffer, "the row is past the limit of %d MiB; check the file's line ends", maxRow>>20)
	}
}
