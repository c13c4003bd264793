// Package db opens connections with the settings that every load relies on.
package db

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/internal/fault"
)

// Querier is a pool, a connection or a transaction.
type Querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults
}

// Unprepared is a query's first argument, and spares the round trip that prepares it.
// It suits one that is cheap to plan, or that a connection runs only once.
const Unprepared = pgx.QueryExecModeExec

// maxConnections is out of reach: connections open as they are needed, and loads
// that each held one while they waited for a second would wait for ever.
const maxConnections = 1 << 16

// sessionSettings undo whatever the role or the database sets that would change
// a result or cut a load short. Without row_security=off, policies would hide
// rows from the counts. The keepalives free a dead machine's locks within 40 s.
const sessionSettings = `
	set statement_timeout = 0; set lock_timeout = 0;
	set timezone = 'UTC'; set datestyle = 'ISO, YMD'; set intervalstyle = 'postgres';
	set client_encoding = 'UTF8'; set standard_conforming_strings = on; set extra_float_digits = 3;
	set default_transaction_isolation = 'read committed'; set row_security = off;
	set quote_all_identifiers = off; set array_nulls = on; set bytea_output = hex; set xmloption = content;
	set idle_in_transaction_session_timeout = 0; set idle_session_timeout = 0;
	set jit = off; set synchronize_seqscans = off; set client_min_messages = error;
	set tcp_keepalives_idle = 15; set tcp_keepalives_interval = 5; set tcp_keepalives_count = 5;
	select set_config('transaction_timeout', '0', false) where current_setting('transaction_timeout', true) <> '0';
	select set_config('citus.propagate_set_commands', 'none', false) where current_setting('citus.propagate_set_commands', true) <> 'none';
	select set_config('synchronous_commit', 'local', false) where current_setting('synchronous_commit') = 'off';
	select set_config('client_connection_check_interval', '1s', false) where version() !~* 'windows|mingw|visual c|msvc'`

// Open returns a pool for url, else DATABASE_URL, else the PG* variables. It does not connect yet.
func Open(ctx context.Context, url string) (*pgxpool.Pool, error) {
	url = cmp.Or(url, os.Getenv("DATABASE_URL"))
	settings, err := pgxpool.ParseConfig(url)
	if err != nil || misread(url, settings.ConnConfig) {
		// The parser's message can quote the password.
		return nil, fault.Usagef("the database address cannot be read: write it as postgres://user:password@host:5432/name, " +
			"with special characters percent-encoded, and check the files and options that it and the PG* variables name")
	}
	settings.MaxConns = maxConnections
	settings.MaxConnIdleTime = time.Minute
	settings.HealthCheckPeriod = 15 * time.Second
	conn := settings.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 10*time.Second)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "warehouse-loader")
	conn.BuildContextWatcherHandler = func(c *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: c, DeadlineDelay: 2 * time.Second}
	}
	conn.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		// By itself it reads 8 KB at a time, which is slow for a day's rows.
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, 128<<10), w)
	}
	pooler := &poolerCheck{}
	settings.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { return prepareSession(ctx, conn, pooler) }
	return pgxpool.NewWithConfig(ctx, settings)
}

// lateAt matches a URL whose host seems to end before the @, as when a password holds a bare / ? or #.
var lateAt = regexp.MustCompile(`^\w+://[^/?#]*(?:[/#][^?]*|(?:/[^?]*)?\?[^=]*)@`)

// misread reports whether part of a password may have been taken for something that errors quote.
func misread(url string, conn *pgx.ConnConfig) bool {
	names := strings.Join(slices.Collect(maps.Keys(conn.RuntimeParams)), "")
	return lateAt.MatchString(url) || strings.LastIndex(conn.Host, "@") > 0 || strings.ContainsAny(names, ":/@")
}

const pidKey = "backend pid"

// BackendPID returns the server's process of a connection from Open; a pooler announces another.
func BackendPID(conn *pgx.Conn) uint32 {
	pid, _ := conn.PgConn().CustomData()[pidKey].(uint32)
	return pid
}

func prepareSession(ctx context.Context, conn *pgx.Conn, pooler *poolerCheck) error {
	var major int
	version := conn.PgConn().ParameterStatus("server_version")
	if _, err := fmt.Sscanf(version, "%d", &major); err == nil && major < 15 {
		return fault.Usagef("the server is PostgreSQL %s, and the loader needs 15 or newer", version)
	}
	pid, err := backend(ctx, conn.PgConn(), "")
	if err != nil {
		return err
	}
	conn.PgConn().CustomData()[pidKey] = pid
	// A pooler makes up the process id that it announces.
	if pid != conn.PgConn().PID() {
		if err := pooler.check(ctx, conn, pid); err != nil {
			return err
		}
	}
	return conn.PgConn().Exec(ctx, sessionSettings).Close()
}

// Spare returns a connection for work that a load can do without, or nil
// if the server refuses one, or a pooler that has none left keeps it waiting.
func Spare(ctx context.Context, pool *pgxpool.Pool) *pgxpool.Conn {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	conn, _ := pool.Acquire(ctx)
	return conn
}

// Dedicated lends a connection as pgcopy.Converter asks for one.
func Dedicated(pool *pgxpool.Pool) func(context.Context) (*pgx.Conn, func(), error) {
	return func(ctx context.Context) (*pgx.Conn, func(), error) {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return nil, nil, err
		}
		return conn.Conn(), conn.Release, nil
	}
}
