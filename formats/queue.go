package formats

import (
	"context"
	"sync"
)

// taskQueue runs one file's tasks. Of their errors it keeps the earliest in
// the file, whatever the timing: later ones may only follow from it.
type taskQueue struct {
	tasks     chan<- func(*worker)
	submitted int
	running   sync.WaitGroup
	// latest is closed when the latest task has ended.
	latest chan struct{}

	mu       sync.Mutex
	err      error
	errPlace int
}

// submit always runs t, so that t can release what it holds.
func (q *taskQueue) submit(ctx context.Context, t task) error {
	place := q.submitted
	q.submitted++
	q.running.Add(1)
	before, ended := q.latest, make(chan struct{})
	q.latest = ended
	q.tasks <- func(w *worker) {
		defer q.running.Done()
		defer close(ended)
		w.before = before
		w.abandoned = func() error { return q.failedBefore(ctx, place) }
		q.fail(place, t(ctx, w))
	}
	return q.failedBefore(ctx, q.submitted)
}

func (q *taskQueue) failedBefore(ctx context.Context, place int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err != nil && q.errPlace < place {
		return q.err
	}
	return ctx.Err()
}

func (q *taskQueue) fail(place int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil && (q.err == nil || place < q.errPlace) {
		q.err, q.errPlace = err, place
	}
}

// finish waits for the tasks. The error of whoever submitted them comes after theirs.
func (q *taskQueue) finish(err error) error {
	q.running.Wait()
	q.fail(q.submitted, err)
	return q.err
}
