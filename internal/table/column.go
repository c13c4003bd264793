package table

import (
	"cmp"
	"encoding/json"
	"slices"

	"warehouse-loader/internal/db"
)

// Type is a column's type with its domains resolved.
type Type struct {
	// SQL is the type as declared, quoted and with its modifier.
	SQL string
	// DeclaredOID is the domain's OID for a domain, else OID.
	DeclaredOID uint32

	// OID, Name, Typmod and BaseSQL describe the type beneath all domains.
	OID     uint32
	Name    string
	Typmod  int32
	BaseSQL string
	// Category is pg_type.typcategory: "S" string, "N" number, "A" array, "E" enum and so on.
	Category string
	// Binary says that the type has send and receive functions.
	Binary bool

	// Labels are an enum's values, in order.
	Labels []string
	// Elem is an array's element type.
	Elem *Type
	// Checks are the conditions of all the domains, written over VALUE.
	Checks []Check
}

// Mutable reports whether ALTER TYPE can change stored values in a way that Type does not show.
func (t Type) Mutable() bool {
	const firstUserOID = 16384
	return t.Category == "C" || t.Category == "R" && t.OID >= firstUserOID || t.Elem != nil && t.Elem.Mutable()
}

// Check is a named CHECK condition.
type Check struct {
	Name      string
	Condition string
}

// Column is one column of a table.
type Column struct {
	Name string
	// Number tells a column from one that was dropped, whose values no row has any more.
	Number int
	Type   Type
	// NotNull holds also when it comes from a domain.
	NotNull bool
	// NotNullName names that constraint, from PostgreSQL 18 on.
	NotNullName string
	// Default is the SQL of the column's or its domain's default; for an
	// identity column it draws on Sequence.
	Default string
	// Sequence is the quoted name of the sequence behind a serial or identity column.
	Sequence string
	Identity bool
	// Always says that the identity is GENERATED ALWAYS, which no UPDATE may set.
	Always bool
	// Generated is the expression of a generated column.
	Generated string
	// Collation is the quoted name of the collation, for types that have one.
	Collation string
	// Inexact says that the collation holds some different strings equal.
	Inexact bool

	Comment     string
	Statistics  *int
	Options     []string
	Storage     string
	Compression string
}

// SQL returns the quoted name.
func (c Column) SQL() string { return db.Ident(c.Name) }

// BaseDefinition returns the type and collation of a column that takes this one's
// binary fields without a domain's conditions. A type with no binary form travels as text.
func (c Column) BaseDefinition() string {
	switch {
	case !c.Type.Binary:
		return "text"
	case c.Collation != "":
		return c.Type.BaseSQL + " collate " + c.Collation
	}
	return c.Type.BaseSQL
}

// link is one step from a declared type, through domains and array elements, to a scalar.
type link struct {
	Type
	Domain  bool
	NotNull bool
	Default string
}

// UnmarshalJSON reads a column as the catalog query gives it.
func (c *Column) UnmarshalJSON(data []byte) error {
	type plain Column
	read := struct {
		*plain
		Types []link
	}{plain: (*plain)(c)}
	if err := json.Unmarshal(data, &read); err != nil {
		return err
	}
	c.Type = resolve(read.Types)
	if c.Identity {
		c.Default = "nextval(" + db.Literal(c.Sequence) + ")"
	}
	for _, domain := range read.Types {
		if !domain.Domain {
			break
		}
		c.NotNull = c.NotNull || domain.NotNull
		c.Default = cmp.Or(c.Default, domain.Default)
	}
	return nil
}

func resolve(chain []link) Type {
	declared := chain[0]
	var checks []Check
	for ; chain[0].Domain; chain = chain[1:] {
		checks = append(checks, chain[0].Checks...)
	}
	t := chain[0].Type
	t.BaseSQL, t.SQL, t.DeclaredOID, t.Checks = t.SQL, declared.SQL, declared.OID, checks
	if len(chain) > 1 {
		t.Elem = new(resolve(chain[1:]))
		t.Binary = t.Binary && t.Elem.Binary
	}
	return t
}

// Names returns the columns' names.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names
}

// Position returns where the named column stands, or -1.
func Position(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(c Column) bool { return c.Name == name })
}
