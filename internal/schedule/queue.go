package schedule

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
	"github.com/rs/zerolog"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/loader"
)

const (
	queueSchema = "loader_queue"
	// Backfills have a queue of their own, with fewer workers than there are slots.
	dueQueue, backfillQueue = "due", "backfill"
	// lockClass is that of the advisory locks here: 0 for the migration, and a number for each replica.
	lockClass = 1819238757
)

// task is a job's arguments: days of a unit, to be loaded one after another.
type task struct {
	Unit string    `json:"unit"`
	Days []day.Day `json:"days"`
	// Line is the same for two tasks of which only one may be in the queue.
	Line string `json:"line" river:"unique"`
	// Backfill loads the days whether they are due or not.
	Backfill bool `json:"backfill,omitempty" river:"unique"`
	Force    bool `json:"force,omitempty" river:"unique"`
}

// Kind differs from unit to unit, so that a replica fetches only what its config has.
func (t task) Kind() string { return "load_" + hash(t.Unit) }

var unfinished = []rivertype.JobState{
	rivertype.JobStateAvailable, rivertype.JobStatePending, rivertype.JobStateRetryable, rivertype.JobStateRunning, rivertype.JobStateScheduled,
}

func (t task) insertion(queue string, priority int) river.InsertManyParams {
	const attempts = 6
	return river.InsertManyParams{Args: t, InsertOpts: &river.InsertOpts{
		Queue: queue, Priority: priority, MaxAttempts: attempts, UniqueOpts: river.UniqueOpts{ByArgs: true, ByState: unfinished},
	}}
}

// queueLogger is rationed, because in an outage River complains several times a second.
func (s *Scheduler) queueLogger() *slog.Logger {
	log := s.Log.Level(max(s.Log.GetLevel(), zerolog.WarnLevel)).Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute})
	return slog.New(zerolog.NewSlogHandler(log))
}

// River reshapes its table of migrations as it writes to it, so a subscriber needs one that takes both shapes.
const subscribersMigrations = `drop table ` + queueSchema + `.river_migration;
create table ` + queueSchema + `.river_migration (id bigint, line text, version bigint, created_at timestamptz);`

// migrateQueue brings the run log and River's tables up to date. Any number of processes may call it at once.
func (s *Scheduler) migrateQueue(ctx context.Context) error {
	if err := s.Migrate(ctx); err != nil {
		return err
	}
	migrator, err := rivermigrate.New(riverpgxv5.New(s.Pool), &rivermigrate.Config{Schema: queueSchema, Logger: s.queueLogger()})
	if err != nil {
		return err
	}
	err = pgx.BeginFunc(ctx, s.Pool, func(turn pgx.Tx) error {
		if _, err := turn.Exec(ctx, "select pg_advisory_xact_lock($1, 0)", lockClass); err != nil {
			return err
		}
		pending, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, &rivermigrate.MigrateOpts{DryRun: true})
		if err != nil || len(pending.Versions) == 0 {
			return err
		}
		// CREATE SCHEMA IF NOT EXISTS needs CREATE on the database even when the schema exists.
		ddl := []string{"do $$ begin if to_regnamespace('" + queueSchema + "') is null then create schema " + queueSchema + "; end if; end $$;"}
		for _, version := range pending.Versions {
			ddl = append(ddl, version.SQL)
		}
		if !s.Config.SubscribersReady {
			if err := runlog.RefuseIfPublished(ctx, turn, queueSchema, strings.Join(append(ddl, subscribersMigrations), "\n")); err != nil {
				return err
			}
		}
		if _, err := s.Pool.Exec(ctx, ddl[0]); err != nil {
			return err
		}
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		return err
	})
	if err != nil && !fault.IsUsage(err) {
		return fmt.Errorf("set up the schema %s: %w", queueSchema, err)
	}
	return err
}

// Enqueue leaves jobs, in the order of their days, to the replicas of the service,
// which load them as their own config says. It returns how many were not queued already.
func (s *Scheduler) Enqueue(ctx context.Context, jobs []loader.Job) (queued int, err error) {
	var units []unit
	days := map[string][]day.Day{}
	for _, job := range jobs {
		u := unit(job.Targets)
		if !slices.ContainsFunc(s.Config.Tables, func(t config.Table) bool { return t.Name == u[0].Name }) {
			return 0, fault.Usagef("--queue needs %s in the config", u)
		}
		if days[u.String()] == nil {
			units = append(units, u)
		}
		days[u.String()] = append(days[u.String()], job.Day)
	}
	var insertions []river.InsertManyParams
	for _, u := range units {
		for _, line := range u.lines(days[u.String()]) {
			t := task{Unit: u.String(), Days: line, Line: hash(line), Backfill: true, Force: jobs[0].Force}
			insertions = append(insertions, t.insertion(backfillQueue, 1))
		}
	}
	if len(insertions) == 0 {
		return 0, nil
	}
	if err := s.migrateQueue(ctx); err != nil {
		return 0, err
	}
	client, err := river.NewClient(riverpgxv5.New(s.Pool), &river.Config{Schema: queueSchema, Logger: s.queueLogger()})
	if err != nil {
		return 0, err
	}
	inserted, err := client.InsertMany(ctx, insertions)
	for i, result := range inserted {
		if !result.UniqueSkippedAsDuplicate {
			queued += len(insertions[i].Args.(task).Days)
		}
	}
	return queued, err
}
