package rowset

import (
	"context"
	"errors"

	"warehouse-loader/internal/spill"
)

// Narrowed is what a digest leaves of a comparison.
type Narrowed struct {
	// Input has just the rows that differ, and must be closed.
	Input *Input
	// Settled counts the others.
	Settled Tally
	// Stale is how many stored rows are to be updated or deleted.
	Stale int64

	staleSum hashSum
}

// ErrTooWide says that a comparison cannot be narrowed down to a few keys.
var ErrTooWide = errors.New("too many rows differ, or some that have no key")

// Narrow compares with a digest, unless more than so many rows differ. It calls stale with the key of each stale row.
func (d Diff) Narrow(ctx context.Context, space *spill.Space, most int64, stale func(key []byte) error) (*Narrowed, error) {
	n := &Narrowed{Input: NewInput(space, d.Input.keys, 1, false)}
	w := &n.Input.workers[0]
	all, err := d.Walk(ctx, func(c *Change) (err error) {
		if c.Kind == Same || c.Kind == Spare {
			return nil
		}
		if most--; most < 0 {
			return ErrTooWide
		}
		if c.Kind != Insert {
			n.staleSum.add(readHash(c.stored.hash))
			err = stale(c.Extra)
		}
		if c.Kind != Delete && err == nil {
			err = w.writer.Add(w.sortKey(c.Row, c.Position), c.Row)
		}
		return err
	})
	if err == nil && all.Unkeyed {
		err = ErrTooWide
	}
	if err == nil {
		err = n.Input.Finish()
	}
	if err != nil {
		n.Input.Close()
		return nil, err
	}
	n.Stale, n.Settled = all.Updated+all.Deleted, Tally{Unchanged: all.Unchanged, Outdated: all.Outdated, Spared: all.Spared, Duplicates: all.Duplicates}
	return n, nil
}

// Finds reports whether stored has just the stale rows, as the digest has them.
func (n *Narrowed) Finds(stored *Stored) bool {
	return stored.rows == n.Stale && stored.sum == n.staleSum
}
