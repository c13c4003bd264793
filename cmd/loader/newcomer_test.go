package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
)

// says runs a command, and fails the test unless it ends with the status and prints what the expression matches.
func says(f *loadertest.Fixture, command string, status int, expression string) string {
	f.T.Helper()
	stdout, stderr, got := f.Call(strings.Fields(command)...)
	if got != status || !regexp.MustCompile("(?s)"+expression).MatchString(stdout+stderr) || strings.Contains(stdout+stderr, "\x1b") {
		f.T.Errorf("loader %s: status %d, want %d and %q in:\n%s%s", command, got, status, expression, stdout, stderr)
	}
	return stdout
}

func TestFromASampleToAWatchedTable(t *testing.T) {
	f := loadertest.New(t, "")
	first := loadertest.Today - 3
	file := func(d day.Day, amount string) string {
		f.Write(fmt.Sprintf("in/%s.csv", d), fmt.Sprintf("Order No,Sold On,Amount\n007,%s,%s\n", d, amount))
		return fmt.Sprintf("in/%s.csv", d)
	}
	says(f, "status", 0, "nothing is configured")
	says(f, "runs", 0, "no runs")
	says(f, "init "+file(first, "1.50")+" --table orders --partition-by sold_on --date-order ymd", 2, "--date-order")
	ddl := says(f, "init "+file(first, "1.50")+" --table orders --partition-by sold_on --key order_no --timezone "+loadertest.Midday.String(), 0, "reload --table orders --day "+first.String())
	says(f, "check", 1, "no such table")
	f.Exec(ddl)
	says(f, "init "+file(first, "1.50")+" --table orders --decimal .", 0, "Set csv.decimal for public.orders")
	says(f, "check", 0, "mode swap.*have not arrived")
	says(f, "reload --day "+first.String(), 0, "1 inserted")
	says(f, "status", 1, "public.orders +late +"+first.String()+".*2 days")
	file(first+2, "\x1b[2J")
	says(f, "reload --day yesterday", 3, "line 2")
	says(f, "runs 2", 0, `refused.*amount +"\\x1b\[2J"`)
	says(f, "runs --status refused --table orders --day yesterday --since 1h --json", 0, `^\{"run_id":2,[^\n]*\n$`)
	says(f, "runs --to "+first.String(), 0, `^RUN[^\n]*\n +1 [^\n]*\n$`)
	says(f, "runs 9", 2, "no such run")
	says(f, "runs --status bad", 2, "not one of")
	says(f, "status --table nope", 2, "nope")
	file(first+2, "2")
	says(f, "reload --day yesterday", 0, "loaded")
	says(f, "skip --day "+(first+1).String(), 0, "skipped")
	var status struct{ State, Watermark string }
	if err := json.Unmarshal([]byte(says(f, "status --table orders --json", 0, `"next_run":"`)), &status); err != nil || status.State != "ok" || status.Watermark != (first+2).String() {
		t.Errorf("%v, %+v", err, status)
	}
	says(f, "__complete runs --table o", 0, "^orders\n:4")
}

func TestYesterdayIsEachTablesOwn(t *testing.T) {
	f := loadertest.New(t, "create table east (d date, id int) partition by range (d); create table west (like east) partition by range (d)")
	// At any time, one of these has another date than UTC. Their midnights are at 10:00 and 12:00 UTC.
	for name, zoneName := range map[string]string{"east": "Etc/GMT-14", "west": "Etc/GMT+12"} {
		settings := config.NewTable(name)
		settings.Zone, _ = config.ParseZone(zoneName)
		for d := loadertest.Today - 2; d <= loadertest.Today+1; d++ {
			job := f.Job(settings, "id\n1\n")
			job.Day = d
			f.Run(job)
		}
	}
	const yesterdays = `select string_agg(table_name || ' ' || (now() at time zone timezone)::date - 1, ', ' order by table_name) from loader.tables`
	before := f.Query(yesterdays)
	var found []string
	for line := range strings.Lines(says(f, "runs --day yesterday", 0, "^RUN")) {
		found = append(found, strings.Join(strings.Fields(line)[1:3], " "))
	}
	if got := strings.Join(slices.Sorted(slices.Values(found[1:])), ", "); got != before && before == f.Query(yesterdays) {
		t.Errorf("got %s, want %s", got, before)
	}
}

