package overview

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
)

// Table is how one table stands.
type Table struct {
	Name string `json:"table_name"`
	// State is "late", "absent" (the database lacks the table), "refused", "failed", "waiting" or "ok".
	State     string   `json:"state"`
	Watermark *day.Day `json:"watermark"`
	// LagDays is how many days before yesterday the table is complete; nil if no day is owed.
	LagDays  *int  `json:"lag_days"`
	GapDays  int   `json:"gap_days"`
	LateDays int   `json:"late_days"`
	Gaps     []Gap `json:"gaps"`
	// LastRun and LastSuccess leave out retention, which loads nothing.
	LastRun     *runlog.Run `json:"last_run"`
	LastSuccess *time.Time  `json:"last_success"`
	// NextRun is the schedule's next tick; nil if the config does not schedule the table.
	NextRun *time.Time `json:"next_run"`

	Zone *time.Location `json:"-"`
	// First and Last bound the days that are owed; First is nil if none is.
	First *day.Day `json:"-"`
	Last  day.Day  `json:"-"`

	settings *config.Table
	absent   bool
	// deadline is nil unless the table is scheduled.
	deadline *time.Duration
	// start is the first day owed as the log has it, and settled are the bounds of the days that are no gap.
	start, firstSettled, lastSettled *day.Day
}

// Scheduled reports whether every day through yesterday is owed.
func (t *Table) Scheduled() bool { return t.deadline != nil }

// Tables returns every table that the config or the run log knows, by name, as it stands at now.
func Tables(ctx context.Context, q db.Querier, settings *config.Config, now time.Time) ([]*Table, error) {
	tables, err := knownTables(ctx, q, settings)
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		// A table that has left the config is owed nothing more, and one of another config is that one's to watch.
		if len(settings.Tables) > 0 {
			t.deadline = nil
		}
		t.bound(now)
	}
	if err := readLastRuns(ctx, q, tables); err != nil {
		return nil, err
	}
	return tables, readGaps(ctx, q, tables, now)
}

// Known returns the Name and Zone of every table in the config and, if the role may read them, in the run log.
func Known(ctx context.Context, q db.Querier, settings *config.Config) ([]*Table, error) {
	return knownTables(ctx, q, settings, db.NoPrivilege)
}

// FindTable returns the Name and Zone of the table that a person means.
func FindTable(ctx context.Context, q db.Querier, settings *config.Config, name string) (*Table, error) {
	tables, err := Known(ctx, q, settings)
	if err != nil {
		return nil, err
	}
	label, found, err := labelOf(ctx, q, tables, name)
	if err != nil {
		return nil, err
	}
	if t := named(tables, label); t != nil {
		return t, nil
	}
	ending := slices.DeleteFunc(tables, func(t *Table) bool { return !strings.HasSuffix(t.Name, "."+name) })
	switch {
	case found:
		return &Table{Name: label, Zone: time.UTC}, nil
	case len(ending) == 1:
		return ending[0], nil
	}
	return nil, fault.Usagef("neither the config, the run log nor the database has a table %s", name)
}

func named(tables []*Table, name string) *Table {
	if at := slices.IndexFunc(tables, func(t *Table) bool { return t.Name == name }); at >= 0 {
		return tables[at]
	}
	return nil
}

// labelOf returns the name by which the run log knows a table, and false if the database lacks it.
func labelOf(ctx context.Context, q db.Querier, known []*Table, name string) (string, bool, error) {
	if t := named(known, name); t != nil {
		return name, !t.absent, nil
	}
	id, err := table.Find(ctx, q, name)
	// Who may read the run log need not be allowed into the table's schema.
	if err == nil || !fault.IsUsage(err) && !db.Is(err, db.NoPrivilege) {
		return id.Label, true, err
	}
	if at := slices.IndexFunc(known, func(t *Table) bool { return config.SameName(t.Name, name) }); at >= 0 {
		name = known[at].Name
	}
	return name, !errors.Is(err, table.ErrNotFound), nil
}

// knownTables does without the run log if reading it fails with one of the tolerated SQLSTATEs.
func knownTables(ctx context.Context, q db.Querier, settings *config.Config, tolerated ...string) ([]*Table, error) {
	rows, _ := q.Query(ctx, `
		select table_name, timezone, start_day, deadline, w.day,
			(select min(day) from loader.day_states s where s.table_name = t.table_name and settled is not null),
			(select max(day) from loader.day_states s where s.table_name = t.table_name and settled is not null)
		from loader.tables t left join loader.watermarks w using (table_name)`)
	tables, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*Table, error) {
		t := &Table{}
		var zone string
		err := row.Scan(&t.Name, &zone, &t.start, &t.deadline, &t.Watermark, &t.firstSettled, &t.lastSettled)
		if err == nil {
			t.Zone, err = config.ParseZone(zone)
		}
		return t, err
	})
	if err := unlessAbsent(err); err != nil && !db.Is(err, tolerated...) {
		return nil, err
	}
	for i, configured := range settings.Tables {
		label, found, err := labelOf(ctx, q, tables, configured.Name)
		if err != nil {
			return nil, err
		}
		t := named(tables, label)
		if t == nil {
			t = &Table{Name: label}
			tables = append(tables, t)
		}
		t.settings, t.Zone, t.absent = &settings.Tables[i], configured.Zone, !found
	}
	slices.SortFunc(tables, func(a, b *Table) int { return strings.Compare(a.Name, b.Name) })
	return tables, nil
}

// bound works out which days are owed. The config counts for more than what a pass last registered.
func (t *Table) bound(now time.Time) {
	yesterday := day.Of(now.In(t.Zone)) - 1
	t.First = cmp.Or(t.start, t.firstSettled)
	if s := t.settings; s != nil {
		if t.First = cmp.Or(s.Start, t.First); source.HasDate(s.Source) {
			t.deadline, t.NextRun = &s.Deadline, new(s.NextTick(now))
			t.First = cmp.Or(t.First, new(yesterday-day.Day(s.Lookback)))
		}
	}
	switch {
	case t.Scheduled():
		t.Last = max(yesterday, *cmp.Or(t.lastSettled, &yesterday))
	case t.lastSettled != nil:
		t.Last = *t.lastSettled
	default:
		t.First = nil
	}
}

func readLastRuns(ctx context.Context, q db.Querier, tables []*Table) error {
	var names []string
	for _, t := range tables {
		names = append(names, t.Name)
	}
	// A range instead of = keeps the planner on the index by table, also for a table whose runs are all old.
	const latest = `from loader.runs where table_name >= name and table_name <= name and trigger <> 'retention'`
	rows, _ := q.Query(ctx, `
		select last.*, (select finished_at `+latest+` and status in ('loaded', 'unchanged') order by table_name desc, run_id desc limit 1)
		from unnest($1::text[]) name, lateral (select `+runlog.RunColumns+` `+latest+` order by table_name desc, run_id desc limit 1) last`, names)
	type lastRun struct {
		runlog.Run
		Success *time.Time
	}
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[lastRun])
	for _, last := range found {
		t := named(tables, last.Table)
		t.LastRun, t.LastSuccess = &last.Run, last.Success
	}
	return unlessAbsent(err)
}
