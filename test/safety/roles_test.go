package safety_test

import (
	"net/url"
	"strings"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/loadertest"
)

// owned returns a fixture whose loader is a member of the table's owner, after ddl, in which {owner} and {etl} are the two.
func owned(t *testing.T, ddl string) *fixture {
	owner, etl := newRole(t, "owner"), newRole(t, "etl")
	f := loadertest.New(t, strings.NewReplacer("{owner}", owner, "{etl}", etl).Replace(ordersDDL+todayDDL+`
		insert into orders select '2026-09-06', generate_series(1, 10), 1;
		alter table orders owner to {owner}; alter table orders_20260906 owner to {owner};
		grant {owner} to {etl}; grant create on schema public to {owner};`+ddl))
	loadAs(f, etl)
	return f
}

func TestAMemberOfTheOwnerSwaps(t *testing.T) {
	t.Parallel()
	f := owned(t, customersDDL+`grant select, references on customers to {owner};
		create table orders_rest partition of orders default; alter table orders_rest owner to {owner};
		alter table orders enable row level security, force row level security;`)
	before := definitions(f)
	f.ExpectCounts(f.Load(orders, rows(11, 2)), "inserted 1, updated 10")
	f.Run(loadertest.RollbackJob(orders))
	expectSame(t, before, definitions(f))
	f.Run(jobOn(f, today+1, orders, rows(3, 1)))
	f.Expect("select distinct mode from loader.runs", "swap")
	f.Expect("select count(distinct tableowner), count(*) from pg_tables where tablename like 'orders%'", "1|4")
	f.Expect(summary, whole(10, 1))
	expectTidy(f)
}

func TestARoleThatCannotSwapPatchesAndSaysWhy(t *testing.T) {
	for name, c := range map[string]struct{ ddl, reason string }{
		"only DML rights": {`revoke {owner} from {etl}; grant select, insert, update, delete on orders to {etl};
			create table orders_rest partition of orders default;`, "owner"},
		"no CREATE":           {"revoke create on schema public from {owner}", "CREATE on schema public"},
		"an owner without it": {"revoke create on schema public from {owner}; grant create on schema public to {etl}", "CREATE on schema public"},
		"no REFERENCES":       {customersDDL, "customers"},
		"another's default":   {"create table orders_rest partition of orders default", "orders_rest"},
		"another's large default": {`create table orders_rest partition of orders default; grant all on orders_rest to {owner};
			insert into orders select '2020-01-01', generate_series(1, 50000), 1`, "orders_rest, which belongs to another role"},
		"a partition's policies": {"alter table orders_20260906 enable row level security, force row level security", "row-level security"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := owned(t, c.ddl)
			r := f.Load(orders, "id,version\n2,2\n3,1\n4,1\n5,1\n6,1\n11,1\n")
			f.ExpectCounts(r, "inserted 1, updated 1, unchanged 4, deleted 5")
			expectMode(f, r, config.Patch, c.reason)
			f.Run(loadertest.RollbackJob(orders))
			f.Expect(summary, whole(10, 1))
			expectTidy(f)
		})
	}
}

func TestARoleThatCannotCreateAPartitionGetsTheDDL(t *testing.T) {
	t.Parallel()
	f := owned(t, "revoke {owner} from {etl}; grant select, insert, update, delete on orders to {etl}; create table orders_rest partition of orders default")
	job := jobOn(f, today+1, orders, rows(3, 1))
	_, ddl, _ := strings.Cut(f.Fail(job, "cannot create the partition").Error(), "\n\n")
	expectTidy(f)
	f.Exec(ddl)
	f.ExpectCounts(f.Run(job), "inserted 3")
}

func TestForcedRowSecurityNeverGivesWrongCounts(t *testing.T) {
	t.Parallel()
	f := owned(t, `alter table orders enable row level security, force row level security; create policy few on orders using (id < 3)`)
	for _, mode := range modes[1:] {
		_ = f.Fail(f.Job(inMode(mode), rows(10, 2)), "BYPASSRLS")
	}
	f.Expect(summary, whole(10, 1))
	f.Exec("alter role " + f.Loader.Pool.Config().ConnConfig.User + " bypassrls")
	f.ExpectCounts(f.Load(inMode(config.Patch), rows(11, 2)), "inserted 1, updated 10")
}

