package partition

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/table"
)

// This file writes the DDL by which a stage takes after its model: the old
// partition or, for a new day, a sibling. A sibling passes on neither its
// comments nor its own CHECK constraints, which may speak of its day.

func (s *Stage) model() *table.Relation { return cmp.Or(s.Model, &s.Table.Relation) }

// comment returns a statement, or an empty one.
func comment(object, text string) string {
	return when(text != "", "comment on "+object+" is "+db.Literal(text))
}

func (s *Stage) oldComment(object, text string) string {
	return when(s.Old != nil, comment(object, text))
}

// options quotes a list of name=value settings.
func options(settings []string) string {
	var quoted []string
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		quoted = append(quoted, db.Ident(strings.Split(name, ".")...)+" = "+db.Literal(value))
	}
	return "(" + commas(quoted) + ")"
}

func (s *Stage) storageClauses() string {
	m := s.model()
	return when(m.AccessMethod != "", " using "+db.Ident(m.AccessMethod)) +
		when(len(m.Options) > 0, " with "+options(m.Options)) +
		when(m.Tablespace != "", " tablespace "+db.Ident(m.Tablespace))
}

// planIndexes lists the model's indexes, and those of the parent that the model lacks.
func (s *Stage) planIndexes() {
	s.indexes = nil
	add := func(index table.Index, owner string) {
		staged := fmt.Sprintf("%s_%d", s.name(), len(s.indexes))
		s.indexes = append(s.indexes, stageIndex{Index: index, staged: staged, final: nameAfter(index.Name, owner, s.Name)})
	}
	if s.Model != nil {
		for _, index := range s.Model.Indexes {
			if index.Valid || index.Parent != 0 {
				add(index, s.Model.Name)
			}
		}
	}
	for _, index := range s.Table.Indexes {
		if !slices.ContainsFunc(s.indexes, func(i stageIndex) bool { return i.Parent == index.OID }) {
			index.Comment, index.ConstraintComment = "", ""
			add(index, s.Table.Name)
		}
	}
}

func (s *Stage) foreignKeys() []table.Constraint {
	var keys []table.Constraint
	for _, key := range s.model().Constraints {
		if key.Target != "" {
			key.Comment = when(s.Old != nil, key.Comment)
			keys = append(keys, key)
		}
	}
	return keys
}

var (
	storageNames     = map[string]string{"p": "plain", "e": "external", "m": "main", "x": "extended"}
	compressionNames = map[string]string{"": "default", "p": "pglz", "l": "lz4"}
)

// beforeRows are the settings that bear on how rows are checked, stored and analysed.
func (s *Stage) beforeRows() []string {
	if s.Model == nil {
		return nil
	}
	statements := []string{s.oldComment("table "+s.SQL(), s.Model.Comment)}
	for _, column := range s.Model.Columns {
		parent, name := cmp.Or(s.Table.Column(column.Name), &column), column.SQL()
		if column.Statistics != nil {
			statements = append(statements, s.alter("alter %s set statistics %d", name, *column.Statistics))
		}
		statements = append(statements,
			when(column.Storage != parent.Storage, s.alter("alter %s set storage %s", name, storageNames[column.Storage])),
			when(column.Compression != parent.Compression, s.alter("alter %s set compression %s", name, compressionNames[column.Compression])),
			when(len(column.Options) > 0, s.alter("alter %s set %s", name, options(column.Options))),
			when(s.Old != nil, s.notNull(column, *parent)),
			s.oldComment("column "+s.SQL()+"."+name, column.Comment))
	}
	for _, check := range s.Model.Constraints {
		if s.Old != nil && check.Condition != "" {
			statements = append(statements,
				when(check.Own, s.alter("add constraint %s %s", db.Ident(check.Name), check.Definition)),
				comment("constraint "+db.Ident(check.Name)+" on "+s.SQL(), check.Comment))
		}
	}
	for i, statistics := range s.Model.Statistics {
		name := s.stagedStatistics(i)
		statements = append(statements, "create statistics "+name+statistics.Body+" from "+s.SQL(),
			s.oldComment("statistics "+name, statistics.Comment))
		if statistics.Target != nil {
			statements = append(statements, fmt.Sprintf("alter statistics %s set statistics %d", name, *statistics.Target))
		}
	}
	return present(statements)
}

