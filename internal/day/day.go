// Package day is a calendar date with no time and no zone.
package day

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// Day counts days from 1970-01-01, so days compare and add as integers.
type Day int32

const secondsPerDay = 24 * 60 * 60

// Of returns the date that t shows in its own zone.
func Of(t time.Time) Day {
	year, month, date := t.Date()
	return Day(time.Date(year, month, date, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay)
}

// Parse reads YYYY-MM-DD.
func Parse(text string) (Day, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a day: write it as YYYY-MM-DD", text)
	}
	return Of(t), nil
}

// UTC returns the day's midnight in UTC.
func (d Day) UTC() time.Time { return time.Unix(int64(d)*secondsPerDay, 0).UTC() }

// Start returns the first instant of the day in zone, also where daylight
// saving skips midnight or repeats it.
func (d Day) Start(zone *time.Location) time.Time {
	year, month, date := d.UTC().Date()
	t := time.Date(year, month, date, 0, 0, 0, 0, zone)
	begin, end := t.ZoneBounds()
	if Of(t) < d {
		return end
	}
	if before := begin.Add(-time.Second); !begin.IsZero() && Of(before) == d {
		_, offset := before.Zone()
		return d.UTC().Add(-time.Duration(offset) * time.Second).In(zone)
	}
	return t
}

func (d Day) String() string { return d.UTC().Format(time.DateOnly) }

// Compact returns the day as YYYYMMDD.
func (d Day) Compact() string { return d.UTC().Format("20060102") }

// MarshalText implements encoding.TextMarshaler.
func (d Day) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Day) UnmarshalText(text []byte) (err error) {
	*d, err = Parse(string(text))
	return err
}

// DateValue lets pgx send a Day as a date.
func (d Day) DateValue() (pgtype.Date, error) { return pgtype.Date{Time: d.UTC(), Valid: true}, nil }

// Value lets pgx send a Day where it has not asked the server for the parameter's type.
func (d Day) Value() (driver.Value, error) { return d.String(), nil }

// ScanDate lets pgx read a date into a Day.
func (d *Day) ScanDate(date pgtype.Date) error {
	if !date.Valid || date.InfinityModifier != pgtype.Finite {
		return errors.New("a day is neither NULL nor infinite")
	}
	*d = Of(date.Time)
	return nil
}
