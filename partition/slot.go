package partition

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/table"
)

// Slot is a day's place among a table's partitions.
type Slot struct {
	// Holders are the partitions, other than the default, that take rows of the day.
	Holders []table.Partition
	// Exact says that one partition takes the day and nothing else, or will once it is made.
	Exact   bool
	Default *table.Partition
	// Sibling is the partition that a missing one takes after, if there is any.
	Sibling *table.Partition

	// Schema, Name and Bound are those of the exact holder, or of the missing partition.
	Schema, Name, Bound string
	// Check is a condition from which the server can prove Bound.
	Check string
}

// Missing reports whether the day has no partition of its own.
func (s Slot) Missing() bool { return len(s.Holders) == 0 }

// Map is a table's partitions, placed on the calendar of its partition column.
type Map struct {
	*Calendar
	table    *table.Table
	spans    []span
	fallback *table.Partition
}

// span is the values from start up to end: a range partition, or one value of a list.
type span struct {
	partition  *table.Partition
	start, end int64
	alone      bool
}

var boundValue = regexp.MustCompile(`'([^']+)'|-?\d+|MINVALUE|MAXVALUE|NULL`)

// NewMap returns the map of a table, or nil if it is not partitioned by day.
func NewMap(t *table.Table, zone *time.Location) *Map {
	calendar := NewCalendar(t.Column(t.PartitionColumn), zone)
	if calendar == nil || t.Strategy == "h" {
		return nil
	}
	m := &Map{Calendar: calendar, table: t}
	for i := range t.Partitions {
		p := &t.Partitions[i]
		var values []int64
		for _, text := range boundValue.FindAllString(p.Bound, -1) {
			values = append(values, calendar.parse(strings.Trim(text, "'")))
		}
		switch {
		case p.Bound == "DEFAULT":
			m.fallback = p
		case t.Strategy == "r":
			m.spans = append(m.spans, span{partition: p, start: values[0], end: values[1], alone: true})
		default:
			for _, value := range values {
				m.spans = append(m.spans, span{partition: p, start: value, end: max(value, value+1), alone: len(values) == 1})
			}
		}
	}
	return m
}

// Locate returns the slot of a day.
func (m *Map) Locate(d day.Day) (Slot, error) {
	slot := Slot{Default: m.fallback}
	holders := m.overlapping(d, d)
	if len(holders) == 0 {
		return m.plan(slot, d)
	}
	for _, s := range holders {
		if err := m.checkZone(s); err != nil {
			return slot, err
		}
		slot.Holders = append(slot.Holders, *s.partition)
	}
	s := holders[0]
	if first, last, whole := m.days(s); whole && s.alone && first == d && last == d {
		slot.Exact, slot.Schema, slot.Name = true, s.partition.Schema, s.partition.Name
		slot.Bound, slot.Check = m.bound(s.start, s.end)
	}
	return slot, nil
}

func (m *Map) overlapping(first, last day.Day) []span {
	start, end := m.Start(first), m.Last(last)
	var found []span
	for _, s := range m.spans {
		if s.start <= end && start < s.end {
			found = append(found, s)
		}
	}
	return found
}

// days returns the days that a span begins and ends in, and whether it holds all of both.
func (m *Map) days(s span) (first, last day.Day, whole bool) {
	first, ok := m.DayOf(s.start)
	if !ok {
		return 0, 0, false
	}
	if m.table.Strategy == "l" {
		return first, first, m.Start(first) == s.start
	}
	// In yyyymmdd, both 20260931 and 20261001 end September.
	for back := int64(1); back < 9000; back++ {
		if last, ok = m.DayOf(s.end - back); ok || m.Column.Type.Category != "N" {
			break
		}
	}
	return first, last, ok && m.Start(first) == s.start && m.Last(last) < s.end
}

