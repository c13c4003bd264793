package loader_test

import (
	"encoding/json"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/loadertest"
)

func TestADryRunShowsTheDifference(t *testing.T) {
	inModes(t, dayModes, orders+"alter table t add price numeric(5,2), add n serial", func(f *loadertest.Fixture, s config.Table) {
		f.Load(s, "id,label,price\n1,a,1\n2,b,2\n3,c,3\n")
		job := f.Job(s, "id,label,price\n1,,1.5\n2,b,2.5\n4,d,4\n")
		job.DryRun = true
		r := f.Run(job)
		f.ExpectCounts(r, "inserted 1, updated 2, deleted 1")
		got, _ := json.Marshal([]any{r.Columns, r.Examples[0], r.Examples[2]})
		const want = `[{"label":1,"price":2},` +
			`{"change":"update","key":{"d":"2026-09-06","id":"1"},"old":{"label":"a","price":"1.00"},"new":{"label":null,"price":"1.50"}},` +
			`{"change":"delete","key":{"d":"2026-09-06","id":"3"}}]`
		if string(got) != want {
			f.T.Errorf("got %s", got)
		}
		f.Expect("select (select sum(price) from t), (select count(*) from loader.runs), nextval('t_n_seq')", "6.00|1|4")
	})
}

func TestADryRunCreatesNothing(t *testing.T) {
	inModes(t, allModes, orders, func(f *loadertest.Fixture, s config.Table) {
		job := f.Job(s, "id,label\n1,a\n")
		job.DryRun = true
		f.ExpectCounts(f.Run(job), "inserted 1")
		f.Expect("select to_regnamespace('loader'), to_regclass('t_20260906')", "∅|∅")
	})
}

func TestADryRunListsEveryGuardThatWouldRefuse(t *testing.T) {
	f := loadertest.New(t, orders+"alter table t add check (label <> 'bad')")
	s := settings(config.Swap)
	f.Load(s, "id,label\n1,a\n2,b\n3,c\n4,d\n5,e\n")
	s.Checks = []config.Check{{Name: "no x", Query: "select from {new} where label = 'x'"}}
	job := f.Job(s, "id,label\n1,x\n2,bad\n")
	job.DryRun = true
	results, err := f.Loader.Run(t.Context(), job)
	if !fault.IsRefusal(err) || len(results[0].Guards) != 3 || results[0].Status != "refused" {
		t.Fatalf("guards %q, error %v", results[0].Guards, err)
	}
	f.ExpectCounts(results[0], "updated 1, deleted 3, rejected 1")
}
