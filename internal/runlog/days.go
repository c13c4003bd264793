package runlog

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
)

// Input is what a day was last made equal to.
type Input struct {
	Day   day.Day `json:"day"`
	RunID int64   `json:"run_id"`
	// Source is where the files were found, and FromPattern says that the table's pattern led there.
	Source      string   `json:"source"`
	FromPattern bool     `json:"-"`
	Columns     []string `json:"columns"`
	// If both Fingerprint and Stamp are still the same, a load has nothing to do.
	Fingerprint string `json:"-"`
	Stamp       string `json:"-"`
	// Rows, Duplicates and Bytes are those that the run read.
	Rows       int64 `json:"-"`
	Duplicates int64 `json:"-"`
	Bytes      int64 `json:"-"`
}

const selectInputs = `select day, input_run_id, coalesce(source, ''), from_pattern, columns, coalesce(fingerprint, ''), coalesce(stamp, ''),
	coalesce(rows_read, 0), coalesce(duplicates, 0), coalesce(bytes, 0)
	from loader.day_states left join (select run_id, rows_read, duplicates, bytes from loader.runs) r on run_id = input_run_id`

// History is what a load needs to know of the loads before it.
type History struct {
	// Same is this day's input, and Earlier that of the latest day before it; either may be nil.
	Same, Earlier *Input
}

// ReadHistory reads the History of a day.
func ReadHistory(ctx context.Context, q db.Querier, table string, d day.Day) (History, error) {
	rows, _ := q.Query(ctx, selectInputs+`
		where table_name = $1 and day <= $2 and input_run_id is not null order by day desc limit 2`, db.Unprepared, table, d)
	inputs, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[Input])
	var history History
	if len(inputs) > 0 && inputs[0].Day == d {
		history.Same, inputs = inputs[0], inputs[1:]
	}
	if len(inputs) > 0 {
		history.Earlier = inputs[0]
	}
	return history, err
}

// HadDuplicates reports whether either input had any.
func (h History) HadDuplicates() bool {
	return h.Same != nil && h.Same.Duplicates > 0 || h.Earlier != nil && h.Earlier.Duplicates > 0
}

// Settled returns the days from first to last that are no gap, each as "loaded", "skipped" or "dropped".
func Settled(ctx context.Context, q db.Querier, table string, first, last day.Day) (map[day.Day]string, error) {
	days := map[day.Day]string{}
	var d day.Day
	var settled string
	rows, _ := q.Query(ctx, "select day, settled from loader.day_states where table_name = $1 and day between $2 and $3 and settled is not null", table, first, last)
	_, err := pgx.ForEachRow(rows, []any{&d, &settled}, func() error {
		days[d] = settled
		return nil
	})
	return days, err
}

// LaterInputs reads the inputs of the days after d, in order.
func LaterInputs(ctx context.Context, q db.Querier, table string, d day.Day) ([]Input, error) {
	rows, _ := q.Query(ctx, selectInputs+`
		where table_name = $1 and day > $2 and input_run_id is not null order by day`, table, d)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Input])
}

// Register queues the statement that makes a table known. Its row lock lines up
// the transactions that move the table's watermark, so it comes first in each.
func Register(batch *pgx.Batch, table string, settings config.Table) {
	batch.Queue(`
		insert into loader.tables as t (table_name, start_day, timezone) values ($1, $2, $3)
		on conflict (table_name) do update set start_day = coalesce(excluded.start_day, t.start_day),
			timezone = case when t.deadline is null then excluded.timezone else t.timezone end`,
		table, settings.Start, settings.Zone.String())
}

// MarkLoaded queues, after Finish, the statements that make a successful run the day's live one.
// An input with no RunID says that the rows come from no files that the log knows.
func MarkLoaded(batch *pgx.Batch, run Run, input Input) {
	batch.Queue(`
		update loader.day_states set settled = 'loaded',
			live_run_id = case when $4 then $3 else coalesce(live_run_id, $3) end, input_run_id = nullif($5::int8, 0),
			source = $6, from_pattern = $7, columns = $8, fingerprint = $9, stamp = $10
		where table_name = $1 and day = $2`,
		run.Table, run.Day, run.ID, run.Status != Unchanged, input.RunID,
		Storable(input.Source), input.FromPattern, input.Columns, input.Fingerprint, input.Stamp)
	MoveWatermark(batch, run.Table)
}

// Mark queues the statements that record a day without rows: as "skipped", as "dropped" or, if empty, as a gap.
func Mark(batch *pgx.Batch, table string, d day.Day, settled string) {
	batch.Queue(`
		insert into loader.day_states (table_name, day, settled, marked_at) values ($1, $2, nullif($3, ''), now())
		on conflict (table_name, day) do update set settled = excluded.settled, live_run_id = null, input_run_id = null,
			source = null, columns = null, fingerprint = null, stamp = null, marked_at = now()`, table, d, settled)
	MoveWatermark(batch, table)
}

// MoveWatermark queues, after Register, the statement that sets the watermark from the settled days.
func MoveWatermark(batch *pgx.Batch, table string) {
	batch.Queue(`
		with settled as (
			select day, coalesce(start_day, min(day) over ()) + (row_number() over (order by day))::int - 1 as expected
			from loader.day_states join loader.tables using (table_name)
			where table_name = $1 and settled is not null and day >= coalesce(start_day, '-infinity')
		), mark as (
			select max(day) as day from settled where day = expected
		), gone as (
			delete from loader.watermarks where table_name = $1 and (select day from mark) is null
		)
		insert into loader.watermarks as w select $1, day from mark where day is not null
		on conflict (table_name) do update set day = excluded.day where w.day <> excluded.day`, table)
}

// Watermark returns the table's last day with no gap before it, or nil.
func Watermark(ctx context.Context, q db.Querier, table string) (*day.Day, error) {
	var d *day.Day
	err := q.QueryRow(ctx, "select day from loader.watermarks where table_name = $1", table).Scan(&d)
	if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return d, err
}
