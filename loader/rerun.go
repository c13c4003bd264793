package loader

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
	"warehouse-loader/internal/table"
)

// isRerun reports whether the last load of the day read the same bytes, in the same
// way, into the same table, and nobody has written to the day since. Then it has the counts.
func (l *load) isRerun(ctx context.Context) (bool, error) {
	last := l.history.Same
	if last == nil || last.Fingerprint == "" || last.Bytes != l.run.Bytes || l.DryRun {
		return false, nil
	}
	if err := l.sumFiles(ctx); err != nil || l.fingerprint() != last.Fingerprint {
		return false, err
	}
	var err error
	if l.stamp, err = l.dayScope().Stamp(ctx, l.session); err != nil || l.stamp.String() != last.Stamp {
		return false, err
	}
	logged, err := runlog.Files(ctx, l.session, last.RunID)
	if err != nil || len(logged) != len(l.files.logged) {
		return false, err
	}
	for i, file := range logged {
		l.files.logged[i].Rows = file.Rows
		l.run.RowsRead += *file.Rows
	}
	l.files.columns = last.Columns
	l.run.Unchanged, l.run.Duplicates = l.stamp.Rows, l.run.RowsRead-l.stamp.Rows
	return true, source.Verify(ctx, l.files.location, l.files.own, l.Ready)
}

// fingerprint hashes all but the stored rows that a load's result depends on. It is empty
// where there is more: other days' rows for an upsert, other tables' for a rejected row, the parts of a type.
func (l *load) fingerprint() string {
	if l.mode == config.Upsert || l.run.Rejected > 0 || slices.ContainsFunc(l.table.Columns, func(c table.Column) bool { return c.Type.Mutable() }) {
		return ""
	}
	settings := l.Table
	settings.Source, settings.Mode = "", ""
	parts := []any{settings, l.Zone.String(), l.table.Relation}
	for i, file := range l.files.own {
		parts = append(parts, l.files.logged[i].Checksum, file.Folders)
	}
	return hashOf(parts...)
}

// hashOf hashes plain values, and the program that makes use of them.
func hashOf(parts ...any) string {
	encoded, err := json.Marshal(append(parts, programIdentity()))
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x", xxh3.Hash128(encoded).Bytes())
}

// programIdentity tells this program from another, which may read the same bytes differently.
var programIdentity = sync.OnceValue(func() string {
	var identity string
	if info, ok := debug.ReadBuildInfo(); ok {
		identity = info.Main.Version
	}
	if path, err := os.Executable(); err == nil {
		if info, err := os.Stat(path); err == nil {
			identity += fmt.Sprint(" ", info.Size())
		}
	}
	return identity
})
