package main

import (
	"github.com/spf13/cobra"

	"warehouse-loader/loader"
)

func rollbackCommand(a *app) *cobra.Command {
	var o overrides
	var dayText, table string
	var force, dryRun, asJSON bool
	cmd := &cobra.Command{
		Use:     "rollback --day D",
		Short:   "Bring back a day's previous version; a second rollback undoes the first",
		Example: "  loader rollback --table orders --day 2026-09-06",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			selected, named, err := selectTables(cmd.Context(), l, table)
			if err != nil {
				return err
			}
			if err := o.apply(selected, named); err != nil {
				return err
			}
			var jobs []loader.Job
			for _, targets := range selected {
				d, err := parseDay("--day", dayText, targets[0].Zone)
				if err != nil {
					return err
				}
				jobs = append(jobs, loader.Job{Day: d, Targets: targets, Trigger: loader.Rollback, Force: force, DryRun: dryRun})
			}
			return a.runJobs(cmd.Context(), jobs, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&dayText, "day", "", "the `day`: YYYY-MM-DD, today or yesterday")
	flags.StringVar(&table, "table", "", "the `table` (default: every configured table)")
	flags.BoolVar(&force, "force", false, "go on although rows have been written since the load")
	flags.BoolVar(&dryRun, "dry-run", false, "show what would happen, and change nothing")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object for each table")
	o.addDayFlags(cmd)
	_ = cmd.MarkFlagRequired("day")
	return cmd
}