// demoCommandIn returns a demo beside a database, a config and variables that it must not touch.
func demoCommandIn(f *loadertest.Fixture, args ...string) *exec.Cmd {
	f.Write("loader.yaml", "not: [a config")
	cmd := f.Command(append([]string{"demo"}, args...)...)
	cmd.Env = append(cmd.Env, "PGOPTIONS=--no-such-option", "PGSERVICE=none", "PGDATA="+f.Dir, "LOADER_CONFIG=loader.yaml")
	return cmd
}

func TestDemo(t *testing.T) {
	f := loadertest.New(t, "")
	f.Write("undated.csv", "Name;Born\nAda;1815-12-10\nAlan;1912-06-23\n")
	for args, want := range map[string]string{
		"":            `50000 inserted.*unchanged \(swap.*100 inserted, 500 updated, 49480 unchanged, 20 deleted.*RUN +TABLE.*removed`,
		"undated.csv": `born +date.*2 inserted.*2 unchanged.*removed`,
	} {
		output, err := demoCommandIn(f, strings.Fields(args)...).CombinedOutput()
		if err != nil || !regexp.MustCompile("(?s)"+want).Match(output) {
			t.Errorf("demo %s: %v\n%s", args, err, output)
		}
	}
	f.Expect("select count(*) from pg_class where relnamespace::regnamespace::text in ('public', 'loader')", "0")
	if left, _ := os.ReadDir(f.Dir); len(left) != 2 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestDemoServesUntilInterrupted(t *testing.T) {
	cmd := demoCommandIn(loadertest.New(t, ""), "--serve")
	stdout, _ := cmd.StdoutPipe()
	if cmd.Stderr = os.Stderr; cmd.Start() != nil {
		t.Fatal("cannot start the demo")
	}
	printed := map[string]string{}
	for lines := bufio.NewScanner(stdout); printed["Commands:"] == "" && lines.Scan(); {
		if words := strings.Fields(lines.Text()); len(words) > 1 {
			printed[words[0]] = strings.Trim(words[len(words)-1], "'")
		}
	}
	response, err := http.Get(printed["Page:"])
	if err != nil {
		t.Fatal(err, printed)
	}
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); !strings.Contains(string(page), "public.orders needs attention") {
		t.Errorf("the page is %s", page)
	}
	loadertest.On(t, printed["Database:"], "").Expect("select state, count(*) from loader.days group by 1 order by 1", "late|1", "loaded|67", "refused|1", "skipped|1")
	_ = cmd.Process.Signal(os.Interrupt)
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(filepath.Dir(printed["Commands:"])); !os.IsNotExist(err) {
		t.Errorf("the demo's folder is still there: %v", err)
	}
}

func TestProgressOnATerminal(t *testing.T) {
	if exec.Command("script", "--version").Run() != nil {
		pgtest.Missing(t, "script, of util-linux")
	}
	f := loadertest.New(t, reloadDDL+"create function slow() returns trigger language plpgsql as 'begin perform pg_sleep(0.4); return new; end';"+
		"create trigger slow before insert on orders for each row execute function slow()")
	f.Write("a.csv", "id,qty\n1,5\n")
	load := f.Command()
	cmd := exec.Command("script", "-qec", load.Path+" reload --table orders --day 2026-09-06 --file a.csv --json >result", os.DevNull)
	cmd.Dir, cmd.Env = load.Dir, load.Env
	cmd.Env = append(cmd.Env, "TERM=xterm")
	screen, err := cmd.Output()
	result, _ := os.ReadFile(filepath.Join(f.Dir, "result"))
	if err != nil || !json.Valid(result) || !regexp.MustCompile(`(?s)public.orders 2026-09-06 write +\[[ =]+\].*\x1b\[J[^\n]*WRN[^\n]*\n$`).Match(screen) {
		t.Errorf("%v\nthe terminal got %q\nthe file got %s", err, screen, result)
	}
}
