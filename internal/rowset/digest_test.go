package rowset

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/spill"
	"warehouse-loader/internal/table"
)

// trial is a layout of a text, a version and a value, with so little memory that its rows spill.
type trial struct {
	t     testing.TB
	keys  *Keys
	space *spill.Space
}

func newTrial(t testing.TB, key []int, orderBy int) trial {
	text, number := table.Column{Type: table.Type{Name: "text"}}, table.Column{Type: table.Type{Name: "int8"}}
	keys, err := NewKeys(t.Context(), nil, Layout{Columns: []table.Column{text, number, number}, Key: key, OrderBy: orderBy})
	if err != nil {
		t.Fatal(err)
	}
	return trial{t, keys, spill.NewSpace(64<<10, t.TempDir())}
}

func (tr trial) must(err error) {
	tr.t.Helper()
	if err != nil {
		tr.t.Fatal(err)
	}
}

func (tr trial) input(random *rand.Rand, rows int) *Input {
	batch := &pgcopy.Batch{}
	for line := range rows {
		switch n := random.IntN(rows); {
		case n%97 == 0:
			batch.Data = append(batch.Data, pgcopy.Null...)
		case n%501 == 1:
			batch.Data = pgcopy.AppendField(batch.Data, strings.Repeat(fmt.Sprint(n), partSize))
		default:
			batch.Data = pgcopy.AppendField(batch.Data, fmt.Sprint("key ", n))
		}
		batch.Data = pgcopy.AppendInt64(pgcopy.AppendInt64(batch.Data, random.Int64N(3)-1), random.Int64N(2))
		batch.EndRow(int64(line + 1))
	}
	in := NewInput(tr.space, tr.keys, 1, false)
	tr.t.Cleanup(in.Close)
	tr.must(errors.Join(in.Add(tr.t.Context(), 0, 0, batch), in.Finish()))
	return in
}

// load returns what an input leaves: its rows, and the parts of their digest.
func (tr trial) load(in *Input) (stored *Stored, parts [][]byte) {
	ctx := tr.t.Context()
	stored = NewStored(tr.space, tr.keys)
	tr.t.Cleanup(stored.Close)
	_, err := in.WriteDigest(ctx, Diff{Input: in}.Walk, func(c *Change) error { return stored.Add(ctx, c.Row) },
		func(part []byte) { parts = append(parts, slices.Clone(part)) })
	tr.must(errors.Join(err, stored.Finish(ctx)))
	return stored, parts
}

func digestOf(parts [][]byte) Digest {
	return func(yield func([]byte, error) bool) {
		for _, part := range parts {
			if !yield(part, nil) {
				return
			}
		}
	}
}

func (tr trial) changes(d Diff) (changes []string) {
	tally, err := d.Walk(tr.t.Context(), func(c *Change) error {
		changes = append(changes, fmt.Sprint(c.Kind, string(c.Row)))
		return nil
	})
	tr.must(err)
	return append(changes, fmt.Sprint(tally))
}

func TestADigestGivesTheSameChangesAsTheRows(t *testing.T) {
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 3))
		key, orderBy := [][]int{nil, {0}, {2, 0}}[seed%3], -1
		if len(key) > 0 && seed%2 == 0 {
			orderBy = 1
		}
		tr, rows := newTrial(t, key, orderBy), random.IntN(3000)
		stored, parts := tr.load(tr.input(random, rows*int(min(seed, 1))))
		next, upsert := tr.input(random, rows), len(key) > 0 && seed%4 == 0
		got := tr.changes(Diff{Input: next, Digest: digestOf(parts), Upsert: upsert})
		if want := tr.changes(Diff{Input: next, Stored: stored, Upsert: upsert}); !slices.Equal(got, want) {
			t.Errorf("seed %d: the digest gave %s, and the rows %s", seed, got[len(got)-1], want[len(want)-1])
		}
	}
}

func FuzzADigestIsWholeOrBroken(f *testing.F) {
	tr := newTrial(f, []int{0}, -1)
	in := tr.input(rand.New(rand.NewPCG(1, 2)), 1500)
	_, whole := tr.load(in)
	for place := range whole {
		f.Add(uint(place), uint(0), []byte{})
		f.Add(uint(place), uint(3), []byte{0xff, 0xff})
		f.Add(uint(place), uint(0), whole[(place+1)%len(whole)])
	}
	f.Fuzz(func(t *testing.T, place, kept uint, tail []byte) {
		parts, at := slices.Clone(whole), place%uint(len(whole))
		parts[at] = slices.Concat(whole[at][:kept%uint(len(whole[at]))], tail)
		_, err := Diff{Input: in, Digest: digestOf(parts)}.Walk(t.Context(), nil)
		if broken := errors.Is(err, ErrDigestBroken); broken == slices.Equal(parts[at], whole[at]) {
			t.Errorf("part %d: %v", at, err)
		}
	})
}
