package main

import (
	"slices"

	"github.com/spf13/cobra"
)

func skipCommand(a *app) *cobra.Command {
	var dayText, table string
	cmd := &cobra.Command{
		Use:     "skip --day D",
		Short:   "Record that a day has no data on purpose, so that the watermark can pass it",
		Example: "  loader skip --table orders --day 2026-12-25",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			selected, _, err := selectTables(cmd.Context(), l, table)
			if err != nil {
				return err
			}
			var ends tally
			for _, target := range slices.Concat(selected...) {
				d, err := parseDay("--day", dayText, target.Zone)
				if err != nil {
					return err
				}
				label, err := l.Skip(cmd.Context(), target.Table, d)
				if ends.add(nil, err); err != nil {
					a.complain("", err)
					continue
				}
				a.printf("%s %s skipped\n", label, d)
			}
			return ends.exit()
		},
	}
	cmd.Flags().StringVar(&dayText, "day", "", "the `day`: YYYY-MM-DD, today or yesterday")
	cmd.Flags().StringVar(&table, "table", "", "the `table` (default: every configured table)")
	_ = cmd.MarkFlagRequired("day")
	return cmd
}