// notNull returns the statement, if any, that gives a column the old partition's NOT NULL in place of the parent's.
func (s *Stage) notNull(old, parent table.Column) string {
	switch {
	case !old.NotNull || parent.NotNull && old.NotNullName == parent.NotNullName:
		return ""
	case old.NotNullName == "":
		return s.alter("alter %s set not null", old.SQL())
	case parent.NotNullName == "":
		return s.alter("add constraint %s not null %s", db.Ident(old.NotNullName), old.SQL())
	}
	return s.alter("rename constraint %s to %s", db.Ident(parent.NotNullName), db.Ident(old.NotNullName))
}

func (s *Stage) stagedStatistics(i int) string {
	return db.Ident(privateSchema, fmt.Sprintf("%s_%d", s.name(), i))
}

// afterRows turn indexes into constraints, and put back the defaults that only the load needed.
func (s *Stage) afterRows() []string {
	var statements []string
	for _, index := range s.indexes {
		name := db.Ident(index.staged)
		switch {
		case index.Exclusion:
			statements = append(statements, "set local default_tablespace = "+db.Literal(index.Tablespace),
				s.alter("add constraint %s %s", name, index.Definition))
		case index.Constraint != "":
			statements = append(statements, s.alter("add constraint %s %s using index %[1]s %[3]s %s", name,
				cmp.Or(when(index.Constraint == "p", "primary key"), "unique"),
				when(index.Deferrable, "deferrable"), when(index.Deferred, "initially deferred")))
		}
		for at, term := range index.Terms {
			if term.Statistics != nil {
				statements = append(statements, fmt.Sprintf("alter index %s alter %d set statistics %d", db.Ident(privateSchema, index.staged), at+1, *term.Statistics))
			}
		}
		statements = append(statements,
			when(index.Clustered, s.alter("cluster on %s", name)),
			when(index.ReplicaIdentity, s.alter("replica identity using index %s", name)),
			s.oldComment("index "+db.Ident(privateSchema, index.staged), index.Comment),
			s.oldComment("constraint "+name+" on "+s.SQL(), index.ConstraintComment))
	}
	if identity := map[string]string{"f": "full", "n": "nothing"}[s.model().ReplicaIdentity]; identity != "" {
		statements = append(statements, s.alter("replica identity %s", identity))
	}
	for _, parent := range s.Table.Stored() {
		wanted := when(!parent.Identity, parent.Default)
		if s.Old != nil && s.Old.Column(parent.Name) != nil {
			wanted = when(!parent.Identity, s.Old.Column(parent.Name).Default)
		}
		if wanted != parent.Default || table.Position(s.shape.Kept, parent.Name) >= 0 {
			// A column's Default may be its domain's, which is no different when set on the column.
			statements = append(statements, s.alter("alter %s %s", parent.SQL(), cmp.Or(when(wanted != "", "set default "+wanted), "drop default")))
		}
	}
	return present(statements)
}