// checkZone stops a load whose days would begin at another hour than the partitions' do.
func (m *Map) checkZone(s span) error {
	const shortestDay = 23 * int64(time.Hour/time.Microsecond)
	d, bounded := m.DayOf(s.start)
	if m.Column.Type.Name != "timestamptz" || !bounded || m.Start(d) == s.start || m.table.Strategy == "r" && s.end < s.start+shortestDay {
		return nil
	}
	return fault.Usagef("partition %s begins at %s, which is not midnight in %s: set the table's timezone (--timezone) to the zone in which its days begin",
		s.partition.Name, m.Text(s.start), m.Zone)
}

// plan describes the partition to make for a day that has none.
func (m *Map) plan(slot Slot, d day.Day) (Slot, error) {
	first, last := d, d
	slot.Schema, slot.Name = m.table.Schema, fit(m.table.Name, "_"+d.Compact())
	if sibling, ok := m.nearest(d); ok {
		if err := m.checkZone(sibling); err != nil {
			return slot, err
		}
		slot.Sibling, slot.Schema = sibling.partition, sibling.partition.Schema
		from, to, whole := m.days(sibling)
		begin, end, periodic := periodLike(from, to, d)
		if whole && periodic && len(m.overlapping(begin, end)) == 0 {
			first, last = begin, end
			if name, ok := redate(sibling.partition.Name, from, first); ok {
				slot.Name = name
			}
		}
	}
	slot.Exact = first == last
	slot.Bound, slot.Check = m.bound(m.Start(first), m.Start(last+1))
	return slot, nil
}

// nearest returns the last partition before a day, else the first after it. One
// that is open-ended, such as an archive, is no example for a day's.
func (m *Map) nearest(d day.Day) (nearest span, found bool) {
	at, earliest, latest := m.Start(d), m.Start(firstDay), m.Last(lastDay)
	for _, s := range m.spans {
		if s.start < earliest || s.end > latest {
			continue
		}
		before, haveBefore := s.start < at, nearest.start < at
		if !found || before && (!haveBefore || s.start > nearest.start) || !before && !haveBefore && s.start < nearest.start {
			nearest, found = s, true
		}
	}
	return nearest, found
}

// periodLike returns the day, week, month, quarter or year around d, if from..to is one.
func periodLike(from, to, d day.Day) (first, last day.Day, ok bool) {
	if length := to - from + 1; length == 1 || length == 7 {
		first = d - ((d-from)%length+length)%length
		return first, first + length - 1, true
	}
	for _, months := range []int{1, 3, 12} {
		around := func(d day.Day) (day.Day, day.Day) {
			year, month, _ := d.UTC().Date()
			start := time.Date(year, month-time.Month((int(month)-1)%months), 1, 0, 0, 0, 0, time.UTC)
			return day.Of(start), day.Of(start.AddDate(0, months, -1))
		}
		if begin, end := around(from); begin == from && end == to {
			first, last = around(d)
			return first, last, true
		}
	}
	return d, d, false
}

func (m *Map) bound(start, end int64) (bound, check string) {
	column := m.Column.SQL()
	if m.table.Strategy == "l" {
		return fmt.Sprintf("FOR VALUES IN ('%s')", m.Text(start)), fmt.Sprintf("%s is not null and %[1]s = %s", column, m.literal(start))
	}
	return fmt.Sprintf("FOR VALUES FROM ('%s') TO ('%s')", m.Text(start), m.Text(end)),
		fmt.Sprintf("%s is not null and %[1]s >= %s and %[1]s < %[3]s", column, m.literal(start), m.literal(end))
}

// Covering is true for the rows of all these days, and maybe others; prefix qualifies the column.
func (m *Map) Covering(prefix string, days []day.Day) string {
	const mostListed = 100
	if len(days) > mostListed {
		return m.Condition(prefix, slices.Min(days), slices.Max(days))
	}
	conditions := []string{"false"}
	for _, d := range days {
		conditions = append(conditions, m.Condition(prefix, d, d))
	}
	return "(" + strings.Join(conditions, " or ") + ")"
}
