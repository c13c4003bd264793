package config

import (
	"regexp"
	"strings"
	"time"
)

const longestLookback = 36500

// NewTable returns a table with every default, and no source.
func NewTable(name string) Table {
	return Table{
		Name:     name,
		Mode:     Swap,
		Zone:     time.UTC,
		MinRatio: 0.5,
		Keep:     7 * oneDay,
		Schedule: "15 2 * * *",
		Lookback: 3,
		Settle:   time.Minute,
		Deadline: 6 * time.Hour,
	}
}

func (c *Config) addTable(n node) error {
	t := NewTable("")
	err := keys{
		"name":        value(&t.Name, trimmed),
		"source":      value(&t.Source, c.location),
		"mode":        value(&t.Mode, ParseMode),
		"timezone":    value(&t.Zone, ParseZone),
		"group":       value(&t.Group, someText),
		"key":         values(&t.Key, someText),
		"order_by":    value(&t.OrderBy, someText),
		"day_column":  value(&t.DayColumn, someText),
		"optional":    values(&t.Optional, someText),
		"touch":       value(&t.Touch, someText),
		"hash_column": value(&t.HashColumn, someText),
		"strict":      value(&t.Strict, boolean),
		"columns":     renames(&t.Columns),
		"csv":         t.CSV.set,
		"min_ratio":   value(&t.MinRatio, ratio),
		"max_rejects": value(&t.MaxRejects, rejectLimit),
		"checks":      checks(&t.Checks),
		"keep":        value(&t.Keep, ParseDuration),
		"retain":      value(&t.RetainDays, wholeDays),
		"schedule":    value(&t.Schedule, scheduleText),
		"start":       value(&t.Start, firstDay),
		"lookback":    value(&t.Lookback, countUpTo(longestLookback)),
		"settle":      value(&t.Settle, ParseDuration),
		"ready":       value(&t.Ready, someText),
		"deadline":    value(&t.Deadline, ParseDuration),
	}.set(n)
	if err != nil {
		return err
	}
	if t.Name == "" || t.Source == "" {
		return n.errorf("each table needs a name and a source")
	}
	if err := c.admit(t, n); err != nil {
		return err
	}
	c.Tables = append(c.Tables, t)
	return nil
}

func (c *Config) admit(t Table, n node) error {
	name := canonicalName(t.Name)
	for _, other := range c.Tables {
		together := t.Group != "" && t.Group == other.Group
		switch {
		case canonicalName(other.Name) == name:
			return n.at("name").errorf("%s is listed already, as %s", t.Name, other.Name)
		case together && t.Zone.String() != other.Zone.String():
			return n.at("timezone").errorf("%s and %s are in group %s, and need the same timezone", other.Name, t.Name, t.Group)
		case together && t.Schedule != other.Schedule:
			return n.at("schedule").errorf("%s and %s are in group %s, and need the same schedule", other.Name, t.Name, t.Group)
		}
	}
	return nil
}

// SameName reports whether two names are those of one table, under the default search_path.
func SameName(a, b string) bool { return canonicalName(a) == canonicalName(b) }

var identifier = regexp.MustCompile(`"(?:[^"]|"")*"|[^.\s"]+`)

// canonicalName is the same for two spellings of a table, under the default search_path.
func canonicalName(name string) string {
	parts := identifier.FindAllString(name, -1)
	for i, part := range parts {
		if part[0] != '"' {
			parts[i] = `"` + strings.ToLower(part) + `"`
		}
	}
	return strings.TrimPrefix(strings.Join(parts, "."), `"public".`)
}

func renames(into *map[string]string) setter {
	return entries(func(n node) error {
		var column string
		err := value(&column, someText)(n)
		if *into == nil {
			*into = map[string]string{}
		}
		(*into)[n.key] = column
		return err
	})
}

func checks(into *[]Check) setter {
	return entries(func(n node) error {
		check := Check{Name: n.key}
		err := value(&check.Query, trimmed)(n)
		*into = append(*into, check)
		return err
	})
}

func (c *CSV) set(n node) error {
	err := keys{
		"delimiter":  value(&c.Delimiter, delimiter),
		"encoding":   value(&c.Encoding, encodingName),
		"date_order": value(&c.DateOrder, oneOf("dmy", "mdy")),
		"decimal":    value(&c.Decimal, oneOf(".", ",")),
		"nulls":      values(&c.Nulls, anyText),
		"header":     value(&c.NoHeader, negated),
		"names":      values(&c.Names, anyText),
	}.set(n)
	if err == nil && len(c.Names) > 0 && !c.NoHeader {
		return n.at("names").errorf("is for files without a header: add header: false, or rename with columns")
	}
	return err
}
