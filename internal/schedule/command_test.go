package schedule_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
)

func (w *world) expectWords(said string, words ...string) {
	w.T.Helper()
	for _, word := range words {
		if !strings.Contains(said, word) {
			w.T.Errorf("%q is not in:\n%s", word, said)
		}
	}
}

func TestRunTellsWhatItDid(t *testing.T) {
	w := newWorld(t, "orders, lookback: 2")
	w.put("orders", -1, "hush")
	w.put("orders", 0, 1)
	said := w.call(3, "run")
	if w.expectWords(said, "no files yet", "line 2", "1 loaded, 1 refused"); strings.Contains(said, "hush") {
		t.Errorf("a cell value is in the log: %s", said)
	}
	w.expectWords(w.call(0, "run"), "were refused", "nothing to do")

	w.call(0, "reload", "--day", w.day(0).String(), "--file", w.Write("fixed.csv", rows(7)))
	w.put("orders", -1, 2)
	w.put("orders", 0, 1)
	w.expectWords(w.call(0, "run", "--json"), `"trigger":"schedule"`)
	w.expectAmounts("orders", "2 7")
	w.Expect("select to_regnamespace('loader_queue')", "∅")

	w.configure("", "orders, source: same.csv")
	w.expectWords(w.call(2, "run")+w.call(2, "serve", "--listen", "127.0.0.1:0"), "needs {date}")
}

func TestCommandsSendTheirOwnNotificationsAndResendOthers(t *testing.T) {
	w := newWorld(t, "orders")
	w.put("orders", 0, 1)
	w.receiver.Answer(func(http.ResponseWriter) int { return http.StatusForbidden })
	w.expectWords(w.call(0, "reload", "--day", "yesterday"), "failed for good")
	w.expectWords(w.call(1, "resend"), "HTTP 403")
	w.receiver.Answer(nil)
	w.call(0, "rollback", "--day", "yesterday")
	w.receiver.Expect(w.event("rolled_back", "orders", 0))
	w.expectWords(w.call(0, "resend")+w.call(0, "resend"), "delivered", "nothing has failed")
	w.receiver.Expect(w.event("rolled_back", "orders", 0), w.event("loaded", "orders", 0))
	w.call(2, "resend", "--key", "unknown")
	w.call(2, "reload", "--queue", "--day", "yesterday", "--file", "fixed.csv")
}

func TestCommandsJournalWhileTheDatabaseIsDown(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	w := worldOn(loadertest.On(t, server.URL, ddl), "", "orders, lookback: 0")
	w.put("orders", 0, 1)
	server.Crash()
	w.call(1, "run")
	w.call(1, "reload", "--table", "public.orders", "--day", "yesterday")
	failure := "failed orders " + w.day(0).String()
	w.receiver.Expect(failure, failure)

	w.must(server.Restart(t.Context()))
	w.Conn = pgtest.Open(t, server.URL)
	w.call(0, "run")
	w.call(0, "run")
	w.Expect("select trigger, status from loader.runs order by run_id", "schedule|failed", "manual|failed", "schedule|loaded")
	w.receiver.Expect(failure, failure, w.event("loaded", "orders", 0))
}

func TestTheQueueDoesNotStopASubscriber(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	w := worldOn(loadertest.On(t, server.URL, ddl), "", "orders")
	subscriber := loadertest.On(t, pgtest.NewServer(t).URL, ddl)
	w.must(errors.Join(w.s.Migrate(t.Context()), subscriber.Loader.Migrate(t.Context())))
	w.Exec("create publication everything for all tables")
	subscriber.Exec("create subscription copy connection '" + server.URL + "' publication everything with (copy_data = false)")

	_, script, _ := strings.Cut(w.call(2, "serve", "--listen", "127.0.0.1:0"), "REFRESH PUBLICATION there:")
	w.Expect("select to_regnamespace('loader_queue')", "∅")
	psql := exec.CommandContext(t.Context(), filepath.Join(server.Bin, "psql"), "-qX", "-v", "ON_ERROR_STOP=1", subscriber.URL)
	psql.Stdin = strings.NewReader(script)
	if said, err := psql.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	w.call(0, "reload", "--queue", "--day", "yesterday", "--subscribers-ready")
	w.Exec("insert into customers values (1, 1)")
	w.Eventually("the subscriber is up to date", func() bool { return subscriber.Query("table customers") == "1|1" })
}

func TestTheServiceNeedsNoSuperuser(t *testing.T) {
	t.Parallel()
	f := loadertest.On(t, pgtest.NewServer(t).URL, "create role etl login password 'hush'")
	address, err := url.Parse(f.URL)
	if err != nil {
		t.Fatal(err)
	}
	// It may not even create schemas.
	for _, schema := range []string{"etl", "loader", "loader_stage", "loader_queue"} {
		f.Exec(fmt.Sprintf("create schema %s authorization etl", schema))
	}
	address.User = url.UserPassword("etl", "hush")
	w := worldOn(loadertest.On(t, address.String(), ddl), "", "orders, lookback: 0")
	w.put("orders", 0, 1)
	p := w.serve()
	w.awaitAmounts("orders", "1")
	p.terminate()
	if p.expectExit(0); strings.Contains(p.said(), `"error"`) {
		t.Error("there were errors")
	}
}
