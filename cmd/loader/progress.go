package main

import (
	"os"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/progress"
	"warehouse-loader/loader"
)

// showProgress draws a bar for each running load on a terminal, and none in a pipe.
// What the command prints goes above the bars, until the returned function is called.
func (a *app) showProgress() (stop func()) {
	stdout, outIsFile := a.stdout.(*os.File)
	stderr, errIsFile := a.stderr.(*os.File)
	if !outIsFile || !errIsFile || !isTerminal(stderr) || os.Getenv("TERM") == "dumb" {
		return func() {}
	}
	board, log := progress.Start(stderr), a.loader.Log
	a.stdout, a.stderr = board.Above(stdout), board.Above(stderr)
	a.loader.Log = a.logger()
	a.loader.Watch = func(table string, d day.Day) loader.Progress { return board.Add(table + " " + d.String()) }
	return func() {
		board.Stop()
		a.stdout, a.stderr, a.loader.Log, a.loader.Watch = stdout, stderr, log, nil
	}
}
