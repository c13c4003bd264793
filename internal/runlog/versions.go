package runlog

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
)

// Version is a row of loader.versions: what a day was before the run RunID.
type Version struct {
	RunID int64
	Mode  string
	// Whole says that the whole day is kept, not only the rows that the run wrote.
	Whole bool
	Rows  int64
	Key   []string
	Stamp string
	// Previous is the input that this version equals, or nil.
	Previous *Input
}

// ReadVersion reads a day's previous version; it fails with pgx.ErrNoRows if none is kept.
func ReadVersion(ctx context.Context, q db.Querier, table string, d day.Day) (Version, error) {
	rows, _ := q.Query(ctx, `select run_id, mode, whole, rows, key, stamp, input
		from loader.versions where table_name = $1 and day = $2 and expires_at > now()`, table, d)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Version])
}

// LastChanged returns those of the tables that the day's latest change wrote to.
// The runs of one group begin at the same instant, and take their ids once they have the day's lock.
func LastChanged(ctx context.Context, q db.Querier, tables []string, d day.Day) ([]string, error) {
	rows, _ := q.Query(ctx, `
		select r.table_name from loader.runs r
		where r.table_name = any ($1) and r.day = $2 and r.status in ('loaded', 'rolled_back')
		order by max(r.run_id) over (partition by r.started_at) desc fetch first 1 row with ties`, tables, d)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// KeepVersion queues the statements that make v the day's one previous version, or with nil leave it none.
func KeepVersion(batch *pgx.Batch, table string, d day.Day, v *Version, keep time.Duration) {
	batch.Queue("delete from loader.versions where table_name = $1 and day = $2", table, d)
	if v != nil {
		batch.Queue("insert into loader.versions values ($1, $2, $3, $4, $5, $6, $7, $8, $9, now() + $10::interval)",
			table, d, v.RunID, v.Mode, v.Whole, v.Rows, v.Key, v.Stamp, v.Previous, keep)
	}
}

// Leftovers forgets the versions that have expired, and returns the statements that
// drop the stages, kept tables, digests and fences which no running load or version has use for.
func Leftovers(ctx context.Context, q db.Querier) ([]string, error) {
	var drops []string
	err := q.QueryRow(ctx, `
		with expired as (
			delete from loader.versions where (table_name, day) in (
				select table_name, day from loader.versions where expires_at <= now() for update skip locked)
		)
		select array(
			select format('drop table if exists loader_stage.%I', relname) from pg_depend
			join pg_class c on classid = 'pg_class'::regclass and c.oid = objid,
			lateral (select substring(relname from '^(?:stage|kept|digest)_(\d+)$')::int8 as run_id) named
			where refclassid = 'pg_namespace'::regclass and refobjid = 'loader_stage'::regnamespace
			  and relkind = 'r' and run_id is not null and pg_has_role(relowner, 'USAGE')
			  and run_id not in (select run_id from loader.runs where status = 'running')
			  and run_id not in (select run_id from loader.versions where expires_at > now())
			union all
			select format('alter table %s drop constraint if exists %I', conrelid::regclass, conname) from pg_constraint
			where conname like 'loader\_fence\_%' and coninhcount = 0
			  and conname not in (select 'loader_fence_' || run_id from loader.runs where status = 'running'))`).Scan(&drops)
	return drops, err
}
