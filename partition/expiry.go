package partition

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/table"
)

// Expiry is rows that retention removes at once: the partitions that end with
// the day Last, and that day's rows which have no partition of their own.
type Expiry struct {
	Table       *table.Table
	Calendar    *Calendar
	First, Last day.Day
	Partitions  []table.Partition
	// Loose says that some of the rows share a table with days that stay.
	Loose bool

	// relations are the Partitions as Survey read them.
	relations []*table.Relation
	// from is the relation that has the loose rows.
	from string
}

// Expiries returns, oldest first, what the table holds of the days before limit.
// The map is nil unless the table is partitioned by the calendar's column.
func Expiries(ctx context.Context, q db.Querier, t *table.Table, c *Calendar, m *Map, limit day.Day) ([]*Expiry, error) {
	byDay := map[day.Day]*Expiry{}
	var expiries []*Expiry
	ending := func(last day.Day) *Expiry {
		if byDay[last] == nil {
			byDay[last] = &Expiry{Table: t, Calendar: c, First: last, Last: last}
			expiries = append(expiries, byDay[last])
		}
		return byDay[last]
	}
	loose := t.SQL()
	if m != nil {
		for partition, days := range m.wholeBefore(limit) {
			e := ending(days[1])
			e.First, e.Partitions = min(e.First, days[0]), append(e.Partitions, *partition)
		}
		if loose = ""; m.fallback != nil {
			loose = m.fallback.SQL()
		}
	}
	if loose != "" {
		days, err := c.daysBefore(ctx, q, loose, limit)
		if err != nil {
			return nil, err
		}
		for _, d := range days {
			ending(d).Loose = true
		}
	}
	for _, e := range expiries {
		slices.SortFunc(e.Partitions, func(a, b table.Partition) int { return cmp.Compare(a.OID, b.OID) })
		e.from = loose
	}
	slices.SortFunc(expiries, func(a, b *Expiry) int { return cmp.Compare(a.Last, b.Last) })
	return expiries, nil
}

// wholeBefore returns the partitions that can hold nothing of limit or later, with their first and last days.
func (m *Map) wholeBefore(limit day.Day) map[*table.Partition][2]day.Day {
	starts, ends := map[*table.Partition]int64{}, map[*table.Partition]int64{}
	for _, s := range m.spans {
		if _, seen := starts[s.partition]; !seen {
			starts[s.partition], ends[s.partition] = math.MaxInt64, math.MinInt64
		}
		starts[s.partition], ends[s.partition] = min(starts[s.partition], s.start), max(ends[s.partition], s.end)
	}
	found := map[*table.Partition][2]day.Day{}
	for partition, end := range ends {
		if end <= m.Start(limit) && end > m.Start(firstDay) {
			found[partition] = [2]day.Day{m.dayUpTo(starts[partition]), m.dayUpTo(end - 1)}
		}
	}
	return found
}

// dayUpTo returns the last day that does not begin after value, else the first of all days.
func (c *Calendar) dayUpTo(value int64) day.Day {
	later := sort.Search(int(lastDay-firstDay), func(n int) bool { return c.Start(firstDay+day.Day(n)) > value })
	return firstDay + day.Day(max(later-1, 0))
}

// daysBefore returns the days before limit of which a relation has rows.
func (c *Calendar) daysBefore(ctx context.Context, q db.Querier, relation string, limit day.Day) ([]day.Day, error) {
	value := c.Column.SQL()
	if c.Timed() {
		// Every zone's days begin on a quarter of an hour.
		value = "date_bin('15 minutes', " + value + ", '2000-01-01')"
	}
	rows, _ := q.Query(ctx, fmt.Sprintf("select value::text from (select distinct %s as value from %s where %s) v",
		value, relation, c.Condition("", firstDay+1, limit-1)), db.Unprepared)
	var days []day.Day
	var text string
	_, err := pgx.ForEachRow(rows, []any{&text}, func() error {
		days = append(days, c.dayUpTo(c.parse(text)))
		return nil
	})
	return days, err
}

// scopes are the rows, relation by relation.
func (e *Expiry) scopes() []Scope {
	var scopes []Scope
	for _, p := range e.Partitions {
		scopes = append(scopes, Scope{From: p.SQL(), Where: "true"})
	}
	if e.Loose {
		scopes = append(scopes, Scope{From: e.from, Where: e.Calendar.Condition("t.", e.Last, e.Last)})
	}
	return scopes
}

