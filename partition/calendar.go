// Package partition finds where a day lives in a table, and changes it: by
// swapping in a stage that was built aside, or by patching rows in place.
package partition

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/table"
)

// Calendar ties the values of a column to days. A value is the number that
// binary COPY carries: days or microseconds since 2000, or yyyymmdd itself.
type Calendar struct {
	Column table.Column
	Zone   *time.Location
}

const (
	epoch       = day.Day(10957)
	epochMicros = int64(epoch) * 86400 * 1e6
	// No real day lies beyond these.
	firstDay, lastDay = day.Day(-719162), day.Day(2932895)
)

// NewCalendar returns the calendar of a column, or nil if its type tells no day.
func NewCalendar(column *table.Column, zone *time.Location) *Calendar {
	if column == nil {
		return nil
	}
	switch column.Type.Name {
	case "timestamptz":
		return &Calendar{Column: *column, Zone: zone}
	case "date", "timestamp", "int4", "int8":
		return &Calendar{Column: *column, Zone: time.UTC}
	}
	return nil
}

// Timed reports whether a day has many values.
func (c *Calendar) Timed() bool { return c.Column.Type.Category == "D" && c.Column.Type.Name != "date" }

// Start returns the day's first value.
func (c *Calendar) Start(d day.Day) int64 {
	switch {
	case c.Timed():
		return d.Start(c.Zone).UnixMicro() - epochMicros
	case c.Column.Type.Name == "date":
		return int64(d - epoch)
	}
	year, month, date := d.UTC().Date()
	return int64(year*10000 + int(month)*100 + date)
}

// Last returns the day's last value.
func (c *Calendar) Last(d day.Day) int64 {
	if c.Timed() {
		return c.Start(d+1) - 1
	}
	return c.Start(d)
}

// DayOf returns the day of a value, if it has one.
func (c *Calendar) DayOf(value int64) (day.Day, bool) {
	if value < c.Start(firstDay) || value > c.Last(lastDay) {
		return 0, false
	}
	switch {
	case c.Timed():
		return day.Of(time.UnixMicro(value + epochMicros).In(c.Zone)), true
	case c.Column.Type.Name == "date":
		return epoch + day.Day(value), true
	}
	d := day.Of(time.Date(int(value/10000), time.Month(value/100%100), int(value%100), 0, 0, 0, 0, time.UTC))
	return d, c.Start(d) == value
}

// Field returns the day's first value as a field.
func (c *Calendar) Field(d day.Day) []byte {
	field := pgcopy.AppendInt64(nil, c.Start(d))
	if name := c.Column.Type.Name; name == "date" || name == "int4" {
		return pgcopy.AppendField(nil, field[8:])
	}
	return field
}

const (
	timestampLayout   = "2006-01-02 15:04:05.999999"
	timestamptzLayout = timestampLayout + "-07"
)

// Text writes a value as the server does in UTC.
func (c *Calendar) Text(value int64) string {
	if c.Column.Type.Category == "N" {
		return strconv.FormatInt(value, 10)
	}
	d, ok := c.DayOf(value)
	switch {
	case !ok:
		return "(beyond the years 1 to 9999)"
	case !c.Timed():
		return d.String()
	case c.Column.Type.Name == "timestamp":
		return time.UnixMicro(value + epochMicros).UTC().Format(timestampLayout)
	}
	return time.UnixMicro(value + epochMicros).UTC().Format(timestamptzLayout)
}

func (c *Calendar) literal(value int64) string { return db.Literal(c.Text(value)) }

// parse reads a value of a partition's bound. What lies beyond all days becomes the least or greatest value.
func (c *Calendar) parse(text string) int64 {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if d, err := day.Parse(text); err == nil {
		return c.Start(d)
	}
	for _, layout := range []string{timestamptzLayout, timestampLayout} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UnixMicro() - epochMicros
		}
	}
	if text == "MINVALUE" || text == "-infinity" || text[len(text)-1] == 'C' {
		return math.MinInt64
	}
	return math.MaxInt64
}

// Condition is true for the rows of the days first to last; prefix qualifies the column.
func (c *Calendar) Condition(prefix string, first, last day.Day) string {
	return fmt.Sprintf("(%[1]s >= %s and %[1]s < %[3]s)", prefix+c.Column.SQL(), c.literal(c.Start(first)), c.literal(c.Start(last+1)))
}
