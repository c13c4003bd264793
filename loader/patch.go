package loader

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// patch writes the rows that differ, with the run rows, in one transaction. A dry run of any mode stops short of writing.
func (x *execution) patch(ctx context.Context, loads []*load) error {
	tables := tablesOf(loads)
	var ids []int64
	for _, l := range loads {
		ids = append(ids, l.run.ID)
	}
	x.holdWriters = x.holdWriters || partition.Sharded(tables...) && !x.DryRun
	// The stored rows are read beside the input, unless the input says which, or writers would wait for it.
	inputFirst := x.holdWriters || slices.ContainsFunc(loads, (*load).needsInputFirst)
	if inputFirst {
		if err := x.sideBySide(ctx, loads, (*load).readAndMakeRoom); err != nil {
			return err
		}
	}
	tx, err := x.locker.BeginPatch(ctx, x.session.Conn(), tables, x.holdWriters)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(context.WithoutCancel(ctx)) }()

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return each(groupCtx, tx, loads, (*load).readStored) })
	for _, l := range loads {
		if !inputFirst {
			group.Go(func() error { return l.blame(l.read(groupCtx)) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := x.vet(ctx, tx, loads); err != nil {
		return err
	}
	if err := each(ctx, tx, loads, (*load).collect); err != nil {
		return err
	}
	if x.DryRun {
		return x.finishDryRun(ctx, tx)
	}
	if err := x.writeWithDigests(ctx, tx, loads); err != nil {
		return err
	}
	if err := x.record(ctx, tx); err != nil {
		return err
	}
	if !slices.ContainsFunc(loads, func(l *load) bool { return l.run.Changes() > 0 }) {
		tables = nil
	}
	lockMS, err := x.locker.CommitPatch(ctx, tx, tables, func(milliseconds string) string { return runlog.RecordLock(ids, milliseconds) })
	for _, l := range loads {
		l.run.LockMS = &lockMS
	}
	return err
}

func tablesOf(loads []*load) (tables []*table.Table) {
	for _, l := range loads {
		tables = append(tables, l.table)
	}
	return tables
}

func each(ctx context.Context, tx pgx.Tx, loads []*load, step func(*load, context.Context, pgx.Tx) error) error {
	for _, l := range loads {
		if err := step(l, ctx, tx); err != nil {
			return l.blame(err)
		}
	}
	return nil
}

func (l *load) needsInputFirst() bool {
	return l.mode == config.Upsert || l.digests.found != nil || l.partitions != nil && (l.place == nil || l.place.NeedsPartition())
}

// mostNewPartitions keeps a column of wrong dates from filling the catalog.
const mostNewPartitions = 1000

// readAndMakeRoom reads the input and creates the partitions that its rows need. They
// are committed empty beforehand, because attaching one can take locks that a patch must not hold.
func (l *load) readAndMakeRoom(ctx context.Context, conn *pgx.Conn) error {
	if err := l.read(ctx); err != nil || l.partitions == nil {
		return err
	}
	days, _ := l.intake.days()
	places, err := l.partitions.Vacancies(ctx, conn, days, mostNewPartitions+1)
	switch {
	case err != nil || len(places) == 0 || l.run.RowsRead == l.run.Rejected:
		return err
	case len(places) > mostNewPartitions:
		return fault.Refusef("the input would need more than %d new partitions: check the column %s, or create them first", mostNewPartitions, l.partitions.Column.Name)
	case !l.Config.SubscribersReady:
		if err := partition.RefuseIfPublished(places); err != nil {
			return err
		}
	}
	for _, place := range places {
		if l.DryRun {
			break
		}
		if err := l.newStage(place).CreateEmpty(ctx, conn); err != nil {
			return err
		}
		l.stages = nil
	}
	return nil
}

// readStored reads the rows that the input may replace.
func (l *load) readStored(ctx context.Context, tx pgx.Tx) (err error) {
	if err := partition.Unchanged(ctx, tx, &l.table.Relation); err != nil {
		return err
	}
	l.changes = partition.NewPatch(l.table, l.shape, l.space)
	scope := l.dayScope()
	if l.needsInputFirst() {
		l.clock.enter("compare", 0)
	}
	if l.mode == config.Upsert {
		scope = l.keyScope()
		l.changes.Route(scope)
	}
	l.changes.Scope = scope
	if err := l.narrow(ctx, tx); err != nil {
		return err
	}
	switch {
	case l.narrowed != nil:
		err = l.readStale(ctx, tx)
	case l.restored != nil && !l.restored.Whole:
		err = l.readRestored(ctx, tx)
	case l.mode == config.Upsert:
		err = l.readUpserted(ctx, tx)
	default:
		l.stamp, err = l.readScope(ctx, tx, scope)
	}
	if l.changes.Stamp = l.stamp; err != nil {
		return err
	}
	return l.guardRollback(l.stamp)
}

func (l *load) readScope(ctx context.Context, tx pgx.Tx, scope partition.Scope) (partition.Stamp, error) {
	if l.stored == nil {
		return partition.Stamp{}, nil
	}
	return partition.Reading{Shape: l.shape, Scope: scope, Whole: l.wholeRows(), Kept: l.previewed(), Patch: l.changes}.Read(ctx, tx.Conn(), l.stored)
}

// readStale reads the rows that the digest says will be written. They must be as they were when the stamp was taken.
func (l *load) readStale(ctx context.Context, tx pgx.Tx) error {
	if l.narrowed.Stale == 0 {
		return nil
	}
	scope, err := l.changes.Wanted(ctx, tx, l.changes.Scope)
	if err == nil {
		_, err = l.readScope(ctx, tx, scope)
	}
	if err == nil && !l.narrowed.Finds(l.stored) {
		return partition.ErrWritten
	}
	return err
}

// readRestored reads the rows that a version which is not whole has the keys of.
func (l *load) readRestored(ctx context.Context, tx pgx.Tx) (err error) {
	l.stamp, err = l.readScope(ctx, tx, l.changes.Scope.And(l.shape.KeyIn(l.restored.kept.SQL())))
	if inScope := l.stamp.Rows; err == nil && l.mode != config.Upsert {
		l.stamp, err = l.dayScope().Stamp(ctx, tx)
		l.restored.untouched = l.stamp.Rows - inScope
	}
	return err
}

// readUpserted reads the scope or, if that is far larger than the input, the rows with its keys.
func (l *load) readUpserted(ctx context.Context, tx pgx.Tx) (err error) {
	scope := l.changes.Scope
	if l.sawPart, err = l.changes.Dwarfs(ctx, tx, scope, l.run.RowsRead); l.sawPart {
		scope, err = l.changes.Lookup(ctx, tx, scope, l.input)
	}
	if err == nil {
		l.stamp, err = l.readScope(ctx, tx, scope)
	}
	return err
}

// keyDays returns the days of an upsert's rows, and whether its keys can be in no others.
func (l *load) keyDays() (days []day.Day, complete bool) {
	if l.partitions == nil || l.restored != nil || !slices.Contains(l.shape.KeyNames(), l.partitions.Column.Name) {
		return nil, false
	}
	return l.intake.days()
}

// keyScope is where an upsert's keys can be: in the days of its rows if the key holds the day, else anywhere.
func (l *load) keyScope() partition.Scope {
	scope := partition.Scope{From: l.table.SQL(), Where: "true", Sharding: l.table.Sharding}
	if days, complete := l.keyDays(); complete {
		if scope.Where = l.partitions.Covering("t.", days); len(days) == 1 {
			scope = scope.On(l.partitions.Calendar, days[0])
		}
	}
	return scope
}

// collect compares, checks, and sends the server the changes without making them.
func (l *load) collect(ctx context.Context, tx pgx.Tx) error {
	l.clock.enter("compare", 0)
	kept := 0
	if l.previewed() {
		kept = len(l.shape.Kept)
	}
	if l.DryRun {
		l.report = newReport(l.shape)
	}
	err := l.compare(ctx, func(c *rowset.Change) error {
		if l.DryRun {
			l.report.note(c)
			if c.Kind != rowset.Delete {
				return nil
			}
		}
		return l.changes.Note(c, kept)
	})
	if err != nil {
		return err
	}
	if l.restored != nil {
		l.run.RowsRead, l.run.Unchanged = l.run.RowsRead+l.restored.untouched, l.run.Unchanged+l.restored.untouched
	}
	if err := l.needsReplay(ctx, tx); err != nil || l.run.Changes() == 0 {
		return err
	}
	if err := l.runChecks(ctx, tx, l.preview().All()); err != nil {
		return err
	}
	l.clock.enter("write", 0)
	return l.changes.Send(ctx, tx)
}
