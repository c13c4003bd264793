package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/source"
	"warehouse-loader/partition"
)

// lessons are what failed attempts have taught. The first attempt is the fast one, and assumes the best.
type lessons struct {
	// reached says that the database has answered; opened, that the session holds the locks.
	reached, opened bool
	// patchBecause is why a swap has given way to a patch.
	patchBecause string
	// holdWriters keeps other writers out while a patch compares and writes.
	holdWriters bool
	// noShortcuts has the load neither stream its rows nor consult a digest.
	noShortcuts bool
	// trace looks for rows that break a constraint before any is written.
	trace    bool
	setbacks int
}

// errAgain asks for another attempt, after a step has noted its own lesson.
var errAgain = errors.New("the load has to begin again")

const uniqueViolation = "23505"

// maxSetbacks gives a server about half a minute to come back.
const maxSetbacks = 9

// persist makes attempts, and sees to it that none waits for a lock beyond the patience.
func (x *execution) persist(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var watch sync.WaitGroup
	watch.Go(func() { stop(x.locker.Watch(ctx, x.Pool, x.pid.Load)) })
	defer watch.Wait()
	defer stop(nil)
	for {
		err := x.attempt(ctx)
		if err == nil {
			return nil
		}
		if errors.Is(context.Cause(ctx), partition.ErrBlocked) {
			return context.Cause(ctx)
		}
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted: %w", context.Cause(ctx))
		}
		x.discard(ctx)
		if x.redefined(ctx, err) {
			err = partition.ErrRedefined
		}
		if x.learn(err) {
			x.Log.Debug().Err(withoutValues(err)).Stringer("day", x.Day).Msg("beginning again")
			continue
		}
		if x.setbacks++; !x.passing(err) || x.setbacks > maxSetbacks {
			return explain(withoutValues(err))
		}
		pause := min(50*time.Millisecond<<x.setbacks, 8*time.Second)
		x.Log.Warn().Err(withoutValues(err)).Stringer("day", x.Day).Msgf("trying again in %s", pause)
		if db.Disconnected(err) {
			x.Pool.Reset()
		}
		_ = db.Pause(ctx, pause)
	}
}

// learn reports whether the error teaches something that another attempt can do better.
func (x *execution) learn(err error) bool {
	swapping := slices.ContainsFunc(x.loads, func(l *load) bool { return l.mode == config.Swap })
	switch {
	case errors.Is(err, errAgain):
	case (errors.Is(err, errStreamSpoiled) || errors.Is(err, rowset.ErrDigestBroken)) && !x.noShortcuts:
		x.noShortcuts = true
	case errors.Is(err, partition.ErrWritten) && swapping:
		x.patchBecause = "another session wrote to the day during the load"
	case errors.Is(err, partition.ErrCrowded) && swapping:
		x.patchBecause = err.Error()
	case db.Is(err, db.NoPrivilege) && swapping && x.patchBecause == "":
		x.patchBecause = "the role lacks a privilege that a swap needs: " + err.Error()
	case rowsRefused(err) && !x.trace:
		x.trace = true
	case (errors.Is(err, partition.ErrWritten) || db.Is(err, uniqueViolation)) && !swapping && !x.holdWriters:
		x.holdWriters = true
	default:
		return false
	}
	return true
}

// passing reports whether the same attempt may succeed later. A database that was never reached fails at once.
func (x *execution) passing(err error) bool {
	if fault.IsRefusal(err) || fault.IsUsage(err) {
		return false
	}
	// A caller's listing stays as it is, however often it is tried.
	if slices.ContainsFunc(x.Targets, func(t Target) bool {
		return t.Listing != nil && (t.Listing.Err != nil || errors.Is(err, source.ErrChanged))
	}) {
		return false
	}
	return x.reached && db.Transient(err) || source.Transient(err) ||
		partition.LostWorker(err) || errors.Is(err, partition.ErrReaders) ||
		errors.Is(err, source.ErrChanged) || errors.Is(err, partition.ErrRedefined) || errors.Is(err, partition.ErrWritten)
}

// redefined reports whether a server's error may be due to DDL during the attempt.
func (x *execution) redefined(ctx context.Context, err error) bool {
	if !db.Is(err, "") || db.Transient(err) || !x.connected() {
		return false
	}
	return slices.ContainsFunc(x.loads, func(l *load) bool { return l.table != nil && l.stale(ctx) })
}

// explain adds the way out to the server's error, where that gives none.
func explain(err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Routine == "check_enable_rls" {
		return fmt.Errorf("%w: a load must see every row, so its role needs BYPASSRLS, or to own a table that does not force row security", err)
	}
	return err
}

// rowsRefused reports whether the server has turned down the data: by a type, a constraint or a trigger.
func rowsRefused(err error) bool {
	const data, constraint, raised, tooLarge = "22", "23", "P0", "54000"
	// A trigger can raise any SQLSTATE it likes.
	server, ok := errors.AsType[*pgconn.PgError](err)
	return db.Is(err, data, constraint, raised, tooLarge) || partition.RefusedByWorker(err) ||
		ok && server.Routine == "exec_stmt_raise" && !db.Transient(err)
}

// withoutValues turns the server's word on the data, which can quote it, into a refusal that keeps it apart.
func withoutValues(err error) error {
	server, _ := errors.AsType[*pgconn.PgError](err)
	if !rowsRefused(err) {
		return err
	}
	cause := "the server refused the rows, with SQLSTATE " + server.Code
	if server.ConstraintName != "" {
		cause += ", because of constraint " + server.ConstraintName
	}
	said := server.Message
	if server.Detail != "" {
		said += ": " + server.Detail
	}
	return &fault.Refusal{Cause: cause, Rejects: []fault.Reject{{Column: server.ColumnName, Value: said, Cause: "this is the server's message"}}}
}
