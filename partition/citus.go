package partition

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/table"
)

// This file and citus_readers.go hold what is particular to Citus. For
// a table without Sharding, each function here leaves things as they are.

// Sharded reports whether Citus distributes any of the tables.
func Sharded(tables ...*table.Table) bool {
	return slices.ContainsFunc(tables, func(t *table.Table) bool { return t.Sharding != nil })
}

// leeway follows brief. DDL on every shard takes longer than that allows, so only each wait for a lock stays brief.
const leeway = `select set_config('lock_timeout', current_setting('statement_timeout'), true), set_config('statement_timeout', '30s', true)
	where to_regclass('pg_catalog.pg_dist_partition') is not null;`

// oneConnection is what Citus asks for before DDL that reaches a reference table, makes a schema or gives a shard a long name.
const oneConnection = "set local citus.multi_shard_modify_mode = sequential;"

// beforeDDL opens a transaction that will end with DDL on the tables' partitions.
func beforeDDL(tables []*table.Table) string { return when(Sharded(tables...), oneConnection) }

func hasForeignKey(t *table.Table) bool {
	return slices.ContainsFunc(t.Constraints, func(c table.Constraint) bool { return c.Target != "" })
}

// apart returns statements that share a message with others. Citus
// sends its workers the whole message, unless the statement is in a block.
func apart(t *table.Table, statements string) string {
	if !Sharded(t) || statements == ";" {
		return statements
	}
	return "do " + db.Literal("begin "+strings.TrimSuffix(statements, ";")+"; end") + ";"
}

// briefly is apart for statements that run under the brief timeout.
func briefly(t *table.Table, statements string) string {
	return when(Sharded(t), leeway) + apart(t, statements)
}

// distribute returns the statements that give an empty relation shards beside the
// table's, so that rows go straight to their workers and joins with the table stay there.
func distribute(t *table.Table, relation, column string) string {
	if !Sharded(t) {
		return ""
	}
	// The workers must not commit what a crash of the coordinator could still undo.
	return fmt.Sprintf("%s set local synchronous_commit = on; select create_distributed_table(%s, %s, colocate_with => %s);",
		unhurried, db.Literal(relation), db.Literal(cmp.Or(column, t.Sharding.Column.Name)), db.Literal(t.SQL()))
}

// writer is the SQL for the transaction that wrote the row t, in four bytes. Each worker counts its own
// transactions, and at much the same pace, so each shard's are moved far from those of the others.
func (s Scope) writer() string {
	if s.Sharding == nil {
		return "t.xmin"
	}
	return fmt.Sprintf("((t.xmin::text::int8 + width_bucket(worker_hash(t.%s), %s::int[]) * 2654435761) & 4294967295)::oid",
		s.Sharding.Column.SQL(), array(s.Sharding.Starts))
}

// restamp reads the stamp of the rows just copied, which many transactions have written.
func (s *Stage) restamp(ctx context.Context, conn *pgx.Conn) (err error) {
	if !Sharded(s.Table) {
		return nil
	}
	copied := s.Stamp.Rows
	if s.Stamp, err = s.All().Stamp(ctx, conn); err == nil && s.Stamp.Rows != copied {
		return fmt.Errorf("the workers hold %d of the %d rows that were staged", s.Stamp.Rows, copied)
	}
	return err
}

// sizeOf returns the SQL for the bytes in the relation relid.
func sizeOf(t *table.Table) string {
	if Sharded(t) {
		return "citus_relation_size(relid)"
	}
	return "pg_relation_size(relid)"
}

// pin returns statements after which no other session can make a row point at those of the scopes.
func pin(t *table.Table, scopes []Scope, keys []table.Referrer) (statements string) {
	// Rows cannot be locked across shards.
	for _, key := range keys {
		statements += when(Sharded(t), patient+"lock table "+key.Table+" in share mode;"+unhurried)
	}
	for _, scope := range scopes {
		statements += when(!Sharded(t), "select count(*) from (select from "+scope.SQL()+" for update) held;")
	}
	return statements
}

const scratchPrefix = privateSchema + ".scratch_"

// scratchName is a name for one transaction's table on the workers, where none can be temporary.
func scratchName() string { return scratchPrefix + strings.ToLower(rand.Text()) }

// createScratch makes such a table, which nobody else sees if it is dropped before the commit.
func createScratch(ctx context.Context, tx pgx.Tx, t *table.Table, name string, columns []string) error {
	by := t.Sharding.Column
	if slices.Contains(columns, locatorName(by)+" "+by.BaseDefinition()) {
		by.Name = fit("loader:"+by.Name, "")
	}
	// A dry run may come before the schema does.
	_, err := tx.Exec(ctx, apart(t, fmt.Sprintf("if to_regnamespace('%s') is null then create schema %[1]s; end if; create unlogged table %s (%s);",
		privateSchema, name, commas(columns)))+distribute(t, name, by.Name))
	return err
}

// near returns the stored rows for a rule to look in. Citus cannot join them with the preview, which
// is local, so those whose columns match the preview's own are to be fetched before the rules run.
func (p *Preview) near(stored Scope, oid uint32, columns, own []string) Scope {
	if !Sharded(p.Table) {
		return stored
	}
	// A query of a reference table would go whole to a session that cannot see the preview.
	if !slices.Contains(p.Table.Sharding.References, oid) {
		stored = stored.And(fmt.Sprintf("(%s) in (select %s from %s)", db.Idents("t.", columns), db.Idents("", own), p.SQL()))
	}
	name := fmt.Sprintf("%s_near_%d", p.SQL(), len(p.fetches))
	p.fetches = append(p.fetches, "drop table if exists "+name, "create temp table "+name+" on commit drop as select t.* from "+stored.SQL(), "analyze "+name)
	return Scope{From: name, Where: "true"}
}

