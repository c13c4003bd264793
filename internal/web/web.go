// Package web serves the read-only page, the probes and the metrics. All come
// from the database, so every replica shows every load, wherever it ran.
package web

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/runlog"
)

const (
	// mostReaders keeps visitors from taking the connections that loads need.
	mostReaders   = 4
	readPatience  = 10 * time.Second
	probePatience = 2 * time.Second
)

type site struct {
	pool     *pgxpool.Pool
	settings *config.Config
	readers  chan struct{}
}

// New returns the handler for settings.Listen. Beyond loopback, it fails unless there is a token.
func New(pool *pgxpool.Pool, settings *config.Config) (http.Handler, error) {
	guard, err := newGuard(settings)
	if err != nil {
		return nil, err
	}
	s := &site{pool: pool, settings: settings, readers: make(chan struct{}, mostReaders)}
	guarded := http.NewServeMux()
	guarded.Handle("GET /{$}", s.reading(s.page(s.home)))
	guarded.Handle("GET /runs", s.reading(s.page(s.runs)))
	guarded.Handle("GET /runs/{id}", s.reading(s.page(s.run)))
	guarded.Handle("GET /metrics", s.reading(s.metrics))
	guarded.Handle("GET /", s.page(func(*http.Request) (view, error) { return view{}, errNoPage }))
	for _, name := range []string{"style.css", "icon.svg"} {
		guarded.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/"+name) })
	}
	open := http.NewServeMux()
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	open.HandleFunc("GET /readyz", s.ready)
	open.Handle("/", guard.wrap(guarded))
	return withHeaders(open), nil
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// reading bounds a handler that queries the database.
func (s *site) reading(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readPatience)
		defer cancel()
		select {
		case s.readers <- struct{}{}:
			defer func() { <-s.readers }()
		case <-ctx.Done():
		}
		next(w, r.WithContext(ctx))
	}
}

// ready needs no token, so it tells nothing of the database.
func (s *site) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), probePatience)
	defer cancel()
	switch pending, err := runlog.Pending(ctx, s.pool); {
	case err != nil:
		http.Error(w, "the run log cannot be read", http.StatusServiceUnavailable)
	case pending != "":
		http.Error(w, "the run log is not set up yet", http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ready\n")
	}
}
