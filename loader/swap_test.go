package loader_test

import (
	"fmt"
	"strings"
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
)

// manyRows are enough for a stage to get more connections.
func manyRows(label func(id int) string) string {
	var file strings.Builder
	file.WriteString("id,label\n")
	for id := range 60_000 {
		fmt.Fprintf(&file, "%d,%s\n", id*7%60_000, label(id))
	}
	return file.String()
}

func TestALargeStageGetsEveryIndex(t *testing.T) {
	const indexes = `create index on t (label); create index on t (lower(label), id); create index on t using hash (id);
		create index on t using gin (string_to_array(label, '-'));`
	// Under a limit on temporary files, the sorts must stay in the memory that the server gives them.
	for _, limit := range []string{"-1", "0"} {
		f, s := loadertest.New(t, orders+indexes), settings(config.Swap)
		f.Exec("alter database " + f.Query("select current_database()") + " set temp_file_limit = " + limit)
		f.Exec("alter database " + f.Query("select current_database()") + " set maintenance_work_mem = '256MB'")
		label := func(id int) string { return fmt.Sprintf("%0300d-%d", id%977, id%3) }
		f.ExpectCounts(f.Load(s, manyRows(label)), "inserted 60000")
		f.Expect("select count(*) from pg_index where indrelid = 't_20260906'::regclass and indisvalid", "5")
		f.Expect("set enable_seqscan = off; select count(*) from t where label = '"+label(5)+"'", "21")
	}
}

func TestAStageThatWasBegunEarlyIsPublishedOnlyIfTheDayChanges(t *testing.T) {
	f, s := loadertest.New(t, orders), settings(config.Swap)
	file := manyRows(func(int) string { return "a" })
	f.Load(s, file)
	partition := f.Query("select 't_20260906'::regclass::oid")
	f.ExpectCounts(f.Load(s, file+"0,a\n"), "unchanged 60000, duplicates 1")
	f.Expect("select 't_20260906'::regclass::oid", partition)
	f.Expect("select relname from pg_class where relname like 'stage%'")

	f.ExpectCounts(f.Load(s, file+"0,a\n60000,late\n"), "inserted 1, unchanged 60000, duplicates 1")
	f.ExpectCounts(f.Load(s, file+"60000,last\n"), "updated 1, unchanged 60000")
	f.Expect("select count(*), max(label) from t", "60001|last")
}
