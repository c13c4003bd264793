// Package overview reads how the tables and their runs stand, for the status
// command, the page and the metrics. It never writes.
package overview

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/human"
	"warehouse-loader/internal/runlog"
)

// Statuses are those that a run can have.
var Statuses = []string{"running", "loaded", "unchanged", "refused", "failed", "rolled_back"}

// Filter picks runs. A zero field picks all.
type Filter struct {
	Table    string
	From, To *day.Day
	// FromIn and ToIn stand in for From and To in the tables that they name, and are at most a day from them.
	FromIn, ToIn map[string]day.Day
	Statuses     []string
	Since        time.Time
	// Before is a run id.
	Before int64
	Limit  int
}

// unlessAbsent passes over the error of a run log that no load has created yet.
func unlessAbsent(err error) error {
	if db.Is(err, db.NoTable, db.NoSchema) {
		return nil
	}
	return err
}

// Runs returns runs, the latest first.
func Runs(ctx context.Context, q db.Querier, f Filter) ([]runlog.Run, error) {
	// No prepared statement, because the best index depends on the values.
	conditions, args := []string{"true"}, []any{pgx.QueryExecModeDescribeExec}
	where := func(set bool, condition string, value any) {
		if set {
			conditions, args = append(conditions, fmt.Sprintf(condition, len(args))), append(args, value)
		}
	}
	where(f.Table != "", "table_name = $%d", f.Table)
	bound := func(sign string, d *day.Day, own map[string]day.Day, slack int) {
		if len(own) == 0 {
			where(d != nil, "day "+sign+" $%d", d)
			return
		}
		where(true, "day "+sign+" coalesce(($%d::jsonb ->> table_name)::date, '"+d.String()+"')", own)
		// An index can serve this one.
		where(true, "day "+sign+" $%d", *d+day.Day(slack))
	}
	bound(">=", f.From, f.FromIn, -1)
	bound("<=", f.To, f.ToIn, 1)
	where(len(f.Statuses) > 0, "status = any($%d)", f.Statuses)
	where(!f.Since.IsZero(), "started_at >= $%d", f.Since)
	where(f.Before > 0, "run_id < $%d", f.Before)
	rows, _ := q.Query(ctx, fmt.Sprintf("select %s from loader.runs where %s order by run_id desc limit nullif(%d, 0)",
		runlog.RunColumns, strings.Join(conditions, " and "), f.Limit), args...)
	runs, err := pgx.CollectRows(rows, pgx.RowToStructByPos[runlog.Run])
	return runs, unlessAbsent(err)
}

// Reject is a row of loader.rejects.
type Reject struct {
	File   *string `json:"file"`
	Line   *int64  `json:"line"`
	Column *string `json:"column"`
	Value  *string `json:"value"`
	Cause  string  `json:"cause"`
}

// Detail is all that the log has of one run.
type Detail struct {
	runlog.Run
	Phases []runlog.Phase `json:"phases"`
	Files  []runlog.File  `json:"files"`
	// Rejects are the first MostRejects; nil if the role may not read them.
	Rejects []Reject `json:"rejects"`
}

// MostRejects bounds a Detail.
const MostRejects = 100

// ErrNoRun says that the log has no run with the id.
var ErrNoRun = fault.Usagef("the run log has no such run")

// ReadDetail reads one run.
func ReadDetail(ctx context.Context, q db.Querier, id int64) (d Detail, err error) {
	if d.Run, err = runlog.Get(ctx, q, id); err != nil {
		if errors.Is(err, pgx.ErrNoRows) || unlessAbsent(err) == nil {
			err = ErrNoRun
		}
		return d, err
	}
	if d.Files, err = runlog.Files(ctx, q, id); err != nil {
		return d, err
	}
	rows, _ := q.Query(ctx, "select phase, duration_ms from loader.run_phases where run_id = $1 order by position", id)
	if d.Phases, err = pgx.CollectRows(rows, pgx.RowToStructByPos[runlog.Phase]); err != nil {
		return d, err
	}
	rows, _ = q.Query(ctx, `select file, line, "column", value, cause from loader.rejects where run_id = $1 order by reject_id limit $2`, id, MostRejects)
	if d.Rejects, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Reject]); db.Is(err, db.NoPrivilege) {
		return d, nil
	}
	return d, err
}

// Took writes how long a run took, or nothing if that is not known.
func Took(r runlog.Run) string {
	if r.DurationMS == nil {
		return ""
	}
	return human.Millis(float64(*r.DurationMS))
}
