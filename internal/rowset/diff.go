package rowset

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/zeebo/xxh3"

	"warehouse-loader/internal/pgcopy"
)

// Kind is what a load does to a row.
type Kind uint8

// The kinds.
const (
	Insert Kind = iota
	Update
	Delete
	// Same leaves the stored row: the file's is equal to it, or older.
	Same
	// Spare leaves the stored row because the file's was rejected.
	Spare
)

// Change is one row's fate. Its bytes hold only during the call that receives it.
type Change struct {
	Kind Kind
	// Row is the row as it will be. It is nil for Delete, and for a row that the files
	// do not give (Spare, or Same for an older row) unless the stored rows are whole.
	Row      []byte
	Position Position
	// Old is the stored row if those are whole, and Extra its further fields.
	Old, Extra []byte

	stored *storedRow
}

// Tally counts the changes.
type Tally struct {
	Inserted, Updated, Deleted, Unchanged, Spared, Duplicates int64
	// Outdated are the unchanged rows that differ from the stored one, which order_by prefers.
	Outdated int64
	// Contested are the writes that order_by does not justify: a later day may know better.
	Contested int64
	// Unkeyed says that the key does not tell apart some row that is written.
	Unkeyed bool
}

// Remaining counts the rows that the day is left with, unless the load is an upsert.
func (t *Tally) Remaining() int64 { return t.Inserted + t.Updated + t.Unchanged + t.Spared }

// Add adds the counts of other rows.
func (t *Tally) Add(other Tally) {
	*t = Tally{
		t.Inserted + other.Inserted, t.Updated + other.Updated, t.Deleted + other.Deleted, t.Unchanged + other.Unchanged, t.Spared + other.Spared,
		t.Duplicates + other.Duplicates, t.Outdated + other.Outdated, t.Contested + other.Contested, t.Unkeyed || other.Unkeyed,
	}
}

// ErrKeyNotUnique says that, in an upsert, several stored rows have the key of one row.
var ErrKeyNotUnique = errors.New("several rows of the table share a key")

// Diff compares a finished input with the stored rows.
type Diff struct {
	Input *Input
	// At most one of Stored and Digest is set; with neither, no rows are stored.
	Stored *Stored
	Digest Digest
	// Upsert deletes nothing, and leaves a stored row whose order_by value is greater.
	Upsert bool
}

// Walk is Diff.Walk, or something that gives rows as it does.
type Walk func(ctx context.Context, visit func(*Change) error) (Tally, error)

// Differs reports whether any row would change, and stops at the first. If none would, it returns the counts.
func (d Diff) Differs(ctx context.Context) (bool, Tally, error) {
	found := errors.New("a row differs")
	tally, err := d.Walk(ctx, func(c *Change) error {
		if c.Kind == Same || c.Kind == Spare {
			return nil
		}
		return found
	})
	if errors.Is(err, found) {
		return true, Tally{}, nil
	}
	return false, tally, err
}

// Walk calls visit, if it is set, for each row, in key order. It can be repeated, also concurrently.
func (d Diff) Walk(ctx context.Context, visit func(*Change) error) (Tally, error) {
	m := merge{Diff: d, keys: d.Input.keys, winners: d.Input.winners(), visit: visit, old: &storedRow{}, taken: &storedRow{}}
	if d.Stored != nil {
		m.cursor = sortedCursor{d.Stored.sorter.Cursor()}
	} else if d.Digest != nil {
		pull, stop := iter.Pull2(iter.Seq2[[]byte, error](d.Digest))
		defer stop()
		m.cursor = &digestCursor{keyer: m.keys.newKeyer(), pull: pull}
	}
	if m.cursor != nil {
		m.take()
	}
	var err error
	for n := 0; err == nil && m.winners.next(); n++ {
		if err = m.match(); n%8192 == 0 && err == nil {
			err = ctx.Err()
		}
	}
	// A cursor that failed must not pass for one that ended.
	if err = cmp.Or(err, m.winners.cursor.Err()); err == nil {
		err = m.deleteBefore(nil)
	}
	if m.cursor != nil {
		err = cmp.Or(m.cursor.err(), err)
	}
	m.tally.Duplicates = m.winners.duplicates
	return m.tally, err
}

