package overview_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/doctest"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/overview"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/internal/runlog"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const ordersDDL = "create table orders (d date, id int, qty int, primary key (d, id)) partition by range (d);"

func scheduled(name string) config.Table {
	t := config.NewTable(name)
	t.Source = "{date}.csv"
	return t
}

func load(f *loadertest.Fixture, settings config.Table, d day.Day, content string) {
	job := f.Job(settings, content)
	job.Day = d
	_, _ = f.Loader.Run(f.T.Context(), job)
}

func standing(f *loadertest.Fixture, now time.Time, tables ...config.Table) *overview.Table {
	f.T.Helper()
	found, err := overview.Tables(f.T.Context(), f.Loader.Pool, &config.Config{Tables: tables}, now)
	if err != nil || len(found) != 1 {
		f.T.Fatalf("%v, %d tables", err, len(found))
	}
	return found[0]
}

func TestATableThatNoPassHasSeen(t *testing.T) {
	f := loadertest.New(t, ordersDDL)
	settings := scheduled("orders")
	settings.Zone, _ = time.LoadLocation("Asia/Tokyo")
	expect := func(hour int, want string) {
		t.Helper()
		s := standing(f, (loadertest.Day + 1).Start(settings.Zone).Add(time.Duration(hour)*time.Hour), settings)
		if got := fmt.Sprintf("%s %s, %d late, lag %d: %s", s.Name, s.State, s.LateDays, *s.LagDays, s.ListGaps(9)); got != "public.orders "+want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect(7, "late, 4 late, lag 4: 2026-09-03 to 2026-09-06 late")
	settings.Start = new(loadertest.Day)
	expect(5, "waiting, 0 late, lag 1: 2026-09-06 missing")
	f.Expect("select to_regnamespace('loader')", "∅")
	load(f, settings, loadertest.Day, "id,qty\nx,1\n")
	expect(5, "refused, 0 late, lag 1: 2026-09-06 refused")
	expect(7, "late, 1 late, lag 1: 2026-09-06 refused")
	load(f, settings, loadertest.Day, "id,qty\n1,1\n")
	expect(7, "ok, 0 late, lag 0: ")
	settings.Start = new(loadertest.Day - 2)
	expect(7, "late, 2 late, lag 3: 2026-09-04 to 2026-09-05 late")
}

func TestTablesWithoutASchedule(t *testing.T) {
	f := loadertest.New(t, ordersDDL)
	if s := standing(f, time.Now(), scheduled("nowhere")); s.State != "absent" {
		t.Errorf("a table that does not exist is %s", s.State)
	}
	load(f, config.NewTable("orders"), loadertest.Day, "id,qty\n1,1\n")
	load(f, config.NewTable("orders"), loadertest.Day+2, "id,qty\n1,1\n")
	if s := standing(f, time.Now()); s.LateDays != 0 || s.ListGaps(9) != "2026-09-07 missing" || s.NextRun != nil || s.LastRun.ID != 2 {
		t.Errorf("got %+v", s)
	}
	f.Exec("update loader.tables set deadline = '6 hours'")
	beside, err := overview.Tables(t.Context(), f.Loader.Pool, &config.Config{Tables: []config.Table{scheduled("z")}}, time.Now())
	if err != nil || beside[0].LateDays > 0 || standing(f, time.Now()).LateDays == 0 {
		t.Errorf("a table that was scheduled is late unless the config has only others: %v, %+v", err, beside[0])
	}
}

func TestDaysAndGapsAgreeWithTheView(t *testing.T) {
	f := loadertest.New(t, ordersDDL)
	random, today := rand.New(rand.NewPCG(1, 2)), day.Of(time.Now().UTC())
	settings := scheduled("orders")
	settings.Start = new(today - 12)
	for round := range 20 {
		if d := today - 12 + day.Day(random.IntN(12)); round%5 == 4 {
			_, _ = f.Loader.Skip(t.Context(), settings, d)
		} else {
			load(f, settings, d, []string{"id,qty\n1,1\n", "id,qty\nx,1\n"}[random.IntN(2)])
		}
		f.Exec("update loader.tables set deadline = '30 hours'")
		s := standing(f, time.Now())
		days, err := s.Days(t.Context(), f.Loader.Pool, today-14, today+2, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		var states, gaps []string
		for _, d := range days {
			if d.State != "" {
				states = append(states, d.Day.String()+"|"+d.State)
			}
		}
		for _, gap := range s.Gaps {
			for d := gap.From; d <= gap.To; d++ {
				gaps = append(gaps, d.String()+"|"+gap.State)
			}
		}
		f.Expect("select day, state from loader.days order by day", states...)
		f.Expect("select day, state from loader.days where state not in ('loaded', 'skipped') order by day", gaps...)
	}
}

func TestTheSummaryFlagsOnlyUnusualDays(t *testing.T) {
	f := loadertest.New(t, "")
	if err := f.Loader.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	// Sundays are quiet in every week, and the table tiny varies by chance.
	f.Exec(`insert into loader.runs (table_name, day, status, mode, trigger, started_at, inserted, updated)
		select name, day, 'loaded', 'upsert', 'manual', now(), case when name = 'tiny' then 1 + n * 3 % 5
			when n = 30 then 30000 when n = 32 then 2000 when extract(dow from day) = 0 then 3000 else 10000 + n end,
			case when name = 'tiny' then n % 3 when n = 34 then 4000 when n = 36 then 0 else 500 end
		from unnest('{big,tiny}'::text[]) name, generate_series(0, 40) n, lateral (select date '2026-08-01' + n as day) d`)
	f.Expect("select table_name, day - '2026-08-01', volume_flag, update_flag from loader.daily_summary where unusual and day > '2026-08-15' order by 2",
		"big|30|high|∅", "big|32|low|∅", "big|34|∅|high", "big|36|∅|low")
}

func TestRetentionIsNoLoad(t *testing.T) {
	f := loadertest.New(t, ordersDDL)
	settings := config.NewTable("orders")
	for d := range day.Day(3) {
		load(f, settings, loadertest.Day+d, []string{"id,qty\n1,1\n2,2\n", "id,qty\nx,1\n"}[d/2])
	}
	const totals = "select * from loader.day_totals order by day"
	before, summed := standing(f, time.Now()), f.Query(totals)
	settings.RetainDays = 7
	if results, err := f.Loader.Retain(t.Context(), settings, (loadertest.Day + 8).Start(settings.Zone), false); err != nil || len(results) != 1 || results[0].Deleted != 2 {
		t.Fatalf("%v, %+v", err, results)
	}
	f.Expect(totals, summed)
	if after := standing(f, time.Now()); after.LastRun.ID != 3 || after.State != "refused" || !after.LastSuccess.Equal(*before.LastSuccess) {
		t.Errorf("got %+v", after)
	}
}

func TestPruningKeepsWhatIsPointedAtAndTheTotals(t *testing.T) {
	f := loadertest.New(t, ordersDDL)
	settings := config.NewTable("orders")
	for _, qty := range []string{"1", "x", "2", "3", "3", "x"} {
		load(f, settings, loadertest.Day, "id,qty\n1,"+qty+"\n")
	}
	f.Exec(`insert into loader.runs (table_name, day, status, mode, trigger, started_at)
		select 'other', date '2020-01-01' + n, 'failed', 'swap', 'manual', now() from generate_series(1, 5100) n`)
	f.Expect("select round(sum(lock_ms)::numeric, 3), sum(inserted), sum(updated), sum(rejected), count(*) from loader.runs",
		f.Query("select round(sum(lock_ms)::numeric, 3), sum(inserted), sum(updated), sum(rejected), sum(loaded_runs + unchanged_runs + refused_runs + failed_runs) from loader.day_totals"))
	const summary = "select rows, inserted, updated, runs, troubled_runs from loader.daily_summary where table_name = 'public.orders'"
	f.Expect(summary, "1|1|2|6|2")
	f.Exec("update loader.runs set started_at = now() - interval '2 days'")
	for _, c := range []struct{ hours, want int64 }{{0, 0}, {72, 0}, {24, 5102}} {
		if pruned, err := runlog.Prune(t.Context(), f.Loader.Pool, time.Duration(c.hours)*time.Hour); pruned != c.want || err != nil {
			t.Errorf("keeping %d hours pruned %d: %v", c.hours, pruned, err)
		}
	}
	f.Expect("select run_id from loader.runs order by 1", "3", "4", "5", "6")
	f.Expect(summary, "1|1|2|6|2")
	f.Run(loadertest.RollbackJob(settings))
	f.Expect("select qty from orders", "2")
}

func TestTheDocumentedRoleRunsTheExamplesAndSeesNoValues(t *testing.T) {
	f := loadertest.New(t, ordersDDL)
	yesterday := day.Of(time.Now().UTC()) - 1
	for age := day.Day(8); age > 0; age-- {
		load(f, config.NewTable("orders"), yesterday-age, []string{"id,qty\n1,1\n", "id,qty\n1,secret\n"}[age/2%4/3])
	}
	var many strings.Builder
	for id := range 50 {
		fmt.Fprintf(&many, "%d,1\n", id)
	}
	load(f, config.NewTable("orders"), yesterday, "id,qty\n"+many.String())
	grants, grantsErr := doctest.SQL("run-log.md", "A read-only role")
	queries, err := doctest.SQL("run-log.md", "Example queries")
	if err != nil || grantsErr != nil {
		t.Fatal(err, grantsErr)
	}
	// Roles belong to the whole server, so this one never commits.
	role := "reader_" + f.Query("select pg_backend_pid()")
	f.Exec("begin;" + strings.ReplaceAll(grants[0], "loader_reader", role) + "set local role " + role)
	for _, query := range queries {
		if f.Query(query) == "" {
			t.Errorf("no rows from %s", query)
		}
	}
	f.Exec("savepoint denied")
	if _, err := overview.Known(t.Context(), f.Conn, &config.Config{}); err != nil {
		t.Errorf("loader runs --day would fail: %v", err)
	}
	f.Exec("rollback to denied")
	for relation := range strings.Lines(f.Query("select oid::regclass from pg_class where relnamespace::regnamespace::text ~ '^loader' and relkind in ('r', 'v') and has_table_privilege(oid, 'select')")) {
		f.Expect("select count(*) from "+relation+" t where t::text ~ 'secret'", "0")
	}
	f.Exec("rollback")
	f.Expect("select count(*) from loader.rejects where value = 'secret'", "2")
	f.Expect(`select attrelid::regclass, attname from pg_attribute join pg_class c on c.oid = attrelid
		where relnamespace = 'loader'::regnamespace and relkind in ('r', 'v') and attnum > 0 and not attisdropped and col_description(attrelid, attnum) is null`)
}
