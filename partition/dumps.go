package partition

import (
	"time"

	"warehouse-loader/internal/db"
)

// dumpSettles is how long after its latest lock a pg_dump is taken to have them all.
const dumpSettles = 2 * time.Second

// block returns statements as one, so that one timeout covers them all. It steps back from
// a pg_dump that is not among the settled: between its snapshot and its locks, a dump would
// fail on a table that is renamed or dropped, or pair old DDL with new. Nor does it queue
// for a relation that a dump holds, which would make a parallel dump's workers give up.
func block(settled []int32, wanted []uint32, statements ...string) string {
	spareDumps := `perform pg_stat_clear_snapshot();
		if exists (select from pg_stat_activity where application_name = 'pg_dump' and datname = current_database()
			and (pid <> all (` + array(settled) + `) or pid in (select pid from pg_locks where relation = any (` + array(wanted) + `)))) then
			raise lock_not_available;
		end if;`
	return "do " + db.Literal("begin "+spareDumps+script(statements)+spareDumps+" end") + ";"
}

// dropping returns a transaction that drops a table, or steps back as block does.
func dropping(settled []int32, wanted []uint32, statement string) string {
	return brief + leeway + block(settled, wanted, statement, holdBackDumps)
}

// holdBackDumps ends a block that renames or drops tables. A dump that started after the block's
// last look would take its snapshot before the commit, and its locks after it. But pg_dump reads
// pg_settings before that snapshot, and any role may lock the view. Loaders take turns at it, and wait
// for nobody else. It is not locked where a standby would have to replay that, or could stall the commit.
const holdBackDumps = `if current_setting('synchronous_standby_names') = ''
	and not exists (select from pg_stat_get_wal_senders() w, pg_stat_get_activity(w.pid) a where a.datid is null) then
	begin
		perform pg_advisory_xact_lock(1819238758, 0);
		lock table pg_catalog.pg_settings in access exclusive mode nowait;
	exception when lock_not_available or insufficient_privilege then null;
	end;
end if`
