package pgtest_test

import (
	"testing"

	"warehouse-loader/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestEachDatabaseStartsEmptyAndIsDropped(t *testing.T) {
	conn := pgtest.Connect(t)
	var inner string
	t.Run("inner", func(t *testing.T) {
		other := pgtest.Connect(t)
		inner = other.Config().Database
		if _, err := other.Exec(t.Context(), "create table mine ()"); err != nil {
			t.Fatal(err)
		}
	})
	var leaked, kept bool
	err := conn.QueryRow(t.Context(),
		"select to_regclass('mine') is not null, exists (select from pg_database where datname = $1)", inner).Scan(&leaked, &kept)
	if err != nil || leaked || kept {
		t.Fatalf("table leaked: %v, database kept: %v, error: %v", leaked, kept, err)
	}
}
