package schedule

import (
	"context"
	"errors"
	"slices"
	"time"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
)

// verdict is how a day stands. Of a group's, the greatest counts.
type verdict int

const (
	// known files have been dealt with.
	known verdict = iota
	// backingOff files are known, and wait for a retry.
	backingOff
	// due files are new, or may be until they have been read.
	due
	// arriving files have not rested yet, or lack their marker.
	arriving
	absent
	// unreadable is a source that cannot be listed or read.
	unreadable
)

// look is one table's day, as the database has it and as its source is now.
type look struct {
	*owed
	record
	now      time.Time
	location string
	files    []source.File
	// content is empty until the files have been read, or recognised by their listing.
	content string
	// undated says that the files' times do not tell how long they have rested.
	undated bool

	verdict verdict
	// until is when the verdict may change by the clock alone.
	until time.Time
	// trouble is why the source is unreadable.
	trouble error
}

// judge gives the verdict. Unless thorough it reads no file, and takes those that it would have to read for due.
// Its error is the database's.
func (l *look) judge(ctx context.Context, q db.Querier, thorough bool) error {
	if !l.list(ctx) {
		return nil
	}
	if slices.Contains(l.Listings, listingOf(l.files)) {
		l.content = l.Content
	} else if !l.arrived(ctx) || !l.read(ctx, thorough) {
		return nil
	}
	changed, err := l.changed(ctx, q)
	switch {
	case err != nil || l.verdict != known:
		return err
	case changed:
		return l.awaitRest(ctx, q)
	}
	if err := l.acknowledge(ctx, q); err != nil {
		return err
	}
	reconfigured := l.Settings != settingsOf(l.Table)
	switch {
	case l.Outcome == taken:
	case reconfigured, l.Outcome == failed && !l.now.Before(l.RetryAt):
		l.verdict = due
	case l.Outcome == failed:
		l.verdict, l.until = backingOff, l.RetryAt
	}
	return nil
}

// stumble makes a verdict of the source's error, and reports whether there was none.
func (l *look) stumble(err error) bool {
	switch {
	case errors.Is(err, source.ErrNoFiles):
		l.verdict = absent
	case errors.Is(err, source.ErrChanged):
		l.verdict = arriving
	case err != nil:
		l.verdict, l.trouble = unreadable, err
	}
	return err == nil
}

func (l *look) list(ctx context.Context) bool {
	location := source.Expand(l.Source, l.Day)
	var err error
	l.location = runlog.Storable(source.Absolute(location))
	if outage := l.outage.Load(); outage != nil {
		return l.stumble(*outage)
	}
	if l.files, err = source.List(ctx, location, l.Ready); source.Transient(err) && !errors.Is(err, source.ErrChanged) {
		l.outage.Store(&err)
	}
	return l.stumble(err)
}

// marked reports whether the marker is there, and whether it is as new as the files: an older one vouches for none of them.
func (l *look) marked(ctx context.Context) (there, fresh bool) {
	if l.Ready == "" {
		return true, false
	}
	marker, err := source.Marker(ctx, source.Expand(l.Source, l.Day), l.Ready)
	if l.stumble(err) && marker == nil {
		l.verdict = arriving
	}
	// A store gives whole seconds for one object, and finer times in a listing.
	written := newest(l.files)
	if marker != nil && marker.Written.Nanosecond() == 0 {
		written = written.Truncate(time.Second)
	}
	return marker != nil, marker != nil && !marker.Written.Before(written)
}

// arrived reports whether the files are complete, as far as their times and the marker tell.
func (l *look) arrived(ctx context.Context) bool {
	there, fresh := l.marked(ctx)
	if !there {
		return false
	}
	written := newest(l.files)
	if rested := written.Add(l.Settle); !fresh && !written.After(l.now) && rested.After(l.now) {
		l.verdict, l.until = arriving, rested
		return false
	}
	// Times say nothing of a file that was deleted or moved here in a folder, nor do those of a clock that is ahead.
	l.undated = !written.After(l.Written) || written.After(l.now) && !fresh
	return true
}

var errUnread = errors.New("the files could not be read, and wait for a retry")

// awaitsRetry reports whether it is too early to go back to a source that could not be listed or read.
func (l *look) awaitsRetry() bool {
	return l.now.Before(l.RetryAt) && !newest(l.files).After(l.Unreadable)
}

