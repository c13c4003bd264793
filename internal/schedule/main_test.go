package schedule_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/schedule"
	"warehouse-loader/loader"
)

func TestMain(m *testing.M) { loadertest.Main(m) }

const ddl = `
	create table orders (day date, id int, amount int, primary key (day, id)) partition by range (day);
	create table lines (like orders including all) partition by range (day);
	create table customers (id int primary key, amount int)`

// world is a database, a folder with a source for each table, and a receiver.
type world struct {
	*loadertest.Fixture
	s        *schedule.Scheduler
	receiver *loadertest.Receiver
	// yesterday is real, since files have real times. Tests name days by their distance from it, as 0, -1 and so on.
	yesterday day.Day
	// ahead is how far the passes' clock is ahead.
	ahead time.Duration
	zone  string
}

func newWorld(t *testing.T, tables ...string) *world {
	t.Parallel()
	return worldOn(loadertest.New(t, ddl), "", tables...)
}

func worldOn(f *loadertest.Fixture, global string, tables ...string) *world {
	// In this zone it is about noon, so that no day ends during a test and the default deadline has passed.
	now := time.Now().UTC()
	w := &world{Fixture: f, receiver: loadertest.NewReceiver(f.T), yesterday: day.Of(now) - 1, zone: fmt.Sprintf("Etc/GMT%+d", now.Hour()-12)}
	w.configure(global, tables...)
	return w
}

// configure takes each table as its name and, after a comma, its options.
func (w *world) configure(global string, tables ...string) {
	yaml := fmt.Sprintf("%s\nnotify: [{webhook: %q}]\ntables:\n", global, w.receiver.URL)
	for _, table := range tables {
		name, _, _ := strings.Cut(table, ",")
		for key, value := range map[string]string{"settle": "0s", "timezone": w.zone, "source": fmt.Sprintf(`"%s/{date}/"`, name)} {
			if !strings.Contains(table, key+":") {
				table += ", " + key + ": " + value
			}
		}
		yaml += "  - {name: " + table + "}\n"
	}
	w.s = w.Scheduler(yaml)
	w.Loader = w.s.Loader
}

func (w *world) day(n int) day.Day { return w.yesterday + day.Day(n) }

func (w *world) folder(table string, n int) string {
	return filepath.Join(w.Dir, table, w.day(n).String())
}

func rows(amount any) string { return fmt.Sprintf("id,amount\n1,%v\n", amount) }

// put writes a day's one file, with one row.
func (w *world) put(table string, n int, amount any) string {
	return w.Write(fmt.Sprintf("%s/%s/part.csv", table, w.day(n)), rows(amount))
}

// passOf returns, sorted, a line such as "orders -1 loaded" for each run, and "error" for each other failure.
func (w *world) passOf(s *schedule.Scheduler) (ends []string) {
	err := s.Pass(w.T.Context(), time.Now().Add(w.ahead), func(_ loader.Job, results []loader.Result, err error) {
		if err != nil && !fault.IsRefusal(err) {
			w.T.Log(err)
		}
		if len(results) == 0 {
			ends = append(ends, "error")
		}
		for _, r := range results {
			ends = append(ends, fmt.Sprint(strings.TrimPrefix(r.Table, "public."), " ", int(r.Day-w.yesterday), " ", r.Status))
		}
	})
	if err != nil {
		w.T.Error(err)
	}
	slices.Sort(ends)
	return ends
}

// pass fails the test unless a pass ends just so.
func (w *world) pass(want ...string) {
	w.T.Helper()
	if got := w.passOf(w.s); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.T.Fatalf("the pass gave %q, want %q", got, want)
	}
}

// byHand returns a person's job on the first table, and its group: a reload from the source, unless it is changed.
func (w *world) byHand(n int) loader.Job {
	return loader.Job{Day: w.day(n), Targets: loader.Targets(w.s.Config.Tables)[0], Trigger: loader.Manual}
}

func (w *world) fix(n, amount int) loader.Job {
	job := w.byHand(n)
	job.Targets[0] = w.Target(job.Targets[0].Table, rows(amount))
	return job
}

func (w *world) rollback(n int) loader.Job {
	job := w.byHand(n)
	job.Trigger = loader.Rollback
	return job
}

func (w *world) amounts(table string) string {
	return w.Query("select string_agg(amount::text, ' ' order by day, id) from " + table)
}

func (w *world) expectAmounts(table, want string) {
	w.T.Helper()
	if got := w.amounts(table); got != want {
		w.T.Errorf("%s has %s, want %s", table, got, want)
	}
}

func (w *world) expectWatermark(table string, n int) {
	w.T.Helper()
	w.Expect("select day from loader.watermarks where table_name = 'public."+table+"'", w.day(n).String())
}

func (w *world) event(event, table string, n int) string {
	return fmt.Sprint(event, " public.", table, " ", w.day(n))
}

func (w *world) must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}
