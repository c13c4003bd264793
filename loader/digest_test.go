package loader_test

import (
	"fmt"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
)

const digestTables = "select relname from pg_class where relname like 'digest%' and relkind = 'r'"

// shuffled has the ids below 2,000 out of order, labelled "old" but for those in labels. An empty label leaves the row out.
func shuffled(labels map[int]string) string {
	return lines("id,label", 2000, func(n int) string {
		id := n * 7 % 2000
		label, differs := labels[id]
		if !differs {
			label = "old"
		} else if label == "" {
			return ""
		}
		return fmt.Sprintf("%d,%s", id, label)
	})
}

const revised = "select id, label from t where label <> 'old' order by id"

func TestAReloadComparesWithTheDigest(t *testing.T) {
	inModes(t, allModes, orders, func(f *loadertest.Fixture, s config.Table) {
		steps := watchSteps(f)
		f.Load(s, shuffled(nil))
		steps.expect()
		f.Expect("select relpersistence, relacl is null from pg_class where relname = 'digest_1'", "u|t")

		second := f.Job(s, shuffled(map[int]string{5: "new", 1999: "new"})+"2000,late\n5,newer\n")
		for _, second.DryRun = range []bool{true, false} {
			f.ExpectCounts(f.Run(second), "inserted 1, updated 2, unchanged 1998, duplicates 1")
			steps.expect(byDigest)
		}
		f.Expect(revised, "5|newer", "1999|new", "2000|late")
		f.Expect(digestTables, "digest_2")

		f.ExpectCounts(f.Load(s, shuffled(map[int]string{5: "newer", 1999: "new"})+"2000,late\n"), "unchanged 2001")
		steps.expect(byDigest)

		r := f.Load(s, shuffled(map[int]string{0: "", 5: "newer"}))
		steps.expect(byDigest)
		if s.Mode == config.Upsert {
			f.ExpectCounts(r, "updated 1, unchanged 1998")
			// The day has rows that the input lacks.
			f.Expect(digestTables)
		} else {
			f.ExpectCounts(r, "updated 1, unchanged 1998, deleted 2")
			f.Expect("select count(*), min(id), max(id) from t", "1999|1|1999")
		}
		f.Run(loadertest.RollbackJob(s))
		f.Expect(revised, "5|newer", "1999|new", "2000|late")
		f.Expect("select count(*) from t", "2001")
	})
}

func TestNoDigestHidesAChange(t *testing.T) {
	const digest = "loader_stage.digest_1"
	for name, c := range map[string]struct {
		change, counts string
		steps          []string
	}{
		"an update":              {"update t set label = 'edited' where id = 9", "updated 2, unchanged 1998", nil},
		"a delete":               {"delete from t where id = 9", "inserted 1, updated 1, unchanged 1998", nil},
		"a delete and an insert": {"delete from t where id = 9; insert into t values ('2026-09-06', 9, 'x')", "updated 2, unchanged 1998", nil},
		"the same edit":          {"update t set label = 'new' where id = 5", "unchanged 2000", nil},
		"a frozen edit":          {"update t set label = 'edited' where id = 9", "updated 2, unchanged 1998", nil},
		"another type":           {"alter table t alter label type varchar(9)", "updated 1, unchanged 1999", nil},
		"a column made anew":     {"alter table t drop label; alter table t add label text", "updated 2000", nil},
		"an empty digest":        {"truncate " + digest, "updated 1, unchanged 1999", nil},
		"no digest":              {"drop table " + digest, "updated 1, unchanged 1999", nil},
		"a part missing":         {"delete from " + digest + " where ctid = '(1,1)'", "updated 1, unchanged 1999", []string{again}},
		"the end missing":        {"delete from " + digest + " where length(part) = 8", "updated 1, unchanged 1999", []string{again}},
		"a damaged part":         {"update " + digest + " set part = set_byte(part, 3, 77)", "updated 1, unchanged 1999", []string{again}},
	} {
		t.Run(name, func(t *testing.T) {
			inModes(t, allModes, orders, func(f *loadertest.Fixture, s config.Table) {
				steps := watchSteps(f)
				f.Load(s, shuffled(nil))
				if f.Exec(c.change); name == "a frozen edit" {
					f.Exec("vacuum full freeze t")
				}
				f.ExpectCounts(f.Load(s, shuffled(map[int]string{5: "new"})), c.counts)
				steps.expect(c.steps...)
				f.Expect(revised, "5|new")
				f.Expect("select count(*) from t", "2000")
			})
		})
	}
}

