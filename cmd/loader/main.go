// Command loader loads each day's Parquet or CSV into PostgreSQL.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"

	"warehouse-loader/internal/fault"
)

// The exit statuses.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 3
)

// exitError ends a command that has already said what went wrong.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// urlPassword finds the password in an address that was given in the wrong place, and is quoted back.
var urlPassword = regexp.MustCompile(`(://[^:/\s]*):\S*@`)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	defer a.close()
	called := false
	root := &cobra.Command{
		Use:   "loader",
		Short: "Load each day's Parquet or CSV into PostgreSQL, so that any load can be repeated, killed or retried",
		Example: `  loader demo
  loader init orders-2026-09-06.csv --table orders --partition-by sold_on --apply
  loader reload --table orders --day 2026-09-06 --file orders.parquet`,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			called = err == nil
			return err
		},
	}
	cobra.EnableCommandSorting = false
	a.addFlags(root)
	root.AddCommand(
		demoCommand(a),
		initCommand(a),
		checkCommand(a),
		reloadCommand(a),
		rollbackCommand(a),
		skipCommand(a),
		statusCommand(a),
		runsCommand(a),
		runCommand(a),
		serveCommand(a),
		resendCommand(a),
		versionCommand(a),
	)
	a.addCompletions(root)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !called {
		err = fault.Usagef("%s\nSee %s --help.", urlPassword.ReplaceAllString(err.Error(), "$1:xxxxx@"), cmd.CommandPath())
	}
	if _, said := errors.AsType[exitError](err); err != nil && !said {
		a.complain("", err)
	}
	return exitStatus(err)
}

func exitStatus(err error) int {
	status, said := errors.AsType[exitError](err)
	switch {
	case err == nil:
		return 0
	case said:
		return int(status)
	case fault.IsUsage(err):
		return exitUsage
	case fault.IsRefusal(err):
		return exitRefused
	}
	return exitFailed
}
