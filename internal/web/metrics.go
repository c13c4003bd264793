package web

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/overview"
)

// scrape is the metrics of one request.
type scrape []prometheus.Metric

func (s *scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(into chan<- prometheus.Metric) {
	for _, metric := range *s {
		into <- metric
	}
}

// series adds one value of a metric, given those of its labels.
type series func(value float64, labels ...string)

func (s *scrape) metric(kind prometheus.ValueType, name, help string, labels ...string) series {
	desc := prometheus.NewDesc("loader_"+name, help, labels, nil)
	return func(value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		*s = append(*s, metric)
	}
}

func (s *scrape) gauge(name, help string, labels ...string) series {
	return s.metric(prometheus.GaugeValue, name, help, labels...)
}

func (s *scrape) counter(name, help string, labels ...string) series {
	return s.metric(prometheus.CounterValue, name, help, labels...)
}

// metrics answers also while the database is down, to say so.
func (s *site) metrics(w http.ResponseWriter, r *http.Request) {
	found, up := &scrape{}, 1.0
	if err := s.gather(r.Context(), found); err != nil {
		up = 0
	}
	found.gauge("database_up", "Whether the run log could be read; if not, the loader's other metrics are absent.")(up)
	registry := prometheus.NewRegistry()
	registry.MustRegister(found)
	// The default gatherer has the process's memory and the like.
	promhttp.HandlerFor(prometheus.Gatherers{registry, prometheus.DefaultGatherer}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func (s *site) gather(ctx context.Context, into *scrape) error {
	var tables []*overview.Table
	var totals []overview.Totals
	var backlog []overview.Backlog
	now := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		totals, err = overview.ReadTotals(ctx, s.pool)
		return err
	})
	group.Go(func() (err error) {
		if tables, err = overview.Tables(ctx, s.pool, s.settings, now); err == nil {
			backlog, err = overview.ReadBacklog(ctx, s.pool)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	// A series that begins at 0 lets an alert see the first failure.
	for _, t := range tables {
		if !slices.ContainsFunc(totals, func(sums overview.Totals) bool { return sums.Table == t.Name }) {
			totals = append(totals, overview.Totals{Table: t.Name})
		}
	}
	for _, d := range s.settings.Notify {
		if !slices.ContainsFunc(backlog, func(b overview.Backlog) bool { return b.Destination == d.Name }) {
			backlog = append(backlog, overview.Backlog{Destination: d.Name})
		}
	}
	into.addTables(tables)
	into.addTotals(totals)
	into.addBacklog(backlog, now)
	return nil
}

func (s *scrape) addTables(tables []*overview.Table) {
	success := s.gauge("last_success_timestamp_seconds", "When the latest load that succeeded ended.", "table")
	watermark := s.gauge("watermark_timestamp_seconds", "Start of the last day with no gap before it.", "table")
	lag := s.gauge("watermark_lag_seconds", "From the watermark to yesterday, in steps of a day.", "table")
	gaps := s.gauge("gaps", "Days that are owed and neither loaded nor skipped.", "table")
	late := s.gauge("late_gaps", "Gaps that are past their deadline.", "table")
	duration := s.gauge("last_run_duration_seconds", "Time that the latest run took, once it has ended.", "table")
	lock := s.gauge("last_run_lock_seconds", "Time for which the latest run held an exclusive lock, once it has ended.", "table")
	for _, t := range tables {
		gaps(float64(t.GapDays), t.Name)
		late(float64(t.LateDays), t.Name)
		if t.LastSuccess != nil {
			success(float64(t.LastSuccess.Unix()), t.Name)
		}
		if t.Watermark != nil {
			watermark(float64(t.Watermark.Start(t.Zone).Unix()), t.Name)
		}
		if t.LagDays != nil {
			lag(float64(*t.LagDays)*(24*time.Hour).Seconds(), t.Name)
		}
		if r := t.LastRun; r != nil && r.DurationMS != nil && r.LockMS != nil {
			duration(float64(*r.DurationMS)/1000, t.Name)
			lock(*r.LockMS/1000, t.Name)
		}
	}
}

func (s *scrape) addTotals(totals []overview.Totals) {
	runs := s.counter("runs_total", "Runs that have ended.", "table", "status")
	rows := s.counter("rows_total", "Rows, by what became of them.", "table", "kind")
	bytes := s.counter("read_bytes_total", "Size of the runs' files.", "table")
	duration := s.counter("run_duration_seconds_total", "Time that runs have taken.", "table")
	lock := s.counter("lock_seconds_total", "Time for which runs have held an exclusive lock.", "table")
	for _, t := range totals {
		for status, n := range map[string]int64{
			"loaded": t.Loaded, "unchanged": t.UnchangedRuns, "refused": t.Refused, "failed": t.Failed, "rolled_back": t.RolledBack,
		} {
			runs(float64(n), t.Table, status)
		}
		for kind, n := range map[string]int64{
			"inserted": t.Inserted, "updated": t.Updated, "unchanged": t.Unchanged, "deleted": t.Deleted, "duplicate": t.Duplicates, "rejected": t.Rejected,
		} {
			rows(float64(n), t.Table, kind)
		}
		bytes(float64(t.Bytes), t.Table)
		duration(float64(t.DurationMS)/1000, t.Table)
		lock(t.LockMS/1000, t.Table)
	}
}

func (s *scrape) addBacklog(backlog []overview.Backlog, now time.Time) {
	pending := s.gauge("outbox_backlog", "Notifications that wait to be delivered.", "destination")
	failed := s.gauge("outbox_failed", "Notifications that have failed for good.", "destination")
	oldest := s.gauge("outbox_oldest_seconds", "Age of the oldest notification that waits.", "destination")
	for _, b := range backlog {
		pending(float64(b.Pending), b.Destination)
		failed(float64(b.Failed), b.Destination)
		if b.Oldest == nil {
			b.Oldest = &now
		}
		oldest(max(0, now.Sub(*b.Oldest).Seconds()), b.Destination)
	}
}
