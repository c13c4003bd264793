package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/fault"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Load(write(t, filepath.Join(t.TempDir(), "loader.yaml"), text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

const everyKey = `
database: postgres://u:${SECRET}@db/x
listen: ":9000"
token: 0123
memory: 1.5GB
spill_dir: spill
workers: 3
lock_patience: 1h30m
grace: 0
journal: /var/journal
keep_runs: 1d12h
subscribers_ready: true
tables:
  - name: '"Sales".orders'
    source: in/{date}/*.csv
    mode: patch
    timezone: Europe/Berlin
    group: nightly
    key: [a, b]
    order_by: at
    day_column: day
    optional: note
    touch: changed
    hash_column: hash
    strict: yes
    columns: {Order No: ref, 2024: last_year}
    csv: {delimiter: '\t', encoding: windows-1252, date_order: DMY, decimal: ",", nulls: ["-", NULL, "", 00], header: false, names: [x]}
    min_ratio: ${RATIO:-0.9}
    max_rejects: 0.5%
    checks:
      z first: select $$a$$, $1, $${a}$$ from {new}
      a second: |
        select 1
        from {old}
    keep: 0
    retain: 400d
    schedule: "@every 1d"
    start: 2026-09-01
    lookback: 0
    settle: 5s
    ready: _SUCCESS
    deadline: 2d
notify:
  - {name: chat, webhook: "https://h/x", secret: s, format: slack, events: [late]}
  - nats: nats://n
    subject: a.b
`

func TestEveryKey(t *testing.T) {
	const secret = "a: #b\nc ${RATIO}"
	t.Setenv("SECRET", secret)
	zone, _ := ParseZone("Europe/Berlin")
	start, _ := firstDay("2026-09-01")
	for _, text := range []string{everyKey, "\uFEFF" + strings.ReplaceAll(everyKey, "\n", "\r\n")} {
		c := mustLoad(t, text)
		folder := filepath.Dir(c.Path)
		equal(t, c, &Config{
			Path: c.Path, Database: "postgres://u:" + secret + "@db/x", Listen: ":9000", Token: "0123", Memory: 1536 << 20,
			SpillDir: folder + "/spill", Workers: 3, LockPatience: 90 * time.Minute, Journal: "/var/journal",
			KeepRuns: 36 * time.Hour, SubscribersReady: true,
			Tables: []Table{{
				Name: `"Sales".orders`, Source: folder + "/in/{date}/*.csv", Mode: Patch, Zone: zone, Group: "nightly",
				Key: []string{"a", "b"}, OrderBy: "at", DayColumn: "day", Optional: []string{"note"}, Touch: "changed",
				HashColumn: "hash", Strict: true, Columns: map[string]string{"Order No": "ref", "2024": "last_year"},
				CSV: CSV{
					Delimiter: "\t", Encoding: "windows-1252", DateOrder: "dmy", Decimal: ",",
					Nulls: []string{"-", "NULL", "", "00"}, NoHeader: true, Names: []string{"x"},
				},
				MinRatio: 0.9, MaxRejects: RejectLimit{Percent: 0.5},
				Checks:     []Check{{"z first", "select $$a$$, $1, $${a}$$ from {new}"}, {"a second", "select 1\nfrom {old}"}},
				RetainDays: 400, Schedule: "@every 1d", Start: start, Settle: 5 * time.Second, Ready: "_SUCCESS", Deadline: 48 * time.Hour,
			}},
			Notify: []Destination{
				{Name: "chat", Webhook: "https://h/x", Secret: "s", Format: "slack", Events: []string{"late"}},
				{Name: "nats:a.b", NATS: "nats://n", Subject: "a.b", Format: "json", Events: allEvents},
			},
		})
	}
}

func TestAnchorsShareSettings(t *testing.T) {
	c := mustLoad(t, "tables:\n- &base\n  name: a\n  source: s3://b/{date}\n  mode: patch\n- name: b\n  <<: *base\n")
	want := NewTable("b")
	want.Source, want.Mode = "s3://b/{date}", Patch
	equal(t, c.Tables[1], want)
}

func TestWhichFileIsRead(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("LOADER_CONFIG", "")
	workers := func(path string) int {
		c, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		return c.Workers
	}
	equal(t, workers(""), 0)
	write(t, "loader.yaml", "# nothing yet\n")
	equal(t, workers(""), 0)
	write(t, "loader.yaml", "workers: 1")
	equal(t, workers(""), 1)
	t.Setenv("LOADER_CONFIG", write(t, "env.yaml", "workers: 2"))
	equal(t, workers(""), 2)
	equal(t, workers(write(t, "flag.yaml", "workers: 3")), 3)
	if _, err := Load("absent.yaml"); !fault.IsUsage(err) {
		t.Errorf("a named file that is missing: %v", err)
	}
}

