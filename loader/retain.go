package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// FirstRetained returns the oldest day that a table with retain keeps at an instant.
func FirstRetained(settings config.Table, now time.Time) day.Day {
	return day.Of(now.In(settings.Zone)) - day.Day(settings.RetainDays)
}

// OutOfReach reports whether a day is older than the table retains.
func OutOfReach(settings config.Table, d day.Day, now time.Time) bool {
	return settings.RetainDays > 0 && d < FirstRetained(settings, now)
}

// retention is one call of Retain.
type retention struct {
	*Loader
	now     time.Time
	dryRun  bool
	locker  partition.Locker
	session *pgxpool.Conn
	tables  []*retained
}

// retained is a table under retention.
type retained struct {
	config.Table
	table.Identity
}

// Retain removes the days that are older than the table retains, and those of the
// rest of its group, oldest first. It returns a result for each table and day that it dealt with.
//
// Rows that have to stay give a refused result and no error. A refusal or failure that is the
// same as last time is not logged again: its result is the earlier run. A drop is not announced.
func (l *Loader) Retain(ctx context.Context, settings config.Table, now time.Time, dryRun bool) (results []Result, err error) {
	if settings.RetainDays == 0 {
		return nil, nil
	}
	if !dryRun {
		if err := l.Migrate(ctx); err != nil {
			return nil, err
		}
	}
	r := &retention{Loader: l, now: now, dryRun: dryRun, locker: partition.Locker{Patience: l.Config.LockPatience}}
	if r.session, err = l.Pool.Acquire(ctx); err != nil {
		return nil, fmt.Errorf("connect to the database: %w", err)
	}
	defer r.session.Release()
	if err := r.identify(ctx, settings); err != nil {
		return nil, err
	}
	due, err := r.survey(ctx)
	if err != nil {
		return nil, err
	}
	for _, last := range slices.Sorted(maps.Keys(due)) {
		ended, err := r.expire(ctx, due[last])
		if results = append(results, ended...); err != nil && !fault.IsRefusal(err) {
			return results, err
		}
	}
	if dryRun {
		return results, nil
	}
	batch := &pgx.Batch{}
	for _, t := range r.tables {
		runlog.Register(batch, t.Label, t.Table)
		runlog.WriteOff(batch, t.Label, FirstRetained(t.Table, now))
	}
	if err := r.session.SendBatch(ctx, batch).Close(); err != nil || len(results) == 0 {
		return results, err
	}
	return results, dropLeftovers(ctx, r.session)
}

// identify finds the table and those of its group that have a retain, in the order of their locks.
func (r *retention) identify(ctx context.Context, settings config.Table) error {
	together := []config.Table{settings}
	for _, other := range r.Config.Tables {
		if settings.Group != "" && other.Group == settings.Group && other.Name != settings.Name && other.RetainDays > 0 {
			together = append(together, other)
		}
	}
	for _, t := range together {
		id, err := table.Find(ctx, r.session, t.Name)
		if err != nil {
			return err
		}
		r.tables = append(r.tables, &retained{Table: t, Identity: id})
	}
	slices.SortFunc(r.tables, func(a, b *retained) int { return cmp.Compare(a.Label, b.Label) })
	return nil
}

// survey returns what has expired, by its last day.
func (r *retention) survey(ctx context.Context) (map[day.Day][]*expiry, error) {
	due := map[day.Day][]*expiry{}
	for _, t := range r.tables {
		found, err := r.expiries(ctx, t, FirstRetained(t.Table, r.now))
		if err != nil {
			return nil, err
		}
		for _, e := range found {
			due[e.Last] = append(due[e.Last], e)
		}
	}
	return due, nil
}

func (r *retention) expiries(ctx context.Context, t *retained, limit day.Day) ([]*expiry, error) {
	// An upsert's survey asks for no one day.
	settings := t.Table
	settings.Mode = config.Upsert
	var s site
	err := r.locker.Steady(ctx, r.session.Conn(), t.Label, t.OID, func() (err error) {
		s, err = surveySite(ctx, r.session, t.Label, settings, limit)
		return err
	})
	if err != nil {
		return nil, err
	}
	if s.calendar == nil {
		return nil, fault.Usagef("retain: %s is not partitioned by day, so name the column that holds the day with day_column", t.Label)
	}
	if s.calendar.Column.Name != s.table.PartitionColumn {
		s.partitions = nil
	}
	found, err := partition.Expiries(ctx, r.session, s.table, s.calendar, s.partitions, limit)
	var expiries []*expiry
	for _, e := range found {
		expiries = append(expiries, &expiry{retained: t, site: s, Expiry: e})
	}
	return expiries, err
}

// expire removes what ends with one day, in all the tables or in none.
func (r *retention) expire(ctx context.Context, due []*expiry) (results []Result, err error) {
	if !r.dryRun {
		defer unlock(r.session)
		if due, err = r.lock(ctx, due); err != nil || len(due) == 0 {
			return nil, err
		}
	}
	x := &expiration{retention: r, due: due}
	if err = x.carryOut(ctx); err != nil {
		err = x.fail(ctx, err)
	}
	for _, e := range due {
		results = append(results, Result{Run: e.run, Report: e.report})
	}
	if err == nil && !r.dryRun && x.deleting {
		err = x.dropEmptied(ctx)
	}
	return results, err
}

// lock waits for the days' loads, and returns what is still there after them.
func (r *retention) lock(ctx context.Context, due []*expiry) ([]*expiry, error) {
	for _, e := range due {
		if err := runlog.LockDay(ctx, r.session, e.Label, e.Last, e.First < e.Last); err != nil {
			return nil, err
		}
	}
	var left []*expiry
	for _, e := range due {
		if len(e.Partitions) == 0 {
			// Finding loose rows again would read the table once for each day.
			found, err := e.Any(ctx, r.session)
			if err != nil {
				return nil, err
			}
			if found {
				left = append(left, e)
			}
			continue
		}
		now, err := r.expiries(ctx, e.retained, e.Last+1)
		if err != nil && !errors.Is(err, table.ErrNotFound) {
			return nil, err
		}
		left = append(left, slices.DeleteFunc(now, func(other *expiry) bool { return other.Last != e.Last })...)
	}
	return left, nil
}
