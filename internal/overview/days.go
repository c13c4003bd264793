package overview

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/runlog"
)

// Gap is a stretch of days that are owed and not loaded, all in one state.
type Gap struct {
	From day.Day `json:"from"`
	To   day.Day `json:"to"`
	// State is "missing", "late", "refused" or "failed", as in loader.days.
	State string `json:"state"`
}

func (g Gap) String() string {
	if g.From == g.To {
		return g.From.String() + " " + g.State
	}
	return g.From.String() + " to " + g.To.String() + " " + g.State
}

// ListGaps writes the latest few gaps.
func (t *Table) ListGaps(most int) string {
	var parts []string
	for _, gap := range t.Gaps[max(0, len(t.Gaps)-most):] {
		parts = append(parts, gap.String())
	}
	if len(t.Gaps) > most {
		parts = append(parts, "and earlier ones")
	}
	return strings.Join(parts, ", ")
}

func (t *Table) overdue(d day.Day, now time.Time) bool {
	return t.Scheduled() && (d + 1).Start(t.Zone).Add(*t.deadline).Before(now)
}

// gapState is the state of a day that is not settled.
func (t *Table) gapState(d day.Day, lastStatus string, now time.Time) string {
	switch {
	case lastStatus == "refused" || lastStatus == "failed":
		return lastStatus
	case t.First == nil || d < *t.First || d > t.Last:
		return ""
	case t.overdue(d, now):
		return "late"
	}
	return "missing"
}

// unsure returns the first day that may be a gap.
func (t *Table) unsure() day.Day {
	counted := t.start
	if counted == nil {
		counted = t.firstSettled
	}
	if t.Watermark != nil && counted != nil && *counted <= *t.First {
		return max(*t.First, *t.Watermark+1)
	}
	return *t.First
}

func readGaps(ctx context.Context, q db.Querier, tables []*Table, now time.Time) error {
	var names []string
	var firsts []day.Day
	for _, t := range tables {
		if t.First != nil {
			names, firsts = append(names, t.Name), append(firsts, t.unsure())
		}
	}
	type known struct{ settled, refused, failed []int32 }
	var name string
	var row known
	days := map[string]known{}
	rows, _ := q.Query(ctx, `
		select name, found.* from unnest($1::text[], $2::date[]) t(name, first), lateral (
			select array_agg(n) filter (where settled is not null),
				array_agg(n) filter (where settled is null and last_status = 'refused'),
				array_agg(n) filter (where settled is null and last_status = 'failed')
			from (select day - date '1970-01-01' as n, * from loader.day_states where table_name = name and day >= first) s) found`, names, firsts)
	_, err := pgx.ForEachRow(rows, []any{&name, &row.settled, &row.refused, &row.failed}, func() error {
		days[name], row = row, known{}
		return nil
	})
	for _, t := range tables {
		statuses := map[day.Day]string{}
		for status, list := range map[string][]int32{"refused": days[t.Name].refused, "failed": days[t.Name].failed} {
			for _, d := range list {
				statuses[day.Day(d)] = status
			}
		}
		t.findGaps(days[t.Name].settled, statuses, now)
		t.State = t.state()
	}
	return unlessAbsent(err)
}

func (t *Table) findGaps(settled []int32, statuses map[day.Day]string, now time.Time) {
	if t.Gaps = []Gap{}; t.First == nil {
		return
	}
	slices.Sort(settled)
	for d := t.unsure(); d <= t.Last; d++ {
		if len(settled) > 0 && settled[0] == int32(d) {
			settled = settled[1:]
			continue
		}
		if t.GapDays++; t.overdue(d, now) {
			t.LateDays++
		}
		state := t.gapState(d, statuses[d], now)
		if last := len(t.Gaps) - 1; last >= 0 && t.Gaps[last].To == d-1 && t.Gaps[last].State == state {
			t.Gaps[last].To = d
		} else {
			t.Gaps = append(t.Gaps, Gap{From: d, To: d, State: state})
		}
	}
	complete := t.Last
	if len(t.Gaps) > 0 {
		complete = t.Gaps[0].From - 1
	}
	t.LagDays = new(max(0, int(day.Of(now.In(t.Zone))-1-complete)))
}

func (t *Table) state() string {
	troubled := slices.IndexFunc(t.Gaps, func(g Gap) bool { return g.State == "refused" || g.State == "failed" })
	switch {
	case t.absent:
		return "absent"
	case t.LateDays > 0:
		return "late"
	case t.LastRun != nil && (t.LastRun.Status == runlog.Refused || t.LastRun.Status == runlog.Failed):
		return string(t.LastRun.Status)
	case troubled >= 0:
		return t.Gaps[troubled].State
	case t.GapDays > 0 || t.First == nil:
		return "waiting"
	}
	return "ok"
}

// Troubled reports whether somebody should look at the table.
func (t *Table) Troubled() bool { return t.State != "ok" && t.State != "waiting" }

// Day is one day of one table.
type Day struct {
	Day day.Day
	// State is as in loader.days, or "dropped", or empty for a day that is not owed.
	State string
	// RunID is the run to look at: the latest if that went wrong, else the live one; 0 if there is none.
	RunID      int64
	LastStatus string
	// Rows is the day's volume, and the others are sums over its runs.
	Rows, Inserted, Updated, Deleted int64
	// VolumeFlag and UpdateFlag are as in loader.daily_summary.
	VolumeFlag, UpdateFlag string
}

// Days returns the days from first to last.
func (t *Table) Days(ctx context.Context, q db.Querier, first, last day.Day, now time.Time) ([]Day, error) {
	rows, _ := q.Query(ctx, `
		select day, coalesce(settled, ''),
			coalesce(case when last_status in ('refused', 'failed') then last_run_id end, live_run_id, last_run_id, 0), coalesce(last_status, ''),
			coalesce(rows, 0), coalesce(inserted, 0), coalesce(updated, 0), coalesce(deleted, 0), coalesce(volume_flag, ''), coalesce(update_flag, '')
		from loader.day_states
		left join (select * from loader.daily_summary where table_name = $1 and day between $2 and $3) summary using (table_name, day)
		where table_name = $1 and day between $2 and $3`, t.Name, first, last)
	logged, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Day])
	days := make([]Day, last-first+1)
	for _, d := range logged {
		days[d.Day-first] = d
	}
	for i := range days {
		d := &days[i]
		if d.Day = first + day.Day(i); d.State == "" {
			d.State = t.gapState(d.Day, d.LastStatus, now)
		}
	}
	return days, unlessAbsent(err)
}
