package citus_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/loader"
)

const (
	ordersDDL = `create table orders (day date, id int, version int not null check (version >= 0), primary key (day, id)) partition by range (day);
		create index on orders (version);
		select create_distributed_table('orders', 'id')`
	itemsDDL = `create table items (day date, id int, version int, primary key (day, id)) partition by range (day);
		select create_distributed_table('items', 'id')`
	summary  = "select count(*), min(id), max(id), string_agg(distinct version::text, ',') from orders"
	leftover = "select count(*) from pg_class where relkind = 'r' and relname ~ '^(stage|scratch)_'"
)

var modes = []config.Mode{config.Swap, config.Patch, config.Upsert}

func settings(name string, mode config.Mode) config.Table {
	t := config.NewTable(name)
	t.Mode = mode
	return t
}

// rows are the ids from first to last, in one version.
func rows(first, last, version int) string {
	var text strings.Builder
	text.WriteString("id,version\n")
	for id := first; id <= last; id++ {
		fmt.Fprintf(&text, "%d,%d\n", id, version)
	}
	return text.String()
}

func inEachMode(t *testing.T, test func(c cluster, orders config.Table), ddl ...string) {
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) { test(newCluster(t, ddl...), settings("orders", mode)) })
	}
}

func TestCitusReloadsByDigest(t *testing.T) {
	inEachMode(t, func(c cluster, orders config.Table) {
		// So little memory that these rows are a large input.
		c.Loader = loadertest.NewLoader(c.T, c.URL, 1<<20)
		c.ExpectCounts(c.Load(settings("orders", config.Swap), rows(1, 3000, 1)), "inserted 3000")
		c.Expect("select count(*) from loader_stage.digest_1 where length(part) = 8", "1")
		c.ExpectCounts(c.Load(orders, rows(1, 3000, 1)+"\n"), "unchanged 3000")
		c.ExpectCounts(c.Load(orders, rows(1, 3001, 1)), "inserted 1, unchanged 3000")
		c.ExpectCounts(c.Load(orders, rows(1, 3001, 1)+"7,2\n"), "updated 1, unchanged 3000, duplicates 1")
		c.Exec("update orders set version = 5 where id = 9")
		c.ExpectCounts(c.Load(orders, rows(1, 3001, 1)), "updated 2, unchanged 2999")
		c.Expect(summary, "3001|1|3001|1")
		c.Run(loadertest.RollbackJob(orders))
		c.Expect(summary, "3001|1|3001|1,2,5")
		c.Expect(leftover, "0")
	}, ordersDDL)
}

func TestCitusCountsRerunsAndRollsBack(t *testing.T) {
	inEachMode(t, func(c cluster, orders config.Table) {
		changed, counts, after := rows(11, 50, 1)+"11,2\n", "inserted 10, updated 1, unchanged 29, deleted 10, duplicates 1", "40|11|50|1,2"
		if orders.Mode == config.Upsert {
			counts, after = strings.Replace(counts, " deleted 10,", "", 1), "50|1|50|1,2"
		}
		dry := c.Job(orders, rows(1, 40, 1))
		dry.DryRun = true
		c.ExpectCounts(c.Run(dry), "inserted 40")
		c.ExpectCounts(c.Load(orders, rows(1, 40, 1)), "inserted 40")
		dry.Targets[0] = c.Target(orders, changed)
		c.ExpectCounts(c.Run(dry), counts)
		c.ExpectCounts(c.Load(orders, changed), counts)
		c.Expect(summary, after)
		c.ExpectCounts(c.Load(orders, changed), "unchanged 40, duplicates 1")

		c.Run(loadertest.RollbackJob(orders))
		c.Expect(summary, "40|1|40|1")
		c.Run(loadertest.RollbackJob(orders))
		c.Expect(summary, after)
		c.Exec("update orders set version = 9 where id = 50")
		c.Refuse(loadertest.RollbackJob(orders), "--force")
		c.ExpectCounts(c.Load(orders, changed), "updated 1, unchanged 39, duplicates 1")

		c.Expect("select distinct mode from loader.runs", string(orders.Mode))
		c.Expect("select day from loader.watermarks", "2026-09-06")
		c.Expect("select count(*), count(distinct colocationid) from pg_dist_partition where logicalrelid::text like 'orders%'", "2|1")
		c.Expect(leftover, "0")
		c.Expect("select distinct result from run_command_on_workers($$"+leftover+"$$)", "0")
	}, ordersDDL)
}

