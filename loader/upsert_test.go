package loader_test

import (
	"os"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/loader"
)

const plain = "create table t (id int primary key, version int, label text);"

func on(d day.Day, job loader.Job) loader.Job {
	job.Day = d
	return job
}

func TestOnlyRowsThatDifferAreWritten(t *testing.T) {
	const audited = orders + `create table audit (op text, id int);
		create function audit() returns trigger language plpgsql as $$ begin insert into audit values (tg_op, coalesce(new.id, old.id)); return null; end $$;
		create trigger audit after insert or update or delete on t for each row execute function audit()`
	inModes(t, allModes[1:], audited, func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,label\n1,a\n2,b\n3,c\n")
		f.Exec("truncate audit")
		untouched := f.Query("select xmin, xmax from t where id = 1")
		f.Load(s, "id,label\n1,a\n2,x\n4,d\n")
		f.Expect("select xmin, xmax from t where id = 1", untouched)
		want := map[config.Mode][]string{config.Patch: {"UPDATE|2", "DELETE|3", "INSERT|4"}, config.Upsert: {"UPDATE|2", "INSERT|4"}}
		f.Expect("table audit order by id", want[s.Mode]...)
	})
}

func TestLateRowsGoToTheirOwnPartitions(t *testing.T) {
	f := loadertest.New(t, orders)
	s := settings(config.Upsert)
	f.Load(s, "d,id,label\n2026-09-06,1,a\n2025-01-31,1,late\n")
	f.ExpectCounts(f.Load(s, "d,id,label\n2025-01-31,1,later\n2026-09-01,1,b\n"), "inserted 1, updated 1")
	f.Expect("select tableoid::regclass, label from t order by d", "t_20250131|later", "t_20260901|b", "t_20260906|a")

	s.Key = []string{"label"}
	f.ExpectCounts(f.Load(s, "d,id,label\n2026-09-02,1,b\n"), "updated 1")
	f.Expect("select tableoid::regclass from t where label = 'b'", "t_20260902")
}

func TestAFewRowsIntoALargeTableScanNothing(t *testing.T) {
	f := loadertest.New(t, plain+"insert into t select g, 1, 'old' from generate_series(1, 200000) g; analyze t")
	f.Exec("select pg_stat_force_next_flush()")
	const scanned = "select seq_tup_read from pg_stat_user_tables where relid = 't'::regclass"
	before := f.Query(scanned)
	f.ExpectCounts(f.Load(settings(config.Upsert), "id,version,label\n5,1,old\n6,2,new\n0,1,new\n"), "inserted 1, updated 1, unchanged 1")
	f.Loader.Pool.Close()
	for f.Query("select n_tup_upd from pg_stat_user_tables where relid = 't'::regclass") == "0" {
		f.Exec("select pg_sleep(0.02)")
	}
	f.Expect(scanned, before)
}

func TestAnEarlierDayNeverEndsOnTop(t *testing.T) {
	for _, orderBy := range []string{"", "version"} {
		t.Run("order_by "+orderBy, func(t *testing.T) {
			f := loadertest.New(t, plain)
			s := settings(config.Upsert)
			s.OrderBy = orderBy
			f.Load(s, "id,version,label\n1,1,first\n2,1,first\n3,1,first\n")
			f.Run(on(loadertest.Day+1, f.Job(s, "id,version,label\n1,2,second\n2,1,tie\n4,1,second\n")))
			r := f.Load(s, "id,version,label\n1,1,fixed\n2,1,fixed\n3,1,fixed\n")
			f.ExpectCounts(r, "updated 1, unchanged 2")
			f.Expect("select label from t order by id", "second", "tie", "fixed", "second")
		})
	}
}

func TestAReplayWhoseFilesAreGoneIsRefused(t *testing.T) {
	f := loadertest.New(t, plain)
	s := settings(config.Upsert)
	later := on(loadertest.Day+1, f.Job(s, "id,version,label\n1,2,second\n"))
	f.Run(later)
	earlier := f.Job(s, "id,version,label\n1,1,first\n")
	f.Write("input-1.csv", "id,version,label\n9,9,another day's\n")
	f.Refuse(earlier, "2026-09-07", "order_by")
	if err := os.Remove(later.Targets[0].Location); err != nil {
		t.Fatal(err)
	}
	f.Refuse(earlier, "2026-09-07")
	f.Expect("select label from t", "second")
}

func TestAnUpsertSaysWhatKeyItNeeds(t *testing.T) {
	f := loadertest.New(t, "create table t (id int, label text); insert into t values (1, 'a'), (1, 'b')")
	s := settings(config.Upsert)
	_ = f.Fail(f.Job(s, "id,label\n1,c\n"), "CREATE UNIQUE INDEX", "key")
	s.Key = []string{"id"}
	_ = f.Fail(f.Job(s, "id,label\n1,c\n"), "share a value of the key")
	f.Refuse(f.Job(s, "id,label\n,c\n"), "line 2", "column id")
}

func TestRowsMayTradeUniqueValues(t *testing.T) {
	inModes(t, allModes, orders+"create unique index on t (d, label)", func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,label\n1,a\n2,b\n3,c\n")
		f.ExpectCounts(f.Load(s, "id,label\n1,b\n2,c\n3,d\n"), "updated 3")
		f.Expect("select label from t order by id", "b", "c", "d")
	})
}

func TestTradedValuesAreNotHiddenFromAPartitionsOwnTrigger(t *testing.T) {
	f, s := loadertest.New(t, orders+"create unique index on t (d, label)"), settings(config.Patch)
	f.Load(s, "id,label\n1,a\n2,b\n")
	f.Exec(`create function pass() returns trigger language plpgsql as 'begin return null; end';
		create trigger gone after delete on t_20260906 for each row execute function pass()`)
	f.Refuse(f.Job(s, "id,label\n1,b\n2,a\n"), "DEFERRABLE")
	f.Expect("select label from t order by id", "a", "b")
}