type merge struct {
	Diff
	keys    *Keys
	winners *winners
	cursor  storedCursor
	// old is the cursor's row, and taken the one before it.
	old, taken *storedRow
	visit      func(*Change) error
	change     Change
	tally      Tally

	filled []byte
}

// take returns the cursor's row, and moves on.
func (m *merge) take() *storedRow {
	m.old, m.taken = m.taken, m.old
	m.cursor.next(m.old)
	return m.taken
}

func (m *merge) deleteBefore(identity []byte) error {
	for m.old.identity != nil && (identity == nil || bytes.Compare(m.old.identity, identity) < 0) {
		if m.Upsert {
			m.take()
			continue
		}
		if err := m.emit(Delete, nil, m.take()); err != nil {
			return err
		}
	}
	return nil
}

// match settles the winner in hand.
func (m *merge) match() error {
	w := m.winners
	if !bytes.Equal(m.old.identity, w.identity) {
		if err := m.deleteBefore(w.identity); err != nil {
			return err
		}
		if !bytes.Equal(m.old.identity, w.identity) {
			return m.insert()
		}
	}
	for {
		old := m.take()
		kind, row := m.judge(old)
		if old.identity[0] == byContent || !bytes.Equal(m.old.identity, w.identity) {
			return m.emit(kind, row, old)
		}
		// With no unique index, several stored rows can share the key. An equal one stays, else the last.
		if m.tally.Unkeyed = true; m.Upsert {
			return ErrKeyNotUnique
		}
		if kind != Update {
			return m.emit(kind, row, old)
		}
		if err := m.emit(Delete, nil, old); err != nil {
			return err
		}
	}
}

func (m *merge) insert() error {
	w := m.winners
	if len(w.row) == 0 {
		return nil
	}
	m.tally.Unkeyed = m.tally.Unkeyed || w.identity[0] != byKey
	return m.emit(Insert, m.fill(w.row, nil), nil)
}

func (m *merge) judge(old *storedRow) (Kind, []byte) {
	w := m.winners
	stored, _ := m.splitValue(old)
	if len(w.row) == 0 {
		return Spare, stored
	}
	row := m.fill(w.row, stored)
	if m.hashOf(row) == readHash(old.hash) {
		return Same, row
	}
	switch order := bytes.Compare(w.order, old.order); {
	case m.Upsert && order < 0:
		m.tally.Outdated++
		return Same, stored
	case order == 0:
		m.tally.Contested++
	}
	return Update, row
}

func (m *merge) hashOf(row []byte) xxh3.Uint128 {
	if m.Input.briefs() {
		return readHash(row[len(row)-hashSize:])
	}
	return xxh3.Hash128(row)
}

func (m *merge) splitValue(old *storedRow) (row, extra []byte) {
	if m.Stored == nil || !m.Stored.Whole {
		return nil, old.value
	}
	size := pgcopy.Size(old.value, len(m.keys.Columns))
	return old.value[:size], old.value[size:]
}

// fill gives the absent fields of row their stored value, or in a new row their default.
func (m *merge) fill(row, stored []byte) []byte {
	if m.keys.Defaults == nil {
		return row
	}
	m.filled = m.filled[:0]
	for _, other := range m.keys.Defaults {
		if stored != nil {
			other, stored = pgcopy.Cut(stored)
		}
		var field []byte
		if field, row = pgcopy.Cut(row); string(field) == pgcopy.Absent {
			field = other
		}
		m.filled = append(m.filled, field...)
	}
	if m.keys.Derive != nil {
		m.filled = m.keys.Derive(m.filled, m.filled)
	}
	return m.filled
}

func (m *merge) emit(kind Kind, row []byte, old *storedRow) error {
	switch kind {
	case Insert:
		if m.tally.Inserted++; m.keys.OrderBy < 0 {
			m.tally.Contested++
		}
	case Update:
		m.tally.Updated++
	case Delete:
		m.tally.Deleted++
	case Same:
		m.tally.Unchanged++
	case Spare:
		m.tally.Spared++
	}
	if kind == Update || kind == Delete {
		m.tally.Unkeyed = m.tally.Unkeyed || old.identity[0] != byKey
	}
	if m.visit == nil {
		return nil
	}
	c := &m.change
	if c.Kind, c.Row, c.Position, c.Old, c.Extra, c.stored = kind, row, m.winners.position, nil, nil, old; old != nil {
		c.Old, c.Extra = m.splitValue(old)
	}
	return m.visit(c)
}
