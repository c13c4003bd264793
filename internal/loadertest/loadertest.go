// Package loadertest gives tests a fresh database, a folder for files and a loader between them.
package loadertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/loader"
)

// Day is the day that tests load unless they need another: 2026-09-06.
const Day = day.Day(20702)

// Midday is a zone in which the tests begin at about noon, so that Today stays its date while they run.
var (
	Midday, _ = config.ParseZone(fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12))
	Today     = day.Of(time.Now().In(Midday))
)

// Fixture is one test's database and folder.
type Fixture struct {
	T   testing.TB
	URL string
	Dir string
	// Conn is the test's own connection, in UTC.
	Conn   *pgx.Conn
	Loader *loader.Loader
	files  int
}

// New returns a fixture on an empty database, in which it has run ddl.
func New(t testing.TB, ddl string) *Fixture {
	t.Helper()
	return On(t, pgtest.NewDatabase(t), ddl)
}

// On is New for a database that the test has chosen.
func On(t testing.TB, url, ddl string) *Fixture {
	t.Helper()
	f := &Fixture{T: t, URL: url, Dir: t.TempDir(), Conn: pgtest.Open(t, url)}
	f.Exec("set timezone = 'UTC';" + ddl)
	f.Loader = NewLoader(t, url, 512<<20)
	return f
}

// NewLoader returns a loader with connections of its own, as another process would have.
func NewLoader(t testing.TB, url string, memory int64) *loader.Loader {
	t.Helper()
	pool, err := db.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return loader.New(pool, &config.Config{Memory: memory, LockPatience: time.Minute}, zerolog.Nop())
}

// Exec runs statements.
func (f *Fixture) Exec(statements string) {
	f.T.Helper()
	if _, err := f.Conn.Exec(f.T.Context(), statements); err != nil {
		f.T.Fatalf("%v\nin: %s", err, statements)
	}
}

// Query returns a query's rows as text, with | between values, a line for each row, and NULL as ∅.
func (f *Fixture) Query(query string) string {
	f.T.Helper()
	results, err := f.Conn.PgConn().Exec(f.T.Context(), query).ReadAll()
	if err != nil {
		f.T.Fatalf("%v\nin: %s", err, query)
	}
	var lines []string
	for _, row := range results[len(results)-1].Rows {
		values := make([]string, len(row))
		for i, value := range row {
			if values[i] = string(value); value == nil {
				values[i] = "∅"
			}
		}
		lines = append(lines, strings.Join(values, "|"))
	}
	return strings.Join(lines, "\n")
}

// Expect fails the test unless the query gives these rows, as Query writes them.
func (f *Fixture) Expect(query string, rows ...string) {
	f.T.Helper()
	if got, want := f.Query(query), strings.Join(rows, "\n"); got != want {
		f.T.Errorf("%s\ngave:\n%s\nwant:\n%s", query, got, want)
	}
}

// Write makes a file under Dir, and returns its path.
func (f *Fixture) Write(name, content string) string {
	f.T.Helper()
	path := filepath.Join(f.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		f.T.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		f.T.Fatal(err)
	}
	return path
}

// Target returns a table with a new file that holds content.
func (f *Fixture) Target(settings config.Table, content string) loader.Target {
	f.files++
	return loader.Target{Table: settings, Location: f.Write(fmt.Sprintf("input-%d.csv", f.files), content)}
}

// Job returns the job that loads content into Day.
func (f *Fixture) Job(settings config.Table, content string) loader.Job {
	return loader.Job{Day: Day, Trigger: loader.Manual, Targets: []loader.Target{f.Target(settings, content)}}
}

// Run carries out a job that must succeed, and returns its first table's result.
func (f *Fixture) Run(job loader.Job) loader.Result {
	f.T.Helper()
	results, err := f.Loader.Run(f.T.Context(), job)
	if err != nil {
		f.T.Fatalf("the job failed: %s", fault.Detail(err))
	}
	return results[0]
}

// Load loads content into Day.
func (f *Fixture) Load(settings config.Table, content string) loader.Result {
	f.T.Helper()
	return f.Run(f.Job(settings, content))
}

// Fail carries out a job that must fail with all these words in its message, cell values included.
func (f *Fixture) Fail(job loader.Job, words ...string) error {
	f.T.Helper()
	_, err := f.Loader.Run(f.T.Context(), job)
	if err == nil {
		f.T.Fatalf("the job succeeded, and should have failed with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(fault.Detail(err), word) {
			f.T.Errorf("the message lacks %q: %s", word, fault.Detail(err))
		}
	}
	return err
}

// Refuse is Fail for a job whose input must be refused.
func (f *Fixture) Refuse(job loader.Job, words ...string) {
	f.T.Helper()
	if err := f.Fail(job, words...); !fault.IsRefusal(err) {
		f.T.Errorf("the job was not refused, but failed: %v", err)
	}
}

// RollbackJob returns the job that rolls back Day.
func RollbackJob(settings config.Table) loader.Job {
	return loader.Job{Day: Day, Trigger: loader.Rollback, Targets: []loader.Target{{Table: settings}}}
}

// Counts writes the counts of a result that are not 0, as in "inserted 2, duplicates 1".
func Counts(r loader.Result) string {
	var parts []string
	names := []string{"inserted", "updated", "unchanged", "deleted", "duplicates", "rejected"}
	for i, n := range []int64{r.Inserted, r.Updated, r.Unchanged, r.Deleted, r.Duplicates, r.Rejected} {
		if n != 0 {
			parts = append(parts, fmt.Sprint(names[i], " ", n))
		}
	}
	return strings.Join(parts, ", ")
}

// ExpectCounts fails the test unless the result has these Counts, and they add up to the rows read.
func (f *Fixture) ExpectCounts(r loader.Result, want string) {
	f.T.Helper()
	if got := Counts(r); got != want || r.RowsRead != r.Inserted+r.Updated+r.Unchanged+r.Duplicates+r.Rejected {
		f.T.Errorf("%s: read %d, %s; want %s", r.Mode, r.RowsRead, got, want)
	}
}