func TestARolesSettingsChangeNothing(t *testing.T) {
	t.Parallel()
	etl := newRole(t, "etl")
	ddl := `create schema shop authorization ` + etl + `; set role ` + etl + `;
		create type shop.kind as enum ('é', 'b');
		create table shop.events (at timestamptz not null, id int, kind shop.kind default 'é', span interval, tags text[], ratio float8,
			note text default 'back\slash' check (note like '%\\%'), primary key (at, id)) partition by range (at);
		create table shop.events_20261024 partition of shop.events for values from ('2026-10-24 00:00+02') to ('2026-10-25 00:00+02');
		reset role;`
	for _, setting := range []string{
		"timezone = 'Pacific/Kiritimati'", "datestyle = 'SQL, DMY'", "intervalstyle = sql_standard", "search_path = ''",
		"statement_timeout = 200", "lock_timeout = 1", "idle_in_transaction_session_timeout = 1", "default_transaction_isolation = serializable",
		"standard_conforming_strings = off", "client_encoding = LATIN1", "extra_float_digits = -10", "quote_all_identifiers = on",
		"array_nulls = off", "synchronous_commit = off", "transform_null_equals = on", "constraint_exclusion = off",
	} {
		ddl += "alter role " + etl + " set " + setting + ";"
	}
	f := loadertest.New(t, ddl)
	loadAs(f, etl)
	events := config.NewTable("shop.events")
	events.Zone, _ = config.ParseZone("Europe/Berlin")
	events.Checks = []config.Check{{Name: "outlasts the timeout", Query: "select from pg_sleep(0.25) s where s::text <> ''"}}
	const longDay = today + 49 // 25 hours
	file := "at,id,span,tags,ratio\n2026-10-25 00:00,1,-1 day +2 hours,\"{a,NULL}\",0.1234567890123\n2026-10-25 23:59,2,,,\n"
	f.ExpectCounts(f.Run(jobOn(f, longDay, events, file)), "inserted 2")
	for i, mode := range modes {
		events.Mode = mode
		r := f.Run(jobOn(f, longDay, events, strings.Replace(file, "2,,,", "2,,,"+string(rune('1'+i)), 1)))
		f.ExpectCounts(r, "updated 1, unchanged 1")
		expectMode(f, r, mode, "")
	}
	f.Expect("select *, tags[2] is null from shop.events where id = 1", `2026-10-24 22:00:00+00|1|é|-1 days +02:00:00|{a,NULL}|0.1234567890123|back\slash|t`)
	f.Expect("select pg_get_expr(relpartbound, oid) from pg_class where relname = 'events_20261025'",
		"FOR VALUES FROM ('2026-10-24 22:00:00+00') TO ('2026-10-25 23:00:00+00')")
	f.Expect("select distinct table_name, day from loader.runs", "shop.events|2026-10-25")
	var durability string
	if err := f.Loader.Pool.QueryRow(t.Context(), "show synchronous_commit").Scan(&durability); err != nil || durability == "off" {
		t.Errorf("a commit would not survive a crash: %s, %v", durability, err)
	}
}

func TestNoPasswordIsShownOrLogged(t *testing.T) {
	t.Parallel()
	f := owned(t, "")
	address := urlOf(f, f.Loader.Pool.Config().ConnConfig.User)
	good, bad := f.Write("good.csv", rows(10, 2)), f.Write("bad.csv", "id,version\nx,y\n")
	closed := newProxy(t, f.URL)
	closed.close()
	for _, c := range []struct {
		address, file string
		status        int
	}{
		{address, good, 0},
		{address, bad, 3},
		{changed(t, address, func(u *url.URL) { u.Path = "/no_such_database" }), good, 1},
		{changed(t, address, func(u *url.URL) { u.User = url.UserPassword("no_such_role", password) }), good, 1},
		{closed.route(address), good, 1},
		{changed(t, address, func(u *url.URL) { u.RawQuery = "sslmode=wrong&password=" + password }), good, 2},
	} {
		stdout, stderr, status := f.Call("reload", "-v", "--json", "--table", "orders", "--day", "2026-09-06", "--file", c.file, "--database", c.address)
		if status != c.status || strings.Contains(stdout+stderr, password) {
			t.Errorf("status %d, want %d and no password: %s%s", status, c.status, stdout, stderr)
		}
	}
	for _, mistake := range [][]string{
		{"reload", "--day", "2026-09-06", address},
		{address},
		{"reload", "--day", "2026-09-06", "--config", f.Write("unclosed.yaml", "database: \""+address+"\ntables: []")},
		{"reload", "--day", "2026-09-06", "--config", f.Write("indented.yaml", "database: "+address+"\n  tables: []")},
		{"reload", "--day", "2026-09-06", "--config", f.Write("no-space.yaml", "database:"+address)},
	} {
		if _, stderr, status := f.Call(mistake...); status != 2 || strings.Contains(stderr, password) {
			t.Errorf("status %d, want 2 and no password: %s", status, stderr)
		}
	}
	if dump := output(t, client(f, "pg_dump", "--data-only", "-n", "loader")); strings.Contains(dump, password) || !strings.Contains(dump, "good.csv") {
		t.Errorf("the run log holds: %s", dump)
	}
}

