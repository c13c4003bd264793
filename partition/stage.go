package partition

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/table"
)

// Stage is a day's next partition, built aside. It is an ordinary logged table:
// a temporary one cannot be attached, and an unlogged one is empty after a crash.
type Stage struct {
	*Place
	RunID  int64
	Locker Locker
	// Stamp is that of the staged rows.
	Stamp Stamp
	// Replaces is the stamp of the old partition's rows as they were compared.
	Replaces Stamp

	shape   Shape
	indexes []stageIndex
	fenced  bool
}

// stageIndex is an index under the name it has while staged, and the one it will have.
type stageIndex struct {
	table.Index
	staged, final string
}

const boundsCheck = "loader_bounds"

// asynchronous spares a wait for the disk: a later commit flushes all that came before it.
const asynchronous = "set local synchronous_commit = off;"

func (s *Stage) name() string { return fmt.Sprintf("stage_%d", s.RunID) }

// SQL returns the stage's quoted name.
func (s *Stage) SQL() string { return db.Ident(privateSchema, s.name()) }

// All returns the staged rows as a scope.
func (s *Stage) All() Scope { return Scope{From: s.SQL(), Where: "true", Sharding: s.Table.Sharding} }

func (s *Stage) alter(format string, args ...any) string {
	return "alter table " + s.SQL() + " " + fmt.Sprintf(format, args...)
}

func script(statements []string) string { return strings.Join(statements, ";\n") + ";" }

// Create makes the empty stage, in a transaction of its own: LIKE locks the parent until the commit.
func (s *Stage) Create(ctx context.Context, conn *pgx.Conn, shape Shape) error {
	s.shape = shape
	s.planIndexes()
	if s.Old == nil {
		if err := s.avoidTakenNames(ctx, conn); err != nil {
			return err
		}
	}
	// If the table is itself a partition, ATTACH needs proof of its bounds too.
	var bounds string
	var leftOver bool
	err := conn.QueryRow(ctx, "select concat_ws(' and ', $1::text, pg_get_partition_constraintdef($2)), to_regclass($3) is not null",
		db.Unprepared, s.Check, s.Table.OID, s.SQL()).Scan(&bounds, &leftOver)
	if err == nil && leftOver {
		// An earlier attempt could not drop it, perhaps because of a dump.
		err = s.Locker.retry(ctx, conn, s.relations(), func(settledDumps []int32) error {
			_, err := conn.Exec(ctx, dropping(settledDumps, s.relations(), "drop table if exists "+s.SQL()))
			return err
		})
	}
	if err != nil {
		return err
	}
	statements := []string{
		fmt.Sprintf("create table %s (like %s including defaults including generated including constraints including storage including compression, constraint %s check (%s))%s",
			s.SQL(), s.Table.SQL(), boundsCheck, bounds, s.storageClauses()),
		revokeDefaults(s.SQL()),
		// A worker that took up the stage would hold up its index builds and the swap.
		s.alter("set (autovacuum_enabled = false)"),
	}
	if s.Table.RowSecurity || s.Model != nil && s.Model.RowSecurity {
		statements = append(statements, s.alter("enable row level security"))
	}
	for i, column := range shape.Kept {
		if value := shape.newValue(i); value != "" {
			statements = append(statements, s.alter("alter %s set default %s", column.SQL(), value))
		}
	}
	statements = append(statements, s.beforeRows()...)
	return s.Locker.exec(ctx, conn, s.relations(), asynchronous+"set local default_tablespace = '';"+
		briefly(s.Table, script(statements))+distribute(s.Table, s.SQL(), ""))
}

// revokeDefaults takes back what default privileges have granted on a new table.
func revokeDefaults(relation string) string {
	return "do " + db.Literal(fmt.Sprintf(`declare who text; begin
		for who in select distinct case grantee when 0 then 'public' else grantee::regrole::text end
			from pg_class, aclexplode(relacl) where oid = %[1]s::regclass and grantee <> relowner loop
			execute format('revoke all on %%s from %%s', %[1]s, who);
		end loop; end`, db.Literal(relation)))
}

// avoidTakenNames renames a new partition or index whose name some other relation has.
func (s *Stage) avoidTakenNames(ctx context.Context, conn *pgx.Conn) error {
	names := []*string{&s.Name}
	for i := range s.indexes {
		names = append(names, &s.indexes[i].final)
	}
	var wanted []string
	for _, name := range names {
		wanted = append(wanted, *name)
	}
	var free []bool
	err := conn.QueryRow(ctx, `select array(select to_regclass(format('%I.%I', $1::text, name)) is null and name <> all (($2::text[])[:at - 1])
		from unnest($2::text[]) with ordinality u(name, at) order by at)`, db.Unprepared, s.Schema, wanted).Scan(&free)
	for i := range free {
		if !free[i] {
			*names[i] = fit(*names[i], fmt.Sprintf("_%d_%d", s.RunID, i))
		}
	}
	return err
}

// Copy fills the stage with frozen rows, which even a snapshot older than the load can see.
// Such a snapshot would miss any later change, so the rows are final.
func (s *Stage) Copy(ctx context.Context, conn *pgx.Conn, rows Outcome) error {
	var xid uint32
	var copied int64
	err := s.Locker.retry(ctx, conn, s.relations(), func([]int32) error {
		return inTransaction(ctx, conn, asynchronous+s.shape.setZone()+patient+"truncate "+s.SQL()+";"+unhurried, func() (err error) {
			if copied, err = rows.copyTo(ctx, conn, s.SQL(), ", freeze", false); err != nil {
				return err
			}
			return conn.QueryRow(ctx, ownTransaction, db.Unprepared).Scan(&xid)
		})
	})
	s.Stamp = Stamp{}
	if s.Stamp.Add(xid, copied); err != nil {
		return err
	}
	return s.restamp(ctx, conn)
}

func (s *Stage) finish(ctx context.Context, conn *pgx.Conn, builds []string) error {
	statements := slices.Concat(builds, s.afterRows())
	if s.Stamp.Rows > 0 {
		statements = append(statements, "analyze "+s.SQL())
	}
	// This commit waits for the disk and for standbys, so that the one under the lock has little to wait for.
	if _, err := conn.Exec(ctx, apart(s.Table, script(statements))); err != nil {
		return err
	}
	// Adding a foreign key locks its target against writes; validating it does not.
	for _, key := range s.foreignKeys() {
		name := db.Ident(key.Name)
		unchecked := strings.HasSuffix(key.Definition, " NOT VALID") || strings.HasSuffix(key.Definition, " NOT ENFORCED")
		add := s.alter("add constraint %s %s %s;", name, key.Definition, when(!unchecked, "not valid"))
		if err := s.Locker.exec(ctx, conn, s.relations(), briefly(s.Table, add+comment("constraint "+name+" on "+s.SQL(), key.Comment))); err != nil {
			return err
		}
		if _, err := conn.Exec(ctx, when(!unchecked, s.alter("validate constraint %s", name))); err != nil {
			return err
		}
	}
	return nil
}

// relations are those whose locks a stage can have to wait for.
func (s *Stage) relations() []uint32 {
	oids := []uint32{s.Table.OID}
	if s.Old != nil {
		oids = append(oids, s.Old.OID)
	}
	if s.Default != nil {
		oids = append(oids, s.Default.OID)
	}
	for _, key := range s.foreignKeys() {
		oids = append(oids, key.TargetOID)
	}
	return oids
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
