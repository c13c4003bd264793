package loader

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"slices"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// load is one table's part in one attempt.
type load struct {
	*execution
	*member
	site
	plan
	history  runlog.History
	warnings []string
	// refusals are the guards that a dry run has passed over.
	refusals []error

	// The rows come from files or, in a rollback, from a version.
	files    *fileSet
	restored *restoration

	keys    *rowset.Keys
	input   *rowset.Input
	intake  *intake
	rejects *rejects
	stored  *rowset.Stored
	stream  *stream
	digests digests
	// narrowed, if set, is what a digest has left for a patch to compare.
	narrowed *rowset.Narrowed
	tally    rowset.Tally
	// sawPart says that stamp covers only those stored rows that have the input's keys.
	sawPart bool
	// stamp is that of the day: as compared, and in the end as the load leaves it.
	stamp partition.Stamp

	stages  []*partition.Stage
	changes *partition.Patch
	// version is what a rollback of this load will need.
	version *runlog.Version
}

func (l *load) close() {
	if l.closeRows(); l.keys != nil {
		l.keys.Close()
	}
	if l.rejects != nil {
		l.rejects.close()
	}
	if l.changes != nil {
		l.changes.Close()
	}
}

func (l *load) closeRows() {
	if l.input != nil {
		l.input.Close()
	}
	if l.narrowed != nil {
		l.narrowed.Input.Close()
	}
	if l.stored != nil {
		l.stored.Close()
	}
}

// freeRows follows the last walk. Other jobs can have the memory while the server works, and the exit need not wait for it.
func (l *load) freeRows() {
	const worthCollecting = 32 << 20
	if l.closeRows(); l.run.Bytes >= worthCollecting {
		debug.FreeOSMemory()
	}
}

func (l *load) warn(format string, args ...any) {
	l.warnings = append(l.warnings, fmt.Sprintf(format, args...))
}

func (l *load) note(step string) {
	l.Log.Debug().Str("table", l.Label).Stringer("day", l.Day).Msg(step)
}

// blame says which table of a group an error is about.
func (l *load) blame(err error) error {
	if err == nil || len(l.members) == 1 {
		return err
	}
	return blamedError{member: l.member, error: err}
}

type blamedError struct {
	member *member
	error
}

func (b blamedError) Error() string { return b.member.Label + ": " + b.error.Error() }

func (b blamedError) Unwrap() error { return b.error }

// survey reads the table, finds the day in it and chooses the mode.
func (l *load) survey(ctx context.Context) (err error) {
	l.clock.enter("prepare", 0)
	l.run.Counts, l.run.Bytes = runlog.Counts{}, 0
	settings := l.Table
	if l.Trigger == Rollback {
		if settings.Mode, err = l.findVersion(ctx); err != nil {
			return err
		}
	}
	err = l.locker.Steady(ctx, l.session.Conn(), l.Label, l.OID, func() (err error) {
		l.site, err = surveySite(ctx, l.session, l.Label, settings, l.Day)
		return err
	})
	if err != nil {
		return err
	}
	if OutOfReach(l.Table, l.Day, time.Now()) {
		l.warn("the day is older than retain (%dd), so retention will drop it", l.RetainDays)
	}
	if l.history, err = runlog.ReadHistory(ctx, l.session, l.Label, l.Day); l.DryRun && db.Is(err, db.NoTable) {
		return nil
	}
	return err
}

// stale reports whether the table or the day's place in it is no longer as surveyed.
func (l *load) stale(ctx context.Context) bool {
	now, err := surveySite(ctx, l.session, l.Label, l.Table, l.Day)
	if err != nil {
		return errors.Is(err, table.ErrNotFound)
	}
	if !reflect.DeepEqual(now.table.Relation, l.table.Relation) {
		return true
	}
	return l.place != nil && now.place != nil && l.mode == config.Swap &&
		(!slices.Equal(now.place.Holders, l.place.Holders) || !reflect.DeepEqual(now.place.Old, l.place.Old))
}

// prepare finds the input and plans its rows. It reports whether there is anything left to do.
func (l *load) prepare(ctx context.Context) (needed bool, err error) {
	if l.Trigger == Rollback {
		err = l.planRestoration()
	} else {
		if err := l.findFiles(ctx); err != nil {
			return false, err
		}
		if same, err := l.isRerun(ctx); same || err != nil {
			return false, err
		}
		err = l.planFiles(ctx)
	}
	if err != nil {
		return false, err
	}
	occupied := l.mode == config.Upsert || l.place == nil || !l.place.NeedsPartition()
	// Partitions are often made ahead of time.
	if occupied && (len(l.shape.Key) == 0 || l.mode == config.Swap && l.history.Same == nil) {
		if occupied, err = l.dayScope().Any(ctx, l.session); err != nil {
			return false, err
		}
	}
	l.layout.InFileOrder = !occupied && len(l.shape.Key) == 0
	if l.keys, err = rowset.NewKeys(ctx, l.Pool, l.layout); err != nil {
		return false, err
	}
	if !occupied {
		return true, nil
	}
	l.stored = rowset.NewStored(l.space, l.keys)
	return true, l.findDigest(ctx)
}

// large reports whether the input is worth a digest or a stream. Both also save memory.
func (l *load) large() bool {
	size := l.run.Bytes
	if l.restored != nil && l.restored.Whole {
		const usualRow = 100
		size = l.restored.Rows * usualRow
	}
	return size > min(4<<20, l.Config.Memory/128)
}

// previewed reports whether the rows that the load would leave are looked at before any is written.
func (l *load) previewed() bool {
	if l.DryRun {
		pointedAt := slices.ContainsFunc(l.referrers(), func(key table.Referrer) bool { return !l.fromOutside(key) })
		return pointedAt || len(l.checks()) > 0 || l.layout.Defaults != nil || l.restored != nil || l.preview().Constrained(l.shape, l.byKeyAlone())
	}
	return l.trace || l.mode != config.Swap && len(l.checks()) > 0
}

// wholeRows reports whether values of the stored rows are needed, beyond their hashes, whatever the input holds.
func (l *load) wholeRows() bool { return l.DryRun || l.previewed() || l.layout.Defaults != nil }

func (l *load) diff() rowset.Diff {
	diff := rowset.Diff{Input: l.input, Stored: l.stored, Upsert: l.mode == config.Upsert && l.restored == nil}
	if l.narrowed != nil {
		diff.Input = l.narrowed.Input
	}
	return diff
}

func (l *load) outcome(walk rowset.Walk) partition.Outcome {
	return partition.Outcome{
		Shape: l.shape, Walk: walk, WithKept: l.stored != nil, ByContent: l.input.ByContent(), Space: l.space,
		Progress: func(rows int64) { l.clock.advance(0, rows) },
	}
}

// lastLook comes just before the commit: the files must be as they were, and sequences move past their ids.
func (l *load) lastLook(ctx context.Context, q db.Querier) error {
	if l.files != nil {
		if err := source.Verify(ctx, l.files.location, l.files.own, l.Ready); err != nil {
			return err
		}
	}
	if l.run.Inserted+l.run.Updated == 0 {
		return nil
	}
	for field, id := range l.intake.greatestIDs() {
		if err := partition.AdvanceSequence(ctx, q, l.shape.Supplied[field], id); err != nil {
			return err
		}
	}
	return nil
}
