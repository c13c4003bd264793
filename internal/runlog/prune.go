package runlog

import (
	"context"
	"time"

	"warehouse-loader/internal/db"
)

// Prune deletes the runs that began longer ago than keep, with their files, phases and rejects,
// and returns how many. A keep of 0 is for ever. A run stays while it is running, or while a day
// or a kept version points at it. The daily summary and the metrics do not change.
func Prune(ctx context.Context, q db.Querier, keep time.Duration) (pruned int64, err error) {
	// Short transactions, each going on from where the last ended.
	const batch = 5000
	var from time.Time
	for count := int64(batch); keep > 0 && count == batch; pruned += count {
		err := q.QueryRow(ctx, `
			with gone as (
				delete from loader.runs where run_id = any(array(
					select run_id from loader.runs r
					where started_at >= $1 and started_at < now() - $2::interval and status <> 'running'
						and not exists (select from loader.day_states s where (s.table_name, s.day) = (r.table_name, r.day)
							and r.run_id in (s.live_run_id, s.last_run_id, s.input_run_id))
						and not exists (select from loader.versions v where (v.table_name, v.day) = (r.table_name, r.day)
							and r.run_id in (v.run_id, (v.input ->> 'run_id')::int8))
					order by started_at limit $3 for update skip locked))
				returning started_at)
			select count(*), coalesce(max(started_at), $1) from gone`, from, keep, batch).Scan(&count, &from)
		if err != nil {
			return pruned, err
		}
	}
	return pruned, nil
}
