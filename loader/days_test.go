package loader_test

import (
	"testing"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/loadertest"
)

const partitionsOfT = `select c.relname, pg_get_expr(c.relpartbound, c.oid) from pg_inherits join pg_class c on c.oid = inhrelid
	where inhparent = 't'::regclass order by 1`

func TestAMissingPartitionTakesAfterItsSiblings(t *testing.T) {
	for _, c := range []struct{ name, key, sibling, want, mode string }{
		{"none", "date", "", "t_20260906|FOR VALUES FROM ('2026-09-06') TO ('2026-09-07')", "swap"},
		{"underscores", "date", "t_p2026_09_01 partition of t for values from ('2026-09-01') to ('2026-09-02')",
			"t_p2026_09_06|FOR VALUES FROM ('2026-09-06') TO ('2026-09-07')", "swap"},
		{"undated", "timestamp", "first partition of t for values from ('2026-09-01') to ('2026-09-02')",
			"t_20260906|FOR VALUES FROM ('2026-09-06 00:00:00') TO ('2026-09-07 00:00:00')", "swap"},
		{"archive", "date", "old partition of t for values from (minvalue) to ('2026-01-01')",
			"t_20260906|FOR VALUES FROM ('2026-09-06') TO ('2026-09-07')", "swap"},
		{"month's end as an integer", "int", "d20260831 partition of t for values from (20260831) to (20260832)",
			"d20260906|FOR VALUES FROM (20260906) TO (20260907)", "swap"},
		{"months", "date", "t_y2026m07 partition of t for values from ('2026-07-01') to ('2026-08-01')",
			"t_y2026m09|FOR VALUES FROM ('2026-09-01') TO ('2026-10-01')", "patch"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := loadertest.New(t, "create table t (d "+c.key+" not null, id int) partition by range (d)")
			if c.sibling != "" {
				f.Exec("create table " + c.sibling)
			}
			if r := f.Load(settings(config.Swap), "id\n1\n"); r.Mode != c.mode {
				t.Errorf("the mode is %s", r.Mode)
			}
			f.Expect("select relname, pg_get_expr(relpartbound, c.oid) from t join pg_class c on c.oid = t.tableoid", c.want)
		})
	}
}

func TestDaysFollowTheTablesZone(t *testing.T) {
	f := loadertest.New(t, "create table t (at timestamptz not null, id int) partition by range (at)")
	s := settings(config.Swap)
	s.Zone, _ = time.LoadLocation("Europe/Berlin")
	job := f.Job(s, "at,id\n2026-10-25 00:00,1\n2026-10-25 23:59:59,2\n")
	job.Day, _ = day.Parse("2026-10-25")
	f.Run(job)
	f.Expect(partitionsOfT, "t_20261025|FOR VALUES FROM ('2026-10-24 22:00:00+00') TO ('2026-10-25 23:00:00+00')")

	for _, other := range []day.Day{job.Day, job.Day + 30} {
		job.Targets[0].Zone, job.Day = time.UTC, other
		if err := f.Fail(job, "timezone"); !fault.IsUsage(err) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAPatchTouchesOnlyItsDay(t *testing.T) {
	for name, ddl := range map[string]string{
		"monthly":       "create table t (d date not null, id int, label text) partition by range (d); create table m partition of t for values from ('2026-09-01') to ('2026-10-01')",
		"unpartitioned": "create table t (d date, id int, label text)",
		"by hash":       "create table t (d date, id int, label text) partition by hash (id); create table h0 partition of t for values with (modulus 2, remainder 0); create table h1 partition of t for values with (modulus 2, remainder 1)",
		"in default":    "create table t (d date, id int, label text) partition by list (d); create table rest partition of t default",
	} {
		t.Run(name, func(t *testing.T) {
			f := loadertest.New(t, ddl+"; insert into t values ('2026-09-05', 1, 'other'), ('2026-09-06', 1, 'a'), ('2026-09-06', 1, 'a'), ('2026-09-06', 2, 'b')")
			s := settings(config.Swap)
			s.DayColumn = "d"
			f.ExpectCounts(f.Load(s, "id,label\n1,a\n2,c\n"), "inserted 1, unchanged 1, deleted 2")
			f.Expect("select * from t order by 1, 2", "2026-09-05|1|other", "2026-09-06|1|a", "2026-09-06|2|c")
			f.Expect("select mode, warnings like 'patched instead of swapped, because %' from loader.runs", "patch|t")
			f.Run(loadertest.RollbackJob(s))
			f.Expect("select * from t order by 1, 2", "2026-09-05|1|other", "2026-09-06|1|a", "2026-09-06|1|a", "2026-09-06|2|b")
		})
	}
}

func TestATableWithoutADaySaysWhatToSet(t *testing.T) {
	f := loadertest.New(t, "create table t (d date, id int)")
	_ = f.Fail(f.Job(settings(config.Swap), "id\n1\n"), "day_column", "upsert")
}

func TestTheWatermarkStopsAtTheFirstGap(t *testing.T) {
	f := loadertest.New(t, orders)
	load := func(d day.Day) {
		job := f.Job(settings(config.Swap), "id,label\n1,a\n")
		job.Day = d
		f.Run(job)
	}
	load(loadertest.Day)
	load(loadertest.Day + 2)
	f.Expect("table loader.watermarks", "public.t|2026-09-06")
	f.Expect("select day, state from loader.days order by 1", "2026-09-06|loaded", "2026-09-07|missing", "2026-09-08|loaded")
	if _, err := f.Loader.Skip(t.Context(), settings(config.Swap), loadertest.Day+1); err != nil {
		t.Fatal(err)
	}
	f.Expect("table loader.watermarks", "public.t|2026-09-08")
	if _, err := f.Loader.Skip(t.Context(), settings(config.Swap), loadertest.Day); !fault.IsUsage(err) {
		t.Errorf("skipping a loaded day gave %v", err)
	}
}

func TestARerunWritesNothingButNoticesEveryChange(t *testing.T) {
	inModes(t, dayModes, orders, func(f *loadertest.Fixture, s config.Table) {
		const file, places = "id,label\n1,a\n2,x\n2,b\n", "select tableoid, ctid, xmin from t order by id"
		f.Load(s, file)
		before := f.Query(places)
		f.ExpectCounts(f.Load(s, file), "unchanged 2, duplicates 1")
		f.Expect("select phase from loader.run_phases where run_id = 2", "prepare")
		f.ExpectCounts(f.Load(s, "label;id\nb;2\na;1\n"), "unchanged 2")
		f.Expect(places, before)
		f.Expect("select status from loader.runs order by run_id", "loaded", "unchanged", "unchanged")

		f.Load(s, file)
		f.Exec("update t set label = 'by hand' where id = 1")
		f.ExpectCounts(f.Load(s, file), "updated 1, unchanged 1, duplicates 1")
		s.OrderBy = "label"
		f.ExpectCounts(f.Load(s, file), "updated 1, unchanged 1, duplicates 1")
		f.Exec("alter table t add column extra int")
		f.Refuse(f.Job(s, file), "extra")
	})
}
