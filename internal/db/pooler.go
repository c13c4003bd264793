package db

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"warehouse-loader/internal/fault"
)

// ErrSharedSession refuses a pooler that hands one server session to several clients.
var ErrSharedSession = fault.Usagef("the database is reached through a pooler in transaction or statement mode, such as PgBouncer, " +
	"which cannot keep the session locks that a load needs: connect to PostgreSQL directly, or through a pool in session mode")

// refuseSharedSession runs before anything is set, so that nothing leaks to a pooler's other clients.
func refuseSharedSession(ctx context.Context, conn *pgx.Conn) error {
	own, err := backend(ctx, conn.PgConn(), "")
	// A pooler makes up the process id that it announces.
	if err != nil || own == strconv.FormatUint(uint64(conn.PgConn().PID()), 10) {
		return err
	}
	rival, err := pgconn.ConnectConfig(ctx, &conn.Config().Config)
	if err != nil {
		return err
	}
	defer func() { _ = rival.Close(ctx) }()
	// A shared pool soon gives the rival this session, or this client another.
	for range 3 {
		probe, cancel := context.WithTimeout(ctx, 5*time.Second)
		taken, err := backend(probe, rival, "begin;")
		cancel()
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

func backend(ctx context.Context, conn *pgconn.PgConn, before string) (string, error) {
	results, err := conn.Exec(ctx, before+"select pg_backend_pid()").ReadAll()
	if err != nil {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}
