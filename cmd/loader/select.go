package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/table"
	"warehouse-loader/loader"
)

// selectTables returns the jobs' targets for --table: all configured tables if it is empty, else
// that table, with the others of its group. The table's own target is named, for flags to change.
func selectTables(ctx context.Context, l *loader.Loader, name string) (jobs [][]loader.Target, named *loader.Target, err error) {
	jobs = loader.Targets(l.Config.Tables)
	if name == "" {
		if len(jobs) == 0 {
			return nil, nil, fault.Usagef("no table to work on: give --table, or list tables in loader.yaml")
		}
		if len(l.Config.Tables) == 1 {
			named = &jobs[0][0]
		}
		return jobs, named, nil
	}
	if name, err = configuredName(ctx, l, name); err != nil {
		return nil, nil, err
	}
	for _, targets := range jobs {
		if at := slices.IndexFunc(targets, func(t loader.Target) bool { return t.Name == name }); at >= 0 {
			return [][]loader.Target{targets}, &targets[at], nil
		}
	}
	jobs = [][]loader.Target{{{Table: config.NewTable(name)}}}
	return jobs, &jobs[0][0], nil
}

// configuredName returns the config's spelling of a table, such as public.orders
// for orders, so that the table's settings are never missed.
func configuredName(ctx context.Context, l *loader.Loader, name string) (string, error) {
	if len(l.Config.Tables) == 0 || slices.ContainsFunc(l.Config.Tables, func(t config.Table) bool { return t.Name == name }) {
		return name, nil
	}
	wanted, err := table.Find(ctx, l.Pool, name)
	if db.Disconnected(err) {
		// The job is to fail as the table's, so that it is journaled and announced.
		for _, t := range l.Config.Tables {
			if strings.TrimPrefix(t.Name, "public.") == strings.TrimPrefix(name, "public.") {
				return t.Name, nil
			}
		}
	}
	if errors.Is(err, table.ErrNotFound) {
		// Outside the search path, a name that only one configured table ends in is that table's.
		ending := slices.DeleteFunc(slices.Clone(l.Config.Tables), func(t config.Table) bool { return !strings.HasSuffix(t.Name, "."+name) })
		if len(ending) == 1 {
			return ending[0].Name, nil
		}
	}
	if err != nil {
		return "", err
	}
	for _, t := range l.Config.Tables {
		id, err := table.Find(ctx, l.Pool, t.Name)
		if err != nil && !fault.IsUsage(err) {
			return "", err
		}
		if id == wanted {
			return t.Name, nil
		}
	}
	return name, nil
}

// parseDay reads a flag's day: YYYY-MM-DD, or today or yesterday in zone.
func parseDay(flag, text string, zone *time.Location) (day.Day, error) {
	switch today := day.Of(time.Now().In(zone)); text {
	case "today":
		return today, nil
	case "yesterday":
		return today - 1, nil
	}
	d, err := day.Parse(text)
	if err != nil {
		return 0, fault.Usagef("%s: %v, or as today or yesterday", flag, err)
	}
	return d, nil
}
