package formats

import (
	"bytes"
	"cmp"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"warehouse-loader/internal/fault"
)

const byteOrderMark = "\ufeff"

var byteOrderMarks = []struct {
	mark     string
	encoding encoding.Encoding
}{
	{byteOrderMark, unicode.UTF8},
	{"\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

// decode returns the text, as UTF-8, of the bytes start and then rest.
// Bytes that do not fit their encoding come out as invalid UTF-8.
func decode(start []byte, rest io.Reader, name string) (io.Reader, error) {
	charset, err := htmlindex.Get(cmp.Or(name, "utf-8"))
	if err != nil {
		return nil, fault.Usagef("csv.encoding: %v", err)
	}
	for _, bom := range byteOrderMarks {
		if after, found := bytes.CutPrefix(start, []byte(bom.mark)); found {
			start, charset = after, bom.encoding
			break
		}
	}
	text := io.MultiReader(bytes.NewReader(start), rest)
	if charset == unicode.UTF8 {
		return text, nil
	}
	written, _ := charset.NewEncoder().Bytes(replacement) // nothing, if the encoding lacks it
	return transform.NewReader(text, strictDecoder{charset.NewDecoder(), written}), nil
}

var replacement = []byte("\ufffd")

// strictDecoder spoils the U+FFFD that a decoder puts in place of bytes that do not fit.
type strictDecoder struct {
	transform.Transformer
	// written is a U+FFFD that the file itself holds.
	written []byte
}

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = d.Transformer.Transform(dst, src, atEOF)
	count := bytes.Count(dst[:nDst], replacement)
	if count > 0 && (len(d.written) == 0 || bytes.Count(src[:nSrc], d.written) < count) {
		dst[bytes.Index(dst[:nDst], replacement)] = 0xff
	}
	return nDst, nSrc, err
}

// firstInvalid returns the offset of the first byte that is not UTF-8, or -1.
func firstInvalid(text []byte) int {
	if utf8.Valid(text) {
		return -1
	}
	for at := 0; ; {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return at
		}
		at += size
	}
}

// shown makes part of a file fit for a message, and for a text column.
func shown(value []byte) string {
	const most = 1000
	text := strings.ToValidUTF8(string(value[:min(len(value), most)]), "\ufffd")
	return strings.ReplaceAll(text, "\x00", "\u2400")
}
