package sample

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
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
}

// Outcome is what a Setup has done.
type Outcome struct {
	*Proposal
	// Created says that the DDL has been run, and Written that the config has changed.
	Created, Written bool
}

// Run changes neither the config nor the database unless the sample can load.
func (s Setup) Run(ctx context.Context) (done Outcome, err error) {
	s.Folder = filepath.Dir(s.Config.Path)
	existing, reachErr := s.findTable(ctx)
	if reachErr != nil && (s.Apply || !db.Disconnected(reachErr)) {
		return done, reachErr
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
	if done.Written = !s.listed(done.Settings.Name); done.Written {
		if err := s.configure(ctx, done.Proposal); err != nil {
			return done, err
		}
	}
	if done.Created = s.Apply && done.DDL != ""; done.Created {
		return done, s.create(ctx, done)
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

func (s Setup) listed(name string) bool {
	for _, t := range s.Config.Tables {
		if config.SameName(t.Name, name) || config.SameName(t.Name, s.Table) {
			return true
		}
	}
	return false
}

// configure adds the table to the config, and tries the sample on a table that exists.
func (s Setup) configure(ctx context.Context, p *Proposal) error {
	settings, err := s.Config.Add(p.Settings)
	if !p.Dated() {
		p.note("the path does not spell the sample's day, %s; a schedule or a range needs {date} in the source", p.Day)
	}
	if err != nil || p.DDL != "" {
		return err
	}
	// A small sample of a day that is loaded in full says nothing against the config.
	settings.MinRatio = 0
	_, err = s.Loader.Run(ctx, loader.Job{Day: p.Day, Targets: []loader.Target{{Table: settings}}, Trigger: loader.Manual, DryRun: true})
	if fault.IsRefusal(err) || fault.IsUsage(err) {
		return fmt.Errorf("the sample would not load into %s: %w\nNothing was written. To go on by hand, start from:\n\ntables:\n%s",
			p.Settings.Name, err, strings.TrimSpace(Entry(p.Settings)))
	}
	return err
}

// create commits the table only once the config is written.
func (s Setup) create(ctx context.Context, done Outcome) error {
	tx, err := s.Loader.Pool.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	if _, err := tx.Exec(ctx, done.DDL); err != nil {
		return fmt.Errorf("create %s: %w", done.Settings.Name, err)
	}
	if done.Written {
		if err := s.Config.Save(); err != nil {
			return err
		}
	}
	return tx.Commit(ctx)
}
