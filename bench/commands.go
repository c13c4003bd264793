package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// commandsCase takes one day of each shape through every command. It has no peers, and so a table of its own.
const commandsCase = "commands"

// step is one command. In its script, {loader} is the program with its config, and
// {first} and {changed} are the day's two versions, which differ in 1% of their rows.
type step struct {
	name, script string
	// leaves is the version that the day must be afterwards, if the step has it loaded.
	leaves string
	// afresh starts from the empty table.
	afresh bool
}

const (
	reloadDay   = "{loader} reload --table facts --day {day} --file "
	rollBackDay = "{loader} rollback --table facts --day {day}"
	// The log has one of the words as soon as the run has ended.
	serveDay = `{loader} serve --listen 127.0.0.1:0 2>served & until grep -qwE "loaded|failed" served; do kill -0 $!; sleep 0.01; done; kill $!; wait $!`
)

var steps = []step{
	{name: "init", script: "rm -f init.yaml; {loader} init {first} --table other --partition-by day --config init.yaml", afresh: true},
	{name: "check", script: "{loader} check"},
	{name: "serve", script: "rm -f served; " + serveDay, leaves: "first"},
	{name: "run", script: "{loader} run", leaves: "first", afresh: true},
	{name: "unchanged", script: reloadDay + "{first}", leaves: "first"},
	{name: "dry run", script: reloadDay + "{changed} --dry-run", leaves: "first"},
	{name: "patch", script: reloadDay + "{changed} --mode patch", leaves: "changed"},
	{name: "upsert", script: reloadDay + "{first} --mode {upsert}", leaves: "first"},
	{name: "swap", script: reloadDay + "{changed}", leaves: "changed"},
	{name: "its rollback", script: rollBackDay, leaves: "first"},
	{name: "patch, no digest", script: reloadDay + "{changed} --mode patch", leaves: "changed"},
	{name: "its rollback", script: rollBackDay, leaves: "first"},
}

func (b *bench) measureCommands(ctx context.Context, table io.Writer) (err error) {
	head, rule := "\n| shape | rows | from |", "\n| --- | ---: | --- |"
	for _, s := range steps {
		head, rule = head+" "+s.name+" |", rule+" ---: |"
	}
	fmt.Fprintln(table, head+" peak MB |"+rule+" ---: |")
	for _, s := range shapes {
		j, _ := newJob(benchCase{name: commandsCase, changed: 1}, s, b.options)
		for _, c := range []contender{loaderCSV, loaderParquet} {
			if !b.options.shapes.match(s.name) || !b.options.contenders.match(c.name) || !c.canDo(j) || ctx.Err() != nil {
				continue
			}
			cells, failure := b.tour(ctx, j, c)
			if failure != nil {
				err = errors.Join(err, fmt.Errorf("%s, %s, %s: %w", j.name, s.name, c.name, failure))
			}
			fmt.Fprintf(table, "| %s | %d | %s | %s |\n", s.name, j.data.rows, c.format, cells)
		}
	}
	return errors.Join(err, ctx.Err())
}

// tour returns the seconds of each step, and the peak memory of all, as cells.
func (b *bench) tour(ctx context.Context, j job, c contender) (string, error) {
	const start = "start_commands"
	fill, err := b.prepareTour(ctx, j, c)
	if err == nil {
		err = b.buildStart(ctx, j, start, c)
	}
	if err != nil {
		return "failed", err
	}
	host, disconnect, err := b.hostFor(ctx, j)
	if err != nil {
		return "failed", err
	}
	defer disconnect()
	entries, versions := make([]entry, len(steps)), map[string]string{}
	var peakKB int64
	for range b.options.repeats {
		for i, s := range steps {
			if s.afresh {
				err = b.create(ctx, trial, start)
			} else {
				err = b.execute(ctx, "checkpoint")
			}
			if err != nil {
				return "failed", err
			}
			started := time.Now()
			_, usedKB, err := b.shell(ctx, fill.Replace(s.script), b.database(trial, host))
			elapsed := time.Since(started)
			if err == nil {
				err = b.expectVersion(ctx, j, versions, s.leaves)
			}
			if err != nil {
				return "failed", fmt.Errorf("%s: %w", s.name, err)
			}
			phases, _ := b.phases(ctx, started)
			log.Printf("%s, %s, %s: %.3f s, %d MB%s", s.name, j.shape.name, c.name, elapsed.Seconds(), usedKB>>10, phases)
			entries[i].times, peakKB = append(entries[i].times, elapsed), max(peakKB, usedKB)
		}
	}
	var cells string
	for _, e := range entries {
		cells += fmt.Sprintf("%.2f | ", e.median())
	}
	return cells + quotient("%.0f", float64(peakKB), 1024), nil
}

// prepareTour makes the files and the config, and returns what fills in a step's script.
func (b *bench) prepareTour(ctx context.Context, j job, c contender) (*strings.Replacer, error) {
	first, err := b.input(ctx, j.before(), c.format)
	if err != nil {
		return nil, err
	}
	changed, err := b.input(ctx, j.data, c.format)
	if err != nil {
		return nil, err
	}
	upsert := "upsert"
	if j.shape.key == "" {
		upsert = "patch"
	}
	config := filepath.Join(b.folder, "commands.yaml")
	text := fmt.Sprintf("tables:\n  - {name: facts, source: %q, start: %s, settle: 0s}\n", first.source, lastDay)
	return strings.NewReplacer(
		"{loader}", "LOADER_CONFIG="+quote(config)+" "+quote(b.options.loader), "{day}", lastDay.String(), "{upsert}", upsert,
		"{first}", quote(dated(first.source, lastDay)), "{changed}", quote(dated(changed.source, lastDay)),
	), os.WriteFile(config, []byte(text), 0o600)
}

// expectVersion fails unless the day has the rows that it had whenever it was that version before, and only then.
func (b *bench) expectVersion(ctx context.Context, j job, seen map[string]string, version string) error {
	if version == "" {
		return nil
	}
	rows, err := b.fingerprint(ctx, j, time.Time{})
	if err != nil {
		return err
	}
	if seen[version] == "" {
		seen[version] = rows
	}
	if seen[version] != rows || seen["first"] == seen["changed"] || strings.HasPrefix(rows, "0 ") {
		return fmt.Errorf("left %s, which is not the %s version among %v", rows, version, seen)
	}
	return nil
}
