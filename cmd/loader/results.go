package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/loader"
)

// runJobs carries out jobs and prints each one's results as it ends.
func (a *app) runJobs(ctx context.Context, jobs []loader.Job, asJSON bool) error {
	for i, job := range jobs {
		jobs[i] = a.scheduler.Witness(job)
	}
	defer a.showProgress()()
	if len(jobs) > 1 {
		// Each small day would cost several collections. The memory limit still holds.
		debug.SetGCPercent(400)
	}
	var ends tally
	a.loader.RunAll(ctx, jobs, func(job loader.Job, results []loader.Result, err error) {
		ends.add(results, err)
		a.printResults(results, asJSON)
		if err != nil {
			a.complain(about(job, results), err)
		}
	})
	if len(jobs) != 1 {
		_, _ = fmt.Fprintln(a.stderr, ends.summary(len(jobs)))
	}
	if ends.jobs < len(jobs) {
		return exitError(exitFailed)
	}
	return ends.exit()
}

func about(job loader.Job, results []loader.Result) string {
	switch {
	case len(results) == 0:
		return ""
	case len(results) > 1:
		return fmt.Sprintf("group %s %s %s: ", job.Targets[0].Group, job.Day, results[0].Status)
	}
	return fmt.Sprintf("%s %s %s: ", results[0].Table, job.Day, results[0].Status)
}

// tally sums up how jobs ended.
type tally struct {
	jobs     int
	statuses map[runlog.Status]int
	exits    []int
}

func (t *tally) add(results []loader.Result, err error) {
	if t.jobs++; t.statuses == nil {
		t.statuses = map[runlog.Status]int{}
	}
	for _, result := range results {
		t.statuses[result.Status]++
	}
	if err != nil {
		t.exits = append(t.exits, exitStatus(err))
		if len(results) == 0 {
			t.statuses[runlog.Failed]++
		}
	}
}

// exit gives the gravest status: a failure before a wrong call, and that before refused input.
func (t *tally) exit() error {
	if len(t.exits) == 0 {
		return nil
	}
	return exitError(slices.Min(t.exits))
}

func (t *tally) summary(jobs int) string {
	var parts []string
	for _, status := range []runlog.Status{runlog.Loaded, runlog.Unchanged, runlog.RolledBack, runlog.Refused, runlog.Failed} {
		if n := t.statuses[status]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, status))
		}
	}
	if t.jobs < jobs {
		parts = append(parts, fmt.Sprintf("%d not begun", jobs-t.jobs))
	}
	if len(parts) == 0 {
		return "nothing to do"
	}
	return strings.Join(parts, ", ")
}

func (a *app) printResults(results []loader.Result, asJSON bool) {
	for _, result := range results {
		if result.Warnings != nil {
			for warning := range strings.SplitSeq(*result.Warnings, "\n") {
				a.loader.Log.Warn().Str("table", result.Table).Stringer("day", result.Day).Msg(warning)
			}
		}
		switch {
		case asJSON:
			_ = printJSON(a, result)
		case result.Report != nil:
			a.printReport(result)
		case result.Status.Succeeded():
			a.printf("%s %s %s (%s, run %d, %s): %s\n", result.Table, result.Day, result.Status, result.Mode, result.ID,
				time.Duration(*result.DurationMS)*time.Millisecond, describeCounts(result.Counts))
		}
	}
}

func describeCounts(c runlog.Counts) string {
	return fmt.Sprintf("%d read, %d inserted, %d updated, %d unchanged, %d deleted, %d duplicates, %d rejected",
		c.RowsRead, c.Inserted, c.Updated, c.Unchanged, c.Deleted, c.Duplicates, c.Rejected)
}

func (a *app) printReport(r loader.Result) {
	a.printf("%s %s would be %s (dry run: nothing was changed)\n", r.Table, r.Day, r.Status)
	a.printf("  mode: %s, because %s\n  key:  %s\n  rows: %s\n", r.Mode, r.Why, cmp.Or(strings.Join(r.Key, ", "), "none"), describeCounts(r.Counts))
	for _, column := range slices.Sorted(maps.Keys(r.Columns)) {
		a.printf("  column %s changes in %d of them\n", column, r.Columns[column])
	}
	for _, example := range r.Examples {
		var parts []string
		for _, column := range slices.Sorted(maps.Keys(example.Key)) {
			parts = append(parts, column+"="+shown(example.Key[column]))
		}
		a.printf("  %s %s\n", example.Change, strings.Join(parts, " "))
		for _, column := range slices.Sorted(maps.Keys(example.New)) {
			a.printf("    %s: %s -> %s\n", column, shown(example.Old[column]), shown(example.New[column]))
		}
	}
	for _, guard := range r.Guards {
		headline, _, _ := strings.Cut(guard, "\n")
		a.printf("  refused: %s\n", headline)
	}
}

func shown(value *string) string {
	if value == nil {
		return "NULL"
	}
	return fault.Quote(*value)
}