func TestCitusRerunReadsNoRow(t *testing.T) {
	c := newCluster(t, ordersDDL)
	for version, mode := range modes[:2] {
		c.Load(settings("orders", mode), rows(1, 40, version))
		again := c.Load(settings("orders", mode), rows(1, 40, version))
		c.Expect(fmt.Sprintf("select count(*) from loader.run_phases where run_id = %d and phase = 'read'", again.ID), "0")
	}
}

// Each worker counts its own transactions, so a row on one can have the xmin that a row on another had.
func TestCitusNoticesARowThatMovedUnderTheSameXmin(t *testing.T) {
	c, orders := newCluster(t, ordersDDL), config.NewTable("orders")
	ids := strings.Fields(c.Query(`select min(id) from generate_series(1, 99) id
		join pg_dist_placement on shardid = get_shard_id_for_distribution_column('orders', id) group by groupid order by groupid`))
	a, b := session(t, c.workers[0]), session(t, c.workers[1])
	burn := func(worker *loadertest.Fixture, until string) {
		worker.Exec("do $$ begin while pg_current_xact_id() < " + until + " loop commit; end loop; end $$")
	}
	burn(a, "("+b.Query("select pg_current_xact_id()")+" + 500)::text::xid8")
	content := "id,version\n" + ids[0] + ",1\n"
	c.Load(orders, content)
	xmin := c.Query("select xmin from orders")
	c.Exec("delete from orders where id = " + ids[0])
	burn(b, "("+xmin+" - 1)::text::xid8")
	c.Exec("insert into orders values ('2026-09-06', " + ids[1] + ", 1)")
	if c.Query("select xmin from orders") != xmin {
		t.Skip("another transaction took the id")
	}
	c.Refuse(loadertest.RollbackJob(orders), "--force")
	c.ExpectCounts(c.Load(orders, content), "inserted 1, deleted 1")
}

type hook func(phase string)

func (h hook) Phase(name string, _ int64) { h(name) }
func (hook) Advance(_, _ int64)           {}
func (hook) Done()                        {}

func TestCitusCountsAWriteDuringASwap(t *testing.T) {
	c, orders := newCluster(t, ordersDDL), config.NewTable("orders")
	c.Load(orders, rows(1, 40, 1))
	c.atPhase("publish", func() { c.Exec("insert into orders values ('2026-09-06', 99, 1)") })
	c.ExpectCounts(c.Load(orders, rows(1, 40, 2)), "updated 40, deleted 1")
}

func TestCitusChecksAndRejects(t *testing.T) {
	inEachMode(t, func(c cluster, orders config.Table) {
		orders.Zone, _ = config.ParseZone("Asia/Tokyo")
		orders.Checks = []config.Check{
			{Name: "known", Query: "select n.id from {new} n where not exists (select from customers c where c.id = n.id)"},
			{Name: "no step back", Query: "select * from {new} n join {old} o using (id) where n.version < o.version"},
			{Name: "not too many", Query: "select count(*) from {new} having count(*) > 45"},
			{Name: "zone", Query: "select id from {new} where extract(hour from to_timestamp(id)) <> 9"},
		}
		c.Load(orders, rows(1, 40, 2))
		for _, dryRun := range []bool{true, false} {
			for words, content := range map[string]string{
				`"known"`: rows(1, 40, 2) + "77,2\n", `"no step back"`: rows(1, 40, 1), `"not too many"`: rows(1, 46, 2),
				"line 42, column version, value \"-1\"": rows(1, 40, 2) + "41,-1\n", "versions has no such row": rows(1, 40, 2) + "41,7\n",
			} {
				job := c.Job(orders, content)
				job.DryRun = dryRun
				c.Refuse(job, words)
			}
		}
		orders.MaxRejects.Rows = 2
		c.ExpectCounts(c.Load(orders, rows(1, 40, 3)+"41,7\n"), "updated 40, rejected 1")
		c.Expect(summary, "40|1|40|3")
		// The kept version holds no foreign key, on the workers either.
		c.Exec("delete from versions where version = 2")
	}, ordersDDL, `create table customers as select generate_series(1, 50) id;
		select create_distributed_table('customers', 'id');
		create table versions (version int primary key);
		select create_reference_table('versions');
		insert into versions values (1), (2), (3);
		alter table orders add foreign key (version) references versions`)
}

