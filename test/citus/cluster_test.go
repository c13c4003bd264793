// Package citus_test runs against the cluster that LOADER_TEST_CITUS_URL names, and crashes its workers.
package citus_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/loader"
)

func TestMain(m *testing.M) { loadertest.Main(m) }

// cluster is a fixture on a database that every node has.
type cluster struct {
	*loadertest.Fixture
	workers []string
}

func newCluster(t *testing.T, ddl ...string) cluster {
	t.Helper()
	named := os.Getenv("LOADER_TEST_CITUS_URL")
	if named == "" {
		t.Skip("LOADER_TEST_CITUS_URL names no cluster")
	}
	coordinator, err := url.Parse(named)
	if err != nil {
		t.Fatal("LOADER_TEST_CITUS_URL must be a postgres:// URL")
	}
	admin := session(t, named)
	name := "test_" + strings.ToLower(rand.Text())
	var addresses []string
	for _, host := range append([]string{coordinator.Host}, strings.Fields(admin.Query("select nodename || ':' || nodeport from pg_dist_node where groupid > 0"))...) {
		node := *coordinator
		node.Host = host
		server := node.String()
		eventually(t, server, "create database "+name)
		t.Cleanup(func() { eventually(t, server, "drop database "+name+" with (force)") })
		node.Path = "/" + name
		eventually(t, node.String(), "create extension citus")
		addresses = append(addresses, node.String())
	}
	c := cluster{Fixture: loadertest.On(t, addresses[0], "set citus.shard_count = 4"), workers: addresses[1:]}
	for join := range strings.Lines(admin.Query(`select format('select %s(%L, %s)',
		case groupid when 0 then 'citus_set_coordinator_host' else 'citus_add_node' end, nodename, nodeport) from pg_dist_node order by groupid`)) {
		c.Exec(join)
	}
	// A database with a prepared transaction cannot be dropped.
	t.Cleanup(func() { eventually(t, c.URL, "select recover_prepared_transactions()") })
	c.each(ddl...)
	return c
}

// each runs statements one by one, as Citus needs for DDL.
func (c cluster) each(scripts ...string) {
	c.T.Helper()
	for _, script := range scripts {
		for statement := range strings.SplitSeq(script, ";\n") {
			c.Exec(statement)
		}
	}
}

func session(t testing.TB, address string) *loadertest.Fixture {
	return &loadertest.Fixture{T: t, Conn: pgtest.Open(t, address)}
}

// eventually runs a statement on a node that may be recovering from a crash.
func eventually(t testing.TB, address, statement string) {
	t.Helper()
	ctx := context.Background()
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		conn, err := pgx.Connect(ctx, address)
		if err == nil {
			_, err = conn.Exec(ctx, statement)
			_ = conn.Close(ctx)
		}
		if err == nil {
			return
		}
		if !db.Disconnected(err) || time.Since(began) > time.Minute {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

func await(f *loadertest.Fixture, condition string) {
	f.T.Helper()
	for began := time.Now(); f.Query("select "+condition) != "t"; time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			f.T.Fatalf("never came true: %s", condition)
		}
	}
}

// crash kills a session of its own on the first worker, for which the
// server ends every other session and recovers. It returns when the worker is back.
func (c cluster) crash() {
	c.T.Helper()
	witness, victim := session(c.T, c.workers[0]), session(c.T, c.workers[0])
	kill := fmt.Sprintf("copy (select) to program 'kill -9 %s'", victim.Query("select pg_backend_pid()"))
	_, _ = victim.Conn.Exec(c.T.Context(), kill)
	if _, err := witness.Conn.Exec(c.T.Context(), "select pg_sleep(30)"); err == nil {
		c.T.Fatal("the worker did not crash")
	}
	eventually(c.T, c.workers[0], "select")
}

// start runs a job in the background. The function that it returns waits for the job, which must succeed.
func (c cluster) start(job loader.Job) (finish func() loader.Result) {
	var results []loader.Result
	done := make(chan error, 1)
	go func() {
		var err error
		results, err = c.Loader.Run(c.T.Context(), job)
		done <- err
	}()
	return func() loader.Result {
		c.T.Helper()
		if err := <-done; err != nil {
			c.T.Fatalf("the job failed: %s", fault.Detail(err))
		}
		return results[0]
	}
}
