package loader

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
)

// RunAll carries out jobs side by side, and goes on past those that fail. Upserts into
// one table keep the order given. It calls report for each job, one call at a time.
func (l *Loader) RunAll(ctx context.Context, jobs []Job, report func(Job, []Result, error)) {
	var lines [][]Job
	lineOf := map[string]int{}
	for _, job := range jobs {
		at, waits := lineOf[job.Targets[0].Name]
		if !waits {
			at, lines = len(lines), append(lines, nil)
		}
		if lines[at] = append(lines[at], job); job.InOrder() {
			lineOf[job.Targets[0].Name] = at
		}
	}
	var reporting sync.Mutex
	var group errgroup.Group
	group.SetLimit(l.Parallelism())
	for _, line := range lines {
		group.Go(func() error {
			for _, job := range line {
				if ctx.Err() != nil {
					break
				}
				results, err := l.Run(ctx, job)
				reporting.Lock()
				report(job, results, err)
				reporting.Unlock()
			}
			return nil
		})
	}
	_ = group.Wait()
}

// InOrder reports whether the days of the job's tables should load one after another.
func (j Job) InOrder() bool {
	return slices.ContainsFunc(j.Targets, func(t Target) bool { return t.Mode == config.Upsert })
}

// Unsettled returns those of the jobs, which all have the same targets, whose day some table has neither loaded nor skipped.
func (l *Loader) Unsettled(ctx context.Context, jobs []Job) ([]Job, error) {
	if pending, err := runlog.Pending(ctx, l.Pool); err != nil || pending != "" && jobs[0].DryRun {
		return jobs, err
	}
	if err := l.Migrate(ctx); err != nil {
		return nil, err
	}
	settled := map[day.Day]int{}
	for _, target := range jobs[0].Targets {
		id, err := table.Find(ctx, l.Pool, target.Name)
		if err != nil {
			return nil, err
		}
		days, err := runlog.Settled(ctx, l.Pool, id.Label, jobs[0].Day, jobs[len(jobs)-1].Day)
		if err != nil {
			return nil, err
		}
		for d := range days {
			settled[d]++
		}
	}
	return slices.DeleteFunc(jobs, func(job Job) bool { return settled[job.Day] == len(job.Targets) }), nil
}
