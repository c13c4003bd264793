// Package pgtest gives tests fresh databases on a real PostgreSQL.
package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/localpg"
)

var testSettings = []string{
	"wal_level=logical", "fsync=off", "full_page_writes=off", "max_connections=200", "timezone=UTC",
}

var shared *localpg.Server

var serverURL = sync.OnceValues(func() (address string, err error) {
	if named := os.Getenv("LOADER_TEST_DATABASE_URL"); named != "" {
		return named, nil
	}
	if shared, err = localpg.Start(context.Background(), testSettings...); err != nil {
		return "", err
	}
	return shared.URL, nil
})

// Main is the body of a TestMain. It runs the tests, stops the package's server
// if one of them needed it, and exits.
func Main(m *testing.M) { os.Exit(Run(m)) }

// Run is Main without the exit, for a TestMain that has more to clean up.
func Run(m *testing.M) int {
	status := m.Run()
	if shared != nil {
		if err := shared.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return status
}

// NewDatabase returns the URL of an empty database that is dropped after the test.
func NewDatabase(t testing.TB) string {
	t.Helper()
	server, err := serverURL()
	if err != nil {
		t.Fatal(err)
	}
	address, err := url.Parse(server)
	if err != nil || address.Scheme == "" {
		t.Fatal("LOADER_TEST_DATABASE_URL must be a postgres:// URL")
	}
	name := "test_" + strings.ToLower(rand.Text())
	if err := execute(server, "create database "+name+" template template0"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := execute(server, "drop database if exists "+name+" with (force)"); err != nil {
			t.Error(err)
		}
	})
	address.Path = "/" + name
	return address.String()
}

func execute(address, statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// Connect returns a connection to an empty database.
func Connect(t testing.TB) *pgx.Conn {
	t.Helper()
	return Open(t, NewDatabase(t))
}

// Open returns a connection that is closed after the test.
func Open(t testing.TB, address string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(context.Background(), address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) }) // The test may have cut it.
	return conn
}

// NewServer starts a server for this test alone. Settings are "name=value", and
// override those of the shared server.
func NewServer(t testing.TB, settings ...string) *localpg.Server {
	t.Helper()
	server, err := localpg.Start(t.Context(), slices.Concat(testSettings, settings)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Error(err)
		}
	})
	return server
}

// Missing ends a test that lacks an optional program: a skip, but a failure
// under CI=true, where everything is installed.
func Missing(t testing.TB, program string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed", program)
	}
	t.Skipf("%s is not installed", program)
}
