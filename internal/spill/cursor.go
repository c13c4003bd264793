package spill

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
)

// Cursor reads a sorter's records in order. Several may read one sorter at once.
type Cursor struct {
	// Key and Value hold until the next call of Next.
	Key, Value []byte

	// heap has the readers that are not used up, the least key first.
	heap    []*reader
	started bool
	err     error
}

// Cursor returns a cursor that stands before the first record.
func (s *Sorter) Cursor() *Cursor {
	const leastBuffer, mostBuffer = 4 << 10, 256 << 10
	bufferSize := min(max(s.space.runSize/max(1, len(s.runs)), leastBuffer), mostBuffer)
	c := &Cursor{}
	for _, r := range s.runs {
		next := &reader{unread: r.memory}
		if r.memory == nil {
			next = &reader{file: s.file, offset: r.offset, left: r.size, buffer: make([]byte, bufferSize)}
		}
		if c.advance(next) {
			c.heap = append(c.heap, next)
		}
	}
	for i := len(c.heap)/2 - 1; i >= 0; i-- {
		c.sink(i)
	}
	return c
}

// Next moves to the next record. It returns false at the end, or after an error.
func (c *Cursor) Next() bool {
	if c.started && len(c.heap) > 0 {
		if last := len(c.heap) - 1; !c.advance(c.heap[0]) {
			c.heap[0], c.heap = c.heap[last], c.heap[:last]
		}
		if len(c.heap) > 1 {
			c.sink(0)
		}
	}
	c.started = true
	if len(c.heap) == 0 || c.err != nil {
		c.Key, c.Value = nil, nil
		return false
	}
	c.Key, c.Value = c.heap[0].key, c.heap[0].value
	return true
}

// Err returns the error that ended the cursor early, if any.
func (c *Cursor) Err() error { return c.err }

func (c *Cursor) sink(i int) {
	heap := c.heap
	moving := heap[i]
	for child := 2*i + 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && bytes.Compare(heap[child+1].key, heap[child].key) < 0 {
			child++
		}
		if bytes.Compare(moving.key, heap[child].key) <= 0 {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i] = moving
}

type reader struct {
	key, value []byte
	unread     []byte

	file         *os.File
	offset, left int64
	buffer       []byte
}

func (c *Cursor) advance(r *reader) bool {
	if len(r.unread) < headerSize && !c.refill(r, headerSize) {
		return false
	}
	keyEnd := headerSize + int(binary.LittleEndian.Uint32(r.unread))
	end := keyEnd + int(binary.LittleEndian.Uint32(r.unread[4:]))
	if len(r.unread) < end && !c.refill(r, end) {
		return false
	}
	r.key, r.value, r.unread = r.unread[headerSize:keyEnd], r.unread[keyEnd:end], r.unread[end:]
	return true
}

// refill makes at least need bytes unread, unless the run is used up.
func (c *Cursor) refill(r *reader, need int) bool {
	if r.left == 0 {
		return false
	}
	buffer := r.buffer
	if need > len(buffer) {
		buffer = make([]byte, need)
	}
	kept := copy(buffer, r.unread)
	buffer = buffer[:min(int64(len(buffer)), int64(kept)+r.left)]
	n, err := r.file.ReadAt(buffer[kept:], r.offset)
	if err != nil {
		c.err = fmt.Errorf("%w: %w", ErrDisk, err)
		return false
	}
	r.unread, r.offset, r.left = buffer, r.offset+int64(n), r.left-int64(n)
	return true
}
