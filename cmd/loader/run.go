package main

import (
	"time"

	"github.com/spf13/cobra"

	"warehouse-loader/loader"
)

func runCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Make one pass over all that is due, for cron, Kubernetes or Airflow",
		Long: `Load every day that is owed through yesterday, and those within the lookback whose files have changed.
Then send the notifications that are waiting. Files that have not arrived are no failure.`,
		Example: "  loader run --config /etc/loader.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			defer a.showProgress()()
			var ends tally
			complain := func(about string, err error) {
				if isTerminal(a.stderr) {
					a.complain(about, err)
				} else {
					// Logs are collected and passed around, so they get no cell values.
					l.Log.Error().Msg(about + err.Error())
				}
			}
			err = a.scheduler.Pass(cmd.Context(), time.Now(), func(job loader.Job, results []loader.Result, err error) {
				ends.add(results, err)
				if a.printResults(results, asJSON); err != nil {
					complain(about(job, results), err)
				}
			})
			if err != nil {
				complain("", err)
				ends.exits = append(ends.exits, exitStatus(err))
			}
			if err == nil || ends.jobs > 0 {
				l.Log.Info().Msg(ends.summary(ends.jobs))
			}
			return ends.exit()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each table and day that has had a run")
	return cmd
}
