// Package journal keeps failed runs in a local file while the database is down, and logs them when it is back.
package journal

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/outbox"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
)

// Journal is one database's part of a file that may serve several.
type Journal struct {
	file     file
	database string
	pool     *pgxpool.Pool
	outbox   *outbox.Outbox
	log      zerolog.Logger
}

// entry is a line. One without runs adds Delivered to the earlier line with its ID.
type entry struct {
	ID        string          `json:"id"`
	Database  string          `json:"database"`
	Runs      []runlog.Run    `json:"runs,omitempty"`
	Message   *outbox.Message `json:"message,omitempty"`
	Delivered []string        `json:"delivered,omitempty"`
}

// New returns the journal at path for the pool's database. It touches neither yet.
func New(path string, pool *pgxpool.Pool, box *outbox.Outbox, log zerolog.Logger) *Journal {
	conn := pool.Config().ConnConfig
	return &Journal{file(path), fmt.Sprintf("%s:%d/%s", conn.Host, conn.Port, conn.Database), pool, box, log}
}

// Record keeps one job's runs, whose end the run log lacks, and announces them directly.
func (j *Journal) Record(ctx context.Context, runs []runlog.Run) {
	// A job that was interrupted before it began is no run.
	if runs[0].ID == 0 && ctx.Err() != nil {
		return
	}
	id := rand.Text()
	message := j.outbox.Unlogged(runs, id)
	err := j.add(entry{ID: id, Runs: runs, Message: message})
	if delivered := j.outbox.Direct(ctx, message); err == nil && len(delivered) > 0 {
		err = j.add(entry{ID: id, Delivered: delivered})
	}
	if err != nil {
		j.log.Error().Err(err).Msg("the journal cannot be written, so the run log may never have this failure: set journal: to a file that can")
		return
	}
	j.log.Warn().Str("table", runs[0].Table).Stringer("day", runs[0].Day).Str("journal", string(j.file)).
		Msg("the failed run will reach the run log when the database is back")
}

func (j *Journal) add(e entry) error {
	e.Database = j.database
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return j.file.add(line)
}

// Replay moves the entries to the run log, which must be migrated. What it cannot move stays for the next call.
func (j *Journal) Replay(ctx context.Context) {
	entries, err := j.read()
	done := map[string]bool{}
	for _, e := range entries {
		if replayErr := j.replay(ctx, e); replayErr != nil {
			err = replayErr
			continue
		}
		done[e.ID] = true
	}
	if len(done) > 0 {
		j.log.Info().Int("entries", len(done)).Msg("the run log has caught up with the journal")
		err = errors.Join(err, j.file.keepOnly(func(line []byte) bool {
			var e entry
			return json.Unmarshal(line, &e) == nil && !done[e.ID]
		}))
	}
	if err != nil && ctx.Err() == nil && !db.Disconnected(err) {
		j.log.Warn().Err(err).Str("journal", string(j.file)).Msg("the journal is left for later")
	}
}

// read passes over torn lines: their writers never got to announce them.
func (j *Journal) read() ([]*entry, error) {
	lines, err := j.file.lines()
	var entries []*entry
	byID := map[string]*entry{}
	for _, line := range lines {
		e := &entry{}
		switch {
		case json.Unmarshal(line, e) != nil || e.Database != j.database:
		case byID[e.ID] != nil:
			byID[e.ID].Delivered = e.Delivered
		default:
			entries, byID[e.ID] = append(entries, e), e
		}
	}
	return entries, err
}

func (j *Journal) replay(ctx context.Context, e *entry) error {
	if len(e.Runs) == 0 || e.Message == nil {
		return nil
	}
	for i, run := range e.Runs {
		// Without the database, a table had only the name that the config gives it.
		if id, err := table.Find(ctx, j.pool, run.Table); err == nil {
			e.Runs[i].Table = id.Label
		} else if !fault.IsUsage(err) {
			return err
		}
	}
	return pgx.BeginFunc(ctx, j.pool, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, "insert into loader.journal_entries (entry_id) values ($1) on conflict do nothing", e.ID)
		if err != nil || tag.RowsAffected() == 0 {
			return err
		}
		ended := make([]bool, len(e.Runs))
		for i := range e.Runs {
			if ended[i], err = logRun(ctx, tx, &e.Runs[i]); err != nil {
				return err
			}
		}
		if !slices.Contains(ended, true) {
			return nil
		}
		e.Message.Table, e.Message.RunID = e.Runs[0].Table, e.Runs[0].ID
		for i := range e.Message.Group {
			e.Message.Group[i].Table, e.Message.Group[i].RunID = e.Runs[i].Table, e.Runs[i].ID
		}
		return j.outbox.Enqueue(ctx, tx, e.Delivered, e.Message)
	})
}

// logRun reports false for a run that the log has seen end: it did commit, or was found dead and announced.
func logRun(ctx context.Context, tx pgx.Tx, run *runlog.Run) (bool, error) {
	var status runlog.Status
	err := tx.QueryRow(ctx, "select status from loader.runs where run_id = $1 and started_at = $2 for update", run.ID, run.StartedAt).Scan(&status)
	if errors.Is(err, pgx.ErrNoRows) {
		status, err = runlog.Running, tx.QueryRow(ctx, `insert into loader.runs (table_name, day, status, mode, trigger, started_at)
			values ($1, $2, 'running', $3, $4, $5) returning run_id`, run.Table, run.Day, run.Mode, run.Trigger, run.StartedAt).Scan(&run.ID)
	}
	if err != nil || status != runlog.Running {
		return false, err
	}
	batch := &pgx.Batch{}
	batch.Queue("insert into loader.tables (table_name, timezone) values ($1, 'UTC') on conflict do nothing", run.Table)
	runlog.Finish(batch, *run, nil, nil)
	return true, tx.SendBatch(ctx, batch).Close()
}
