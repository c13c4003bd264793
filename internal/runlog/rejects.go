package runlog

import (
	"context"
	"iter"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/fault"
)

// MaxValue is how many bytes of a rejected value are stored.
const MaxValue = 1000

// StoreRejects adds a run's rejects to loader.rejects.
func StoreRejects(ctx context.Context, tx pgx.Tx, id int64, rejects iter.Seq2[fault.Reject, error]) error {
	next, stop := iter.Pull2(rejects)
	defer stop()
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"loader", "rejects"}, []string{"run_id", "file", "line", "column", "value", "cause"},
		pgx.CopyFromFunc(func() ([]any, error) {
			r, err, more := next()
			if !more || err != nil {
				return nil, err
			}
			value := Storable(r.Value[:min(len(r.Value), MaxValue)])
			return []any{id, orNull(Storable(r.File)), orNull(r.Line), orNull(Storable(r.Column)), orNull(value), Storable(r.Cause)}, nil
		}))
	return err
}

func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
