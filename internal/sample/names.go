package sample

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"warehouse-loader/formats"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
)

// longestName is the bytes that PostgreSQL keeps of a name.
const longestName = 63

// snakeCase gives sold_on for "Sold On", and order_id for "OrderID".
func snakeCase(name string) string {
	var words []string
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r) }
	for _, field := range strings.FieldsFunc(norm.NFKC.String(name), func(r rune) bool { return !inWord(r) }) {
		runes, start := []rune(field), 0
		for i := 1; i < len(runes); i++ {
			// The s of "UserIDs" begins no word.
			wordFollows := i+1 < len(runes) && unicode.IsLower(runes[i+1]) && string(runes[i+1:]) != "s"
			if unicode.IsUpper(runes[i]) && (unicode.IsLower(runes[i-1]) || wordFollows) {
				words, start = append(words, string(runes[start:i])), i
			}
		}
		words = append(words, string(runes[start:]))
	}
	return strings.Map(unicode.ToLower, strings.Join(words, "_"))
}

var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

// nameColumns gives each column a name of its own, and returns the columns: that a load needs to find them.
func nameColumns(columns []Column) (renames map[string]string) {
	taken, alike := map[string]bool{}, map[string]int{}
	for _, name := range systemColumns {
		taken[name] = true
	}
	for i := range columns {
		column := &columns[i]
		base := snakeCase(column.Written)
		if base == "" {
			base = fmt.Sprintf("column_%d", i+1)
		}
		column.Name = shorten(base, "")
		for n := 2; taken[column.Name]; n++ {
			column.Name = shorten(base, fmt.Sprintf("_%d", n))
		}
		taken[column.Name] = true
		for _, form := range slices.Compact([]string{formats.Fold(column.Name), formats.Fold(column.Written)}) {
			alike[form]++
		}
	}
	renames = map[string]string{}
	for _, column := range columns {
		found := formats.Fold(column.Written) == formats.Fold(column.Name) && alike[formats.Fold(column.Name)] == 1
		if !found && column.Written != column.Name {
			renames[column.Written] = column.Name
		}
	}
	return renames
}

func shorten(name, suffix string) string {
	return strings.TrimRight(strings.ToValidUTF8(name[:min(len(name), longestName-len(suffix))], ""), "_") + suffix
}

// reserved are the key words that cannot name a column or a table unless quoted.
const reserved = ` all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate
 collation column concurrently constraint create cross current_catalog current_date current_role current_schema
 current_time current_timestamp current_user default deferrable desc distinct do else end except false fetch for foreign
 freeze from full grant group having ilike in initially inner intersect into is isnull join lateral leading left like
 limit localtime localtimestamp natural not notnull null offset on only or order outer overlaps placing primary
 references returning right select session_user similar some symmetric system_user table tablesample then to trailing
 true union unique user using variadic verbose when where window with`

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// quote quotes a name only if SQL needs it.
func quote(name string) string {
	if plainName.MatchString(name) && !slices.Contains(strings.Fields(reserved), name) {
		return name
	}
	return db.Ident(name)
}

func quoteAll(names []string, separator string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = quote(name)
	}
	return strings.Join(quoted, separator)
}

const namePart = `("(?:[^"]|"")+"|[\pL_][\pL\pN_$]*)`

var sqlName = regexp.MustCompile(`^(?:` + namePart + `\.)?` + namePart + `$`)

// splitName returns a table's schema, if it has one, and name. What SQL could not read is taken as it is written.
func splitName(name string) ([]string, error) {
	parts := strings.SplitN(name, ".", 2)
	if match := sqlName.FindStringSubmatch(name); match != nil {
		parts = slices.DeleteFunc(match[1:], func(part string) bool { return part == "" })
		for i, part := range parts {
			if parts[i] = strings.Map(lowerASCII, part); part[0] == '"' {
				parts[i] = strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
			}
		}
	}
	if slices.ContainsFunc(parts, func(part string) bool { return part == "" || len(part) > longestName }) {
		return nil, fault.Usagef("--table: write name or schema.name, each of 1 to %d bytes", longestName)
	}
	return parts, nil
}

func lowerASCII(r rune) rune {
	if r > unicode.MaxASCII {
		return r
	}
	return unicode.ToLower(r)
}
