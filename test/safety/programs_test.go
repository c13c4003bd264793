package safety_test

import (
	"bytes"
	"crypto/rand"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
)

// onServer returns a fixture on a server of its own.
func onServer(t *testing.T, ddl string, settings ...string) *fixture {
	t.Helper()
	return loadertest.On(t, pgtest.NewServer(t, settings...).URL, ddl)
}

// program returns the first of these paths or names that can be run.
func program(t testing.TB, candidates ...string) string {
	t.Helper()
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	pgtest.Missing(t, filepath.Base(candidates[0]))
	return ""
}

// client returns one of PostgreSQL's programs, of the server's version, aimed at the fixture's database.
func client(f *fixture, name string, args ...string) *exec.Cmd {
	path := program(f.T, filepath.Join(os.Getenv("LOADER_PG_BIN"), name), name)
	return exec.CommandContext(f.T.Context(), path, append(args, "--dbname", f.URL)...)
}

// output runs a program, and returns what it printed. It may be called from any goroutine.
func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var said bytes.Buffer
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		t.Errorf("%s: %v: %s", filepath.Base(cmd.Path), err, said.String())
	}
	return string(out)
}

// psql runs a script, which must have no error.
func psql(f *fixture, script string) {
	f.T.Helper()
	cmd := client(f, "psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1")
	cmd.Stdin = strings.NewReader(script)
	output(f.T, cmd)
}

func expectWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from: %s", word, text)
		}
	}
}

// databaseOn returns an empty database on a test's own server, which takes it along when it stops.
func databaseOn(t *testing.T, server string) string {
	name := "test_" + strings.ToLower(rand.Text())
	run(t, pgtest.Open(t, server), "create database "+name)
	return changed(t, server, func(u *url.URL) { u.Path = "/" + name })
}
