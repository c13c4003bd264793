package loader_test

import (
	"errors"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/loader"
)

const keptTables = "select count(*) from pg_tables where schemaname = 'loader_stage'"

func TestRollbackIsALoggedRunAndUndoesItself(t *testing.T) {
	inModes(t, dayModes, orders, func(f *loadertest.Fixture, s config.Table) {
		const second = "id,label\n1,a\n2,x\n4,d\n5,e\n"
		f.Load(s, "id,label\n1,a\n2,b\n3,c\n")
		f.Load(s, second)
		f.Load(s, second)
		f.ExpectCounts(f.Run(loadertest.RollbackJob(s)), "inserted 1, updated 1, unchanged 1, deleted 2")
		f.Expect("select label from t order by id", "a", "b", "c")
		f.Expect("select status, trigger from loader.runs join loader.days using (run_id)", "rolled_back|rollback")
		f.ExpectCounts(f.Run(loadertest.RollbackJob(s)), "inserted 2, updated 1, unchanged 1, deleted 1")
		f.Expect("select label from t order by id", "a", "x", "d", "e")
		f.Expect(keptTables, "1")
	})
}

func TestRollbackOfAFirstLoadLeavesAGap(t *testing.T) {
	inModes(t, allModes, orders, func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,label\n1,a\n")
		f.Run(loadertest.RollbackJob(s))
		f.Expect("select (select count(*) from t), (select state from loader.days), (select count(*) from loader.watermarks)", "0|missing|0")
		f.Run(loadertest.RollbackJob(s))
		f.Expect("select (select count(*) from t), (select state from loader.days), (select count(*) from loader.watermarks)", "1|loaded|1")
	})
}

func TestRollbackKeepsLaterWritesUntilForced(t *testing.T) {
	inModes(t, allModes, orders, func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,label\n1,a\n2,b\n")
		f.Load(s, "id,label\n1,x\n2,b\n")
		f.Exec("update t set label = 'by hand' where id = 1")
		job := loadertest.RollbackJob(s)
		f.Refuse(job, "--force")
		f.Expect("select label from t order by id", "by hand", "b")
		job.Force = true
		f.Run(job)
		f.Expect("select label from t order by id", "a", "b")
		f.Run(loadertest.RollbackJob(s))
		f.Expect("select label from t order by id", "by hand", "b")
	})
}

func TestVersionsAreKeptOnlyAsLongAsAsked(t *testing.T) {
	inModes(t, allModes, orders, func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,label\n1,a\n")
		f.Load(s, "id,label\n1,b\n")
		f.Exec("update loader.versions set expires_at = now()")
		if err := f.Loader.Sweep(f.T.Context()); err != nil {
			f.T.Fatal(err)
		}
		f.Expect(keptTables, "0")
		f.Load(s, "id,label\n1,c\n")
		s.Keep = 0
		f.Load(s, "id,label\n1,d\n")
		f.Expect(keptTables, "0")
		if err := f.Fail(loadertest.RollbackJob(s), "keep"); !errors.Is(err, loader.ErrNoVersion) {
			f.T.Errorf("got %v", err)
		}
	})
}

func TestAKeptVersionIsInNobodysWay(t *testing.T) {
	const ddl = `create table shops (id int primary key); insert into shops values (1), (2);
		create table t (d date, id int, shop int references shops, code varchar(9), n serial, primary key (d, id)) partition by range (d)`
	inModes(t, allModes, ddl, func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,shop,code\n1,1,long\n")
		f.Load(s, "id,shop,code\n1,2,b\n")
		f.Exec("delete from shops where id = 1; alter table t alter id type bigint, alter code type varchar(2), add note text default 'new'")
		job := loadertest.RollbackJob(s)
		job.Force = true
		f.Refuse(job)
		f.Exec("insert into shops values (1)")
		f.Refuse(job, "too long")
		f.Exec("alter table t alter code type text")
		f.Run(job)
		f.Expect("table t", "2026-09-06|1|1|long|1|new")
		f.Exec("drop table t; drop table shops")
	})
}

func TestRollbackDoesNotGuessAtARenamedColumn(t *testing.T) {
	f := loadertest.New(t, orders)
	f.Load(settings(config.Swap), "id,label\n1,a\n")
	f.Load(settings(config.Swap), "id,label\n2,b\n")
	f.Exec("alter table t rename label to caption")
	f.Refuse(loadertest.RollbackJob(settings(config.Swap)), "label", "caption")
}
