package partition

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/table"
)

// Stamp sums up which transactions wrote a set of rows. A committed transaction
// never gains rows, so every insert, update and delete changes the stamp; statistics
// counters, file sizes and the visibility map all miss some.
type Stamp struct {
	Rows int64
	sum  uint64
}

// Add adds rows, or takes them away, that the transaction xid wrote.
func (s *Stamp) Add(xid uint32, rows int64) {
	mixed := (uint64(xid) + 1) * 0x9E3779B97F4A7C15
	mixed = (mixed ^ mixed>>31) * 0xBF58476D1CE4E5B9
	s.Rows, s.sum = s.Rows+rows, s.sum+(mixed^mixed>>29)*uint64(rows)
}

func (s Stamp) String() string { return fmt.Sprintf("%d:%016x", s.Rows, s.sum) }

// Scope is some rows of a table, which Where knows as t.
type Scope struct {
	From  string
	Where string
	// Sharding is that of the table; a stamp needs it.
	Sharding *table.Sharding

	// A column named same has the field sameField in every row, and need not be fetched.
	same      string
	sameField []byte
	// lookedUp says that the rows are those with the keys in a list.
	lookedUp bool
}

// On notes that all the scope's rows are of one day.
func (s Scope) On(c *Calendar, d day.Day) Scope {
	if c.Column.Type.Name == "date" {
		s.same, s.sameField = c.Column.Name, c.Field(d)
	}
	return s
}

// SQL returns what follows FROM in a query of the rows.
func (s Scope) SQL() string { return s.From + " t where " + s.Where }

// And narrows the scope.
func (s Scope) And(condition string) Scope {
	s.Where += " and " + condition
	return s
}

// Stamp reads the rows' stamp.
func (s Scope) Stamp(ctx context.Context, q db.Querier) (Stamp, error) {
	rows, _ := q.Query(ctx, s.byWriter(), db.Unprepared)
	return stampOf(rows)
}

// StampAside is Stamp on one of the server's cores, for a load that has other work for the rest.
func (s Scope) StampAside(ctx context.Context, q db.Querier) (stamp Stamp, err error) {
	batch := &pgx.Batch{}
	batch.Queue("select set_config('max_parallel_workers_per_gather', '0', true)")
	batch.Queue(s.byWriter()).Query(func(rows pgx.Rows) (err error) {
		stamp, err = stampOf(rows)
		return err
	})
	batch.Queue("select set_config('max_parallel_workers_per_gather', null, true)")
	err = q.SendBatch(ctx, batch).Close()
	return stamp, err
}

func (s Scope) byWriter() string {
	return "select " + s.writer() + ", count(*) from " + s.SQL() + " group by 1"
}

func stampOf(rows pgx.Rows) (stamp Stamp, err error) {
	var xid uint32
	var count int64
	_, err = pgx.ForEachRow(rows, []any{&xid, &count}, func() error {
		stamp.Add(xid, count)
		return nil
	})
	return stamp, err
}

// Any reports whether the scope has a row.
func (s Scope) Any(ctx context.Context, q db.Querier) (found bool, err error) {
	err = q.QueryRow(ctx, "select exists (select 1 from "+s.SQL()+")", db.Unprepared).Scan(&found)
	return found, err
}

const ownTransaction = "select pg_current_xact_id()::xid"

// xminSize is the size of the field that ends each stored row as it is read.
const xminSize = 8

func xminOf(row []byte) uint32 { return binary.BigEndian.Uint32(row[len(row)-4:]) }
