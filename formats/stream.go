package formats

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"io"
	"regexp"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	// magicSize covers the signature of every format.
	magicSize = 16
	// readSize is the most that is asked of the source for a small read.
	readSize = 128 << 10
	// maxWindow is zstd's own default limit, and what its --long needs.
	maxWindow = 128 << 20
)

// stream is a file's bytes, decompressed.
type stream struct {
	io.Reader
	// start is the first bytes as stored, valid until the first Read.
	start   []byte
	stored  *storedReader
	closers []func()
}

func (s *stream) close() {
	for _, closer := range s.closers {
		closer()
	}
}

// storedReader keeps the source's error, to tell it from a decompressor's.
type storedReader struct {
	io.Reader
	progress func(bytes int64)
	consumed int64
	err      error
}

func (r *storedReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.Reader.Read(p)
	r.consumed += int64(n)
	r.progress(int64(n))
	if !isEOF(err) {
		r.err = err
	}
	return n, err
}

// isEOF is false for an error that only wraps io.EOF, as that of a broken connection may.
func isEOF(err error) bool { return err == io.EOF } //nolint:errorlint // see above

func openStream(ctx context.Context, o opening) (*stream, error) {
	body, err := o.file.Open(ctx, 0, -1)
	if err != nil {
		return nil, err
	}
	s := &stream{stored: &storedReader{Reader: body, progress: o.progress}, closers: []func(){func() { _ = body.Close() }}}
	buffered := bufio.NewReaderSize(s.stored, int(min(readSize, max(4096, o.file.Size))))
	s.Reader = buffered
	s.start, _ = buffered.Peek(magicSize)
	if err = s.stored.err; err == nil {
		err = s.unpack(ctx, o)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stream) unpack(ctx context.Context, o opening) error {
	packing := packingOf(s.start)
	if packing == "" {
		return nil
	}
	s.start = nil
	select {
	case o.unpackers <- struct{}{}:
		s.closers = append(s.closers, func() { <-o.unpackers })
	case <-ctx.Done():
		return ctx.Err()
	}
	unpacked := &unpackedReader{explain: func(err error) error {
		switch {
		case s.stored.err != nil:
			return s.stored.err
		case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
			return o.refuse(0, nil, "its zstd window is past the limit of %d MiB; compress it with --long=27 or less", maxWindow>>20)
		}
		return o.refuse(0, nil, "the %s archive is cut off or damaged (%v); fetch or write it again", packing, err)
	}}
	var err error
	switch packing {
	case "gzip":
		unpacked.Reader, err = gzip.NewReader(s.Reader)
	case "bzip2":
		unpacked.Reader = bzip2.NewReader(s.Reader)
	case "zstd":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(s.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err == nil {
			unpacked.Reader, s.closers = decoder, append(s.closers, decoder.Close)
		}
	}
	if err != nil {
		return unpacked.explain(err)
	}
	s.Reader = unpacked
	return nil
}

// unpackedReader turns a decompressor's errors into refusals.
type unpackedReader struct {
	io.Reader
	explain func(error) error
}

func (r *unpackedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !isEOF(err) {
		err = r.explain(err)
	}
	return n, err
}

// bzip2Start goes on to the signature of the first block or of the end, since BZh is also text.
var bzip2Start = regexp.MustCompile(`^BZh[1-9](1AY&SY|\x17rE8P|1?A?Y?&?S?$)`)

func packingOf(start []byte) string {
	switch {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return "gzip"
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")),
		len(start) >= 4 && start[0]>>4 == 5 && string(start[1:4]) == "\x2a\x4d\x18": // a frame to skip
		return "zstd"
	case bzip2Start.Match(start):
		return "bzip2"
	}
	return ""
}

// isParquet is false for text that happens to begin with the signature.
func isParquet(start []byte) bool {
	rest, found := bytes.CutPrefix(start, []byte("PAR1"))
	return found && (len(rest) == 0 || rest[0] < ' ' && rest[0] != '\t' && rest[0] != '\n' && rest[0] != '\r')
}

// foreignFormat names a format that is often mistaken for one that loads.
func foreignFormat(start []byte) string {
	for signature, name := range map[string]string{
		"PK\x03\x04":         "a zip archive or an Excel workbook",
		"\xd0\xcf\x11\xe0":   "an Excel workbook",
		"\xfd7zXZ":           "an xz archive",
		"\x04\x22\x4d\x18":   "an LZ4 archive",
		"\xff\x06\x00\x00sN": "a Snappy archive",
		"\x1f\x8b":           "an archive in an archive",
		"PAR1\x15":           "Parquet in an archive",
		"PARE\x15":           "encrypted Parquet",
		"Obj\x01":            "Avro",
		"PGCOPY\n\xff":       "PostgreSQL's binary COPY",
	} {
		if bytes.HasPrefix(start, []byte(signature)) {
			return name
		}
	}
	if len(start) > 263 && string(start[257:262]) == "ustar" && start[256] == 0 {
		return "a tar archive"
	}
	return ""
}
