package web

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"warehouse-loader/internal/human"
	"warehouse-loader/internal/overview"
	"warehouse-loader/internal/runlog"
)

//go:embed assets
var assets embed.FS

// signs tell the states apart without colour.
var signs = map[string]string{
	"loaded": "✓", "ok": "✓", "unchanged": "=", "rolled_back": "↶", "running": "…", "missing": "?", "waiting": "…",
	"late": "!", "refused": "⊘", "failed": "✕", "absent": "✕", "skipped": "–", "dropped": "·",
}

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"count": human.Count, "bytes": human.Bytes, "millis": human.Millis, "plural": human.Plural, "took": overview.Took,
		"relative": func(t time.Time) string { return human.Relative(t, time.Now()) },
		"instant":  func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"sign":     func(state any) string { return signs[fmt.Sprint(state)] },
		"words":    func(state any) string { return strings.ReplaceAll(fmt.Sprint(state), "_", " ") },
		"split":    strings.Split,
	}).ParseFS(assets, "assets/*.html"))
})

// view is a template with its data.
type view struct {
	template string
	Title    string
	Database string
	// Root leads from the page to /, so that links hold behind a proxy's prefix.
	Root    string
	Now     time.Time
	Refresh bool
	Data    any
}

var errNoPage = errors.New("there is no such page")

func (s *site) page(read func(*http.Request) (view, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, err := read(r)
		status := http.StatusOK
		switch {
		case errors.Is(err, errNoPage), errors.Is(err, overview.ErrNoRun):
			status, v = http.StatusNotFound, view{template: "problem.html", Title: "Not found", Data: err.Error()}
		case err != nil:
			status, v = http.StatusServiceUnavailable, view{template: "problem.html", Title: "The run log cannot be read", Refresh: true, Data: err.Error()}
		}
		v.Database, v.Now = s.pool.Config().ConnConfig.Database, time.Now()
		v.Root = "./" + strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1)
		var body bytes.Buffer
		if err := templates().ExecuteTemplate(&body, v.template, v); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(status)
		_, _ = body.WriteTo(w)
	}
}

// linkWith returns a link to the same page with one parameter changed.
func linkWith(r *http.Request, name string, value any) string {
	query := r.URL.Query()
	query.Set(name, fmt.Sprint(value))
	return "?" + query.Encode()
}

// number returns a parameter that is a whole number from 0 to most; 0 if it is absent.
func number(query url.Values, name string, most int64) (int64, error) {
	if !query.Has(name) {
		return 0, nil
	}
	n, err := strconv.ParseInt(query.Get(name), 10, 64)
	if err != nil || n < 0 || n > most {
		return 0, errNoPage
	}
	return n, nil
}

func (s *site) runs(r *http.Request) (view, error) {
	const perPage = 50
	query := r.URL.Query()
	filter := overview.Filter{Table: runlog.Storable(query.Get("table")), Limit: perPage + 1}
	data := struct {
		Table, Older string
		Troubled     bool
		Runs         []runlog.Run
	}{Table: filter.Table, Troubled: query.Has("troubled")}
	if data.Troubled {
		filter.Statuses = []string{"refused", "failed"}
	}
	var err error
	if filter.Before, err = number(query, "before", 1<<62); err != nil {
		return view{}, err
	}
	if data.Runs, err = overview.Runs(r.Context(), s.pool, filter); len(data.Runs) > perPage {
		data.Runs = data.Runs[:perPage]
		data.Older = linkWith(r, "before", data.Runs[perPage-1].ID)
	}
	return view{template: "runs.html", Title: "Runs", Data: data}, err
}

// stretch is a phase on the run's time line, in per cent.
type stretch struct {
	runlog.Phase
	Start, Width float64
}

func (s *site) run(r *http.Request) (view, error) {
	const mostFiles, mostSiblings = 200, 10
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil {
		return view{}, overview.ErrNoRun
	}
	var data struct {
		overview.Detail
		TimeLine    []stretch
		MoreFiles   int
		MoreRejects bool
		Siblings    []runlog.Run
	}
	if data.Detail, err = overview.ReadDetail(r.Context(), s.pool, id); err != nil {
		return view{}, err
	}
	var total, elapsed float64
	for _, phase := range data.Phases {
		total += phase.DurationMS
	}
	for _, phase := range data.Phases {
		share := 100 * phase.DurationMS / max(total, 0.001)
		data.TimeLine = append(data.TimeLine, stretch{Phase: phase, Start: min(elapsed, 99.5), Width: max(share, 0.5)})
		elapsed += share
	}
	data.MoreFiles, data.MoreRejects = max(0, len(data.Files)-mostFiles), len(data.Rejects) == overview.MostRejects
	data.Files = data.Files[:len(data.Files)-data.MoreFiles]
	data.Siblings, err = overview.Runs(r.Context(), s.pool, overview.Filter{Table: data.Table, From: &data.Day, To: &data.Day, Limit: mostSiblings})
	data.Siblings = slices.DeleteFunc(data.Siblings, func(other runlog.Run) bool { return other.ID == id })
	return view{template: "run.html", Title: fmt.Sprintf("Run %d", id), Refresh: data.Status == runlog.Running, Data: data}, err
}
