package pgcopy

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// The server reads some dates and times by its settings or by its clock. Those never reach it.
var (
	// ErrDate is the cause for a text that is no date, or has more than one reading.
	ErrDate = errors.New("not a date that can be read only one way; write it as YYYY-MM-DD")

	errRelative = errors.New("means another moment each time it is loaded; write the date or time itself")
	errNoOffset = errors.New("has no offset, and its zone's changes through the year; add one, such as +02")
	errOffset   = errors.New("has an offset that its type would ignore; remove it, or use a type with time zone")
)

const monthName = `(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)`

var (
	relativeWord = regexp.MustCompile(`(?i)(^|[^a-z])(now|today|tomorrow|yesterday)([^a-z]|$)`)
	// certainDate has the year first, or a year in full beside the month's name, or no fields at all.
	certainDate = regexp.MustCompile(`(?i)^(\d{4,7}[-/. ]\d{1,2}[-/. ]\d|\d{4}-\d{3}$|\d{8}(\D|$)|j\d+$|epoch$|[-+]?infinity$)` +
		`|` + monthName + `(.*[/., ]|[a-z]*-(\d\d?-)?)\d{4}(\D|$)|^\d{4}[-/. ]` + monthName + `|^\d{1,2}` + monthName + `\d{4}`)
	// A composite's fields may be text, so only those that are a date or time in full count.
	relativeField  = regexp.MustCompile(`(?i)^(now|today|tomorrow|yesterday)([ t]+\d[\d:.+ -]*)?$`)
	ambiguousField = regexp.MustCompile(`(?i)^\d{1,2}[-/.](\d{1,2}[-/.](\d\d|\d{4})|` + monthName + `[-/.]\d\d)([ t]+\d[\d:.+ amp-]*)?$`)
	trailingOffset = regexp.MustCompile(`(?i):\d\d(\.\d*)?\s*([ap]m\s*)?(z|utc|gmt|[-+][\d:]+)$`)
	nanoseconds    = regexp.MustCompile(`((?::\d\d|[T ]\d{6})\.\d{6})\d+`)
)

// checkMoment refuses a date or timestamp at which the server would have to guess.
func checkMoment(text []byte) error {
	switch {
	case relativeWord.Match(text):
		return errRelative
	case !certainDate.Match(text):
		return ErrDate
	}
	return nil
}

// makeup is what a type is made of, through arrays, ranges, composites and domains.
type makeup struct {
	// oids has the type itself and all its parts.
	oids      []uint32
	composite bool
}

func (m makeup) has(oids ...uint32) bool {
	return slices.ContainsFunc(oids, func(oid uint32) bool { return slices.Contains(m.oids, oid) })
}

// prepare returns text as the server may read it, or why it may not.
func (m makeup) prepare(text string, utc bool) (string, error) {
	dated := m.has(pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID)
	if !dated && !m.has(pgtype.TimeOID, pgtype.TimetzOID, pgtype.IntervalOID) {
		return text, nil
	}
	parts := []string{text}
	if len(m.oids) > 1 {
		parts = splitLiteral(text)
	}
	for _, part := range parts {
		if err := m.check(trimSpace([]byte(part)), dated, utc); err != nil {
			return "", err
		}
	}
	if m.composite {
		return text, nil
	}
	return nanoseconds.ReplaceAllString(text, "$1"), nil
}

func (m makeup) check(part []byte, dated, utc bool) error {
	nested := len(m.oids) > 1
	switch {
	case nested && (len(part) == 0 || isWord(part, "null") || isWord(part, "empty")):
	case m.composite && relativeField.Match(part), !m.composite && relativeWord.Match(part):
		return errRelative
	case m.composite && dated && ambiguousField.Match(part):
		return ErrDate
	case m.composite:
	case nested && m.has(pgtype.TimestampOID) && trailingOffset.Match(part):
		return errOffset
	case dated:
		return checkMoment(part)
	case m.has(pgtype.TimetzOID) && !utc && !trailingOffset.Match(part):
		return errNoOffset
	}
	return nil
}

var arrayBounds = regexp.MustCompile(`^\s*(\[[-+\d:]+\])+\s*=`)

// splitLiteral returns the innermost parts of an array, range or composite.
func splitLiteral(text string) []string {
	text = strings.NewReplacer(`"`, "", `\`, "").Replace(arrayBounds.ReplaceAllString(text, ""))
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("{}[](),", r) })
}
