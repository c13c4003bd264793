package partition

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/table"
)

// Referrers returns the foreign keys that point at a partition of the table, however deep, and not at the table.
func Referrers(ctx context.Context, q db.Querier, t *table.Table) (referrers []table.Referrer, err error) {
	if t.Strategy == "" {
		return nil, nil
	}
	rows, _ := q.Query(ctx, `select distinct confrelid::regclass::text from pg_constraint
		where contype = 'f' and conparentid = 0 and confrelid <> $1 and $1 in (select relid::oid from pg_partition_ancestors(confrelid))`, db.Unprepared, t.OID)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		target, err := table.ReadRelation(ctx, q, name)
		if err != nil {
			return nil, err
		}
		referrers = append(referrers, target.Referrers...)
	}
	return referrers, nil
}

// Claim locks the rows to be deleted, so that no row comes to point at one after Pointing has looked.
func (p *Patch) Claim(ctx context.Context, tx pgx.Tx) error {
	if p.deletes.rows == 0 {
		return nil
	}
	if Sharded(p.Table) {
		_, err := tx.Exec(ctx, pin(p.Table, nil, p.Table.Referrers))
		return err
	}
	_, err := p.write(ctx, tx, "deletes", "select from "+p.joined("deletes")+" for update of t", p.deletes.rows)
	return err
}

// Pointing returns a table with a row that points, through one of these foreign keys, at a row to be deleted.
func (p *Patch) Pointing(ctx context.Context, tx pgx.Tx, referrers []table.Referrer) (string, error) {
	for _, key := range referrers {
		if p.deletes.rows == 0 {
			continue
		}
		refers := fmt.Sprintf("(%s) = (%s)", db.Idents("r.", key.Columns), db.Idents("t.", key.TargetColumns))
		if key.OID == p.Table.OID {
			refers += " and not exists (select 1 from " + p.temp("deletes") + " c where " + p.found("r") + ")"
		}
		var points bool
		query := "select exists (select 1 from " + key.Table + " r, " + p.joined("deletes") + " and " + refers + ")"
		if err := tx.QueryRow(ctx, query, db.Unprepared).Scan(&points); err != nil || points {
			return key.Table, err
		}
	}
	return "", nil
}
