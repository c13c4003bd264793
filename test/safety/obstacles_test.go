package safety_test

import (
	"strings"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
)

const auditDDL = `create table audit (operation text);
	create function audit() returns trigger language plpgsql as 'begin insert into audit values (tg_op); return null; end';`

func TestWhereASwapWouldDoHarmTheLoadPatches(t *testing.T) {
	const fill = "insert into orders select '2026-09-06', generate_series(1, 10), 1;"
	for name, c := range map[string]struct{ ddl, reason, query, want string }{
		"foreign key": {todayDDL + fill + `create table lines (day date, id int, constraint to_order foreign key (day, id) references orders);
			insert into lines values ('2026-09-06', 2)`, "to_order", "select version from lines join orders using (day, id)", "2"},
		"foreign key to the partition": {todayDDL + fill + `create table lines (day date, id int, constraint to_day foreign key (day, id) references orders_20260906)`,
			"to_day", "select confrelid::regclass from pg_constraint where conname = 'to_day'", "orders_20260906"},
		"row trigger": {todayDDL + fill + auditDDL + "create trigger watch after insert or update or delete on orders for each row execute function audit()",
			"watch", "select string_agg(operation, ' ' order by operation) from audit", "DELETE INSERT UPDATE"},
		"row trigger enabled on the day alone": {todayDDL + fill + auditDDL + `create trigger watch after update on orders for each row execute function audit();
			alter table orders disable trigger watch; alter table orders_20260906 enable trigger watch`, "watch", "table audit", "UPDATE"},
		"transition table": {todayDDL + fill + auditDDL + "create trigger watch after update on orders referencing new table n execute function audit()",
			"watch", "table audit", "UPDATE"},
		"view": {todayDDL + fill + "create view sunday as table orders_20260906", "view sunday", "select max(version) from sunday", "2"},
		"function": {todayDDL + fill + "create function newest() returns int begin atomic select max(version) from orders_20260906; end",
			"function newest", "select newest()", "2"},
		"rule": {todayDDL + fill + "create rule frozen as on delete to orders_20260906 do instead nothing",
			"rule frozen", "select ev_class::regclass from pg_rewrite where rulename = 'frozen'", "orders_20260906"},
		// SECURITY LABEL needs a provider, and a stock server has none but for SELinux.
		"security label": {todayDDL + fill + "insert into pg_seclabel values ('orders_20260906'::regclass, 'pg_class'::regclass, 0, 'anon', 'masked')",
			"security label", "select objoid::regclass from pg_seclabel", "orders_20260906"},
		"month": {"create table orders_202609 partition of orders for values from ('2026-09-01') to ('2026-10-01');" + fill +
			"insert into orders values ('2026-09-07', 1, 1)", "not exactly one day", "select count(*) from orders", "11"},
		"sub-partitions": {strings.TrimSuffix(todayDDL, ";") + ` partition by range (id);
			create table low partition of orders_20260906 for values from (0) to (5);
			create table high partition of orders_20260906 for values from (5) to (99);` + fill, "sub-partitions", "select count(*) from low", "3"},
		"rows in the default": {"create table rest partition of orders default;" + fill, "default partition", "select count(*) from rest", "10"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := loadertest.New(t, ordersDDL+c.ddl)
			r := f.Load(orders, "id,version\n2,2\n3,1\n4,1\n5,1\n6,1\n7,1\n8,1\n9,1\n10,1\n11,1\n")
			f.ExpectCounts(r, "inserted 1, updated 1, unchanged 8, deleted 1")
			expectMode(f, r, config.Patch, c.reason)
			f.Expect(c.query, c.want)
		})
	}
}

func TestADeleteThatWouldCascadeIsRefusedUntilForced(t *testing.T) {
	for action, left := range map[string]string{"cascade": "1|1", "set null": "2|1"} {
		f := loaded(t, `create table lines (day date, id int, foreign key (day, id) references orders on delete `+action+`);
			insert into lines values ('2026-09-06', 1), ('2026-09-06', 9)`)
		f.ExpectCounts(f.Load(orders, rows(9, 1)), "unchanged 9, deleted 1")
		job := f.Job(orders, rows(8, 1))
		f.Refuse(job, "lines", "--force")
		f.Expect("select count(*), count(id) from lines", "2|2")
		job.Force = true
		f.Run(job)
		f.Expect("select count(*), count(id) from lines", left)
	}
}

func TestARowThatComesToReferToADeletedOneIsNotCascadedAway(t *testing.T) {
	f := loaded(t, "create table lines (day date, id int, foreign key (day, id) references orders on delete cascade)")
	writer := session(f, "begin; insert into lines values ('2026-09-06', 10)")
	wait := background(t, func() { f.Refuse(f.Job(orders, rows(9, 1)), "lines", "--force") })
	awaitWaiting(f, isLoader)
	run(t, writer, "commit")
	wait()
	f.Expect("select count(*) from lines", "1")
}

