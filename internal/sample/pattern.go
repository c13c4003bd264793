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

const hours, sixty = `(?:[01]\d|2[0-3])`, `[0-5]\d`

var (
	compactTime = regexp.MustCompile(`^` + hours + sixty + sixty + `(?:\D|$)`)
	// timeOfDay matches the time that follows a date's placeholder, between what comes before and after it.
	timeOfDay = regexp.MustCompile(`(\{(?:date|dd|yyyy)\}[-_.T ]?)` + hours + `[-_.:]?` + sixty + `(?:[-_.:]?` + sixty + `(?:[._]?\d{3,9})?)?(\D|$)`)
)

// standsAlone reports whether text[from:to] is not a part of a longer number, other than yyyymmddhhmmss.
func standsAlone(text string, from, to int) bool {
	return !isDigitAt(text, from-1) && (!isDigitAt(text, to) || compactTime.MatchString(text[to:]))
}

// orderIn returns the date order of a spelling, or nothing if the year comes first.
func orderIn(spelling string) string {
	return map[string]string{"{dd}": "dmy", "{mm}": "mdy"}[spelling[:4]]
}

// daysInPath returns what the last date in a location can mean: one day, or two for such as 03-04-2026 without an order.
func daysInPath(location, order string) (days []day.Day) {
	for to := len(location); to > 0 && days == nil; to-- {
		for _, spelling := range spellings {
			layout := layouts.Replace(spelling)
			from := to - len(layout)
			if from < 0 || !standsAlone(location, from, to) {
				continue
			}
			t, err := time.Parse(layout, location[from:to])
			switch {
			case err != nil || t.Year() < 1970 || t.Year() >= 2100:
			case order != "" && order == orderIn(spelling):
				return []day.Day{day.Of(t)}
			case !slices.Contains(days, day.Of(t)):
				days = append(days, day.Of(t))
			}
		}
	}
	return days
}

// onePartOfMany matches the names that Spark, Hive and their like make up anew for each file.
var onePartOfMany = regexp.MustCompile(`^(?:part[-_.]\d[^.]*(?:\.c\d+)?|data_\d[^.]*|\d{4,6}_\d[^.]*|[^.]*[0-9a-f]{8}-[0-9a-f]{4}-[^.]*)(\..*)?$`)

// patternOf puts placeholders where a location spells the day. If it does not, or if
// there is no order to tell the day from the month in such as 09-09-2026, it is returned as it is.
func patternOf(location string, d day.Day, order string) string {
	pattern := location
	for _, spelling := range spellings {
		text := source.Expand(spelling, d)
		// As in a file's values, dots put the day first unless the order says otherwise.
		doubtful := orderIn(spelling) != "" && d.UTC().Day() == int(d.UTC().Month()) && (order != "" || !strings.Contains(spelling, "."))
		if doubtful && order != "" && order != orderIn(spelling) {
			continue
		}
		for from := len(pattern) - len(text); from >= 0; from-- {
			if strings.HasPrefix(pattern[from:], text) && standsAlone(pattern, from, from+len(text)) {
				if doubtful && order == "" {
					return location
				}
				pattern = pattern[:from] + spelling + pattern[from+len(text):]
			}
		}
	}
	if !source.HasDate(pattern) {
		return location
	}
	// A name with these signs is found only as long as it is no glob.
	mayGlob := !strings.ContainsAny(pattern, `?[\`)
	if mayGlob {
		pattern = timeOfDay.ReplaceAllString(pattern, "$1*$2")
	}
	for _, period := range periods {
		pattern = strings.ReplaceAll("/"+pattern, "/"+source.Expand(period, d)+"/", "/"+period+"/")[1:]
	}
	folder, name := path.Split(pattern)
	if part := onePartOfMany.FindStringSubmatch(name); part != nil && source.HasDate(folder) && mayGlob {
		return folder + "*" + path.Ext(part[1])
	}
	return pattern
}