// takeOver moves the stage to its place and gives it its names and its access rules.
func (s *Stage) takeOver() []string {
	m, final := s.model(), db.Ident(s.Schema, s.Name)
	autovacuum := "reset (autovacuum_enabled)"
	if at := slices.IndexFunc(m.Options, func(o string) bool { return strings.HasPrefix(o, "autovacuum_enabled=") }); at >= 0 {
		autovacuum = "set " + options(m.Options[at:at+1])
	}
	statements := []string{
		s.alter("set schema %s", db.Ident(s.Schema)),
		"alter table " + db.Ident(s.Schema, s.name()) + " rename to " + db.Ident(s.Name),
		fmt.Sprintf("alter table %s owner to %s, %s, %s row level security%s", final, db.Ident(m.Owner), autovacuum,
			cmp.Or(when(m.RowSecurity, "enable"), "disable"),
			when(s.Model != nil && m.ForceRowSecurity, ", force row level security")),
	}
	for _, index := range s.indexes {
		statements = append(statements, "alter index "+db.Ident(s.Schema, index.staged)+" rename to "+db.Ident(index.final))
	}
	if s.Model == nil {
		return statements
	}
	for i, statistics := range m.Statistics {
		name := nameAfter(statistics.Name, m.Name, s.Name)
		statements = append(statements,
			"alter statistics "+s.stagedStatistics(i)+" rename to "+db.Ident(name),
			"alter statistics "+db.Ident(privateSchema, name)+" set schema "+db.Ident(statistics.Schema),
			"alter statistics "+db.Ident(statistics.Schema, name)+" owner to "+db.Ident(statistics.Owner))
	}
	for _, grant := range m.Grants {
		statements = append(statements, fmt.Sprintf("grant %s %s on %s to %s %s", grant.Privilege,
			when(grant.Column != "", "("+db.Ident(grant.Column)+")"), final, grant.Grantee, when(grant.Grantable, "with grant option")))
	}
	for _, privilege := range m.OwnerLacks {
		statements = append(statements, "revoke "+privilege+" on "+final+" from "+db.Ident(m.Owner))
	}
	for _, policy := range m.Policies {
		on := db.Ident(policy.Name) + " on " + final
		statements = append(statements, "create policy "+on+" "+requalify(policy.Definition, m.Name, s.Name), s.oldComment("policy "+on, policy.Comment))
	}
	for _, trigger := range m.Triggers {
		if name := db.Ident(trigger.Name); trigger.Own {
			state := map[string]string{"O": "enable", "D": "disable", "R": "enable replica", "A": "enable always"}[trigger.Enabled]
			statements = append(statements, strings.Replace(trigger.Definition, " ON "+m.Label+" ", " ON "+final+" ", 1),
				"alter table "+final+" "+state+" trigger "+name, s.oldComment("trigger "+name+" on "+final, trigger.Comment))
		}
	}
	return present(statements)
}

// retire turns the detached partition into a kept version: bare rows, which nobody else
// can read and which stand in the way of no DDL and of no delete in another table.
func (s *Stage) retire() []string {
	old := s.Old
	changes := []string{"no force row level security", when(s.Table.RowSecurity, "enable row level security")}
	var statements []string
	for _, index := range old.Indexes {
		if index.Constraint != "" {
			changes = append(changes, "drop constraint "+db.Ident(index.Name))
		} else {
			statements = append(statements, "drop index "+db.Ident(old.Schema, index.Name))
		}
	}
	for _, constraint := range old.Constraints {
		changes = append(changes, "drop constraint if exists "+db.Ident(constraint.Name))
	}
	for _, column := range old.Stored() {
		changes = append(changes, when(column.Default != "" && !column.Identity, "alter "+column.SQL()+" drop default"))
	}
	for _, trigger := range old.Triggers {
		statements = append(statements, when(trigger.Own, "drop trigger "+db.Ident(trigger.Name)+" on "+old.SQL()))
	}
	for _, policy := range old.Policies {
		statements = append(statements, "drop policy "+db.Ident(policy.Name)+" on "+old.SQL())
	}
	for _, statistics := range old.Statistics {
		statements = append(statements, "drop statistics "+db.Ident(statistics.Schema, statistics.Name))
	}
	for _, grant := range old.Grants {
		statements = append(statements, "revoke all on "+old.SQL()+" from "+grant.Grantee+" cascade")
	}
	return append(slices.Compact(present(statements)),
		"alter table "+old.SQL()+" set (autovacuum_enabled = false), "+commas(present(changes)),
		"alter table "+old.SQL()+" rename to "+db.Ident(keptName(s.RunID)),
		"alter table "+db.Ident(old.Schema, keptName(s.RunID))+" set schema "+db.Ident(privateSchema))
}

func present(statements []string) []string {
	return slices.DeleteFunc(statements, func(statement string) bool { return statement == "" })
}
