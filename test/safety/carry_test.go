package safety_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
)

var dumpNoise = regexp.MustCompile(`(?m)^(--|\\(un)?restrict).*\n`)

// definitions returns the statements that would rebuild all but the loader's own schemas.
func definitions(f *fixture) []string {
	dump := output(f.T, client(f, "pg_dump", "--schema-only", "-N", "loader", "-N", "loader_stage"))
	statements := strings.Split(dumpNoise.ReplaceAllString(dump, ""), ";\n")
	for i := range statements {
		statements[i] = strings.TrimSpace(statements[i])
	}
	return statements
}

func expectSame(t testing.TB, before, after []string) {
	t.Helper()
	for _, statement := range before {
		if !slices.Contains(after, statement) {
			t.Errorf("lost: %s", statement)
		}
	}
	for _, statement := range after {
		if !slices.Contains(before, statement) {
			t.Errorf("gained: %s", statement)
		}
	}
}

// newTablespace makes one in the server's own folder. Like a role, it comes before the fixture.
func newTablespace(t *testing.T) string {
	conn := pgtest.Connect(t)
	name := conn.Config().Database
	run(t, conn, "set allow_in_place_tablespaces = on")
	run(t, conn, "create tablespace "+name+" location ''")
	t.Cleanup(func() { run(t, conn, "drop tablespace "+name) })
	return name
}

const adornedDDL = `
	create schema days authorization {owner};
	create table customers (id int primary key);
	insert into customers values (1), (2);
	create function noop() returns trigger language plpgsql as 'begin return new; end';
	create table orders (
		gone int, day date not null, id int not null, version int not null references customers,
		serial bigint generated always as identity, note text default 'parent' collate "C",
		twice int generated always as (id * 2) stored, primary key (day, id), check (id > 0)
	) partition by range (day);
	alter table orders drop gone;
	create index by_note on orders (lower(note) desc) include (version) where version > 0;
	create table days.orders_20260906 partition of orders (id not null) for values from ('2026-09-06') to ('2026-09-07')
		with (fillfactor = 70, autovacuum_enabled = true, toast.autovacuum_vacuum_threshold = 9) tablespace {space};
	alter table orders owner to {owner};
	set search_path = days, public;
	alter table orders_20260906 owner to {owner},
		alter note set storage external, alter note set compression pglz, alter note set statistics 500,
		alter note set (n_distinct = 5), alter note set default 'own', alter note set not null,
		add constraint own_check check (day = '2026-09-06'), add constraint lax check (id < 1000) not valid,
		add constraint own_key unique (id) deferrable initially deferred,
		add constraint apart exclude (serial with =),
		add constraint own_reference foreign key (version) references customers on delete cascade,
		enable row level security, force row level security;
	create unique index ix_orders_20260906_id on orders_20260906 (id, version) with (fillfactor = 50) tablespace {space};
	create index own_expression on orders_20260906 ((id % 7));
	alter index own_expression alter 1 set statistics 77;
	alter table orders_20260906 cluster on ix_orders_20260906_id, replica identity using index ix_orders_20260906_id;
	grant select, insert on orders_20260906 to {reader} with grant option;
	grant update (note), select (id) on orders_20260906 to public;
	revoke truncate on orders_20260906 from {owner};
	create policy mine on orders_20260906 as restrictive for update to {reader}
		using (exists (select from customers c where c.id = orders_20260906.version)) with check (note <> ' orders_20260906.');
	create trigger own_trigger before update on orders_20260906 for each row when (new.id > 1) execute function noop('a');
	create constraint trigger late_trigger after insert on orders_20260906 deferrable for each row execute function noop();
	alter table orders_20260906 enable replica trigger own_trigger;
	create statistics orders_20260906_pairs (ndistinct) on id, version from orders_20260906;
	alter statistics orders_20260906_pairs set statistics 200;
	alter statistics orders_20260906_pairs owner to {owner};
	comment on table orders_20260906 is 'it''s $$ 100%\';
	comment on column orders_20260906.note is 'column';
	comment on index own_expression is 'index';
	comment on constraint own_check on orders_20260906 is 'check';
	comment on constraint own_key on orders_20260906 is 'key';
	comment on constraint own_reference on orders_20260906 is 'reference';
	comment on policy mine on orders_20260906 is 'policy';
	comment on trigger own_trigger on orders_20260906 is 'trigger';
	comment on statistics orders_20260906_pairs is 'statistics';
	reset search_path;
	alter default privileges grant all on tables to {reader};`

