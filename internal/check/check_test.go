package check_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"warehouse-loader/internal/check"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/loader"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var yesterday = loadertest.Today - 1

const ordersDDL = "create table orders (d date, id int, qty int, primary key (d, id)) partition by range (d);"

// configure gives the fixture's loader a config.
func configure(f *loadertest.Fixture, text string) {
	settings, err := config.Parse(filepath.Join(f.Dir, "loader.yaml"), []byte("journal: state/journal\n"+text))
	if err != nil {
		f.T.Fatal(err)
	}
	for i := range settings.Tables {
		settings.Tables[i].Zone = loadertest.Midday
	}
	f.Loader.Config = settings
}

func findings(f *loadertest.Fixture) (all string, fixes []string) {
	for _, found := range check.Run(f.T.Context(), f.Loader.Pool, f.Loader.Config) {
		all += fmt.Sprintf("%s %s: %s [%s]\n", found.Level, found.Subject, found.Message, found.Fix)
		if found.Level == check.Problem {
			fixes = append(fixes, found.Fix)
		}
	}
	return all, fixes
}

func TestThePrintedGrantsMakeALoadWork(t *testing.T) {
	const tables = `create schema "Shop"; create table "Shop".kinds (id int primary key); insert into "Shop".kinds values (1), (2);
		create table "Shop".orders (d date, id int, qty int references "Shop".kinds, n serial, primary key (d, id)) partition by range (d);
		revoke temp on database DATABASE from public; alter table "Shop".orders owner to OWNER;`
	const (
		ownDay = `create table "Shop".day partition of "Shop".orders for values from ('YESTERDAY') to ('YESTERDAY'::date + 1);
			alter table "Shop".day owner to OWNER; grant OWNER to ROLE;`
		rest   = `create table "Shop".rest partition of "Shop".orders default;`
		forced = `alter table "Shop".orders enable row level security, force row level security`
	)
	for name, c := range map[string]struct{ ddl, mode, want string }{
		"a patch under row security": {ddl: forced, mode: "patch", want: "mode patch"},
		"row security on the day":    {ddl: ownDay + `alter table "Shop".day enable row level security, force row level security`, mode: "swap", want: "instead of swap, because a swap reads"},
		"another's default":          {ddl: ownDay + rest, mode: "swap", want: "instead of swap, because a swap locks"},
		"another's default, new day": {ddl: rest, mode: "swap", want: "mode swap"},
		"a cascade":                  {ddl: ownDay + `create table lines (d date, id int, foreign key (d, id) references "Shop".orders on delete cascade)`, mode: "patch", want: "mode patch"},
		"swap":                       {mode: "swap", want: "mode swap"},
		"forced row security":        {ddl: ownDay + `grant usage, create on schema "Shop" to OWNER;` + forced, mode: "swap", want: "a swap works under the table's row security"},
		"not the owner":              {ddl: `create table "Shop".day partition of "Shop".orders for values from ('YESTERDAY') to ('YESTERDAY'::date + 1)`, mode: "swap", want: "mode patch instead"},
		"upsert":                     {ddl: `create table "Shop".rest partition of "Shop".orders for values from (minvalue) to (maxvalue)`, mode: "upsert", want: "mode upsert"},
		"another's run log":          {ddl: "MIGRATE", mode: "patch", want: "mode patch"},
	} {
		t.Run(name, func(t *testing.T) {
			f := loadertest.New(t, "")
			role := "check_" + strings.ToLower(rand.Text())
			names := strings.NewReplacer("DATABASE", f.Query("select current_database()"), "OWNER", role+"_o", "ROLE", role, "YESTERDAY", yesterday.String(), "MIGRATE", "")
			f.Exec(names.Replace("create role OWNER; create role ROLE login password 'ROLE';" + tables + c.ddl))
			if c.ddl == "MIGRATE" && f.Loader.Migrate(t.Context()) != nil {
				t.Fatal("cannot migrate")
			}
			address, _ := url.Parse(f.URL)
			address.User = url.UserPassword(role, role)
			f.Loader = loadertest.NewLoader(t, address.String(), 512<<20)
			defer func() {
				f.Loader.Pool.Close()
				f.Exec(names.Replace("drop owned by ROLE, OWNER cascade; drop role ROLE, OWNER"))
			}()
			configure(f, `tables: [{name: '"Shop".orders', source: "{date}.csv", mode: `+c.mode+"}]")
			f.Write(yesterday.String()+".csv", "id,qty\n1,1\n")
			all, fixes := findings(f)
			for round := 0; len(fixes) > 0; round++ {
				if round == 3 {
					t.Fatalf("the fixes did not help:\n%s", all)
				}
				f.Exec(strings.Join(fixes, "\n"))
				all, fixes = findings(f)
			}
			if !strings.Contains(all, c.want) || c.ddl != "MIGRATE" && f.Query("select to_regnamespace('loader')") != "∅" {
				t.Errorf("want %q and no schema:\n%s", c.want, all)
			}
			for _, qty := range []string{"1", "2"} {
				f.Write(yesterday.String()+".csv", "id,qty\n"+qty+","+qty+"\n")
				f.Run(loader.Job{Day: yesterday, Targets: loader.Targets(f.Loader.Config.Tables)[0]})
			}
			f.Expect(`select max(qty) from "Shop".orders`, "2")
		})
	}
}

