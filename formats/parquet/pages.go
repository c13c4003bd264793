package parquet

import (
	"bufio"
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"
	format "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/thrift/lib/go/thrift"
)

const (
	maxPage = 256 << 20
	// maxDeltaBlock is far above the 128 to 2,048 values that writers use.
	maxDeltaBlock = 1 << 16
)

// The ids of fields in PageHeader, and in the header that it holds for each type of page.
const (
	pageType, pageSize, pageStoredSize, pageChecksum = 1, 2, 3, 4
	headerV1, headerDictionary, headerV2             = 5, 7, 8

	valueCount                                                  = 1
	v1Encoding, v1DefinitionEncoding, v1RepetitionEncoding      = 2, 3, 4
	dictionaryEncoding                                          = 2
	v2Nulls, v2Rows, v2Encoding                                 = 2, 3, 4
	v2DefinitionBytes, v2RepetitionBytes, v2ValuesAreCompressed = 5, 6, 7
)

// pageHeader has the fields of a page's header, by their ids.
type pageHeader struct {
	page        [pageChecksum + 1]int32
	inner       [v2ValuesAreCompressed + 1]int32
	hasChecksum bool
}

// pages gives one column chunk's pages to Arrow's column reader. Unlike Arrow's own page reader it
// checks checksums, reads from a stream, and holds no compressed bytes between pages.
type pages struct {
	// PageReader is nil. It supplies the methods for seeking, which nothing calls.
	file.PageReader

	column  *schema.Column
	codec   compress.Compression
	stream  *stream
	in      *bufio.Reader
	headers *structReader
	// valuesLeft and size, without compression, are what the footer leads one to expect.
	valuesLeft, size int64
	// loaded counts the bytes of all pages so far.
	loaded int64
	buffer []byte

	page file.Page
	err  error
}

func (p *pages) start(from *stream) {
	p.stream, p.in = from, bufio.NewReaderSize(from, int(min(from.left, 32<<10)))
	p.headers = newStructReader(&thrift.StreamTransport{Reader: p.in})
}

func (p *pages) Page() file.Page { return p.page }
func (p *pages) Err() error      { return p.err }

// GetDictionaryPage is called only for a dictionary that did not come first.
func (p *pages) GetDictionaryPage() (*file.DictionaryPage, error) { return nil, errPage }

func (p *pages) Next() bool {
	for p.page = nil; p.page == nil && p.err == nil && p.valuesLeft > 0; {
		p.page, p.err = p.read()
	}
	return p.page != nil
}

func (p *pages) readHeader() (h pageHeader, err error) {
	// Waiting here keeps a source's error apart from Thrift's.
	if _, err := p.in.Peek(1); err != nil {
		return h, err
	}
	ctx, r := context.Background(), p.headers
	r.fields(ctx, func(id int16, kind thrift.TType) bool {
		if kind == thrift.STRUCT && (id == headerV1 || id == headerDictionary || id == headerV2) {
			r.numbers(ctx, h.inner[:])
			return true
		}
		h.hasChecksum = h.hasChecksum || id == pageChecksum
		return r.number(ctx, h.page[:], id, kind)
	})
	return h, r.err
}

var storedBuffers = sync.Pool{New: func() any { return new([]byte) }}

