package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/loader"
)

// overrides are the flags that stand in for a table's settings.
type overrides struct {
	timezone, dayColumn string
	mode, orderBy       string
	key                 []string
}

// addDayFlags adds those that say where a day lies in the table.
func (o *overrides) addDayFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.timezone, "timezone", "", "`zone` of the day, and of times written without one (default: the table's, else UTC)")
	cmd.Flags().StringVar(&o.dayColumn, "day-column", "", "`column` that holds the day, if the table is not partitioned by it")
}

func (o *overrides) addRowFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.mode, "mode", "", "swap, patch or upsert (default: the table's, else swap)")
	cmd.Flags().StringSliceVar(&o.key, "key", nil, "`columns` that identify a row (default: a primary or unique key)")
	cmd.Flags().StringVar(&o.orderBy, "order-by", "", "`column` whose greatest value wins among rows with one key")
	_ = cmd.RegisterFlagCompletionFunc("mode", cobra.FixedCompletions([]string{"swap", "patch", "upsert"}, cobra.ShellCompDirectiveNoFileComp))
}

// apply changes every target, or for the flags that name columns the one that is named.
func (o *overrides) apply(jobs [][]loader.Target, named *loader.Target) (err error) {
	for _, targets := range jobs {
		for i := range targets {
			if o.mode != "" {
				if targets[i].Mode, err = config.ParseMode(o.mode); err != nil {
					return fault.Usagef("--mode: %v", err)
				}
			}
			if o.timezone != "" {
				if targets[i].Zone, err = config.ParseZone(o.timezone); err != nil {
					return fault.Usagef("--timezone: %v", err)
				}
			}
		}
	}
	if o.key == nil && o.orderBy == "" && o.dayColumn == "" {
		return nil
	}
	if named == nil {
		return fault.Usagef("--key, --order-by and --day-column need exactly one table: give --table")
	}
	if o.key != nil {
		named.Key = o.key
	}
	named.OrderBy, named.DayColumn = cmp.Or(o.orderBy, named.OrderBy), cmp.Or(o.dayColumn, named.DayColumn)
	return nil
}
