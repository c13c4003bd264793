package sample

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"warehouse-loader/internal/config"
)

// update gives the table at an index the settings in which wanted differs, and returns their keys.
// It reports whether the layout allows that with all else, comments included, left as it is.
func (f *ConfigFile) update(at int, wanted config.Table) (keys []string, ok bool) {
	text := f.text
	for _, s := range changes(f.Tables[at], wanted) {
		if text = withSetting(text, at, s); text == nil {
			return nil, false
		}
		keys = append(keys, strings.TrimPrefix(s.section+"."+s.key, "."))
	}
	if keys == nil {
		return nil, true
	}
	after, err := config.Parse(f.path, text)
	if err != nil || len(after.Tables) != len(f.Tables) {
		return nil, false
	}
	// A relative source is read back as an absolute one.
	expected := slices.Clone(f.Tables)
	expected[at] = wanted
	if expected[at].Source = after.Tables[at].Source; !reflect.DeepEqual(after.Tables, expected) {
		return nil, false
	}
	f.text, f.Tables = text, after.Tables
	return keys, true
}

var trailingComment = regexp.MustCompile(`(^\s*|\s+)#[^\r\n]*`)

// withSetting sets one key of the table at an index. It returns nil unless the key belongs in a block mapping.
func withSetting(text []byte, at int, s setting) []byte {
	tables, _ := findTables(text)
	if tables == nil {
		return nil
	}
	list, ok := tables.Value.(*ast.SequenceNode)
	if !ok || at >= len(list.Values) {
		return nil
	}
	pairs, added := blockPairs(list.Values[at]), []string{s.key + ": " + s.value}
	if section := pairNamed(pairs, s.section); section != nil {
		pairs = blockPairs(section.Value)
	} else if s.section != "" {
		added, s.key = []string{s.section + ":", "  " + added[0]}, s.section
	}
	if pairs == nil {
		return nil
	}
	lines, lineEnd := splitLines(text)
	old := pairNamed(pairs, s.key)
	if old == nil {
		_, end, indent := extent(lines, pairs[len(pairs)-1])
		for i := range added {
			added[i] = strings.Repeat(" ", indent) + added[i] + lineEnd
		}
		return []byte(strings.Join(slices.Insert(lines, end, added...), ""))
	}
	first, end, indent := extent(lines, old)
	lines[first] = lines[first][:indent] + added[0] + trailingComment.FindString(lines[first]) + lineEnd
	for i := first + 1; i < end; i++ {
		if lines[i] = strings.TrimSpace(trailingComment.FindString(lines[i])); lines[i] != "" {
			lines[i] = strings.Repeat(" ", indent) + lines[i] + lineEnd
		}
	}
	return []byte(strings.Join(lines, ""))
}

func blockPairs(node ast.Node) []*ast.MappingValueNode {
	if mapping, ok := node.(*ast.MappingNode); ok && !mapping.IsFlowStyle {
		return mapping.Values
	}
	return nil
}

func pairNamed(pairs []*ast.MappingValueNode, key string) *ast.MappingValueNode {
	if at := slices.IndexFunc(pairs, func(p *ast.MappingValueNode) bool { return scalar(p.Key.GetToken().Value) == key }); at >= 0 {
		return pairs[at]
	}
	return nil
}

// extent returns the lines of a key with its value, and how far the key is indented.
func extent(lines []string, pair *ast.MappingValueNode) (first, end, indent int) {
	position := pair.Key.GetToken().Position
	first, end, indent = position.Line-1, position.Line, position.Column-1
	for i := end; i < len(lines); i++ {
		content := strings.TrimLeft(lines[i], " ")
		switch depth := len(lines[i]) - len(content); {
		case strings.TrimSpace(content) == "" || content[0] == '#':
		case depth > indent || depth == indent && content[0] == '-':
			end = i + 1
		default:
			return first, end, indent
		}
	}
	return first, end, indent
}
