// Package fault holds the errors that decide a command's exit status.
//
// Error() never contains a cell value, so it is safe in the run log and in
// notifications. Detail adds the values, for the person at the terminal.
package fault

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Usage is a wrong call or config.
type Usage struct{ Message string }

func (u *Usage) Error() string { return u.Message }

// Usagef returns a *Usage.
func Usagef(format string, args ...any) error {
	return &Usage{Message: fmt.Sprintf(format, args...)}
}

// Reject is one bad value, or one bad row when Column is empty.
type Reject struct {
	File string
	// Line counts from 1; it is 0 for a row that no file holds.
	Line int64
	// ByRow says that Line counts rows, as in Parquet.
	ByRow  bool
	Column string
	Value  string
	// Cause says what is wrong and the way out, and never quotes Value.
	Cause string
}

// Refusal is input that will not load until it, or the config, changes.
type Refusal struct {
	// Cause never quotes a cell value.
	Cause string
	// Rejects are the first several examples.
	Rejects []Reject
}

// Refusef returns a *Refusal without examples.
func Refusef(format string, args ...any) error {
	return &Refusal{Cause: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.describe(false) }

func (r *Refusal) describe(withValues bool) string {
	lines := []string{r.Cause}
	for _, reject := range r.Rejects {
		lines = append(lines, "  "+reject.describe(withValues))
	}
	return strings.Join(lines, "\n")
}

const shownRunes = 200

func (r Reject) describe(withValue bool) string {
	var place []string
	if r.File != "" {
		place = append(place, r.File)
	}
	switch {
	case r.Line > 0 && r.ByRow:
		place = append(place, fmt.Sprintf("row %d", r.Line))
	case r.Line > 0:
		place = append(place, fmt.Sprintf("line %d", r.Line))
	}
	if r.Column != "" {
		place = append(place, "column "+r.Column)
	}
	if withValue && r.Value != "" {
		place = append(place, "value "+Quote(r.Value))
	}
	if len(place) == 0 {
		return r.Cause
	}
	return strings.Join(place, ", ") + ": " + r.Cause
}

// Quote returns a cell value as a terminal may show it: escaped, and cut if it is long.
func Quote(value string) string {
	runes := 0
	for at := range value {
		if runes++; runes > shownRunes {
			return strconv.Quote(value[:at] + "…")
		}
	}
	return strconv.Quote(value)
}

// Detail returns err's message with the cell values that a Refusal holds.
func Detail(err error) string {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return strings.Replace(err.Error(), refusal.Error(), refusal.describe(true), 1)
	}
	return err.Error()
}

// IsRefusal reports whether err is or wraps a *Refusal.
func IsRefusal(err error) bool {
	_, ok := errors.AsType[*Refusal](err)
	return ok
}

// IsUsage reports whether err is or wraps a *Usage.
func IsUsage(err error) bool {
	_, ok := errors.AsType[*Usage](err)
	return ok
}

// SubscribersLack is the Usage of a load that would create tables which a publication's subscribers lack.
type SubscribersLack struct{ Publication, DDL string }

func (s *SubscribersLack) Error() string { return s.Unwrap().Error() }

func (s *SubscribersLack) Unwrap() error {
	return Usagef("publication %s would send new tables, and a subscriber that lacks them stops; nothing was created. "+
		"Run this on each subscriber, go on with --subscribers-ready (subscribers_ready: true in the config), "+
		"then run ALTER SUBSCRIPTION ... REFRESH PUBLICATION there:\n\n%s", s.Publication, s.DDL)
}
