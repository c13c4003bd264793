package journal_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/schedule"
	"warehouse-loader/loader"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	ddl     = "create table orders (day date, id int) partition by range (day)"
	content = "id\n1\n"
	runs    = "select table_name, day, status from loader.runs order by run_id"
)

var orders = config.NewTable("orders")

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil && !os.IsNotExist(err) {
		t.Fatal(err)
	}
	return string(text)
}

func TestFailuresOfAnOutageReachTheRunLogOnce(t *testing.T) {
	server, receiver := pgtest.NewServer(t), loadertest.NewReceiver(t)
	f := loadertest.On(t, strings.Replace(server.URL, "postgres@", "postgres:hush@", 1), ddl)
	yaml := fmt.Sprintf("notify: [{webhook: %q}]", receiver.URL)
	s := f.Scheduler(yaml)
	path := s.Config.Journal
	fail := func(d day.Day) {
		t.Helper()
		job := f.Job(orders, content)
		job.Day = d
		if _, err := s.Run(t.Context(), job); !errors.Is(err, loader.ErrUnlogged) {
			t.Fatal(err)
		}
	}
	server.Crash()
	fail(loadertest.Day)
	receiver.Expect("failed orders 2026-09-06")
	// A power cut tears the last line; the next entry must not be joined to it.
	whole := read(t, path)
	f.Write("journal.jsonl", whole+whole[:40])
	receiver.Answer(func(http.ResponseWriter) int { return http.StatusInternalServerError })
	fail(loadertest.Day + 1)
	kept := read(t, path) + `{"id":"torn","datab`
	f.Write("journal.jsonl", kept)
	if s.Journal.Replay(t.Context()); read(t, path) != kept || strings.Contains(kept, "hush") {
		t.Fatalf("with the database still down, the journal is:\n%s", read(t, path))
	}

	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.Conn = pgtest.Open(t, f.URL)
	var all sync.WaitGroup
	for _, process := range []*schedule.Scheduler{s, f.Scheduler(yaml), f.Scheduler(yaml)} {
		all.Go(func() {
			if err := process.Migrate(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if rest := read(t, path); rest != "" {
		t.Errorf("the journal still has %s", rest)
	}
	// As if the process had died between the commit and the journal's clearing.
	f.Write("journal.jsonl", kept)
	s.Journal.Replay(t.Context())
	f.Expect(runs, "public.orders|2026-09-06|failed", "public.orders|2026-09-07|failed")
	f.Expect("select state from loader.days order by day", "failed", "failed")

	receiver.Answer(nil)
	s.Outbox.Flush(t.Context())
	receiver.Expect("failed orders 2026-09-06", "failed public.orders 2026-09-07")
	if requests := receiver.Requests(); requests[1].Key != requests[2].Key {
		t.Errorf("the key %s became %s", requests[1].Key, requests[2].Key)
	}
}

// journaled loads a day, and journals its run as failed, as a process does that loses the database at the commit.
func journaled(t *testing.T) (*loadertest.Fixture, *schedule.Scheduler) {
	f := loadertest.New(t, ddl)
	s := f.Scheduler("{}")
	f.Loader = s.Loader
	run := f.Load(orders, content).Run
	run.End(runlog.Failed, nil, errors.New("the connection broke"))
	s.Journal.Record(t.Context(), []runlog.Run{run})
	return f, s
}

func TestARunThatDidCommitStaysLoaded(t *testing.T) {
	f, s := journaled(t)
	s.Journal.Replay(t.Context())
	f.Expect(runs, "public.orders|2026-09-06|loaded")
}

func TestARunThatHadBegunKeepsItsRow(t *testing.T) {
	f, s := journaled(t)
	f.Exec("update loader.runs set status = 'running'")
	s.Journal.Replay(t.Context())
	f.Expect("select run_id, status, error from loader.runs", "1|failed|the connection broke")
}

func TestEntriesOfAnotherDatabaseStay(t *testing.T) {
	_, s := journaled(t)
	other := loadertest.New(t, ddl)
	elsewhere := other.Scheduler("{}")
	elsewhere.Config.Journal = s.Config.Journal
	before := read(t, s.Config.Journal)
	other.Loader = schedule.New(elsewhere.Loader).Loader
	other.Load(orders, content)
	other.Expect(runs, "public.orders|2026-09-06|loaded")
	if after := read(t, s.Config.Journal); after != before || before == "" {
		t.Errorf("the journal was %q, and is %q", before, after)
	}
}

func TestADryRunAndALoggedFailureLeaveNoEntry(t *testing.T) {
	f := loadertest.New(t, ddl)
	s := f.Scheduler("{}")
	f.Loader = s.Loader
	job := f.Job(orders, content)
	job.Ended = func(_ context.Context, _ pgx.Tx, runs []runlog.Run) error {
		if runs[0].Status.Succeeded() {
			return errors.New("no commit")
		}
		return nil
	}
	_ = f.Fail(job, "no commit")
	s.Pool.Close()
	job.DryRun = true
	_ = f.Fail(job)
	if text := read(t, s.Config.Journal); text != "" {
		t.Errorf("the journal has %s", text)
	}
}
