package schedule

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
	"warehouse-loader/loader"
)

// Witness has a person's job note what the sources hold that it overrules, with --file or by a
// rollback. A pass then loads them only once their bytes differ, whatever their times say.
//
// An object store is left alone: its times are those of real writes, and reading it costs a download.
func (s *Scheduler) Witness(job loader.Job) loader.Job {
	var overruled []config.Table
	for _, target := range job.Targets {
		at := slices.IndexFunc(s.Config.Tables, func(t config.Table) bool { return t.Name == target.Name })
		if at >= 0 && (target.Location != "" || job.Trigger == loader.Rollback) && source.HasDate(target.Source) && source.IsLocal(target.Source) {
			overruled = append(overruled, s.Config.Tables[at])
		}
	}
	if len(overruled) == 0 {
		return job
	}
	seen := map[string]sighting{}
	job.Admit = func(ctx context.Context, session db.Querier) error {
		for _, t := range overruled {
			id, err := table.Find(ctx, session, t.Name)
			if err != nil {
				return err
			}
			l, outcome := &look{owed: &owed{Table: t, Label: id.Label}, record: record{Day: job.Day}}, taken
			if !l.list(ctx) || !l.read(ctx, true) {
				continue
			}
			if job.Trigger == loader.Rollback {
				if outcome, err = l.afterRollback(ctx, session); err != nil {
					return err
				}
			}
			seen[id.Label] = l.sight(outcome)
		}
		return nil
	}
	job.Ended = func(ctx context.Context, tx pgx.Tx, runs []runlog.Run) error {
		for _, run := range runs {
			sighted, found := seen[run.Table]
			if !found || !run.Status.Succeeded() {
				continue
			}
			sighted.RunID = run.ID
			if err := sighted.commit(ctx, tx, run.Table, run.Day); err != nil {
				return err
			}
		}
		return nil
	}
	return job
}
