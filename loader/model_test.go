package loader_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/loader"
)

// A kind is a column type with few values, several of them spellings of one.
type kind struct {
	sql    string
	values []string
}

var (
	dayKinds = []kind{
		{"date", []string{"2026-09-06"}},
		{"int", []string{"20260906"}},
		{"timestamp", []string{"2026-09-06 00:00:00", "2026-09-06 23:59:59.999999"}},
		{"timestamptz", []string{"2026-09-06 00:00:00+00", "2026-09-06 02:00:00+02", "2026-09-06 12:30:00+00"}},
	}
	keyKinds = []kind{
		{"int", []string{"1", "01", "-2", "3", "400", "-70000", "0"}},
		{"text", []string{"a", "A", "ab", `""`, "é", "a ", "a very long key that shares its start 1", "a very long key that shares its start 2"}},
		{"char(3)", []string{"a", "a  ", "b", "abc"}},
		{"numeric", []string{"1.0", "1.00", "-1", "0", "0.00", "10000", "0.0001", "NaN", "-1.5"}},
		{"float8", []string{"0", "-0", "1.5", "-1.5", "NaN", "Infinity"}},
		{"citext", []string{"Ann", "ANN", "bob", "Émile", "émile", "k", "\u212a"}},
		{"text collate blind", []string{"Ann", "ann", "bob", "BOB", "c"}},
		{"interval", []string{"1 day", "24:00:00", "1 mon", "30 days", "00:00:01"}},
		{"jsonb", []string{"1.0", "1.00", "[1]", "{}", "true"}},
		{"uuid", []string{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "00000000-0000-0000-0000-000000000001"}},
		{"mood", []string{"low", "high", "even"}},
	}
	valueKinds = []kind{
		{"numeric(8,2)", []string{"1.5", "1.50", "1.504", "2", ""}},
		{"numeric", []string{"1.5", "1.50", ""}},
		{"text", []string{"x", `""`, "", `"two` + "\n" + `lines"`}},
		{"bool", []string{"t", "true", "f", ""}},
		{"jsonb", []string{`"{""a"": 1, ""b"": 2}"`, `"{""b"":2,""a"":1}"`, "null", ""}},
		{"int[]", []string{`"{1,2}"`, "{}", "{NULL}", ""}},
		{"int4range", []string{`"[1,3)"`, `"[1,2]"`, "empty"}},
		{"mood", []string{"low", "high", ""}},
		{"small", []string{"1", "2", ""}},
		{"timestamptz(0)", []string{"2026-01-01 10:00:00.2+00", "2026-01-01 11:00:00+01", ""}},
	}
	orderKinds = []kind{
		{"int", []string{"-1", "2", "10", ""}},
		{"numeric", []string{"-2.5", "-2.25", "0", "0.5", "9999", "10000.1", ""}},
		{"mood", []string{"low", "high", "even"}},
		{"timestamptz", []string{"1999-01-01 00:00:00+00", "2026-01-01 00:00:00+00"}},
	}
)

const modelTypes = `create extension citext; create type mood as enum ('low', 'even', 'high');
	create domain small as int check (value < 100);
	create collation blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);`

// scenario is a random table.
type scenario struct {
	random   *rand.Rand
	names    []string
	kinds    []kind
	key      []string
	indexed  bool
	orderBy  string
	strategy string
}

func newScenario(seed uint64) *scenario {
	s := &scenario{random: rand.New(rand.NewPCG(seed, 7)), strategy: "range"}
	add := func(name string, from []kind) string {
		s.names, s.kinds = append(s.names, name), append(s.kinds, from[s.random.IntN(len(from))])
		return name
	}
	if add("d", dayKinds); len(s.kinds[0].values) == 1 && s.random.IntN(3) == 0 {
		s.strategy = "list"
	}
	for i := range s.random.IntN(3) {
		s.key = append(s.key, add(fmt.Sprint("k", i), keyKinds))
	}
	if len(s.key) > 0 {
		s.key, s.indexed = append(s.key, "d"), s.random.IntN(4) > 0
		if s.random.IntN(3) == 0 {
			s.orderBy = add("version", orderKinds)
		}
	}
	for i := range 1 + s.random.IntN(3) {
		add(fmt.Sprint("v", i), valueKinds)
	}
	return s
}

func (s *scenario) columns() string {
	var columns []string
	for i, name := range s.names {
		columns = append(columns, name+" "+s.kinds[i].sql)
	}
	return strings.Join(columns, ", ")
}

func (s *scenario) file() string {
	lines := []string{strings.Join(s.names, ",")}
	for range 1 + s.random.IntN(25) {
		var values []string
		for _, k := range s.kinds {
			values = append(values, k.values[s.random.IntN(len(k.values))])
		}
		lines = append(lines, strings.Join(values, ","))
	}
	return strings.Join(lines, "\n") + "\n"
}

// revise changes a line or two of a file whose rows have no line break.
func (s *scenario) revise(file string) string {
	lines, others := strings.SplitAfter(file, "\n"), strings.SplitAfter(s.file(), "\n")
	if strings.Contains(file+strings.Join(others, ""), "two\n") {
		return file
	}
	at := 1 + s.random.IntN(len(lines)-2)
	return strings.Join(slices.Replace(lines, at, at+s.random.IntN(2), others[1]), "")
}

