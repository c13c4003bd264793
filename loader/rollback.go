package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// A rollback is a load whose rows come from the day's kept version. So it is
// counted, frozen, locked and kept like any other, and a second one undoes it.

// restoration is the version that a rollback brings back.
type restoration struct {
	runlog.Version
	// kept is nil for a version without rows.
	kept *partition.Kept
	// untouched is how many rows of the day a version that is not whole says nothing of.
	untouched int64
}

// ErrNoVersion says that there is nothing to roll back to.
var ErrNoVersion = errors.New("no previous version is kept: no load has changed the day, or keep is 0 or has passed")

// keepVersion notes that the run has kept so many rows, and leaves the day with that stamp.
func (l *load) keepVersion(whole bool, rows int64, stamp partition.Stamp) {
	if l.Keep == 0 {
		return
	}
	l.version = &runlog.Version{
		RunID: l.run.ID, Mode: string(l.mode), Whole: whole, Rows: rows, Key: l.shape.KeyNames(), Stamp: stamp.String(), Previous: l.history.Same,
	}
}

// chooseLastChanged leaves out the tables of a group that its latest load did not change.
func (x *execution) chooseLastChanged(ctx context.Context) error {
	var labels []string
	for _, m := range x.members {
		labels = append(labels, m.Label)
	}
	changed, err := runlog.LastChanged(ctx, x.session, labels, x.Day)
	if err == nil && len(changed) > 0 {
		x.members = slices.DeleteFunc(x.members, func(m *member) bool { return !slices.Contains(changed, m.Label) })
	}
	return err
}

// findVersion reads the version, and returns the mode in which to bring it back.
func (l *load) findVersion(ctx context.Context) (config.Mode, error) {
	version, err := runlog.ReadVersion(ctx, l.session, l.Label, l.Day)
	if errors.Is(err, pgx.ErrNoRows) {
		return "", ErrNoVersion
	}
	l.restored = &restoration{Version: version}
	if err == nil && version.Rows > 0 {
		l.restored.kept, err = partition.OpenKept(ctx, l.session, version.RunID, version.Rows)
	}
	return config.Mode(version.Mode), err
}

func (l *load) planRestoration() (err error) {
	// Every kept column is brought back as it was, and a column added since is left alone.
	p := planner{site: l.site, day: l.Day, settings: config.Table{Zone: l.Zone, Key: l.restored.Key}}
	supplied := table.Names(p.candidates())
	if kept := l.restored.kept; kept != nil {
		p.settings.Optional = slices.DeleteFunc(slices.Clone(supplied), func(name string) bool { return table.Position(kept.Columns, name) >= 0 })
		supplied = table.Names(kept.Columns)
		gone := slices.DeleteFunc(slices.Clone(supplied), func(name string) bool { return l.table.Column(name) != nil })
		if len(gone) > 0 && len(p.settings.Optional) > 0 && !l.Force {
			return fault.Refusef("since the load the table has lost %s and gained %s; if that was no renaming, use --force",
				columnsPhrase(gone), columnsPhrase(p.settings.Optional))
		}
	}
	if l.plan, err = p.plan(supplied, nil); err != nil {
		return fmt.Errorf("the kept version no longer fits the table: %w", err)
	}
	l.layout.KeepDuplicates = true
	return nil
}

func (l *load) readVersion(ctx context.Context) error {
	if l.restored.kept == nil {
		return nil
	}
	const batchRows = 1024
	batch := &pgcopy.Batch{}
	err := l.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return l.restored.kept.Read(ctx, conn.Conn(), l.shape.Supplied, func(row []byte) error {
			l.run.RowsRead++
			batch.Data = append(batch.Data, row...)
			if batch.EndRow(l.run.RowsRead); len(batch.Lines) < batchRows {
				return nil
			}
			defer batch.Reset()
			return l.intake.Rows(0, 0, batch)
		})
	})
	if err != nil {
		return err
	}
	return l.intake.Rows(0, 0, batch)
}

// guardRollback refuses to discard what others have written since the load.
func (l *load) guardRollback(now partition.Stamp) error {
	if l.restored == nil || l.Force || now.String() == l.restored.Stamp {
		return nil
	}
	return fault.Refusef("rows have been written since run %d, and a rollback could discard those writes: to go on all the same, use --force", l.restored.RunID)
}
