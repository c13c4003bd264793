package schedule

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
)

const rescueEvery = 2 * time.Second

// standBy holds the lock that shows this replica to be alive, and puts back in the queue the jobs of those that are not.
// To rescue a job by mistake does no harm: its second worker waits for the day's lock, and finds the day dealt with.
func (s *service) standBy(ctx context.Context) {
	s.repeat(ctx, rescueEvery, "look for the jobs of dead replicas", func(ctx context.Context) error {
		pooled, err := s.Pool.Acquire(ctx)
		if err != nil {
			return err
		}
		conn := pooled.Hijack()
		defer conn.Close(context.WithoutCancel(ctx))
		_, err = conn.Exec(ctx, "select pg_advisory_lock_shared($1, $2)", lockClass, s.number)
		for err == nil {
			if err = s.rescue(ctx, conn); err == nil {
				err = db.Pause(ctx, rescueEvery)
			}
		}
		return err
	})
}

// rescue also takes this replica's own jobs whose end was lost in an outage. A job that keeps
// taking its replica down waits longer each time, which lets others through, but never for long.
func (s *service) rescue(ctx context.Context, conn *pgx.Conn) error {
	inHand := []int64{}
	s.working.Range(func(id, _ any) bool {
		inHand = append(inHand, id.(int64))
		return true
	})
	tag, err := conn.Exec(ctx, `
		update `+queueSchema+`.river_job
		set state = 'available', max_attempts = least(max_attempts + 1, 30000), scheduled_at = now() + least(attempt - 1, 5) * interval '2s'
		where id in (
			select id from `+queueSchema+`.river_job, lateral (select attempted_by[cardinality(attempted_by)] as replica) latest
			where state = 'running' and attempted_at < now() - interval '2s' and case
				when replica = $2 then id <> all ($3) and attempted_at < now() - interval '20s'
				else replica not in (
					select 'loader-' || objid from pg_locks where locktype = 'advisory' and classid = $1 and objsubid = 2
					and database = (select oid from pg_database where datname = current_database())) end
			for update of river_job skip locked)`, uint32(lockClass), s.client.ID(), inHand)
	if tag.RowsAffected() > 0 {
		s.Log.Warn().Int64("jobs", tag.RowsAffected()).Msg("jobs that no replica has in hand are back in the queue")
	}
	return err
}
