package schedule

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
)

// overdue returns the tables to announce as late. Of a group, those that lack files come first.
func (f *finding) overdue(now time.Time) []*look {
	lacking := f.lacking()
	if !slices.ContainsFunc(lacking, func(l *look) bool { return !now.Before(l.deadline(f.day)) }) {
		return nil
	}
	slices.SortStableFunc(lacking, func(a, b *look) int { return cmp.Compare(b.verdict, a.verdict) })
	return lacking
}

// announceLate announces the days that have passed their deadline, unless that has been done.
// They share a transaction, because the days that are due wait for it.
func (s *Scheduler) announceLate(ctx context.Context, now time.Time, findings ...finding) error {
	var labels []string
	var days []day.Day
	for _, f := range findings {
		for _, l := range f.overdue(now) {
			labels, days = append(labels, l.Label), append(days, f.day)
		}
	}
	if len(days) == 0 {
		return nil
	}
	type tableDay struct {
		Label string
		Day   day.Day
	}
	var marked []tableDay
	err := pgx.BeginFunc(ctx, s.Pool, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, `
			with overdue as (select * from unnest($1::text[], $2::date[]) with ordinality o(table_name, day, position)),
			marked as (
				insert into loader.sightings as s (table_name, day, late_at)
				select table_name, day, $3 from overdue o
				where not exists (select from loader.day_states where (table_name, day) = (o.table_name, o.day) and settled is not null)
				order by day, table_name collate "C"
				on conflict (table_name, day) do update set late_at = $3 where s.late_at is null
				returning table_name, day
			)
			select table_name, day from marked join overdue using (table_name, day) order by position`, labels, days, now)
		if marked, err = pgx.CollectRows(rows, pgx.RowToStructByPos[tableDay]); err != nil || len(marked) == 0 {
			return err
		}
		late := map[day.Day][]string{}
		for _, m := range marked {
			late[m.Day] = append(late[m.Day], m.Label)
		}
		return s.Outbox.AnnounceLate(ctx, tx, late, now)
	})
	for i := 0; err == nil && i < len(marked); i++ {
		s.Log.Warn().Str("table", marked[i].Label).Stringer("day", marked[i].Day).Msg("the day is late")
	}
	return err
}
