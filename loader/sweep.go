package loader

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/partition"
)

// Sweep marks the runs of dead processes as failed, and drops their stages and the versions that have expired.
func (l *Loader) Sweep(ctx context.Context) error {
	return l.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		if _, err := l.failDead(ctx, conn); err != nil {
			return err
		}
		return dropLeftovers(ctx, conn)
	})
}

// logRunning logs the runs as running. One that was found dead stays failed, and a new one takes its place.
func (x *execution) logRunning(ctx context.Context) error {
	var ids []int64
	for _, m := range x.members {
		if m.foundDead {
			m.run.ID, m.foundDead = 0, false
		}
		if err := runlog.Start(ctx, x.session, &m.run); err != nil {
			return err
		}
		ids = append(ids, m.run.ID)
		x.inHand.Store(x, ids)
	}
	return nil
}

func (l *Loader) failDead(ctx context.Context, conn *pgxpool.Conn) (found bool, err error) {
	if found, err = runlog.AnyDead(ctx, conn); !found {
		return false, err
	}
	var spared []int64
	l.inHand.Range(func(_, ids any) bool {
		spared = append(spared, ids.([]int64)...)
		return true
	})
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		dead, err := runlog.FailDead(ctx, tx, spared)
		found = len(dead) > 0
		for err == nil && l.Announce != nil && len(dead) > 0 {
			// The runs of one group begin at the same instant.
			first := dead[0]
			ofJob := func(run runlog.Run) bool { return run.Day == first.Day && run.StartedAt.Equal(first.StartedAt) }
			err = l.Announce(ctx, tx, slices.DeleteFunc(slices.Clone(dead), func(run runlog.Run) bool { return !ofJob(run) }))
			dead = slices.DeleteFunc(dead, ofJob)
		}
		return err
	})
	return found, err
}

func dropLeftovers(ctx context.Context, q db.Querier) error {
	statements, err := runlog.Leftovers(ctx, q)
	if err != nil {
		return err
	}
	return partition.Drop(ctx, q, statements)
}

// sweep clears up after dead runs before a load, which may need their disk space.
func (x *execution) sweep(ctx context.Context) error {
	found, err := x.failDead(ctx, x.session)
	if err != nil || !found {
		return err
	}
	if err := dropLeftovers(ctx, x.session); !db.Is(err, "") || db.Transient(err) {
		return err
	}
	// What the server will not drop is no reason not to load; tidy reports it.
	return nil
}

// discard drops what a failed attempt has staged. What it cannot, a later sweep will.
func (x *execution) discard(ctx context.Context) {
	for _, l := range x.loads {
		for _, stage := range l.stages {
			if x.connected() {
				_ = partition.Drop(ctx, x.session, stage.Discard())
			}
		}
	}
}

// tidy drops, once the runs have ended, their stages and the versions that they replaced.
func (x *execution) tidy(ctx context.Context) {
	if x.members[0].run.ID == 0 || !x.connected() {
		return
	}
	ctx, cancel := lastWords(ctx)
	defer cancel()
	// The server may only now have noticed that an earlier run's process is gone.
	_, err := x.failDead(ctx, x.session)
	if err = errors.Join(err, dropLeftovers(ctx, x.session)); err != nil {
		x.Log.Warn().Err(err).Msg("old stages and versions are left for the next run to drop")
	}
}
