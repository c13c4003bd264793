package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/localpg"
)

// bench holds what all jobs share.
type bench struct {
	options options
	// folder takes the scripts, and is where they run.
	folder  string
	private *localpg.Server
	server  *url.URL
	// prefix begins the name of each database that the benchmark makes.
	prefix    string
	databases map[string]bool
	store     objectStore
	path      string
	gnuTime   string
}

func (b *bench) open(ctx context.Context) (err error) {
	b.prefix, b.databases = "bench_"+strings.ToLower(rand.Text()[:8])+"_", map[string]bool{}
	if b.folder, err = os.MkdirTemp("", "loader-bench-"); err != nil {
		return err
	}
	if b.options.cache, err = filepath.Abs(b.options.cache); err != nil {
		return err
	}
	if b.store, err = startObjectStore(); err != nil {
		return err
	}
	for _, program := range []string{"time", "gtime"} {
		if exec.CommandContext(ctx, program, "-f", "%M", "true").Run() == nil {
			b.gnuTime = program
		}
	}
	if b.gnuTime == "" {
		log.Print("GNU time is not installed, so memory is not measured")
	}
	if err := b.findLoader(ctx); err != nil {
		return err
	}
	return b.findServer(ctx)
}

func (b *bench) findLoader(ctx context.Context) (err error) {
	if b.options.loader != "" {
		b.options.loader, err = filepath.Abs(b.options.loader)
		return err
	}
	b.options.loader = filepath.Join(b.folder, "loader")
	build := exec.CommandContext(ctx, "go", "build", "-o", b.options.loader, "warehouse-loader/cmd/loader")
	build.Stderr = os.Stderr
	return build.Run()
}

// findServer also puts the real psql first on the PATH: Debian's wrapper would slow each of the peers' calls.
func (b *bench) findServer(ctx context.Context) (err error) {
	address, bin := b.options.database, ""
	if address == "" {
		if b.private, err = localpg.Start(ctx, slices.Concat(serverSettings, b.options.settings)...); err != nil {
			return err
		}
		address, bin = b.private.URL, b.private.Bin
	} else if output, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		bin = strings.TrimSpace(string(output))
	}
	b.path = strings.TrimPrefix(bin+":"+os.Getenv("PATH"), ":")
	if b.server, err = url.Parse(address); err != nil || b.server.Port() == "" {
		return errors.New("-database needs a URL with a host and a port")
	}
	return nil
}

// describe says what the figures were measured on.
func (b *bench) describe(ctx context.Context) (string, error) {
	var server string
	err := connected(ctx, b.server.String(), func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `select current_setting('server_version') || ' with ' || string_agg(name || '=' || current_setting(name), ', ')
			from unnest(array['shared_buffers', 'maintenance_work_mem', 'work_mem', 'max_wal_size', 'wal_level', 'fsync']) name`).Scan(&server)
	})
	return fmt.Sprintf("PostgreSQL %s; %d cores, %s/%s; median of %d. Memory is that of the largest client process.",
		server, runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH, b.options.repeats), err
}

func (b *bench) close(ctx context.Context) (err error) {
	if b.store.Server != nil {
		b.store.Close()
	}
	if b.private != nil {
		err = b.private.Stop()
	} else {
		for name := range b.databases {
			err = errors.Join(err, b.drop(ctx, name))
		}
	}
	return errors.Join(err, os.RemoveAll(b.folder))
}