func adorned(t *testing.T) (f *fixture, owner, reader string) {
	owner, reader = newRole(t, "owner"), newRole(t, "reader")
	names := strings.NewReplacer("{owner}", owner, "{reader}", reader, "{space}", newTablespace(t))
	return loadertest.New(t, names.Replace(adornedDDL)), owner, reader
}

func TestASwapChangesNothingButTheRows(t *testing.T) {
	t.Parallel()
	f, _, _ := adorned(t)
	before := definitions(f)
	for _, job := range []func(){
		func() { f.Load(orders, rows(10, 1)) },
		func() { f.Load(orders, rows(12, 2)) },
		func() { f.Run(loadertest.RollbackJob(orders)) },
	} {
		job()
		expectSame(t, before, definitions(f))
	}
	f.Expect("select distinct mode from loader.runs", "swap")
	f.Expect("select count(distinct serial), sum(twice) from orders", "10|110")
}

func TestAFirstPartitionTakesAfterItsSibling(t *testing.T) {
	t.Parallel()
	f, _, _ := adorned(t)
	traits := func(name string) string {
		return f.Query(fmt.Sprintf(`select relnamespace::regnamespace, relowner::regrole, relacl, reloptions, reltablespace, relrowsecurity,
			relforcerowsecurity, relreplident,
			array(select (attname, attacl, attstorage, attstattarget, attoptions) from pg_attribute where attrelid = c.oid and attnum > 0 order by attname),
			array(select regexp_replace(pg_get_indexdef(indexrelid), 'INDEX .* USING', '') || indisclustered from pg_index where indrelid = c.oid order by 1),
			array(select replace(pg_get_expr(polqual, c.oid), relname, '') || pg_get_expr(polwithcheck, c.oid) from pg_policy where polrelid = c.oid),
			array(select (tgname, tgenabled) from pg_trigger where tgrelid = c.oid and not tgisinternal order by 1),
			array(select stxkind::text from pg_statistic_ext where stxrelid = c.oid),
			array(select pg_get_constraintdef(oid) from pg_constraint where conrelid = c.oid and contype <> 'c' and contype <> 'n' order by 1)
			from pg_class c where relname = '%s'`, name))
	}
	for i, mode := range modes {
		f.Run(jobOn(f, today+day.Day(1+i), inMode(mode), rows(10, 1)))
		if got, want := traits(fmt.Sprint("orders_2026090", 7+i)), traits("orders_20260906"); got != want {
			t.Errorf("%s gave\n%s\nwant\n%s", mode, got, want)
		}
	}
	f.Expect("select indexname from pg_indexes where indexname like 'ix%' order by 1 desc limit 1", "ix_orders_20260909_id")
}

func TestAKeptVersionStandsInNobodysWay(t *testing.T) {
	t.Parallel()
	f, _, _ := adorned(t)
	f.Load(orders, rows(10, 1))
	f.Load(orders, rows(10, 2))
	f.Exec(`delete from customers where id = 1; drop table orders; drop table customers; drop function noop`)
	f.Expect("select count(*) from loader_stage.kept_2", "10")
}

// readable returns the loader's tables from which a role gets a row.
func readable(f *fixture, role string) []string {
	var names []string
	conn := pgtest.Open(f.T, urlOf(f, role))
	for name := range strings.Lines(f.Query(`select oid::regclass from pg_class
		where relkind = 'r' and relnamespace = 'loader_stage'::regnamespace`)) {
		var found bool
		err := conn.QueryRow(f.T.Context(), "select exists (table "+name+")").Scan(&found)
		if err != nil && !db.Is(err, db.NoPrivilege) {
			f.T.Error(err)
		}
		if found {
			names = append(names, name)
		}
	}
	return names
}

