package safety_test

import (
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
)

// Each load brings ids 1 to 10, of which 1 to 5 change to version 2, and the new id 11.
const halfChanged = "id,version\n1,2\n2,2\n3,2\n4,2\n5,2\n6,1\n7,1\n8,1\n9,1\n10,1\n11,2\n"

func TestAWriteAfterTheComparisonIsCountedOrLandsAfterTheLoad(t *testing.T) {
	const (
		asPlanned = "inserted 1, updated 5, unchanged 5"
		asInFile  = "11|17"
	)
	type outcome struct{ counts, rowsAndSum string }
	for name, c := range map[string]struct {
		write       string
		swap, patch outcome
	}{
		"update of a changing row": {"update orders set version = 2 where id = 1",
			outcome{"inserted 1, updated 4, unchanged 6", asInFile}, outcome{"inserted 1, updated 4, unchanged 6", asInFile}},
		"delete of a changing row": {"delete from orders where id = 1",
			outcome{"inserted 2, updated 4, unchanged 5", asInFile}, outcome{"inserted 2, updated 4, unchanged 5", asInFile}},
		"insert of the new key": {"insert into orders values ('2026-09-06', 11, 7)",
			outcome{"updated 6, unchanged 5", asInFile}, outcome{"updated 6, unchanged 5", asInFile}},
		"update of a steady row": {"update orders_20260906 set version = 100 where id = 10",
			outcome{"inserted 1, updated 6, unchanged 4", asInFile}, outcome{asPlanned, "11|116"}},
		"insert of another key": {"insert into orders values ('2026-09-06', 99, 100)",
			outcome{asPlanned + ", deleted 1", asInFile}, outcome{asPlanned, "12|117"}},
		"write that is rolled back": {"begin; delete from orders; rollback",
			outcome{asPlanned, asInFile}, outcome{asPlanned, asInFile}},
	} {
		for _, mode := range modes {
			t.Run(name+" in "+string(mode), func(t *testing.T) {
				t.Parallel()
				f, want := loaded(t, ""), c.patch
				if mode == config.Swap {
					want = c.swap
				}
				at(f, compared(mode), func() { run(t, f.Conn, c.write) })
				f.ExpectCounts(f.Load(inMode(mode), halfChanged), want.counts)
				f.Expect("select count(*), sum(version) from orders", want.rowsAndSum)
				expectTidy(f)
			})
		}
	}
}

func TestATruncateDuringASwapIsCounted(t *testing.T) {
	f := loaded(t, "")
	at(f, "publish", func() { run(t, f.Conn, "truncate orders") })
	f.ExpectCounts(f.Load(orders, halfChanged), "inserted 11")
}

func TestAWriteThatCommitsWhileTheLoadWaitsIsCounted(t *testing.T) {
	for _, mode := range modes {
		f := loaded(t, "")
		writer := session(f, "begin; update orders set version = 2 where id = 1")
		finish := start(f, f.Job(inMode(mode), halfChanged))
		awaitWaiting(f, isLoader)
		run(t, writer, "commit")
		f.ExpectCounts(finish(), "inserted 1, updated 4, unchanged 6")
	}
}

func TestAWriteThatWaitsForTheSwapIsCountedOrLandsInTheNewDay(t *testing.T) {
	for _, target := range []string{"orders", "orders_20260906"} {
		f := loaded(t, "")
		writer := session(f, "")
		var wait func()
		beforeExchange(f, func() {
			wait = background(t, func() { run(t, writer, "insert into "+target+" values ('2026-09-06', 99, 2)") })
			awaitWaiting(f, is(writer))
		})
		r := f.Load(orders, rows(10, 2))
		wait()
		f.Expect(summary, whole(11-int(r.Deleted), 2))
	}
}

func TestARowThatReachesTheDefaultPartitionDuringTheLoadIsCounted(t *testing.T) {
	for _, filler := range []string{"1", "40000"} {
		f := loadertest.New(t, ordersDDL+`create table orders_rest partition of orders default;
			insert into orders select '2020-01-01', generate_series(1, `+filler+`), 1`)
		at(f, "publish", func() { run(t, f.Conn, "insert into orders values ('2026-09-06', 1, 7)") })
		f.ExpectCounts(f.Load(orders, rows(10, 2)), "inserted 9, updated 1")
		f.Expect(summary, whole(10, 2))
		expectTidy(f)
	}
}

