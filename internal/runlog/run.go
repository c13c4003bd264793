// Package runlog keeps the loader schema: runs, days, watermarks and kept versions.
package runlog

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
)

// Status is how a run stands.
type Status string

// The statuses.
const (
	Running    Status = "running"
	Loaded     Status = "loaded"
	Unchanged  Status = "unchanged"
	Refused    Status = "refused"
	Failed     Status = "failed"
	RolledBack Status = "rolled_back"
)

// Succeeded reports whether the day is what the run was to make it.
func (s Status) Succeeded() bool { return s == Loaded || s == Unchanged || s == RolledBack }

// Counts say what became of the rows.
type Counts struct {
	RowsRead   int64 `json:"rows_read"`
	Inserted   int64 `json:"inserted"`
	Updated    int64 `json:"updated"`
	Unchanged  int64 `json:"unchanged"`
	Deleted    int64 `json:"deleted"`
	Duplicates int64 `json:"duplicates"`
	Rejected   int64 `json:"rejected"`
}

// Changes is the number of rows to write.
func (c Counts) Changes() int64 { return c.Inserted + c.Updated + c.Deleted }

// Run is a row of loader.runs, in its order and with its names.
type Run struct {
	ID      int64   `json:"run_id"`
	Table   string  `json:"table_name"`
	Day     day.Day `json:"day"`
	Status  Status  `json:"status"`
	Mode    string  `json:"mode"`
	Trigger string  `json:"trigger"`
	Counts
	Bytes      int64      `json:"bytes"`
	StartedAt  time.Time  `json:"started_at"`
	FinishedAt *time.Time `json:"finished_at"`
	DurationMS *int64     `json:"duration_ms"`
	LockMS     *float64   `json:"lock_ms"`
	Warnings   *string    `json:"warnings"`
	Error      *string    `json:"error"`
}

// RunColumns select a Run, for pgx.RowToStructByPos.
const RunColumns = `run_id, table_name, day, status, mode, trigger, rows_read, inserted, updated, unchanged, deleted,
	duplicates, rejected, bytes, started_at, finished_at, duration_ms, lock_ms, warnings, error`

// End gives the run its last status, now.
func (r *Run) End(status Status, warnings []string, cause error) {
	now := time.Now().UTC().Truncate(time.Microsecond)
	r.Status, r.FinishedAt, r.DurationMS, r.LockMS = status, &now, new(now.Sub(r.StartedAt).Milliseconds()), new(0.0)
	r.Warnings, r.Error = nil, nil
	if len(warnings) > 0 {
		r.Warnings = new(Storable(strings.Join(warnings, "\n")))
	}
	if cause != nil {
		r.Error = new(Storable(cause.Error()))
	}
}

// Storable replaces the bytes that a text column cannot hold.
func Storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// File is a row of loader.run_files.
type File struct {
	Address  string  `json:"address"`
	Size     int64   `json:"size"`
	Checksum *string `json:"checksum"`
	Rows     *int64  `json:"rows"`
}

// Phase is a row of loader.run_phases.
type Phase struct {
	Name       string  `json:"phase"`
	DurationMS float64 `json:"duration_ms"`
}

// Start logs the run as running, and marks it as alive for as long as the session
// holds its locks. A run that has an ID already goes on under it.
func Start(ctx context.Context, session db.Querier, run *Run) error {
	run.Status = Running
	return session.QueryRow(ctx, `
		insert into loader.runs (run_id, table_name, day, status, mode, trigger, started_at)
		values (coalesce(nullif($1::int8, 0), nextval('loader.runs_run_id_seq')), $2, $3, 'running', $4, $5, $6)
		on conflict (run_id) do update set status = 'running', finished_at = null, error = null
		returning run_id, pg_advisory_lock(`+runLockClass+`, (run_id % 2147483648)::int)`,
		db.Unprepared, run.ID, run.Table, run.Day, run.Mode, run.Trigger, run.StartedAt).Scan(&run.ID, nil)
}

