package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/human"
	"warehouse-loader/internal/sample"
)

// sampleFlags say how to read a sample, and what table to make of it.
type sampleFlags struct {
	sample.Request
	timezone string
	csv      config.CSV
}

func (f *sampleFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.PartitionBy, "partition-by", "", "`column` that holds the day; one that the file lacks is added")
	flags.StringSliceVar(&f.Key, "key", nil, "`columns` that identify a row within its day")
	flags.StringVar(&f.timezone, "timezone", "UTC", "`zone` of the day, and of times written without one")
	flags.StringVar(&f.csv.DateOrder, "date-order", "", "dmy or mdy, for dates such as 03/04/2026")
	flags.StringVar(&f.csv.Decimal, "decimal", "", "the decimal `mark`, for numbers such as 1,234")
	flags.StringVar(&f.csv.Delimiter, "delimiter", "", "the `character` between fields (default: found in the file)")
	flags.StringVar(&f.csv.Encoding, "encoding", "", "the text's `encoding`, such as windows-1252")
	flags.BoolVar(&f.csv.NoHeader, "no-header", false, "the first line is data")
}

func (f *sampleFlags) read(ctx context.Context, location string) (_ *sample.Sample, err error) {
	if f.Zone, err = config.ParseZone(f.timezone); err != nil {
		return nil, fault.Usagef("--timezone: %v", err)
	}
	// The config's own rules judge the options.
	trial := config.Table{Name: "t", Source: "t", Mode: config.Swap, Zone: time.UTC, CSV: f.csv}
	parsed, err := config.Parse("", []byte("tables:\n"+sample.Entry(trial)))
	if err != nil {
		_, mistake, _ := strings.Cut(err.Error(), ": ")
		return nil, fault.Usagef("--%s", strings.Replace(mistake, "date_order", "date-order", 1))
	}
	s, err := sample.Read(ctx, location, parsed.Tables[0].CSV)
	if err != nil && strings.Contains(err.Error(), " csv.") {
		err = fmt.Errorf("%w\nHere the csv options are flags: --encoding, --delimiter, --no-header", err)
	}
	return s, err
}

func initCommand(a *app) *cobra.Command {
	var f sampleFlags
	var apply bool
	cmd := &cobra.Command{
		Use:   "init FILE --table T --partition-by C",
		Short: "Work out a table and its config from a sample file",
		Long: `Init reads a sample, prints the DDL of a partitioned table for it, and adds the table to loader.yaml,
with the date in the path as {date}. For a table that exists, it writes only the config.`,
		Example: `  loader init exports/orders-2026-09-06.csv --table orders --partition-by sold_on --key order_no --apply
  loader init 's3://lake/events/dt=2026-09-06/*.parquet' --table events --partition-by dt > events.sql`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := sample.OpenConfig(config.Find(a.configPath))
			if err != nil {
				return err
			}
			s, err := f.read(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			l, err := a.openWith(cmd.Context(), file.Config)
			if err != nil {
				return err
			}
			setup := sample.Setup{Sample: s, Request: f.Request, Config: file, Loader: l, Apply: apply, DefaultZone: !cmd.Flags().Changed("timezone")}
			done, err := setup.Run(cmd.Context())
			if err == nil {
				a.printSetup(done)
			}
			return err
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&f.Table, "table", "", "the `table`, new or existing, with or without its schema")
	cmd.Flags().BoolVar(&apply, "apply", false, "create the table")
	_ = cmd.MarkFlagRequired("table")
	return cmd
}

// printSetup keeps standard output for the DDL, so that it can go to psql.
func (a *app) printSetup(done sample.Outcome) {
	say := func(format string, args ...any) {
		_, _ = fmt.Fprintln(a.stderr, human.Printable(fmt.Sprintf(format, args...)))
	}
	name, path := done.Settings.Name, config.Find(a.configPath)
	a.printf("%s", done.DDL)
	for _, note := range done.Notes {
		say("Note: %s.", note)
	}
	switch {
	case done.Created:
		say("Created the table %s.", name)
	case done.DDL == "":
		say("The table %s exists, and stays as it is.", name)
	default:
		say("The table is not created yet: run this DDL, or repeat the command with --apply.")
	}
	switch {
	case done.Updated != nil:
		say("Set %s for %s in %s.", strings.Join(done.Updated, ", "), name, path)
	case done.Written:
		say("Added %s to %s, with source %s.", name, path, done.Settings.Source)
	default:
		say("%s lists %s already, and stays as it is.", path, name)
	}
	var flags string
	if a.configPath != "" {
		flags = " --config " + human.ShellWord(a.configPath)
	}
	if a.database != "" {
		flags += ` --database "$URL"`
	}
	say("Next: loader reload --table %s --day %s%s", human.ShellWord(name), done.Day, flags)
}
