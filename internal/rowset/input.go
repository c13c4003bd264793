package rowset

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/spill"
)

// Position is a row's file and line; a later row has a greater one.
type Position uint64

const lineBits = 40

// At returns the position of a line in the file with that index.
func At(file int, line int64) Position { return Position(file)<<lineBits | Position(line) }

// File returns the index of the file.
func (p Position) File() int { return int(p >> lineBits) }

// Line returns the line.
func (p Position) Line() int64 { return int64(p & (1<<lineBits - 1)) }

// Append appends the position as a sort key.
func (p Position) Append(dst []byte) []byte { return binary.BigEndian.AppendUint64(dst, uint64(p)) }

// Input is the rows of a load's files.
//
// A record's key is identity, order_by value, position and the identity's length,
// so the winner is the last of its identity. A rejected row's record has no value.
type Input struct {
	keys    *Keys
	sorter  *spill.Sorter
	workers []inputWorker
	// seen has a bit for the hash of each row, if the input is for Stored.Watch.
	seen []atomic.Uint32

	// pass, if set, is given each row, whose record then has only its brief.
	pass func(*pgcopy.Batch) error

	// Replayed, if not 0, is the first position of the later days' rows. They
	// count for nothing, but win over this day's rows with the same key.
	Replayed Position
	// Excluded are rows that the server has since rejected.
	Excluded map[Position]bool
}

type inputWorker struct {
	keyer
	writer     *spill.Writer
	derived    pgcopy.Batch
	key, brief []byte
	// Workers write to their own slots all the time; this keeps them off one cache line.
	_ [64]byte
}

const (
	trailerSize = 8 + 4
	seenWords   = 1 << 19
)

// NewInput returns an empty input, which must be closed. See Stored.Watch for withFilter.
func NewInput(space *spill.Space, keys *Keys, workers int, withFilter bool) *Input {
	in := &Input{keys: keys, sorter: space.NewSorter(), workers: make([]inputWorker, workers), Excluded: map[Position]bool{}}
	for i := range in.workers {
		in.workers[i] = inputWorker{keyer: keys.newKeyer(), writer: in.sorter.NewWriter()}
	}
	if withFilter {
		in.seen = make([]atomic.Uint32, seenWords)
	}
	return in
}

// Close frees the rows.
func (in *Input) Close() { in.sorter.Close() }

// Divert comes before the first Add. The rows then go to pass as they are added, and the input
// keeps only their briefs: a Change has no usable Row. The keys are no longer InFileOrder.
func (in *Input) Divert(pass func(*pgcopy.Batch) error) {
	in.pass, in.seen, in.keys.InFileOrder = pass, nil, false
}

func (in *Input) briefs() bool { return in.pass != nil }

// Add adds a batch from the file with that index. Each worker may call it from its own goroutine.
func (in *Input) Add(ctx context.Context, worker, file int, batch *pgcopy.Batch) error {
	w := &in.workers[worker]
	if err := w.prepare(ctx, batch); err != nil {
		return err
	}
	if in.keys.Derive != nil {
		batch = w.derive(batch)
	}
	if in.briefs() {
		if err := in.pass(batch); err != nil {
			return err
		}
	}
	for i, line := range batch.Lines {
		row := batch.Row(i)
		key := w.sortKey(row, At(file, line))
		if in.seen != nil {
			word, bit := in.mark(xxh3.Hash128(row))
			word.Or(bit)
		}
		if in.briefs() {
			w.brief = w.appendBrief(w.brief[:0], row)
			row = w.brief
		}
		if err := w.writer.Add(key, row); err != nil {
			return err
		}
	}
	return nil
}

func (w *inputWorker) derive(batch *pgcopy.Batch) *pgcopy.Batch {
	w.derived.Reset()
	for i, line := range batch.Lines {
		w.derived.Data = w.Derive(append(w.derived.Data, batch.Row(i)...), batch.Row(i))
		w.derived.EndRow(line)
	}
	return &w.derived
}

func (in *Input) mark(hash xxh3.Uint128) (word *atomic.Uint32, bit uint32) {
	return &in.seen[hash.Lo>>5%seenWords], 1 << (hash.Lo & 31)
}

// AddRejected notes a bad row's key, so that the stored row with that key stays.
func (in *Input) AddRejected(ctx context.Context, worker int, at Position, row []byte) error {
	if len(in.keys.Key) == 0 {
		return nil
	}
	w := &in.workers[worker]
	if err := w.prepare(ctx, &pgcopy.Batch{Data: row, Ends: []int{len(row)}}); err != nil {
		return err
	}
	if key := w.sortKey(row, at); key[0] == byKey {
		return w.writer.Add(key)
	}
	return nil
}

func (w *inputWorker) sortKey(row []byte, at Position) []byte {
	key := w.appendIdentity(w.key[:0], row)
	identity := len(key)
	w.key = binary.BigEndian.AppendUint32(at.Append(w.appendOrder(key)), uint32(identity))
	return w.key
}

// Finish ends the adding.
func (in *Input) Finish() error {
	results := make(chan error)
	for i := range in.workers {
		go func() { results <- in.workers[i].writer.Close() }()
	}
	var err error
	for range in.workers {
		err = errors.Join(err, <-results)
	}
	return err
}

// winners reads one row for each identity.
type winners struct {
	in     *Input
	cursor *spill.Cursor
	more   bool

	identity, order []byte
	// row is empty if all the identity's rows were rejected.
	row        []byte
	position   Position
	duplicates int64
}

func (in *Input) winners() *winners {
	cursor := in.sorter.Cursor()
	return &winners{in: in, cursor: cursor, more: cursor.Next()}
}

func splitKey(key []byte) (identity, order []byte, at Position) {
	trailer := key[len(key)-trailerSize:]
	size := binary.BigEndian.Uint32(trailer[8:])
	return key[:size], key[size : len(key)-trailerSize], Position(binary.BigEndian.Uint64(trailer))
}

func (w *winners) next() bool {
	for w.more {
		identity, order, at := splitKey(w.cursor.Key)
		alone := identity[0] == byContent || w.in.keys.KeepDuplicates
		var own, good int64
		for w.row, w.order = nil, nil; ; {
			usable := len(w.cursor.Value) > 0 && (len(w.in.Excluded) == 0 || !w.in.Excluded[at])
			if w.identity = identity; usable {
				w.row, w.order, w.position = w.cursor.Value, order, at
			} else {
				// The winner so far must outlast the records that follow it.
				w.row, w.order = slices.Clone(w.row), slices.Clone(w.order)
			}
			if w.in.Replayed == 0 || at < w.in.Replayed {
				if own++; usable {
					good++
				}
			}
			if w.more = w.cursor.Next(); !w.more || alone {
				break
			}
			if identity, order, at = splitKey(w.cursor.Key); !bytes.Equal(identity, w.identity) {
				break
			}
		}
		if good > 0 {
			w.duplicates += good - 1
			return true
		}
		if w.row = nil; own > 0 && !alone {
			return true
		}
	}
	return false
}

// ByContent reports whether the rows come in the order of their hashes, which means nothing.
func (in *Input) ByContent() bool {
	return len(in.keys.Key) == 0 && !in.keys.InFileOrder && !in.briefs()
}
