package pgcopy_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"warehouse-loader/internal/pgcopy"
)

const copyIn = "copy t from stdin (format binary)"

func TestCopyInAndOut(t *testing.T) {
	s := newServer(t, "UTC")
	s.columns("id int, note text")
	want := s.rows("select n, repeat('x', case n when 7 then 2000000 else n % 200 end) from generate_series(1, 60000) n")
	rows, err := pgcopy.CopyIn(t.Context(), s.conn.PgConn(), copyIn, func(w *pgcopy.Writer) error {
		for _, row := range want {
			if err := w.Row(2, pgcopy.Split(nil, []byte(row))...); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || rows != 60000 || !slices.Equal(s.rows("select * from t order by id"), want) {
		t.Errorf("%d rows, error %v, or other content", rows, err)
	}
	rows, err = pgcopy.CopyIn(t.Context(), s.conn.PgConn(), copyIn, func(*pgcopy.Writer) error { return nil })
	if err != nil || rows != 0 {
		t.Errorf("without rows: %d rows, error %v", rows, err)
	}
}

func TestCopyStopsAtAnError(t *testing.T) {
	s := newServer(t, "UTC")
	s.columns("note text check (note <> 'bad')")
	own := errors.New("own error")
	_, err := pgcopy.CopyIn(t.Context(), s.conn.PgConn(), copyIn, func(w *pgcopy.Writer) error {
		if err := w.Row(1, pgcopy.AppendField(nil, strings.Repeat("x", 1<<20))); err != nil {
			return err
		}
		return own
	})
	if !errors.Is(err, own) || len(s.rows("table t")) > 0 {
		t.Errorf("the producer's error became %v, or rows stayed", err)
	}

	_, err = pgcopy.CopyIn(t.Context(), s.conn.PgConn(), copyIn, func(w *pgcopy.Writer) (err error) {
		for err == nil {
			err = w.Row(1, pgcopy.AppendField(nil, "bad"))
		}
		return err
	})
	if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || failure.Code != "23514" {
		t.Errorf("the server's error became %v", err)
	}

	err = pgcopy.CopyOut(t.Context(), s.conn.PgConn(), "copy (select 1) to stdout (format binary)", func([]byte) error { return own })
	if !errors.Is(err, own) {
		t.Errorf("the consumer's error became %v", err)
	}
}