// Count returns how many rows there are.
func (e *Expiry) Count(ctx context.Context, q db.Querier) (rows int64, err error) {
	for _, scope := range e.scopes() {
		var some int64
		if err := q.QueryRow(ctx, "select count(*) from "+scope.SQL(), db.Unprepared).Scan(&some); err != nil {
			return 0, err
		}
		rows += some
	}
	return rows, nil
}

// Any reports whether there is a row.
func (e *Expiry) Any(ctx context.Context, q db.Querier) (bool, error) {
	for _, scope := range e.scopes() {
		if found, err := scope.Any(ctx, q); err != nil || found {
			return found, err
		}
	}
	return false, nil
}

// Survey reads the partitions. It refuses where the rows have to stay, and
// says why they must be deleted one by one where a drop would do harm.
func (e *Expiry) Survey(ctx context.Context, q db.Querier) (obstacle string, err error) {
	e.relations = nil
	for _, p := range e.Partitions {
		r, err := table.ReadRelation(ctx, q, p.SQL())
		switch {
		case err != nil:
			return "", err
		case r.OID != p.OID:
			return "", ErrRedefined
		case r.Kind == "f":
			return "", fault.Refusef("partition %s is kept, because it is a foreign table: detach it yourself", r.Label)
		case !r.Owned || !e.Table.Owned:
			return "", fault.Refusef("partition %s is kept, because only a member of the table's owner can drop it", r.Label)
		case len(r.Dependents) > 0:
			return "", fault.Refusef("partition %s is kept, because %s is bound to it: drop that, or point it at %s", r.Label, r.Dependents[0], e.Table.Label)
		}
		e.relations = append(e.relations, r)
	}
	if e.Loose {
		return "rows of the day have no partition of their own", nil
	}
	if occupied, err := e.Any(ctx, q); err != nil || !occupied {
		return "", err
	}
	for _, r := range e.relations {
		if len(r.Publications) > 0 {
			return fmt.Sprintf("publication %s would not tell subscribers of a drop", r.Publications[0].Name), nil
		}
	}
	// DETACH would join the partition with the other table while readers wait.
	if keys := e.referrers(); len(keys) > 0 {
		return fmt.Sprintf("foreign key %s of %s points at the table", keys[0].Name, keys[0].Table), nil
	}
	return "", nil
}

func (e *Expiry) referrers() []table.Referrer {
	keys := slices.Clone(e.Table.Referrers)
	for _, r := range e.relations {
		for _, key := range r.Referrers {
			if !slices.ContainsFunc(keys, func(known table.Referrer) bool {
				return known.OID == key.OID && slices.Equal(known.Columns, key.Columns)
			}) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// RefuseIfReferenced fails if a row points at these, other than a row of leaving
// up to its last day. Deleting would then either fail or reach into another table.
func (e *Expiry) RefuseIfReferenced(ctx context.Context, q db.Querier, leaving []*Expiry) error {
	for _, key := range e.referrers() {
		refers := fmt.Sprintf("(%s) = (%s)", db.Idents("r.", key.Columns), db.Idents("t.", key.TargetColumns))
		for _, other := range leaving {
			if other.Table.OID == key.OID {
				refers += " and " + other.Calendar.Condition("r.", firstDay+1, other.Last) + " is not true"
			}
		}
		for _, scope := range e.scopes() {
			found, err := scope.And("exists (select 1 from "+key.Table+" r where "+refers+")").Any(ctx, q)
			if err != nil || found {
				return cmp.Or(err, fault.Refusef("the rows are kept, because rows of %s point at them (foreign key %s): "+
					"delete those, or give that table a retain that is no longer", key.Table, key.Name))
			}
		}
	}
	return nil
}

// Delete deletes the rows, unless another row points at them, and returns how many.
func (e *Expiry) Delete(ctx context.Context, tx pgx.Tx) (rows int64, err error) {
	// Nobody can make a row point at these between the look and the delete.
	if cascading := slices.DeleteFunc(e.referrers(), func(key table.Referrer) bool { return !key.Cascades }); len(cascading) > 0 {
		if _, err := tx.Exec(ctx, pin(e.Table, e.scopes(), cascading)); err != nil {
			return 0, err
		}
	}
	if err := e.RefuseIfReferenced(ctx, tx, []*Expiry{e}); err != nil {
		return 0, err
	}
	for _, scope := range e.scopes() {
		tag, err := tx.Exec(ctx, "delete from "+scope.SQL())
		if err != nil {
			return 0, err
		}
		rows += tag.RowsAffected()
	}
	return rows, nil
}
