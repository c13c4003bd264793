package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/human"
	"warehouse-loader/internal/overview"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/loader"
)

type runsFlags struct {
	table, day, from, to, since string
	statuses                    []string
	limit                       int
	json                        bool
}

func runsCommand(a *app) *cobra.Command {
	var f runsFlags
	cmd := &cobra.Command{
		Use:   "runs [RUN_ID]",
		Short: "List the latest runs, or show one in detail",
		Example: `  loader runs --table orders --day yesterday
  loader runs --status refused,failed --since 7d --json
  loader runs 1042`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) == 1 {
				return a.showRun(cmd.Context(), args[0], f.json)
			}
			filter, err := f.filter(cmd.Context(), l)
			if err != nil {
				return err
			}
			runs, err := overview.Runs(cmd.Context(), l.Pool, filter)
			switch {
			case err != nil:
				return err
			case f.json:
				return printJSON(a, runs...)
			case len(runs) == 0:
				_, _ = fmt.Fprintln(a.stderr, "no runs")
			default:
				a.printRuns(runs)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.table, "table", "", "only this `table`")
	flags.StringVar(&f.day, "day", "", "only runs for this `day`: YYYY-MM-DD, today or yesterday")
	flags.StringVar(&f.from, "from", "", "only runs for this `day` or later ones")
	flags.StringVar(&f.to, "to", "", "only runs for this `day` or earlier ones")
	flags.StringSliceVar(&f.statuses, "status", nil, "only these `statuses`: "+strings.Join(overview.Statuses, ", "))
	flags.StringVar(&f.since, "since", "", "only runs begun within this `time`, such as 12h or 7d")
	flags.IntVar(&f.limit, "limit", 20, "at most so many `runs`; 0 is all")
	flags.BoolVar(&f.json, "json", false, "print one JSON object for each run")
	cmd.MarkFlagsMutuallyExclusive("day", "from")
	cmd.MarkFlagsMutuallyExclusive("day", "to")
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(overview.Statuses, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *runsFlags) filter(ctx context.Context, l *loader.Loader) (filter overview.Filter, err error) {
	filter = overview.Filter{Statuses: f.statuses, Limit: f.limit}
	if f.limit < 0 {
		return filter, fault.Usagef("--limit cannot be negative")
	}
	for _, status := range f.statuses {
		if !slices.Contains(overview.Statuses, status) {
			return filter, fault.Usagef("--status: %q is not one of %s", status, strings.Join(overview.Statuses, ", "))
		}
	}
	if f.since != "" {
		span, err := config.ParseDuration(f.since)
		if err != nil {
			return filter, fault.Usagef("--since: %v", err)
		}
		filter.Since = time.Now().Add(-span)
	}
	var tables []*overview.Table
	if f.table != "" {
		known, err := overview.FindTable(ctx, l.Pool, l.Config, f.table)
		if err != nil {
			return filter, err
		}
		filter.Table, tables = known.Name, append(tables, known)
	} else if f.day+f.from+f.to != "" {
		if tables, err = overview.Known(ctx, l.Pool, l.Config); err != nil {
			return filter, err
		}
	}
	if filter.From, filter.FromIn, err = f.bound("--from", f.from, tables); err == nil {
		filter.To, filter.ToIn, err = f.bound("--to", f.to, tables)
	}
	return filter, err
}

// bound returns a flag's day in UTC, and in the tables whose zone makes it another.
func (f *runsFlags) bound(flag, text string, tables []*overview.Table) (*day.Day, map[string]day.Day, error) {
	if f.day != "" {
		flag, text = "--day", f.day
	}
	if text == "" {
		return nil, nil, nil
	}
	d, err := parseDay(flag, text, time.UTC)
	others := map[string]day.Day{}
	for _, t := range tables {
		if own, _ := parseDay(flag, text, t.Zone); own != d {
			others[t.Name] = own
		}
	}
	return &d, others, err
}

func (a *app) printRuns(runs []runlog.Run) {
	var rows [][]string
	for _, r := range runs {
		rows = append(rows, []string{
			strconv.FormatInt(r.ID, 10), r.Table, r.Day.String(), string(r.Status), r.Mode, human.Count(r.RowsRead), human.Count(r.Inserted),
			human.Count(r.Updated), human.Count(r.Deleted), human.Count(r.Rejected), overview.Took(r), r.StartedAt.UTC().Format("2006-01-02 15:04"),
		})
	}
	a.printColumns([]string{"RUN>", "TABLE", "DAY", "STATUS", "MODE", "READ>", "INSERTED>", "UPDATED>", "DELETED>", "REJECTED>", "TOOK>", "STARTED (UTC)"}, rows)
}

func (a *app) showRun(ctx context.Context, idText string, asJSON bool) error {
	id, err := strconv.ParseInt(idText, 10, 64)
	if err != nil {
		return fault.Usagef("%q is not a run id; for the runs of a table, give --table", idText)
	}
	d, err := overview.ReadDetail(ctx, a.loader.Pool, id)
	if err != nil {
		return fmt.Errorf("run %d: %w", id, err)
	}
	if asJSON {
		return printJSON(a, d)
	}
	field := func(name, value string) {
		if value != "" {
			a.printf("%-9s%s\n", name, strings.ReplaceAll(human.Printable(value), "\n", "\n         "))
		}
	}
	field("run", fmt.Sprintf("%d: %s %s %s (%s, %s)", d.ID, d.Table, d.Day, d.Status, d.Mode, d.Trigger))
	field("started", d.StartedAt.UTC().Format("2006-01-02 15:04:05 UTC"))
	field("took", overview.Took(d.Run))
	if d.LockMS != nil && *d.LockMS > 0 {
		field("locked", human.Millis(*d.LockMS))
	}
	var phases []string
	for _, phase := range d.Phases {
		phases = append(phases, phase.Name+" "+human.Millis(phase.DurationMS))
	}
	field("phases", strings.Join(phases, ", "))
	field("rows", describeCounts(d.Counts))
	field("warnings", orEmpty(d.Warnings))
	field("error", orEmpty(d.Error))
	a.printFiles(d.Files)
	a.printRejects(d.Rejects)
	return nil
}

func (a *app) printFiles(files []runlog.File) {
	var rows [][]string
	for _, file := range files {
		rows = append(rows, []string{file.Address, human.Bytes(file.Size), orEmpty(file.Rows), orEmpty(file.Checksum)})
	}
	if rows != nil {
		a.printf("\n")
		a.printColumns([]string{"FILE", "SIZE>", "ROWS>", "CHECKSUM"}, rows)
	}
}

func (a *app) printRejects(rejects []overview.Reject) {
	var rows [][]string
	for _, r := range rejects {
		rows = append(rows, []string{orEmpty(r.File), orEmpty(r.Line), orEmpty(r.Column), shown(r.Value), r.Cause})
	}
	if rows != nil {
		a.printf("\n")
		a.printColumns([]string{"REJECTED IN", "LINE>", "COLUMN", "VALUE", "CAUSE"}, rows)
	}
	if len(rows) == overview.MostRejects {
		a.printf("These are the first %d; loader.rejects has the others.\n", len(rows))
	}
}

func orEmpty[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}
