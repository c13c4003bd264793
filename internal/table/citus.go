package table

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
)

// Sharding is how Citus spreads a table over its workers.
type Sharding struct {
	// Column is the distribution column.
	Column Column
	// Starts are the least hash values of the shards, in order.
	Starts []int32
	// References are the reference tables that foreign keys point at.
	References []uint32
}

// readSharding returns nil for a table that Citus does not manage.
func readSharding(ctx context.Context, q db.Querier, t *Table) (*Sharding, error) {
	var column *string
	var s Sharding
	err := q.QueryRow(ctx, `
		select case when partmethod = 'h' and repmodel = 's' then column_to_column_name(logicalrelid, partkey) end,
			array(select shardminvalue::int from pg_dist_shard s where s.logicalrelid = p.logicalrelid and partmethod = 'h' order by 1),
			array(select confrelid from pg_constraint join pg_dist_partition r on r.logicalrelid = confrelid
				where conrelid = p.logicalrelid and r.partmethod = 'n')
		from pg_dist_partition p where logicalrelid = $1::oid`, t.OID).Scan(&column, &s.Starts, &s.References)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	case column == nil:
		// A patch finds a row by its place, which differs from one copy of a shard to the next.
		return nil, fault.Usagef("Citus manages %s, but not by the hash of a column with one copy of each shard: "+
			"the loader takes such distributed tables and plain ones", t.Label)
	}
	s.Column = *t.Column(*column)
	return &s, nil
}
