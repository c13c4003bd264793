package table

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

// Check is a named CHECK condition.
type Check struct {
	Name      string
	Condition string
}

// Column is one column of a table.
type Column struct {
	Name string
	Type Type
	// NotNull holds also when it comes from a domain.
	NotNull bool
	// Default is the SQL of the column's or its domain's default; for an
	// identity column it draws on Sequence.
	Default string
	// Sequence is the quoted name of the sequence behind a serial or identity column.
	Sequence string
	Identity bool
	// Generated is the expression of a generated column.
	Generated string
	// Collation is the quoted name of the collation, for types that have one.
	Collation string
	// Inexact says that the collation holds some different strings equal.
	Inexact bool
}