// The errors of a connection quote its host, its database and its settings. Opening makes none.
func TestAnAddressWhosePasswordWouldBeMisreadIsRefused(t *testing.T) {
	for address, refused := range map[string]bool{
		"postgres://etl:12/secret@127.0.0.1/shop":                       true,
		"postgres://etl:12?secret@127.0.0.1/shop":                       true,
		"postgres://etl:12#secret@127.0.0.1/shop":                       true,
		"postgres://etl:secret%zz@127.0.0.1/shop":                       true,
		"postgresql+psycopg://etl:secret@127.0.0.1/shop?sslmode=prefer": true,
		"host=127.0.0.1 password='secret":                               true,
		"postgres://etl:12%2Fsecret@127.0.0.1/shop":                     false,
		"postgres://127.0.0.1/shop?user=etl@site&password=secret@1":     false,
		"host=127.0.0.1 user=etl@site password=secret/@1":               false,
	} {
		pool, err := db.Open(t.Context(), address)
		if err == nil {
			pool.Close()
		}
		if fault.IsUsage(err) != refused || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestOddNamesStayText(t *testing.T) {
	t.Parallel()
	const odd = `a"b'c $$ $1 %s %I \ ;-- {new} é`
	long := func(start string) string { return start + odd + strings.Repeat("x", 63-len(start+odd)) }
	role := newRole(t, odd)
	schema, table, column, key := long("s"), long("t"), long("c"), long("k")
	f := loadertest.New(t, strings.NewReplacer(
		"{schema}", db.Ident(schema), "{table}", db.Ident(schema, table), "{partition}", db.Ident(schema, long("p")), "{role}", db.Ident(role),
		"{column}", db.Ident(column), "{key}", db.Ident(key), "{day}", db.Ident(long("d")), "{object}", db.Ident(long("o")),
		"{own}", db.Ident(long("p")), "{target}", db.Ident(schema, long("r")), "{rest}", db.Ident(schema, long("z")), "{text}", db.Literal(odd),
	).Replace(`
		create schema {schema} authorization {role}; set role {role};
		create table {target} ({key} int primary key); insert into {target} values (1), (2), (3);
		create table {table} (gone int, {day} date not null, {key} int references {target}, {column} text, t text default {text},
			primary key ({day}, {key})) partition by range ({day});
		create table {partition} partition of {table} for values from ('2026-09-06') to ('2026-09-07');
		alter table {table} drop gone;
		create table {rest} partition of {table} default;
		insert into {table} select date '1900-01-01' + n, 1 from generate_series(1, 15000) n;
		create index {object} on {partition} ({column}) where {column} <> {text};
		alter table {partition} add constraint {object} check ({column} <> '');
		create statistics {schema}.{object} on {key}, {column} from {partition};
		create policy {object} on {partition} to {role} using (exists (select from {target} r where r.{key} = {own}.{key}));
		create trigger {object} before update on {partition} for each row execute function suppress_redundant_updates_trigger();
		grant select ({column}) on {partition} to public;
		comment on table {partition} is {text};
		reset role;`))
	loadAs(f, role)
	settings := config.NewTable(db.Ident(schema, table))
	settings.Checks = []config.Check{{Name: odd, Query: "select from {new} where t is null"}}
	quoted := func(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }
	load := func(offset int, value string) string {
		job := f.Job(settings, "")
		job.Day += day.Day(offset)
		job.Targets[0].Location = f.Write(`a"b'c $$ $1 %s ;-- é.csv`, quoted(key)+","+quoted(column)+"\n1,"+quoted(odd)+"\n2,"+quoted(value)+"\n")
		r := f.Run(job)
		expectMode(f, r, settings.Mode, "")
		return loadertest.Counts(r)
	}
	before := definitions(f)
	load(0, "first")
	for _, settings.Mode = range modes {
		if counts := load(0, odd+string(settings.Mode)); counts != "updated 1, unchanged 1" {
			t.Errorf("%s: %s", settings.Mode, counts)
		}
		f.Run(loadertest.RollbackJob(settings))
		f.Expect("select count(*) from "+settings.Name+" where "+db.Ident(column)+" = 'first'", "1")
	}
	expectSame(t, before, definitions(f))
	for i, mode := range modes {
		settings.Mode = mode
		load(1+i, odd)
	}
	f.Expect("select count(distinct tableoid), count(*) from "+settings.Name+" where t = "+db.Ident(column), "4|7")
	expectTidy(f)
}

func TestTablesWhoseLongNamesBeginAlikeGetPartitionsOfTheirOwn(t *testing.T) {
	f := loadertest.New(t, "")
	for _, end := range []string{"a", "b"} {
		name := strings.Repeat("é", 31) + end
		f.Exec(strings.ReplaceAll(ordersDDL, "orders", name))
		for offset := range 2 {
			for version := range 2 {
				f.Run(jobOn(f, today+day.Day(offset), config.NewTable(name), rows(3, version)))
			}
		}
		f.Expect("select count(distinct tableoid), count(*), min(version) from "+name, "2|6|1")
	}
}

func TestARoleThatOwnsTheTwoSchemasNeedsNoCreateOnTheDatabase(t *testing.T) {
	t.Parallel()
	f := owned(t, "create schema loader authorization {etl}; create schema loader_stage authorization {etl}")
	f.Exec("revoke create on database " + f.Conn.Config().Database + " from " + f.Loader.Pool.Config().ConnConfig.User)
	expectMode(f, f.Load(orders, rows(10, 2)), config.Swap, "")
}