// read returns nil for a page without values.
func (p *pages) read() (file.Page, error) {
	h, err := p.readHeader()
	if err != nil {
		return nil, err
	}
	size, storedSize, count := h.page[pageSize], h.page[pageStoredSize], h.inner[valueCount]
	switch {
	case min(size, storedSize, count) < 0, int64(size) > max(p.size, usualPages), int64(storedSize) > p.stream.left+int64(p.in.Buffered()):
		return nil, errPage
	case max(size, storedSize) > maxPage:
		return nil, unsupported("a page is over 256 MiB; write it with smaller pages or row groups")
	}
	pooled := storedBuffers.Get().(*[]byte)
	defer storedBuffers.Put(pooled)
	*pooled = slices.Grow((*pooled)[:0], int(storedSize))
	stored := (*pooled)[:storedSize]
	if _, err := io.ReadFull(p.in, stored); err != nil {
		return nil, err
	}
	if h.hasChecksum && crc32.ChecksumIEEE(stored) != uint32(h.page[pageChecksum]) {
		return nil, errChecksum
	}
	p.loaded += int64(size)

	switch kind := file.PageType(h.page[pageType]); {
	case kind == file.PageTypeDictionaryPage:
		data := make([]byte, size)
		if err := decompress(p.codec, data, stored); err != nil {
			return nil, err
		}
		return file.NewDictionaryPage(memory.NewBufferBytes(data), count, format.Encoding(h.inner[dictionaryEncoding])), nil
	case count == 0, kind != file.PageTypeDataPage && kind != file.PageTypeDataPageV2:
		return nil, nil
	case int64(count) > p.valuesLeft:
		return nil, errRowCount
	case kind == file.PageTypeDataPage:
		p.valuesLeft -= int64(count)
		return p.pageV1(&h, p.room(size), stored)
	}
	p.valuesLeft -= int64(count)
	return p.pageV2(&h, p.room(size), stored)
}

// room returns memory for a data page. Byte arrays point into their page, so it is never reused.
func (p *pages) room(size int32) []byte {
	if t := p.column.PhysicalType(); t == format.Types.ByteArray || t == format.Types.FixedLenByteArray {
		return make([]byte, size)
	}
	p.buffer = slices.Grow(p.buffer[:0], int(size))
	return p.buffer[:size:size]
}

func (p *pages) pageV1(h *pageHeader, data, stored []byte) (file.Page, error) {
	if err := decompress(p.codec, data, stored); err != nil {
		return nil, err
	}
	encoding := format.Encoding(h.inner[v1Encoding])
	if isDelta(encoding) {
		// The levels come first, each with its length.
		values := data
		for range min(1, p.column.MaxRepetitionLevel()) + min(1, p.column.MaxDefinitionLevel()) {
			values = values[4+binary.LittleEndian.Uint32(values):]
		}
		if err := checkDeltaBlock(values); err != nil {
			return nil, err
		}
	}
	return file.NewDataPageV1(memory.NewBufferBytes(data), h.inner[valueCount], encoding,
		format.Encoding(h.inner[v1DefinitionEncoding]), format.Encoding(h.inner[v1RepetitionEncoding]), h.page[pageSize]), nil
}

func (p *pages) pageV2(h *pageHeader, data, stored []byte) (file.Page, error) {
	definitions, repetitions := h.inner[v2DefinitionBytes], h.inner[v2RepetitionBytes]
	levels, codec := int(definitions)+int(repetitions), p.codec
	if min(definitions, repetitions) < 0 || levels > min(len(data), len(stored)) {
		return nil, errPage
	}
	if h.inner[v2ValuesAreCompressed] < 0 {
		codec = compress.Codecs.Uncompressed
	}
	copy(data, stored[:levels])
	if err := decompress(codec, data[levels:], stored[levels:]); err != nil {
		return nil, err
	}
	encoding := format.Encoding(h.inner[v2Encoding])
	if isDelta(encoding) {
		if err := checkDeltaBlock(data[levels:]); err != nil {
			return nil, err
		}
	}
	return file.NewDataPageV2(memory.NewBufferBytes(data), h.inner[valueCount], h.inner[v2Nulls], h.inner[v2Rows],
		encoding, definitions, repetitions, h.page[pageSize], false), nil
}

func isDelta(encoding format.Encoding) bool {
	e := &format.Encodings
	return encoding == e.DeltaBinaryPacked || encoding == e.DeltaLengthByteArray || encoding == e.DeltaByteArray
}

// checkDeltaBlock limits the first number of delta-encoded values, by which the library allocates.
func checkDeltaBlock(values []byte) error {
	if size, _ := binary.Uvarint(values); size > maxDeltaBlock {
		return errPage
	}
	return nil
}
