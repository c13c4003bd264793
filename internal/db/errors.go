package db

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// SQLSTATEs that several packages look for.
const (
	// NoPrivilege is also that of a query which row security would filter.
	NoPrivilege = "42501"
	NoTable     = "42P01"
	NoSchema    = "3F000"
)

// Is reports whether err is the server's, with one of these SQLSTATEs or two-character classes.
func Is(err error, states ...string) bool {
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return false
	}
	for _, state := range states {
		if strings.HasPrefix(server.Code, state) {
			return true
		}
	}
	return false
}

// Disconnected reports whether err says that the server is out of reach, for now.
func Disconnected(err error) bool {
	if errors.Is(err, context.Canceled) {
		return false
	}
	if _, fromServer := errors.AsType[*pgconn.PgError](err); fromServer {
		const connection, shutdown, crash, starting, idleTimeout, tooManyClients = "08", "57P01", "57P02", "57P03", "57P05", "53300"
		return Is(err, connection, shutdown, crash, starting, idleTimeout, tooManyClients) && !Is(err, "08P01")
	}
	_, network := errors.AsType[*net.OpError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return network || connecting || pgconn.SafeToRetry(err) || errors.Is(err, pgconn.ErrConnClosed) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed)
}

// Transient reports whether the same database work may succeed if it is tried again.
func Transient(err error) bool {
	const serialization, deadlock = "40001", "40P01"
	return Is(err, serialization, deadlock) || Disconnected(err)
}

// Pause waits for d, or until ctx ends.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
