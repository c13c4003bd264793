package rowset

import (
	"context"
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/spill"
)

// Stored is the rows that the table holds.
//
// A record's key is identity, content hash, order_by value, a serial number and
// the identity's length. Its value is the row, if wanted, and the caller's further fields.
type Stored struct {
	// Whole, if set before the first Add, keeps each row and not only its hash.
	Whole bool

	keyer
	sorter *spill.Sorter
	writer *spill.Writer
	batch  pgcopy.Batch
	key    []byte
	rows   int64
	sum    hashSum
	// watched is the input of Watch, until differs has been called.
	watched *Input
	differs func()
}

// hashSum tells one set of rows from another.
type hashSum struct{ high, low uint64 }

func (s *hashSum) add(hash xxh3.Uint128) { s.high, s.low = s.high+hash.Hi, s.low+hash.Lo }

// NewStored returns an empty set, which must be closed.
func NewStored(space *spill.Space, keys *Keys) *Stored {
	sorter := space.NewSorter()
	return &Stored{keyer: keys.newKeyer(), sorter: sorter, writer: sorter.NewWriter()}
}

// Close frees the rows.
func (s *Stored) Close() { s.sorter.Close() }

// Add adds a row, whose parts hold the layout's fields, then any further ones that Change.Extra is to give back.
func (s *Stored) Add(ctx context.Context, parts ...[]byte) error {
	const batchSize = 256 << 10
	for _, part := range parts {
		s.batch.Data = append(s.batch.Data, part...)
	}
	if s.batch.EndRow(0); len(s.batch.Data) < batchSize {
		return nil
	}
	return s.flush(ctx)
}

func (s *Stored) flush(ctx context.Context) error {
	defer s.batch.Reset()
	if err := s.prepare(ctx, &s.batch); err != nil {
		return err
	}
	for i := range s.batch.Ends {
		value := s.batch.Row(i)
		row := value[:pgcopy.Size(value, len(s.Columns))]
		hash := xxh3.Hash128(row)
		s.sum.add(hash)
		if s.rows++; s.watched != nil {
			if word, bit := s.watched.mark(hash); word.Load()&bit == 0 {
				s.watched = nil
				s.differs()
			}
		}
		identity := s.appendIdentity(s.key[:0], row)
		s.key = Position(s.rows).Append(s.appendOrder(appendHash(identity, hash)))
		if s.key = binary.BigEndian.AppendUint32(s.key, uint32(len(identity))); !s.Whole {
			value = value[len(row):]
		}
		if err := s.writer.Add(s.key, value); err != nil {
			return err
		}
	}
	return nil
}

// Finish ends the adding.
func (s *Stored) Finish(ctx context.Context) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	return s.writer.Close()
}

// Watch comes before the first Add, with a finished input that was made withFilter. It calls differs at the
// first row that is surely not in the input, so that a load can start to write early. If it is never called, rows may differ all the same.
func (s *Stored) Watch(in *Input, differs func()) { s.watched, s.differs = in, differs }

// storedCursor reads stored rows in order.
type storedCursor interface {
	// next reads a row that outlasts one more call. At the end its identity is nil.
	next(row *storedRow)
	err() error
}

type sortedCursor struct{ *spill.Cursor }

func (c sortedCursor) next(row *storedRow) {
	if row.identity = nil; c.Next() {
		identity, rest, _ := splitKey(c.Key)
		row.identity, row.hash, row.order, row.value = identity, rest[:hashSize], rest[hashSize:], c.Value
	}
}

func (c sortedCursor) err() error { return c.Err() }

// storedRow is one row of a Stored or of a Digest.
type storedRow struct {
	identity, hash, order []byte
	value                 []byte
}
