package loader_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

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

// steps is what a loader has logged since the last expect.
type steps struct {
	f   *loadertest.Fixture
	log bytes.Buffer
}

const (
	byDigest = "compared with the digest"
	streamed = "streaming"
	again    = "beginning again"
)

// watchSteps gives the fixture a loader for which 8 KB are a large input.
func watchSteps(f *loadertest.Fixture) *steps {
	s := &steps{f: f}
	f.Loader = loadertest.NewLoader(f.T, f.URL, 1<<20)
	f.Loader.Log = zerolog.New(zerolog.SyncWriter(&s.log))
	return s
}

func (s *steps) expect(want ...string) {
	s.f.T.Helper()
	for _, step := range []string{byDigest, streamed, again} {
		if taken := strings.Contains(s.log.String(), step); taken != slices.Contains(want, step) {
			s.f.T.Errorf("%q: %t, in\n%s", step, taken, &s.log)
		}
	}
	s.log.Reset()
}

// lines returns a file with a line for each number below count, or none where line gives none.
func lines(header string, count int, line func(n int) string) string {
	file := []string{header}
	for n := range count {
		if text := line(n); text != "" {
			file = append(file, text)
		}
	}
	return strings.Join(file, "\n") + "\n"
}