func TestADigestIsNotTakenForTheRowsOfALaterUnchangedRun(t *testing.T) {
	inModes(t, allModes, orders, func(f *loadertest.Fixture, s config.Table) {
		watchSteps(f)
		f.Load(s, shuffled(nil))
		f.Exec("update t set label = 'new' where id = 5")
		f.ExpectCounts(f.Load(s, shuffled(map[int]string{5: "new"})), "unchanged 2000")
		f.ExpectCounts(f.Load(s, shuffled(nil)), "updated 1, unchanged 1999")
		f.Expect(revised)
	})
}

func TestRenamedLabelsOutdateTheDigest(t *testing.T) {
	const ddl = `create type age as enum ('old', 'new'); create table t (d date, id int, label age, primary key (d, id)) partition by range (d)`
	inModes(t, allModes, ddl, func(f *loadertest.Fixture, s config.Table) {
		watchSteps(f)
		f.Load(s, shuffled(nil))
		f.Exec("alter type age rename value 'old' to 'former'; alter type age rename value 'new' to 'old'")
		f.ExpectCounts(f.Load(s, shuffled(nil)), "updated 2000")
		f.Expect(revised)
	})
}

func TestValuesThatVanishWithoutAWriteAreLoadedAgain(t *testing.T) {
	const ddl = `create type pair as (a int, b int); create table t (d date, id int, label %s, primary key (d, id)) partition by range (d)`
	for labelType, change := range map[string]string{
		"text": "alter table t drop label; alter table t add label text",
		"pair": "alter type pair drop attribute b; alter type pair add attribute b int",
	} {
		f, s := loadertest.New(t, fmt.Sprintf(ddl, labelType)), settings(config.Swap)
		const file = "id,label\n1,\"(1,2)\"\n"
		f.Load(s, file)
		f.Exec(change)
		f.ExpectCounts(f.Load(s, file), "updated 1")
		f.Expect("select label from t", "(1,2)")
	}
}

func TestRowsAreLookedUpByADomainOverAnEnum(t *testing.T) {
	const ddl = `create type age as enum ('old', 'new'); create domain tag as age;
		create table t (d date, id int, label tag, primary key (d, id, label)) partition by range (d)`
	f, s := loadertest.New(t, ddl), settings(config.Patch)
	steps := watchSteps(f)
	f.Load(s, shuffled(nil))
	f.ExpectCounts(f.Load(s, shuffled(map[int]string{5: "new"})), "inserted 1, unchanged 1999, deleted 1")
	steps.expect(byDigest)
	f.Run(loadertest.RollbackJob(s))
	f.Expect("select count(*) from t where label::text = 'old'", "2000")
}

func TestARollbackUsesTheDigestAndStillGuardsLaterWrites(t *testing.T) {
	f, s := loadertest.New(t, orders), settings(config.Swap)
	steps := watchSteps(f)
	f.Load(s, shuffled(nil))
	for _, edit := range []string{"", "update t set label = 'edited' where id = 9"} {
		f.Load(s, shuffled(map[int]string{5: "new"}))
		steps.log.Reset()
		job := loadertest.RollbackJob(s)
		if f.Exec(edit); edit == "" {
			f.ExpectCounts(f.Run(job), "updated 1, unchanged 1999")
			steps.expect(streamed, byDigest)
		} else {
			f.Refuse(job, "written since")
			job.Force = true
			f.ExpectCounts(f.Run(job), "updated 2, unchanged 1998")
		}
		f.Expect(revised)
		f.Expect("select count(*) from t", "2000")
	}
}

