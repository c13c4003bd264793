package loader

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/table"
)

// A swap holds its rows back until the last is read, to drop duplicates and to send them in key
// order, in which the key's index builds fastest. Where the first rows suggest that neither is
// worth the wait, it streams: they go to COPY as they are read, and only their briefs are kept.
// If one then turns out not to belong in the day, the next attempt holds them back.

// errStreamSpoiled says that the rows which were streamed are not those of the day.
var errStreamSpoiled = errors.New("some of the rows that were sent early do not belong in the day")

// stream carries batches from the readers to the stage's COPY.
type stream struct {
	begin beginBuild

	choice       sync.Once
	choiceErr    error
	on, declined atomic.Bool

	batches chan *pgcopy.Batch
	// taken tells a reader that it may reuse its batch.
	taken chan struct{}
}

func newStream(begin beginBuild) *stream {
	return &stream{begin: begin, batches: make(chan *pgcopy.Batch), taken: make(chan struct{})}
}

// mayStream reports whether all that is known before the first row allows it.
func (l *load) mayStream() bool {
	if !l.large() || l.noShortcuts || l.history.HadDuplicates() || l.layout.Defaults != nil {
		return false
	}
	// Ids are to follow the order of the files.
	if l.interleaved() && slices.ContainsFunc(l.shape.Kept, func(c table.Column) bool { return c.Sequence != "" }) {
		return false
	}
	// Only a digest can tell this early that the day will change.
	return l.stored == nil || l.digests.found != nil
}

// interleaved reports whether the batches come from several files at once.
func (l *load) interleaved() bool { return l.files != nil && len(l.files.own) > 1 }

func (s *stream) flowing() bool { return s != nil && s.on.Load() }

func (s *stream) possible() bool { return s != nil && !s.declined.Load() }

// offer lets the first batch decide whether the load streams.
func (l *load) offer(ctx context.Context, batch *pgcopy.Batch) error {
	s := l.stream
	if s == nil {
		return nil
	}
	s.choice.Do(func() {
		var worth bool
		if worth, s.choiceErr = l.worthStreaming(ctx, batch); !worth {
			s.declined.Store(true)
			return
		}
		l.input.Divert(func(batch *pgcopy.Batch) error { return s.pass(ctx, batch) })
		l.note("streaming")
		l.clock.enter("copy", l.run.Bytes)
		s.on.Store(true)
		s.begin(s.drain)
	})
	return s.choiceErr
}

func (l *load) worthStreaming(ctx context.Context, first *pgcopy.Batch) (bool, error) {
	sample := rowset.NewInput(l.space, l.keys, 1, false)
	defer sample.Close()
	if err := errors.Join(sample.Add(ctx, 0, 0, first), sample.Finish()); err != nil {
		return false, err
	}
	var last rowset.Position
	ordered := !l.interleaved()
	tally, err := rowset.Diff{Input: sample}.Walk(ctx, func(c *rowset.Change) error {
		ordered, last = ordered && c.Position > last, c.Position
		return nil
	})
	sortingPays := len(l.layout.Key) > 0 && !ordered && len(first.Data) < l.wideRow()*len(first.Lines)
	if err != nil || sortingPays || tally.Duplicates > 0 {
		return false, err
	}
	if l.stored == nil {
		return true, nil
	}
	differs, _, err := rowset.Diff{Input: sample, Digest: l.digests.found.Read(ctx, l.Pool), Upsert: true}.Differs(ctx)
	return differs, err
}

// wideRow is the size from which a row takes longer to read than its key does for the server to sort.
func (l *load) wideRow() int {
	if slices.ContainsFunc(l.layout.Key, func(field int) bool { return l.layout.Columns[field].Collation != "" }) {
		return 512
	}
	return 256
}

func (s *stream) pass(ctx context.Context, batch *pgcopy.Batch) error {
	select {
	case s.batches <- batch:
		<-s.taken
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// end follows a read that has succeeded.
func (s *stream) end() {
	if s != nil {
		close(s.batches)
	}
}

// drain is a rowset.Walk that counts nothing, and gives each row only once.
func (s *stream) drain(ctx context.Context, visit func(*rowset.Change) error) (none rowset.Tally, err error) {
	change := &rowset.Change{Kind: rowset.Insert}
	for err == nil {
		select {
		case batch, more := <-s.batches:
			if !more {
				return none, nil
			}
			for i := 0; i < len(batch.Ends) && err == nil; i++ {
				change.Row = batch.Row(i)
				err = visit(change)
			}
			s.taken <- struct{}{}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return none, err
}
