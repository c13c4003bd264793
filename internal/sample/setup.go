package sample

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/table"
	"warehouse-loader/loader"
)

// Setup is one `loader init`: a sample on its way to a table and a config.
type Setup struct {
	Sample *Sample
	Request
	Config *ConfigFile
	Loader *loader.Loader
	// Apply creates the table. Without it, the database need not be within reach.
	Apply bool
	// DefaultZone says that nobody chose Zone, so that a listed table keeps its own.
	DefaultZone bool
}

// Outcome is what a Setup has done.
type Outcome struct {
	*Proposal
	// Created says that the DDL has been run, and Written that the config has changed.
	Created, Written bool
	// Updated are the keys that have changed in an entry which was there already.
	Updated []string
}

// Run changes neither the config nor the database unless the sample can load.
func (s Setup) Run(ctx context.Context) (done Outcome, err error) {
	s.Folder = filepath.Dir(s.Config.Path)
	existing, reachErr := s.findTable(ctx)
	if reachErr != nil && (s.Apply || !db.Disconnected(reachErr)) {
		return done, reachErr
	}
	at := s.listed(existing)
	if at >= 0 {
		if s.DefaultZone {
			s.Zone = s.Config.Tables[at].Zone
		}
		if err := s.Sample.adopt(ctx, s.Config.Tables[at].CSV); err != nil {
			return done, err
		}
	}
	if existing != nil {
		done.Proposal, err = s.Sample.ExistingTable(ctx, s.Request, existing)
	} else {
		done.Proposal, err = s.Sample.NewTable(ctx, s.Request)
	}
	if err != nil {
		return done, err
	}
	if reachErr != nil {
		done.note("the database is out of reach, so the table is taken to be new")
	}
	if err := s.addSchema(ctx, done.Proposal, reachErr == nil); err != nil {
		return done, err
	}
	settings, err := s.configure(&done, at)
	if err == nil && done.Written && done.DDL == "" {
		err = s.try(ctx, done, settings)
	}
	if err != nil {
		return done, err
	}
	if done.Created = s.Apply && done.DDL != ""; done.Created {
		return done, s.create(ctx, done, settings)
	}
	if done.Written {
		err = s.Config.Save()
	}
	return done, err
}

func (s Setup) findTable(ctx context.Context) (*table.Table, error) {
	const patience = 3 * time.Second
	finding := ctx
	if !s.Apply {
		var cancel context.CancelFunc
		finding, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	id, err := table.Find(finding, s.Loader.Pool, s.Table)
	if errors.Is(err, table.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return table.Read(ctx, s.Loader.Pool, id.Label)
}

// addSchema puts a schema that is not known to exist before the table.
func (s Setup) addSchema(ctx context.Context, p *Proposal, reachable bool) error {
	name, err := splitName(p.Settings.Name)
	if err != nil || p.DDL == "" || len(name) == 1 {
		return err
	}
	exists := name[0] == "public"
	if reachable {
		err = s.Loader.Pool.QueryRow(ctx, "select exists (select from pg_namespace where nspname = $1)", name[0]).Scan(&exists)
	}
	if !exists {
		p.DDL = "CREATE SCHEMA IF NOT EXISTS " + quote(name[0]) + ";\n" + p.DDL
	}
	return err
}

// listed returns the table's index in the config, or -1.
func (s Setup) listed(existing *table.Table) int {
	names := []string{s.Table}
	if existing != nil {
		names = append(names, existing.Label)
	} else if parts, err := splitName(s.Table); err == nil {
		names = append(names, quoteAll(parts, "."))
	}
	return slices.IndexFunc(s.Config.Tables, func(t config.Table) bool {
		return slices.ContainsFunc(names, func(name string) bool { return config.SameName(t.Name, name) })
	})
}

// configure adds the table to the config, or updates its entry at an index, and returns it as a load will read it.
func (s Setup) configure(done *Outcome, at int) (config.Table, error) {
	if at < 0 {
		if done.Written = true; !done.Dated() {
			done.note("the path does not spell the sample's day, %s; a schedule or a range needs {date} in the source", done.Day)
		}
		return s.Config.Add(done.Settings)
	}
	wanted := s.amended(s.Config.Tables[at], done.Proposal)
	keys, ok := s.Config.update(at, wanted)
	if !ok {
		return wanted, done.unfit(fault.Usagef("%s lists it with other settings, in a layout that init cannot change", s.Config.path))
	}
	if done.DDL != "" && wanted.Mode == config.Upsert && done.Settings.Mode != config.Upsert {
		done.note("the config keeps mode: upsert, which the sample does not need")
	}
	done.Updated, done.Written = keys, keys != nil
	return s.Config.Tables[at], nil
}

// amended returns a listed table with what the request names, and what a new table needs.
func (s Setup) amended(t config.Table, p *Proposal) config.Table {
	t.Zone, t.CSV = p.Settings.Zone, p.Settings.CSV
	if len(p.key) > 0 && (len(t.Key) > 0 || len(p.Settings.Key) > 0 && !p.indexed) {
		t.Key = p.key
	}
	if t.Source == s.Sample.Location && p.Dated() {
		t.Source = p.Settings.Source
	}
	if p.DDL == "" {
		t.DayColumn = cmp.Or(p.Settings.DayColumn, t.DayColumn)
		return t
	}
	if p.Settings.Mode == config.Upsert {
		t.Mode = config.Upsert
	}
	if len(p.Settings.Columns) > 0 {
		columns := maps.Clone(p.Settings.Columns)
		maps.Copy(columns, t.Columns)
		t.Columns = columns
	}
	return t
}

// try makes a dry run of the sample on a table that exists.
func (s Setup) try(ctx context.Context, done Outcome, settings config.Table) error {
	// A small sample of a day that is loaded in full says nothing against the config.
	settings.MinRatio = 0
	target := loader.Target{Table: settings}
	if done.Updated != nil {
		// The source of a listed table need not hold the sample.
		target.Location = s.Sample.Location
	}
	_, err := s.Loader.Run(ctx, loader.Job{Day: done.Day, Targets: []loader.Target{target}, Trigger: loader.Manual, DryRun: true})
	return done.unfit(err)
}

// unfit adds the proposed entry to an error that a config can mend.
func (p *Proposal) unfit(err error) error {
	if !fault.IsRefusal(err) && !fault.IsUsage(err) {
		return err
	}
	return fmt.Errorf("the sample would not load into %s: %w\nNothing was written. To go on by hand, start from:\n\ntables:\n%s",
		p.Settings.Name, err, strings.TrimSpace(Entry(p.Settings)))
}

// create commits the table only once the config fits it and is written.
func (s Setup) create(ctx context.Context, done Outcome, settings config.Table) error {
	tx, err := s.Loader.Pool.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	if _, err := tx.Exec(ctx, done.DDL); err != nil {
		return fmt.Errorf("create %s: %w", done.Settings.Name, err)
	}
	if _, err := loader.Foresee(ctx, tx, settings, done.Day); err != nil {
		return done.unfit(err)
	}
	if done.Written {
		if err := s.Config.Save(); err != nil {
			return err
		}
	}
	return tx.Commit(ctx)
}
