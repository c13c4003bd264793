// Package safety_test holds the loader to docs/guarantees.md, from the outside and on real servers.
package safety_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/loader"
)

func TestMain(m *testing.M) { loadertest.Main(m) }

type fixture = loadertest.Fixture

const today = loadertest.Day

const (
	ordersDDL = `create table orders (day date not null, id int not null, version int not null, primary key (day, id)) partition by range (day);`
	todayDDL  = `create table orders_20260906 partition of orders for values from ('2026-09-06') to ('2026-09-07');`
	// summary gives "rows|least version|greatest version".
	summary = `select count(*), min(version), max(version) from orders where day = '2026-09-06'`
)

var (
	orders = config.NewTable("orders")
	modes  = []config.Mode{config.Swap, config.Patch, config.Upsert}
)

func inMode(mode config.Mode) config.Table {
	settings := orders
	settings.Mode = mode
	return settings
}

// rounds returns long where LOADER_LONG_TESTS is set.
func rounds(short, long int) int {
	if os.Getenv("LOADER_LONG_TESTS") != "" {
		return long
	}
	return short
}

// rows returns a file with the ids 1 to count, all of one version.
func rows(count, version int) string {
	var file strings.Builder
	file.WriteString("id,version\n")
	for id := 1; id <= count; id++ {
		fmt.Fprintf(&file, "%d,%d\n", id, version)
	}
	return file.String()
}

func whole(count, version int) string { return fmt.Sprintf("%d|%d|%[2]d", count, version) }

// loaded returns a fixture whose day holds ten rows of version 1, and on which ddl has run since.
func loaded(t *testing.T, ddl string) *fixture {
	t.Helper()
	f := loadertest.New(t, ordersDDL)
	f.Load(orders, rows(10, 1))
	f.Exec(ddl)
	return f
}

func jobOn(f *fixture, d day.Day, settings config.Table, content string) loader.Job {
	job := f.Job(settings, content)
	job.Day = d
	return job
}

// expectMode fails unless the run had this mode and, if it is given, this reason among its warnings.
func expectMode(f *fixture, r loader.Result, mode config.Mode, reason string) {
	f.T.Helper()
	logged := f.Query(fmt.Sprintf("select mode, warnings from loader.runs where run_id = %d", r.ID))
	if !strings.HasPrefix(logged, string(mode)+"|") || !strings.Contains(logged, reason) {
		f.T.Errorf("the run log has %q; want mode %s and %q", logged, mode, reason)
	}
}

// expectTidy fails if a run is still running, or has left a stage or a fence.
func expectTidy(f *fixture) {
	f.T.Helper()
	f.Expect(`select 'run ' || run_id from loader.runs where status = 'running'
		union all select relname from pg_class where relname ~ '^stage_' or relname ~ '^(kept|digest)_'
			and split_part(relname, '_', 2) not in (select run_id::text from loader.versions)
		union all select conname from pg_constraint where conname ~ '^loader_'`)
}

// session opens another connection, and runs statements on it.
func session(f *fixture, statements string) *pgx.Conn {
	f.T.Helper()
	conn := pgtest.Open(f.T, f.URL)
	run(f.T, conn, statements)
	return conn
}

// run may be called from any goroutine.
func run(t testing.TB, conn *pgx.Conn, statements string) {
	t.Helper()
	if err := conn.PgConn().Exec(context.Background(), statements).Close(); err != nil {
		t.Errorf("%v\nin: %s", err, statements)
	}
}

// seenBy returns the fixture with its queries on conn.
func seenBy(f *fixture, conn *pgx.Conn) *fixture {
	other := *f
	other.Conn = conn
	return &other
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for: %s", what)
		}
	}
}

func await(f *fixture, query, want string) {
	f.T.Helper()
	eventually(f.T, query+" = "+want, func() bool { return f.Query(query) == want })
}

// awaitWaiting waits until a session of this database, among those that the condition picks, waits for a lock.
func awaitWaiting(f *fixture, condition string) {
	f.T.Helper()
	await(f, "select count(*) > 0 from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock' and "+condition, "t")
}

const isLoader = "application_name = 'warehouse-loader'"

func is(conn *pgx.Conn) string { return fmt.Sprint("pid = ", conn.PgConn().PID()) }

// background starts work, and returns what waits for it.
func background(t testing.TB, work func()) (wait func()) {
	var group sync.WaitGroup
	group.Go(work)
	t.Cleanup(group.Wait)
	return group.Wait
}

// start begins a job, and returns what waits for it to succeed.
func start(f *fixture, job loader.Job) func() loader.Result {
	var results []loader.Result
	var err error
	wait := background(f.T, func() { results, err = f.Loader.Run(f.T.Context(), job) })
	return func() loader.Result {
		f.T.Helper()
		if wait(); err != nil {
			f.T.Fatalf("the job failed: %v", err)
		}
		return results[0]
	}
}

type onPhase func(name string)

func (on onPhase) Phase(name string, _ int64) { on(name) }
func (onPhase) Advance(_, _ int64)            {}
func (onPhase) Done()                         {}

// at calls act once, when a load next begins the phase. The load waits for it.
func at(f *fixture, phase string, act func()) {
	var once sync.Once
	f.T.Cleanup(func() { once.Do(func() { f.T.Errorf("no load reached the phase %s", phase) }) })
	f.Loader.Watch = func(string, day.Day) loader.Progress {
		return onPhase(func(name string) {
			if name == phase {
				once.Do(act)
			}
		})
	}
}

// compared is a phase in which the mode has read the stored rows, and has published nothing.
func compared(mode config.Mode) string {
	if mode == config.Swap {
		return "publish"
	}
	return "write"
}

const password = "pw-Kx93-secret"

// newRole makes a role that can log in. Called before the fixture, it is dropped after the fixture's database.
func newRole(t *testing.T, name string) string {
	t.Helper()
	conn := pgtest.Connect(t)
	name += "_" + strings.ToLower(rand.Text()[:8])
	run(t, conn, "create role "+db.Ident(name)+" login password '"+password+"'")
	t.Cleanup(func() { run(t, conn, "drop role "+db.Ident(name)) })
	return name
}

// changed returns an address after change.
func changed(t testing.TB, address string, change func(*url.URL)) string {
	t.Helper()
	parsed, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	change(parsed)
	return parsed.String()
}

func urlOf(f *fixture, role string) string {
	return changed(f.T, f.URL, func(u *url.URL) { u.User = url.UserPassword(role, password) })
}

// loadAs has the fixture's loader connect as role, which may create its schemas.
func loadAs(f *fixture, role string) {
	f.Exec("grant create on database " + f.Conn.Config().Database + " to " + db.Ident(role))
	f.Loader = loadertest.NewLoader(f.T, urlOf(f, role), 512<<20)
}
