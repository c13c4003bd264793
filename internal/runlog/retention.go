package runlog

import (
	"context"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
)

// firstOwed is the day from which the watermark of the table $1 counts, or NULL.
const firstOwed = `(select coalesce(start_day, (select min(day) from loader.day_states where table_name = $1 and settled is not null))
	from loader.tables where table_name = $1)`

// MarkDropped queues the statements that forget the rows and the kept versions of
// the days first to last. WriteOff has to follow, and moves the watermark.
func MarkDropped(batch *pgx.Batch, table string, first, last day.Day) {
	batch.Queue("delete from loader.versions where table_name = $1 and day between $2 and $3", table, first, last)
	batch.Queue(`update loader.day_states set settled = 'dropped', live_run_id = null, input_run_id = null,
			source = null, columns = null, fingerprint = null, stamp = null
		where table_name = $1 and day between $2 and $3 and settled is not null`, table, first, last)
}

// WriteOff queues, after Register, the statements by which no day before limit is owed any more.
// A day before the first owed is forgotten: the watermark would begin again from it.
func WriteOff(batch *pgx.Batch, table string, limit day.Day) {
	batch.Queue(`
		with owed as (
			select `+firstOwed+` as first_day
		), forgotten as (
			delete from loader.day_states using owed
			where table_name = $1 and settled is null and day < least(first_day, $2::date)
		)
		insert into loader.day_states as s (table_name, day, settled)
		select $1, first_day + n, 'dropped' from owed, generate_series(0, $2::date - 1 - first_day) n
		where not exists (select from loader.day_states where table_name = $1 and day = first_day + n and settled is not null)
		on conflict (table_name, day) do update set settled = 'dropped' where s.settled is null`, table, limit)
	MoveWatermark(batch, table)
}

// Repeats returns the run before this one, of the same table, day and trigger, if
// it ended with the same error. It fails with pgx.ErrNoRows if there is none.
func Repeats(ctx context.Context, q db.Querier, run Run) (Run, error) {
	rows, _ := q.Query(ctx, "select "+RunColumns+` from (
		select * from loader.runs where table_name = $1 and day = $2 and trigger = $3 and run_id < $4 order by run_id desc limit 1) r
		where error = $5`, run.Table, run.Day, run.Trigger, run.ID, run.Error)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Run])
}

// Withdraw queues the statement that takes a run which changed nothing out of the log.
func Withdraw(batch *pgx.Batch, id int64) {
	batch.Queue("delete from loader.runs where run_id = $1", id)
}
