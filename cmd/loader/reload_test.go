package main

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"warehouse-loader/internal/loadertest"
)

const reloadDDL = "create table orders (d date not null, id int not null, qty int, primary key (d, id)) partition by range (d);"

func TestReloadPrintsTheRunLogsRow(t *testing.T) {
	f := loadertest.New(t, reloadDDL)
	f.Write("a.csv", "id,qty\n1,5\n")
	stdout, stderr, status := f.Call("reload", "--table", "orders", "--day", "2026-09-06", "--file", "a.csv", "--json")
	var printed map[string]any
	if err := json.Unmarshal([]byte(stdout), &printed); err != nil || status != 0 || stderr != "" {
		t.Fatalf("status %d, %v: %s%s", status, err, stdout, stderr)
	}
	f.Expect(`select attname from pg_attribute where attrelid = 'loader.runs'::regclass and attnum > 0 order by attname`,
		slices.Sorted(maps.Keys(printed))...)
	if printed["inserted"] != 1.0 || printed["table_name"] != "public.orders" || printed["day"] != "2026-09-06" {
		t.Errorf("printed %s", stdout)
	}
}

func TestReloadFromStandardInput(t *testing.T) {
	f := loadertest.New(t, reloadDDL)
	cmd := f.Command("reload", "--table", "orders", "--day", "2026-09-06", "--file", "-")
	// The bad row has the input read twice.
	f.Exec("alter table orders add check (qty > 0)")
	cmd.Stdin = strings.NewReader("id,qty\n1,5\n2,0\n")
	if said, _ := cmd.CombinedOutput(); !strings.Contains(string(said), "line 3") {
		t.Errorf("said %s", said)
	}
}

func TestExitStatuses(t *testing.T) {
	f := loadertest.New(t, reloadDDL)
	f.Write("bad.csv", "id,qty\n1,many\n")
	for call, want := range map[string]struct {
		status int
		word   string
	}{
		"reload --table orders --day 2026-09-06 --file bad.csv":                                     {3, `line 2, column qty, value "many"`},
		"reload --table orders --day 2026-09-06 --file absent.csv":                                  {3, "absent.csv"},
		"reload --table orders --day 2026-09-06 --file bad.csv --database postgres://127.0.0.1:1/x": {1, "connect"},
		"reload --table nothing --day 2026-09-06 --file bad.csv":                                    {2, "no such table"},
		"reload --table orders --day 6.9.2026 --file bad.csv":                                       {2, "YYYY-MM-DD"},
		"reload --table orders --from 2026-09-01 --to 2026-09-02 --file bad.csv":                    {2, "{date}"},
		"reload --table orders --day 2026-09-06":                                                    {2, "--file"},
		"reload --day 2026-09-06 --file bad.csv":                                                    {2, "--table"},
		"reload --table orders --file bad.csv":                                                      {2, "day"},
		"reload --table orders --day 2026-09-06 --file bad.csv --mode merge":                        {2, "upsert"},
		"reload --dai 2026-09-06":                                                                   {2, "--help"},
		"relaod":                                                                                    {2, "reload"},
	} {
		if stdout, stderr, status := f.Call(strings.Fields(call)...); status != want.status || !strings.Contains(stderr, want.word) || stdout != "" {
			t.Errorf("%s: status %d: %s%s", call, status, stdout, stderr)
		}
	}
}

func TestARangeGoesOnPastABadDay(t *testing.T) {
	f := loadertest.New(t, reloadDDL)
	f.Write("loader.yaml", "tables:\n  - name: public.orders\n    source: lake/{yyyy}/{mm}/{dd}/*.csv\n    columns: {Order No: id}\n")
	f.Write("lake/2026/09/01/a.csv", "Order No,qty\n1,1\n")
	f.Write("lake/2026/09/02/a.csv", "Order No,qty\n1,bad\n")
	f.Write("lake/2026/09/03/a.csv", "Order No,qty\n1,3\n")
	days := []string{"reload", "--table", "orders", "--from", "2026-09-01", "--to", "2026-09-03"}
	if _, stderr, status := f.Call(days...); status != 3 || !strings.Contains(stderr, "2 loaded, 1 refused") {
		t.Errorf("status %d: %s", status, stderr)
	}
	f.Expect("table loader.watermarks", "public.orders|2026-09-01")

	f.Write("lake/2026/09/02/a.csv", "Order No,qty\n1,2\n")
	if stdout, stderr, status := f.Call(append(days, "--missing")...); status != 0 || strings.Count(stdout, "\n") != 1 {
		t.Errorf("status %d: %s%s", status, stdout, stderr)
	}
	f.Expect("select qty from orders order by d", "1", "2", "3")
	f.Expect("table loader.watermarks", "public.orders|2026-09-03")
}
