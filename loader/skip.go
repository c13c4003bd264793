package loader

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
)

// Skip records that a day has no data on purpose, so that the watermark can pass it. It returns the table's full name.
func (l *Loader) Skip(ctx context.Context, settings config.Table, d day.Day) (string, error) {
	id, err := table.Find(ctx, l.Pool, settings.Name)
	if err != nil {
		return "", err
	}
	if err := l.Migrate(ctx); err != nil {
		return "", err
	}
	return id.Label, l.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		defer func() { _ = runlog.Unlock(context.WithoutCancel(ctx), conn) }()
		if err := runlog.LockDay(ctx, conn, id.Label, d, false); err != nil {
			return err
		}
		settled, err := runlog.Settled(ctx, conn, id.Label, d, d)
		if settled[d] == "loaded" {
			return fault.Usagef("%s of %s is loaded, so there is nothing to skip", d, id.Label)
		}
		if err != nil || settled[d] != "" {
			return err
		}
		batch := &pgx.Batch{}
		runlog.Register(batch, id.Label, settings)
		runlog.Mark(batch, id.Label, d, "skipped")
		// A batch is one transaction.
		return conn.SendBatch(ctx, batch).Close()
	})
}
