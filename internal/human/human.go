// Package human writes numbers, times and foreign text for people to read.
package human

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Count writes 1234567 as 1,234,567.
func Count(n int64) string { return humanize.Comma(n) }

// Plural writes a count with its noun.
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(int64(n)) + " " + noun
}

// Bytes writes a size such as 240 MB.
func Bytes(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }

// Millis writes a duration, given in milliseconds, to about three digits.
func Millis(ms float64) string {
	switch {
	case ms > 0 && ms < 9.95:
		return fmt.Sprintf("%.1f ms", ms)
	case ms < 999.5:
		return fmt.Sprintf("%.0f ms", ms)
	case ms < 59_950:
		return fmt.Sprintf("%.1f s", ms/1000)
	}
	seconds := int64(ms/1000 + 0.5)
	if seconds < 3600 {
		return fmt.Sprintf("%d min %d s", seconds/60, seconds%60)
	}
	return fmt.Sprintf("%d h %d min", seconds/3600, seconds/60%60)
}

// Relative writes how long ago t was, or how soon it will be.
func Relative(t, now time.Time) string {
	var span string
	switch gap := now.Sub(t).Abs(); {
	case gap < time.Minute && t.After(now):
		return "within a minute"
	case gap < time.Minute:
		return "just now"
	case gap < time.Hour:
		span = fmt.Sprintf("%d min", gap/time.Minute)
	case gap < 48*time.Hour:
		span = fmt.Sprintf("%d h", gap/time.Hour)
	default:
		span = Plural(int(gap.Hours()/24), "day")
	}
	if t.After(now) {
		return "in " + span
	}
	return span + " ago"
}

// Printable replaces the characters that would steer a terminal, and keeps line ends.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

var plainWord = regexp.MustCompile(`^[\w./:=,+@%-]+$`)

// ShellWord quotes a word for a command that the reader may paste.
func ShellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
