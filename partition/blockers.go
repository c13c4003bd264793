package partition

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
)

// holder is a transaction that may be in a load's way.
type holder struct {
	Transaction       string
	PID               int32
	User, Application string
	// Dumped is how many tables a pg_dump has locked, unless it waits for another.
	Dumped int
}

// holders returns the dumps, and whoever has a lock on one of the relations or writes to a partition of one.
func holders(ctx context.Context, q db.Querier, relations []uint32) ([]holder, error) {
	rows, _ := q.Query(ctx, `
		select l.virtualtransaction, coalesce(l.pid, 0), coalesce(a.usename, ''), coalesce(a.application_name, ''),
			case when a.application_name = 'pg_dump' then (
				select case when bool_and(granted) then count(*) filter (where relkind in ('r', 'p') and oid >= 16384) else 0 end
				from pg_locks left join pg_class on oid = relation where pid = l.pid) else 0 end
		from pg_locks l left join pg_stat_activity a using (pid)
		where l.granted and l.pid is distinct from pg_backend_pid() and (
			l.database = (select oid from pg_database where datname = current_database()) and (l.relation = any ($1)
				or l.mode not in ('AccessShareLock', 'ShareUpdateExclusiveLock')
					and l.relation in (select inhrelid from pg_inherits where inhparent = any ($1)))
			or l.locktype = 'virtualxid' and a.application_name = 'pg_dump' and a.datname = current_database())
		group by 1, l.pid, 3, a.application_name, a.xact_start order by a.xact_start, 2`, relations)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[holder])
}

func describe(holders []holder) string {
	if len(holders) == 0 {
		return "sessions that have since ended"
	}
	var names []string
	for _, h := range holders[:min(len(holders), 3)] {
		names = append(names, fmt.Sprintf("pid %d (user %q, application %q)", h.PID, h.User, h.Application))
	}
	return strings.Join(names, ", ")
}

func (l Locker) giveUp(blockers []holder) error {
	return fmt.Errorf("%w after %s (lock_patience); in the way: %s", ErrBlocked, l.Patience, describe(blockers))
}

// Watch bounds the waits from which a session does not step back: for another load of
// its day, or for another transaction's row. It looks on through q, and returns when ctx
// ends or, with ErrBlocked, when one wait has outlasted the patience.
func (l Locker) Watch(ctx context.Context, q db.Querier, pid func() uint32) error {
	const soonest, latest = 200 * time.Millisecond, 5 * time.Second
	blockers := func(waited time.Duration) []holder {
		rows, _ := q.Query(ctx, `
			select distinct '', blocker, coalesce(a.usename, ''), coalesce(a.application_name, ''), 0
			from pg_locks l cross join unnest(pg_blocking_pids(l.pid)) blocker left join pg_stat_activity a on a.pid = blocker
			where l.pid = $1 and l.waitstart < now() - $2::interval`, pid(), waited)
		// If the server is out of reach, the load finds that out for itself.
		found, _ := pgx.CollectRows(rows, pgx.RowToStructByPos[holder])
		return found
	}
	for db.Pause(ctx, min(max(l.Patience, soonest), latest)) == nil {
		present := blockers(min(l.Patience, time.Second))
		if len(present) == 0 {
			continue
		}
		if overdue := blockers(l.Patience); len(overdue) > 0 {
			return l.giveUp(overdue)
		}
		if l.Waiting != nil {
			l.Waiting(describe(present))
		}
	}
	return nil
}
