package db

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"warehouse-loader/internal/fault"
)

// ErrSharedSession refuses a pooler that hands one server session to several clients.
var ErrSharedSession = fault.Usagef("the database is reached through a pooler in transaction or statement mode, such as PgBouncer, " +
	"which cannot keep the session locks that a load needs: connect to PostgreSQL directly, or through a pool in session mode")

// poolerCheck probes for one connection at a time, since a crowd can hide a pooler's
// habits, and no more once it has passed, since each probe takes a second connection.
type poolerCheck struct {
	mutex  sync.Mutex
	passed bool
}

func (p *poolerCheck) check(ctx context.Context, conn *pgx.Conn, pid uint32) (err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !p.passed {
		err = refuseSharedSession(ctx, conn, pid)
		p.passed = err == nil
	}
	return err
}

// refuseSharedSession runs before anything is set, so that nothing leaks to a pooler's other clients.
func refuseSharedSession(ctx context.Context, conn *pgx.Conn, own uint32) error {
	rival, err := pgconn.ConnectConfig(ctx, &conn.Config().Config)
	if err != nil {
		return err
	}
	defer func() { _ = rival.Close(ctx) }()
	// A shared pool soon gives the rival this session, or this client another.
	for range 3 {
		probe, cancel := context.WithTimeout(ctx, 5*time.Second)
		taken, err := backend(probe, rival, "begin;")
		crowded := probe.Err() != nil && ctx.Err() == nil
		cancel()
		if crowded {
			return errors.New("the database is reached through a pooler that has no second connection to spare, and a load needs several: raise its pool size")
		}
		if Is(err, "08P01") || taken == own {
			return ErrSharedSession
		}
		if err != nil {
			return err
		}
		again, err := backend(ctx, conn.PgConn(), "")
		if err != nil {
			return err
		}
		if again != own {
			return ErrSharedSession
		}
		if err := rival.Exec(ctx, "rollback").Close(); err != nil {
			return err
		}
	}
	return nil
}

func backend(ctx context.Context, conn *pgconn.PgConn, before string) (uint32, error) {
	results, err := conn.Exec(ctx, before+"set local statement_timeout = 0; select pg_backend_pid()").ReadAll()
	if err != nil {
		return 0, err
	}
	pid, err := strconv.ParseUint(string(results[len(results)-1].Rows[0][0]), 10, 32)
	return uint32(pid), err
}
