package loadertest

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/pgtest"
)

// Levels are the isolation levels.
var Levels = []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable}

// KeepReading runs read again and again at each isolation level, each time in a new
// read-only transaction, until stop is called. An error from read fails the test.
func (f *Fixture) KeepReading(read func(ctx context.Context, tx pgx.Tx) error) (stop func()) {
	var readers sync.WaitGroup
	var stopped atomic.Bool
	ctx := context.WithoutCancel(f.T.Context())
	for _, level := range Levels {
		conn := pgtest.Open(f.T, f.URL)
		readers.Go(func() {
			reads := 0
			for ; reads == 0 || !stopped.Load(); reads++ {
				options := pgx.TxOptions{IsoLevel: level, AccessMode: pgx.ReadOnly}
				if err := pgx.BeginTxFunc(ctx, conn, options, func(tx pgx.Tx) error { return read(ctx, tx) }); err != nil {
					f.T.Errorf("read %d at %s: %v", reads+1, level, err)
					return
				}
			}
			f.T.Logf("%d reads at %s", reads, level)
		})
	}
	stop = func() {
		stopped.Store(true)
		readers.Wait()
	}
	f.T.Cleanup(stop)
	return stop
}
