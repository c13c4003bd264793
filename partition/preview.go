package partition

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/table"
)

const (
	positionColumn = "loader:position"
	changedColumn  = "loader:changed"
)

func appendTrace(dst []byte, c *rowset.Change) []byte {
	if c.Kind == rowset.Spare {
		return append(append(dst, pgcopy.Null...), boolField(false)...)
	}
	return append(pgcopy.AppendInt64(dst, int64(c.Position)), boolField(c.Kind != rowset.Same)...)
}

// Preview is the rows that a load would leave, in a temporary table without
// constraints, each with its position in the files. Making it changes nothing.
type Preview struct {
	Table *table.Table
	// Old is the day's partition, whose own constraints count as well; it may be nil.
	Old *table.Relation
	// Others are the stored rows that stay beside the preview's.
	Others Scope
	// Unrivalled says that none of them can conflict with the preview's in an index.
	Unrivalled bool

	// fetches are the statements that the rules need to have run.
	fetches []string
}

// SQL returns the temporary table's name.
func (p *Preview) SQL() string { return fmt.Sprintf("pg_temp.loader_preview_%d", p.Table.OID) }

// Fill makes the preview anew; it lasts until the transaction ends.
func (p *Preview) Fill(ctx context.Context, tx pgx.Tx, rows Outcome) error {
	columns := definitions(p.Table.Columns)
	statements := []string{rows.Shape.setZone(), "drop table if exists " + p.SQL()}
	var owned []string
	for i, column := range p.Table.Columns {
		kept := table.Position(rows.Shape.Kept, column.Name)
		switch {
		case column.Generated != "":
			columns[i] += " generated always as (" + column.Generated + ") stored"
		case kept >= 0 && column.Sequence != "":
			// A stand-in, so that looking uses up no ids.
			sequence := fmt.Sprintf("%s_%d", p.SQL(), i)
			statements = append(statements, "create sequence "+sequence+" minvalue -9223372036854775808",
				fmt.Sprintf("select setval('%s', last_value, is_called) from %s", sequence, column.Sequence))
			columns[i] += " default nextval('" + sequence + "')"
			owned = append(owned, "alter sequence "+sequence+" owned by "+p.SQL()+"."+column.SQL())
		case kept >= 0 && rows.Shape.newValue(kept) != "":
			columns[i] += " default (" + rows.Shape.newValue(kept) + ")"
		}
	}
	statements = append(statements, fmt.Sprintf("create table %s (%s, %s bigint, %s boolean) on commit drop",
		p.SQL(), commas(columns), db.Ident(positionColumn), db.Ident(changedColumn)))
	if _, err := tx.Exec(ctx, script(append(statements, owned...))); err != nil {
		return err
	}
	if _, err := rows.copyTo(ctx, tx.Conn(), p.SQL(), "", true); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, "analyze "+p.SQL())
	return err
}

// Rows returns a subquery of the rows of all the scopes, with the table's columns in its order.
func Rows(t *table.Table, scopes ...Scope) string {
	var parts []string
	for _, scope := range scopes {
		parts = append(parts, "select "+commas(selectList(t.Columns))+" from "+scope.SQL())
	}
	return "(" + strings.Join(parts, " union all ") + ")"
}

// All returns the preview's rows as a scope.
func (p *Preview) All() Scope { return Scope{From: p.SQL(), Where: "true"} }
