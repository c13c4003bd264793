package loader

import (
	"context"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// site is a table as one day's load finds it.
type site struct {
	table *table.Table
	// calendar is that of the day's column; only an upsert can do without.
	calendar *partition.Calendar
	// partitions is nil unless the table is partitioned by days, or longer periods.
	partitions *partition.Map
	// place is nil unless all the load's rows belong in one slot of partitions.
	place *partition.Place
	mode  config.Mode
	// obstacle is why a swap has become a patch.
	obstacle string
	// partitionReferrers are the foreign keys that point at single partitions.
	partitionReferrers []table.Referrer
}

func surveySite(ctx context.Context, q db.Querier, name string, settings config.Table, d day.Day) (s site, err error) {
	if s.table, err = table.Read(ctx, q, name); err != nil {
		return s, err
	}
	if s.partitionReferrers, err = partition.Referrers(ctx, q, s.table); err != nil {
		return s, err
	}
	if s.partitions = partition.NewMap(s.table, settings.Zone); s.partitions != nil {
		s.calendar = s.partitions.Calendar
	}
	byPartition := s.partitions != nil
	if settings.DayColumn != "" && (!byPartition || settings.DayColumn != s.table.PartitionColumn) {
		byPartition = false
		if s.calendar = partition.NewCalendar(s.table.Column(settings.DayColumn), settings.Zone); s.calendar == nil {
			return s, fault.Usagef("day_column: %s has no column %s of type date, timestamp, timestamptz or integer (yyyymmdd)", name, settings.DayColumn)
		}
	}
	if s.mode = settings.Mode; s.mode == config.Upsert {
		return s, nil
	}
	if s.calendar == nil {
		return s, fault.Usagef("%s is not partitioned by RANGE or LIST on a date, timestamp, timestamptz or integer column: "+
			"name the column that holds the day with day_column (--day-column), or use mode upsert", name)
	}
	obstacle := "the table is not partitioned by " + s.calendar.Column.Name
	if byPartition {
		if s.place, err = s.partitions.Survey(ctx, q, d); err != nil {
			return s, err
		}
		obstacle = s.place.Obstacle()
	}
	if s.mode == config.Swap && obstacle != "" {
		s.mode, s.obstacle = config.Patch, obstacle
	}
	return s, nil
}

// dayScope is the rows of the day, if the table tells them.
func (l *load) dayScope() partition.Scope {
	switch {
	case l.mode == config.Swap && l.place.Old != nil:
		return partition.Scope{From: l.place.Old.SQL(), Where: "true", Sharding: l.table.Sharding}.On(l.calendar, l.Day)
	case l.calendar == nil:
		return partition.Scope{From: l.table.SQL(), Where: "false"}
	}
	return partition.Scope{From: l.table.SQL(), Where: l.calendar.Condition("t.", l.Day, l.Day), Sharding: l.table.Sharding}.On(l.calendar, l.Day)
}

// Forecast is what the catalog and the config say of a day's load, before any file is read.
type Forecast struct {
	Table *table.Table
	Mode  config.Mode
	// Obstacle is why a swap would be a patch.
	Obstacle string
	// DayColumn holds the day; it is empty for an upsert into a table that has none.
	DayColumn string
	// Key is the key if the files supply every column without a default.
	Key []string
	// Place is the day's place, if the table is partitioned by the day and the mode is not upsert.
	Place *partition.Place

	planner planner
}

// Foresee returns the forecast for a day, or the error with which any load of it would stop.
func Foresee(ctx context.Context, q db.Querier, settings config.Table, d day.Day) (Forecast, error) {
	id, err := table.Find(ctx, q, settings.Name)
	if err != nil {
		return Forecast{}, err
	}
	s, err := surveySite(ctx, q, id.Label, settings, d)
	f := Forecast{Table: s.table, Mode: s.mode, Obstacle: s.obstacle, Place: s.place}
	if err != nil {
		return f, err
	}
	if s.calendar != nil {
		f.DayColumn = s.calendar.Column.Name
	}
	p := planner{site: s, settings: settings, day: d}
	f.planner = p
	if err := p.checkSettings(); err != nil {
		return f, err
	}
	var supplied []string
	for _, column := range p.candidates() {
		if column.Sequence == "" || s.mode == config.Upsert || len(settings.Key) > 0 {
			supplied = append(supplied, column.Name)
		}
	}
	made, err := p.plan(supplied, nil)
	f.Key = made.shape.KeyNames()
	return f, err
}
