package loadertest

import (
	"path/filepath"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/schedule"
)

// Scheduler writes Dir/loader.yaml, and returns a scheduler for it with connections of its own, as a new process would have.
func (f *Fixture) Scheduler(yaml string) *schedule.Scheduler {
	f.T.Helper()
	settings, err := config.Load(f.Write("loader.yaml", yaml))
	if err != nil {
		f.T.Fatal(err)
	}
	settings.Journal = filepath.Join(f.Dir, "journal.jsonl")
	l := NewLoader(f.T, f.URL, settings.Memory)
	l.Config = settings
	s := schedule.New(l)
	f.T.Cleanup(s.Outbox.Close)
	return s
}

// Eventually fails the test unless something happens within a minute.
func (f *Fixture) Eventually(what string, happened func() bool) {
	f.T.Helper()
	for limit := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			f.T.Fatalf("not within a minute: %s", what)
		}
	}
}
