package pgcopy

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// copyHeader is the signature, no flags and no extension.
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"

	// The producer may run this far ahead of the server, to cover its own pauses.
	copyBuffers    = 16
	copyBufferSize = 256 << 10
)

var (
	// errAborted is all that the server and its log learn of a producer's error.
	errAborted = errors.New("aborted by the client")
	errEnded   = errors.New("the COPY has ended")
)

// copyBuffer has room for the row that fills it.
type copyBuffer [copyBufferSize + copyBufferSize/16]byte

var spareBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

func newBuffer() []byte { return spareBuffers.Get().(*copyBuffer)[:0] }

func releaseBuffer(buffer []byte) {
	if cap(buffer) == len(copyBuffer{}) {
		spareBuffers.Put((*copyBuffer)(buffer[:cap(buffer)]))
	}
}

// Writer takes the rows of a COPY.
type Writer struct {
	buffer      []byte
	full, empty chan []byte
	ended       chan struct{}
}

// Row writes one row of so many fields, which parts hold back to back.
// After an error, the producer should return it.
func (w *Writer) Row(fields int, parts ...[]byte) error {
	buffer := binary.BigEndian.AppendUint16(w.buffer, uint16(fields))
	for _, part := range parts {
		buffer = append(buffer, part...)
	}
	if w.buffer = buffer; len(buffer) < copyBufferSize {
		return nil
	}
	return w.flush()
}

func (w *Writer) flush() error {
	select {
	case <-w.ended:
		w.buffer = w.buffer[:0]
		return errEnded
	case next := <-w.empty:
		w.full <- w.buffer
		if next == nil {
			next = newBuffer()
		}
		w.buffer = next
		return nil
	}
}

// feed reads what a Writer has flushed.
type feed struct {
	full, empty  chan []byte
	buffer, rest []byte
	// end is what Read returns once full is closed.
	end error
}

func (f *feed) Read(p []byte) (int, error) {
	if len(f.rest) == 0 {
		var more bool
		if f.buffer, more = <-f.full; !more {
			return 0, f.end
		}
		f.rest = f.buffer
	}
	n := copy(p, f.rest)
	if f.rest = f.rest[n:]; len(f.rest) == 0 {
		if cap(f.buffer) > 2*copyBufferSize {
			f.buffer = nil // it grew for a long row
		}
		f.empty <- f.buffer[:0]
	}
	return n, nil
}

// CopyIn runs a COPY ... FROM STDIN (FORMAT binary) with the rows that produce writes, sending
// some while it makes the next. An error from produce aborts the COPY and is returned as it is.
func CopyIn(ctx context.Context, conn *pgconn.PgConn, sql string, produce func(w *Writer) error) (rows int64, err error) {
	var tag pgconn.CommandTag
	err = Pipe(produce, func(data io.Reader) (err error) {
		tag, err = conn.CopyFrom(ctx, data, sql)
		return err
	})
	return tag.RowsAffected(), err
}

// Pipe is CopyIn for a caller who has more to do around the COPY, which produce need not wait for.
func Pipe(produce func(w *Writer) error, send func(data io.Reader) error) (err error) {
	source := &feed{full: make(chan []byte, copyBuffers), empty: make(chan []byte, copyBuffers), end: errAborted}
	for range copyBuffers {
		source.empty <- nil
	}
	w := &Writer{buffer: append(newBuffer(), copyHeader...), full: source.full, empty: source.empty, ended: make(chan struct{})}
	var copyErr error
	go func() {
		defer close(w.ended)
		copyErr = send(source)
	}()

	if err = produce(w); err == nil {
		w.buffer = append(w.buffer, copyTrailer...)
		if err = w.flush(); err == nil {
			source.end = io.EOF
		}
	}
	close(w.full)
	<-w.ended
	for releaseBuffer(w.buffer); len(source.empty) > 0; {
		releaseBuffer(<-source.empty)
	}
	if err == nil || errors.Is(err, errEnded) && copyErr != nil {
		return copyErr
	}
	return err
}

// CopyOut runs a COPY ... TO STDOUT (FORMAT binary) and calls each with every row, which is valid
// only during the call. An error from each is returned as it is, and closes the connection.
func CopyOut(ctx context.Context, conn *pgconn.PgConn, sql string, each func(row []byte) error) error {
	_, err := conn.CopyTo(ctx, &rowSplitter{each: each}, sql)
	return err
}

// rowSplitter relies on the protocol's promise of one message, and so one Write, for each row.
type rowSplitter struct {
	each  func(row []byte) error
	begun bool
}

func (s *rowSplitter) Write(message []byte) (int, error) {
	row := message
	if !s.begun {
		if row, s.begun = bytes.CutPrefix(row, []byte(copyHeader)); !s.begun {
			return 0, errors.New("the COPY is not in binary format")
		}
	}
	if len(row) < 2 || string(row) == copyTrailer {
		return len(message), nil
	}
	return len(message), s.each(row[2:])
}
