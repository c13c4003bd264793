package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/schedule"
	"warehouse-loader/loader"
)

// app is what all commands share: the global flags, the streams and, once opened, the loader.
type app struct {
	stdout, stderr   io.Writer
	database         string
	configPath       string
	verbose          bool
	subscribersReady bool

	loader    *loader.Loader
	scheduler *schedule.Scheduler
}

func (a *app) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&a.database, "database", "", "PostgreSQL `URL` (default: database: in the config, else DATABASE_URL, else the PG* variables)")
	flags.StringVar(&a.configPath, "config", "", "config `file` (default: LOADER_CONFIG, else ./loader.yaml)")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log each step")
	flags.BoolVar(&a.subscribersReady, "subscribers-ready", false, "logical subscribers have the tables that the loader is about to create")
}

// open reads the config and returns the loader. It does not connect yet.
func (a *app) open(ctx context.Context) (*loader.Loader, error) {
	settings, err := config.Load(a.configPath)
	if err != nil {
		return nil, err
	}
	return a.openWith(ctx, settings)
}

// heapShare leaves room for the runtime's bookkeeping, and for the program's code.
const heapShare = 0.8

// workingMemory is what loads may plan with. It is less than the setting
// where the code would not fit beside the heap, but no load works in under the least.
func workingMemory(setting int64) int64 {
	const code, least = 72 << 20, 64 << 20
	return min(setting, max(int64(float64(setting-code)/heapShare), least))
}

func (a *app) openWith(ctx context.Context, settings *config.Config) (*loader.Loader, error) {
	settings.SubscribersReady = settings.SubscribersReady || a.subscribersReady
	settings.Memory = workingMemory(settings.Memory)
	debug.SetMemoryLimit(int64(float64(settings.Memory) * heapShare))
	if settings.SpillDir != "" {
		// Standard input and wide Parquet files spill too.
		if err := os.Setenv("TMPDIR", settings.SpillDir); err != nil {
			return nil, err
		}
	}
	pool, err := db.Open(ctx, cmp.Or(a.database, settings.Database))
	if err != nil {
		return nil, err
	}
	a.loader = loader.New(pool, settings, a.logger())
	a.scheduler = schedule.New(a.loader)
	return a.loader, nil
}

// close tries the command's own notifications, also after an interrupt.
func (a *app) close() {
	if a.loader != nil {
		a.scheduler.Outbox.FlushOwn(context.Background())
		a.scheduler.Outbox.Close()
		a.loader.Pool.Close()
	}
}

func isTerminal(stream io.Writer) bool {
	file, ok := stream.(interface{ Fd() uintptr })
	return ok && isatty.IsTerminal(file.Fd())
}

func (a *app) logger() zerolog.Logger {
	out, level := zerolog.SyncWriter(a.stderr), zerolog.InfoLevel
	if isTerminal(a.stderr) {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly}
	}
	if a.verbose {
		level = zerolog.DebugLevel
	}
	return zerolog.New(out).Level(level).With().Timestamp().Logger()
}

// complain tells the person who ran the command what went wrong, cell values included.
func (a *app) complain(about string, err error) {
	_, _ = fmt.Fprintf(a.stderr, "loader: %s%s\n", about, fault.Detail(err))
}

func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.stdout, format, args...) }
