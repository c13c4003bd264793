package safety_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/runlog"
	"warehouse-loader/loader"
)

// beforeQuery is a transaction that lets something happen before each Query.
type beforeQuery struct {
	pgx.Tx
	act func()
}

func (b beforeQuery) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	b.act()
	return b.Tx.Query(ctx, sql, args...)
}

func TestASweepSparesARunThatReconnectsMeanwhile(t *testing.T) {
	t.Parallel()
	f := loaded(t, "")
	lost, again := session(f, ""), session(f, "")
	r := runlog.Run{Table: "public.orders", Day: today, Mode: "swap", Trigger: loader.Manual, StartedAt: time.Now()}
	if err := errors.Join(runlog.Start(t.Context(), lost, &r), runlog.Unlock(t.Context(), lost)); err != nil {
		t.Fatal(err)
	}
	var reclaimed runlog.Run
	var wait func()
	err := pgx.BeginFunc(t.Context(), lost, func(tx pgx.Tx) error {
		dead, err := runlog.FailDead(t.Context(), beforeQuery{tx, func() {
			wait = background(t, func() { reclaimed, _ = runlog.Reclaim(t.Context(), again, r.ID) })
			awaitWaiting(f, is(again))
		}}, nil)
		if len(dead) > 0 {
			t.Errorf("the sweep failed %+v", dead)
		}
		return err
	})
	if wait(); err != nil || reclaimed.Status != runlog.Running {
		t.Errorf("the run is %q: %v", reclaimed.Status, err)
	}
}
