package partition

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/spill"
	"warehouse-loader/internal/table"
)

// Patch writes only the rows that differ, in the transaction that read the stored ones.
//
// It finds a stored row again by its place and its writer (ctid and xmin), so it
// needs neither a key nor a lock: a row that someone has changed since is not found,
// which is ErrWritten, and any other write simply comes after the load.
type Patch struct {
	Table *table.Table
	Shape Shape
	// Scope spares the server the partitions that hold none of the rows.
	Scope Scope
	// Stamp starts as that of the stored rows, and follows the writes.
	Stamp Stamp
	// Written is the stamp of the rows inserted and updated.
	Written Stamp

	// Reinsert updates rows by deleting and inserting them in one statement. The server checks a
	// unique index row by row, so that is the only way in which rows can take over each other's values.
	Reinsert bool

	// locator are the columns that find a row, xmin last.
	locator                           []table.Column
	wanted, inserts, updates, deletes *spool
	xid                               uint32
	// kept names what Keep has saved, and scratch begins the names of the lists of rows, if they are on workers.
	kept, scratch string
}

// NewPatch returns an empty patch, which must be closed.
func NewPatch(t *table.Table, shape Shape, space *spill.Space) *Patch {
	system := func(name, sqlType string) table.Column {
		return table.Column{Name: name, Type: table.Type{BaseSQL: sqlType, Binary: true}}
	}
	p := &Patch{Table: t, Shape: shape, wanted: newSpool(space), inserts: newSpool(space), updates: newSpool(space), deletes: newSpool(space)}
	p.locator = []table.Column{system("tableoid", "oid"), system("ctid", "tid"), system("xmin", "xid")}
	p.shard()
	return p
}

// Route has each row looked for in its own partition alone, unless the scope is one day.
func (p *Patch) Route(scope Scope) {
	column := p.Table.Column(p.Table.PartitionColumn)
	if column != nil && column.NotNull && column.Name != scope.same && table.Position(p.locator, column.Name) < 0 {
		p.locator = slices.Insert(p.locator, 2, *column)
	}
}

// Close frees the rows.
func (p *Patch) Close() {
	p.wanted.close()
	p.inserts.close()
	p.updates.close()
	p.deletes.close()
}

// Note takes a change; skip is the number of kept fields with which its Extra begins.
func (p *Patch) Note(c *rowset.Change, skip int) error {
	if c.Kind == rowset.Insert {
		return p.inserts.addAt(c.Position, c.Row)
	}
	if c.Kind != rowset.Update && c.Kind != rowset.Delete {
		return nil
	}
	// Sorted by its locator, the table is written page by page.
	locator := c.Extra[pgcopy.Size(c.Extra, skip):]
	place := locator[:pgcopy.Size(locator, 2)]
	if p.Stamp.Add(xminOf(locator), -1); c.Kind == rowset.Update {
		return p.updates.add(place, locator, c.Row)
	}
	return p.deletes.add(place, locator)
}

func (p *Patch) temp(kind string) string {
	if p.scratch != "" && (kind != "keys" || p.Shape.keyed()) {
		return p.scratch + "_" + kind
	}
	return fmt.Sprintf("pg_temp.loader_%s_%d", kind, p.Table.OID)
}

// create makes an empty list of rows, which lasts no longer than the transaction.
func (p *Patch) create(ctx context.Context, tx pgx.Tx, name string, columns []string) error {
	if strings.HasPrefix(name, scratchPrefix) {
		return createScratch(ctx, tx, p.Table, name, columns)
	}
	_, err := tx.Exec(ctx, "create table "+name+" ("+commas(columns)+") on commit drop")
	return err
}

func (p *Patch) createTemp(ctx context.Context, tx pgx.Tx, kind string, columns []string, rows *spool, reshape func([]byte) []byte) error {
	name := p.temp(kind)
	if err := p.create(ctx, tx, name, columns); err != nil {
		return err
	}
	_, err := rows.copyTo(ctx, tx.Conn(), name, len(columns), reshape)
	return err
}

// BeginPatch begins the transaction of some patches. With holdWriters, nobody else can write or lock their rows until it ends.
func (l Locker) BeginPatch(ctx context.Context, conn *pgx.Conn, tables []*table.Table, holdWriters bool) (tx pgx.Tx, err error) {
	var names []string
	var oids []uint32
	for _, t := range slices.SortedFunc(slices.Values(tables), func(a, b *table.Table) int { return int(a.OID) - int(b.OID) }) {
		names, oids = append(names, when(!holdWriters, "only ")+t.SQL()), append(oids, t.OID)
	}
	lock := brief + "lock table " + commas(names) + " in access share mode;"
	if holdWriters {
		lock = patient + "lock table " + commas(names) + " in share update exclusive mode;" +
			brief + "lock table " + commas(names) + " in exclusive mode;"
	}
	settings, err := l.beforePatch(ctx, conn, tables, holdWriters)
	if err != nil {
		return nil, err
	}
	err = l.retry(ctx, conn, oids, func([]int32) error {
		if tx, err = conn.Begin(ctx); err != nil {
			return err
		}
		// Rows are fetched in the order of their pages, which costs no more than a scan does for each.
		if _, err = tx.Exec(ctx, lock+unhurried+settings+"set local random_page_cost = 1; set constraints all deferred"); err != nil {
			_ = tx.Rollback(context.WithoutCancel(ctx))
		}
		return err
	})
	return tx, err
}

