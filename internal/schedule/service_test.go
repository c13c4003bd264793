package schedule_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
)

const eachSecond = `schedule: "@every 1s"`

func TestThreeReplicasUnderRandomKills(t *testing.T) {
	const days, kills = 8, 15
	slow := `checks: {slow: "select 1 where pg_sleep(0.2)::text = 'x'"}`
	options := fmt.Sprintf("lookback: %d, %s, %s", days-1, eachSecond, slow)
	w := newWorld(t, "orders, "+options, "lines, mode: patch, "+options)
	failing := rand.New(rand.NewPCG(1, 1))
	w.receiver.Answer(func(http.ResponseWriter) int {
		return []int{http.StatusOK, http.StatusOK, http.StatusServiceUnavailable}[failing.IntN(3)]
	})
	tables, amounts, written := []string{"orders", "lines"}, map[string][]string{}, 0
	write := func(table string, i int) {
		written++
		amounts[table][i] = fmt.Sprint(written)
		w.must(os.MkdirAll(w.folder(table, i+1-days), 0o700))
		w.must(os.Rename(w.Write("next.csv", rows(written)), filepath.Join(w.folder(table, i+1-days), "part.csv")))
	}
	for _, table := range tables {
		amounts[table] = make([]string, days)
		for i := range days {
			write(table, i)
		}
	}
	replicas, random := []*process{w.serve(), w.serve(), w.serve()}, rand.New(rand.NewPCG(2, 2))
	replicas[0].await("serving")
	for range kills {
		for range 3 {
			write(tables[random.IntN(2)], random.IntN(days))
		}
		time.Sleep(time.Duration(200+random.IntN(800)) * time.Millisecond)
		victim := random.IntN(len(replicas))
		replicas[victim].kill()
		replicas[victim] = w.serve()
	}
	w.receiver.Answer(nil)
	for _, table := range tables {
		w.awaitAmounts(table, strings.Join(amounts[table], " "))
		w.expectWatermark(table, 0)
	}
	w.await("select count(*) from loader.deliveries where state <> 'delivered'", "0")
	w.await("select count(*) from loader.runs where status = 'running'", "0")

	// Every run has one key, so a receiver that drops repeats sees each load once.
	var announced []string
	keys := map[int64]string{}
	for _, r := range w.receiver.Requests() {
		if r.Event == "loaded" && keys[r.RunID] != "" && keys[r.RunID] != r.Key {
			t.Errorf("run %d has the keys %s and %s", r.RunID, keys[r.RunID], r.Key)
		}
		if keys[r.RunID] = r.Key; r.Event == "loaded" && r.Status == http.StatusOK {
			announced = append(announced, fmt.Sprintf("%06d|%s|%s", r.RunID, r.Table, r.Day))
		}
	}
	slices.Sort(announced)
	w.Expect("select to_char(run_id, 'FM000000'), table_name, day from loader.runs where status = 'loaded' order by 1", slices.Compact(announced)...)
	// No two files were alike, so any other status would be a second load of one.
	w.Expect("select count(*) from loader.runs where status not in ('loaded', 'failed')", "0")
	w.Expect("select checksum from loader.runs join loader.run_files using (run_id) where status = 'loaded' group by 1 having count(*) > 1")
	t.Log(w.Query("select status, left(error, 40), count(*) from loader.runs group by 1, 2"))
}

func TestAReplicaTakesOverFromADeadOneAndNotFromASlowOne(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0, "+gated)
	w.put("orders", 0, 1)
	w.shutGate()
	first := w.serve()
	w.awaitAtGate(1)
	w.serve().await("serving")
	time.Sleep(5 * time.Second) // Two rounds of the rescuer.
	w.Expect("select state, attempt from loader_queue.river_job", "running|1")

	first.kill()
	w.await("select string_agg(status, ' ' order by run_id) from loader.runs", "failed running")
	w.openGate()
	w.awaitAmounts("orders", "1")
	w.await("select string_agg(event, ' ' order by delivery_id) from loader.deliveries where state = 'delivered'", "failed loaded")
}

func TestSIGTERM(t *testing.T) {
	for command, statusIfFinished := range map[string]int{"serve --listen 127.0.0.1:0": 0, "run": 1} {
		begin := func(t *testing.T, grace string) (*world, *process) {
			w := newWorld(t, "orders")
			w.configure("workers: 1\ngrace: "+grace, "orders, lookback: 1, "+gated)
			w.put("orders", -1, 1)
			w.put("orders", 0, 2)
			w.shutGate()
			p := w.start(strings.Fields(command)...)
			w.awaitAtGate(1)
			p.terminate()
			return w, p
		}
		t.Run(command+" finishes a load and begins no other", func(t *testing.T) {
			w, p := begin(t, "1m")
			w.openGate()
			p.expectExit(statusIfFinished)
			w.Expect("select status from loader.runs", "loaded")
			w.receiver.Expect(w.event("loaded", "orders", -1))
		})
		t.Run(command+" abandons a load after the grace period", func(t *testing.T) {
			w, p := begin(t, "1s")
			p.expectExit(statusIfFinished)
			w.Expect("select status, error like '%grace period%' from loader.runs", "failed|t")
			w.Expect("select tablename from pg_tables where schemaname = 'loader_stage'")
			w.openGate()
			w.start(strings.Fields(command)...)
			w.awaitAmounts("orders", "1 2")
		})
	}
}

