// Package loader carries out one load from start to end. It alone knows the
// order of the steps, and it alone commits.
package loader

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/spill"
	"warehouse-loader/partition"
)

// Loader runs jobs, any number at once, within one memory budget.
type Loader struct {
	Pool   *pgxpool.Pool
	Config *config.Config
	Log    zerolog.Logger
	// Announce, if set, is called in the transaction that ends runs, whatever their status.
	// It may be called again for the same runs, if that transaction is repeated.
	Announce func(ctx context.Context, tx pgx.Tx, runs []runlog.Run) error
	// Unlogged, if set, is given the runs of a job that has ended with ErrUnlogged.
	Unlogged func(ctx context.Context, runs []runlog.Run)
	// Migrated, if set, is called once, when the run log is first ready to be written.
	Migrated func(ctx context.Context)
	// Watch, if set, returns what shows the progress of one table's day.
	Watch func(table string, d day.Day) Progress

	space    *spill.Space
	running  atomic.Int32
	setUp    sync.Mutex
	migrated bool
	// inHand has the run ids of each execution, which may be between two sessions.
	inHand sync.Map
}

// Progress follows a load. Its methods may be called concurrently.
type Progress interface {
	// Phase begins a phase that will take total bytes, or an unknown time if 0.
	Phase(name string, total int64)
	// Advance adds to the phase's bytes and rows.
	Advance(bytes, rows int64)
	Done()
}

// New returns a loader. It does not connect yet.
func New(pool *pgxpool.Pool, settings *config.Config, log zerolog.Logger) *Loader {
	// The rest is for the readers, the runs being sorted and the garbage collector.
	const sortedShare = 0.45
	space := spill.NewSpace(int64(float64(settings.Memory)*sortedShare), settings.SpillDir)
	return &Loader{Pool: pool, Config: settings, Log: log, space: space}
}

// The triggers of the run log.
const (
	Manual    = "manual"
	Backfill  = "backfill"
	Schedule  = "schedule"
	Rollback  = "rollback"
	Retention = "retention"
)

// Job is one day of one table, or of the tables of a group, which are published together.
type Job struct {
	Day     day.Day
	Targets []Target
	// Trigger says what began the job. With Rollback it brings back the previous version.
	Trigger string
	// Force overrides the guards.
	Force bool
	// DryRun changes and logs nothing, and gives each result a Report.
	DryRun bool
	// Deferrable says that the caller will come back, so that the job may end with ErrBusy.
	Deferrable bool
	// Admit, if set, is called once the day is locked and before a run is logged, and again
	// after a lost connection. It returns ErrWithdrawn if the job is no longer wanted.
	Admit func(ctx context.Context, session db.Querier) error
	// Ended, if set, is called as Loader.Announce is.
	Ended func(ctx context.Context, tx pgx.Tx, runs []runlog.Run) error
}

// Target is a table and where its files are.
type Target struct {
	config.Table
	// Location, if set, stands in for the table's source pattern.
	Location string
	// Listing, if set, is what the caller found there. The job takes no other files.
	Listing *Listing
}

// Listing is a location's files, or why they could not be listed.
type Listing struct {
	Files []source.File
	Err   error
}

// Result is how a job ended for one table.
type Result struct {
	runlog.Run
	*Report
}

// ErrUnlogged is joined to the error of a job whose end could not be written to the run
// log. Its results have no ID, or that of a run which is still logged as running.
var ErrUnlogged = errors.New("the run log could not be reached")

// ErrWithdrawn ends a job that Admit has turned away. It has no results, unless it had begun.
var ErrWithdrawn = errors.New("the day has been dealt with meanwhile")

// ErrBusy ends, without results, a deferrable job whose turn has not come within the patience.
var ErrBusy = errors.New("another load is in the way, so the day is left for later")

// Run carries out a job. There are results beside an error, unless the job was wrong before it began.
func (l *Loader) Run(ctx context.Context, job Job) ([]Result, error) {
	l.running.Add(1)
	defer l.running.Add(-1)
	x := newExecution(l, job)
	defer x.close()
	defer l.inHand.Delete(x)
	err := x.persist(ctx)
	if errors.Is(err, ErrWithdrawn) && x.members[0].run.ID == 0 {
		return nil, err
	}
	if job.Deferrable && errors.Is(err, partition.ErrBlocked) && x.members[0].run.ID == 0 {
		return nil, fmt.Errorf("%w: %w", ErrBusy, err)
	}
	if err != nil {
		err = x.fail(ctx, err)
	}
	if errors.Is(err, ErrUnlogged) && l.Unlogged != nil {
		l.Unlogged(ctx, x.runs())
	}
	x.tidy(ctx)
	return x.results(err), err
}

// Migrate brings the run log's schema up to date, once.
func (l *Loader) Migrate(ctx context.Context) error { return l.migrate(ctx, l.Pool) }

func (l *Loader) migrate(ctx context.Context, q db.Querier) error {
	l.setUp.Lock()
	defer l.setUp.Unlock()
	if l.migrated {
		return nil
	}
	err := runlog.Migrate(ctx, q, l.Pool, l.Config.SubscribersReady)
	if l.migrated = err == nil; l.migrated && l.Migrated != nil {
		l.Migrated(ctx)
	}
	return err
}

// Parallelism is how many jobs are worth running at once.
func (l *Loader) Parallelism() int {
	const memoryPerJob, most = 160 << 20, 8
	if l.Config.Workers > 0 {
		return l.Config.Workers
	}
	// One more than the cores, because a job spends much of its time waiting.
	return max(1, min(runtime.GOMAXPROCS(0)+1, int(l.Config.Memory/memoryPerJob), most))
}

// share is the part of the memory that falls to one of a job's tables.
func (l *Loader) share(tables int) int64 {
	return l.Config.Memory / int64(tables) / int64(l.running.Load())
}

// readers is how many goroutines one of a job's tables may decode on.
func (l *Loader) readers(tables int) int {
	const memoryPerReader = 96 << 20
	return max(1, min(runtime.GOMAXPROCS(0), int(l.share(tables)/memoryPerReader)))
}

// Targets sorts tables into the targets of jobs: one for each group, and one for each other table.
func Targets(tables []config.Table) [][]Target {
	var jobs [][]Target
	groups := map[string]int{}
	for _, t := range tables {
		at, known := groups[t.Group]
		if !known || t.Group == "" {
			at, groups[t.Group] = len(jobs), len(jobs)
			jobs = append(jobs, nil)
		}
		jobs[at] = append(jobs[at], Target{Table: t})
	}
	return jobs
}
