// Package parquet turns the rows of a Parquet file into fields of a table's own types.
//
// Arrow's column readers decode the values. The pages reach them through this package, which
// checks their sizes and checksums, and rows are put together here, without Arrow arrays between.
package parquet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/source"
)

const (
	magic, encryptedMagic = "PAR1", "PARE"
	// trailerSize covers the footer's length and the magic.
	trailerSize = 8
	// A file up to smallFile is read at once. Of a larger one, tailSize mostly covers the footer.
	smallFile = 1 << 20
	tailSize  = 128 << 10
	maxFooter = 64 << 20
)

// File is a file whose footer has been read. It is safe for concurrent use.
type File struct {
	source source.File
	// tail is the end of the file, or all of it.
	tail    []byte
	meta    *metadata.FileMetaData
	columns []*node
	leaves  []leaf
}

// Open reads a file's footer. A small file is read whole, from begun, which is at its first byte.
func Open(ctx context.Context, from source.File, begun io.Reader) (_ *File, err error) {
	f := &File{source: from}
	defer f.explain(&err)
	footer, err := f.readFooter(ctx, begun)
	if err != nil {
		return nil, err
	}
	if err := checkSchemaShape(footer); err != nil {
		return nil, err
	}
	if f.meta, err = decodeFooter(footer); err != nil {
		return nil, err
	}
	var rows int64
	for _, group := range f.meta.GetRowGroups() {
		if rows += group.NumRows; group.NumRows < 0 || rows < 0 {
			return nil, errRowCount
		}
	}
	// Some early writers left the total at 0.
	if rows != f.meta.NumRows && f.meta.NumRows != 0 {
		return nil, errRowCount
	}
	f.meta.NumRows = rows
	f.readSchema()
	return f, nil
}

func decodeFooter(footer []byte) (meta *metadata.FileMetaData, err error) {
	defer func() {
		if recover() != nil {
			err = unsupported("a column has a logical type that is unknown, or damaged; write the column as a plain type")
		}
	}()
	if meta, err = metadata.NewFileMetaData(footer, nil); err != nil {
		return nil, errFooter
	}
	return meta, nil
}

// Rows returns how many rows the file has. A Scan gives just so many, or fails.
func (f *File) Rows() int64 { return f.meta.NumRows }

// Names returns the names of the file's columns.
func (f *File) Names() []string {
	names := make([]string, len(f.columns))
	for i, column := range f.columns {
		names[i] = column.name
	}
	return names
}

func (f *File) readFooter(ctx context.Context, begun io.Reader) (footer []byte, err error) {
	size := f.source.Size
	if size < int64(len(magic))+trailerSize {
		return nil, errCutOff
	}
	if size > smallFile {
		f.tail, err = f.read(ctx, size-tailSize, tailSize, nil)
	} else {
		f.tail, err = (&stream{reader: io.NopCloser(begun), left: size}).readAll(nil)
	}
	if err != nil {
		return nil, err
	}
	trailer := f.tail[len(f.tail)-trailerSize:]
	length := int64(binary.LittleEndian.Uint32(trailer))
	switch {
	case string(trailer[4:]) == encryptedMagic:
		return nil, errEncrypted
	case string(trailer[4:]) != magic:
		return nil, errCutOff
	case length > size-trailerSize:
		return nil, errFooter
	case length > maxFooter:
		return nil, unsupported("its footer is over 64 MiB; write it as several files, or with larger row groups")
	}
	return f.read(ctx, size-trailerSize-length, length, nil)
}

// read returns a range that lies within the file.
// What it has to fetch goes into buffer, if that is set.
func (f *File) read(ctx context.Context, offset, length int64, buffer *[]byte) ([]byte, error) {
	if start := offset - (f.source.Size - int64(len(f.tail))); start >= 0 {
		return f.tail[start : start+length], nil
	}
	stream, err := f.open(ctx, offset, length)
	if err != nil {
		return nil, err
	}
	defer stream.close()
	return stream.readAll(buffer)
}

// stream is a range of the file. Its errors, io.EOF apart, are sourceErrors.
type stream struct {
	reader io.ReadCloser
	left   int64
}

func (f *File) open(ctx context.Context, offset, length int64) (*stream, error) {
	reader, err := f.source.Open(ctx, offset, length)
	if err != nil {
		return nil, sourceError{err}
	}
	return &stream{reader: reader, left: length}, nil
}

func streamOf(data []byte) *stream {
	return &stream{reader: io.NopCloser(bytes.NewReader(data)), left: int64(len(data))}
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	s.left -= int64(n)
	switch ended := errors.Is(err, io.EOF); {
	case err == nil, ended && s.left == 0:
		return n, err
	case ended:
		err = source.ErrChanged
	}
	// Bytes that came with an error are dropped, so that the error is not.
	return 0, sourceError{err}
}

func (s *stream) readAll(buffer *[]byte) ([]byte, error) {
	buffer = cmp.Or(buffer, new([]byte))
	*buffer = slices.Grow((*buffer)[:0], int(s.left))[:s.left]
	_, err := io.ReadFull(s, *buffer)
	return *buffer, err
}

func (s *stream) close() { _ = s.reader.Close() } // nothing was written

// sourceError is passed on as it is: a failure to get at the bytes says nothing about them.
type sourceError struct{ error }

// damage and unsupported are the two reasons to refuse a file.
type (
	damage      string
	unsupported string
)

func (d damage) Error() string      { return string(d) }
func (u unsupported) Error() string { return string(u) }

const (
	errCutOff      = damage("it has no footer, so it is cut off or still being written")
	errFooter      = damage("its footer does not decode")
	errRowCount    = damage("it does not hold as many rows as its footer says")
	errPage        = damage("a page does not decode")
	errUndecodable = damage("part of it does not decode")
	errChecksum    = damage("a page does not match its checksum")
	errEncrypted   = unsupported("it is encrypted; write it without Parquet encryption")
)

// explain is deferred. It turns an error, or a decoder's panic, into a refusal, unless the source
// failed. The library's own messages are left out, because some quote values.
func (f *File) explain(err *error) {
	if recover() != nil {
		*err = errUndecodable
	}
	if *err == nil {
		return
	}
	if failure, ok := errors.AsType[sourceError](*err); ok {
		*err = failure.error
	} else if limit, ok := errors.AsType[unsupported](*err); ok {
		*err = fault.Refusef("%s: cannot read this Parquet file: %s", f.source.Address, limit)
	} else {
		cause, known := errors.AsType[damage](*err)
		if !known {
			cause = errUndecodable
		}
		*err = fault.Refusef("%s: the Parquet file is damaged: %s; write or copy it again", f.source.Address, cause)
	}
}