func TestADeleteThatWouldCascadeFromAMonthsPartitionIsRefused(t *testing.T) {
	f := loadertest.New(t, ordersDDL+`create table month partition of orders for values from ('2026-09-01') to ('2026-10-01');
		insert into orders select '2026-09-06', generate_series(1, 10), 1;
		create table lines (day date, id int, foreign key (day, id) references month on delete cascade);
		insert into lines values ('2026-09-06', 10)`)
	f.Refuse(f.Job(orders, rows(9, 1)), "lines", "--force")
}

// subscribe has a database subscribe to the fixture's publication news.
func subscribe(f, subscriber *fixture) *fixture {
	slot := subscriber.Conn.Config().Database
	f.Exec("select pg_create_logical_replication_slot('" + slot + "', 'pgoutput')")
	subscriber.Exec("create subscription news connection '" + f.URL + "' publication news with (create_slot = false, slot_name = " + slot + ")")
	f.T.Cleanup(func() { run(f.T, subscriber.Conn, "drop subscription news") })
	return subscriber
}

func TestASubscriberEndsWithTheRightRows(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, "wal_retrieve_retry_interval=50ms", "max_logical_replication_workers=20", "max_worker_processes=30", "max_replication_slots=30", "max_wal_senders=30")
	const refunds = `create table refunds (like orders including all) partition by range (day);`
	for name, c := range map[string]struct {
		publication string
		// stops is how many of the two loads would stop the subscriber.
		stops int
	}{
		"table":                {"for table orders, refunds", 2},
		"schema":               {"for tables in schema public", 2},
		"through the root":     {"for table orders, refunds with (publish_via_partition_root)", 0},
		"all tables":           {"for all tables", 2},
		"all through the root": {"for all tables with (publish_via_partition_root)", 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := loadertest.On(t, databaseOn(t, server.URL), ordersDDL+refunds+"create publication news "+c.publication)
			subscriber := subscribe(f, loadertest.On(t, databaseOn(t, server.URL), ordersDDL+refunds+
				map[bool]string{true: "create table o partition of orders default; create table r partition of refunds default"}[c.stops < 2]))
			const contents = "select count(*), sum(version) from (table orders union all table refunds) t"
			catchUp := func() {
				t.Helper()
				await(subscriber, "select count(*) from pg_subscription_rel where srsubstate not in ('r', 's')", "0")
				await(subscriber, contents, f.Query(contents))
			}
			catchUp()
			stops := 0
			for _, d := range []string{"2026-09-06", "2026-09-07"} {
				f.Write("loader.yaml", "tables:\n- {name: orders, source: in.csv, group: shop}\n- {name: refunds, source: in.csv, group: shop}\n")
				f.Write("in.csv", rows(10, 1))
				const published = "select count(*) from pg_publication_tables"
				relations := f.Query(published)
				_, said, status := f.Call("reload", "--day", d)
				if status != 0 {
					stops++
					f.Expect(published, relations)
					_, ddl, _ := strings.Cut(said, "REFRESH PUBLICATION there:\n\n")
					psql(subscriber, ddl)
					if _, said, status = f.Call("reload", "--day", d, "--subscribers-ready"); status != 0 {
						t.Fatal(said)
					}
					subscriber.Exec("alter subscription news refresh publication")
				}
				catchUp()
			}
			if stops != c.stops {
				t.Errorf("%d loads stopped, want %d", stops, c.stops)
			}
			r := f.Load(orders, strings.Replace(rows(11, 2), "\n1,2", "", 1))
			expectMode(f, r, config.Patch, "publication news")
			catchUp()
			f.Run(loadertest.RollbackJob(orders))
			catchUp()
			subscriber.Expect(contents, "40|40")
			subscriber.Expect("select apply_error_count + sync_error_count from pg_stat_subscription_stats s join pg_subscription on oid = subid where subdbid = (select oid from pg_database where datname = current_database())", "0")
		})
	}
}

func TestANewPartitionInAPublishedSchemaStopsTheLoad(t *testing.T) {
	f := loadertest.New(t, ordersDDL+`create schema days; create publication news for tables in schema days;
		create table days.orders_20260905 partition of orders for values from ('2026-09-05') to ('2026-09-06')`)
	if err := f.Fail(f.Job(orders, rows(3, 1)), "news", `"days"."orders_20260906"`); !fault.IsUsage(err) {
		t.Errorf("not a matter of usage: %v", err)
	}
}
