package schedule

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
	"warehouse-loader/loader"
)

// owed is a table, and which of its days the scheduler answers for.
type owed struct {
	config.Table
	Label string
	// start is the first day that is owed and retained. No earlier one is looked at.
	start day.Day
	// outage spares a source that is down the time-outs of the other days in the same survey.
	outage atomic.Pointer[error]
}

// enrol finds a unit's tables, and brings loader.tables in line with the config.
func (s *Scheduler) enrol(ctx context.Context, u unit, now time.Time) ([]*owed, error) {
	if err := u.check(); err != nil {
		return nil, err
	}
	var tables []*owed
	// The tables of a group begin together, or the first days would be loaded in halves.
	defaultStart := u.called(now)
	for _, target := range u {
		defaultStart = min(defaultStart, u.yesterday(now)-day.Day(target.Lookback))
	}
	for _, target := range u {
		id, err := table.Find(ctx, s.Pool, target.Name)
		if err != nil {
			return nil, err
		}
		t := &owed{Table: target.Table, Label: id.Label}
		if err := t.register(ctx, s.Pool, defaultStart); err != nil {
			return nil, err
		}
		if t.RetainDays > 0 {
			t.start = max(t.start, loader.FirstRetained(t.Table, now))
		}
		tables = append(tables, t)
	}
	return tables, nil
}

// register reads before it writes, because loads queue for the row.
func (t *owed) register(ctx context.Context, q db.Querier, defaultStart day.Day) error {
	err := q.QueryRow(ctx, `select start_day from loader.tables
		where table_name = $1 and start_day = coalesce($2, start_day) and timezone = $3 and deadline = $4`,
		t.Label, t.Start, t.Zone.String(), t.Deadline).Scan(&t.start)
	if !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	batch := &pgx.Batch{}
	batch.Queue(`
		insert into loader.tables as t (table_name, start_day, timezone, deadline) values ($1, coalesce($2::date, $5), $3, $4)
		on conflict (table_name) do update set start_day = coalesce($2, t.start_day, $5), timezone = $3, deadline = $4
		returning start_day`, t.Label, t.Start, t.Zone.String(), t.Deadline, defaultStart,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&t.start) })
	// The watermark counts from the start.
	runlog.MoveWatermark(batch, t.Label)
	return q.SendBatch(ctx, batch).Close()
}

// watched returns, through last, the days that are held and those from lookback behind the
// watermark. It works the watermark out, since the stored one lags until retention has been applied.
func watched(ctx context.Context, q db.Querier, tables []*owed, last day.Day) ([]day.Day, error) {
	first := day.Day(math.MaxInt32)
	var days []day.Day
	for _, t := range tables {
		var gap day.Day
		var held []day.Day
		err := q.QueryRow(ctx, `
			with settled as (
				select day, $2::date + (row_number() over (order by day))::int - 1 as expected
				from loader.day_states where table_name = $1 and day >= $2 and settled is not null
			)
			select coalesce(max(day) + 1, $2), array(select day from loader.sightings where table_name = $1 and held and day between $2 and $3)
			from settled where day = expected`, t.Label, t.start, last).Scan(&gap, &held)
		if err != nil {
			return nil, err
		}
		first, days = min(first, max(t.start, min(gap-1, last)-day.Day(t.Lookback))), append(days, held...)
	}
	for d := first; d <= last; d++ {
		days = append(days, d)
	}
	slices.Sort(days)
	return slices.Compact(days), nil
}

// deadline is when a day becomes late.
func (t *owed) deadline(d day.Day) time.Time { return (d + 1).Start(t.Zone).Add(t.Deadline) }