func TestAPatchThatSomethingCouldAlterLeavesNoDigest(t *testing.T) {
	for name, ddl := range map[string]string{
		"trigger": `create function shout() returns trigger language plpgsql as 'begin new.label = upper(new.label); return new; end';
			create table t_20260906 partition of t for values from ('2026-09-06') to ('2026-09-07');
			create trigger shout before insert or update on t_20260906 for each row execute function shout()`,
		"rule":    "create table audit (id int); create rule audit as on update to t do also insert into audit values (new.id)",
		"cascade": "create table child (d date, id int, foreign key (d, id) references t on update cascade)",
	} {
		t.Run(name, func(t *testing.T) {
			inModes(t, allModes[1:], orders+ddl, func(f *loadertest.Fixture, s config.Table) {
				watchSteps(f)
				f.ExpectCounts(f.Load(s, shuffled(nil)), "inserted 2000")
				f.Expect(digestTables)
			})
		})
	}
}

func TestRowsThatAPatchLeavesAloneAreNotTakenForTheInputs(t *testing.T) {
	t.Run("rejected", func(t *testing.T) {
		inModes(t, allModes, orders+"alter table t alter label type varchar(5)", func(f *loadertest.Fixture, s config.Table) {
			watchSteps(f)
			s.MaxRejects = config.RejectLimit{Rows: 1}
			f.Load(s, shuffled(nil))
			f.ExpectCounts(f.Load(s, shuffled(map[int]string{5: "too long", 6: "new"})), "updated 1, unchanged 1998, rejected 1")
			f.Expect("select label from t where id = 5", "old")
			f.ExpectCounts(f.Load(s, shuffled(nil)), "updated 1, unchanged 1999")
		})
	})
	t.Run("older", func(t *testing.T) {
		f, s := loadertest.New(t, orders), settings(config.Upsert)
		steps := watchSteps(f)
		s.OrderBy = "label"
		f.Load(s, shuffled(nil))
		f.ExpectCounts(f.Load(s, shuffled(map[int]string{5: "early", 6: "recent"})), "updated 1, unchanged 1999")
		steps.expect(byDigest)
		f.ExpectCounts(f.Load(s, shuffled(map[int]string{5: "middle", 6: "recent"})), "unchanged 2000")
		f.Expect(revised, "6|recent")
	})
}

func TestAPatchOfMostRowsReadsTheDay(t *testing.T) {
	inModes(t, allModes[1:], orders, func(f *loadertest.Fixture, s config.Table) {
		steps := watchSteps(f)
		f.Load(s, shuffled(nil))
		most := map[int]string{}
		for id := range 1500 {
			most[id] = "new"
		}
		f.ExpectCounts(f.Load(s, shuffled(most)), "updated 1500, unchanged 500")
		steps.expect()
		f.ExpectCounts(f.Load(s, shuffled(most)+"1999,new\n"), "updated 1, unchanged 1999, duplicates 1")
		steps.expect(byDigest)
	})
}

func TestADigestLastsAsLongAsTheVersionAndIsAsPrivate(t *testing.T) {
	f, s := loadertest.New(t, orders+"alter table t enable row level security; alter default privileges grant select on tables to public"), settings(config.Swap)
	watchSteps(f)
	f.Load(s, shuffled(nil))
	f.Expect("select relrowsecurity, has_table_privilege('public', oid, 'select') from pg_class where relname = 'digest_1'", "t|f")
	f.Exec("update loader.versions set expires_at = now()")
	if err := f.Loader.Sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.Expect(digestTables)
	s.Keep = 0
	f.Load(s, shuffled(map[int]string{5: "new"}))
	f.Expect(digestTables)
}

func TestADigestThatACrashHasEmptiedIsPassedOver(t *testing.T) {
	server := pgtest.NewServer(t)
	f, s := loadertest.On(t, server.URL, orders), settings(config.Swap)
	watchSteps(f)
	f.Load(s, shuffled(nil))
	f.Exec("checkpoint")
	server.Crash()
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	f = loadertest.On(t, server.URL, "")
	steps := watchSteps(f)
	f.Expect("select count(*) from loader_stage.digest_1", "0")
	f.ExpectCounts(f.Load(s, shuffled(map[int]string{5: "new"})), "updated 1, unchanged 1999")
	steps.expect()
}
