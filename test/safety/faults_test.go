package safety_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
)

// process is the built binary at work.
type process struct {
	*exec.Cmd
	said    bytes.Buffer
	started chan struct{}
}

// reload prepares a load of the day, from file, over address.
func reload(f *fixture, address, file string, args ...string) *process {
	return newProcess(f, append([]string{"reload", "--database", address, "--table", "orders", "--day", "2026-09-06", "--file", file}, args...)...)
}

func newProcess(f *fixture, args ...string) *process {
	p := &process{Cmd: f.Command(args...), started: make(chan struct{})}
	p.Stdout, p.Stderr = &p.said, &p.said
	return p
}

// finish runs the process, and returns its exit status: -1 if a signal ended it.
func (p *process) finish() int {
	if err := p.Start(); err != nil {
		p.said.WriteString(err.Error())
		return -2
	}
	close(p.started)
	_ = p.Wait() // The status says it all.
	return p.ProcessState.ExitCode()
}

func (p *process) succeed(t testing.TB) {
	t.Helper()
	if status := p.finish(); status != 0 {
		t.Errorf("status %d: %s", status, p.said.String())
	}
}

func (p *process) signal(signal os.Signal) {
	<-p.started
	_ = p.Process.Signal(signal) // It may have ended already.
}

func awaitNoLoader(f *fixture) {
	f.T.Helper()
	f.Loader.Pool.Reset()
	await(f, "select count(*) from pg_stat_activity where datname = current_database() and "+isLoader, "0")
}

func TestALostCommitOrReplyLoadsTheDayOnce(t *testing.T) {
	for _, mode := range modes {
		for name, cut := range map[string]trap{
			"commit lost":                   {},
			"reply lost":                    {deliver: true},
			"commit lost, the server waits": {halfOpen: true},
			"reply lost, the server waits":  {deliver: true, halfOpen: true},
		} {
			t.Run(name+" in "+string(mode), func(t *testing.T) {
				t.Parallel()
				f := loaded(t, "")
				p := newProxy(t, f.URL)
				cut.when = publishing()
				if cut.deliver {
					watcher := seenBy(f, session(f, ""))
					cut.then = func() { await(watcher, summary, whole(11, 2)) }
				}
				p.trap.Store(&cut)
				f.Loader = loadertest.NewLoader(t, p.route(f.URL), 512<<20)
				f.ExpectCounts(f.Load(inMode(mode), rows(11, 2)), "inserted 1, updated 10")
				if !p.sprung() {
					t.Error("no connection was cut")
				}
				f.Expect("select status, inserted, updated from loader.runs where run_id > 1", "loaded|1|10")
				f.Expect(summary, whole(11, 2))
				expectTidy(f)
				f.Run(loadertest.RollbackJob(orders))
				f.Expect(summary, whole(10, 1))
			})
		}
	}
}

func TestAnInterruptLeavesTheOldDayAndAFailedRun(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		f := loaded(t, "")
		session(f, "begin; table orders")
		load := reload(f, f.URL, f.Write("in.csv", rows(10, 2)))
		var status int
		wait := background(t, func() { status = load.finish() })
		awaitWaiting(f, isLoader)
		load.signal(signal)
		if wait(); status != 1 {
			t.Errorf("status %d: %s", status, load.said.String())
		}
		f.Expect(summary, whole(10, 1))
		f.Expect("select status, error like 'interrupted%' from loader.runs where run_id = 2", "failed|t")
		expectTidy(f)
	}
}

func TestTheNextRunClearsUpAfterAKilledOneAndSparesALiveOne(t *testing.T) {
	t.Parallel()
	f := loadertest.New(t, ordersDDL+strings.ReplaceAll(ordersDDL, "orders", "other")+`
		create table orders_rest partition of orders default; insert into orders select '2020-01-01', generate_series(1, 40000), 1`)
	spill := t.TempDir()
	f.Write("loader.yaml", "memory: 64MB\nspill_dir: "+spill)
	p := newProxy(t, f.URL)
	load := reload(f, p.route(f.URL), f.Write("in.csv", rows(spills, 1)))
	const leftovers = `select (select string_agg(status, ' ' order by run_id) from loader.runs),
		(select count(*) from pg_tables where tablename ~ '^stage_'), (select count(*) from pg_constraint where conname ~ '^loader_fence')`
	p.trap.Store(&trap{when: after("validate constraint loader_fence", "share update exclusive"), then: func() {
		f.Load(config.NewTable("other"), rows(1, 1))
		f.Expect(leftovers, "running loaded|1|1")
		load.signal(os.Kill)
	}})
	if load.finish() != -1 {
		t.Fatalf("it was not killed: %s", load.said.String())
	}
	awaitNoLoader(f)
	f.Load(config.NewTable("other"), rows(1, 2))
	f.Expect(leftovers, "failed loaded loaded|0|0")
	f.Expect("select state from loader.days where table_name = 'public.orders'", "failed")
	f.Exec("insert into orders values ('2026-09-06', 1, 1)")
	expectEmpty(t, spill)
}

