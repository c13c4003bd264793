package partition

import (
	"context"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/spill"
)

// spool holds rows back, to send them later in another order.
type spool struct {
	sorter *spill.Sorter
	writer *spill.Writer
	rows   int64
	key    []byte
}

func newSpool(space *spill.Space) *spool {
	sorter := space.NewSorter()
	return &spool{sorter: sorter, writer: sorter.NewWriter()}
}

func (s *spool) close() { s.sorter.Close() }

func (s *spool) add(key []byte, parts ...[]byte) error {
	s.rows++
	return s.writer.Add(key, parts...)
}

func (s *spool) addAt(position rowset.Position, parts ...[]byte) error {
	s.key = position.Append(s.key[:0])
	return s.add(s.key, parts...)
}

func (s *spool) append(parts ...[]byte) error { return s.addAt(rowset.Position(s.rows), parts...) }

func (s *spool) each(visit func(row []byte) error) error {
	if err := s.writer.Close(); err != nil {
		return err
	}
	cursor := s.sorter.Cursor()
	for cursor.Next() {
		if err := visit(cursor.Value); err != nil {
			return err
		}
	}
	return cursor.Err()
}

// copyTo sends the rows, each of so many fields once it has been through reshape, if that is set.
func (s *spool) copyTo(ctx context.Context, conn *pgx.Conn, target string, fields int, reshape func(row []byte) []byte) (int64, error) {
	return pgcopy.CopyIn(ctx, conn.PgConn(), "copy "+target+" from stdin (format binary)", func(w *pgcopy.Writer) error {
		return s.each(func(row []byte) error {
			if reshape != nil {
				row = reshape(row)
			}
			return w.Row(fields, row)
		})
	})
}
