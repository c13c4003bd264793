package loader_test

import (
	"testing"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/loadertest"
)

func TestMain(m *testing.M) { loadertest.Main(m) }

const orders = `create table t (d date not null, id int not null, label text, primary key (d, id)) partition by range (d);`

func settings(mode config.Mode) config.Table {
	s := config.NewTable("t")
	s.Mode = mode
	return s
}

var (
	dayModes = []config.Mode{config.Swap, config.Patch}
	allModes = []config.Mode{config.Swap, config.Patch, config.Upsert}
)

// inModes runs a test once for each mode, on a database of its own.
func inModes(t *testing.T, modes []config.Mode, ddl string, test func(f *loadertest.Fixture, s config.Table)) {
	t.Helper()
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) { test(loadertest.New(t, ddl), settings(mode)) })
	}
}
