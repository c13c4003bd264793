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
	// sample has the hashes of the first rows, and is complete once sampled is closed.
	sample  []uint64
	sampled chan struct{}
}

const sampleSize = 1 << 15

// NewStored returns an empty set, which must be closed. With whole it keeps each row, not only its hash.
func NewStored(space *spill.Space, keys *Keys, whole bool) *Stored {
	sorter := space.NewSorter()
	return &Stored{keyer: keys.newKeyer(), sorter: sorter, writer: sorter.NewWriter(), whole: whole, sampled: make(chan struct{})}
}

// Close frees the rows.
func (s *Stored) Close() { s.sorter.Close() }

// Add adds a row: the layout's fields, then any further ones that Change.Extra is to give back.
func (s *Stored) Add(ctx context.Context, row []byte) error {
	const batchSize = 256 << 10
	s.batch.Data = append(s.batch.Data, row...)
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
		if s.rows++; s.rows <= sampleSize {
			if s.sample = append(s.sample, hash.Lo); s.rows == sampleSize {
				close(s.sampled)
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
	if s.rows < sampleSize {
		close(s.sampled)
	}
	return s.writer.Close()
}

// Differs reports whether one of the first stored rows is surely not in the
// finished input, which was made withFilter. It may be asked while rows are
// still being added, so that a load can start to write early. False settles nothing.
func (s *Stored) Differs(ctx context.Context, in *Input) bool {
	select {
	case <-ctx.Done():
		return false
	case <-s.sampled:
	}
	for _, hash := range s.sample {
		if in.seen[hash>>5%seenWords].Load()&(1<<(hash&31)) == 0 {
			return true
		}
	}
	return false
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
