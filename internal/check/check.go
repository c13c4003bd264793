// Package check finds what would keep a load from working, and how to mend it.
// It changes nothing, and sends no notification.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/human"
	"warehouse-loader/internal/outbox"
	"warehouse-loader/internal/web"
)

// The levels of a finding.
const (
	OK      = "ok"
	Note    = "note"
	Problem = "problem"
)

// Finding is one thing that was looked at.
type Finding struct {
	Level string `json:"level"`
	// Subject is "config", "database", a table or a destination.
	Subject string `json:"subject"`
	Message string `json:"message"`
	// Fix is SQL if it ends in a semicolon. It is empty where the message has the way out.
	Fix string `json:"fix,omitempty"`
}

// patience is how long one table or destination may take to answer.
const patience = 30 * time.Second

// report gathers the findings on one subject.
type report struct {
	subject  string
	findings []Finding
}

func (r *report) add(level, fix, format string, args ...any) {
	r.findings = append(r.findings, Finding{Level: level, Subject: r.subject, Message: fmt.Sprintf(format, args...), Fix: fix})
}

func (r *report) fail(err error) {
	if err != nil {
		r.add(Problem, "", "%s", fault.Detail(err))
	}
}

func (r *report) hasProblem() bool {
	return slices.ContainsFunc(r.findings, func(f Finding) bool { return f.Level == Problem })
}

// Run looks at the config, the database, each table with its source, and each destination.
func Run(ctx context.Context, pool *pgxpool.Pool, settings *config.Config) []Finding {
	own, server := &report{subject: "config"}, &report{subject: "database"}
	checkConfig(own, settings)
	session := checkDatabase(ctx, server, pool, settings)
	reports := []*report{own, server}
	var group errgroup.Group
	group.SetLimit(8)
	start := func(subject string, look func(context.Context, *report)) {
		r := &report{subject: subject}
		reports = append(reports, r)
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			look(ctx, r)
			return nil
		})
	}
	for _, t := range settings.Tables {
		start(t.Name, func(ctx context.Context, r *report) { checkTable(ctx, r, session, t) })
	}
	for _, d := range settings.Notify {
		start(d.Name, func(ctx context.Context, r *report) {
			if err := outbox.Probe(ctx, d); err != nil {
				r.add(Problem, "", "%v", err)
				return
			}
			r.add(OK, "", "can be reached; nothing was sent")
		})
	}
	_ = group.Wait()
	var findings []Finding
	for _, r := range reports {
		findings = append(findings, r.findings...)
	}
	return findings
}

func checkConfig(r *report, settings *config.Config) {
	if settings.Path == "" {
		r.add(Note, "loader init FILE --table T --partition-by C", "there is no loader.yaml here, so only the database is checked")
	} else {
		r.add(OK, "", "%s has %s and %s", settings.Path, human.Plural(len(settings.Tables), "table"), human.Plural(len(settings.Notify), "destination"))
	}
	r.fail(web.CheckListen(settings))
	spill := cmp.Or(settings.SpillDir, os.TempDir())
	if err := unix.Access(spill, unix.W_OK|unix.X_OK); err != nil {
		r.add(Problem, "create the folder for this user, or name another in spill_dir:", "large days spill to %s: %v", spill, err)
	}
	if err := creatable(settings.Journal); err != nil {
		r.add(Problem, "name a file that this user may write in journal:", "failures go to %s while the database is down: %v", settings.Journal, err)
	}
}

// creatable reports why a file, and the folders above it, could not be written.
func creatable(path string) error {
	err := unix.Access(path, unix.W_OK)
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		return creatable(parent)
	}
	return err
}