// Get reads one run; it fails with pgx.ErrNoRows if there is none.
func Get(ctx context.Context, q db.Querier, id int64) (Run, error) {
	rows, _ := q.Query(ctx, "select "+RunColumns+" from loader.runs where run_id = $1", id)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Run])
}

// Files reads a run's files, in order.
func Files(ctx context.Context, q db.Querier, id int64) ([]File, error) {
	rows, _ := q.Query(ctx, "select address, size, checksum, rows from loader.run_files where run_id = $1 order by position", db.Unprepared, id)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[File])
}

// Finish queues the statements that store a started run's end.
func Finish(batch *pgx.Batch, run Run, files []File, phases []Phase) {
	batch.Queue(`
		with run as (
			update loader.runs set status = $2, mode = $3, rows_read = $4, inserted = $5, updated = $6, unchanged = $7,
				deleted = $8, duplicates = $9, rejected = $10, bytes = $11, finished_at = $12, duration_ms = $13,
				lock_ms = $14, warnings = $15, error = $16
			where run_id = $1 returning table_name, day
		), files as (
			insert into loader.run_files
			select $1, position, address, size, checksum, rows
			from rows from (json_to_recordset(coalesce($17::json, '[]')) as (address text, size int8, checksum text, rows int8))
				with ordinality f(address, size, checksum, rows, position)
		), phases as (
			insert into loader.run_phases
			select $1, position, phase, duration_ms
			from rows from (json_to_recordset(coalesce($18::json, '[]')) as (phase text, duration_ms float8))
				with ordinality p(phase, duration_ms, position)
		)
		insert into loader.day_states as s (table_name, day, last_run_id, last_status) select table_name, day, $1, $2 from run
		on conflict (table_name, day) do update set last_run_id = $1, last_status = $2 where s.last_run_id is null or s.last_run_id <= $1`,
		run.ID, run.Status, run.Mode, run.RowsRead, run.Inserted, run.Updated, run.Unchanged, run.Deleted, run.Duplicates,
		run.Rejected, run.Bytes, run.FinishedAt, run.DurationMS, run.LockMS, run.Warnings, run.Error, files, phases)
}

// RecordLock returns the statement that stores and returns the runs' lock_ms, given as an SQL expression.
func RecordLock(ids []int64, milliseconds string) string {
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ", ")
	return "update loader.runs set lock_ms = (select " + milliseconds + ") where run_id in (" + list + ") returning lock_ms"
}

// AnyDead reports, more cheaply than FailDead, whether that has anything to do.
func AnyDead(ctx context.Context, q db.Querier) (found bool, err error) {
	err = q.QueryRow(ctx, "select exists (select from loader.runs where status = 'running' and not "+alive+")", db.Unprepared).Scan(&found)
	return found, err
}

// FailDead marks as failed the runs whose session is gone, but for the spared, and returns them.
func FailDead(ctx context.Context, tx pgx.Tx, spared []int64) ([]Run, error) {
	// The second look comes with the rows locked: a Reclaim has then either taken its lock, or waits for this commit.
	var suspects []int64
	err := tx.QueryRow(ctx, `select array(select run_id from loader.runs
		where status = 'running' and run_id <> all (coalesce($1::int8[], '{}')) and not `+alive+` for update skip locked)`, spared).Scan(&suspects)
	if err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, `
		with dead as (
			update loader.runs set status = 'failed', finished_at = now(), lock_ms = 0,
				error = 'the process or its connection ended before the load did; the day was left as it was'
			where run_id = any ($1) and not `+alive+`
			returning *
		), days as (
			insert into loader.day_states as s (table_name, day, last_run_id, last_status)
			select table_name, day, max(run_id), 'failed' from dead group by 1, 2 order by 1, 2
			on conflict (table_name, day) do update set last_run_id = excluded.last_run_id, last_status = 'failed'
			where s.last_run_id is null or s.last_run_id < excluded.last_run_id
		), tables as (
			insert into loader.tables (table_name, timezone) select distinct table_name, 'UTC' from dead on conflict do nothing
		)
		select `+RunColumns+` from dead order by run_id`, suspects)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Run])
}