func TestMistakesNameTheirLineAndNoSecret(t *testing.T) {
	const table = "tables:\n- name: t\n  source: s\n  "
	t.Setenv("EMPTY", "")
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"\ndatabse: x", 2, "databse: unknown key"},
		{"workers: 1\nworkers: 2", 2, "repeats the key of line 1"},
		{"workers: -1\ngrace: 5", 2, "not a duration"},
		{"database: ${NEVER_SET_HERE}", 1, "NEVER_SET_HERE is not set"},
		{"database: ${EMPTY}", 1, "is empty"},
		{"database:\nworkers: 1", 1, "needs a single value"},
		{"database: \"postgres://u:hunter2@h", 1, "quote"},
		{"postgres://u:hunter2@h: x", 1, "unknown key"},
		{"database:postgres://u:hunter2@h", 1, "key: value"},
		{"token: *hunter2", 1, "anchor"},
		{"token: !hunter2 x", 1, "tags"},
		{"token: |hunter2\n", 1, "quote"},
		{"workers: 1\n---\nworkers: 2", 3, "second YAML document"},
		{"memory: 512", 1, "512MB"},
		{"memory: 1MB", 1, "at least"},
		{"listen: 8080", 1, "host and a port"},
		{"keep_runs: 999999d", 1, "not a duration"},
		{"tables:\n- name: t", 2, "name and a source"},
		{table + "mode: merge", 4, "swap"},
		{table + "timezone: Local", 4, "not a time zone"},
		{table + "timezone: Mars/Base", 4, "not a time zone"},
		{table + "schedule: CRON_TZ=UTC", 4, "timezone"},
		{table + "schedule: 0 0 30 2 *", 4, "never comes"},
		{table + "schedule: 61 0 * * *", 4, "five cron fields"},
		{table + "schedule: '@every 0'", 4, "at least 1s"},
		{table + "start: 2026-02-30", 4, "not a day"},
		{table + "min_ratio: nan", 4, "from 0 to 1"},
		{table + "max_rejects: 0.5", 4, "0.5%"},
		{table + "retain: 400", 4, "400d"},
		{table + "keep: -1d", 4, "not a duration"},
		{table + "csv: {encoding: klingon}", 4, "not a known encoding"},
		{table + "csv: {delimiter: '||'}", 4, "one ASCII character"},
		{table + "csv: {names: [a]}", 4, "header: false"},
		{table + "csv:\n    quote: x", 5, "unknown key"},
		{table + "checks: [select 1]", 4, "key: value"},
		{table + "\n- source: s\n  name: Public.\"t\"", 6, "listed already"},
		{table + "group: g\n- {name: u, source: s, group: g, timezone: Asia/Tokyo}", 5, "same timezone"},
		{table + "group: g\n- {name: u, source: s, group: g, schedule: '@daily'}", 5, "same schedule"},
		{"notify:\n- webhook: https://u:hunter2@h/%zz", 2, "not an http"},
		{"notify:\n- https://h/hunter2", 2, "key: value"},
		{"notify:\n- secret: hunter2", 2, "either webhook or nats"},
		{"notify:\n- nats: nats://hunter2@h", 2, "subject"},
		{"notify:\n- {nats: n, subject: a.*}", 2, "wildcards"},
		{"notify:\n- {webhook: 'https://h', events: [done]}", 2, "rolled_back"},
		{"notify:\n- webhook: https://u:hunter2@h/hunter2?k=hunter2\n- webhook: https://u:hunter2@h/hunter2?k=hunter2", 3, "called webhook:h#"},
	} {
		path := write(t, filepath.Join(t.TempDir(), "loader.yaml"), c.text)
		_, err := Load(path)
		message := fmt.Sprint(err)
		if !fault.IsUsage(err) || !strings.Contains(message, fmt.Sprintf("%s, line %d: ", path, c.line)) ||
			!strings.Contains(message, c.want) || strings.Contains(message, "hunter2") {
			t.Errorf("%q: want line %d and %q, got %v", c.text, c.line, c.want, err)
		}
	}
}

func TestDefaultMemoryFitsTheContainer(t *testing.T) {
	equal(t, memoryWithin(func() (uint64, error) { return 256 << 20, nil }), int64(192<<20))
	equal(t, memoryWithin(func() (uint64, error) { return 8 << 30, nil }), int64(512<<20))
	equal(t, memoryWithin(func() (uint64, error) { return 0, errors.ErrUnsupported }), int64(512<<20))
}

func TestShippedExamplesLoad(t *testing.T) {
	t.Setenv("DATABASE_URL", "postgres://localhost/warehouse")
	paths, err := filepath.Glob("../../configs/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatal("no examples", err)
	}
	for _, path := range paths {
		if c, err := Load(path); err != nil || len(c.Tables) == 0 {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func FuzzMistakesHaveALine(f *testing.F) {
	f.Add([]byte(everyKey))
	f.Add([]byte("tables:\n- &a {name: a, source: b}\n- <<: [*a]\n  name: !!str c\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := new(Config).read(text); err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Error(err)
		}
	})
}