func TestCitusKeepsColumnsAndMovesRowsBetweenShards(t *testing.T) {
	inEachMode(t, func(c cluster, orders config.Table) {
		orders.Key = []string{"ref"}
		c.Load(orders, "ref,tenant\n1,a\n2,b\n3,c\n")
		const kept = "select ref, n, s, created_at from orders where ref < 4 order by 1"
		before := c.Query(kept)
		c.ExpectCounts(c.Load(orders, "ref,tenant\n1,a\n2,z\n3,c\n4,d\n"), "inserted 1, updated 1, unchanged 2")
		c.Expect(kept, before)
		c.Expect("select ref, tenant, loud, updated_at > created_at from orders order by 1", "1|a|A|f", "2|z|Z|t", "3|c|C|f", "4|d|D|f")
		c.Expect("select ref from orders where tenant = 'z'", "2")
		c.Refuse(c.Job(orders, "ref,tenant\n1,a\n2,\n3,c\n4,d\n"), "line 3, column tenant")
		c.Run(loadertest.RollbackJob(orders))
		c.Expect("select string_agg(tenant, '' order by ref) from orders", "abc")
		c.Exec("insert into orders (day, ref, tenant) values ('2026-09-06', 9, 'x')")
		c.Expect("select count(distinct n), count(distinct s) from orders", "4|4")
	}, `create table orders (day date not null, ref int, tenant text, n bigint generated always as identity, s serial,
			created_at timestamptz default now(), updated_at timestamptz default now(), loud text generated always as (upper(tenant)) stored) partition by range (day);
		select create_distributed_table('orders', 'tenant')`)
}

func TestCitusUpsertsIntoAnUnpartitionedTable(t *testing.T) {
	c := newCluster(t, `create table orders (id int primary key, version int, unique (id, version));
		select create_distributed_table('orders', 'id')`)
	orders := settings("orders", config.Upsert)
	c.Load(orders, rows(1, 40, 1))
	job := c.Job(orders, rows(31, 50, 2))
	job.Day++
	for _, job.DryRun = range []bool{true, false} {
		c.ExpectCounts(c.Run(job), "inserted 10, updated 10")
	}
	c.Expect(summary, "50|1|50|1,2")
}

func TestCitusSwapKeepsWhatHangsOnThePartition(t *testing.T) {
	const name = "orders_of_a_day_whose_name_is_far_too_long_for_a_shard_20260906"
	c, orders := newCluster(t, ordersDDL, `create table `+name+` partition of orders for values from ('2026-09-06') to ('2026-09-07') with (fillfactor = 70);
		create index own on `+name+` (id, version);
		create table rest partition of orders default;
		insert into orders select '2020-01-01', generate_series(1, 60000), 1;
		grant select on `+name+` to pg_monitor;
		alter table `+name+` enable row level security;
		create policy mine on `+name+` using (id > 0);
		create statistics pairs on id, version from `+name), config.NewTable("orders")
	const describe = `select (select count(*) from pg_indexes where tablename = '` + name + `'), reloptions, relrowsecurity,
		has_table_privilege('pg_monitor', oid, 'select'), (select count(*) from pg_policy where polrelid = c.oid),
		(select count(*) from pg_statistic_ext where stxrelid = c.oid) from pg_class c where relname = '` + name + `'`
	before := c.Query(describe)
	for version := range 3 {
		c.Load(orders, rows(1, 40, version))
	}
	c.Expect("select distinct mode from loader.runs", "swap")
	c.Expect(describe, before)
	c.Expect("select distinct result from run_command_on_workers($$select count(*) from pg_indexes where tablename = '"+name+"'$$)", "3")
	c.Expect("select count(*) from pg_constraint where conname like 'loader%'", "0")
	c.each("drop index orders_version_idx", "alter table orders drop constraint orders_version_check", "drop index own")
}