// model applies a file to the table called want in plain SQL, and returns the counts.
func (s *scenario) model(f *loadertest.Fixture, want, file string, upsert bool) string {
	all, key := strings.Join(s.names, ", "), strings.Join(s.key, ", ")
	f.Exec("drop table if exists raw, new; create table raw (" + s.columns() + ", line serial)")
	if _, err := f.Conn.PgConn().CopyFrom(f.T.Context(), strings.NewReader(file), "copy raw ("+all+") from stdin (format csv, header)"); err != nil {
		f.T.Fatal(err)
	}
	texts := func(table string) string { return "select row(" + all + ")::text collate \"C\" from " + table }
	if len(s.key) == 0 {
		counts := f.Query(fmt.Sprintf(`select (select count(*) from (%[1]s except all %[2]s) x), 0, (select count(*) from (%[1]s intersect all %[2]s) x),
			(select count(*) from (%[2]s except all %[1]s) x), 0`, texts("raw"), texts(want)))
		f.Exec("delete from " + want + "; insert into " + want + " select " + all + " from raw")
		return counts
	}
	order, older := "line desc", "false"
	if s.orderBy != "" {
		order = "version desc nulls last, line desc"
		if upsert {
			older = "coalesce(n.version < o.version, n.version is null and o.version is not null)"
		}
	}
	same := "(n." + strings.Join(s.key, ", n.") + ") = (o." + strings.Join(s.key, ", o.") + ")"
	f.Exec(fmt.Sprintf("create table new as select distinct on (%s) %s from raw order by %[1]s, %[3]s", key, all, order))
	counts := f.Query(fmt.Sprintf(`select
		(select count(*) from new n where not exists (select from %[1]s o where %[2]s)),
		(select count(*) from new n join %[1]s o on %[2]s where n::text collate "C" <> o::text and not %[3]s),
		(select count(*) from new n join %[1]s o on %[2]s where n::text collate "C" = o::text or %[3]s),
		(select count(*) from %[1]s o where %[4]t and not exists (select from new n where %[2]s)),
		(select count(*) from raw) - (select count(*) from new)`, want, same, older, !upsert))
	f.Exec(fmt.Sprintf(`delete from %[1]s o where %[4]t or exists (select from new n where %[2]s and not %[3]s);
		insert into %[1]s select * from new n where not exists (select from %[1]s o where %[2]s)`, want, same, older, !upsert))
	return counts
}

func TestRandomLoadsEqualAPlainSQLModel(t *testing.T) {
	f := loadertest.New(t, modelTypes)
	// So little memory that most sorts spill, and that these few rows get digests and streams.
	f.Loader = loadertest.NewLoader(t, f.URL, 2<<10)
	for seed := range uint64(40) {
		for _, mode := range allModes {
			if s := newScenario(seed); mode != config.Upsert || len(s.key) > 0 {
				t.Run(fmt.Sprint(seed, "-", mode), func(t *testing.T) {
					f.T = t
					s.play(f, fmt.Sprintf("t_%d_%s", seed, mode), mode)
				})
			}
		}
	}
}

func (s *scenario) play(f *loadertest.Fixture, name string, mode config.Mode) {
	table := config.NewTable(name)
	table.Mode, table.OrderBy, table.MinRatio = mode, s.orderBy, 0
	definition, want := s.columns(), name+"_want"
	if s.random.IntN(2) == 0 {
		definition += ", id bigint generated always as identity"
	}
	if s.indexed {
		definition += ", primary key (" + strings.Join(s.key, ", ") + ")"
	} else {
		table.Key = s.key
	}
	f.Exec(fmt.Sprintf("create table %s (%s) partition by %s (d); create table %s (%s)", name, definition, s.strategy, want, s.columns()))
	listing := func(table string) string {
		return "select row(" + strings.Join(s.names, ", ") + ")::text collate \"C\" from " + table + " order by 1"
	}
	whole := "select x::text collate \"C\" from " + name + " x order by 1"
	var files []string
	for step := range 5 {
		file := s.file()
		if step > 0 && s.random.IntN(3) > 0 {
			if file = files[len(files)-1]; s.random.IntN(3) > 0 {
				file = s.revise(file)
			}
		}
		if step > 0 && s.random.IntN(4) == 0 {
			edit := "update %s set v0 = null"
			if s.random.IntN(2) == 0 {
				edit = "delete from %s where v0 is null"
			}
			f.Exec(fmt.Sprintf(edit, name) + ";" + fmt.Sprintf(edit, want))
		}
		files = append(files, file)
		before, job := f.Query(whole), f.Job(table, file)
		job.DryRun = true
		foreseen := f.Run(job)
		f.Expect(whole, before)
		job.DryRun = false
		r := f.Run(job)
		got := fmt.Sprintf("%d|%d|%d|%d|%d", r.Inserted, r.Updated, r.Unchanged, r.Deleted, r.Duplicates)
		if counts := s.model(f, want, file, mode == config.Upsert); got != counts || r.Counts != foreseen.Counts || r.Mode != string(mode) {
			f.T.Fatalf("step %d in %s (%s): counts %s, dry run %v, model %s; the file:\n%s", step, r.Mode, definition, got, foreseen.Counts, counts, file)
		}
		f.Expect(listing(name), f.Query(listing(want)))
		if r.Changes() > 0 && s.random.IntN(2) == 0 {
			after := f.Query(whole)
			for _, state := range slices.Repeat([]string{before, after}, 1+step%2) {
				f.Run(loader.Job{Day: loadertest.Day, Trigger: loader.Rollback, Targets: []loader.Target{{Table: table}}})
				f.Expect(whole, state)
			}
		}
	}
}
