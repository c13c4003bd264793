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
	"sync"
	"syscall"
	"testing"
	"time"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/loader"
)

const (
	eachSecond = `schedule: "@every 1s"`
	foundDead  = "the process or its connection ended"
)

func TestThreeReplicasUnderRandomKills(t *testing.T) {
	const days, kills, hits = 8, 15, 3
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
	// A kill proves little unless it lands in a load.
	hit := fmt.Sprintf("select count(*) >= %d from loader.runs where error like '%s%%'", hits, foundDead)
	for round := 0; round < kills || w.Query(hit) != "t"; round++ {
		if round == 10*kills {
			t.Fatalf("fewer than %d of %d kills landed in a load", hits, round)
		}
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
			w.receiver.Expect(w.event("failed", "orders", -1))
			w.openGate()
			w.start(strings.Fields(command)...)
			w.awaitAmounts("orders", "1 2")
		})
		t.Run(command+" ends at a second signal", func(t *testing.T) {
			w, p := begin(t, "1h")
			exited := make(chan struct{})
			go func() {
				defer close(exited)
				// The handler may outlive the log's line by a moment, and swallow a signal.
				for p.Process.Signal(syscall.SIGTERM) == nil {
					time.Sleep(100 * time.Millisecond)
				}
			}()
			stuck := time.AfterFunc(time.Minute, func() { _ = p.Process.Kill() })
			defer stuck.Stop()
			if err := p.Wait(); p.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
				t.Errorf("ended with %v", err)
			}
			<-exited
			w.Expect("select status from loader.runs", "running")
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

	w.Expect("select run_id from loader.runs where error like '" + foundDead + "%'")

	// An outage that a tick cannot wait out. On a slow machine the restarts were such too, so a look has to end them first.
	w.must(os.Rename(w.Write("next.csv", rows(5)), filepath.Join(w.folder("orders", 0), "part.csv")))
	w.awaitAmounts("orders", "5")
	since := time.Now()
	server.Crash()
	w.put("orders", 0, 3)
	w.Eventually("the outage is announced", func() bool {
		return slices.ContainsFunc(w.receiver.Requests(), func(r loadertest.Request) bool {
			return r.Event == "failed" && r.Day == w.day(0) && r.Time.After(since) && strings.Contains(r.Error, "out of reach")
		})
	})
	restart()
	w.awaitAmounts("orders", "3")
	w.await("select count(*) from loader.runs where error like 'the database is out of reach%' and started_at > '"+since.Format(time.RFC3339Nano)+"'", "1")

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

// cutOnce calls meanwhile when the first load is about to read, having ended its session.
type cutOnce struct {
	w         *world
	once      sync.Once
	meanwhile func()
}

func (c *cutOnce) Phase(name string, _ int64) {
	if name != "read" {
		return
	}
	c.once.Do(func() {
		c.w.Exec(`select pg_terminate_backend(pid, 60000) from pg_locks
			where locktype = 'advisory' and objsubid = 2 and database = (select oid from pg_database where datname = current_database())`)
		c.meanwhile()
	})
}
func (*cutOnce) Advance(_, _ int64) {}
func (*cutOnce) Done()              {}

func TestASweepWhileALoadIsCutOffLeavesTheLogTruthful(t *testing.T) {
	for name, c := range map[string]struct {
		sibling bool
		amount  any
		end     string
		want    []string
	}{
		"its own":                   {false, 1, "loaded", []string{"1|loaded"}},
		"a sibling's":               {true, 1, "loaded", []string{"1|failed", "2|loaded"}},
		"a sibling's, then refused": {true, "bad", "refused", []string{"1|failed", "2|refused"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "orders, lookback: 0")
			sweeper := w.s
			if c.sibling {
				w.configure("", "orders, lookback: 0")
			}
			cut := &cutOnce{w: w, meanwhile: func() {
				if err := sweeper.Sweep(t.Context()); err != nil {
					t.Error(err)
				}
			}}
			w.s.Watch = func(string, day.Day) loader.Progress { return cut }
			w.put("orders", 0, c.amount)
			w.pass("orders 0 " + c.end)
			w.Expect("select run_id, status from loader.runs order by 1", c.want...)
			w.Expect("select run_id, event from loader.deliveries order by delivery_id", c.want...)
			w.Expect("select tablename from pg_tables where tablename ~ '^stage_'")
		})
	}
}

func TestTheServiceRetainsBetweenRareTicks(t *testing.T) {
	w := newWorld(t, "orders")
	w.Run(w.fix(-2, 1))
	w.Run(w.fix(-1, 2))
	// The latest tick was three days ago.
	weekday := w.day(-2).Start(time.UTC).Weekday()
	w.configure("", fmt.Sprintf(`orders, retain: 2d, schedule: "0 0 * * %d"`, weekday))
	w.serve()
	w.awaitAmounts("orders", "2")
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
	w.call(0, "skip", "--table", "customers", "--day", w.day(-18).String())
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
		"loaded refused loaded", "loaded refused loaded")
}
