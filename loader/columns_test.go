package loader_test

import (
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/loader"
)

func TestColumnsThatTheFileLacksKeepTheirValues(t *testing.T) {
	const ddl = `create table t (id bigint generated always as identity, d date not null, ref text not null, label text, score int,
		created_at timestamptz not null default now(), updated_at timestamptz, twice int generated always as (2 * score) stored,
		primary key (d, id)) partition by range (d)`
	inModes(t, allModes, ddl, func(f *loadertest.Fixture, s config.Table) {
		s.Key, s.Optional = []string{"ref"}, []string{"score"}
		f.Load(s, "ref,label\na,1\nb,1\n")
		f.Exec("update t set score = 5; create table before as table t")
		f.ExpectCounts(f.Load(s, "ref,label\nc,1\nb,2\na,1\n"), "inserted 1, updated 1, unchanged 1")
		f.Expect(`select t.id, ref, t.label, t.score, t.twice, t.created_at = b.created_at, t.updated_at > b.updated_at, t.updated_at is null
			from t left join before b using (ref) order by ref`,
			"1|a|1|5|10|t|f|f", "2|b|2|5|10|t|t|f", "3|c|1|∅|∅|∅|∅|f")
	})
}

func TestSuppliedIDsMoveTheSequence(t *testing.T) {
	for _, id := range []string{"serial", "int generated always as identity"} {
		inModes(t, allModes, "create table t (d date, id "+id+", label text, primary key (d, id)) partition by range (d)", func(f *loadertest.Fixture, s config.Table) {
			f.Load(s, "id,label\n1,a\n")
			f.Expect("select nextval('t_id_seq')", "2")
			f.Load(s, "id,label\n1,b\n70,a\n")
			f.Load(s, "id,label\n1,c\n5,a\n")
			f.Expect("insert into t (d) values ('2026-09-06') returning id", "71")
		})
	}
}

func TestTheHashColumnIsAsDocumented(t *testing.T) {
	const digest = `sha256('d'::bytea || '\x00' || int4send(4) || date_send(d) || 'id' || '\x00' || int4send(4) || int4send(id) ||
		coalesce('label'::bytea || '\x00' || int4send(octet_length(label)) || textsend(label), ''))`
	for hashType, stored := range map[string]string{"uuid": "uuid_send(h)", "bytea": "h", "text": "decode(h, 'hex')", "bigint": "int8send(h)"} {
		inModes(t, allModes[:2], orders+"alter table t add h "+hashType, func(f *loadertest.Fixture, s config.Table) {
			s.HashColumn = "h"
			f.Load(s, "label,id\na,1\n,2\n")
			f.ExpectCounts(f.Load(s, "id,label\n1,é\n2,\n"), "updated 1, unchanged 1")
			f.Expect("select position("+stored+" in "+digest+"), length("+stored+") >= 8 from t", "1|t", "1|t")
		})
	}
}

func TestSchemaDrift(t *testing.T) {
	f := loadertest.New(t, orders+"alter table t add coupon text default 'none'")
	s := settings(config.Swap)
	f.Refuse(f.Job(s, "id,caption\n1,a\n"), "label", "caption", "optional")
	f.Load(s, "id,label,coupon,novel\n1,a,x,y\n")
	f.Expect("select warnings from loader.runs where status = 'loaded'", "left out the column novel, which the table lacks")

	next := f.Job(s, "id,label\n1,a\n")
	next.Day++
	f.Refuse(next, "coupon", "2026-09-06")
	next.Targets[0].Optional = []string{"coupon"}
	f.Run(next)
	f.Expect("select coupon from t order by d", "x", "none")

	s.Strict = true
	f.Refuse(f.Job(s, "id,label,coupon,novel\n1,a,x,y\n"), "novel", "strict")
}

func TestAColumnThatOnlySomeFilesHave(t *testing.T) {
	inModes(t, allModes, orders+"alter table t add coupon text default 'none'", func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,label,coupon\n1,a,kept\n2,b,old\n")
		f.Write("parts/1.csv", "id,label\n1,a\n3,c\n")
		f.Write("parts/2.csv", "id,label,coupon\n2,b,new\n")
		job := loader.Job{Day: loadertest.Day, Targets: []loader.Target{{Table: s, Location: f.Dir + "/parts"}}}
		f.ExpectCounts(f.Run(job), "inserted 1, updated 1, unchanged 1")
		f.Expect("select id, coupon from t order by 1", "1|kept", "2|new", "3|none")

		f.Write("parts/3.csv", "id\n4\n")
		f.Refuse(job, "3.csv", "label")
	})
}

func TestEveryTypeLoads(t *testing.T) {
	f := loadertest.New(t, `create extension isn; create type pair as (a int, b text); create domain code as varchar(3) not null;
		create table t (d date, p pair, c code, cs code[], bits bit(3), at point, v tsvector) partition by range (d);
		create table books (d date, id int, isbn isbn13, primary key (d, id)) partition by range (d)`)
	const file = "p,c,cs,bits,at,v\n\"(1,x)\",abc,{ab},101,\"(1,2)\",b a\n"
	f.Load(settings(config.Swap), file)
	f.Expect("table t", "2026-09-06|(1,x)|abc|{ab}|101|(1,2)|'a' 'b'")
	f.ExpectCounts(f.Load(settings(config.Swap), file+"\n"), "unchanged 1")

	// isbn13 has no binary form.
	books := config.NewTable("books")
	f.Load(books, "id,isbn\n1,9780393040029\n2,9780393040029\n")
	f.ExpectCounts(f.Load(books, "id,isbn\n1,978-0-393-04002-9\n2,9780306406157\n"), "updated 1, unchanged 1")
	if f.Run(loadertest.RollbackJob(books)).Status != runlog.RolledBack {
		t.Error("no rollback")
	}
	f.Expect("select isbn from books", "978-0-393-04002-9", "978-0-393-04002-9")
}

func TestNullInAUniqueKey(t *testing.T) {
	for nulls, want := range map[string]string{"distinct": "inserted 3", "not distinct": "inserted 2, duplicates 1"} {
		inModes(t, dayModes, "create table t (d date, id int, label text, unique nulls "+nulls+" (d, id)) partition by range (d)", func(f *loadertest.Fixture, s config.Table) {
			f.ExpectCounts(f.Load(s, "id,label\n,a\n,b\n1,c\n"), want)
			before := f.Query("table t order by label")
			f.Load(s, "id,label\n,x\n1,c\n")
			f.Expect("select id, label from t order by label", "1|c", "∅|x")
			f.Run(loadertest.RollbackJob(s))
			f.Expect("table t order by label", before)
		})
	}
}

func TestRowsWithoutAKeyKeepTheOrderOfTheirFile(t *testing.T) {
	f := loadertest.New(t, "create table t (d date, n int) partition by range (d)")
	f.Load(settings(config.Swap), "n\n3\n1\n2\n")
	f.Expect("select n from t order by ctid", "3", "1", "2")
	f.Load(settings(config.Swap), "n\n5\n3\n4\n1\n")
	f.Expect("select n from t order by ctid", "5", "3", "4", "1")
}
