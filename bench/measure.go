package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// trial is the database of the run being timed.
const trial = "trial"

type counts struct{ Inserted, Updated, Unchanged, Deleted int64 }

// outcome is what all contenders must agree on.
type outcome struct {
	counts counts
	rows   string
}

// entry is a contender with its runs of one job.
type entry struct {
	contender
	commands string
	// start is the database that each run gets a copy of.
	start   string
	times   []time.Duration
	peakKB  int64
	outcome outcome
	err     error
}

// measure runs the contenders in turn, round after round, so that a slow spell of the machine hits them all.
func (b *bench) measure(ctx context.Context, j job) ([]*entry, error) {
	entries, err := b.prepare(ctx, j)
	if err != nil {
		return nil, err
	}
	host, disconnect, err := b.hostFor(ctx, j)
	if err != nil {
		return nil, err
	}
	defer disconnect()
	for round := range b.options.repeats {
		for i := range entries {
			if e := entries[(i+round)%len(entries)]; e.err == nil {
				e.err = b.runOnce(ctx, j, e, host)
			}
		}
	}
	return entries, ctx.Err()
}

// hostFor returns the server's address at the shape's distance.
func (b *bench) hostFor(ctx context.Context, j job) (host string, disconnect func(), err error) {
	if j.shape.roundTrip == 0 {
		return b.server.Host, func() {}, nil
	}
	link, err := startSlowLink(ctx, b.server.Host, j.shape.roundTrip)
	if err != nil {
		return "", nil, err
	}
	return link.Addr().String(), func() { _ = link.Close() }, nil
}

func (b *bench) prepare(ctx context.Context, j job) (entries []*entry, err error) {
	ready := map[string]bool{}
	for _, c := range slices.Concat([]contender{loaderCSV, loaderParquet}, j.peers) {
		if !c.canDo(j) || !b.options.contenders.match(c.name) {
			continue
		}
		// The loader remembers a day's files, so a reload from Parquet follows a load from Parquet.
		e, startedBy := &entry{contender: c}, loaderCSV
		if j.reload && c.role == product {
			startedBy = c
		}
		if e.start = "start_" + string(startedBy.format); !ready[e.start] {
			if err := b.buildStart(ctx, j, e.start, startedBy); err != nil {
				return nil, fmt.Errorf("build the starting state: %w", err)
			}
			ready[e.start] = true
		}
		if e.commands, err = b.commands(ctx, j, c); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (b *bench) commands(ctx context.Context, j job, c contender) (string, error) {
	in, err := b.input(ctx, j.data, c.format)
	if err != nil {
		return "", err
	}
	folder, err := os.MkdirTemp(b.folder, c.name)
	if err != nil {
		return "", err
	}
	return c.script(j, in, b.options.loader, folder)
}

// buildStart makes the table and, as on a database in use, the loader's own schema.
func (b *bench) buildStart(ctx context.Context, j job, name string, loader contender) error {
	r := newRecipe(j, lastDay, input{}, b.folder)
	script := fmt.Sprintf("%s\nprintf 'day,n\\n%s,1\\n' | %s reload --table warm_up --day %[2]s --file -\n", r.run("table"), lastDay, quote(b.options.loader))
	if j.reload {
		j.data, j.mode = j.before(), ""
		load, err := b.commands(ctx, j, loader)
		if err != nil {
			return err
		}
		script += "(" + load + ")\n"
	}
	if j.edited {
		script += psql + ` -c "update facts set amount = amount where ctid = '(0,1)'"` + "\n"
	}
	// Or autovacuum would get to it during a timed run.
	script += psql + " -c vacuum"
	if err := errors.Join(r.err, b.create(ctx, name, "")); err != nil {
		return err
	}
	_, _, err := b.shell(ctx, script, b.database(name, b.server.Host))
	return err
}

func (b *bench) runOnce(ctx context.Context, j job, e *entry, host string) error {
	if err := b.create(ctx, trial, e.start); err != nil {
		return err
	}
	started := time.Now()
	output, peakKB, err := b.shell(ctx, e.commands, b.database(trial, host))
	elapsed := time.Since(started)
	if err != nil {
		return err
	}
	var got outcome
	if got.counts, err = sumCounts(output); err != nil {
		return err
	}
	if got.rows, err = b.fingerprint(ctx, j, started); err != nil {
		return err
	}
	if len(e.times) > 0 && got != e.outcome {
		return fmt.Errorf("one run left %+v, and another %+v", e.outcome, got)
	}
	var phases string
	if e.role == product {
		if phases, err = b.phases(ctx, started); err != nil {
			return err
		}
	}
	log.Printf("%s, %s, %s: %.3f s%s", j.name, j.shape.name, e.name, elapsed.Seconds(), phases)
	e.outcome, e.times, e.peakKB = got, append(e.times, elapsed), max(e.peakKB, peakKB)
	return nil
}

func sumCounts(output []byte) (sum counts, err error) {
	for line := range bytes.Lines(output) {
		var c counts
		if err := json.Unmarshal(line, &c); err != nil {
			return sum, fmt.Errorf("read the counts in %q: %w", line, err)
		}
		sum = counts{sum.Inserted + c.Inserted, sum.Updated + c.Updated, sum.Unchanged + c.Unchanged, sum.Deleted + c.Deleted}
	}
	return sum, nil
}

// shell runs a script, and returns its output and the peak memory of its largest process.
// That comes from GNU time: a child of our own would start out with this process's peak.
func (b *bench) shell(ctx context.Context, script, database string) (output []byte, peakKB int64, err error) {
	memoryFile := filepath.Join(b.folder, "memory")
	scriptFile := filepath.Join(b.folder, "script")
	if err := os.WriteFile(scriptFile, []byte(script), 0o600); err != nil {
		return nil, 0, err
	}
	words := []string{"bash", "-eo", "pipefail", scriptFile}
	if b.gnuTime != "" {
		words = append([]string{b.gnuTime, "-f", "%M", "-o", memoryFile}, words...)
	}
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Env = b.folder, append(b.environment(), "DATABASE_URL="+database)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	output, err = cmd.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return nil, 0, fmt.Errorf("%w\n%s", err, exit.Stderr)
	}
	if err != nil || b.gnuTime == "" {
		return output, 0, err
	}
	text, err := os.ReadFile(memoryFile)
	if err == nil {
		peakKB, err = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	}
	return output, peakKB, err
}

// environment keeps the user's own config and cloud credentials out of the runs.
func (b *bench) environment() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "AWS_") || strings.HasPrefix(entry, "LOADER_CONFIG=")
	})
	return append(inherited, "PATH="+b.path, "XDG_STATE_HOME="+b.folder,
		"AWS_ACCESS_KEY_ID=bench", "AWS_SECRET_ACCESS_KEY=bench", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull)
}
