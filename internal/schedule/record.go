package schedule

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/source"
)

// The outcomes of a sighting.
const (
	taken      = "taken"
	refused    = "refused"
	rolledBack = "rolled_back"
	failed     = "failed"
)

// sighting is a row of loader.sightings: what the source held when it was last dealt with.
type sighting struct {
	Location string
	// SeenAfter is the record's Basis at that time.
	SeenAfter string
	Listings  []string
	Content   string
	Written   time.Time
	Settings  string
	Outcome   string
	RunID     int64
	Failures  int
	RetryAt   time.Time
	// Resting is other content, which is waiting out settle.
	Resting      string
	RestingSince time.Time
	// Unreadable is the Written of other files, which could not be read.
	Unreadable time.Time
}

// record is all that the database knows of a table's day.
type record struct {
	Day day.Day
	// Basis changes with every load that succeeds, every rollback and every skip; it is empty before the first.
	Basis string
	// Settled is as in loader.day_states, or empty.
	Settled    string
	LastStatus string
	// ActedAt is when the latest of those began, and RolledBack says that it was a rollback.
	ActedAt    time.Time
	RolledBack bool
	// InputRun read the files that the day equals, at InputSource, where the table's pattern led if FromPattern.
	InputRun    int64
	InputSource string
	FromPattern bool
	Scheduled   bool
	Late        bool
	// Held says that the day is watched even if it is behind the lookback.
	Held bool
	sighting
}

const basisOfState = `concat_ws(' ', d.settled, d.live_run_id, d.input_run_id, extract(epoch from d.marked_at))`

// readRecords returns a record for each of the days, in their order.
func readRecords(ctx context.Context, q db.Querier, table string, days ...day.Day) ([]record, error) {
	rows, _ := q.Query(ctx, `
		select wanted.day, `+basisOfState+`, coalesce(d.settled, ''), coalesce(d.last_status, ''),
			coalesce(r.started_at, case when d.live_run_id is null then d.marked_at end, now()),
			coalesce(r.status = 'rolled_back', d.settled is null and d.marked_at is not null),
			coalesce(d.input_run_id, 0), coalesce(d.source, ''), coalesce(d.from_pattern and d.input_run_id is not null, false),
			coalesce(r.trigger = 'schedule', false), s.late_at is not null, coalesce(s.held, false),
			coalesce(s.location, ''), coalesce(s.basis, ''), s.listings, coalesce(s.content, ''), coalesce(s.written_at, 'epoch'),
			coalesce(s.settings, ''), coalesce(s.outcome, ''), coalesce(s.run_id, 0), coalesce(s.failures, 0),
			coalesce(s.retry_at, 'epoch'), coalesce(s.resting, ''), coalesce(s.resting_since, 'epoch'), coalesce(s.unreadable, 'epoch')
		from unnest($2::date[]) with ordinality wanted(day, position)
		left join loader.day_states d on d.table_name = $1 and d.day = wanted.day
		left join loader.sightings s on s.table_name = $1 and s.day = wanted.day
		left join loader.runs r on r.run_id = greatest(d.live_run_id, d.input_run_id)
		order by position`, table, days)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[record])
}

// save stores a sighting, unless was is given and another process has replaced it since.
// Without was it is the end of a run, which lets go of a held day unless it has failed.
func (s sighting) save(ctx context.Context, q db.Querier, table string, d day.Day, was *sighting) error {
	var wasBasis *string
	var wasRun int64
	if was != nil {
		wasBasis, wasRun = &was.SeenAfter, was.RunID
	}
	_, err := q.Exec(ctx, `
		insert into loader.sightings as s (table_name, day, location, basis, listings, content, written_at, settings,
			outcome, run_id, failures, retry_at, resting, resting_since, unreadable)
		values ($1, $2, $3, $4, coalesce($5::text[], '{}'), $6, $7, $8, $9, $10, $11, $12, $13, $14, $17)
		on conflict (table_name, day) do update set location = $3, basis = $4, listings = excluded.listings, content = $6, written_at = $7,
			settings = $8, outcome = $9, run_id = $10, failures = $11, retry_at = $12, resting = $13, resting_since = $14, unreadable = $17,
			held = s.held and ($15::text is not null or $9 = 'failed')
		where $15::text is null or s.basis = $15 and s.run_id = $16`,
		table, d, s.Location, s.SeenAfter, s.Listings, s.Content, orNull(s.Written), s.Settings,
		s.Outcome, s.RunID, s.Failures, orNull(s.RetryAt), s.Resting, orNull(s.RestingSince), wasBasis, wasRun, orNull(s.Unreadable))
	return err
}

// commit stores a sighting in the transaction that ends a run, with the basis that the run leaves.
func (s sighting) commit(ctx context.Context, tx pgx.Tx, table string, d day.Day) error {
	err := tx.QueryRow(ctx, "select "+basisOfState+" from loader.day_states d where table_name = $1 and day = $2", table, d).Scan(&s.SeenAfter)
	if err != nil {
		return err
	}
	return s.save(ctx, tx, table, d, nil)
}

func orNull(t time.Time) *time.Time {
	if t.Unix() <= 0 {
		return nil
	}
	return &t
}

func hash(parts ...any) string {
	encoded, err := json.Marshal(parts)
	if err != nil {
		panic(err) // Only plain values get here.
	}
	return fmt.Sprintf("%x", xxh3.Hash128(encoded).Bytes())
}

// listingOf is the same for as long as nobody writes to the files.
func listingOf(files []source.File) string {
	var parts []any
	for _, file := range files {
		parts = append(parts, []byte(file.Address), file.Version)
	}
	return hash(parts...)
}

// contentOf is the same for files that give a load the same input. It reads them.
func contentOf(ctx context.Context, files []source.File) (string, error) {
	var parts []any
	for _, file := range files {
		sum, err := file.Checksum(ctx)
		if err != nil {
			return "", err
		}
		parts = append(parts, sum, file.Folders)
	}
	return hash(parts...), nil
}

// newest is cut to what the database stores.
func newest(files []source.File) (written time.Time) {
	for _, file := range files {
		if file.Written.After(written) {
			written = file.Written
		}
	}
	return written.Truncate(time.Microsecond)
}

// settingsOf hashes the settings that bear on what becomes of an input. It names
// them one by one, so that a later version's new setting is no change of the config.
func settingsOf(t config.Table) string {
	return hash(t.Mode, t.Zone.String(), t.Group, t.Key, t.OrderBy, t.DayColumn, t.Optional, t.Touch, t.HashColumn, t.Strict, t.Columns,
		t.CSV.Delimiter, t.CSV.Encoding, t.CSV.DateOrder, t.CSV.Decimal, t.CSV.Nulls, t.CSV.NoHeader, t.CSV.Names,
		t.MinRatio, t.MaxRejects, t.Checks)
}
