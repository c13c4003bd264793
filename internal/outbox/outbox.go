// Package outbox enqueues notifications in the transaction of what they announce, and delivers them afterwards.
package outbox

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/runlog"
)

// Channel is where a NOTIFY goes for each table whose rows a commit has changed.
const Channel = "loader"

// Outbox is one process's end of loader.deliveries. It is safe for concurrent use.
type Outbox struct {
	pool     *pgxpool.Pool
	log      zerolog.Logger
	couriers []*courier
	// database is the database's part of every key, once it has been read.
	database atomic.Pointer[string]

	mutex sync.Mutex
	// own are the keys that this process has enqueued, unless it delivers everyone's.
	own         []string
	deliversAll bool
}

// New returns an outbox. It connects to nothing yet.
func New(pool *pgxpool.Pool, destinations []config.Destination, log zerolog.Logger) *Outbox {
	o := &Outbox{pool: pool, log: log}
	for _, destination := range destinations {
		o.couriers = append(o.couriers, newCourier(destination, pool, log))
	}
	return o
}

// Close hangs up on the destinations.
func (o *Outbox) Close() {
	for _, c := range o.couriers {
		c.sender.close()
	}
}

// Announce enqueues the notification on one job's runs, in the transaction that ends them.
func (o *Outbox) Announce(ctx context.Context, tx pgx.Tx, runs []runlog.Run) error {
	for _, run := range runs {
		if run.Status != runlog.Loaded && run.Status != runlog.RolledBack {
			continue
		}
		_, err := tx.Exec(ctx, `select pg_notify($1, json_build_object('event', $2::text, 'table', $3::text, 'day', $4::date,
			'run_id', $5::int8, 'watermark', (select day from loader.watermarks where table_name = $3))::text)`,
			db.Unprepared, Channel, run.Status, run.Table, run.Day, run.ID)
		if err != nil {
			return err
		}
	}
	m, lead := about(runs)
	if m == nil || len(o.wanting(m.Event)) == 0 {
		return nil
	}
	if repeated, err := repeatsFailure(ctx, tx, lead); repeated || err != nil {
		return err
	}
	return o.complete(ctx, tx, versionOf(lead), m)
}

// repeatsFailure reports whether a scheduled retry has failed just as the run before it did.
func repeatsFailure(ctx context.Context, q db.Querier, run runlog.Run) (repeated bool, err error) {
	if run.Status != runlog.Failed || run.Trigger != "schedule" {
		return false, nil
	}
	err = q.QueryRow(ctx, `select coalesce((select status = 'failed' and trigger = 'schedule' and error = $4 from loader.runs
		where table_name = $1 and day = $2 and run_id < $3 order by run_id desc limit 1), false)`,
		run.Table, run.Day, run.ID, run.Error).Scan(&repeated)
	return repeated, err
}

// AnnounceLate enqueues, for each day, the notification that a table, or those of a group, are late with it.
func (o *Outbox) AnnounceLate(ctx context.Context, tx pgx.Tx, late map[day.Day][]string, now time.Time) error {
	var messages []*Message
	for _, d := range slices.Sorted(maps.Keys(late)) {
		tables := late[d]
		m := &Message{Event: Late, Day: d, Part: Part{Table: tables[0]}, Time: now.UTC().Truncate(time.Microsecond)}
		for i := 0; len(tables) > 1 && i < len(tables); i++ {
			m.Group = append(m.Group, Part{Table: tables[i]})
		}
		messages = append(messages, m)
	}
	return o.complete(ctx, tx, "", messages...)
}

// complete gives messages their watermarks and their keys, and enqueues them.
func (o *Outbox) complete(ctx context.Context, tx pgx.Tx, version string, messages ...*Message) error {
	database, err := o.identify(ctx, tx)
	if err != nil {
		return err
	}
	watermarks := map[string]*day.Day{}
	for _, m := range messages {
		parts := []*Part{&m.Part}
		for i := range m.Group {
			parts = append(parts, &m.Group[i])
		}
		for _, part := range parts {
			if _, known := watermarks[part.Table]; !known {
				if watermarks[part.Table], err = runlog.Watermark(ctx, tx, part.Table); err != nil {
					return err
				}
			}
			part.Watermark = watermarks[part.Table]
		}
		m.setKey(database, version)
	}
	return o.Enqueue(ctx, tx, nil, messages...)
}

// identify adds the name, which a copy made on the same server does not share.
func (o *Outbox) identify(ctx context.Context, q db.Querier) (string, error) {
	if known := o.database.Load(); known != nil {
		return *known, nil
	}
	var database string
	if err := q.QueryRow(ctx, "select id || '/' || current_database() from loader.identity").Scan(&database); err != nil {
		return "", err
	}
	o.database.Store(&database)
	return database, nil
}

// Enqueue adds a delivery for each destination that wants a message's event. Those named in delivered have had it already.
func (o *Outbox) Enqueue(ctx context.Context, tx pgx.Tx, delivered []string, messages ...*Message) error {
	batch := &pgx.Batch{}
	for _, m := range messages {
		body, err := json.Marshal(m)
		if err != nil {
			return err
		}
		for _, c := range o.wanting(m.Event) {
			batch.Queue(`
				insert into loader.deliveries (key, destination, event, table_name, day, run_id, body, state, attempts, next_attempt_at, delivered_at)
				values ($1, $2, $3, $4, $5, nullif($6::int8, 0), $7, case when $8 then 'delivered' else 'pending' end, $8::int,
					case when not $8 then now() end, case when $8 then $9::timestamptz end)
				on conflict do nothing`,
				m.Key, c.Name, m.Event, m.Table, m.Day, m.RunID, string(body), slices.Contains(delivered, c.Name), m.Time)
		}
		o.mutex.Lock()
		if !o.deliversAll {
			o.own = append(o.own, m.Key)
		}
		o.mutex.Unlock()
	}
	return tx.SendBatch(ctx, batch).Close()
}

func (o *Outbox) wanting(event string) []*courier {
	return slices.DeleteFunc(slices.Clone(o.couriers), func(c *courier) bool { return !slices.Contains(c.Events, event) })
}

// Unlogged returns the message on runs whose failure the database has not heard of. The entry makes its key
// unique, unless the key is known under which another process will announce the runs if it finds them dead.
func (o *Outbox) Unlogged(runs []runlog.Run, entry string) *Message {
	m, lead := about(runs)
	database := o.database.Load()
	if database == nil || lead.ID == 0 {
		database = &entry
	}
	m.setKey(*database, versionOf(lead))
	return m
}

// Direct sends a message without the database, and returns the names of the destinations that took it.
func (o *Outbox) Direct(ctx context.Context, m *Message) (delivered []string) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil
	}
	var all sync.WaitGroup
	var noting sync.Mutex
	for _, c := range o.wanting(m.Event) {
		all.Go(func() {
			if c.direct(ctx, m.Key, body) {
				noting.Lock()
				defer noting.Unlock()
				delivered = append(delivered, c.Name)
			}
		})
	}
	all.Wait()
	return delivered
}
