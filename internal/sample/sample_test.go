package sample

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/internal/source"
	"warehouse-loader/loader"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func setUp(f *loadertest.Fixture, path string, r Request) (Outcome, error) {
	return setUpWith(f, path, r, config.CSV{}, true)
}

func setUpWith(f *loadertest.Fixture, path string, r Request, options config.CSV, apply bool) (Outcome, error) {
	file, err := OpenConfig(filepath.Join(f.Dir, "loader.yaml"))
	if err != nil {
		return Outcome{}, err
	}
	s, err := Read(f.T.Context(), path, options)
	if err != nil {
		return Outcome{}, err
	}
	defaultZone := r.Zone == nil
	if defaultZone {
		r.Zone = time.UTC
	}
	if r.PartitionBy == "?" {
		r.PartitionBy = s.DayColumn(f.T.Context(), r.Zone)
	}
	return Setup{Sample: s, Request: r, Config: file, Loader: f.Loader, Apply: apply, DefaultZone: defaultZone}.Run(f.T.Context())
}

func TestWhatIsWrittenLoadsTheSample(t *testing.T) {
	berlin, _ := time.LoadLocation("Europe/Berlin")
	long := strings.Repeat("é", 40)
	for name, c := range map[string]struct {
		ddl, file, content string
		Request
		query, rows, entry string
	}{
		"roomy types": {
			file: "in/o-2026-09-06.csv", content: "Order No,Sold On,Zip,Price,Qty\nA1,2026-09-06,01234,19.90,2\n",
			Request: Request{Table: "t", PartitionBy: "Sold On", Key: []string{"order_no"}},
			query:   "select sold_on, zip, price, pg_typeof(price), pg_typeof(qty) from t", rows: "2026-09-06|01234|19.90|numeric|bigint",
			entry: "source: in/o-{date}.csv",
		},
		"a partition column that the file lacks": {
			file: "20260906.csv", content: "a\n1\n", Request: Request{Table: "Sales.T", PartitionBy: "Day", Key: []string{"day", "a"}},
			query: "select day, a from sales.t", rows: "2026-09-06|1", entry: `"{yyyy}{mm}{dd}.csv"`,
		},
		"a folder's column": {
			file: "dt=2026-09-06/part-00000-ab12.csv", content: "a\n1\n", Request: Request{Table: "t", PartitionBy: "dt"},
			query: "select dt, a from t", rows: "2026-09-06|1", entry: "dt={date}/*.csv",
		},
		"names stay text": {
			file: "a: #'b\" [1] 2026-09-06.csv", Request: Request{Table: `x"; drop table y; --`, PartitionBy: "day"},
			content: `"a""); drop table y; --",select,#,%,${HOME},xmin,a b,A_B,` + long + "1," + long + "2,2nd\n1,2,3,4,5,6,7,8,9,10,11\n",
			query:   `select *, "select", home, xmin_2 from "x""; drop table y; --"`, rows: "2026-09-06|1|2|3|4|5|6|7|8|9|10|11|2|5|6",
		},
		"the path settles day or month first": {
			file: "2026-09-06.csv", content: "d;x\n06/09/2026;1,5\n", Request: Request{Table: "t", PartitionBy: "?"},
			query: "select d, x from t", rows: "2026-09-06|1.5", entry: "date_order: dmy",
		},
		"a day in another zone": {
			file: "a.csv", content: "id,at\n1,2026-09-05T22:30:00Z\n2,2026-09-06T12:00:00Z\n",
			Request: Request{Table: "t", PartitionBy: "at", Key: []string{"id"}, Zone: berlin},
			query:   "select count(*) from t_20260906", rows: "2", entry: "key: [id]",
		},
		"several days and a key": {
			file: "2026-09-07.csv", content: "id,d\n1,20260901\n2,20260906\n", Request: Request{Table: "t", PartitionBy: "d", Key: []string{"id"}},
			query: "select tableoid::regclass from t order by id", rows: "t_20260901\nt_20260906", entry: "mode: upsert",
		},
		"several days and no word of a column": {
			file: "2026-09-06.csv", content: "day,n\n2026-01-01,1\n2026-02-02,2\n", Request: Request{Table: "t", PartitionBy: "?"},
			query: "select load_day, day from t where n = 1", rows: "2026-09-06|2026-01-01",
		},
		"a column of dates with a blank": {
			file: "2026-09-06.csv", content: "shipped,n\n2026-09-06,1\n,2\n", Request: Request{Table: "t", PartitionBy: "?"},
			query: "select count(day), count(shipped) from t", rows: "2|1",
		},
		"a path with the day after": {
			file: "2026-09-07.csv", content: "d,n\n2026-09-06,1\n", Request: Request{Table: "t", PartitionBy: "d"},
			query: "select d from t", rows: "2026-09-06", entry: `"2026-09-07.csv"`,
		},
		"a time in the name": {
			file: "o_20260906_031500.csv", content: "a\n1\n", Request: Request{Table: "t", PartitionBy: "day"},
			query: "table t", rows: "2026-09-06|1", entry: "o_{yyyy}{mm}{dd}_*.csv",
		},
		"digits beyond the microsecond": {
			file: "2026-09-06.csv", Request: Request{Table: "t", PartitionBy: "at"},
			content: "at,fine,padded,clock\n2026-09-06 10:00:00.1234567,2026-09-06T10:00:00.123456789Z,2026-09-06 10:00:00.123456000,10:00:00.0000001\n",
			query:   "select *, pg_typeof(padded) from t",
			rows:    "2026-09-06 10:00:00.123456|2026-09-06T10:00:00.123456789Z|2026-09-06 10:00:00.123456|10:00:00.0000001|timestamp without time zone",
		},
		"an existing table": {
			ddl:  "create table t (sold_on date, n int) partition by list (sold_on)",
			file: "2026/09/06/a.csv", content: "N,Sold On\n1,2026-09-06\n", Request: Request{Table: "t"},
			query: "table t", rows: "2026-09-06|1", entry: "name: public.t",
		},
		"an existing table without partitions": {
			ddl: "create table t (d date, n int)", file: "2026-09-06.csv", content: "n\n1\n", Request: Request{Table: "t", PartitionBy: "D"},
			query: "table t", rows: "2026-09-06|1", entry: "day_column: d",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := loadertest.New(t, c.ddl)
			path, configPath := f.Write(c.file, c.content), filepath.Join(f.Dir, "loader.yaml")
			done, err := setUp(f, path, c.Request)
			if err != nil {
				t.Fatal(fault.Detail(err))
			}
			written, _ := os.ReadFile(configPath)
			settings, err := config.Load(configPath)
			if err != nil || !strings.Contains(string(written), c.entry) || done.Created != (c.ddl == "") {
				t.Fatalf("%v, created %v:\n%s", err, done.Created, written)
			}
			if r := f.Run(loader.Job{Day: done.Day, Targets: loader.Targets(settings.Tables)[0]}); r.Warnings != nil && c.ddl == "" {
				t.Error(*r.Warnings)
			}
			f.Expect(c.query, c.rows)
			again, err := setUp(f, path, c.Request)
			if after, _ := os.ReadFile(configPath); err != nil || again.Created || again.Written || string(after) != string(written) {
				t.Errorf("a second run: %v, %+v\n%s", err, again, after)
			}
		})
	}
}

