package partition

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/table"
)

// Shape sorts a table's columns by where their values come from.
type Shape struct {
	// Supplied are the fields of the input's rows.
	Supplied []table.Column
	// Kept keep their values in stored rows, and take their defaults in new ones.
	Kept []table.Column
	// Touch, if not empty, is the SQL that the first of Kept takes in changed rows.
	Touch string
	Key   []table.Term
	// Zone is the session's while defaults and triggers run.
	Zone string
	// Sharding is that of the table.
	Sharding *table.Sharding
}

// KeyNames returns the names of the key's columns.
func (s Shape) KeyNames() []string {
	var names []string
	for _, term := range s.Key {
		names = append(names, term.Column)
	}
	return names
}

// sameKey is true where the row t has the key of the row k.
func (s Shape) sameKey() string {
	var conditions []string
	for _, term := range s.Key {
		column := db.Ident(term.Column)
		if t := s.Supplied[table.Position(s.Supplied, term.Column)].Type; t.Category == "E" {
			// A domain over an enum has no = of its own.
			column += "::" + t.BaseSQL
		}
		conditions = append(conditions, fmt.Sprintf("t.%s %s %s", column, cmp.Or(term.Operator, "="), term.Collated("k."+column)))
	}
	return strings.Join(conditions, " and ")
}

// KeyIn is true where the row t has the key of a row in relation.
func (s Shape) KeyIn(relation string) string {
	return "exists (select 1 from " + s.keysOf(relation) + " k where " + s.sameKey() + ")"
}

func (s Shape) keyColumns() []table.Column {
	var columns []table.Column
	for _, term := range s.Key {
		columns = append(columns, s.Supplied[table.Position(s.Supplied, term.Column)])
	}
	return columns
}

// keyPicker returns a function that gives the key's fields of a row, valid until its next call.
func (s Shape) keyPicker() func(row []byte) []byte {
	var positions []int
	for _, term := range s.Key {
		positions = append(positions, table.Position(s.Supplied, term.Column))
	}
	var key []byte
	return func(row []byte) []byte {
		key = key[:0]
		for _, at := range positions {
			field, _ := pgcopy.Cut(row[pgcopy.Size(row, at):])
			key = append(key, field...)
		}
		return key
	}
}

func (s Shape) setZone() string { return "set local timezone = " + db.Literal(s.Zone) + ";" }

// newValue returns the SQL that a kept column takes in a new row, or nothing for NULL.
func (s Shape) newValue(kept int) string {
	if kept == 0 {
		return cmp.Or(s.Kept[0].Default, s.Touch)
	}
	return s.Kept[kept].Default
}

// selectList selects columns of t as binary COPY can carry them.
func selectList(columns []table.Column) []string {
	var list []string
	for _, column := range columns {
		if column.Type.Binary {
			list = append(list, "t."+column.SQL())
		} else {
			list = append(list, "t."+column.SQL()+"::text")
		}
	}
	return list
}

func definitions(columns []table.Column) []string {
	var list []string
	for _, column := range columns {
		list = append(list, column.SQL()+" "+column.BaseDefinition())
	}
	return list
}

func commas(lists ...[]string) string { return strings.Join(slices.Concat(lists...), ", ") }

func copyOf(query string) string { return "copy (" + query + ") to stdout (format binary)" }

func copyOut(ctx context.Context, conn *pgx.Conn, query string, each func(row []byte) error) error {
	return pgcopy.CopyOut(ctx, conn.PgConn(), copyOf(query), each)
}

// Evaluate returns the value of an expression as a field of the column, with the session in zone.
func Evaluate(ctx context.Context, conn *pgx.Conn, zone string, column table.Column, expr string) (field []byte, err error) {
	_, err = conn.Exec(ctx, "set timezone = "+db.Literal(zone))
	if err == nil {
		query := fmt.Sprintf("select %s from (select (%s)::%s as %s) t", selectList([]table.Column{column})[0], expr, column.Type.BaseSQL, column.SQL())
		err = copyOut(ctx, conn, query, func(row []byte) error {
			field = slices.Clone(row)
			return nil
		})
	}
	_, reset := conn.Exec(ctx, "set timezone = 'UTC'")
	return field, cmp.Or(err, reset)
}

// Reading says what to fetch of the stored rows.
type Reading struct {
	Shape Shape
	Scope Scope
	// Whole keeps each row, and not only its hash.
	Whole bool
	// Kept adds the kept columns, with which a Change's Extra then begins.
	Kept bool
	// Patch, if set, adds what it needs to find each row again.
	Patch *Patch
}

// Read fills stored with the rows, as of one moment, and returns their stamp.
func (r Reading) Read(ctx context.Context, conn *pgx.Conn, stored *rowset.Stored) (Stamp, error) {
	stored.Whole = r.Whole
	list := selectList(r.Shape.Supplied)
	same := table.Position(r.Shape.Supplied, r.Scope.same)
	if same >= 0 {
		list = slices.Delete(list, same, same+1)
	}
	if r.Kept {
		list = append(list, selectList(r.Shape.Kept)...)
	}
	if r.Patch != nil {
		list = append(list, selectList(r.Patch.locator[:len(r.Patch.locator)-1])...)
	}
	statement := copyOf("select " + commas(list, []string{r.Scope.writer()}) + " from " + r.Scope.SQL())
	if r.Scope.lookedUp {
		// The server then sorts the keys, and so reads the index and a loaded day from end to end, not at random.
		statement = "set local enable_hashagg = off;" + statement + "; set local enable_hashagg to default"
	}
	var stamp Stamp
	err := pgcopy.CopyOut(ctx, conn.PgConn(), statement, func(row []byte) error {
		stamp.Add(xminOf(row), 1)
		if r.Patch == nil {
			row = row[:len(row)-xminSize]
		}
		if same < 0 {
			return stored.Add(ctx, row)
		}
		at := pgcopy.Size(row, same)
		return stored.Add(ctx, row[:at], r.Scope.sameField, row[at:])
	})
	if err != nil {
		return stamp, err
	}
	return stamp, stored.Finish(ctx)
}