// Send puts the rows to update and to delete on the server, and changes nothing yet.
func (p *Patch) Send(ctx context.Context, tx pgx.Tx) error {
	var locator []string
	for _, column := range p.locator {
		locator = append(locator, locatorName(column)+" "+column.BaseDefinition())
	}
	if p.updates.rows > 0 {
		if err := p.createTemp(ctx, tx, "updates", slices.Concat(locator, definitions(p.Shape.Supplied)), p.updates, nil); err != nil {
			return err
		}
	}
	if p.deletes.rows > 0 {
		if err := p.createTemp(ctx, tx, "deletes", locator, p.deletes, nil); err != nil {
			return err
		}
	}
	return tx.QueryRow(ctx, ownTransaction, db.Unprepared).Scan(&p.xid)
}

func locatorName(column table.Column) string { return db.Ident(fit("loader:"+column.Name, "")) }

// found is true where the table's row, called alias, is the one that the row c points at.
func (p *Patch) found(alias string) string {
	var conditions []string
	for _, column := range p.locator {
		if column.Name == "xmin" && Sharded(p.Table) {
			// There it stands for the shard too, and other writers are held.
			continue
		}
		conditions = append(conditions, alias+"."+column.SQL()+" = c."+locatorName(column))
	}
	return strings.Join(conditions, " and ")
}

// joined is what follows FROM in a query of the rows to update or delete.
func (p *Patch) joined(kind string) string {
	return p.temp(kind) + " c, " + p.Scope.And(p.found("t")).SQL()
}

// write runs an UPDATE or DELETE and returns how many rows it wrote. It steps back from
// a row that another session holds before a deadlock could make that session the victim.
func (p *Patch) write(ctx context.Context, tx pgx.Tx, kind, statement string, expected int64) (int64, error) {
	tag, err := tx.Exec(ctx, p.Shape.setZone()+"set local lock_timeout = 400;"+statement)
	written, vetoed := tag.RowsAffected(), int64(0)
	if err == nil && written != expected {
		// A row that is still as it was read has been passed over by a trigger.
		err = tx.QueryRow(ctx, "select count(*) from "+p.joined(kind), db.Unprepared).Scan(&vetoed)
	}
	const notAvailable, moved = "55P03", "40001"
	if db.Is(err, notAvailable, moved) || err == nil && written+vetoed != expected {
		return 0, ErrWritten
	}
	if err == nil {
		_, err = tx.Exec(ctx, "set local lock_timeout = 0")
	}
	return written, err
}

// Delete deletes, and returns how many rows.
func (p *Patch) Delete(ctx context.Context, tx pgx.Tx) (int64, error) {
	if p.deletes.rows == 0 {
		return 0, nil
	}
	return p.write(ctx, tx, "deletes", fmt.Sprintf("delete from %s t using %s c where %s and %s",
		p.Table.SQL(), p.temp("deletes"), p.Scope.Where, p.found("t")), p.deletes.rows)
}

func (p *Patch) wrote(rows int64) {
	p.Stamp.Add(p.xid, rows)
	p.Written.Add(p.xid, rows)
}

// value is the column of the row c, in the table's type.
func value(column table.Column) string {
	return "c." + column.SQL() + when(!column.Type.Binary, "::"+column.Type.SQL)
}

