package partition

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/zeebo/xxh3"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
)

// privateSchema holds stages and kept versions; nobody else has USAGE on it.
const privateSchema = "loader_stage"

const maxName = 63

func keptName(runID int64) string { return fmt.Sprintf("kept_%d", runID) }

func keptSQL(runID int64) string { return db.Ident(privateSchema, keptName(runID)) }

// fit shortens start so that the server, which cuts names at 63 bytes, keeps end.
func fit(start, end string) string {
	return strings.ToValidUTF8(start[:min(len(start), maxName-len(end))], "") + end
}

var dateLayouts = []string{
	"20060102", "2006_01_02", "2006-01-02", "y2006m01d02", "y2006_m01_d02", "02_01_2006", "01_02_2006",
	"02012006", "01022006", "060102", "200601", "2006_01", "2006-01", "y2006m01", "y2006_m01",
}

// redate returns a sibling's name with its date changed.
func redate(name string, from, to day.Day) (string, bool) {
	for _, layout := range dateLayouts {
		old, wanted := from.UTC().Format(layout), to.UTC().Format(layout)
		at := strings.LastIndex(name, old)
		// A layout without the day of the month suits only partitions that begin with the month.
		if at >= 0 && old != wanted && (strings.Contains(strings.Replace(layout, "2006", "", 1), "02") || to.UTC().Day() == 1) {
			return name[:at] + wanted + name[at+len(old):], true
		}
	}
	return "", false
}

// nameAfter names for the partition an object that has name on the model.
func nameAfter(name, model, partition string) string {
	if model == partition {
		return name
	}
	if strings.Contains(name, model) {
		name = strings.Replace(name, model, partition, 1)
	} else {
		name = partition + "_" + name
	}
	if len(name) > maxName {
		return fit(name, fmt.Sprintf("_%08x", uint32(xxh3.HashString(name))))
	}
	return name
}

const identifier = `(?:"(?:[^"]|"")*"|[\w$]+)`

var literalOrName = regexp.MustCompile(`'(?:[^']|'')*'|` + identifier + `(?:\.` + identifier + `)*`)

// requalify changes the table in an expression's column names, which the server qualifies within a subquery.
func requalify(expression, from, to string) string {
	return literalOrName.ReplaceAllStringFunc(expression, func(token string) string {
		for _, spelling := range []string{db.Ident(from), from} {
			if column, found := strings.CutPrefix(token, spelling+"."); found {
				return db.Ident(to) + "." + column
			}
		}
		return token
	})
}
