package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// execution is a job under way. It makes attempts, each from the start, until one settles it.
type execution struct {
	*Loader
	Job
	lessons
	locker partition.Locker
	// session holds the locks on the days and on the runs, and commits.
	session *pgxpool.Conn
	// pid is the session's server process.
	pid     atomic.Uint32
	members []*member
	// loads are the members' state in the latest attempt.
	loads []*load
}

// member is one table of a job.
type member struct {
	Target
	table.Identity
	run    runlog.Run
	report *Report
	clock  phaseClock
	// foundDead says that another process has logged and announced the run as failed.
	foundDead bool
	// These are the lessons that concern only this table.
	allHeaders, replay, reinsert bool
}

func newExecution(l *Loader, job Job) *execution {
	x := &execution{Loader: l, Job: job}
	told := &rate.Sometimes{Interval: 30 * time.Second}
	x.locker = partition.Locker{Patience: l.Config.LockPatience, Waiting: func(blockers string) {
		told.Do(func() { l.Log.Warn().Stringer("day", job.Day).Msg("waiting for a lock; in the way: " + blockers) })
	}}
	began := time.Now().UTC().Truncate(time.Microsecond)
	for _, target := range job.Targets {
		run := runlog.Run{Table: target.Name, Day: job.Day, Mode: string(target.Mode), Trigger: job.Trigger, StartedAt: began}
		x.members = append(x.members, &member{Target: target, run: run})
	}
	return x
}

// attempt is a load from start to end.
func (x *execution) attempt(ctx context.Context) error {
	if done, err := x.open(ctx); done || err != nil {
		return err
	}
	x.closeLoads()
	for _, m := range x.members {
		x.loads = append(x.loads, &load{execution: x, member: m})
	}
	for _, l := range x.loads {
		if err := l.survey(ctx); err != nil {
			return l.blame(err)
		}
	}
	x.agreeOnMode()
	var work []*load
	for _, l := range x.loads {
		needed, err := l.prepare(ctx)
		if err != nil {
			return l.blame(err)
		}
		if needed {
			work = append(work, l)
		}
	}
	switch {
	case len(work) == 0:
		return x.commitUnchanged(ctx)
	case work[0].mode == config.Swap && !x.DryRun:
		return x.swap(ctx, work)
	default:
		return x.patch(ctx, work)
	}
}

// agreeOnMode has all of a group patch if one must: an old snapshot would see frozen rows beside unpatched ones.
func (x *execution) agreeOnMode() {
	reason := x.patchBecause
	if at := slices.IndexFunc(x.loads, func(l *load) bool { return l.mode != config.Swap }); at >= 0 {
		reason = cmp.Or(reason, fmt.Sprintf("%s, of the same group, is not swapped", x.loads[at].Label))
	}
	for _, l := range x.loads {
		if l.mode == config.Swap && reason != "" {
			l.mode, l.obstacle = config.Patch, reason
		}
		if l.run.Mode = string(l.mode); l.obstacle != "" {
			l.warn("patched instead of swapped, because %s", l.obstacle)
		}
	}
}

// open makes sure of a session that holds the locks, with the runs logged as running.
// It reports whether an earlier session turns out to have committed the job.
func (x *execution) open(ctx context.Context) (done bool, err error) {
	if x.opened && x.connected() {
		return false, nil
	}
	if done, err := x.connect(ctx); done || err != nil {
		return done, err
	}
	if err := x.identify(ctx); err != nil {
		return false, err
	}
	if !x.DryRun {
		err = x.start(ctx)
	} else if x.Trigger == Rollback && len(x.members) > 1 {
		err = x.chooseLastChanged(ctx)
	}
	x.opened = err == nil
	return false, err
}

func (x *execution) connected() bool { return x.session != nil && !x.session.Conn().IsClosed() }

// connect gets a session, and finds out what became of the runs that a lost one had begun.
func (x *execution) connect(ctx context.Context) (done bool, err error) {
	if x.connected() {
		return false, nil
	}
	x.release()
	if x.session, err = x.Pool.Acquire(ctx); err != nil {
		return false, fmt.Errorf("connect to the database: %w", err)
	}
	x.reached = true
	x.pid.Store(db.BackendPID(x.session.Conn()))
	return x.reclaim(ctx)
}

// reclaim reports whether the runs have committed, whatever this process has heard of it.
func (x *execution) reclaim(ctx context.Context) (done bool, err error) {
	for _, m := range x.members {
		if m.run.ID == 0 {
			continue
		}
		logged, err := runlog.Reclaim(ctx, x.session, m.run.ID)
		if err != nil {
			x.release()
			return false, err
		}
		m.foundDead = logged.Status == runlog.Failed
		if done = logged.Status.Succeeded(); done {
			m.run = logged
		}
	}
	return done, nil
}

func (x *execution) identify(ctx context.Context) (err error) {
	for _, m := range x.members {
		if m.Identity, err = table.Find(ctx, x.session, m.Name); err != nil {
			return err
		}
		m.run.Table = m.Label
		if x.Watch != nil && m.clock.progress == nil {
			m.clock.progress = x.Watch(m.Label, x.Day)
		}
		m.clock.enter("prepare", 0)
	}
	// Locks are always taken in this order.
	slices.SortFunc(x.members, func(a, b *member) int { return cmp.Compare(a.Label, b.Label) })
	return nil
}

func (x *execution) start(ctx context.Context) error {
	if err := x.migrate(ctx, x.session); err != nil {
		return err
	}
	for _, m := range x.members {
		if err := runlog.LockDay(ctx, x.session, m.Label, x.Day, m.Mode == config.Upsert); err != nil {
			return err
		}
	}
	if x.Admit != nil {
		if err := x.Admit(ctx, x.session); err != nil {
			return err
		}
	}
	if err := x.sweep(ctx); err != nil {
		return err
	}
	if x.Trigger == Rollback {
		if err := x.chooseLastChanged(ctx); err != nil {
			return err
		}
	}
	// An interrupt must not leave a run logged whose id this process never heard.
	ctx, cancel := lastWords(ctx)
	defer cancel()
	return x.logRunning(ctx)
}

// release gives up the session and its locks.
func (x *execution) release() {
	if x.session == nil {
		return
	}
	unlock(x.session)
	x.session.Release()
	x.session, x.opened = nil, false
}

// unlock gives up a session's locks, if need be with the session.
func unlock(session *pgxpool.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if runlog.Unlock(ctx, session) != nil {
		_ = session.Conn().Close(ctx)
	}
}

func (x *execution) closeLoads() {
	for _, l := range x.loads {
		l.close()
	}
	x.loads = nil
}

func (x *execution) close() {
	x.closeLoads()
	x.release()
	for _, m := range x.members {
		m.clock.done()
	}
}

func (x *execution) results(err error) []Result {
	var results []Result
	for _, m := range x.members {
		if m.run.ID == 0 && fault.IsUsage(err) {
			return nil
		}
		results = append(results, Result{Run: m.run, Report: m.report})
	}
	return results
}

// sideBySide runs a step for each load at once. The first has the session, the others a connection of their own.
func (x *execution) sideBySide(ctx context.Context, loads []*load, step func(*load, context.Context, *pgx.Conn) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, l := range loads {
		group.Go(func() error {
			if i == 0 {
				return l.blame(step(l, ctx, x.session.Conn()))
			}
			return l.blame(x.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return step(l, ctx, conn.Conn()) }))
		})
	}
	return group.Wait()
}