func TestCitusLoadsAsARoleThatIsNoSuperuser(t *testing.T) {
	c := newCluster(t)
	role := c.Query("select current_database()")
	c.each("create role "+role+" login", "grant create on schema public to "+role, "grant create on database "+role+" to "+role, "set role "+role, ordersDDL, "reset role")
	t.Cleanup(func() {
		eventually(t, c.URL, "drop owned by "+role+" cascade")
		eventually(t, c.URL, "drop role "+role)
	})
	address, _ := url.Parse(c.URL)
	address.User = url.User(role)
	c.Loader = loadertest.NewLoader(t, address.String(), 512<<20)
	for version, mode := range append(modes, config.Swap) {
		if result := c.Load(settings("orders", mode), rows(1, 40, version)); result.Mode != string(mode) {
			t.Errorf("%s became %s: %s", mode, result.Mode, *result.Warnings)
		}
	}
	c.Expect(summary, "40|1|40|3")
}

func TestCitusRefusesAReferenceTable(t *testing.T) {
	c := newCluster(t, "create table orders (id int primary key, version int)", "select create_reference_table('orders')")
	if err := c.Fail(c.Job(settings("orders", config.Upsert), rows(1, 2, 1)), "Citus manages public.orders"); !fault.IsUsage(err) {
		t.Errorf("not a wrong call: %v", err)
	}
}

func TestCitusGroupsAndRetention(t *testing.T) {
	for mode, ddl := range map[string]string{"swap": "select", "patch": "alter table items add foreign key (day, id) references orders on delete cascade"} {
		t.Run(mode, func(t *testing.T) {
			c, orders, items := newCluster(t, ordersDDL, itemsDDL, ddl), config.NewTable("orders"), config.NewTable("items")
			orders.Group, items.Group = "shop", "shop"
			both := func(a, b string) loader.Job {
				return loader.Job{Day: loadertest.Day, Trigger: loader.Manual, Targets: []loader.Target{c.Target(orders, a), c.Target(items, b)}}
			}
			c.Run(both(rows(1, 40, 0), rows(1, 40, 0)))
			stop := c.KeepReading(wholeDay("orders o join items i using (day, id, version)"))
			for version := 1; version < 4; version++ {
				content := rows(1+version, 40+version, version)
				job := both(content, content)
				for _, job.DryRun = range []bool{true, false} {
					c.Run(job)
				}
			}
			stop()
			c.Expect("select distinct mode from loader.runs", mode)
			if mode == "patch" {
				c.Refuse(both(rows(4, 43, 5), rows(4, 44, 5)), "line 42", "has no such row")
			}
			orders.RetainDays, items.RetainDays = 1, 1
			c.Loader.Config.Tables = []config.Table{orders, items}
			if results, err := c.Loader.Retain(t.Context(), orders, (loadertest.Day + 2).Start(orders.Zone), false); err != nil || len(results) != 2 {
				t.Fatalf("retention gave %v, %v", results, err)
			}
			c.Expect("select status, deleted from loader.runs where trigger = 'retention'", "loaded|40", "loaded|40")
			c.Expect("select logicalrelid::text from pg_dist_partition order by 1", "items", "orders")
		})
	}
}

func TestCitusThroughTheCommand(t *testing.T) {
	c := newCluster(t, ordersDDL)
	c.Write("loader.yaml", "tables:\n  - {name: orders, source: '{date}.csv'}\n")
	for version, mode := range modes {
		for d := loadertest.Day; d < loadertest.Day+3; d++ {
			c.Write(d.String()+".csv", rows(1, 40, version))
		}
		if _, stderr, status := c.Call("reload", "--from", "2026-09-06", "--to", "2026-09-08", "--mode", string(mode)); status != 0 {
			t.Fatalf("%s ended with %d: %s", mode, status, stderr)
		}
		c.Expect(summary, fmt.Sprint("120|1|40|", version))
	}
}