func TestTheServicePollsBetweenTicksAndServesThePage(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0, settle: 1s")
	p := w.serve()
	p.await("the day is late")
	w.put("orders", 0, 1)
	w.awaitAmounts("orders", "1")
	for _, path := range []string{"", "healthz", "readyz", "metrics"} {
		response, err := http.Get(regexp.MustCompile(`http://[\d.:]+/`).FindString(p.said()) + path)
		w.must(err)
		if w.must(response.Body.Close()); response.StatusCode != http.StatusOK {
			t.Errorf("/%s: %s", path, response.Status)
		}
	}
	p.terminate()
	p.expectExit(0)
	w.receiver.Expect(w.event("late", "orders", 0), w.event("loaded", "orders", 0))
	w.Expect("select distinct relnamespace::regnamespace from pg_class where relname like 'river%'", "loader_queue")
}

func TestTheServiceOutlivesTheDatabase(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, "fsync=on")
	w := worldOn(loadertest.On(t, server.URL, ddl), "grace: 1s", "orders, lookback: 0, "+eachSecond+", "+gated)
	restart := func() {
		w.must(server.Restart(t.Context()))
		w.Conn = pgtest.Open(t, server.URL)
	}
	w.put("orders", 0, 1)
	server.Crash()
	p := w.serve()
	p.await("waiting for the database")
	restart()
	w.awaitAmounts("orders", "1")

	// A restart in the middle of a load.
	w.shutGate()
	w.must(os.Rename(w.Write("next.csv", rows(2)), filepath.Join(w.folder("orders", 0), "part.csv")))
	w.awaitAtGate(1)
	restart()
	w.awaitAmounts("orders", "2")
	w.await("select count(*) from loader.deliveries where event = 'loaded' and state = 'delivered'", "2")

	// An outage that a tick cannot wait out.
	server.Crash()
	w.put("orders", 0, 3)
	w.Eventually("the outage is announced", func() bool { return slices.Contains(w.receiver.Taken(), "failed orders "+w.day(0).String()) })
	restart()
	w.awaitAmounts("orders", "3")
	w.await("select count(*) from loader.runs where error like 'the database is out of reach%'", "1")

	// A stop in the middle of both a load and an outage.
	w.shutGate()
	w.must(os.Rename(w.Write("next.csv", rows(4)), filepath.Join(w.folder("orders", 0), "part.csv")))
	w.awaitAtGate(1)
	server.Crash()
	p.terminate()
	p.expectExit(0)
	restart()
	w.serve()
	w.awaitAmounts("orders", "4")
	w.Expect("select count(*) from loader.runs where error like '%grace period%'", "1")
}

func TestAQueuedBackfillLeavesRoomForTonight(t *testing.T) {
	w := newWorld(t, "orders")
	w.configure("workers: 2", "orders, lookback: 0, "+gated, "lines, lookback: 0, "+eachSecond, "customers, mode: upsert, lookback: 0")
	for n, amount := range []any{1, "bad", 3, 4} {
		w.put("orders", n-20, amount)
		w.put("customers", n-20, amount)
	}
	queue := func(table string) string {
		return w.call(0, "reload", "--queue", "--table", table, "--from", w.day(-20).String(), "--to", w.day(-17).String())
	}
	if first, again := queue("orders"), queue("orders"); !strings.HasPrefix(first, "4 queued") || !strings.Contains(again, "4 in the queue already") {
		t.Errorf("it said %q, then %q", first, again)
	}
	queue("customers")
	w.Run(w.fix(-17, 7))
	w.Exec("update loader.tables set start_day = '" + w.day(0).String() + "'")
	w.shutGate()
	w.serve()
	w.awaitAtGate(1)
	w.put("lines", 0, 9)
	w.awaitAmounts("lines", "9")

	w.openGate()
	w.await("select count(*) from loader_queue.river_job where state <> 'completed'", "0")
	w.expectAmounts("orders", "1 3 7")
	w.Expect("select amount from customers", "4")
	w.Expect("select string_agg(status, ' ' order by run_id) from loader.runs where trigger = 'backfill' group by table_name order by table_name",
		"loaded refused loaded loaded", "loaded refused loaded")
}
