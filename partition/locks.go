package partition

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
)

// deadlockMS spares a query of pg_settings, which takes a millisecond.
const deadlockMS = "(extract(epoch from current_setting('deadlock_timeout')::interval) * 1000)::int"

// brief bounds the next statements, locks and all. Whoever queues behind one waits
// no longer than this, and it ends before a deadlock could make them the victim.
const brief = "select set_config('statement_timeout', least(350, " + deadlockMS + " / 2 + 1)::text, true);"

// patient outlasts deadlock_timeout, after which autovacuum gives way. It is for locks that block nobody.
const patient = "select set_config('statement_timeout', (" + deadlockMS + " + 2000)::text, true);"

const unhurried = "set local statement_timeout = 0;"

// ErrBlocked says that the locks were not to be had within the patience.
var ErrBlocked = errors.New("gave up waiting for a lock")

// Locker repeats work that steps back when a lock is not free.
type Locker struct {
	Patience time.Duration
	// Waiting, if set, is told who is in the way, now and then.
	Waiting func(blockers string)
}

func array[T int32 | uint32](numbers []T) string {
	return "'{" + strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ",") + "}'"
}

const deadlock, timeout = "40P01", "57014"

func steppedBack(ctx context.Context, err error) bool {
	const notAvailable = "55P03"
	return ctx.Err() == nil && db.Is(err, notAvailable, timeout, deadlock)
}

// retry runs attempt, which must leave no transaction open when it fails, until it gets its locks.
func (l Locker) retry(ctx context.Context, conn *pgx.Conn, relations []uint32, attempt func(settledDumps []int32) error) error {
	began := time.Now()
	firstSeen := map[holder]time.Time{}
	var settled []int32
	for {
		if err := attempt(settled); !steppedBack(ctx, err) {
			return err
		}
		// Each attempt holds up other sessions, so there is none while the same transactions are in the way.
		failed := time.Now()
		for waiting := true; waiting; {
			present, err := holders(ctx, conn, relations)
			if err != nil {
				return err
			}
			pause := 20*time.Millisecond + rand.N(100*time.Millisecond)
			waiting, settled = false, nil
			for _, h := range present {
				if firstSeen[h].IsZero() {
					firstSeen[h] = time.Now()
				}
				if h.Dumped > 0 && time.Since(firstSeen[h]) > dumpSettles {
					settled = append(settled, h.PID)
				}
				waiting = waiting || firstSeen[h].Sub(failed) < 20*time.Millisecond && time.Since(failed) < 3*time.Second
			}
			slices.SortStableFunc(present, func(a, b holder) int { return firstSeen[a].Compare(firstSeen[b]) })
			if time.Since(began) > l.Patience {
				return l.giveUp(present)
			}
			if l.Waiting != nil && len(present) > 0 && time.Since(began) > time.Second {
				l.Waiting(describe(present))
			}
			if err := db.Pause(ctx, pause); err != nil {
				return err
			}
		}
	}
}

// exec runs statements in a transaction of their own, under the brief timeout.
func (l Locker) exec(ctx context.Context, conn *pgx.Conn, relations []uint32, statements string) error {
	return l.retry(ctx, conn, relations, func([]int32) error {
		_, err := conn.Exec(ctx, brief+statements)
		return err
	})
}

// Steady runs read on conn while no swap can replace a partition of the table, which would
// give it half of each. It waits out the exclusive locks that stall even reading a definition.
func (l Locker) Steady(ctx context.Context, conn *pgx.Conn, name string, oid uint32, read func() error) error {
	return l.retry(ctx, conn, []uint32{oid}, func([]int32) error {
		return inTransaction(ctx, conn, "set local lock_timeout = 350; lock table only "+name+" in access share mode", read)
	})
}

// inTransaction keeps the connection, and so the session's locks, if opening fails; pgx's BeginQuery closes it.
func inTransaction(ctx context.Context, conn *pgx.Conn, opening string, work func() error) error {
	_, err := conn.Exec(ctx, "begin;"+opening)
	if err == nil {
		err = work()
	}
	if err == nil {
		_, err = conn.Exec(ctx, "commit")
	}
	if err != nil {
		_, _ = conn.Exec(context.WithoutCancel(ctx), "rollback")
	}
	return err
}

// Drop runs the statements that drop leftovers. One whose locks are not free
// is left for next time, and one that fails does not keep the others from running.
func Drop(ctx context.Context, q db.Querier, statements []string) (failures error) {
	for _, statement := range statements {
		_, err := q.Exec(ctx, dropping(nil, nil, statement))
		if ctx.Err() == nil && db.Is(err, timeout) {
			// The server may only have been slow.
			_, err = q.Exec(ctx, dropping(nil, nil, statement))
		}
		switch {
		case err == nil || steppedBack(ctx, err):
		case ctx.Err() != nil || db.Disconnected(err):
			return err
		default:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", statement, err))
		}
	}
	return failures
}
