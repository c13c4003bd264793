package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/internal/web"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	markup    = "<img src=x onerror=document.title=1>"
	ordersDDL = `create table "<i>orders" (d date, id int, qty int, primary key (d, id)) partition by range (d);`
)

var first = loadertest.Today - 5

// week has a day loaded, one corrected, one refused and two that are owed.
func week(t *testing.T) (*loadertest.Fixture, *config.Config) {
	f := loadertest.New(t, ordersDDL)
	settings := config.NewTable(`"<i>orders"`)
	settings.Source, settings.Deadline, settings.Zone = "{date}.csv", 24*time.Hour, loadertest.Midday
	for _, load := range []struct {
		day     day.Day
		content string
	}{{0, "id,qty\n1,1\n"}, {1, "id,qty\n1,1\n2,2\n"}, {1, "id,qty,<u>more\n1,5,\n"}, {2, "id,qty\n1," + markup + "\n"}} {
		job := f.Job(settings, load.content)
		job.Day = first + load.day
		_, _ = f.Loader.Run(t.Context(), job)
	}
	return f, &config.Config{Listen: "127.0.0.1:0", Tables: []config.Table{settings}}
}

func handler(f *loadertest.Fixture, settings *config.Config) http.Handler {
	h, err := web.New(f.Loader.Pool, settings)
	if err != nil {
		f.T.Fatal(err)
	}
	return h
}

func expect(t *testing.T, h http.Handler, r *http.Request, status int, words ...string) string {
	t.Helper()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	if w.Code != status {
		t.Errorf("%s %s%s: status %d, want %d: %s", r.Method, r.Host, r.URL.Path, w.Code, status, w.Body)
	}
	for _, word := range words {
		if !strings.Contains(w.Body.String(), word) {
			t.Errorf("%s lacks %q:\n%s", r.URL, word, w.Body)
		}
	}
	return w.Body.String()
}

func get(path string) *http.Request {
	return httptest.NewRequest(http.MethodGet, "http://localhost:8080"+path, nil)
}

func TestWhoMaySeeThePage(t *testing.T) {
	f := loadertest.New(t, "")
	for _, listen := range []string{":8080", "0.0.0.0:8080", "[::]:8080", "192.0.2.1:80", "localhost.example:80"} {
		if _, err := web.New(f.Loader.Pool, &config.Config{Listen: listen}); !fault.IsUsage(err) {
			t.Errorf("%s without a token: %v", listen, err)
		}
	}
	local, guarded := handler(f, &config.Config{Listen: "[::1]:8080"}), handler(f, &config.Config{Listen: ":8080", Token: "sesame"})
	for _, path := range []string{"/", "/runs", "/metrics"} {
		for host, status := range map[string]int{"127.0.0.1:8080": 200, "[::1]:9": 200, "LOCALHOST": 200, "other.example:8080": 403, "127.0.0.1.example": 403} {
			r := get(path)
			r.Host = host
			expect(t, local, r, status)
		}
		for header, status := range map[string]int{"": 401, "Bearer ": 401, "Bearer sesam": 401, "Bearer sesame": 200, "Basic eDpzZXNhbWU=": 200, "Basic c2VzYW1lOg==": 401} {
			r := get(path)
			r.Host = "loader.example"
			r.Header.Set("Authorization", header)
			expect(t, guarded, r, status)
		}
	}
	expect(t, guarded, get("/runs/1"), 401)
	expect(t, guarded, get("/healthz"), 200)
	expect(t, local, httptest.NewRequest(http.MethodPost, "http://localhost/", nil), 405)
}

func TestProbesFollowTheDatabase(t *testing.T) {
	server := pgtest.NewServer(t)
	f := loadertest.On(t, server.URL, "")
	h := handler(f, &config.Config{Listen: "localhost:0"})
	expect(t, h, get("/readyz"), 503)
	expect(t, h, get("/"), 200, "Nothing is loaded yet")
	if err := f.Loader.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	expect(t, h, get("/readyz"), 200)
	server.Crash()
	expect(t, h, get("/healthz"), 200)
	expect(t, h, get("/readyz"), 503)
	expect(t, h, get("/metrics"), 200, "loader_database_up 0")
	if page := expect(t, h, get("/"), 503); strings.Contains(page, f.Loader.Pool.Config().ConnConfig.Password) {
		t.Error("the page shows the password")
	}
}

func TestMetricsShowLoadsOfOtherProcesses(t *testing.T) {
	f, settings := week(t)
	f.Exec(`insert into loader.deliveries (key, destination, event, table_name, day, body) values ('k', 'hook', 'late', 't', '2026-01-01', '')`)
	f.Loader = loadertest.NewLoader(t, f.URL, 1<<28)
	var want []string
	for _, line := range []string{
		`loader_rows_total{kind="inserted",T} 3`, `loader_rows_total{kind="updated",T} 1`, `loader_rows_total{kind="deleted",T} 1`,
		`loader_runs_total{status="refused",T} 1`, `loader_runs_total{status="failed",T} 0`, `loader_watermark_lag_seconds{T} 259200`, `loader_late_gaps{T} 2`,
		`loader_outbox_backlog{destination="hook"} 1`,
	} {
		want = append(want, strings.Replace(line, "T", `table="public.\"<i>orders\""`, 1)+"\n")
	}
	want = append(want, "loader_last_success_timestamp_seconds{", "loader_last_run_lock_seconds{", "loader_run_duration_seconds_total{")
	h := handler(f, settings)
	for _, page := range []string{expect(t, h, get("/metrics"), 200, want...), expect(t, h, get("/"), 200, "hook"), expect(t, h, get("/runs"), 200)} {
		if strings.Contains(page, "onerror") {
			t.Error("a cell value is outside its run's page")
		}
	}
}

func TestPagingAndWrongAddresses(t *testing.T) {
	f, settings := week(t)
	for i := range 20 {
		settings.Tables = append(settings.Tables, config.NewTable(fmt.Sprint("z", i)))
	}
	h := handler(f, settings)
	expect(t, h, get("/"), 200, "21 of 21 tables need attention", "More tables")
	expect(t, h, get("/?page=1&back=2"), 200, "Previous tables", "Later weeks")
	expect(t, h, get("/runs?troubled"), 200, `href="runs/4"`)
	expect(t, h, get("/runs?table=%00%ff"), 200, "There are none")
	for _, path := range []string{"/runs/99", "/runs/x", "/runs/99999999999999999999", "/?page=2", "/?back=-1", "/runs?before=x", "/a/b/c"} {
		expect(t, h, get(path), 404)
	}
}
