package main

import (
	"context"
	"slices"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/loader"
)

// outOfReach reports whether retention would drop all that the job loads.
func outOfReach(job loader.Job) bool {
	return !slices.ContainsFunc(job.Targets, func(t loader.Target) bool { return !loader.OutOfReach(t.Table, job.Day, time.Now()) })
}

// withinReach leaves out, with a word, the first of a table's jobs if they are out of reach. It fails if all are.
func withinReach(l *loader.Loader, jobs []loader.Job) ([]loader.Job, error) {
	target := jobs[0].Targets[0]
	left := slices.DeleteFunc(slices.Clone(jobs), outOfReach)
	if len(left) == 0 {
		return nil, fault.Usagef("%s is older than %s retains (%dd), and would be dropped again: raise retain, or load it all the same with --force",
			jobs[len(jobs)-1].Day, target.Name, target.RetainDays)
	}
	if len(left) < len(jobs) {
		l.Log.Warn().Str("table", target.Name).Msgf("the days before %s are left out, because they are older than retain (%dd)", left[0].Day, target.RetainDays)
	}
	return left, nil
}

// retain applies retention to the tables of a reload, except where --force has just loaded what it would drop.
func (a *app) retain(ctx context.Context, selected [][]loader.Target, jobs []loader.Job, f reloadFlags) error {
	var ends tally
	for _, targets := range selected {
		// The config decides what is dropped, whatever the flags have said of zone and columns.
		at := slices.IndexFunc(a.loader.Config.Tables, func(t config.Table) bool {
			return t.RetainDays > 0 && slices.ContainsFunc(targets, func(target loader.Target) bool { return target.Name == t.Name })
		})
		forced := slices.ContainsFunc(jobs, func(job loader.Job) bool { return job.Targets[0].Name == targets[0].Name && outOfReach(job) })
		if at < 0 || forced || ctx.Err() != nil {
			continue
		}
		settings := a.loader.Config.Tables[at]
		results, err := a.loader.Retain(ctx, settings, time.Now(), f.dryRun)
		a.printRetention(results, f.json)
		if ends.add(results, err); err != nil {
			a.complain("retention of "+settings.Name+": ", err)
		}
	}
	return ends.exit()
}

func (a *app) printRetention(results []loader.Result, asJSON bool) {
	for _, r := range results {
		switch {
		case asJSON:
			_ = printJSON(a, r)
		case r.Error != nil:
			a.loader.Log.Warn().Str("table", r.Table).Stringer("day", r.Day).Msg("retention: " + *r.Error)
		case r.Report != nil:
			a.printf("%s %s would be dropped by retention (dry run: nothing was changed)\n  mode: %s, because %s\n  rows: %d deleted\n",
				r.Table, r.Day, r.Mode, r.Why, r.Deleted)
		default:
			a.printf("%s %s dropped by retention (%s, run %d): %d deleted\n", r.Table, r.Day, r.Mode, r.ID, r.Deleted)
		}
	}
}
