package outbox

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/runlog"
)

const (
	sendTimeout = 10 * time.Second
	// lease is how long others leave a claimed delivery alone.
	lease          = 2 * sendTimeout
	longestBackoff = 15 * time.Minute
	// giveUpAfter outlasts a weekend.
	giveUpAfter = 72 * time.Hour
)

// sender speaks to one destination.
type sender interface {
	send(ctx context.Context, key string, body []byte) *setback
	close()
}

// setback is an attempt that failed.
type setback struct {
	// cause holds no secret.
	cause string
	// final says that the destination will never take this message.
	final bool
	// away says that it would take no other message now either.
	away       bool
	retryAfter time.Duration
}

// courier takes one destination's deliveries there, oldest first.
type courier struct {
	config.Destination
	sender sender
	pool   *pgxpool.Pool
	log    zerolog.Logger
	// awayUntil spares a destination that is away one attempt for each message that waits.
	awayUntil atomic.Pointer[time.Time]
}

func newCourier(destination config.Destination, pool *pgxpool.Pool, log zerolog.Logger) *courier {
	c := &courier{Destination: destination, pool: pool, log: log.With().Str("destination", destination.Name).Logger()}
	if c.sender = newWebhook(destination); destination.NATS != "" {
		c.sender = &stream{Destination: destination}
	}
	c.awayUntil.Store(&time.Time{})
	return c
}

func (c *courier) away() bool { return time.Now().Before(*c.awayUntil.Load()) }

// attempt is not cut short by ctx, so that a shutdown sends nothing twice.
func (c *courier) attempt(ctx context.Context, key string, body []byte, pause time.Duration) *setback {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	failure := c.sender.send(ctx, key, body)
	if failure != nil && failure.away {
		c.awayUntil.Store(new(time.Now().Add(max(pause, failure.retryAfter))))
	}
	return failure
}

func (c *courier) direct(ctx context.Context, key string, body []byte) bool {
	if c.away() {
		return false
	}
	failure := c.attempt(ctx, key, body, sendTimeout)
	if failure != nil {
		c.log.Warn().Str("error", failure.cause).Msg("the notification will be sent when the database is back")
	}
	return failure == nil
}

// delivery is a claimed row of loader.deliveries.
type delivery struct {
	ID        int64
	Key, Body string
	Attempts  int
	Expired   bool
}

// round makes one attempt at each delivery that is due, or only at those with these keys.
func (c *courier) round(ctx context.Context, keys []string) error {
	var last int64
	for !c.away() {
		rows, _ := c.pool.Query(ctx, `
			update loader.deliveries set attempts = attempts + 1, next_attempt_at = now() + $4::interval
			where delivery_id = (
				select delivery_id from loader.deliveries
				where destination = $1 and delivery_id > $2 and state = 'pending' and next_attempt_at <= now()
				  and ($3::text[] is null or key = any ($3))
				order by delivery_id limit 1 for update skip locked)
			returning delivery_id, key, body, attempts, created_at < now() - $5::interval`, c.Name, last, keys, lease, giveUpAfter)
		d, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[delivery])
		if errors.Is(err, pgx.ErrNoRows) {
			break
		}
		if err == nil {
			last, err = d.ID, c.deliver(ctx, d)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *courier) deliver(ctx context.Context, d delivery) error {
	pause := backoff(d.Attempts)
	failure := c.attempt(ctx, d.Key, []byte(d.Body), min(pause, time.Minute))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	if failure == nil {
		c.log.Debug().Str("key", d.Key).Msg("notification delivered")
		_, err := c.pool.Exec(ctx, "update loader.deliveries set state = 'delivered', delivered_at = now(), next_attempt_at = null where delivery_id = $1", d.ID)
		return err
	}
	// One that has waited for long, with nobody to send it, still gets its retries.
	const fewestAttempts = 10
	state, next := "pending", new(max(pause, failure.retryAfter))
	event, message := c.log.Warn, "the notification stays in the outbox, for loader run or loader serve to send"
	if failure.final || d.Expired && d.Attempts >= fewestAttempts {
		state, next, event, message = "failed", nil, c.log.Error, "the notification has failed for good; loader resend sends it again"
	}
	event().Str("key", d.Key).Int("attempts", d.Attempts).Str("error", failure.cause).Msg(message)
	batch := &pgx.Batch{}
	batch.Queue(`update loader.deliveries set state = $2, last_error = $3, next_attempt_at = now() + $4::interval
		where delivery_id = $1 and state = 'pending'`, d.ID, state, runlog.Storable(failure.cause), next)
	if failure.retryAfter > 0 {
		// The other replicas are to wait too.
		batch.Queue(`update loader.deliveries set next_attempt_at = now() + $2::interval where delivery_id in (
			select delivery_id from loader.deliveries
			where destination = $1 and state = 'pending' and next_attempt_at < now() + $2::interval for update skip locked)`, c.Name, failure.retryAfter)
	}
	return c.pool.SendBatch(ctx, batch).Close()
}

// backoff doubles from a second, and adds up to a quarter by chance.
func backoff(attempts int) time.Duration {
	pause := min(time.Second<<min(attempts-1, 20), longestBackoff)
	return pause + rand.N(pause/4)
}
