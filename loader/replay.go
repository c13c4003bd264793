package loader

import (
	"context"
	"errors"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
)

// An upsert of an earlier day must not put old values on top of newer ones. Where
// order_by does not settle a write, the later days' files are read after the
// day's own, in the same commit, and their rows win for the keys that it has.

// needsReplay asks for another attempt, with the later days, if there are any and they could matter.
func (l *load) needsReplay(ctx context.Context, q db.Querier) error {
	if !l.diff().Upsert || l.replay || l.tally.Contested == 0 || l.DryRun && l.history == (runlog.History{}) && !l.hasRunLog(ctx) {
		return nil
	}
	later, err := runlog.LaterInputs(ctx, q, l.Label, l.Day)
	if err != nil || len(later) == 0 {
		return err
	}
	l.replay = true
	return errAgain
}

func (l *load) hasRunLog(ctx context.Context) bool {
	pending, err := runlog.Pending(ctx, l.Pool)
	return err == nil && pending == ""
}

func (l *load) findLaterFiles(ctx context.Context) error {
	later, err := runlog.LaterInputs(ctx, l.session, l.Label, l.Day)
	if err != nil {
		return err
	}
	for _, input := range later {
		files, err := l.filesOf(ctx, input)
		if errors.Is(err, source.ErrNoFiles) {
			return fault.Refusef("the later day %s has to be replayed after this one, so that old values do not end on top, but its files are gone or changed: "+
				"load that day again from files that stay, or set order_by", input.Day)
		}
		if err != nil {
			return err
		}
		for _, file := range files {
			file.Folders = append(l.dayFolders(input.Day), file.Folders...)
			l.files.later = append(l.files.later, file)
		}
	}
	if len(later) > 0 {
		l.warn("replayed the later days, %s to %s, whose rows win over this day's", later[0].Day, later[len(later)-1].Day)
	}
	return nil
}

// dayFolders give a later day's rows that day, not this one, where their files and folders name none.
func (l *load) dayFolders(d day.Day) []source.Folder {
	var folders []source.Folder
	for _, column := range l.table.Stored() {
		if calendar := l.planner().calendarOf(column); calendar != nil {
			folders = append(folders, source.Folder{Name: column.Name, Value: calendar.Text(calendar.Start(d))})
		}
	}
	return folders
}

// filesOf returns a day's files: those that its source has now, or else exactly those that were loaded.
func (l *load) filesOf(ctx context.Context, input runlog.Input) ([]source.File, error) {
	if input.FromPattern && source.HasDate(l.Source) {
		return source.List(ctx, source.Expand(l.Source, input.Day), l.Ready)
	}
	logged, err := runlog.Files(ctx, l.session, input.RunID)
	if err != nil {
		return nil, err
	}
	if len(logged) == 0 || logged[0].Address == "-" || input.Source == "" {
		return nil, source.ErrNoFiles
	}
	files, err := source.List(ctx, input.Source, l.Ready)
	if err == nil && len(files) != len(logged) {
		err = source.ErrNoFiles
	}
	for i := 0; err == nil && i < len(files); i++ {
		var sum string
		if sum, err = files[i].Checksum(ctx); err == nil && sum != *logged[i].Checksum {
			err = source.ErrNoFiles
		}
	}
	return files, err
}