func TestFindings(t *testing.T) {
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") }))
	defer hook.Close()
	gone := httptest.NewServer(nil)
	gone.Close()
	const orders = `tables: [{name: orders, source: "{date}.csv"`
	for _, c := range []struct {
		ddl, config, file, want string
		problems                int
	}{
		{config: orders + "}]", want: "note orders: the files of " + yesterday.String() + " have not arrived"},
		{config: orders + "}]", file: "id,qty,more\n", want: "a load would warn: left out the column more"},
		{config: orders + "}]", file: "id,amount\n1,2\n", want: "lacks the column qty", problems: 1},
		{config: orders + ", key: [nope]}]", want: "key: public.orders has no column nope", problems: 1},
		{config: orders + ", checks: {c: 'select nope from {new}'}}]", want: `check "c" cannot run`, problems: 1},
		{config: orders + ", ready: _SUCCESS}]", file: "id,qty\n", want: "waits until _SUCCESS"},
		{config: "tables: [{name: nope, source: a.csv}]", want: "loader init FILE --table nope", problems: 1},
		{config: orders + "}]", ddl: "create table lines (d date, id int, foreign key (d, id) references orders)", want: "patch instead of swap, because foreign key"},
		{config: orders + `, group: g}, {name: b, source: "b{date}", mode: upsert, group: g}]`, ddl: "create table b (id int primary key)", want: "b, of the same group"},
		{config: orders + "}]", ddl: "create publication p for all tables with (publish_via_partition_root)", want: "subscribers_ready: true", problems: 2},
		{config: "subscribers_ready: true\n" + orders + "}]", ddl: "create publication p for all tables", want: "publication p would not tell"},
		{config: "listen: 0.0.0.0:8080\nspill_dir: nowhere", want: "needs a token", problems: 2},
		{config: "notify: [{name: h, webhook: '" + hook.URL + "/hush'}]", want: "ok h: can be reached"},
		{config: "notify: [{name: h, webhook: '" + gone.URL + "/hush'}]", want: "connection refused", problems: 1},
		{config: "notify: [{subject: s, nats: 'nats://u:hush@" + gone.Listener.Addr().String() + "'}]", want: "problem nats:s", problems: 1},
	} {
		f := loadertest.New(t, ordersDDL+c.ddl)
		if configure(f, c.config); c.file != "" {
			f.Write(yesterday.String()+".csv", c.file)
		}
		if all, fixes := findings(f); !strings.Contains(all, c.want) || len(fixes) != c.problems || strings.Contains(all, "hush") {
			t.Errorf("%s\nwant %q and %d problems in:\n%s", c.config, c.want, c.problems, all)
		}
	}
}
