// Package table reads a table's definition from the catalog into plain values.
package table

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/sql"
)

// ErrNotFound says that no table has the name.
var ErrNotFound = fault.Usagef("no such table")

// Table is a relation with its direct partitions.
type Table struct {
	Relation
	Partitions []Partition
	// Sharding is nil unless Citus distributes the table.
	Sharding *Sharding
}

// Partition is one partition and its bound, as FOR VALUES ... or DEFAULT.
type Partition struct {
	OID    uint32
	Schema string
	Name   string
	Kind   string
	Bound  string
}

// SQL returns the quoted name with its schema.
func (p *Partition) SQL() string { return db.Ident(p.Schema, p.Name) }

// Identity is a table's OID, and its name as Relation.Label has it.
type Identity struct {
	OID   uint32
	Label string
}

// Find returns the table that SQL would find by name, else the one with exactly that name. It takes no lock.
func Find(ctx context.Context, q db.Querier, name string) (Identity, error) {
	var id Identity
	var kind string
	var err error
	for _, spelling := range []string{name, db.Ident(strings.SplitN(name, ".", 2)...)} {
		err = notFound(q.QueryRow(ctx, `select c.oid, format('%I.%I', nspname, relname), relkind::text
			from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = to_regclass($1)`, db.Unprepared, spelling).Scan(&id.OID, &id.Label, &kind))
		if !errors.Is(err, ErrNotFound) {
			break
		}
	}
	if err != nil {
		return id, fmt.Errorf("table %s: %w", name, err)
	}
	if kind != "r" && kind != "p" {
		return id, fault.Usagef("%s is not an ordinary or partitioned table", id.Label)
	}
	return id, nil
}

// Read describes a table, given its name as SQL would read it.
func Read(ctx context.Context, q db.Querier, name string) (*Table, error) {
	t := &Table{}
	batch := &pgx.Batch{}
	t.queue(batch, name)
	batch.Queue(sql.Partitions, name).Query(func(rows pgx.Rows) (err error) {
		t.Partitions, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Partition])
		return err
	})
	if err := q.SendBatch(ctx, batch).Close(); err != nil {
		return nil, fmt.Errorf("table %s: %w", name, notFound(err))
	}
	var err error
	if t.Citus {
		t.Sharding, err = readSharding(ctx, q, t)
	}
	return t, err
}

// ReadRelation describes one relation, given its quoted name.
func ReadRelation(ctx context.Context, q db.Querier, name string) (*Relation, error) {
	relations, err := ReadRelations(ctx, q, name)
	if err != nil {
		return nil, err
	}
	return &relations[0], nil
}

// ReadRelations describes several in one round trip.
func ReadRelations(ctx context.Context, q db.Querier, names ...string) ([]Relation, error) {
	relations, batch := make([]Relation, len(names)), &pgx.Batch{}
	for i, name := range names {
		relations[i].queue(batch, name)
	}
	if err := q.SendBatch(ctx, batch).Close(); err != nil {
		return nil, fmt.Errorf("table %s: %w", strings.Join(names, " or "), notFound(err))
	}
	return relations, nil
}

// queue passes the name as a setting: with a parameter, the server would plan the long query anew each time.
func (r *Relation) queue(batch *pgx.Batch, name string) {
	batch.Queue("select set_config('loader.relation', $1, true)", name)
	batch.Queue(sql.Relation).QueryRow(func(row pgx.Row) error { return row.Scan(r) })
}

func notFound(err error) error {
	const invalidName, syntaxError, otherDatabase = "42602", "42601", "0A000"
	if errors.Is(err, pgx.ErrNoRows) || db.Is(err, invalidName, syntaxError, otherDatabase) {
		return ErrNotFound
	}
	return err
}
