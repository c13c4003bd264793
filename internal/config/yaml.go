package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

type kind int

const (
	nothing kind = iota
	scalar
	sequence
	mapping
)

// node is a YAML value with its aliases and merges resolved. A scalar stays the
// text that was written, so that the key, not YAML, decides what 010 or null is.
type node struct {
	kind  kind
	line  int
	key   string
	text  string
	items []node
}

// mistake is an error at a line of the file.
type mistake struct {
	line    int
	message string
}

func (m *mistake) Error() string { return fmt.Sprintf("line %d: %s", m.line, m.message) }

func (n node) errorf(format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	if plainKey.MatchString(n.key) {
		message = n.key + ": " + message
	}
	return &mistake{n.line, message}
}

// plainKey matches keys that are safe to show: a misplaced URL can end up as a key.
var plainKey = regexp.MustCompile(`^[\pL\pN_ -]+$`)

// quoted matches what the YAML parser's messages repeat of the file.
var quoted = regexp.MustCompile(`(?s) ?".*"`)

func parseYAML(text []byte) (node, error) {
	clean := strings.ReplaceAll(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n", "\n")
	file, err := parser.ParseBytes([]byte(clean), 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return node{}, &mistake{syntax.GetToken().Position.Line,
			quoted.ReplaceAllString(syntax.GetMessage(), "") + " (check the indentation, and quote values that hold YAML's own signs)"}
	} else if err != nil {
		return node{}, &mistake{1, "this is not YAML"}
	}
	root := node{line: 1}
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		if root.kind != nothing {
			return node{}, &mistake{lineOf(document.Body), "a second YAML document: remove the --- above it"}
		}
		if root, err = (anchors{}).resolve(document.Body); err != nil {
			return node{}, err
		}
	}
	return root, nil
}

func lineOf(n ast.Node) int { return n.GetToken().Position.Line }

type anchors map[string]node

func (a anchors) resolve(from ast.Node) (n node, err error) {
	n.line = lineOf(from)
	switch from := from.(type) {
	case *ast.AnchorNode:
		n, err = a.resolve(from.Value)
		a[from.Name.GetToken().Value] = n
	case *ast.AliasNode:
		anchored, ok := a[from.Value.GetToken().Value]
		if !ok {
			return n, n.errorf("no such anchor: quote a value that begins with *")
		}
		n = anchored
	case *ast.TagNode:
		if from.Start.Value != "!!str" || from.Value == nil {
			return n, n.errorf("tags are not supported: quote a value that begins with !")
		}
		return a.resolve(from.Value)
	case *ast.SequenceNode:
		n.kind, n.items = sequence, make([]node, len(from.Values))
		for i, value := range from.Values {
			if n.items[i], err = a.resolve(value); err != nil {
				break
			}
		}
	case *ast.MappingNode:
		n.kind = mapping
		n.items, err = a.entries(from.Values)
	case *ast.LiteralNode:
		n.kind, n.text = scalar, from.Value.Value
	case ast.ScalarNode:
		if from.GetToken().Type != token.ImplicitNullType {
			n.kind, n.text = scalar, from.GetToken().Value
		}
	default:
		err = n.errorf("this kind of YAML is not supported")
	}
	return n, err
}

func (a anchors) entries(pairs []*ast.MappingValueNode) ([]node, error) {
	var entries, merged []node
	seen := map[string]int{}
	for _, pair := range pairs {
		key, keyErr := a.resolve(pair.Key)
		value, err := a.resolve(pair.Value)
		if err = errors.Join(keyErr, err); err != nil {
			return nil, err
		}
		value.key, value.line = key.text, key.line
		if pair.Key.IsMergeKey() {
			for _, from := range value.asList() {
				if from.kind != mapping {
					return nil, value.errorf("<< takes a mapping")
				}
				merged = append(merged, from.items...)
			}
			continue
		}
		if first, repeated := seen[key.text]; repeated {
			return nil, value.errorf("repeats the key of line %d", first)
		}
		seen[key.text] = key.line
		entries = append(entries, value)
	}
	for _, entry := range merged {
		if _, overridden := seen[entry.key]; !overridden {
			seen[entry.key] = entry.line
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// asList lets a single value stand for a list of one.
func (n node) asList() []node {
	if n.kind == sequence || n.kind == nothing {
		return n.items
	}
	return []node{n}
}

// variable matches ${NAME} and ${NAME:-default}, and also $$, so that SQL's $${a}$$ is passed over.
var variable = regexp.MustCompile(`\$\$|\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)

func expand(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(match string) string {
		parts := variable.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		value, set := os.LookupEnv(name)
		switch {
		case name == "":
			return match
		case value == "" && fallback != "":
			return fallback[len(":-"):]
		case !set:
			err = fmt.Errorf("the environment variable %s is not set", name)
		}
		return value
	})
	return expanded, err
}

// setter stores one node.
type setter func(node) error

// value stores a scalar, after expanding its variables.
func value[T any](into *T, parse func(string) (T, error)) setter {
	return func(n node) error {
		if n.kind != scalar {
			return n.errorf("needs a single value (quote one that begins with { or [)")
		}
		text, err := expand(n.text)
		if err == nil {
			*into, err = parse(text)
		}
		if err != nil {
			return n.errorf("%v", err)
		}
		return nil
	}
}

// values stores a list of scalars in place of the default.
func values[T any](into *[]T, parse func(string) (T, error)) setter {
	return func(n node) error {
		*into = []T{}
		return each(func(item node) error {
			*into = append(*into, *new(T))
			return value(&(*into)[len(*into)-1], parse)(item)
		})(n)
	}
}

// each visits the items of a list.
func each(set setter) setter {
	return func(n node) (err error) {
		for _, item := range n.asList() {
			item.key = n.key
			err = errors.Join(err, set(item))
		}
		return err
	}
}

// entries visits those of a mapping, in their order.
func entries(set setter) setter {
	return func(n node) (err error) {
		if n.kind != mapping && n.kind != nothing {
			return n.errorf("expected lines of the form key: value")
		}
		for _, entry := range n.items {
			err = errors.Join(err, set(entry))
		}
		return err
	}
}

// keys are all that a mapping may hold.
type keys map[string]setter

func (k keys) set(n node) error {
	return entries(func(entry node) error {
		set, known := k[entry.key]
		if !known {
			return entry.errorf("unknown key; here you can use %s", strings.Join(slices.Sorted(maps.Keys(k)), ", "))
		}
		return set(entry)
	})(n)
}

// at returns the entry with a key, or n itself if there is none, to place a message.
func (n node) at(key string) node {
	if i := slices.IndexFunc(n.items, func(entry node) bool { return entry.key == key }); i >= 0 {
		return n.items[i]
	}
	return n
}
