package outbox

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
)

// Serve delivers whatever is due, whoever enqueued it, until ctx ends.
func (o *Outbox) Serve(ctx context.Context) {
	o.mutex.Lock()
	o.own, o.deliversAll = nil, true
	o.mutex.Unlock()
	o.each(func(c *courier) {
		for {
			_, err := o.identify(ctx, o.pool)
			if err == nil {
				err = c.round(ctx, nil)
			}
			if err != nil && ctx.Err() == nil && !db.Disconnected(err) {
				c.log.Error().Err(err).Msg("the outbox cannot be read")
			}
			if db.Pause(ctx, time.Second) != nil {
				return
			}
		}
	})
}

// FlushOwn tries once the notifications that this process has enqueued, unless Serve has seen to them.
func (o *Outbox) FlushOwn(ctx context.Context) {
	o.mutex.Lock()
	keys := o.own
	o.own = nil
	o.mutex.Unlock()
	if len(keys) > 0 {
		o.flush(ctx, keys)
	}
}

// Flush tries once whatever is due.
func (o *Outbox) Flush(ctx context.Context) { o.flush(ctx, nil) }

func (o *Outbox) flush(ctx context.Context, keys []string) {
	o.each(func(c *courier) {
		if err := c.round(ctx, keys); err != nil && ctx.Err() == nil {
			c.log.Warn().Err(err).Msg("notifications are left for loader run or loader serve to send")
		}
	})
}

func (o *Outbox) each(do func(*courier)) {
	var all sync.WaitGroup
	for _, c := range o.couriers {
		all.Go(func() { do(c) })
	}
	all.Wait()
}

// Selection picks deliveries. Without a Key it picks those that have failed for good.
type Selection struct {
	Key, Destination string
}

// Outcome is how a delivery stands.
type Outcome struct {
	Key, Destination, Event, Table string
	Day                            day.Day
	State, LastError               string
}

// Resend tries deliveries again, with their keys and bodies as they were, and returns how they then stand.
// One whose destination is not in the config is left as it is.
func (o *Outbox) Resend(ctx context.Context, which Selection) ([]Outcome, error) {
	var names, keys []string
	var ids []int64
	for _, c := range o.couriers {
		names = append(names, c.Name)
	}
	err := o.pool.QueryRow(ctx, `
		with picked as (
			select delivery_id, key from loader.deliveries
			where (key = $1 or $1 = '' and state = 'failed') and $2 in ('', destination)
		), reopened as (
			update loader.deliveries set state = 'pending', created_at = now(), next_attempt_at = now(), delivered_at = null
			where delivery_id in (select delivery_id from picked) and destination = any ($3)
		)
		select array_agg(delivery_id), array_agg(key) from picked`, which.Key, which.Destination, names).Scan(&ids, &keys)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	o.flush(ctx, keys)
	return o.outcomes(ctx, ids)
}

// Prune deletes the deliveries that were made more than keep ago.
func (o *Outbox) Prune(ctx context.Context, keep time.Duration) error {
	_, err := o.pool.Exec(ctx, "delete from loader.deliveries where state = 'delivered' and delivered_at < now() - $1::interval", keep)
	return err
}

func (o *Outbox) outcomes(ctx context.Context, ids []int64) ([]Outcome, error) {
	rows, _ := o.pool.Query(ctx, `select key, destination, event, table_name, day, state, coalesce(last_error, '')
		from loader.deliveries where delivery_id = any ($1) order by delivery_id`, ids)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Outcome])
}