// rivals are the stored rows that can conflict with the preview's: each unique index has the distribution column.
func (p *Preview) rivals() Scope {
	if !Sharded(p.Table) || p.Unrivalled {
		return p.Others
	}
	by := []string{p.Table.Sharding.Column.Name}
	return p.near(p.Others, p.Table.OID, by, by)
}

// mayLackShard reports whether a row can lack the distribution column, which Citus refuses whatever the definition says.
func mayLackShard(t *table.Table, column table.Column) bool {
	return Sharded(t) && t.Sharding.Column.Name == column.Name && !column.NotNull
}

// RefusedByWorker reports whether a worker has turned down a row in COPY, whose SQLSTATE Citus does not pass on.
func RefusedByWorker(err error) bool {
	server, ok := errors.AsType[*pgconn.PgError](err)
	return ok && server.Routine == "ReportCopyError" && db.Is(err, "XX") && (server.Detail != "" || strings.Contains(server.Message, " violates "))
}

// LostWorker reports whether a worker is out of reach, where the SQLSTATE does not say so.
func LostWorker(err error) bool {
	server, ok := errors.AsType[*pgconn.PgError](err)
	return errors.Is(err, errWorker) || ok && (server.File == "multi_copy.c" || server.Routine == "ReportResultError") &&
		db.Is(err, "XX000", "58030") && !RefusedByWorker(err)
}

// keyed reports whether the key tells a row's shard.
func (s Shape) keyed() bool {
	return s.Sharding != nil && slices.Contains(s.KeyNames(), s.Sharding.Column.Name)
}

// keysOf returns relation in a form in which the table's shards can look for keys in it.
func (s Shape) keysOf(relation string) string {
	if s.Sharding == nil || s.keyed() && strings.HasPrefix(relation, scratchPrefix) {
		return relation
	}
	return "(select " + db.Idents("", s.KeyNames()) + " from " + relation + " offset 0)"
}

// ForChecks calls run with the rows, in such a way that a query means the same as
// on one server: the workers know the zone, and can join the rows with other tables.
func (s Scope) ForChecks(ctx context.Context, tx pgx.Tx, t *table.Table, zone string, run func(Scope) error) error {
	statements := []string{"set local timezone = " + db.Literal(zone)}
	if Sharded(t) {
		statements = []string{"set local citus.propagate_set_commands = local", statements[0], "set local citus.propagate_set_commands = none"}
	}
	scratch := when(Sharded(t) && s.Sharding == nil, scratchName())
	if scratch != "" {
		if err := createScratch(ctx, tx, t, scratch, definitions(t.Columns)); err != nil {
			return err
		}
		statements = append(statements, "insert into "+scratch+" select * from "+Rows(t, s.And("t."+t.Sharding.Column.SQL()+" is not null"))+" r", "analyze "+scratch)
		s = Scope{From: scratch, Where: "true", Sharding: t.Sharding}
	}
	for _, statement := range statements {
		if _, err := tx.Exec(ctx, statement); err != nil {
			return err
		}
	}
	if err := run(s); err != nil || scratch == "" {
		return err
	}
	_, err := tx.Exec(ctx, "drop table "+scratch)
	return err
}

// shard has the patch find a row by its shard too, and keep its lists of rows on the workers.
func (p *Patch) shard() {
	if Sharded(p.Table) {
		p.locator, p.scratch = slices.Insert(p.locator, 2, p.Table.Sharding.Column), scratchName()
	}
}

// move updates the rows whose distribution column changes, which no UPDATE can, and returns how many.
func (p *Patch) move(ctx context.Context, tx pgx.Tx) (int64, error) {
	if !Sharded(p.Table) || p.Reinsert || p.Shape.keyed() || table.Position(p.Shape.Supplied, p.Table.Sharding.Column.Name) < 0 {
		return 0, nil
	}
	column, leaving := p.Table.Sharding.Column, *p
	leaving.Scope = p.Scope.And("t." + column.SQL() + " is distinct from " + value(column))
	tag, err := tx.Exec(ctx, p.Shape.setZone()+leaving.reinsertion())
	if err == nil && tag.RowsAffected() > 0 && slices.ContainsFunc(p.Table.Referrers, func(key table.Referrer) bool { return key.Cascades }) {
		err = fault.Refusef("the input moves rows to another shard by changing column %s, which would cascade like a delete: make the column part of the key", column.Name)
	}
	return tag.RowsAffected(), err
}

// Settle follows the writes. It reads the stamp that a rollback will compare, which
// is Written if byKey, and drops the lists of rows. Nobody else can write meanwhile.
func (p *Patch) Settle(ctx context.Context, tx pgx.Tx, byKey bool) (err error) {
	switch {
	case !Sharded(p.Table):
		return nil
	case p.inserts.rows+p.updates.rows+p.deletes.rows == 0:
	case !byKey:
		p.Stamp, err = p.Scope.Stamp(ctx, tx)
	case p.kept != "":
		p.Written, err = p.Scope.And(p.Shape.KeyIn(p.kept)).Stamp(ctx, tx)
	}
	if err == nil {
		_, err = tx.Exec(ctx, "drop table if exists "+commas([]string{p.temp("keys"), p.temp("updates"), p.temp("deletes"), p.temp("inserts")}))
	}
	return err
}
