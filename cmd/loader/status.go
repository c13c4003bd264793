package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"warehouse-loader/internal/human"
	"warehouse-loader/internal/overview"
)

func statusCommand(a *app) *cobra.Command {
	var table string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each table's watermark, gaps, last run and next run; exit with 1 if a day is late",
		Example: `  loader status
  loader status --table orders --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			now := time.Now()
			tables, err := overview.Tables(cmd.Context(), l.Pool, l.Config, now)
			if err != nil {
				return err
			}
			if table != "" {
				wanted, err := overview.FindTable(cmd.Context(), l.Pool, l.Config, table)
				if err != nil {
					return err
				}
				tables = slices.DeleteFunc(tables, func(t *overview.Table) bool { return t.Name != wanted.Name })
			}
			if !asJSON {
				a.printStatus(tables, now)
			} else if err := printJSON(a, tables...); err != nil {
				return err
			}
			return lateness(tables)
		},
	}
	cmd.Flags().StringVar(&table, "table", "", "only this `table`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each table")
	return cmd
}

func (a *app) printStatus(tables []*overview.Table, now time.Time) {
	if len(tables) == 0 {
		_, _ = fmt.Fprintln(a.stderr, "nothing is configured or loaded yet; see loader init --help")
		return
	}
	var rows [][]string
	for _, t := range tables {
		watermark, last, next, gaps := "-", "-", "-", "none"
		if t.Watermark != nil {
			watermark = t.Watermark.String()
		}
		if r := t.LastRun; r != nil {
			last = fmt.Sprintf("%s %s, %s (run %d)", r.Day, r.Status, human.Relative(r.StartedAt, now), r.ID)
		}
		if t.NextRun != nil {
			next = t.NextRun.Format("2006-01-02 15:04 MST")
		}
		if t.GapDays > 0 {
			gaps = human.Plural(t.GapDays, "day") + ": " + t.ListGaps(3)
		}
		rows = append(rows, []string{t.Name, t.State, watermark, last, next, gaps})
	}
	a.printColumns([]string{"TABLE", "STATE", "WATERMARK", "LAST RUN", "NEXT RUN", "GAPS"}, rows)
}

func lateness(tables []*overview.Table) error {
	var days, late int
	for _, t := range tables {
		if days += t.LateDays; t.LateDays > 0 {
			late++
		}
	}
	if days == 0 {
		return nil
	}
	return fmt.Errorf("late: %s in %s; loader run loads the files that have arrived, and loader skip passes a day that has none",
		human.Plural(days, "day"), human.Plural(late, "table"))
}
