package schedule

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/table"
	"warehouse-loader/loader"
)

// owed is a table, and which of its days the scheduler answers for.
type owed struct {
	config.Table
	Label string
	// start is the first day owed, and reach the first that may be loaded at all.
	start, reach day.Day
	// outage spares a source that is down the time-outs of the other days in the same survey.
	outage atomic.Pointer[error]
}

// enrol finds a unit's tables, and brings loader.tables in line with the config.
func (s *Scheduler) enrol(ctx context.Context, u unit, now time.Time) ([]*owed, error) {
	if err := u.check(); err != nil {
		return nil, err
	}
	var tables []*owed
	yesterday := u.yesterday(now)
	for _, target := range u {
		id, err := table.Find(ctx, s.Pool, target.Name)
		if err != nil {
			return nil, err
		}
		t := &owed{Table: target.Table, Label: id.Label}
		window := yesterday - day.Day(t.Lookback)
		if err := t.register(ctx, s.Pool, min(window, u.called(now))); err != nil {
			return nil, err
		}
		// Where the first load by hand has set the start, the days before it are not owed, but still watched.
		if t.reach = t.start; t.Start == nil {
			t.reach = min(t.start, window)
		}
		if t.RetainDays > 0 {
			t.reach = max(t.reach, loader.FirstRetained(t.Table, yesterday+1))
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
	return q.QueryRow(ctx, `
		insert into loader.tables as t (table_name, start_day, timezone, deadline)
		select $1, coalesce($2, min(day), $5), $3, $4 from loader.day_states where table_name = $1 and settled is not null
		on conflict (table_name) do update set start_day = coalesce($2, t.start_day, excluded.start_day), timezone = $3, deadline = $4
		returning start_day`, t.Label, t.Start, t.Zone.String(), t.Deadline, defaultStart).Scan(&t.start)
}

// watched returns the days from lookback behind the watermark to last. It works the
// watermark out, since the stored one knows nothing of a start that has just been moved.
func watched(ctx context.Context, q db.Querier, tables []*owed, last day.Day) ([]day.Day, error) {
	first := day.Day(math.MaxInt32)
	for _, t := range tables {
		var gap day.Day
		err := q.QueryRow(ctx, `
			with settled as (
				select day, $2::date + (row_number() over (order by day))::int - 1 as expected
				from loader.day_states where table_name = $1 and day >= $2 and settled is not null
			)
			select coalesce(max(day) + 1, $2) from settled where day = expected`, t.Label, max(t.start, t.reach)).Scan(&gap)
		if err != nil {
			return nil, err
		}
		first = min(first, max(t.reach, min(gap-1, last)-day.Day(t.Lookback)))
	}
	var days []day.Day
	for d := first; d <= last; d++ {
		days = append(days, d)
	}
	return days, nil
}

// deadline is when a day becomes late.
func (t *owed) deadline(d day.Day) time.Time { return (d + 1).Start(t.Zone).Add(t.Deadline) }
