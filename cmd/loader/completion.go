package main

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"
)

// addCompletions completes the flags that several commands have.
func (a *app) addCompletions(root *cobra.Command) {
	days := cobra.FixedCompletions([]string{"yesterday", "today"}, cobra.ShellCompDirectiveNoFileComp)
	for _, cmd := range root.Commands() {
		for flag, complete := range map[string]cobra.CompletionFunc{"table": a.completeTables, "day": days, "from": days, "to": days} {
			_ = cmd.RegisterFlagCompletionFunc(flag, complete) // It fails for a command without the flag.
		}
	}
}

// completeTables offers the config's tables or, if it has none, those of the database.
func (a *app) completeTables(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
	defer cancel()
	if cmd.Name() == "demo" {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	l, err := a.open(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	for _, t := range l.Config.Tables {
		names = append(names, t.Name)
	}
	if names == nil || cmd.Name() == "init" {
		rows, _ := l.Pool.Query(ctx, `select c.oid::regclass::text from pg_class c join pg_namespace n on n.oid = relnamespace
			where relkind in ('r', 'p') and not relispartition and nspname !~ '^(pg_.*|information_schema|loader(_stage|_queue)?)$'`)
		names, _ = pgx.CollectRows(rows, pgx.RowTo[string])
	}
	return slices.Sorted(slices.Values(names)), cobra.ShellCompDirectiveNoFileComp
}
