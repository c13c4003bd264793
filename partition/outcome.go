package partition

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/spill"
	"warehouse-loader/internal/table"
)

// Outcome is the rows that a load leaves: the input's, with what they keep of the stored ones.
type Outcome struct {
	Shape Shape
	Walk  rowset.Walk
	// WithKept says that the walk has stored rows, which were read with the kept columns.
	WithKept bool
	// ByContent says that the walk's order means nothing.
	ByContent bool
	Space     *spill.Space
	// Progress, if set, is told of rows as they are sent.
	Progress func(rows int64)
}

// copyTo sends the rows to target. Stored rows bring their kept values and new rows
// take defaults, which needs one COPY for each. With traced, see Preview.
func (o Outcome) copyTo(ctx context.Context, conn *pgx.Conn, target, options string, traced bool) (int64, error) {
	send := func(kept []table.Column, produce func(write func(row, tail []byte) error) error) (int64, error) {
		names := table.Names(slices.Concat(o.Shape.Supplied, kept))
		if traced {
			names = append(names, positionColumn, changedColumn)
		}
		statement := fmt.Sprintf("copy %s (%s) from stdin (format binary%s)", target, db.Idents("", names), options)
		return pgcopy.CopyIn(ctx, conn.PgConn(), statement, func(w *pgcopy.Writer) error {
			var sent int64
			return produce(func(row, tail []byte) error {
				const step = 1 << 14
				if sent++; sent%step == 0 && o.Progress != nil {
					o.Progress(step)
				}
				return w.Row(len(names), row, tail)
			})
		})
	}
	var kept []table.Column
	if o.WithKept {
		kept = o.Shape.Kept
	}
	touched, err := o.touched(ctx, conn, kept)
	if err != nil {
		return 0, err
	}
	added := newSpool(o.Space)
	defer added.close()
	copied, err := send(kept, func(write func(row, tail []byte) error) error {
		return o.inOrder(ctx, rowTail{len(kept), touched, traced}, added, write)
	})
	if err != nil || added.rows == 0 {
		return copied, err
	}
	more, err := send(nil, func(write func(row, tail []byte) error) error {
		return added.each(func(row []byte) error { return write(row, nil) })
	})
	return copied + more, err
}

// touched returns the field that the first of the kept columns takes in a changed row, or nil.
func (o Outcome) touched(ctx context.Context, conn *pgx.Conn, kept []table.Column) ([]byte, error) {
	if len(kept) == 0 || o.Shape.Touch == "" {
		return nil, nil
	}
	field, err := Evaluate(ctx, conn, o.Shape.Zone, kept[0], o.Shape.Touch)
	if err == nil {
		_, err = conn.Exec(ctx, o.Shape.setZone())
	}
	return field, err
}

// rowTail says what follows the supplied fields of a row.
type rowTail struct {
	kept    int
	touched []byte
	traced  bool
}

func (t rowTail) appendTo(dst []byte, c *rowset.Change) []byte {
	if c.Kind != rowset.Insert {
		values := c.Extra[:pgcopy.Size(c.Extra, t.kept)]
		if t.touched != nil && c.Kind == rowset.Update {
			dst, values = append(dst, t.touched...), values[pgcopy.FieldSize(values):]
		}
		dst = append(dst, values...)
	}
	if t.traced {
		return appendTrace(dst, c)
	}
	return dst
}

// inOrder writes the rows in key order, in which the key's index builds fastest. Rows without
// a key keep the order of their files. If there are kept columns, new rows go to added instead.
func (o Outcome) inOrder(ctx context.Context, t rowTail, added *spool, write func(row, tail []byte) error) error {
	byPosition := newSpool(o.Space)
	defer byPosition.close()
	var tail []byte
	_, err := o.Walk(ctx, func(c *rowset.Change) error {
		if c.Kind == rowset.Delete {
			return nil
		}
		tail = t.appendTo(tail[:0], c)
		switch apart := t.kept > 0 && c.Kind == rowset.Insert; {
		case apart && o.ByContent:
			return added.addAt(c.Position, c.Row, tail)
		case apart:
			return added.append(c.Row, tail)
		case o.ByContent:
			return byPosition.addAt(c.Position, c.Row, tail)
		}
		return write(c.Row, tail)
	})
	if err != nil {
		return err
	}
	return byPosition.each(func(row []byte) error { return write(row, nil) })
}
