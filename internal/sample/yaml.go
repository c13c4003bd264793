package sample

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/google/renameio/v2"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
)

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z_/][\w./=*{}-]*(://[\w./=*{}-]+)?$`)
	yamlWords   = []string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
)

// scalar writes text so that YAML reads it back as it is. Go's escapes are among YAML's.
func scalar(text string) string {
	if plainScalar.MatchString(text) && !slices.Contains(yamlWords, strings.ToLower(text)) {
		return text
	}
	return strconv.Quote(text)
}

// setting is one line of a table's entry. The section is csv, columns or empty; key and value are YAML.
type setting struct{ section, key, value string }

// settingsOf lists the settings that a proposal can have.
func settingsOf(t config.Table) []setting {
	var key []string
	for _, name := range t.Key {
		// Within brackets, a brace needs quotes too.
		if key = append(key, scalar(name)); strings.ContainsAny(name, "{}") {
			key[len(key)-1] = strconv.Quote(name)
		}
	}
	all := []setting{
		{"", "name", scalar(t.Name)}, {"", "source", scalar(t.Source)}, {"", "mode", scalar(string(t.Mode))},
		{"", "timezone", scalar(t.Zone.String())}, {"", "day_column", scalar(t.DayColumn)}, {"", "key", "[" + strings.Join(key, ", ") + "]"},
	}
	for _, from := range slices.Sorted(maps.Keys(t.Columns)) {
		all = append(all, setting{"columns", scalar(from), scalar(t.Columns[from])})
	}
	return append(all, setting{"csv", "delimiter", scalar(t.CSV.Delimiter)}, setting{"csv", "encoding", scalar(t.CSV.Encoding)},
		setting{"csv", "date_order", scalar(t.CSV.DateOrder)}, setting{"csv", "decimal", scalar(t.CSV.Decimal)},
		setting{"csv", "header", strconv.FormatBool(!t.CSV.NoHeader)})
}

// changes lists the settings of to that from lacks.
func changes(from, to config.Table) []setting {
	had := settingsOf(from)
	return slices.DeleteFunc(settingsOf(to), func(s setting) bool { return slices.Contains(had, s) })
}

// Entry writes the settings that a proposal can have as an item of tables:.
func Entry(t config.Table) string {
	var text strings.Builder
	var section string
	for _, s := range changes(config.NewTable(""), t) {
		if s.section != section {
			section = s.section
			text.WriteString("  " + section + ":\n")
		}
		if section != "" {
			text.WriteString("  ")
		}
		fmt.Fprintf(&text, "  %s: %s\n", s.key, s.value)
	}
	return "-" + text.String()[1:]
}

// ConfigFile is loader.yaml, as it is or as it will be.
type ConfigFile struct {
	*config.Config
	path string
	text []byte
}

// OpenConfig reads the file at path; one that does not exist is empty.
func OpenConfig(path string) (f *ConfigFile, err error) {
	f = &ConfigFile{path: path}
	if f.text, err = os.ReadFile(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Usagef("read the config: %v", err)
	}
	f.Config, err = config.Parse(path, f.text)
	return f, err
}

// Add adds a table to the text, of which nothing else changes, and returns it as a load will read it.
func (f *ConfigFile) Add(t config.Table) (config.Table, error) {
	entry := Entry(t)
	if strings.Contains(t.Name+t.Source+t.DayColumn+strings.Join(t.Key, " "), "${") {
		return t, fault.Usagef("the config would take the ${ in a name or path for a variable: rename the table or the file")
	}
	text := withEntry(f.text, entry)
	after, err := config.Parse(f.path, text)
	if err != nil || len(after.Tables) != len(f.Tables)+1 || len(f.Tables) > 0 && !reflect.DeepEqual(after.Tables[:len(f.Tables)], f.Tables) {
		return t, fault.Usagef("%s is laid out in a way that init cannot extend; add this under tables: yourself\n\n%s", f.path, entry)
	}
	f.text, f.Tables = text, after.Tables
	return f.Tables[len(f.Tables)-1], nil
}

// Save replaces the file in one step, and keeps its permissions and any link to it.
func (f *ConfigFile) Save() error {
	path := f.path
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := renameio.WriteFile(path, f.text, 0o644, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return fmt.Errorf("write the config: %w", err)
	}
	return nil
}

var emptyList = regexp.MustCompile(`:\s*\[\s*\]`)

// splitLines returns the lines, each with its end, and the end that a new one takes.
func splitLines(text []byte) (lines []string, lineEnd string) {
	if lineEnd = "\n"; bytes.Contains(text, []byte("\r\n")) {
		lineEnd = "\r\n"
	}
	lines = slices.Collect(strings.Lines(string(text)))
	if last := len(lines) - 1; last >= 0 && !strings.HasSuffix(lines[last], "\n") {
		lines[last] += lineEnd
	}
	return lines, lineEnd
}

func withEntry(text []byte, entry string) []byte {
	key, next := findTables(text)
	lines, lineEnd := splitLines(text)
	indent, at := "  ", len(lines)
	if key == nil {
		lines, at = append(lines, "tables:"+lineEnd), at+1
	} else {
		own := key.Key.GetToken().Position.Line
		lines[own-1] = emptyList.ReplaceAllString(lines[own-1], ":")
		if list, ok := key.Value.(*ast.SequenceNode); ok && !list.IsFlowStyle {
			indent = strings.Repeat(" ", list.Start.Position.Column-1)
		}
		if next != nil {
			at = next.Key.GetToken().Position.Line - 1
		}
		// Comments at the margin belong to what follows.
		for at > own && (strings.TrimSpace(lines[at-1]) == "" || lines[at-1][0] == '#') {
			at--
		}
	}
	added := indent + strings.ReplaceAll(strings.TrimSuffix(entry, "\n"), "\n", lineEnd+indent) + lineEnd
	return []byte(strings.Join(slices.Insert(lines, at, added), ""))
}

// findTables returns the key tables: and the one after it, as far as they exist.
func findTables(text []byte) (tables, next *ast.MappingValueNode) {
	file, err := parser.ParseBytes(bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\uFEFF")), []byte("\r\n"), []byte("\n")), 0)
	if err != nil {
		return nil, nil
	}
	for _, document := range file.Docs {
		root, ok := document.Body.(*ast.MappingNode)
		if !ok {
			continue
		}
		for _, pair := range root.Values {
			if tables != nil {
				return tables, pair
			}
			if pair.Key.GetToken().Value == "tables" {
				tables = pair
			}
		}
	}
	return tables, nil
}
