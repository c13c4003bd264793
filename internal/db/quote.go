package db

import (
	"strings"

	"github.com/jackc/pgx/v5"
)

// Ident quotes a name, or a schema and a name.
func Ident(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// Idents quotes names and joins them with commas, each after prefix.
func Idents(prefix string, names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = prefix + Ident(name)
	}
	return strings.Join(quoted, ", ")
}

var literalEscapes = strings.NewReplacer(`'`, `''`, `\`, `\\`)

// Literal quotes text for the statements that take no parameters.
func Literal(text string) string { return "E'" + literalEscapes.Replace(text) + "'" }
