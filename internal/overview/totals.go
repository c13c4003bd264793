package overview

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
)

// Totals are sums over all of a table's runs that have ended, pruned ones included.
type Totals struct {
	Table                                                       string
	Loaded, UnchangedRuns, Refused, Failed, RolledBack          int64
	Inserted, Updated, Unchanged, Deleted, Duplicates, Rejected int64
	Bytes, DurationMS                                           int64
	LockMS                                                      float64
}

// ReadTotals returns the Totals of each table that has had a run.
func ReadTotals(ctx context.Context, q db.Querier) ([]Totals, error) {
	rows, _ := q.Query(ctx, `
		select table_name, sum(loaded_runs), sum(unchanged_runs), sum(refused_runs), sum(failed_runs), sum(rolled_back_runs),
			sum(inserted), sum(updated), sum(unchanged), sum(deleted), sum(duplicates), sum(rejected), sum(bytes), sum(duration_ms), sum(lock_ms)
		from loader.day_totals group by 1`)
	totals, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Totals])
	return totals, unlessAbsent(err)
}

// Backlog is a destination's notifications that are not delivered.
type Backlog struct {
	Destination     string
	Pending, Failed int64
	// Oldest is when the oldest pending one was enqueued.
	Oldest *time.Time
}

// ReadBacklog returns the destinations that have a Backlog.
func ReadBacklog(ctx context.Context, q db.Querier) ([]Backlog, error) {
	rows, _ := q.Query(ctx, `
		select destination, count(*) filter (where state = 'pending'), count(*) filter (where state = 'failed'),
			min(created_at) filter (where state = 'pending')
		from loader.deliveries where state <> 'delivered' group by 1 order by 1`)
	backlog, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Backlog])
	return backlog, unlessAbsent(err)
}
