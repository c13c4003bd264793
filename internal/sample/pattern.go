package sample

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/source"
)

// spellings are the ways in which a path gives a day, the surest first.
var spellings = []string{
	"{date}", "{yyyy}/{mm}/{dd}", "year={yyyy}/month={mm}/day={dd}", "{yyyy}_{mm}_{dd}", "{yyyy}.{mm}.{dd}", "{yyyy}{mm}{dd}",
	"{yyyy}-{mm}/{dd}", "{dd}.{mm}.{yyyy}", "{dd}-{mm}-{yyyy}", "{mm}-{dd}-{yyyy}", "{dd}_{mm}_{yyyy}", "{mm}_{dd}_{yyyy}",
	"{dd}{mm}{yyyy}", "{mm}{dd}{yyyy}",
}

// periods are the folders that hold a day's neighbours too.
var periods = []string{"{yyyy}/{mm}", "year={yyyy}/month={mm}", "{yyyy}-{mm}", "{yyyy}{mm}", "year={yyyy}", "{yyyy}"}

var layouts = strings.NewReplacer("{date}", time.DateOnly, "{yyyy}", "2006", "{mm}", "01", "{dd}", "02")

func isDigitAt(text string, at int) bool {
	return at >= 0 && at < len(text) && text[at] >= '0' && text[at] <= '9'
}

// standsAlone reports whether text[from:to] is not a part of a longer number.
func standsAlone(text string, from, to int) bool {
	return !isDigitAt(text, from-1) && !isDigitAt(text, to)
}

// daysInPath returns what the last date in a location can mean: one day, or two for such as 03-04-2026.
func daysInPath(location string) (days []day.Day) {
	for to := len(location); to > 0 && days == nil; to-- {
		for _, spelling := range spellings {
			layout := layouts.Replace(spelling)
			from := to - len(layout)
			if from < 0 || !standsAlone(location, from, to) {
				continue
			}
			t, err := time.Parse(layout, location[from:to])
			if err == nil && t.Year() >= 1970 && t.Year() < 2100 && !slices.Contains(days, day.Of(t)) {
				days = append(days, day.Of(t))
			}
		}
	}
	return days
}

// onePartOfMany matches the names that Spark, Hive and their like make up anew for each file.
var onePartOfMany = regexp.MustCompile(`^(?:part[-_.]\d[^.]*(?:\.c\d+)?|data_\d[^.]*|\d{4,6}_\d[^.]*|[^.]*[0-9a-f]{8}-[0-9a-f]{4}-[^.]*)(\..*)?$`)

// patternOf puts placeholders where a location spells the day. If it does not, it is returned as it is.
func patternOf(location string, d day.Day) string {
	pattern := location
	for _, spelling := range spellings {
		text := source.Expand(spelling, d)
		for from := len(pattern) - len(text); from >= 0; from-- {
			if strings.HasPrefix(pattern[from:], text) && standsAlone(pattern, from, from+len(text)) {
				pattern = pattern[:from] + spelling + pattern[from+len(text):]
			}
		}
	}
	if !source.HasDate(pattern) {
		return location
	}
	for _, period := range periods {
		pattern = strings.ReplaceAll("/"+pattern, "/"+source.Expand(period, d)+"/", "/"+period+"/")[1:]
	}
	folder, name := path.Split(pattern)
	if part := onePartOfMany.FindStringSubmatch(name); part != nil && source.HasDate(folder) && !strings.ContainsAny(pattern, `?[\`) {
		return folder + "*" + path.Ext(part[1])
	}
	return pattern
}
