package pgcopy_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/internal/table"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// server is a database with a few types of its own, and a zone.
type server struct {
	t         *testing.T
	conn      *pgx.Conn
	zone      *time.Location
	converter *pgcopy.Converter
}

func newServer(t *testing.T, zoneName string) *server {
	t.Helper()
	s := &server{t: t, conn: pgtest.Connect(t)}
	var err error
	if s.zone, err = time.LoadLocation(zoneName); err != nil {
		t.Fatal(err)
	}
	s.converter = pgcopy.NewConverter(func(context.Context) (*pgx.Conn, func(), error) { return s.conn, func() {}, nil }, s.zone)
	s.exec(`set timezone = 'UTC';
		create type mood as enum ('sad', 'NA', 'so so');
		create type "it's" as (note varchar(20), due date);
		create domain positive as int check (value > 0)`)
	return s
}

func (s *server) exec(sql string, args ...any) {
	s.t.Helper()
	if _, err := s.conn.Exec(s.t.Context(), sql, args...); err != nil {
		s.t.Fatal(err)
	}
}

// columns makes the table t anew.
func (s *server) columns(definition string) []table.Column {
	s.t.Helper()
	s.exec("drop table if exists t; create table t (" + definition + ")")
	read, err := table.Read(s.t.Context(), s.conn, "t")
	if err != nil {
		s.t.Fatal(err)
	}
	return read.Columns
}

func (s *server) rows(query string) (rows []string) {
	s.t.Helper()
	err := pgcopy.CopyOut(s.t.Context(), s.conn.PgConn(), "copy ("+query+") to stdout (format binary)", func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return rows
}

// copied returns the field that the server's own COPY stores for each text in the one column of t,
// or "" where it refuses the text.
func (s *server) copied(texts []string) []string {
	s.t.Helper()
	ctx := s.t.Context()
	s.exec("set synchronous_commit = off; set timezone = '" + s.zone.String() + "'; alter table t add n serial")
	fields, stored := make([]string, len(texts)), []int{}
	for i, text := range texts {
		line := `"` + strings.ReplaceAll(text, `"`, `""`) + "\"\n"
		if _, err := s.conn.PgConn().CopyFrom(ctx, strings.NewReader(line), "copy t (v) from stdin (format csv)"); err == nil {
			stored = append(stored, i)
		}
	}
	for i, row := range s.rows("select v from t order by n") {
		fields[stored[i]] = row
	}
	s.exec("set timezone = 'UTC'")
	return fields
}

// built returns what a Builder makes of each text.
func (s *server) built(columns []table.Column, texts []string) []pgcopy.Converted {
	s.t.Helper()
	builder := pgcopy.NewBuilder(columns, s.zone, s.converter)
	for i, text := range texts {
		builder.Text(0, []byte(text))
		builder.EndRow(int64(i))
	}
	good, bad, err := builder.Finish(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	results := make([]pgcopy.Converted, len(texts))
	for i, line := range good.Lines {
		results[line].Field = good.Row(i)
	}
	for _, row := range bad {
		results[row.Rejects[0].Line].Cause = row.Rejects[0].Cause
	}
	return results
}
