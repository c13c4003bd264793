package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Zones must not depend on what the machine has installed.

	"golang.org/x/text/encoding/htmlindex"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
)

const (
	oneDay      = 24 * time.Hour
	leastMemory = 64 << 20
)

// ParseMode reads swap, patch or upsert.
func ParseMode(text string) (Mode, error) { return oneOf(Swap, Patch, Upsert)(text) }

// ParseZone reads a name from the IANA time zone database.
func ParseZone(text string) (*time.Location, error) {
	if strings.EqualFold(text, "UTC") {
		return time.UTC, nil
	}
	// "Local" would give replicas different days, and means nothing to PostgreSQL.
	zone, err := time.LoadLocation(text)
	if err != nil || text == "" || text == "Local" || text == "localtime" {
		return nil, fault.Usagef("%q is not a time zone: write a name such as UTC or Europe/Berlin", text)
	}
	return zone, nil
}

// ParseDuration reads a duration such as 90s, 1h30m, 7d or 0.
func ParseDuration(text string) (time.Duration, error) {
	var days float64
	var err error
	rest := text
	if count, after, found := strings.Cut(text, "d"); found {
		days, err = strconv.ParseFloat(count, 64)
		rest = "0s" + after
	}
	duration, restErr := time.ParseDuration(rest)
	total := days*float64(oneDay) + float64(duration)
	if inRange := days >= 0 && duration >= 0 && total < math.MaxInt64; err != nil || restErr != nil || !inRange {
		return 0, fault.Usagef("%q is not a duration: write one such as 30s, 15m, 6h, 7d or 0", text)
	}
	return time.Duration(days*float64(oneDay)) + duration, nil
}

func wholeDays(text string) (int, error) {
	duration, err := ParseDuration(text)
	if err != nil || duration%oneDay != 0 {
		return 0, fmt.Errorf("%q is not a number of days: write one such as 400d, or 0 for ever", text)
	}
	return int(duration / oneDay), nil
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		choice := T(strings.ToLower(text))
		if !slices.Contains(choices, choice) {
			return "", fault.Usagef("%q is not one of %q", text, choices)
		}
		return choice, nil
	}
}

func anyText(text string) (string, error) { return text, nil }

func someText(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("is empty")
	}
	return text, nil
}

// trimmed drops the line end that a block scalar or a mounted secret brings along.
func trimmed(text string) (string, error) { return someText(strings.TrimSpace(text)) }

func boolean(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func negated(text string) (bool, error) {
	set, err := boolean(text)
	return !set, err
}

func countUpTo(most int) func(string) (int, error) {
	return func(text string) (int, error) {
		count, err := strconv.Atoi(text)
		if err != nil || count < 0 || count > most {
			return 0, fmt.Errorf("%q is not a whole number from 0 to %d", text, most)
		}
		return count, nil
	}
}

func numberUpTo(most float64, text string) (float64, bool) {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return number, err == nil && number >= 0 && number <= most
}

func ratio(text string) (float64, error) {
	number, ok := numberUpTo(1, text)
	if !ok {
		return 0, fmt.Errorf("%q is not a number from 0 to 1", text)
	}
	return number, nil
}

func rejectLimit(text string) (RejectLimit, error) {
	if number, isShare := strings.CutSuffix(text, "%"); isShare {
		if percent, ok := numberUpTo(100, number); ok {
			return RejectLimit{Percent: percent}, nil
		}
	} else if rows, err := strconv.ParseInt(text, 10, 64); err == nil && rows >= 0 {
		return RejectLimit{Rows: rows}, nil
	}
	return RejectLimit{}, fmt.Errorf("%q is neither a count of rows, such as 100, nor a share, such as 0.5%%", text)
}

var sizeWithUnit = regexp.MustCompile(`^([\d.]+) ?([MGT])I?B?$`)

// memorySize counts in powers of 1024, as PostgreSQL does.
func memorySize(text string) (int64, error) {
	if parts := sizeWithUnit.FindStringSubmatch(strings.ToUpper(text)); parts != nil {
		number, ok := numberUpTo(1<<20, parts[1])
		if size := int64(math.Ldexp(number, 20+10*strings.Index("MGT", parts[2]))); ok && size >= leastMemory {
			return size, nil
		}
	}
	return 0, fmt.Errorf("%q is not a size of at least 64MB: write one such as 512MB or 2GB", text)
}

func listenAddress(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", errors.New("needs a host and a port, such as 127.0.0.1:8080")
	}
	return text, nil
}

func firstDay(text string) (*day.Day, error) {
	first, err := day.Parse(text)
	return &first, err
}

func delimiter(text string) (string, error) {
	if text == `\t` || strings.EqualFold(text, "tab") {
		return "\t", nil
	}
	if len(text) != 1 || strings.ContainsAny(text, "\"\r\n") {
		return "", fmt.Errorf("%q cannot separate fields: write one ASCII character, or tab", text)
	}
	return text, nil
}

func encodingName(text string) (string, error) {
	if _, err := htmlindex.Get(text); err != nil {
		return "", fmt.Errorf("%q is not a known encoding: write one such as utf-8, utf-16le, windows-1252 or shift_jis", text)
	}
	return text, nil
}
