package rowset

import (
	"context"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/table"
)

// judge has the server say which values of a key column are equal, for the
// types and collations whose equality Go cannot know. The server's hash
// functions would be quicker, but they collide by design.
type judge struct {
	pool   *pgxpool.Pool
	column table.Column

	mutex sync.Mutex
	conn  *pgx.Conn
}

// lowerCase is citext's own rule. Other types are numbered through a unique index.
const (
	lowerCase = `select value, convert_to(lower(value::text collate "default"), 'UTF8') || '\x00' from asked`
	numbered  = `select asked.value, int8send(id) from asked join known using (value)`
)

// normalise returns the normal form of each field, by the field's bytes.
func (j *judge) normalise(ctx context.Context, fields [][]byte) (map[string][]byte, error) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if err := j.connect(ctx); err != nil {
		return nil, err
	}
	_, err := pgcopy.CopyIn(ctx, j.conn.PgConn(), "copy asked from stdin (format binary)", func(w *pgcopy.Writer) error {
		for _, field := range fields {
			if err := w.Row(1, field); err != nil {
				return err
			}
		}
		return nil
	})
	query := lowerCase
	if err == nil && j.column.Type.Name != "citext" {
		query = numbered
		_, err = j.conn.Exec(ctx, "insert into known (value) select value from asked on conflict do nothing")
	}
	if err != nil {
		return nil, err
	}
	normal := make(map[string][]byte, len(fields))
	err = pgcopy.CopyOut(ctx, j.conn.PgConn(), "copy ("+query+") to stdout (format binary)", func(row []byte) error {
		size := pgcopy.FieldSize(row)
		normal[string(row[:size])] = append([]byte(nil), row[size+4:]...)
		return nil
	})
	if err == nil {
		_, err = j.conn.Exec(ctx, "truncate asked")
	}
	return normal, err
}

func (j *judge) connect(ctx context.Context) error {
	if j.conn != nil {
		return nil
	}
	pooled, err := j.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	// The connection is closed in the end, and its tables go with it.
	j.conn = pooled.Hijack()
	_, err = j.conn.Exec(ctx, fmt.Sprintf(`set enable_hashjoin = off; set enable_mergejoin = off;
		create temp table asked (value %[1]s);
		create temp table known (value %[1]s unique, id bigint generated always as identity (cache 1000))`, j.column.BaseDefinition()))
	if err != nil {
		return fmt.Errorf("compare values of the key column %s: %w", j.column.Name, err)
	}
	return nil
}

func (j *judge) close() {
	if j.conn != nil {
		_ = j.conn.Close(context.Background())
	}
}

// appendLowerASCII normalises a citext that is plain ASCII.
func appendLowerASCII(dst, value []byte) []byte {
	for _, b := range value {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		dst = append(dst, b)
	}
	return append(dst, 0)
}

func isASCII(value []byte) bool {
	for _, b := range value {
		if b >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
