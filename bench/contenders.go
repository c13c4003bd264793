package main

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
)

type role int

const (
	peer role = iota
	product
	// yardstick is timed for comparison, and does less than the whole job.
	yardstick
)

// contender is one way to do a job, as a shell script that prints its counts as JSON.
type contender struct {
	name   string
	role   role
	format format
	// program must be on the PATH.
	program string
	// needsFile rules out input that arrives through a pipe.
	needsFile bool
	// steps are a peer's commands for one day.
	steps func(r *recipe) []string
}

var (
	loaderCSV     = contender{name: "loader-csv", role: product, format: asCSV}
	loaderParquet = contender{name: "loader-parquet", role: product, format: asParquet}

	psqlFreeze = contender{name: "psql-freeze", format: asCSV, steps: func(r *recipe) []string {
		return []string{r.fed(r.run("freeze-and-swap"))}
	}}

	psqlTwice = contender{name: "psql-two-streams", format: asCSV, needsFile: true, steps: func(r *recipe) []string {
		half, err := middle(r.in.path)
		r.err = errors.Join(r.err, err)
		return swapAround(r, sideBySide(
			fmt.Sprintf("head -c %d %s | %s", half, quote(r.in.path), r.run("copy")),
			fmt.Sprintf("tail -c +%d %s | %s", half+1, quote(r.in.path), r.run("copy-rest"))))
	}}

	// Its default is one worker; it gets one for each core, and keeps its default batches.
	parallelCopy = contender{name: "timescaledb-parallel-copy", format: asCSV, program: "timescaledb-parallel-copy", steps: func(r *recipe) []string {
		return swapAround(r, r.fed(fmt.Sprintf(`timescaledb-parallel-copy -connection "$DATABASE_URL" -table %s -columns %s -skip-header -workers %d >&2`,
			r.Landing, quote(r.Columns), runtime.GOMAXPROCS(0))))
	}}

	pgloader = contender{name: "pgloader", format: asCSV, program: "pgloader", steps: func(r *recipe) []string {
		return swapAround(r, r.fed("pgloader --quiet --root-dir "+quote(r.folder)+" "+r.file("pgloader")+" >&2"))
	}}

	onConflict = contender{name: "psql-on-conflict", format: asCSV, steps: func(r *recipe) []string {
		return []string{r.fed(r.run("on-conflict"))}
	}}

	floor = contender{name: "server-floor", role: yardstick, format: asSorted, steps: func(r *recipe) []string {
		var builds []string
		// The settings that the loader builds with.
		memory := "96MB"
		if len(r.Indexes) > 0 && r.Key != "" {
			memory = "16MB -c max_parallel_maintenance_workers=0"
		}
		psql := "PGOPTIONS='-c maintenance_work_mem=" + memory + "' " + psql
		if r.Key != "" {
			builds = append(builds, fmt.Sprintf("%s -c 'create unique index %s_key on %[2]s (%s)'", psql, r.Stage, r.Key))
		}
		for i, index := range r.Indexes {
			builds = append(builds, fmt.Sprintf("%s -c 'create index %s_%d on %[2]s (%[4]s)'", psql, r.Stage, i, index))
		}
		return []string{r.fed(r.run("floor-copy")), sideBySide(builds...), r.run("floor-attach")}
	}}
)

func swapAround(r *recipe, load string) []string {
	return []string{r.run("landing"), load, r.run("swap")}
}

func (c contender) canDo(j job) bool {
	if c.program != "" {
		if _, err := exec.LookPath(c.program); err != nil {
			return false
		}
	}
	if c.format == asParquet {
		return j.shape.packaging == plain || j.shape.packaging == inS3
	}
	return !c.needsFile || j.shape.packaging == plain
}

// script returns the commands for all days of a job, and writes the files that they name into folder.
func (c contender) script(j job, in input, loader, folder string) (string, error) {
	if c.role == product {
		source, days := dated(in.source, lastDay), "--day "+lastDay.String()
		if j.backfill {
			source, days = in.source, fmt.Sprintf("--from %s --to %s", j.data.from, lastDay)
		}
		return fmt.Sprintf("exec %s reload --table facts %s --file %s --mode %s --json", quote(loader), days, quote(source), cmp.Or(j.mode, "swap")), nil
	}
	var steps []string
	for _, on := range j.data.days() {
		r := newRecipe(j, on, in, folder)
		if steps = append(steps, c.steps(r)...); r.err != nil {
			return "", r.err
		}
	}
	return strings.Join(steps, "\n"), nil
}
