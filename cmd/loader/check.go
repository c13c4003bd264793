package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"warehouse-loader/internal/check"
	"warehouse-loader/internal/human"
)

func checkCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Test the config, connection, privileges, tables, sources and destinations",
		Long: `Check says which mode each table will get and why, and gives the fix for each problem.
It changes nothing and sends no notification. Files that have not arrived are a note, not a problem.`,
		Example: `  loader check
  loader check --config /etc/loader/loader.yaml --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			findings := check.Run(cmd.Context(), l.Pool, l.Config)
			if !asJSON {
				a.printFindings(findings)
			} else if err := printJSON(a, findings...); err != nil {
				return err
			}
			if problems := slices.DeleteFunc(findings, func(f check.Finding) bool { return f.Level != check.Problem }); len(problems) > 0 {
				return fmt.Errorf("found %s", human.Plural(len(problems), "problem"))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each finding")
	return cmd
}

func (a *app) printFindings(findings []check.Finding) {
	const margin = "\n           "
	for i, f := range findings {
		if i == 0 || f.Subject != findings[i-1].Subject {
			a.printf("%s\n", human.Printable(f.Subject))
		}
		level, text := f.Level, strings.ReplaceAll(strings.TrimSpace(f.Message), "\n\t", "\n")
		if level == check.Problem {
			level = "PROBLEM"
		}
		if f.Fix != "" {
			text += "\nfix: " + strings.ReplaceAll(f.Fix, "\n", "\n     ")
		}
		a.printf("  %-9s%s\n", level, strings.ReplaceAll(human.Printable(text), "\n", margin))
	}
}
