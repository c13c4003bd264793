package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/doctest"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/web"
)

// runLogCase has no peer: it times what people read, with half of -rows runs logged.
const runLogCase = "run-log"

//go:embed runlog.sql
var fillRunLog string

// reading is one thing that a person waits for.
type reading struct {
	name string
	read func() error
}

func (b *bench) measureRunLog(ctx context.Context, table io.Writer) error {
	const name, runsADay = "log", 1000
	if err := b.create(ctx, name, ""); err != nil {
		return err
	}
	address := b.database(name, b.server.Host)
	pool, err := db.Open(ctx, address)
	if err != nil {
		return err
	}
	defer pool.Close()
	settings, err := b.fillRunLog(ctx, pool, max(2, b.options.rows/2/runsADay))
	if err != nil {
		return err
	}
	handler, err := web.New(pool, settings)
	if err != nil {
		return err
	}
	site := httptest.NewServer(handler)
	defer site.Close()
	var readings []reading
	for _, path := range []string{"/", "/runs", "/runs/1", "/metrics"} {
		readings = append(readings, reading{"GET " + path, func() error { return get(site.URL + path) }})
	}
	for _, args := range []string{"status", "runs", "runs --table public.orders --status failed", "runs --day yesterday"} {
		readings = append(readings, reading{"loader " + args, func() error { return b.call(ctx, args, settings.Path, address) }})
	}
	queries, err := doctest.SQL("run-log.md", "Example queries")
	if err != nil {
		return err
	}
	// A BI tool has the server's own settings, not the loader's.
	return connected(ctx, address, func(conn *pgx.Conn) error {
		for _, query := range queries {
			question, _, _ := strings.Cut(strings.TrimPrefix(query, "-- "), "\n")
			readings = append(readings, reading{question, func() error { return conn.PgConn().Exec(ctx, query).Close() }})
		}
		var runs int
		if err := conn.QueryRow(ctx, "select count(*) from loader.runs").Scan(&runs); err != nil {
			return err
		}
		fmt.Fprintf(table, "\n| with %d runs of %d tables logged | ms | range |\n| --- | ---: | ---: |\n", runs, len(settings.Tables))
		return b.timeReadings(table, readings)
	})
}

// fillRunLog returns the config of the log's tables.
func (b *bench) fillRunLog(ctx context.Context, pool *pgxpool.Pool, days int) (*config.Config, error) {
	log.Printf("%s: logging %d days of runs", runLogCase, days)
	if err := runlog.Migrate(ctx, pool, pool, false); err != nil {
		return nil, err
	}
	for _, statements := range []string{strings.ReplaceAll(fillRunLog, "DAYS", strconv.Itoa(days)), "vacuum analyze"} {
		if _, err := pool.Exec(ctx, statements); err != nil {
			return nil, err
		}
	}
	var text []byte
	err := pool.QueryRow(ctx, `select E'tables:\n' || string_agg(format(E'- name: %s\n  source: "{date}.csv"\n', table_name), '') from loader.tables`).Scan(&text)
	path := filepath.Join(b.folder, "run-log.yaml")
	if err := errors.Join(err, os.WriteFile(path, text, 0o600)); err != nil {
		return nil, err
	}
	return config.Load(path)
}

func get(address string) error {
	response, err := http.Get(address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK || strings.Contains(string(body), "loader_database_up 0") {
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return err
}

func (b *bench) call(ctx context.Context, args, configPath, database string) error {
	cmd := exec.CommandContext(ctx, b.options.loader, append(strings.Fields(args), "--config", configPath)...)
	cmd.Env = append(b.environment(), "DATABASE_URL="+database)
	output, err := cmd.CombinedOutput()
	// The gaps are late, and status says so with its exit status.
	if err != nil && !strings.Contains(string(output), "WATERMARK") {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func (b *bench) timeReadings(table io.Writer, readings []reading) error {
	for _, r := range readings {
		var e entry
		for range b.options.repeats {
			began := time.Now()
			if err := r.read(); err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
			e.times = append(e.times, time.Since(began))
		}
		fmt.Fprintf(table, "| %s | %.0f | %d–%d |\n", r.name, e.median()*1000, slices.Min(e.times).Milliseconds(), slices.Max(e.times).Milliseconds())
	}
	return nil
}
