// Bench times the loader beside its peers, checks that all leave the same rows
// and counts, and prints a Markdown table. Progress goes to standard error.
//
//	go run ./bench -cases first,changed -shapes 'orders,*-key' -contenders '*,-pgloader'
//
// To add a case or a shape, add a line to cases.go or shapes.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

type options struct {
	cases, shapes, contenders filter
	rows, days, repeats, seed int
	tables                    int
	cache, database, loader   string
	settings                  []string
}

// filter is globs joined by commas; one that begins with - takes names out again.
type filter string

func (f filter) match(name string) (matched bool) {
	for pattern := range strings.SplitSeq(string(f), ",") {
		pattern, excludes := strings.CutPrefix(pattern, "-")
		if matches, _ := path.Match(pattern, name); matches {
			matched = !excludes
		}
	}
	return matched
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parseFlags(), os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (o options) {
	var caseNames, shapeNames []string
	for _, c := range cases {
		caseNames = append(caseNames, c.name)
	}
	caseNames = append(caseNames, commandsCase, runLogCase, idleCase)
	for _, s := range shapes {
		shapeNames = append(shapeNames, s.name)
	}
	flag.StringVar((*string)(&o.cases), "cases", "*,-10x-*,-into-huge", "`globs` of: "+strings.Join(caseNames, " "))
	flag.StringVar((*string)(&o.shapes), "shapes", "orders", "`globs` of: "+strings.Join(shapeNames, " "))
	flag.StringVar((*string)(&o.contenders), "contenders", "*", "`globs` of the contenders; a leading - leaves one out, as in '*,-pgloader'")
	flag.IntVar(&o.rows, "rows", 2_000_000, "rows of a day; the cases and shapes scale from this")
	flag.IntVar(&o.days, "days", 365, "days of the backfill")
	flag.IntVar(&o.tables, "tables", 100, "tables of the idle service")
	flag.IntVar(&o.repeats, "repeats", 5, "runs of each contender, of which the median counts")
	flag.IntVar(&o.seed, "seed", 1, "seed of the data")
	flag.StringVar(&o.cache, "cache", filepath.Join(os.TempDir(), "loader-bench-data"), "`folder` that keeps the data between runs")
	flag.StringVar(&o.database, "database", "", "superuser's `URL` of a server to use instead of a private one")
	flag.StringVar(&o.loader, "loader", "", "`binary` to time instead of building ./cmd/loader")
	flag.Func("set", "`name=value` for the private server; may be repeated", func(setting string) error {
		o.settings = append(o.settings, setting)
		return nil
	})
	flag.Parse()
	return o
}

func run(ctx context.Context, o options, table io.Writer) (err error) {
	var jobs []job
	for _, s := range shapes {
		for _, c := range cases {
			if j, possible := newJob(c, s, o); possible && o.shapes.match(s.name) && o.cases.match(c.name) {
				jobs = append(jobs, j)
			}
		}
	}
	idle := o.cases.match(idleCase) && o.tables > 0
	if len(jobs) == 0 && !o.cases.match(commandsCase) && !o.cases.match(runLogCase) && !idle || min(o.days, o.repeats) < 1 {
		return errors.New("these flags leave nothing to run: see -help")
	}
	b := &bench{options: o}
	defer func() { err = errors.Join(err, b.close(context.WithoutCancel(ctx))) }()
	if err := b.open(ctx); err != nil {
		return err
	}
	setting, err := b.describe(ctx)
	if err != nil {
		return err
	}
	if fmt.Fprintln(table, setting); len(jobs) > 0 {
		fmt.Fprint(table, "\n", tableHead)
	}
	for _, j := range jobs {
		entries, failure := b.measure(ctx, j)
		if ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		lines, disagreement := report(j, entries)
		fmt.Fprint(table, lines)
		if failure != nil {
			failure = fmt.Errorf("%s, %s: %w", j.name, j.shape.name, failure)
		}
		err = errors.Join(err, failure, disagreement)
	}
	if o.cases.match(commandsCase) {
		err = errors.Join(err, b.measureCommands(ctx, table))
	}
	if o.cases.match(runLogCase) {
		err = errors.Join(err, b.measureRunLog(ctx, table))
	}
	if idle {
		err = errors.Join(err, b.measureIdle(ctx, table))
	}
	return err
}
