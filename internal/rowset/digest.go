package rowset

import (
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/zeebo/xxh3"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/spill"
	"warehouse-loader/internal/table"
)

// Digest stands in for stored rows that an earlier input left. It has the brief of
// each row, in key order: the key's fields, the order_by field and the row's hash.
//
// It comes in parts, each of which ends with a checksum of its bytes and its place. A brief
// is written as how much it shares with the one before, and the rest. The last part has none.
type Digest iter.Seq2[[]byte, error]

// ErrDigestBroken says that a digest is not as it was written.
var ErrDigestBroken = errors.New("the digest is damaged or incomplete")

const (
	// partSize lets a part lie whole in one of the server's pages.
	partSize     = 8000
	checksumSize = 8
)

// Digestible reports whether a row's identity and hash will mean the same to a
// later load. What only the server can judge or spell may change with no write to the row.
func (k *Keys) Digestible() bool {
	opaque := func(c table.Column) bool {
		return pgcopy.KindOf(c.Type) == pgcopy.Other || c.Type.Elem != nil && pgcopy.KindOf(*c.Type.Elem) == pgcopy.Other
	}
	return k.Defaults == nil && !slices.ContainsFunc(k.Columns, opaque) &&
		!slices.ContainsFunc(k.terms, func(t term) bool { return t.judge != nil })
}

func (k *keyer) appendBrief(dst, row []byte) []byte {
	k.splitRow(row)
	for _, field := range k.briefed {
		dst = append(dst, k.split[field]...)
	}
	return appendHash(dst, xxh3.Hash128(row))
}

// WriteDigest makes a walk over the input, and on the way passes on the digest of the rows that it leaves, part by part.
func (in *Input) WriteDigest(ctx context.Context, walk Walk, visit func(*Change) error, write func(part []byte)) (Tally, error) {
	var part, brief, last []byte
	var parts uint64
	flush := func() {
		part = binary.BigEndian.AppendUint64(part, xxh3.HashSeed(part, parts))
		write(part)
		part, parts = part[:0], parts+1
	}
	k := in.keys.newKeyer()
	tally, err := walk(ctx, func(c *Change) error {
		if c.Row != nil {
			if last, brief = brief, last[:0]; in.briefs() {
				brief = append(brief, c.Row...)
			} else {
				brief = k.appendBrief(brief, c.Row)
			}
			shared := len(spill.CommonStart(last, brief))
			if len(part) > 0 && len(part)+len(brief)-shared > partSize {
				flush()
			}
			part = binary.AppendUvarint(binary.AppendUvarint(part, uint64(shared)), uint64(len(brief)-shared))
			part = append(part, brief[shared:]...)
		}
		if visit == nil {
			return nil
		}
		return visit(c)
	})
	if err != nil {
		return tally, err
	}
	if len(part) > 0 {
		flush()
	}
	flush()
	return tally, nil
}

// digestCursor is the storedCursor of a digest. A row's further fields are its key's.
type digestCursor struct {
	keyer
	pull    func() ([]byte, error, bool)
	parts   uint64
	part    []byte
	failure error
	// Two rows are in use at a time.
	briefs, keys [2][]byte
	latest       int
}

func (c *digestCursor) next(row *storedRow) {
	if len(c.part) == 0 && !c.nextPart() {
		row.identity = nil
		return
	}
	shared, n := binary.Uvarint(c.part)
	size, m := binary.Uvarint(c.part[n:])
	added, at := c.part[n+m:], 1-c.latest
	brief := append(append(c.briefs[at][:0], c.briefs[c.latest][:shared]...), added[:size]...)
	row.hash = brief
	for i, field := range c.briefed {
		if c.split[field], row.hash = pgcopy.Cut(row.hash); i < len(c.terms) {
			row.value = brief[:len(brief)-len(row.hash)]
		}
	}
	identity, keyed := c.appendKey(c.keys[at][:0])
	if !keyed {
		identity = append(identity, row.hash...)
	}
	c.part, c.latest, c.briefs[at], c.keys[at] = added[size:], at, brief, c.appendOrder(identity)
	row.identity, row.order = c.keys[at][:len(identity)], c.keys[at][len(identity):]
}

func (c *digestCursor) nextPart() bool {
	part, err, _ := c.pull()
	size := len(part) - checksumSize
	switch {
	case err != nil:
		c.failure = err
	case size < 0 || xxh3.HashSeed(part[:size], c.parts) != binary.BigEndian.Uint64(part[size:]):
		c.failure = ErrDigestBroken
	default:
		c.part, c.parts = part[:size], c.parts+1
	}
	return len(c.part) > 0
}

func (c *digestCursor) err() error { return c.failure }