func TestASampleThatWouldNotLoadChangesNothing(t *testing.T) {
	f := loadertest.New(t, "create table old (d date, needed int) partition by range (d)")
	for _, c := range []struct {
		content string
		Request
		words string
	}{
		{"", Request{Table: "t", PartitionBy: "d"}, "is empty"},
		{"d,n\n", Request{Table: "t", PartitionBy: "day"}, "has no rows"},
		{"d,n\n2026-09-06,1\n2,3,4\n", Request{Table: "t", PartitionBy: "day"}, "line 3"},
		{"d,n\n2026-09-06,1\n", Request{Table: "t"}, "--partition-by"},
		{"d,n\nmonday,1\n", Request{Table: "t", PartitionBy: "d"}, "is text"},
		{"d,n\n2026-09-06,1\n", Request{Table: "t", PartitionBy: "n"}, "needs a day"},
		{"d,n\n03/04/2026,1\n", Request{Table: "t", PartitionBy: "d"}, "--date-order"},
		{"d,n\n2026-09-06,1\n,2\n", Request{Table: "t", PartitionBy: "d"}, "line 3"},
		{"d,n\n2026-09-06,1\n2026-09-07,2\n", Request{Table: "t", PartitionBy: "d"}, "--key"},
		{"d,n\n2026-09-06,\n", Request{Table: "t", PartitionBy: "d", Key: []string{"n"}}, "line 2"},
		{"d,n\n2026-09-06,1\n", Request{Table: "t", PartitionBy: "d", Key: []string{"id"}}, "it has d, n"},
		{"d,n\n2026-09-06,1\n", Request{Table: "old"}, "lacks the column needed"},
	} {
		if _, err := setUp(f, f.Write("a.csv", c.content), c.Request); err == nil || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%q: got %v, want %q", c.content, err, c.words)
		}
		if os.Remove(filepath.Join(f.Dir, "loader.yaml")) == nil || f.Query("select to_regclass('t')") != "∅" {
			t.Fatalf("%q left a config or a table", c.content)
		}
	}
}