func TestNobodyReadsAStageOrAKeptVersionPastTheLiveRowsRules(t *testing.T) {
	t.Parallel()
	analyst, auditor := newRole(t, "analyst"), newRole(t, "auditor")
	f := loadertest.New(t, ordersDDL+`
		alter table orders enable row level security;
		create policy few on orders using (id = 1);
		grant select on orders to `+analyst+`;
		grant pg_read_all_data to `+auditor+`;
		alter default privileges grant usage on schemas to `+analyst+`;
		alter default privileges grant select on tables to `+analyst+`, public;`)
	expectPrivate := func() {
		for _, role := range []string{analyst, auditor} {
			if names := readable(f, role); len(names) > 0 {
				t.Errorf("%s reads %s", role, names)
			}
		}
	}
	f.Load(orders, rows(10, 1))
	f.Expect("select has_schema_privilege('"+analyst+"', 'loader_stage', 'usage')", "f")
	// Even someone who is let into the schema finds nothing.
	f.Exec("grant usage on schema loader_stage to public; grant select on orders_20260906 to " + analyst)
	at(f, "publish", expectPrivate)
	f.Load(orders, rows(10, 2))
	expectPrivate()
	f.Load(inMode(config.Patch), rows(10, 3))
	expectPrivate()
	f.Expect("select count(*) from loader_stage.kept_3", "10")

	f.Run(jobOn(f, today-1, orders, rows(10, 1)))
	seenBy(f, pgtest.Open(t, urlOf(f, auditor))).Expect("select count(*) from (table orders_20260905 union all table orders_20260906) t where id > 1", "0")
	f.Expect("select has_table_privilege('public', 'orders_20260905', 'select')", "f")

	f.Refuse(f.Job(orders, "id,version\n1,confidential\n"), "confidential")
	f.Expect("select has_table_privilege('"+analyst+"', 'loader.rejects', 'select')", "f")
	seenBy(f, pgtest.Open(t, urlOf(f, analyst))).Expect("select count(*) from loader.runs r where r::text like '%confidential%'", "0")
}

func TestATriggersMessageStaysOutOfTheRunLog(t *testing.T) {
	for _, state := range []string{"P0001", "XY123"} {
		f := loaded(t, `create function veto() returns trigger language plpgsql as
			$$ begin raise 'bad value %', new.version using errcode = '`+state+`'; end $$;
			create trigger veto before update on orders for each row execute function veto()`)
		f.Refuse(f.Job(orders, rows(10, 987654)), "bad value 987654")
		f.Expect("select count(*) from loader.runs where error like '%987654%'", "0")
	}
}

func TestPartmanGoesOnManagingTheTable(t *testing.T) {
	t.Parallel()
	f := loadertest.New(t, ordersDDL)
	if f.Query("select count(*) from pg_available_extensions where name = 'pg_partman'") == "0" {
		if f.Query("select current_setting('server_version_num')::int / 10000") != "15" {
			t.Skip("pg_partman is tested with PostgreSQL 15")
		}
		pgtest.Missing(t, "pg_partman")
	}
	f.Exec(`create schema partman; create extension pg_partman schema partman;
		create table template (like orders); create index on template (version);
		select partman.create_parent('public.orders', 'day', 'native', 'daily', p_template_table := 'public.template')`)
	now := dayOf(f, "select current_date")
	before := definitions(f)
	f.Run(jobOn(f, now, orders, rows(10, 1)))
	f.Run(jobOn(f, now, orders, rows(10, 2)))
	expectSame(t, before, definitions(f))

	// The first day past those that pg_partman has made.
	next := dayOf(f, "select to_date(max(partition_tablename), '\"orders_p\"YYYY_MM_DD') + 1 from partman.show_partitions('public.orders')")
	f.Run(jobOn(f, next, orders, rows(10, 1)))
	f.Expect(fmt.Sprintf("select distinct tableoid::regclass::text = to_char(day, '\"orders_p\"YYYY_MM_DD') from orders where day = '%s'", next), "t")
	f.Expect("select distinct mode from loader.runs", "swap")
	f.Exec("select partman.run_maintenance()")
	f.Expect("select count(*) > 10 from partman.show_partitions('public.orders')", "t")
	f.Expect("select count(*), count(*) filter (where tableoid = 'orders_default'::regclass) from orders", "20|0")
}

func dayOf(f *fixture, query string) (d day.Day) {
	f.T.Helper()
	if err := f.Conn.QueryRow(f.T.Context(), query).Scan(&d); err != nil {
		f.T.Fatal(err)
	}
	return d
}

func TestIdsGoOnFromTheParentsSequence(t *testing.T) {
	f := loadertest.New(t, ordersDDL+"alter table orders add serial int generated by default as identity")
	f.Load(orders, rows(3, 1))
	f.Run(jobOn(f, today+1, orders, rows(3, 1)))
	f.Run(jobOn(f, today+2, orders, "id,version,serial\n1,1,50\n"))
	f.Exec("insert into orders values ('2026-09-06', 4, 1)")
	f.Expect("select array_agg(serial order by serial) from orders", "{1,2,3,4,5,6,50,51}")
}
