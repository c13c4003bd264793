package table

import "warehouse-loader/internal/db"

// Relation is a table or a partition, with all that hangs on it.
type Relation struct {
	OID    uint32
	Schema string
	Name   string
	// Label is schema.name, quoted only where SQL needs it. The run log knows the table by it.
	Label string
	// Kind is pg_class.relkind.
	Kind  string
	Owner string
	// Owned says that the connected role has the owner's privileges.
	Owned bool
	// Citus says that the database has that extension.
	Citus bool
	// Strategy is "r", "l" or "h" for a partitioned table.
	Strategy string
	// PartitionColumn is empty unless the partition key is one plain column.
	PartitionColumn string

	Comment          string
	AccessMethod     string
	Tablespace       string
	Options          []string
	RowSecurity      bool
	ForceRowSecurity bool
	ReplicaIdentity  string

	Columns []Column
	// Indexes begin with the primary key.
	Indexes      []Index
	Constraints  []Constraint
	Referrers    []Referrer
	Triggers     []Trigger
	Policies     []Policy
	Grants       []Grant
	Statistics   []Statistics
	Publications []Publication
	// OwnerLacks are the privileges that have been revoked from the owner.
	OwnerLacks []string
	// Dependents describe the views, functions and the like that are bound to a partition.
	Dependents []string
}

// SQL returns the quoted name with its schema.
func (r *Relation) SQL() string { return db.Ident(r.Schema, r.Name) }

// Column returns the named column, or nil.
func (r *Relation) Column(name string) *Column {
	if at := Position(r.Columns, name); at >= 0 {
		return &r.Columns[at]
	}
	return nil
}

// Stored returns the columns that can be written: all but the generated ones.
func (r *Relation) Stored() []Column {
	var stored []Column
	for _, column := range r.Columns {
		if column.Generated == "" {
			stored = append(stored, column)
		}
	}
	return stored
}

// Index is an index, with the constraint that it serves, if any.
type Index struct {
	OID uint32
	// Parent is the partitioned index that this one is attached to, or 0.
	Parent uint32
	Name   string
	// Body is the definition from USING onwards.
	Body       string
	Terms      []Term
	Predicate  string
	Unique     bool
	Valid      bool
	NullsEqual bool
	Exclusion  bool

	// Constraint is "p", "u", "x" or empty, and Definition is that constraint's.
	Constraint string
	Definition string
	Deferrable bool
	Deferred   bool

	Comment           string
	ConstraintComment string
	Tablespace        string
	Clustered         bool
	ReplicaIdentity   bool
}

// Term is one key column or expression of an index.
type Term struct {
	// Column is empty for an expression.
	Column    string
	SQL       string
	Collation string
	Inexact   bool
	// Operator is the one by which a unique index or an exclusion constraint finds a conflict.
	Operator string
	// Statistics is an expression's statistics target, if it has one of its own.
	Statistics *int
}

// Collated returns expr under the term's collation.
func (t Term) Collated(expr string) string {
	if t.Collation == "" {
		return expr
	}
	return "(" + expr + ") collate " + t.Collation
}

// Constraint is a CHECK, which has a Condition, or a foreign key, which has a Target.
type Constraint struct {
	Name       string
	Definition string
	Comment    string
	// Own says that it does not come from a parent.
	Own           bool
	Columns       []string
	Condition     string
	Target        string
	TargetOID     uint32
	TargetColumns []string
}

// Referrer is a foreign key that points at the relation.
type Referrer struct {
	Name  string
	Table string
	OID   uint32
	// Cascades says that a delete here deletes or changes rows of Table.
	Cascades      bool
	Columns       []string
	TargetColumns []string
}

// Trigger is a user's trigger.
type Trigger struct {
	Name       string
	Definition string
	Comment    string
	Row        bool
	// Transition says that it reads the changed rows from a transition table.
	Transition bool
	Own        bool
	// Enabled is pg_trigger.tgenabled.
	Enabled string
}

// Policy is a row security policy; Definition is what follows the table's name.
type Policy struct {
	Name       string
	Definition string
	Comment    string
}

// Grant is one privilege of a role other than the owner, on the relation or on Column.
type Grant struct {
	// Grantee is quoted already.
	Grantee   string
	Privilege string
	Column    string
	Grantable bool
}

// Statistics is an extended statistics object; Body stands between its name and FROM.
type Statistics struct {
	Schema  string
	Name    string
	Body    string
	Owner   string
	Comment string
	Target  *int
}

// Publication is one that sends the relation's changes.
type Publication struct {
	Name      string
	AllTables bool
	ViaRoot   bool
}
