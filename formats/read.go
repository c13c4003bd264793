package formats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"warehouse-loader/formats/parquet"
)

const (
	// openFiles is how many files are fetched at once, which hides an object store's latency.
	openFiles = 24
	// maxUnpackers bounds the memory of decompressors' windows.
	maxUnpackers = 4
)

// reading is one call of Read.
//
// A value late in a file can change how earlier ones read. If those have gone
// to the sink or were left out, the pass is spoiled: it goes on to the end of
// every file, but only to learn. So the next pass is the last, however many
// files needed it.
type reading struct {
	Job
	files   []*fileRead
	workers []*worker
	spoiled atomic.Bool
	// oversize is held while a row longer than a chunk is in memory.
	oversize chan struct{}
	// rowGroups bounds the memory of Parquet pages.
	rowGroups  parquet.Budget
	progressMu sync.Mutex
}

// Read gives the rows of all files to the job's Sink, and returns one Summary a file.
func Read(ctx context.Context, job Job) ([]Summary, error) {
	r := newReading(job)
	for {
		if err := r.pass(ctx); err != nil {
			return nil, err
		}
		if !r.spoiled.Swap(false) {
			break
		}
		if err := job.Sink.Restart(); err != nil {
			return nil, err
		}
	}
	summaries := make([]Summary, len(r.files))
	for i, f := range r.files {
		summaries[i] = f.summarize()
	}
	return summaries, nil
}

func newReading(job Job) *reading {
	job.Workers = max(1, job.Workers)
	r := &reading{Job: job, oversize: make(chan struct{}, 1), rowGroups: parquet.NewBudget(cmp.Or(job.PageMemory, math.MaxInt64))}
	for id := range job.Workers {
		r.workers = append(r.workers, &worker{reading: r, id: id})
	}
	matcher, unpackers := newMatcher(&r.Spec), make(chan struct{}, min(job.Workers, maxUnpackers))
	for i, file := range job.Files {
		f := &fileRead{reading: r, index: i}
		f.opening = opening{file: file, spec: &r.Spec, matcher: matcher, unpackers: unpackers, progress: f.advance}
		f.evidence.reset(r.Spec.CSV)
		r.files = append(r.files, f)
	}
	return r
}

func (r *reading) pass(ctx context.Context) error {
	tasks := make(chan func(*worker), len(r.workers))
	var working sync.WaitGroup
	for _, w := range r.workers {
		working.Go(func() {
			defer w.release()
			for run := range tasks {
				run(w)
			}
		})
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(openFiles)
	for _, f := range r.files {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return f.read(groupCtx, tasks) })
	}
	err := group.Wait()
	close(tasks)
	working.Wait()
	if err == nil {
		err = ctx.Err()
	}
	return err
}

// fileRead is one file of a reading.
type fileRead struct {
	opening
	reading  *reading
	index    int
	evidence evidence
	// consumed is guarded by reading.progressMu.
	consumed int64

	// The rest is made anew each time the file is opened, and set before the first task.

	// origins has the origin of each field; with neither index nor folder, it takes its Fill.
	origins []origin
	summary Summary
	// commaGroups is for spelling.Reader.
	commaGroups bool

	mu    sync.Mutex
	tally tally
	// delivered says that the sink has some of the file's rows.
	delivered atomic.Bool
}

// tally counts what became of a file's rows.
type tally struct{ rows, blank, headers int64 }

func (f *fileRead) advance(bytes int64) {
	if f.reading.Progress == nil {
		return
	}
	f.reading.progressMu.Lock()
	defer f.reading.progressMu.Unlock()
	f.consumed += bytes
	f.reading.Progress(bytes)
}

func (f *fileRead) read(ctx context.Context, tasks chan<- func(*worker)) error {
	err := f.attempt(ctx, tasks)
	if errors.Is(err, errBackslashed) {
		if f.delivered.Load() {
			f.reading.spoiled.Store(true)
		}
		f.backslash = true
		f.evidence.reset(f.spec.CSV)
		err = f.attempt(ctx, tasks)
	}
	if err != nil {
		return err
	}
	outdated, err := f.evidence.conclude()
	if outdated {
		f.reading.spoiled.Store(true)
	}
	return err
}

func (f *fileRead) attempt(ctx context.Context, tasks chan<- func(*worker)) error {
	f.summary, f.tally = Summary{}, tally{}
	if f.consumed != 0 {
		f.advance(-f.consumed)
	}
	in, err := f.open(ctx)
	if errors.Is(err, ErrEmpty) {
		return nil
	}
	if err != nil {
		return err
	}
	defer in.close()
	if err := f.bind(in.names()); err != nil {
		return err
	}
	queue := taskQueue{tasks: tasks}
	err = queue.finish(in.read(ctx, f, func(t task) error { return queue.submit(ctx, t) }))
	if text, ok := in.(*csvInput); ok && err == nil {
		return text.consultLeftOut(ctx, f)
	}
	return err
}

func (f *fileRead) bind(names []string) error {
	header, origins, err := f.matcher.bind(names, f.file)
	if err != nil {
		return err
	}
	f.summary.Header, f.origins = header, f.origins[:0]
	for _, field := range f.reading.Fields {
		from, supplied := origins[field.Column.Name]
		if !supplied {
			if field.Fill == nil {
				return fmt.Errorf("%w: %s lacks %s", ErrColumnsDiffer, f.file.Address, field.Column.Name)
			}
			from = origin{index: -1}
		}
		delete(origins, field.Column.Name)
		f.origins = append(f.origins, from)
	}
	for _, name := range header.Supplied {
		if _, left := origins[name]; left {
			return fmt.Errorf("%w: %s also has %s", ErrColumnsDiffer, f.file.Address, name)
		}
	}
	return nil
}

// warn adds to the file's warnings. It is for input.read, not for tasks.
func (f *fileRead) warn(format string, args ...any) {
	f.summary.Warnings = append(f.summary.Warnings, fmt.Sprintf(format, args...))
}

func (f *fileRead) summarize() Summary {
	if f.tally.blank > 0 {
		f.warn("skipped %s", plural(f.tally.blank, "blank row"))
	}
	if f.tally.headers > 0 {
		f.warn("skipped %s", plural(f.tally.headers, "repeated header"))
	}
	if f.evidence.shortYears {
		f.warn("read years of two digits as 1970 to 2069")
	}
	f.summary.Rows = f.tally.rows
	return f.summary
}

func plural[N int | int64](count N, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
