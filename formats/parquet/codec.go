package parquet

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// zstdDecoder, unlike Arrow's, never allocates what a frame claims to hold.
var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0))
})

// decompress fills all of dst, and no more.
func decompress(codec compress.Compression, dst, src []byte) error {
	if len(dst) == 0 {
		return nil
	}
	var out []byte
	switch codec {
	case compress.Codecs.Uncompressed:
		if copy(dst, src) != len(src) {
			return errPage
		}
		out = src
	case compress.Codecs.Snappy:
		if size, err := snappy.DecodedLen(src); err == nil && size == len(dst) {
			out, _ = snappy.Decode(dst, src) // nil after an error
		}
	case compress.Codecs.Zstd:
		decoder, err := zstdDecoder()
		if err != nil {
			return err
		}
		if out, err = decoder.DecodeAll(src, dst[:0]); err != nil {
			return errPage
		}
	case compress.Codecs.Lz4:
		// Spark frames its blocks; early versions of Arrow wrote one bare block under the same name.
		if decompressHadoopLZ4(dst, src) {
			return nil
		}
		return decompress(compress.Codecs.Lz4Raw, dst, src)
	default:
		decoder, err := compress.GetCodec(codec)
		if err != nil {
			return unsupported(fmt.Sprintf("it is compressed with %s; write it with Snappy or Zstandard", codec))
		}
		if out, err = compress.Decode(decoder, dst, src); err != nil {
			return errPage
		}
	}
	if len(out) != len(dst) {
		return errPage
	}
	return nil
}

// decompressHadoopLZ4 reads blocks that each follow their own size and their stored size.
func decompressHadoopLZ4(dst, src []byte) bool {
	for len(src) >= 8 {
		size, storedSize := int64(binary.BigEndian.Uint32(src)), int64(binary.BigEndian.Uint32(src[4:]))
		if src = src[8:]; size > int64(len(dst)) || storedSize > int64(len(src)) ||
			decompress(compress.Codecs.Lz4Raw, dst[:size:size], src[:storedSize]) != nil {
			return false
		}
		dst, src = dst[size:], src[storedSize:]
	}
	return len(dst)+len(src) == 0
}
