package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/human"
	"warehouse-loader/internal/overview"
	"warehouse-loader/internal/runlog"
)

const (
	weeksShown    = 6
	daysShown     = 7 * weeksShown
	tablesPerPage = 12
)

type homePage struct {
	Headline string
	// Index lists all tables, if they need several pages.
	Index          []indexEntry
	Cards          []card
	Backlog        []overview.Backlog
	Runs           []runlog.Run
	Legend         []string
	Earlier, Later string
	Previous, Next string
}

type indexEntry struct {
	*overview.Table
	Link string
}

// card is one table with some weeks of its days.
type card struct {
	*overview.Table
	Anchor string
	Weeks  []week
	Plots  []plot
	// Unusual are the latest days that the daily summary flags.
	Unusual []cell
}

type week struct {
	Month, Monday string
	Cells         []cell
}

type cell struct {
	overview.Day
	Number int
	Label  string
	// Marked says that a loaded day's latest run went wrong.
	Marked, Today bool
}

type plot struct {
	Kind string
	Peak int64
	Bars []bar
}

type bar struct {
	X, Y, Height int
	Label        string
}

func (s *site) home(r *http.Request) (view, error) {
	ctx, now := r.Context(), time.Now()
	tables, err := overview.Tables(ctx, s.pool, s.settings, now)
	if err != nil {
		return view{}, err
	}
	page, pageErr := number(r.URL.Query(), "page", int64(max(0, len(tables)-1)/tablesPerPage))
	back, backErr := number(r.URL.Query(), "back", 1000)
	if err := cmp.Or(pageErr, backErr); err != nil {
		return view{}, err
	}
	troubled := slices.DeleteFunc(slices.Clone(tables), func(t *overview.Table) bool { return !t.Troubled() })
	tables = slices.Concat(troubled, slices.DeleteFunc(tables, (*overview.Table).Troubled))
	data := homePage{
		Headline: headline(tables, len(troubled)), Earlier: linkWith(r, "back", back+1),
		Legend: []string{"loaded", "missing", "late", "refused", "failed", "skipped"},
	}
	first := int(page) * tablesPerPage
	last := min(first+tablesPerPage, len(tables))
	for i := 0; len(tables) > tablesPerPage && i < len(tables); i++ {
		data.Index = append(data.Index, indexEntry{tables[i], fmt.Sprintf("%s#t%d", linkWith(r, "page", i/tablesPerPage), i)})
	}
	if back > 0 {
		data.Later = linkWith(r, "back", back-1)
	}
	if first > 0 {
		data.Previous = linkWith(r, "page", page-1)
	}
	if last < len(tables) {
		data.Next = linkWith(r, "page", page+1)
	}
	data.Cards = make([]card, last-first)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for i, t := range tables[first:last] {
		group.Go(func() error {
			monday := firstShown(t, now) - day.Day(back*daysShown)
			days, err := t.Days(ctx, s.pool, monday, monday+daysShown-1, now)
			data.Cards[i] = newCard(t, fmt.Sprint("t", first+i), days, day.Of(now.In(t.Zone)))
			return err
		})
	}
	group.Go(func() (err error) {
		if data.Backlog, err = overview.ReadBacklog(ctx, s.pool); err == nil {
			data.Runs, err = overview.Runs(ctx, s.pool, overview.Filter{Limit: 8})
		}
		return err
	})
	err = group.Wait()
	return view{template: "home.html", Title: data.Headline, Refresh: true, Data: data}, err
}

func headline(tables []*overview.Table, troubled int) string {
	waiting := slices.ContainsFunc(tables, func(t *overview.Table) bool { return t.State == "waiting" })
	switch {
	case len(tables) == 0:
		return "Nothing is loaded yet"
	case troubled == 1:
		return tables[0].Name + " needs attention"
	case troubled > 1:
		return fmt.Sprintf("%d of %d tables need attention", troubled, len(tables))
	case waiting:
		return "Nothing is late"
	}
	return "Every day is loaded"
}

// firstShown returns the Monday of the calendar that ends with yesterday or, for a table loaded by hand, with its last day.
func firstShown(t *overview.Table, now time.Time) day.Day {
	today := day.Of(now.In(t.Zone))
	last := today - 1
	switch {
	case t.Scheduled():
	case t.First != nil:
		last = t.Last
	case t.LastRun != nil:
		last = t.LastRun.Day
	}
	if t.LastRun != nil && t.LastRun.Day <= today {
		last = max(last, t.LastRun.Day)
	}
	return last - day.Day((last.UTC().Weekday()+6)%7) - (daysShown - 7)
}

func newCard(t *overview.Table, anchor string, days []overview.Day, today day.Day) card {
	const mostUnusual = 3
	c := card{Table: t, Anchor: anchor}
	for seven := range slices.Chunk(days, 7) {
		w := week{Monday: seven[0].Day.UTC().Format("Jan 2")}
		if sunday := seven[6].Day.UTC(); sunday.Day() <= 7 || c.Weeks == nil {
			w.Month = sunday.Format("Jan")
		}
		for _, d := range seven {
			w.Cells = append(w.Cells, newCell(d, today))
			if d.VolumeFlag != "" || d.UpdateFlag != "" {
				c.Unusual = append(c.Unusual, newCell(d, today))
			}
		}
		c.Weeks = append(c.Weeks, w)
	}
	c.Unusual = c.Unusual[max(0, len(c.Unusual)-mostUnusual):]
	c.Plots = []plot{
		newPlot("inserted", days, func(d overview.Day) int64 { return d.Inserted }),
		newPlot("updated", days, func(d overview.Day) int64 { return d.Updated }),
		newPlot("deleted", days, func(d overview.Day) int64 { return d.Deleted }),
	}
	return c
}

func newCell(d overview.Day, today day.Day) cell {
	c := cell{Day: d, Number: d.Day.UTC().Day(), Label: d.Day.String() + " " + cmp.Or(d.State, "not owed"), Today: d.Day == today}
	if d.State == "loaded" {
		c.Label += ", " + human.Plural(int(d.Rows), "row")
		if c.Marked = d.LastStatus == "refused" || d.LastStatus == "failed"; c.Marked {
			c.Label += "; a later run " + d.LastStatus
		}
	}
	return c
}

// newPlot draws one kind of row on a scale of its own, or a few updates would vanish beside the inserts.
func newPlot(kind string, days []overview.Day, rows func(overview.Day) int64) plot {
	const dayWidth, height, leastHeight = 10, 100, 3
	p := plot{Kind: kind}
	for _, d := range days {
		p.Peak = max(p.Peak, rows(d))
	}
	for i, d := range days {
		if n := rows(d); n > 0 {
			h := max(leastHeight, int(height*n/p.Peak))
			p.Bars = append(p.Bars, bar{X: i*dayWidth + 1, Y: height - h, Height: h, Label: fmt.Sprintf("%s: %s %s", d.Day, human.Count(n), kind)})
		}
	}
	return p
}
