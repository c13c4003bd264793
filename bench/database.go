package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5"
)

var serverSettings = []string{"shared_buffers=2GB", "maintenance_work_mem=512MB", "work_mem=64MB", "fsync=on"}

// database returns the URL of one of the benchmark's own databases, reached through a host.
func (b *bench) database(name, host string) string {
	address := *b.server
	address.Host, address.Path = host, "/"+b.prefix+name
	return address.String()
}

// create replaces a database by a copy of another, or by an empty one.
func (b *bench) create(ctx context.Context, name, original string) error {
	template := "template0"
	if original != "" {
		template = b.prefix + original
	}
	if err := b.drop(ctx, name); err != nil {
		return err
	}
	b.databases[name] = true
	return b.execute(ctx,
		fmt.Sprintf("create database %s%s template %s strategy file_copy", b.prefix, name, template),
		// Day first, so that the peers can read a spreadsheet's dates.
		fmt.Sprintf("alter database %s%s set datestyle = 'ISO, DMY'", b.prefix, name),
		fmt.Sprintf("alter database %s%s set timezone = 'UTC'", b.prefix, name),
		"checkpoint")
}

func (b *bench) drop(ctx context.Context, name string) error {
	delete(b.databases, name)
	return b.execute(ctx, fmt.Sprintf("drop database if exists %s%s with (force)", b.prefix, name))
}

func (b *bench) execute(ctx context.Context, statements ...string) error {
	return connected(ctx, b.server.String(), func(conn *pgx.Conn) error {
		for _, statement := range statements {
			if _, err := conn.Exec(ctx, statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
		return nil
	})
}

func (b *bench) copyOut(ctx context.Context, to io.Writer, statement string) error {
	return connected(ctx, b.server.String(), func(conn *pgx.Conn) error {
		_, err := conn.PgConn().CopyTo(ctx, to, statement)
		return err
	})
}

// fingerprint sums a hash of every row that the job could touch. Of kept
// timestamps it takes only whether they are older than the run.
func (b *bench) fingerprint(ctx context.Context, j job, started time.Time) (sum string, err error) {
	row := each(j.shape.allColumns(), func(c column) string { return c.name })
	if j.shape.kept {
		row += fmt.Sprintf(", created_at < '%s', updated_at < '%[1]s'", started.Format(time.RFC3339Nano))
	}
	err = connected(ctx, b.database(trial, b.server.Host), func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, fmt.Sprintf(
			"select format('%%s rows, hash %%s', count(*), sum(hashtextextended(row(%s)::text, 0))) from facts where day >= '%s'",
			row, j.data.from)).Scan(&sum)
	})
	return sum, err
}

// phases says where the loader's time went, in milliseconds.
func (b *bench) phases(ctx context.Context, started time.Time) (text string, err error) {
	err = connected(ctx, b.database(trial, b.server.Host), func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `select coalesce(string_agg(format(', %s %s', phase, ms), '' order by at), '') from (
			select phase, min(position) at, round(sum(p.duration_ms)) ms from loader.run_phases p join loader.runs using (run_id)
			where started_at >= $1 group by 1) summed`, started).Scan(&text)
	})
	return text, err
}

func connected(ctx context.Context, address string, use func(*pgx.Conn) error) error {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return err
	}
	config.RuntimeParams["timezone"], config.RuntimeParams["datestyle"] = "UTC", "ISO"
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return use(conn)
}