func TestAFileWithoutValuesDecidesNoType(t *testing.T) {
	f := loadertest.New(t, "")
	for i, rows := range []string{"", "2026-09-06,,,1\n", "2026-09-06,1,,x\n", "2026-09-06,,,2\n", ""} {
		f.Write(fmt.Sprintf("in/%d.csv", i), "d,n,never,mixed\n"+rows)
	}
	if _, err := setUp(f, filepath.Join(f.Dir, "in"), Request{Table: "t", PartitionBy: "d"}); err != nil {
		t.Fatal(err)
	}
	f.Expect("select atttypid::regtype from pg_attribute where attrelid = 't'::regclass and attnum > 0 order by attnum", "date", "bigint", "text", "text")
}

func TestARepeatWithOtherFlagsFitsTheEntryToTheTable(t *testing.T) {
	f := loadertest.New(t, "")
	berlin, _ := time.LoadLocation("Europe/Berlin")
	path := f.Write("09-09-2026.csv", "id;at;due;price\n1;2026-09-09 10:00;03/04/2026;1,234\n")
	run := func(r Request, options config.CSV, apply bool) Outcome {
		t.Helper()
		r.Table, r.PartitionBy = "t", "at"
		done, err := setUpWith(f, path, r, options, apply)
		if err != nil {
			t.Fatal(err)
		}
		return done
	}
	if notes := run(Request{}, config.CSV{}, false).Notes; !strings.Contains(strings.Join(notes, "\n"), "the date in the path") {
		t.Errorf("the notes are %q", notes)
	}
	done := run(Request{Key: []string{"id"}, Zone: berlin}, config.CSV{DateOrder: "mdy", Decimal: ","}, false)
	if got := strings.Join(done.Updated, " "); got != "source timezone key csv.date_order csv.decimal" {
		t.Errorf("updated: %s", got)
	}
	// What the flags leave out comes from the entry.
	if done = run(Request{}, config.CSV{}, true); done.Written || !done.Created {
		t.Errorf("got %+v", done)
	}
	if done = run(Request{}, config.CSV{DateOrder: "dmy"}, true); !slices.Equal(done.Updated, []string{"csv.date_order"}) {
		t.Errorf("on the table that exists: %+v", done)
	}
	settings, err := config.Load(filepath.Join(f.Dir, "loader.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	f.Run(loader.Job{Day: done.Day, Targets: loader.Targets(settings.Tables)[0]})
	f.Expect("select due, price from t", "2026-04-03|1.234")
}

func TestAnEntryThatCannotBeFittedStopsTheTable(t *testing.T) {
	f := loadertest.New(t, "")
	path := f.Write("a.csv", "due\n03/04/2026\n")
	for _, text := range []string{"tables: [{name: t, source: a.csv}]\n", "tables:\n- name: t\n  source: a.csv\n  key: [gone]\n"} {
		configPath := f.Write("loader.yaml", text)
		_, err := setUpWith(f, path, Request{Table: "t", PartitionBy: "day"}, config.CSV{DateOrder: "dmy"}, true)
		if after, _ := os.ReadFile(configPath); !fault.IsUsage(err) || !strings.Contains(err.Error(), "date_order: dmy") || string(after) != text {
			t.Errorf("%v, and the config is:\n%s", err, after)
		}
		f.Expect("select to_regclass('t')", "∅")
	}
}

func TestAnUpdateKeepsComments(t *testing.T) {
	const other = "\n# next\n- name: b\n  source: b\n"
	for before, after := range map[string]string{
		"- name: a # mine\n  source: a\n": "- name: a # mine\n  source: a\n  key: [id, \"no\"]\n  csv:\n    date_order: dmy\n",
		"- key: # why\n  - x # old\n  - z\n  csv:\n     date_order: mdy  # US\n  name: a\n  source: a\n": "- key: [id, \"no\"] # why\n  # old\n  csv:\n     date_order: dmy  # US\n  name: a\n  source: a\n",
		"- name: a\n  csv:\n    nulls:\n    - x\n  # where\n  source: a\n":                               "- name: a\n  csv:\n    nulls:\n    - x\n    date_order: dmy\n  # where\n  source: a\n  key: [id, \"no\"]\n",
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			whole := func(entry string) string { return strings.ReplaceAll("tables:\n"+entry+other, "\n", lineEnd) }
			path := filepath.Join(t.TempDir(), "loader.yaml")
			if err := os.WriteFile(path, []byte(whole(before)), 0o600); err != nil {
				t.Fatal(err)
			}
			file, err := OpenConfig(path)
			if err != nil {
				t.Fatal(err)
			}
			wanted := file.Tables[0]
			wanted.Key, wanted.CSV.DateOrder = []string{"id", "no"}, "dmy"
			if _, ok := file.update(0, wanted); !ok || string(file.text) != whole(after) {
				t.Errorf("%q became %q", before, file.text)
			}
		}
	}
}

func TestSnakeCase(t *testing.T) {
	for name, want := range map[string]string{
		"Sold On": "sold_on", "OrderID": "order_id", "userIDs": "user_ids", "HTTPStatus": "http_status", " Price (€) ": "price",
		"Größe": "größe", "address2": "address2", "Line1Total": "line1_total", "B2B": "b2b", "__x__y": "x_y", "数量": "数量", "#": "",
	} {
		if got := snakeCase(name); got != want {
			t.Errorf("%q gave %q, want %q", name, got, want)
		}
	}
}

func TestEveryReservedWordIsQuoted(t *testing.T) {
	for word := range strings.Lines(loadertest.New(t, "").Query("select word from pg_get_keywords() where catcode in ('R', 'T')")) {
		if word = strings.TrimSpace(word); quote(word) == word {
			t.Errorf("%s is not quoted", word)
		}
	}
}

func TestPatterns(t *testing.T) {
	for location, want := range map[string]string{
		"in/2026/09/orders-2026-09-06.csv":                  "in/{yyyy}/{mm}/orders-{date}.csv",
		"s3://b/year=2026/month=09/day=06/000000_0":         "s3://b/year={yyyy}/month={mm}/day={dd}/*",
		"dt=2026-09-06/part-00000-1f2e.c000.snappy.parquet": "dt={date}/*.parquet",
		"2026-09-06/orders.csv":                             "{date}/orders.csv",
		"Umsatz 06.09.2026.csv":                             "Umsatz {dd}.{mm}.{yyyy}.csv",
		"backup-2025-01-01/09-06-2026.csv":                  "backup-2025-01-01/{mm}-{dd}-{yyyy}.csv",
		"o-2026-09-06T03-15-00.123Z.csv.gz":                 "o-{date}T*Z.csv.gz",
		"20260906031500/o.csv":                              "{yyyy}{mm}{dd}*/o.csv",
		"o_20260906_0315.csv":                               "o_{yyyy}{mm}{dd}_*.csv",
		"o_20260906_7781.csv":                               "o_{yyyy}{mm}{dd}_7781.csv",
		"id120260906.csv":                                   "id120260906.csv",
		"2026/orders.csv":                                   "2026/orders.csv",
	} {
		got := patternOf(location, loadertest.Day, "")
		if got != want || source.HasDate(got) != slices.Contains(daysInPath(location, ""), loadertest.Day) {
			t.Errorf("%s gave %s and %v, want %s", location, got, daysInPath(location, ""), want)
		}
	}
}

func TestOnlyTheOrderTellsDayFromMonthInAPath(t *testing.T) {
	for order, want := range map[string]string{
		"": "09-09-2026 [2026-09-06 2026-06-09]", "dmy": "{dd}-{mm}-{yyyy} [2026-09-06]", "mdy": "{mm}-{dd}-{yyyy} [2026-06-09]",
	} {
		if got := fmt.Sprint(patternOf("09-09-2026", loadertest.Day+3, order), " ", daysInPath("06-09-2026", order)); got != want {
			t.Errorf("order %q gave %s, want %s", order, got, want)
		}
	}
}

func TestTheConfigKeepsItsText(t *testing.T) {
	const entry = "- name: b\n  source: b.csv\n"
	indented := "  - name: b\n    source: b.csv\n"
	for before, after := range map[string]string{
		"":                         "tables:\n" + indented,
		"# mine\nworkers: 2 # why": "# mine\nworkers: 2 # why\ntables:\n" + indented,
		"tables: [] # none\n":      "tables: # none\n" + indented,
		"tables:\nworkers: 1\n":    "tables:\n" + indented + "workers: 1\n",
		"\uFEFFtables:\r\n":        "\uFEFFtables:\r\n" + strings.ReplaceAll(indented, "\n", "\r\n"),
		"---\ntables:\n- {name: a, source: a} # x\n\n# next\nworkers: 1\n":                                        "---\ntables:\n- {name: a, source: a} # x\n" + entry + "\n# next\nworkers: 1\n",
		"tables:\n  - name: a\n    source: a\n    checks:\n      x: |\n        select 1\n\n        where false\n": "tables:\n  - name: a\n    source: a\n    checks:\n      x: |\n        select 1\n\n        where false\n" + indented,
	} {
		target, link := filepath.Join(t.TempDir(), "real.yaml"), filepath.Join(t.TempDir(), "loader.yaml")
		if os.WriteFile(target, []byte(before), 0o600) != nil || os.Symlink(target, link) != nil {
			t.Fatal("cannot write the config")
		}
		old, _ := os.Stat(target)
		file, err := OpenConfig(link)
		if err != nil {
			t.Fatal(err)
		}
		settings := config.NewTable("b")
		settings.Source = "b.csv"
		if _, err := file.Add(settings); err != nil || file.Save() != nil {
			t.Fatalf("%q: %v", before, err)
		}
		text, _ := os.ReadFile(target)
		if now, _ := os.Stat(target); string(text) != after || now.Mode() != old.Mode() || os.SameFile(old, now) {
			t.Errorf("%q became %q, mode %v", before, text, now.Mode())
		}
	}
}

func FuzzNamesSurviveTheConfig(f *testing.F) {
	for _, name := range []string{"a: b", "null", "<<", "\"\\\n", "- x #y", "\u2028\x7f", "*a", "'", "a/{b}", "${X}", "\U0001F600\u00a0"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		settings := config.NewTable("t")
		settings.Source, settings.Columns = "a", map[string]string{strings.ToValidUTF8(name, "?"): "c"}
		parsed, err := config.Parse("loader.yaml", []byte("tables:\n"+Entry(settings)))
		if err != nil || !maps.Equal(parsed.Tables[0].Columns, settings.Columns) {
			t.Fatalf("%v:\n%s", err, Entry(settings))
		}
		for _, d := range append(daysInPath(name, ""), day.Day(0)) {
			if pattern := patternOf(name, d, ""); !strings.Contains(pattern, "*") && source.Expand(pattern, d) != source.Expand(name, d) {
				t.Fatalf("%q became %q", name, pattern)
			}
		}
	})
}
