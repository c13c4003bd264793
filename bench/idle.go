package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
)

const (
	// idleCase is the service with nothing to do. It has no peers, and so a table of its own.
	idleCase     = "idle"
	idleLookback = 7
	idleFor      = 20 * time.Second
)

// measureIdle times passes that find every day loaded, and weighs a service that makes one every few seconds.
func (b *bench) measureIdle(ctx context.Context, table io.Writer) error {
	database, folder := b.database(idleCase, b.server.Host), filepath.Join(b.folder, idleCase)
	if err := errors.Join(b.create(ctx, idleCase, ""), b.buildIdle(ctx, database, folder)); err != nil {
		return err
	}
	config := filepath.Join(folder, "loader.yaml")
	pass := quote(b.options.loader) + " run --config " + quote(config)
	if _, _, err := b.shell(ctx, pass, database); err != nil {
		return err
	}
	var passes entry
	for range b.options.repeats {
		started := time.Now()
		if _, _, err := b.shell(ctx, pass, database); err != nil {
			return err
		}
		passes.times = append(passes.times, time.Since(started))
	}
	residentKB, err := b.weighService(ctx, database, config)
	if err != nil {
		return err
	}
	var runs int
	err = connected(ctx, database, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "select count(*) from loader.runs").Scan(&runs)
	})
	if want := b.options.tables * (idleLookback + 1); err != nil || runs != want {
		return errors.Join(err, fmt.Errorf("idle: the run log has %d runs, and should have %d", runs, want))
	}
	fmt.Fprintf(table, "\n| case | tables | lookback | seconds for `loader run` | MB resident in `loader serve` |\n| --- | --- | --- | --- | --- |\n")
	fmt.Fprintf(table, "| %s | %d | %d | %.3f | %d |\n", idleCase, b.options.tables, idleLookback, passes.median(), residentKB>>10)
	return nil
}

// buildIdle makes the tables, a file for each day that is watched, and the config.
func (b *bench) buildIdle(ctx context.Context, database, folder string) error {
	var ddl strings.Builder
	files := map[string]string{"loader.yaml": "tables:\n"}
	yesterday := day.Of(time.Now().UTC()) - 1
	for i := range b.options.tables {
		fmt.Fprintf(&ddl, "create table t%d (day date, id int, primary key (day, id)) partition by range (day);", i)
		files["loader.yaml"] += fmt.Sprintf("  - {name: t%d, source: 't%[1]d/{date}/', lookback: %d, settle: 0s, schedule: '@every 5s'}\n", i, idleLookback)
		for d := yesterday - idleLookback; d <= yesterday; d++ {
			files[fmt.Sprintf("t%d/%s/part.csv", i, d)] = "id\n1\n"
		}
	}
	for name, content := range files {
		path := filepath.Join(folder, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			return err
		}
	}
	return connected(ctx, database, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, ddl.String())
		return err
	})
}

func (b *bench) weighService(ctx context.Context, database, config string) (residentKB int, err error) {
	service := exec.CommandContext(ctx, b.options.loader, "serve", "--listen", "127.0.0.1:0", "--config", config)
	service.Env = append(b.environment(), "DATABASE_URL="+database)
	var said strings.Builder
	service.Stderr = &said
	if err := service.Start(); err != nil {
		return 0, err
	}
	_ = db.Pause(ctx, idleFor) // If ctx has ended, so has the service.
	resident, err := exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(service.Process.Pid)).Output()
	if err := errors.Join(err, service.Process.Signal(os.Interrupt), service.Wait()); err != nil {
		return 0, fmt.Errorf("idle: %w\n%s", err, said.String())
	}
	return strconv.Atoi(strings.TrimSpace(string(resident)))
}
