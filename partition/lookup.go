package partition

import (
	"context"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
)

// LookupCost is how many rows can be read in the time that it takes to send a key and look for it.
const LookupCost = 3

// Dwarfs reports whether the scope has so many more rows than an input that they are better looked up than read.
func (p *Patch) Dwarfs(ctx context.Context, tx pgx.Tx, scope Scope, rows int64) (bool, error) {
	var plan []struct {
		Plan struct {
			Rows float64 `json:"Plan Rows"`
		}
	}
	if err := tx.QueryRow(ctx, "explain (format json) select from "+scope.SQL(), db.Unprepared).Scan(&plan); err != nil {
		return false, err
	}
	// Citus makes no estimate.
	return plan[0].Plan.Rows > LookupCost*float64(rows) || Sharded(p.Table), nil
}

// Lookup returns the rows of scope that have the key of some row of the input.
func (p *Patch) Lookup(ctx context.Context, tx pgx.Tx, scope Scope, input *rowset.Input) (Scope, error) {
	pick := p.Shape.keyPicker()
	return p.among(ctx, tx, scope, func(write func(key []byte) error) error {
		_, err := rowset.Diff{Input: input}.Walk(ctx, func(c *rowset.Change) error { return write(pick(c.Row)) })
		return err
	})
}

// Want notes the key of a stored row that will be written.
func (p *Patch) Want(key []byte) error { return p.wanted.append(key) }

// Wanted returns the rows of scope whose keys have been noted.
func (p *Patch) Wanted(ctx context.Context, tx pgx.Tx, scope Scope) (Scope, error) {
	return p.among(ctx, tx, scope, p.wanted.each)
}

func (p *Patch) among(ctx context.Context, tx pgx.Tx, scope Scope, keys func(write func(key []byte) error) error) (Scope, error) {
	name := p.temp("keys")
	if err := p.create(ctx, tx, name, definitions(p.Shape.keyColumns())); err != nil {
		return scope, err
	}
	_, err := pgcopy.CopyIn(ctx, tx.Conn().PgConn(), "copy "+name+" from stdin (format binary)", func(w *pgcopy.Writer) error {
		return keys(func(key []byte) error { return w.Row(len(p.Shape.Key), key) })
	})
	if err == nil {
		_, err = tx.Exec(ctx, "analyze "+name)
	}
	scope.lookedUp = true
	return scope.And(p.Shape.KeyIn(name)), err
}