func (l *look) read(ctx context.Context, thorough bool) bool {
	if l.awaitsRetry() {
		return l.stumble(errUnread)
	}
	if thorough {
		var err error
		l.content, err = contentOf(ctx, l.files)
		return l.stumble(err)
	}
	if l.verdict = due; l.Resting != "" && l.undated && l.now.Before(l.RestingSince.Add(l.Settle)) {
		l.verdict, l.until = arriving, l.RestingSince.Add(l.Settle)
	}
	return false
}

// changed reports whether the files are others than those which were last dealt with, by the scheduler or by a person.
func (l *look) changed(ctx context.Context, q db.Querier) (bool, error) {
	same, undisturbed := l.content == l.Content, l.Basis == l.SeenAfter
	switch {
	case undisturbed && (same || l.Location == l.location):
		return !same, nil
	case l.Basis == "":
		return true, nil
	case l.followsSource():
		loaded, err := l.readBy(ctx, q, l.InputRun)
		return !loaded, err
	case same || !newest(l.files).After(l.ActedAt):
		// A person has overruled the source, and nobody saw what it held then. So only the times can tell.
		return false, nil
	}
	loaded, err := l.readBy(ctx, q, l.InputRun)
	return !loaded, err
}

// followsSource reports whether the day was last loaded from the table's source.
func (l *look) followsSource() bool {
	return l.FromPattern && (l.Scheduled || l.InputSource == l.location)
}

// afterRollback returns the files' outcome once the day is rolled back. Only
// the input that was undone is tried again when the config changes.
func (l *look) afterRollback(ctx context.Context, q db.Querier) (string, error) {
	var undone int64
	err := q.QueryRow(ctx, "select coalesce(max(run_id), 0) from loader.runs where table_name = $1 and day = $2 and status = 'loaded'",
		l.Label, l.Day).Scan(&undone)
	if err != nil {
		return "", err
	}
	if same, err := l.readBy(ctx, q, undone); !same {
		return taken, err
	}
	return rolledBack, nil
}

// readBy reports whether the files are those that a run has read.
func (l *look) readBy(ctx context.Context, q db.Querier, run int64) (bool, error) {
	logged, err := runlog.Files(ctx, q, run)
	if err != nil || len(logged) != len(l.files) {
		return false, err
	}
	for i, file := range l.files {
		sum, err := file.Checksum(ctx)
		if !l.stumble(err) || logged[i].Checksum == nil || sum != *logged[i].Checksum ||
			len(file.Folders) > 0 && l.followsSource() && logged[i].Address != runlog.Storable(file.Address) {
			return false, nil
		}
	}
	return true, nil
}

// awaitRest holds back new files whose times do not show the change, until they have been seen to rest.
func (l *look) awaitRest(ctx context.Context, q db.Querier) error {
	if l.verdict = due; !l.undated || l.Settle == 0 {
		return nil
	}
	if l.Resting != l.content {
		was := l.sighting
		l.Resting, l.RestingSince = l.content, l.now
		if err := l.save(ctx, q, l.Label, l.Day, &was); err != nil {
			return err
		}
	}
	if rested := l.RestingSince.Add(l.Settle); rested.After(l.now) {
		l.verdict, l.until = arriving, rested
	}
	return nil
}

// acknowledge notes that the files are no news, so that the next look need not read them.
func (l *look) acknowledge(ctx context.Context, q db.Querier) error {
	was, listing := l.sighting, listingOf(l.files)
	if was.SeenAfter == l.Basis && was.Content == l.content && slices.Contains(was.Listings, listing) {
		return nil
	}
	if was.SeenAfter != l.Basis || was.Content != l.content {
		if l.sighting = l.sight(taken); l.RolledBack {
			var err error
			if l.Outcome, err = l.afterRollback(ctx, q); err != nil {
				return err
			}
		}
	}
	l.Listings, l.Resting, l.RestingSince = l.listings(was), "", time.Time{}
	if l.Unreadable = (time.Time{}); l.Outcome != failed {
		l.Failures, l.RetryAt = 0, time.Time{}
	}
	return l.save(ctx, q, l.Label, l.Day, &was)
}

// sight returns the sighting of the files as they are.
func (l *look) sight(outcome string) sighting {
	return sighting{
		Location: l.location, SeenAfter: l.Basis, Listings: l.listings(l.sighting), Content: l.content,
		Written: newest(l.files), Settings: settingsOf(l.Table), Outcome: outcome, RunID: l.RunID,
	}
}

// listings keeps several, because each replica may see the same files under other inodes.
func (l *look) listings(was sighting) []string {
	const most = 16
	listings := []string{listingOf(l.files)}
	for _, listing := range was.Listings {
		if was.Content == l.content && listing != listings[0] && len(listings) < most {
			listings = append(listings, listing)
		}
	}
	return listings
}