// Update updates, and returns how many rows.
func (p *Patch) Update(ctx context.Context, tx pgx.Tx) (int64, error) {
	if p.updates.rows == 0 {
		return 0, nil
	}
	var assignments []string
	for _, column := range p.Shape.Supplied {
		if Sharded(p.Table) && column.Name == p.Table.Sharding.Column.Name {
			continue
		}
		if !column.Always {
			assignments = append(assignments, column.SQL()+" = "+value(column))
			continue
		}
		if slices.Contains(p.Shape.KeyNames(), column.Name) {
			continue
		}
		var differs bool
		query := fmt.Sprintf("select exists (select 1 from %s and t.%s <> %s)", p.joined("updates"), column.SQL(), value(column))
		if err := tx.QueryRow(ctx, query, db.Unprepared).Scan(&differs); err != nil || differs {
			return 0, cmp.Or(err, fault.Refusef("the input changes column %s of a stored row, which is GENERATED ALWAYS: make it GENERATED BY DEFAULT, or leave it out of the files", column.Name))
		}
	}
	if p.Shape.Touch != "" {
		assignments = append(assignments, p.Shape.Kept[0].SQL()+" = "+p.Shape.Touch)
	}
	statement := fmt.Sprintf("update %s t set %s from %s c where %s and %s",
		p.Table.SQL(), commas(assignments), p.temp("updates"), p.Scope.Where, p.found("t"))
	if p.Reinsert {
		statement = p.reinsertion()
	}
	moved, err := p.move(ctx, tx)
	if err != nil || moved == p.updates.rows {
		return moved, err
	}
	written, err := p.write(ctx, tx, "updates", statement, p.updates.rows-moved)
	p.wrote(written)
	return moved + written, err
}

// HasTriggers reports whether the table or one of its partitions has a trigger, which would see Reinsert for what it is.
func HasTriggers(ctx context.Context, q db.Querier, t *table.Table) (found bool, err error) {
	err = q.QueryRow(ctx, `select exists (select from pg_trigger where not tgisinternal and tgenabled <> 'D'
		and (tgrelid = $1 or $1 in (select relid::oid from pg_partition_ancestors(tgrelid))))`, t.OID).Scan(&found)
	return found, err
}

func (p *Patch) reinsertion() string {
	var returned []string
	for _, column := range p.Shape.Supplied {
		returned = append(returned, value(column))
	}
	for _, column := range p.Shape.Kept {
		returned = append(returned, "t."+column.SQL())
	}
	names := table.Names(slices.Concat(p.Shape.Supplied, p.Shape.Kept))
	var values []string
	for i, name := range names {
		values = append(values, cmp.Or(when(i == len(p.Shape.Supplied), p.Shape.Touch), db.Ident(name)))
	}
	// The count makes the deletes end before the first insert.
	return fmt.Sprintf(`with gone as (delete from %s t using %s c where %s and %s returning %s)
		insert into %[1]s (%[6]s) overriding system value select %s from gone where (select count(*) from gone) > 0`,
		p.Table.SQL(), p.temp("updates"), p.Scope.Where, p.found("t"), commas(returned), db.Idents("", names), commas(values))
}

// Insert inserts, in the order of the files, and returns how many rows.
func (p *Patch) Insert(ctx context.Context, tx pgx.Tx) (written int64, err error) {
	if p.inserts.rows == 0 {
		return 0, nil
	}
	columns := p.Shape.Supplied
	var reshape func([]byte) []byte
	if p.Shape.Touch != "" && p.Shape.Kept[0].Default == "" {
		now, err := Evaluate(ctx, tx.Conn(), p.Shape.Zone, p.Shape.Kept[0], p.Shape.Touch)
		if err != nil {
			return 0, err
		}
		var longer []byte
		columns = slices.Concat(columns, p.Shape.Kept[:1])
		reshape = func(row []byte) []byte {
			longer = append(append(longer[:0], row...), now...)
			return longer
		}
	}
	if _, err := tx.Exec(ctx, p.Shape.setZone()); err != nil {
		return 0, err
	}
	target := p.Table.SQL() + " (" + db.Idents("", table.Names(columns)) + ")"
	if slices.ContainsFunc(columns, func(c table.Column) bool { return !c.Type.Binary }) {
		written, err = p.insertAsText(ctx, tx, target, columns, reshape)
	} else {
		written, err = p.inserts.copyTo(ctx, tx.Conn(), target, len(columns), reshape)
	}
	p.wrote(written)
	return written, err
}

func (p *Patch) insertAsText(ctx context.Context, tx pgx.Tx, target string, columns []table.Column, reshape func([]byte) []byte) (int64, error) {
	if err := p.createTemp(ctx, tx, "inserts", definitions(columns), p.inserts, reshape); err != nil {
		return 0, err
	}
	var values []string
	for _, column := range columns {
		values = append(values, value(column))
	}
	tag, err := tx.Exec(ctx, "insert into "+target+" overriding system value select "+commas(values)+" from "+p.temp("inserts")+" c")
	return tag.RowsAffected(), err
}

// AdvanceSequence moves a column's sequence past an id that the files have supplied.
func AdvanceSequence(ctx context.Context, q db.Querier, column table.Column, id int64) error {
	_, err := q.Exec(ctx, `select setval(seqrelid, least($2, seqmax)) from pg_sequence, `+column.Sequence+`
		where seqrelid = $1::text::regclass and seqincrement > 0 and last_value <= $2`, column.Sequence, id)
	return err
}
