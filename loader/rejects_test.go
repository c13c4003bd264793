package loader_test

import (
	"strings"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
)

const priced = `create table t (d date not null, id int not null, price int, primary key (d, id)) partition by range (d);`

func TestBadInputIsRefusedAndItsValuesStayOutOfTheRunLog(t *testing.T) {
	inModes(t, allModes, priced, func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,price\n1,10\n")
		f.Refuse(f.Job(s, "id,price\n1,secret\n2,20\n3,hidden\n"), "input-2.csv", "line 2", "column price", `"secret"`, "line 4", "hidden", "max_rejects")
		f.Expect("select id, price from t", "1|10")
		f.Expect("select status, rejected, error like '%line 2%', error ~ 'secret|hidden' from loader.runs where run_id = 2", "refused|2|t|f")
		f.Expect(`select line, "column", value from loader.rejects order by line`, "2|price|secret", "4|price|hidden")
		f.Expect("select size from loader.run_files where run_id = 2", "32")
	})
}

func TestARejectedRowSparesTheLiveRowWithItsKey(t *testing.T) {
	inModes(t, dayModes, priced, func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,price\n1,10\n2,20\n3,30\n4,40\n5,50\n6,60\n")
		s.MaxRejects.Rows = 4
		file := "d,id,price\n2026-09-06,1,bad\nnonsense,2,21\n2026-09-06,3\n2026-09-07,4,41\n2026-09-06,5,51\n2026-09-06,6,60\n2026-09-06,7,70\n"
		f.ExpectCounts(f.Load(s, file), "inserted 1, updated 1, unchanged 1, deleted 1, rejected 4")
		f.Expect("select id, price from t order by id", "1|10", "2|20", "3|30", "5|51", "6|60", "7|70")
		f.Expect("select line from loader.rejects order by reject_id", "2", "3", "4", "5")

		s.MaxRejects = config.RejectLimit{Percent: 50}
		f.Refuse(f.Job(s, file), "4 bad rows")
	})
}

func TestWhatOnlyTheServerFindsIsTracedToItsLine(t *testing.T) {
	const ddl = `create domain percent as int check (value <= 100); create table shops (id int primary key); insert into shops values (1);
		create table t (d date not null, id int not null, qty int check (qty > 0), off percent, mail text, shop int references shops,
			primary key (d, id)) partition by range (d);
		create unique index on t (d, lower(mail))`
	const header = "id,qty,off,mail,shop\n"
	const file = header + "9,1,1,ANN,1\n1,1,1,ann,1\n2,0,1,b,1\n3,1,101,c,1\n4,1,1,d,77\n5,1,1,e,\n6,1,1,f,1\n6,-1,1,f,1\n"
	inModes(t, allModes, ddl, func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, header+"1,1,1,ann,1\n2,2,2,b,1\n")
		f.Refuse(f.Job(s, file), "line 4, column qty, value \"0\"", "line 5, column off", "line 6, column shop, value \"77\"")
		f.Expect("select count(*) from t", "2")

		s.MaxRejects.Rows = 5
		r := f.Load(s, file)
		f.ExpectCounts(r, "inserted 2, unchanged 1, rejected 5")
		f.Expect("select id, qty from t order by id", "1|1", "2|2", "5|1", "6|1")
		f.Expect("select line from loader.rejects where run_id = 3 order by 1", "2", "4", "5", "6", "9")
		f.Expect("select count(*) from pg_class where relname like 'stage%'", "0")
	})
}

func TestATriggersMessageIsKeptApart(t *testing.T) {
	f := loadertest.New(t, orders+`create function no() returns trigger language plpgsql as $$ begin raise 'no %', new.label; end $$;
		create trigger no before insert on t for each row execute function no()`)
	f.Refuse(f.Job(settings(config.Swap), "id,label\n1,secret\n"), "no secret")
	f.Expect("select status, error like '%secret%' from loader.runs", "refused|f")
}

func TestGuards(t *testing.T) {
	inModes(t, dayModes, orders, func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,label\n1,a\n2,b\n3,c\n")
		for _, c := range []struct{ file, left string }{{"id,label\n1,a\n", "1"}, {"", "0"}} {
			job := f.Job(s, c.file)
			before := f.Query("table t")
			f.Refuse(job, "--force")
			f.Expect("table t", before)
			job.Force = true
			f.Run(job)
			f.Expect("select count(*) from t", c.left)
		}
	})
}

func TestAFileThatIsAllBadIsRefusedFromItsFirstLine(t *testing.T) {
	f := loadertest.New(t, priced)
	f.Refuse(f.Job(settings(config.Swap), "id,price\n"+strings.Repeat("1,no\n", 400_000)), "at least", "line 2,")
	f.Expect("select count(*) from loader.rejects", "1000")
}

func TestChecksSeeTheDayAsItWouldBecome(t *testing.T) {
	inModes(t, allModes, priced+"alter table t add serial_no serial", func(f *loadertest.Fixture, s config.Table) {
		s.Checks = []config.Check{
			{Name: "no negative price", Query: "select * from {new} where price < 0;"},
			{Name: "no jump", Query: "select n.id from {new} n join {old} o using (id, serial_no) where n.price > 2 * o.price -- at most double"},
			{Name: "small total", Query: "select sum(price) from {new} having sum(price) > 100"},
		}
		f.Load(s, "id,price\n1,10\n2,60\n")
		f.Refuse(f.Job(s, "id,price\n1,-777\n2,60\n"), "no negative price", "-777")
		f.Refuse(f.Job(s, "id,price\n1,21\n2,60\n"), "no jump")
		f.Expect("select id, price from t order by id", "1|10", "2|60")
		f.Expect("select count(*) from loader.runs where error like '%777%'", "0")
		f.Expect("select count(*) from loader.rejects where value like '%777%'", "1")
		if s.Mode == config.Upsert {
			f.Refuse(f.Job(s, "id,price\n3,31\n"), "small total")
		}
		f.ExpectCounts(f.Load(s, "id,price\n1,20\n2,60\n"), "updated 1, unchanged 1")

		s.Checks = []config.Check{{Name: "misspelt", Query: "select nothing from {new}"}}
		_ = f.Fail(f.Job(s, "id,price\n1,11\n2,60\n"), "misspelt", "nothing")
	})
}
