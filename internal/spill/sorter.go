// Package spill sorts more records than memory holds.
//
// Each writer sorts its records into runs. Runs stay in memory while the Space
// has room and go to a temporary file after that; a Cursor merges them.
package spill

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

// A record is the lengths of its key and value, then both.
const headerSize = 8

// Space is the memory and the folder that sorters share.
type Space struct {
	dir     string
	runSize int
	free    atomic.Int64
	// spare has the buffers of closed writers: memory is dear when it is first touched.
	spare sync.Pool
}

// NewSpace lets finished runs take up to memory bytes. Each writer at work needs about a tenth of that on top.
func NewSpace(memory int64, dir string) *Space {
	const smallestRun, largestRun = 4 << 10, 12 << 20
	s := &Space{dir: dir, runSize: int(min(max(memory/20, smallestRun), largestRun))}
	s.free.Store(memory)
	return s
}

// Sorter collects records from any number of writers.
type Sorter struct {
	space *Space

	mutex sync.Mutex
	runs  []run
	// shared is what all keys begin with.
	shared   []byte
	file     *os.File
	fileSize int64
}

// run is sorted records, in memory or else in the sorter's file.
type run struct {
	memory       []byte
	offset, size int64
}

// NewSorter returns an empty sorter, which must be closed.
func (s *Space) NewSorter() *Sorter { return &Sorter{space: s} }

// Close gives back the sorter's memory and disk.
func (s *Sorter) Close() {
	for _, r := range s.runs {
		s.space.free.Add(int64(len(r.memory)))
	}
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	s.runs, s.file, s.fileSize = nil, nil, 0
}

// place finds room for a run of size bytes, whose keys all begin with shared.
func (s *Sorter) place(size int64, shared []byte) (run, error) {
	r := run{size: size}
	if s.space.free.Add(-size) >= 0 {
		r.memory = make([]byte, size)
	} else {
		s.space.free.Add(size)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if r.memory == nil {
		if s.file == nil {
			file, err := os.CreateTemp(s.space.dir, "loader-spill-")
			if err != nil {
				return r, err
			}
			// Without a name it cannot outlive the process. Windows refuses this, and Close removes it.
			_ = os.Remove(file.Name())
			s.file = file
		}
		r.offset = s.fileSize
		s.fileSize += size
	}
	if len(s.runs) == 0 {
		s.shared = slices.Clone(shared)
	}
	s.runs, s.shared = append(s.runs, r), CommonStart(s.shared, shared)
	return r, nil
}

// Writer adds records from one goroutine.
type Writer struct {
	sorter *Sorter
	buffers
	// shared is what the keys in records all begin with. The entries from known on have the digits that follow it.
	shared []byte
	known  int
}

type buffers struct {
	records, out     []byte
	entries, scratch []entry
}

// NewWriter returns a writer, which must be closed before the sorter is read.
func (s *Sorter) NewWriter() *Writer { return &Writer{sorter: s} }

// Add adds a record whose value is the parts joined. Keys sort as bytes; no key may be the start of another.
func (w *Writer) Add(key []byte, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	need := headerSize + len(key) + size
	if len(w.records)+need > cap(w.records) {
		if err := w.makeRoom(need); err != nil {
			return err
		}
	}
	if len(w.entries) == 0 {
		w.shared = append(w.shared[:0], key...)
	} else if !bytes.HasPrefix(key, w.shared) {
		w.shared, w.known = CommonStart(w.shared, key), len(w.entries)
	}
	w.entries = append(w.entries, entry{digitsOf(key[len(w.shared):]), uint32(len(w.records)), uint32(need)})
	w.records = binary.LittleEndian.AppendUint64(w.records, uint64(len(key))|uint64(size)<<32)
	w.records = append(w.records, key...)
	for _, part := range parts {
		w.records = append(w.records, part...)
	}
	return nil
}

func (w *Writer) makeRoom(need int) error {
	runSize := w.sorter.space.runSize
	if len(w.records)+need > runSize {
		if err := w.flush(); err != nil {
			return err
		}
	}
	if w.records == nil {
		if spare, ok := w.sorter.space.spare.Get().(*buffers); ok {
			w.buffers = *spare
		}
	}
	if size := len(w.records) + need; size > cap(w.records) {
		w.records = append(make([]byte, 0, max(size, min(max(8*len(w.records), 192<<10), runSize))), w.records...)
	}
	return nil
}

// Close finishes the last run.
func (w *Writer) Close() error {
	err := w.flush()
	if space := w.sorter.space; err == nil && w.records != nil && cap(w.records) <= space.runSize {
		space.spare.Put(new(w.buffers))
	}
	*w = Writer{sorter: w.sorter}
	return err
}

// ErrDisk wraps a failure to write or read the temporary file.
var ErrDisk = errors.New("rows that do not fit in memory go to a temporary file (see spill_dir and memory)")

func (w *Writer) flush() error {
	if len(w.entries) == 0 {
		return nil
	}
	if setDigits(w.records, w.entries[:w.known], len(w.shared)); !inOrder(w.records, w.entries) {
		w.scratch = slices.Grow(w.scratch[:0], len(w.entries))[:len(w.entries)]
		sortEntries(w.records, w.entries, w.scratch, len(w.shared))
	}
	r, err := w.sorter.place(int64(len(w.records)), w.shared)
	switch {
	case err != nil:
	case r.memory != nil:
		w.gather(r.memory[:0], w.entries)
	default:
		err = w.writeOut(r.offset)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDisk, err)
	}
	w.records, w.entries, w.known = w.records[:0], w.entries[:0], 0
	return nil
}

func (w *Writer) gather(dst []byte, entries []entry) []byte {
	for _, e := range entries {
		dst = append(dst, w.records[e.at:e.at+e.size]...)
	}
	return dst
}

func (w *Writer) writeOut(offset int64) error {
	const pieceSize = 512 << 10
	for piece := range slices.Chunk(w.entries, 1+pieceSize*len(w.entries)/len(w.records)) {
		w.out = w.gather(w.out[:0], piece)
		if _, err := w.sorter.file.WriteAt(w.out, offset); err != nil {
			return err
		}
		offset += int64(len(w.out))
	}
	return nil
}
