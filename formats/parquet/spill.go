package parquet

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sync/errgroup"
)

// A row needs a page and a dictionary of every column at once, which for hundreds of columns is more
// than the budget. Such columns are decoded one after another into temporary files, block by block.
const (
	maxSpillers = 4
	// spillBuffer is what a spilled column takes while it is read back.
	spillBuffer = 16 << 10
)

// spill decodes the chunks into temporary files, from which their blocks are then read.
func (g *group) spill(ctx context.Context, chunks []*chunk, open func(context.Context, *chunk) error) error {
	queue := make(chan *chunk, len(chunks))
	for _, c := range chunks {
		queue <- c
	}
	close(queue)
	for range min(len(chunks), maxSpillers, runtime.GOMAXPROCS(0)) {
		file, err := os.CreateTemp("", "loader-parquet-")
		if err != nil {
			return spillError(err)
		}
		// Where an open file can lose its name, even a kill leaves nothing behind.
		g.spills = append(g.spills, spillFile{File: file, named: os.Remove(file.Name()) != nil})
	}
	spillers, ctx := errgroup.WithContext(ctx)
	for _, file := range g.spills {
		spillers.Go(func() (err error) {
			defer g.scan.file.explain(&err)
			s := spiller{file: file.File, out: bufio.NewWriterSize(file, 256<<10)}
			for c := range queue {
				if err := open(ctx, c); err != nil {
					return err
				}
				if err := s.write(ctx, g, c); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := spillers.Wait(); err != nil {
		return sourceError{err} // it has been explained
	}
	return nil
}

func spillError(err error) error {
	if err == nil {
		return nil
	}
	return sourceError{fmt.Errorf("keeping Parquet columns in a temporary file: %w", err)}
}

type spillFile struct {
	*os.File
	named bool
}

func (f spillFile) discard() {
	_ = f.Close()
	if f.named {
		_ = os.Remove(f.Name())
	}
}

// spiller writes chunks to one file.
type spiller struct {
	file    *os.File
	out     *bufio.Writer
	size    int64
	vector  vector
	scratch scratch
}

func (s *spiller) write(ctx context.Context, g *group, c *chunk) error {
	start, v := s.size, &s.vector
	for row := int64(0); row < g.rows; row += g.blockRows {
		if err := ctx.Err(); err != nil {
			return sourceError{err}
		}
		if err := c.read(v, int(min(g.blockRows, g.rows-row)), row+g.blockRows >= g.rows, &s.scratch); err != nil {
			return err
		}
		if len(v.repetitions) == 0 && v.values() == len(v.definitions) {
			v.definitions = v.definitions[:0] // without NULLs they say nothing
		}
		// The vector's form leaves its integers free for the lengths of its byte arrays.
		for _, value := range v.bytes {
			v.ints = append(v.ints, int64(len(value)))
		}
		put(s, v.definitions)
		put(s, v.repetitions)
		put(s, v.floats)
		put(s, v.ints)
		for _, value := range v.bytes {
			s.append(value)
		}
	}
	if err := s.out.Flush(); err != nil {
		return spillError(err)
	}
	c.pages.stream.close()
	*c = chunk{leaf: c.leaf, spilled: bufio.NewReaderSize(io.NewSectionReader(s.file, start, s.size-start), spillBuffer)}
	return nil
}

func (s *spiller) append(data []byte) {
	_, _ = s.out.Write(data) // Flush reports the error
	s.size += int64(len(data))
}

type number interface{ int16 | int64 | float64 }

func bytesOf[T number](items []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)*int(unsafe.Sizeof(T(0))))
}

func put[T number](s *spiller, items []T) {
	s.append(binary.AppendUvarint(s.out.AvailableBuffer(), uint64(len(items))))
	s.append(bytesOf(items))
}

func get[T number](in *bufio.Reader, items *[]T) error {
	count, err := binary.ReadUvarint(in)
	if err == nil {
		*items = spare(items, int(count))
		_, err = io.ReadFull(in, bytesOf(*items))
	}
	return err
}

// readSpilled reads the next block into v, which is empty.
func readSpilled(in *bufio.Reader, v *vector) error {
	err := errors.Join(get(in, &v.definitions), get(in, &v.repetitions), get(in, &v.floats), get(in, &v.ints))
	if len(v.definitions) == 0 {
		v.definitions = spare(&v.definitions, v.values())
		for i, top := 0, v.column.MaxDefinitionLevel(); i < len(v.definitions); i++ {
			v.definitions[i] = top
		}
	}
	if err != nil || v.form < formWideNumber {
		return spillError(err)
	}
	var size int64
	for _, length := range v.ints {
		size += length
	}
	data := make([]byte, size)
	_, err = io.ReadFull(in, data)
	for _, length := range v.ints {
		v.bytes, data = append(v.bytes, data[:length]), data[length:]
	}
	v.ints = v.ints[:0]
	return spillError(err)
}
