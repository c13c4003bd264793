package partition

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/table"
)

// insertedColumn marks, among the rows that a patch kept, the keys that it inserted.
const insertedColumn = "loader:inserted"

// Keep saves what a rollback needs, before the patch writes: the whole scope, or
// else the rows to be replaced and the keys to be inserted. It returns how many rows.
func (p *Patch) Keep(ctx context.Context, tx pgx.Tx, runID int64, whole bool) (int64, error) {
	kept, columns := keptSQL(runID), p.Table.Stored()
	p.kept = kept
	// Under FOR ALL TABLES a new logged table would stop the subscribers.
	unlogged := slices.ContainsFunc(p.Table.Publications, func(p table.Publication) bool { return p.AllTables })
	_, err := tx.Exec(ctx, createPrivate(p.Table, kept, unlogged, commas(definitions(columns), []string{db.Ident(insertedColumn) + " boolean"})))
	if err != nil {
		return 0, err
	}
	sources := []string{p.Scope.SQL()}
	if !whole {
		sources = present([]string{when(p.updates.rows > 0, p.joined("updates")), when(p.deletes.rows > 0, p.joined("deletes"))})
	}
	var rows int64
	for _, source := range sources {
		tag, err := tx.Exec(ctx, "insert into "+kept+" select "+commas(selectList(columns))+" from "+source)
		if err != nil {
			return 0, err
		}
		rows += tag.RowsAffected()
	}
	if whole || p.inserts.rows == 0 {
		return rows, nil
	}
	pick := p.Shape.keyPicker()
	target := kept + " (" + db.Idents("", append(p.Shape.KeyNames(), insertedColumn)) + ")"
	inserted, err := p.inserts.copyTo(ctx, tx.Conn(), target, len(p.Shape.Key)+1, func(row []byte) []byte {
		return append(pick(row), boolField(true)...)
	})
	return rows + inserted, err
}

// createPrivate returns the statements that make a table for values of t, which nobody else may read.
func createPrivate(t *table.Table, name string, unlogged bool, columns string) string {
	return script([]string{
		fmt.Sprintf("create %s table %s (%s) with (autovacuum_enabled = false)", when(unlogged, "unlogged"), name, columns),
		revokeDefaults(name),
		when(t.RowSecurity, "alter table "+name+" enable row level security"),
	})
}

func boolField(value bool) string {
	if value {
		return "\x00\x00\x00\x01\x01"
	}
	return "\x00\x00\x00\x01\x00"
}

// Kept is a day's previous version.
type Kept struct {
	// Columns are those that it has values for.
	Columns []table.Column
	scope   Scope
}

// ErrKeptLost says that a kept version is no longer whole.
var ErrKeptLost = errors.New("the kept version has been dropped, or emptied by a server crash")

// OpenKept returns the version that a run kept, which had so many rows.
func OpenKept(ctx context.Context, q db.Querier, runID, rows int64) (*Kept, error) {
	relation, err := table.ReadRelation(ctx, q, keptSQL(runID))
	if errors.Is(err, table.ErrNotFound) {
		return nil, ErrKeptLost
	}
	if err != nil {
		return nil, err
	}
	k := &Kept{Columns: relation.Stored(), scope: Scope{From: relation.SQL(), Where: "true"}}
	if stamp, err := k.scope.Stamp(ctx, q); err != nil {
		return nil, err
	} else if stamp.Rows != rows {
		return nil, ErrKeptLost
	}
	if at := table.Position(k.Columns, insertedColumn); at >= 0 {
		k.Columns = slices.Delete(k.Columns, at, at+1)
		k.scope.Where = "t." + db.Ident(insertedColumn) + " is null"
	}
	return k, nil
}

// SQL returns the kept table's quoted name.
func (k *Kept) SQL() string { return k.scope.From }

// Read calls each with the rows to bring back, as fields of the columns that the table now has.
func (k *Kept) Read(ctx context.Context, conn *pgx.Conn, columns []table.Column, each func(row []byte) error) error {
	list := selectList(columns)
	for i, column := range columns {
		was := k.Columns[table.Position(k.Columns, column.Name)].Type
		switch now := column.Type; {
		case !now.Binary || was.BaseSQL == now.BaseSQL:
		case now.Category == "S":
			// A cast to a shorter type would cut the text without a word; storing it does not.
			list[i] += "::text"
		default:
			list[i] += "::" + now.BaseSQL
		}
	}
	return copyOut(ctx, conn, "select "+commas(list)+" from "+k.scope.SQL(), each)
}
