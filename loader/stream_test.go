package loader_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
)

const leftStages = "select relname from pg_class where relname like 'stage%'"

// ascending is more than one batch of rows in key order.
func ascending(label string) string {
	return lines("id,label", 20_000, func(id int) string { return fmt.Sprintf("%d,%s", id, label) })
}

func TestRowsAreStreamedOnlyWhereSortingWouldNotPay(t *testing.T) {
	const keyless = "create table t (d date, id int, label text) partition by range (d);"
	wide := lines("id,label", 2000, func(n int) string { return fmt.Sprintf("%d,%0300d", n*7%2000, n) })
	for name, c := range map[string]struct {
		ddl, file string
		steps     []string
	}{
		"shuffled":                {orders, shuffled(nil), nil},
		"in key order":            {orders, ascending("a"), []string{streamed}},
		"wide":                    {orders, wide, []string{streamed}},
		"wide with duplicates":    {orders, strings.Replace(wide, "\n7,", "\n0,x\n7,", 1), nil},
		"no key":                  {keyless, shuffled(nil) + "0,old\n", []string{streamed}},
		"into an empty partition": {orders + "create table p partition of t for values from ('2026-09-06') to ('2026-09-07')", ascending("a"), []string{streamed}},
	} {
		t.Run(name, func(t *testing.T) {
			f := loadertest.New(t, c.ddl)
			steps := watchSteps(f)
			r := f.Load(settings(config.Swap), c.file)
			steps.expect(c.steps...)
			f.Expect("select count(*) from t", fmt.Sprint(r.Inserted))
			if rows := int64(strings.Count(c.file, "\n") - 1); r.Inserted+r.Duplicates != rows {
				t.Errorf("%d rows gave %s", rows, loadertest.Counts(r))
			}
		})
	}
}

func TestStreamedRowsGetTheirIDsInTheOrderOfTheFile(t *testing.T) {
	f := loadertest.New(t, "create table t (d date, n int, label text, id bigserial) partition by range (d)")
	steps := &steps{f: f}
	f.Loader.Log = zerolog.New(zerolog.SyncWriter(&steps.log))
	file := lines("n,label", 100_000, func(n int) string { return fmt.Sprintf("%d,%0*d", n+1, 1+n/1000%2*150, n) })
	f.ExpectCounts(f.Load(settings(config.Swap), file), "inserted 100000")
	steps.expect(streamed)
	f.Expect("select count(*) from t where id <> n", "0")
}

func TestALateDuplicateHasTheRowsHeldBack(t *testing.T) {
	for name, ddl := range map[string]string{"unique": orders, "no index": "create table t (d date, id int, label text) partition by range (d)"} {
		t.Run(name, func(t *testing.T) {
			f, s := loadertest.New(t, ddl), settings(config.Swap)
			s.Key = []string{"d", "id"}
			steps := watchSteps(f)
			f.ExpectCounts(f.Load(s, ascending("old")+"3,last\n"), "inserted 20000, duplicates 1")
			steps.expect(streamed, again)
			f.Expect(revised, "3|last")
			f.Expect("select count(*) from t", "20000")
			f.Expect(leftStages)

			next := f.Job(s, ascending("old")+"3,last\n")
			next.Day++
			f.ExpectCounts(f.Run(next), "inserted 20000, duplicates 1")
			steps.expect()
		})
	}
}

func TestAStreamedRowThatALaterOneCorrectsIsNotRefused(t *testing.T) {
	f := loadertest.New(t, orders+"alter table t add check (label <> 'wrong')")
	steps := watchSteps(f)
	f.ExpectCounts(f.Load(settings(config.Swap), strings.Replace(ascending("old"), "\n3,old", "\n3,wrong", 1)+"3,right\n"), "inserted 20000, duplicates 1")
	steps.expect(streamed, again)
	f.Expect(revised, "3|right")
}

func TestAReloadStreamsOnlyIfItsFirstRowsDiffer(t *testing.T) {
	f, s := loadertest.New(t, orders), settings(config.Swap)
	steps := watchSteps(f)
	f.Load(s, ascending("old"))
	steps.expect(streamed)
	f.ExpectCounts(f.Load(s, ascending("old")+"\n"), "unchanged 20000")
	steps.expect(byDigest)
	f.ExpectCounts(f.Load(s, strings.Replace(ascending("old"), "\n0,old\n1,old", "\n1,new", 1)), "updated 1, unchanged 19998, deleted 1")
	steps.expect(streamed, byDigest)
	f.Expect(revised, "1|new")

	// The first rows differ from the digest, but not from the day.
	f.Exec("update t set label = 'old' where id = 1; insert into t values ('2026-09-06', 0, 'old')")
	f.ExpectCounts(f.Load(s, ascending("old")), "unchanged 20000")
	steps.expect(streamed)
	f.Expect(leftStages)
}

func TestALateBadRowInAStream(t *testing.T) {
	f, s := loadertest.New(t, orders+"alter table t alter label type varchar(5), add check (label <> 'wrong')"), settings(config.Swap)
	steps := watchSteps(f)
	f.Refuse(f.Job(s, ascending("old")+"20000,too long\n"), "line 20002", "too long")
	steps.expect(streamed)
	f.Refuse(f.Job(s, ascending("old")+"20000,wrong\n"), "line 20002", "t_label_check")
	steps.expect(streamed, again)
	f.Expect("select count(*) from t", "0")
	f.Expect(leftStages)

	s.MaxRejects = config.RejectLimit{Rows: 1}
	f.ExpectCounts(f.Load(s, ascending("old")+"20000,too long\n"), "inserted 20000, rejected 1")
	steps.expect(streamed)
	f.ExpectCounts(f.Load(s, strings.Replace(ascending("new"), "19999,new", "19999,too long", 1)), "updated 19999, rejected 1")
	steps.expect(streamed, again)
	f.Expect("select id from t where label = 'old'", "19999")
}

func TestALateValueThatChangesHowAStreamReadsHasItReadAgain(t *testing.T) {
	f := loadertest.New(t, "create table t (d date, id int, due date) partition by range (d)")
	steps := watchSteps(f)
	file := lines("id,due", 60_000, func(id int) string {
		if id < 20_000 {
			return fmt.Sprintf("%d,2026-01-01", id)
		}
		return fmt.Sprintf("%d,01/02/2026", id)
	})
	f.ExpectCounts(f.Load(settings(config.Swap), file+"60000,13/02/2026\n"), "inserted 60001")
	steps.expect(streamed, again)
	f.Expect("select due, count(*) from t group by 1 order by 1", "2026-01-01|20000", "2026-02-01|40000", "2026-02-13|1")
}
