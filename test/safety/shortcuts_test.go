package safety_test

import (
	"fmt"
	"strings"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/loadertest"
)

// scarce is so little memory that a few thousand rows get a digest.
const scarce = 1 << 20

func TestAWriteBetweenTheDigestAndTheRowsIsReplacedWhole(t *testing.T) {
	for _, mode := range []config.Mode{config.Patch, config.Upsert} {
		f := loadertest.New(t, ordersDDL+`
			create function pause() returns event_trigger language plpgsql as
			$$ begin if current_query() like '%loader_keys%' then perform pg_advisory_xact_lock_shared(1); end if; end $$;
			create event trigger pause on ddl_command_start execute function pause()`)
		f.Loader = loadertest.NewLoader(t, f.URL, scarce)
		f.Load(inMode(mode), rows(3000, 1))
		writer := session(f, "select pg_advisory_lock(1)")
		finish := start(f, f.Job(inMode(mode), strings.Replace(rows(3000, 1), "\n7,1\n", "\n7,2\n", 1)))
		awaitWaiting(f, isLoader)
		run(t, writer, "update orders set version = 3 where id in (7, 8)")
		run(t, writer, "select pg_advisory_unlock(1)")
		f.ExpectCounts(finish(), "updated 2, unchanged 2998")
		f.Expect("select id, version from orders where version > 1", "7|2")
		f.Run(loadertest.RollbackJob(inMode(mode)))
		f.Expect("select id, version from orders where version > 1 order by id", "7|3", "8|3")
	}
}

func TestALoadDoesWithoutTheConnectionsOfItsShortcuts(t *testing.T) {
	for mode, limit := range map[config.Mode]int{config.Swap: 2, config.Patch: 1, config.Upsert: 1} {
		role := newRole(t, "etl")
		f := loadertest.New(t, ordersDDL+todayDDL+"create index on orders (version); create index on orders (id);")
		f.Exec("alter role " + db.Ident(role) + " superuser")
		address := urlOf(f, role)
		roomy := loadertest.NewLoader(t, address, scarce)
		f.Loader = roomy
		f.Load(inMode(mode), rows(3000, 1))
		roomy.Pool.Close()
		await(f, "select count(*) from pg_stat_activity where usename = '"+role+"'", "0")

		f.Exec(fmt.Sprintf(`alter table orders owner to %s; alter table orders_20260906 owner to %[1]s; grant create on schema public to %[1]s;
			alter role %[1]s nosuperuser connection limit %d`, db.Ident(role), limit))
		f.Loader = loadertest.NewLoader(t, address, scarce)
		r := f.Load(inMode(mode), strings.Replace(rows(3000, 1), "\n1,1\n", "\n1,2\n", 1))
		f.ExpectCounts(r, "updated 1, unchanged 2999")
		expectMode(f, r, mode, "")
		f.Expect(summary, "3000|1|2")
	}
}
