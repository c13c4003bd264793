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
	keyer
	sorter *spill.Sorter
	writer *spill.Writer
	whole  bool
	batch  pgcopy.Batch
	key    []byte
	rows   int64
	// watched is the input of Watch, until differs has been closed.
	watched *Input
	differs chan struct{}
}

// NewStored returns an empty set, which must be closed. With whole it keeps each row, not only its hash.
func NewStored(space *spill.Space, keys *Keys, whole bool) *Stored {
	sorter := space.NewSorter()
	return &Stored{keyer: keys.newKeyer(), sorter: sorter, writer: sorter.NewWriter(), whole: whole}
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
		if s.rows++; s.watched != nil {
			if word, bit := s.watched.mark(hash); word.Load()&bit == 0 {
				s.watched = nil
				close(s.differs)
			}
		}
		key := s.appendIdentity(s.key[:0], row)
		identity := len(key)
		key = s.appendOrder(appendHash(key, hash))
		s.key = binary.BigEndian.AppendUint32(Position(s.rows).Append(key), uint32(identity))
		if !s.whole {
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

// Watch comes before the first Add, with a finished input that was made withFilter. Its channel is closed at the
// first row that is surely not in the input, so that a load can start to write early. An open one settles nothing.
func (s *Stored) Watch(in *Input) <-chan struct{} {
	s.watched, s.differs = in, make(chan struct{})
	return s.differs
}

// storedRow is one record of a Stored.
type storedRow struct {
	identity, hash, order []byte
	value                 []byte
}

func splitStored(key, value []byte) storedRow {
	identity, rest, _ := splitKey(key)
	return storedRow{identity: identity, hash: rest[:hashSize], order: rest[hashSize:], value: value}
}
