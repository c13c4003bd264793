package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/source"
	"warehouse-loader/loader"
)

type reloadFlags struct {
	overrides
	day, from, to, table, file   string
	missing, dryRun, force, json bool
	queue                        bool
}

func reloadCommand(a *app) *cobra.Command {
	var f reloadFlags
	cmd := &cobra.Command{
		Use:   "reload (--day D | --from D --to D)",
		Short: "Make a day, or a range of days, equal to its files",
		Example: `  loader reload --table orders --day 2026-09-06 --file orders.parquet
  loader reload --day yesterday --dry-run
  loader reload --table orders --from 2026-09-01 --to 2026-09-30 --missing`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			selected, jobs, err := f.jobs(cmd.Context(), l)
			if err != nil {
				return err
			}
			if f.queue {
				return a.queueJobs(cmd.Context(), jobs)
			}
			var ends tally
			ends.add(nil, a.runJobs(cmd.Context(), jobs, f.json))
			ends.add(nil, a.retain(cmd.Context(), selected, jobs, f))
			return ends.exit()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.day, "day", "", "the `day`: YYYY-MM-DD, today or yesterday")
	flags.StringVar(&f.from, "from", "", "first `day` of a range")
	flags.StringVar(&f.to, "to", "", "last `day` of a range")
	flags.StringVar(&f.table, "table", "", "the `table` (default: every configured table)")
	flags.StringVar(&f.file, "file", "", "`path`, glob, folder or URL to read instead of the table's source; - is standard input")
	flags.BoolVar(&f.missing, "missing", false, "only the days that are neither loaded nor skipped")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show what would happen, and change nothing")
	flags.BoolVar(&f.force, "force", false, "load an empty or much smaller input or a day older than retain, and let deletes cascade")
	flags.BoolVar(&f.json, "json", false, "print one JSON object for each table and day")
	f.addDayFlags(cmd)
	f.addRowFlags(cmd)
	addQueueFlag(cmd, &f.queue)
	cmd.MarkFlagsOneRequired("day", "from")
	cmd.MarkFlagsRequiredTogether("from", "to")
	cmd.MarkFlagsMutuallyExclusive("day", "from")
	return cmd
}

// jobs returns the tables and the work that the flags ask for, day by day.
func (f *reloadFlags) jobs(ctx context.Context, l *loader.Loader) ([][]loader.Target, []loader.Job, error) {
	selected, named, err := selectTables(ctx, l, f.table)
	if err != nil {
		return nil, nil, err
	}
	if err := f.apply(selected, named); err != nil {
		return nil, nil, err
	}
	if f.file != "" {
		if named == nil {
			return nil, nil, fault.Usagef("--file needs exactly one table: give --table")
		}
		named.Location = f.file
	}
	var jobs []loader.Job
	for _, targets := range selected {
		more, err := f.jobsFor(targets)
		if err == nil && !f.force {
			more, err = withinReach(l, more)
		}
		if err == nil && f.missing {
			more, err = l.Unsettled(ctx, more)
		}
		if err != nil {
			return nil, nil, err
		}
		jobs = append(jobs, more...)
	}
	slices.SortStableFunc(jobs, func(a, b loader.Job) int { return cmp.Compare(a.Day, b.Day) })
	return selected, jobs, nil
}

func (f *reloadFlags) jobsFor(targets []loader.Target) ([]loader.Job, error) {
	const longestRange = 100 * 366
	flag, trigger := "--day", loader.Manual
	if f.from != "" {
		flag, trigger = "--from", loader.Backfill
	}
	first, err := parseDay(flag, cmp.Or(f.day, f.from), targets[0].Zone)
	if err != nil {
		return nil, err
	}
	last, err := parseDay("--to", cmp.Or(f.day, f.to), targets[0].Zone)
	switch {
	case err != nil:
		return nil, err
	case last < first:
		return nil, fault.Usagef("--to is before --from")
	case last-first > longestRange:
		return nil, fault.Usagef("a range is at most 100 years")
	}
	for _, target := range targets {
		switch location := cmp.Or(target.Location, target.Source); {
		case location == "":
			return nil, fault.Usagef("%s is not in the config: give --file, or list the table with its source in loader.yaml", target.Name)
		case last > first && !source.HasDate(location):
			return nil, fault.Usagef("a range needs {date}, or {yyyy}, {mm} and {dd}, in the source of %s, or every day would get the same files", target.Name)
		}
	}
	var jobs []loader.Job
	for d := first; d <= last; d++ {
		jobs = append(jobs, loader.Job{Day: d, Targets: targets, Trigger: trigger, Force: f.force, DryRun: f.dryRun})
	}
	return jobs, nil
}
