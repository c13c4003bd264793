package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/demo"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/human"
	"warehouse-loader/internal/overview"
	"warehouse-loader/internal/sample"
	"warehouse-loader/internal/web"
	"warehouse-loader/loader"
)

// tour is one `loader demo`.
type tour struct {
	*app
	sampleFlags
	serve   bool
	listen  string
	sandbox *demo.Sandbox
}

func demoCommand(a *app) *cobra.Command {
	t := &tour{app: a}
	cmd := &cobra.Command{
		Use:   "demo [FILE]",
		Short: "Do the whole job on a private PostgreSQL, with sample data or your own file",
		Long: `Demo starts a private PostgreSQL, makes a table for a file, loads it, shows the run log and removes it all.
It uses neither your database nor your config.`,
		Example: `  loader demo
  loader demo exports/orders-2026-09-06.csv --key order_no
  loader demo --serve`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.database != "" || a.configPath != "" {
				return fault.Usagef("demo has a database and a config of its own; to use yours, see loader init --help")
			}
			return t.run(cmd.Context(), args)
		},
	}
	t.add(cmd)
	cmd.Flags().StringVar(&t.Table, "table", "", "name of the `table` for FILE (default: data)")
	cmd.Flags().BoolVar(&t.serve, "serve", false, "stay up with the page until Ctrl-C; without FILE, with five weeks of history")
	cmd.Flags().StringVar(&t.listen, "listen", "127.0.0.1:0", "loopback `address` of the page; port 0 is any that is free")
	return cmd
}

func (t *tour) run(ctx context.Context, files []string) (err error) {
	var own *sample.Sample
	if len(files) > 0 {
		if own, err = t.read(ctx, files[0]); err != nil {
			return err
		}
	}
	if web.CheckListen(&config.Config{Listen: t.listen}) != nil {
		return fault.Usagef("--listen: the demo's page has no token, so give a loopback address such as 127.0.0.1:8080")
	}
	t.printf("Starting a private PostgreSQL. If none is installed, the first start downloads one.\n")
	if t.sandbox, err = demo.Start(ctx); err != nil {
		return err
	}
	defer func() {
		t.close()
		if stopErr := t.sandbox.Stop(); stopErr != nil {
			err = errors.Join(err, stopErr)
			return
		}
		t.printf("\nThe private PostgreSQL and its data are removed.\n")
	}()
	if _, err := t.openWith(ctx, t.sandbox.Config.Config); err != nil {
		return err
	}
	switch {
	case own != nil:
		err = t.loadOwn(ctx, own)
	case t.serve:
		t.printf("Loading five weeks of made-up orders and page views.\n")
		err = t.sandbox.History(ctx, t.loader)
	default:
		err = t.loadOrders(ctx)
	}
	switch {
	case err != nil:
		return err
	case t.serve:
		return t.stayUp(ctx)
	}
	return t.showLog(ctx)
}

func (t *tour) stayUp(ctx context.Context) error {
	handler, err := web.New(t.loader.Pool, t.loader.Config)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", t.listen)
	if err != nil {
		return err
	}
	t.printf("\nPage:      http://%s/\nDatabase:  psql %s\nCommands:  loader status --config %s\n\nCtrl-C ends the demo.\n",
		listener.Addr(), human.ShellWord(t.sandbox.URL), human.ShellWord(t.sandbox.Config.Path))
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func (t *tour) step(title string) { t.printf("\n== %s\n", title) }

func (t *tour) loadOwn(ctx context.Context, s *sample.Sample) error {
	t.Table = cmp.Or(t.Table, "data")
	if t.PartitionBy == "" {
		t.PartitionBy = s.DayColumn(ctx, t.Zone)
	}
	job, err := t.firstLoad(ctx, s)
	if err != nil {
		return err
	}
	t.step("Load it again: nothing differs, so nothing is written")
	return t.runJobs(ctx, job, false)
}

func (t *tour) loadOrders(ctx context.Context) error {
	export := demo.Export{Table: "orders", Day: day.Of(time.Now().UTC()) - 1, Rows: 50_000}
	file, err := t.sandbox.Write(export)
	if err != nil {
		return err
	}
	t.sampleFlags = sampleFlags{Request: sample.Request{Table: "orders", PartitionBy: "sold_on", Key: []string{"order_no"}}, timezone: "UTC"}
	s, err := t.read(ctx, file)
	if err == nil {
		err = t.loadOwn(ctx, s)
	}
	if err != nil {
		return err
	}
	t.step("Load a corrected file: 500 orders changed, 20 gone and 100 new")
	export.Rows, export.Changed, export.Dropped = export.Rows+100, 500, 20
	if _, err := t.sandbox.Write(export); err != nil {
		return err
	}
	return t.runJobs(ctx, t.job(export.Day), false)
}

func (t *tour) job(d day.Day) []loader.Job {
	return []loader.Job{{Day: d, Targets: loader.Targets(t.sandbox.Config.Tables)[0], Trigger: loader.Manual}}
}

// firstLoad makes the sample's table, and loads it.
func (t *tour) firstLoad(ctx context.Context, s *sample.Sample) ([]loader.Job, error) {
	t.step("Make a table for " + human.Printable(path.Base(s.Location)))
	done, err := sample.Setup{Sample: s, Request: t.Request, Config: t.sandbox.Config, Loader: t.loader, Apply: true}.Run(ctx)
	if err != nil {
		return nil, err
	}
	t.printf("%s", human.Printable(done.DDL))
	for _, note := range done.Notes {
		t.printf("Note: %s.\n", human.Printable(note))
	}
	t.step("Load the day")
	return t.job(done.Day), t.runJobs(ctx, t.job(done.Day), false)
}

func (t *tour) showLog(ctx context.Context) error {
	runs, err := overview.Runs(ctx, t.loader.Pool, overview.Filter{})
	if err != nil {
		return err
	}
	t.step("The run log, in loader.runs")
	slices.Reverse(runs)
	t.printRuns(runs)
	return nil
}
