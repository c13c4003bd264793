package formats

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"warehouse-loader/formats/csv"
	"warehouse-loader/formats/parquet"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
)

// worker is the state of one goroutine that makes rows.
type worker struct {
	reading *reading
	id      int
	rows    *rows
	scanner csv.Scanner
	decoder parquet.Decoder
	// abandoned returns an error once the current task's rows are of no use.
	abandoned func() error
	// before is closed once the file's previous task has ended; it is nil for the first.
	before <-chan struct{}
}

// spareBatches save each day of a backfill from growing its own.
var spareBatches = sync.Pool{New: func() any { return new(pgcopy.Batch) }}

func (w *worker) release() {
	if w.rows != nil {
		spareBatches.Put(new(w.rows.Batch))
		w.rows = nil
	}
}

// build has fill make one batch of rows, and gives it to the sink. It calls fill
// again if what the file has shown meanwhile changes how those rows read.
func (w *worker) build(ctx context.Context, f *fileRead, fill func(*rows) error) error {
	if w.rows == nil {
		w.rows = newRows(w.reading)
		w.rows.Batch = *spareBatches.Get().(*pgcopy.Batch)
	}
	r := w.rows
	if err := w.abandoned(); err != nil {
		return err
	}
	for again := true; again; {
		r.reset(f, f.evidence.known())
		err := fill(r)
		if err == nil {
			again, err = f.evidence.add(r.spelling.Facts, r.witnesses)
		}
		if err != nil {
			return err
		}
		again = again || r.misfitsOutdated(f.evidence.known())
	}
	f.mu.Lock()
	f.tally.rows += int64(len(r.Ends) + len(r.misfits))
	f.tally.blank += r.skipped.blank
	f.tally.headers += r.skipped.headers
	f.mu.Unlock()
	if r.spelling.Facts.Has(unsettled) {
		w.reading.spoiled.Store(true)
	}
	if w.reading.spoiled.Load() {
		return nil
	}
	err := w.deliver(ctx, f)
	if cap(r.Data) > 4*batchSize {
		w.rows, w.scanner = nil, csv.Scanner{}
	}
	return err
}

func (w *worker) deliver(ctx context.Context, f *fileRead) error {
	batch, bad, err := w.rows.Finish(ctx)
	if err != nil {
		return err
	}
	if len(w.rows.misfits) > 0 {
		misfits, err := w.rows.finishMisfits(ctx)
		if err != nil {
			return err
		}
		bad = append(bad, misfits...)
		slices.SortFunc(bad, byLine)
	}
	if inOrder := w.reading.InOrder; w.before != nil && inOrder != nil && inOrder() {
		<-w.before
	}
	if err := w.abandoned(); err != nil {
		return err
	}
	f.delivered.Store(true)
	for _, row := range bad {
		for i := range row.Rejects {
			f.place(&row.Rejects[i])
		}
		if err := w.reading.Sink.Bad(w.id, f.index, row); err != nil {
			return err
		}
	}
	if len(batch.Ends) == 0 {
		return nil
	}
	return w.reading.Sink.Rows(w.id, f.index, batch)
}

func byLine(a, b pgcopy.BadRow) int { return cmp.Compare(a.Rejects[0].Line, b.Rejects[0].Line) }

func (f *fileRead) place(reject *fault.Reject) {
	reject.File, reject.ByRow = f.file.Address, f.summary.ByRow
}