// spills is a number of rows that 64 MB of memory has no room for.
const spills = 800_000

func expectEmpty(t *testing.T, folder string) {
	t.Helper()
	if left, err := os.ReadDir(folder); err != nil || len(left) > 0 {
		t.Errorf("%s holds %v, %v", folder, left, err)
	}
}

func TestALeftoverThatCannotBeDroppedStopsNoLoadAndNoOtherDrop(t *testing.T) {
	f := loaded(t, `create table loader_stage.stage_77 (); create view pinned as table loader_stage.stage_77;
		create table loader_stage.stage_78 ();
		insert into loader.runs (run_id, table_name, day, status, mode, trigger, started_at)
		values (77, 'public.orders', '2026-09-01', 'running', 'swap', 'manual', now())`)
	f.Load(orders, rows(10, 2))
	f.Expect("select tablename from pg_tables where tablename ~ '^stage_'", "stage_77")
}

func TestAFullSpillDiskLeavesTheOldDay(t *testing.T) {
	t.Parallel()
	f, spill := loaded(t, ""), t.TempDir()
	f.Write("loader.yaml", "memory: 64MB\nspill_dir: "+spill)
	load := reload(f, f.URL, f.Write("in.csv", rows(spills, 2)))
	load.Path, load.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 64 && exec "$@"`, "sh"}, load.Args...)
	if status := load.finish(); status != 1 || strings.Contains(load.said.String(), "trying again") {
		t.Errorf("status %d: %s", status, load.said.String())
	}
	f.Expect(summary, whole(10, 1))
	f.Expect("select status, error like '%spill_dir%' from loader.runs where run_id = 2", "failed|t")
	expectTidy(f)
	expectEmpty(t, spill)
}

func TestAFullServerDiskLeavesTheOldDay(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, "allow_in_place_tablespaces=on")
	f := loadertest.On(t, server.URL, "")
	f.Exec("create tablespace small location ''")
	folder := f.Query("select current_setting('data_directory') || '/pg_tblspc/' || oid from pg_tablespace where spcname = 'small'")
	inner, _ := filepath.Glob(folder + "/PG_*")
	if said, err := exec.CommandContext(t.Context(), "mount", "-t", "tmpfs", "-o", "size=1m,mode=1777", "tmpfs", inner[0]).CombinedOutput(); err != nil {
		t.Skipf("this machine gives no small file system: %v: %s", err, said)
	}
	t.Cleanup(func() {
		server.Crash()
		output(t, exec.Command("umount", "--lazy", inner[0])) //nolint:noctx // The test's context has ended.
	})
	f.Exec(strings.TrimSuffix(ordersDDL, ";") + " tablespace small")
	f.Load(orders, rows(10, 1))
	for _, mode := range modes {
		_ = f.Fail(f.Job(inMode(mode), rows(50_000, 2)), "53100")
		f.Expect(summary, whole(10, 1))
		f.Expect("select status from loader.runs order by run_id desc limit 1", "failed")
		expectTidy(f)
		f.Exec("vacuum orders")
	}
	f.Load(orders, rows(1000, 2))
}

// TestRandomFaults strikes the built binary at a random one of its messages to the server.
// LOADER_FAULT_SEED gives other faults.
func TestRandomFaults(t *testing.T) {
	t.Parallel()
	t.Run("small", func(t *testing.T) { strikeAtRandom(t, "") })
	// Under the least memory, a column that is left out makes the file large enough for streams and digests.
	t.Run("large", func(t *testing.T) { strikeAtRandom(t, strings.Repeat("x", 300)) })
}

func strikeAtRandom(t *testing.T, padding string) {
	t.Parallel()
	const count = 2000
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("LOADER_FAULT_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(seed, uint64(len(padding))))
	server := pgtest.NewServer(t)
	f := loadertest.On(t, server.URL, ordersDDL+`create index on orders (version);
		create table versions as select generate_series(0, 999) as id; alter table versions add primary key (id);
		alter table orders add foreign key (version) references versions`)
	p := newProxy(t, f.URL)
	f.Load(orders, rows(count, 0))
	messages := map[config.Mode]int64{}
	load := func(mode config.Mode, version int) *process {
		file := f.Write("in.csv", strings.ReplaceAll(rows(count, version), "\n", ","+padding+"x\n"))
		return reload(f, p.route(f.URL), file, "--mode", string(mode), "--config", f.Write("little.yaml", "memory: 64MB"))
	}
	for i, mode := range modes {
		p.sent.Store(0)
		load(mode, 1+i).succeed(t)
		messages[mode] = p.sent.Load()
	}

	kinds := []string{"kill", "interrupt", "cut", "lost reply", "cut all", "crash"}
	live, outcomes := whole(count, len(modes)), map[string]int{}
	for round := range rounds(12, 100) {
		kind, mode, version := kinds[round%len(kinds)], modes[random.IntN(len(modes))], 10+round
		moment, delay := 1+random.Int64N(messages[mode]), time.Duration(random.IntN(3000))*time.Microsecond
		if random.IntN(5) == 0 {
			f.Exec("drop table if exists orders_20260906")
			live = "0|∅|∅"
		}
		lastRun := f.Query("select max(run_id) from loader.runs")
		process := load(mode, version)
		strike := map[string]func(){
			"kill":      func() { process.signal(os.Kill) },
			"interrupt": func() { process.signal(os.Interrupt) },
			"cut all":   p.cutAll,
			"crash": func() {
				server.Crash()
				if err := server.Restart(t.Context()); err != nil {
					t.Error(err)
				}
			},
		}[kind]
		wait := func() {}
		var struck atomic.Pointer[func()]
		var seen atomic.Int64
		p.trap.Store(&trap{deliver: kind == "lost reply", when: func([]byte) bool {
			now := seen.Add(1) == moment
			if now && strike != nil {
				struck.Store(new(background(t, func() { time.Sleep(delay); strike() })))
			}
			return now && strike == nil
		}})
		status := process.finish()
		p.trap.Store(nil)
		if pending := struck.Load(); pending != nil {
			wait = *pending
		}
		if wait(); kind == "crash" {
			f.Conn = pgtest.Open(t, f.URL)
		}
		awaitNoLoader(f)

		now := f.Query(summary)
		published := now == whole(count, version)
		logged := f.Query("select count(*) from loader.runs where status = 'loaded' and inserted + updated = rows_read and run_id > " + lastRun)
		begun := f.Query("select count(*) from loader.runs where run_id > "+lastRun) != "0"
		var wrong string
		switch {
		case !published && now != live:
			wrong = "the day is neither the old one nor the new"
		case logged != map[bool]string{true: "1", false: "0"}[published]:
			wrong = "the run log does not say which day is live"
		case status >= 0 && (status == 0) != published || status > 1:
			wrong = "the exit status does not say which day is live"
		case kind == "interrupt" && f.Query("select count(*) from loader.runs where status = 'running' and run_id > "+lastRun) != "0":
			wrong = "an interrupted run is still logged as running"
		case kind != "kill" && kind != "interrupt" && begun && !published:
			wrong = "the load did not recover"
		}
		if wrong != "" {
			t.Fatalf("seed %d, round %d, %s at message %d of a %s: %s: day %s, status %d\n%s", seed, round, kind, moment, mode, wrong, now, status, process.said.String())
		}
		live = now
		outcomes[fmt.Sprintf("%s, published %t", kind, published)]++
	}
	f.Load(orders, rows(count, 1))
	expectTidy(f)
	f.Run(loadertest.RollbackJob(orders))
	f.Expect(summary, live)
	t.Log(outcomes)
}

func TestACutWhileTheRunLogIsCreatedIsSurvived(t *testing.T) {
	t.Parallel()
	for _, statement := range []string{"pg_advisory_xact_lock", "create schema loader", "create table loader.rejects", "INSERT INTO loader.migrations"} {
		f := loadertest.New(t, ordersDDL)
		p := newProxy(t, f.URL)
		p.trap.Store(&trap{when: after(statement, ""), deliver: true})
		f.Loader = loadertest.NewLoader(t, p.route(f.URL), 512<<20)
		f.ExpectCounts(f.Load(orders, rows(10, 1)), "inserted 10")
		if !p.sprung() {
			t.Errorf("%s was never sent", statement)
		}
	}
}

func TestTheSQLSTATEDecidesWhatIsTriedAgain(t *testing.T) {
	for state, again := range map[string]bool{"40001": true, "40P01": true, "57P01": true, "53100": false, "XX001": false} {
		f := loaded(t, `create sequence calls;
			create function stumble() returns trigger language plpgsql as
			$$ begin if nextval('calls') <= 2 then raise using errcode = '`+state+`'; end if; return null; end $$;
			create trigger stumble after insert on orders execute function stumble()`)
		if _, err := f.Loader.Run(t.Context(), f.Job(inMode(config.Patch), rows(11, 1))); (err == nil) != again {
			t.Errorf("%s: %v", state, err)
		}
		f.Expect("select count(*) = 11 from orders", map[bool]string{true: "t", false: "f"}[again])
		f.Expect("select count(*) from loader.runs", "2")
	}
}

func TestARefusalIsLoggedThoughTheSessionHasEndedMeanwhile(t *testing.T) {
	f := loaded(t, "")
	at(f, "read", func() {
		run(t, f.Conn, `select pg_terminate_backend(pid, 60000) from pg_locks
			where locktype = 'advisory' and objsubid = 2 and database = (select oid from pg_database where datname = current_database())`)
	})
	f.Refuse(f.Job(orders, "id,version\nx,1\n"))
	f.Expect("select status from loader.runs where run_id > 1", "refused")
}