func TestTheDefaultPartitionTakesTheDaysRowsWhileTheLoadWaitsForAReader(t *testing.T) {
	f := loadertest.New(t, ordersDDL+todayDDL+`create table orders_rest partition of orders default;
		insert into orders select '2020-01-01', generate_series(1, 40000), 1`)
	reader := session(f, "begin; select from orders where day = '2026-09-06'")
	finish := start(f, jobOn(f, today+1, orders, rows(10, 2)))
	awaitWaiting(f, isLoader)
	f.Exec("insert into orders values ('2026-09-07', 1, 7)")
	run(t, reader, "commit")
	f.ExpectCounts(finish(), "inserted 9, updated 1")
}

func TestDDLDuringTheLoadGivesACleanRetry(t *testing.T) {
	for name, c := range map[string]struct{ ddl, query, want string }{
		"new column":     {"alter table orders add note text default 'n'", "select count(note) from orders", "11"},
		"dropped column": {"alter table orders drop spare", "select count(*) from pg_attribute where attname = 'spare'", "0"},
		"wider type":     {"alter table orders alter version type bigint", "select distinct pg_typeof(version) from orders", "bigint"},
		"new index":      {"create index on orders (version)", "select count(*) from pg_indexes where tablename = 'orders_20260906'", "2"},
		"own index":      {"create index mine on orders_20260906 (version)", "select tablename from pg_indexes where indexname = 'mine'", "orders_20260906"},
		"new check":      {"alter table orders add check (id > 0)", "select count(*) from pg_constraint where conname = 'orders_id_check'", "2"},
		"grant":          {"grant select on orders_20260906 to public", "select has_table_privilege('public', 'orders_20260906', 'select')", "t"},
		"view":           {"create view v as table orders_20260906", "select count(*) from v", "11"},
		"renamed day":    {"alter table orders_20260906 rename to sunday", "select distinct tableoid::regclass from orders", "sunday"},
		"dropped day":    {"drop table orders_20260906", "select distinct tableoid::regclass from orders", "orders_20260906"},
		"new default":    {"create table rest partition of orders default", "select count(*) from rest", "0"},
	} {
		for _, phase := range []string{"read", "publish"} {
			t.Run(name+" at "+phase, func(t *testing.T) {
				t.Parallel()
				f := loaded(t, "alter table orders add spare int default 0")
				var wait func()
				at(f, phase, func() {
					wait = background(t, func() { run(t, f.Conn, c.ddl) })
					wait()
				})
				f.Load(orders, rows(11, 2))
				f.Expect(summary, whole(11, 2))
				f.Expect(c.query, c.want)
				f.Expect("select status from loader.runs where run_id > 1", "loaded")
				expectTidy(f)
			})
		}
	}
}

// Neither of these needs a lock that the swap holds by then.
func TestAGrantOrAViewAtTheLastMomentIsNotLost(t *testing.T) {
	f := loaded(t, "grant select on orders_20260906 to public")
	beforeExchange(f, func() { run(t, f.Conn, "revoke select on orders_20260906 from public") })
	f.Load(orders, rows(10, 2))
	f.Expect("select has_table_privilege('public', 'orders_20260906', 'select')", "f")
	beforeExchange(f, func() { run(t, f.Conn, "create view v as table orders_20260906") })
	f.Load(orders, rows(10, 3))
	f.Expect("select distinct version from v", "3")
}

func TestDDLBeforeAPatchLocksTheTableGivesACleanRetry(t *testing.T) {
	f := loaded(t, "")
	at(f, "read", func() { run(t, f.Conn, "alter table orders alter version type bigint") })
	f.ExpectCounts(f.Load(inMode(config.Upsert), halfChanged), "inserted 1, updated 5, unchanged 5")
}

func TestAPartitionThatSomeoneElseCreatesDuringTheLoadIsUsed(t *testing.T) {
	for _, mode := range modes {
		for _, name := range []string{"orders_20260906", "sunday"} {
			f := loadertest.New(t, ordersDDL)
			at(f, "read", func() {
				run(t, f.Conn, "create table "+name+" partition of orders for values from ('2026-09-06') to ('2026-09-07')")
			})
			f.ExpectCounts(f.Load(inMode(mode), rows(10, 1)), "inserted 10")
			f.Expect("select count(*) from "+name, "10")
			expectTidy(f)
		}
	}
}

func TestADefaultPartitionCreatedDuringTheLoadKeepsItsRowsCounted(t *testing.T) {
	f := loadertest.New(t, ordersDDL)
	at(f, "publish", func() {
		run(t, f.Conn, "create table rest partition of orders default; insert into orders values ('2026-09-06', 1, 7)")
	})
	f.ExpectCounts(f.Load(orders, rows(10, 1)), "inserted 9, updated 1")
}
