package partition

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/db"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/table"
)

// Violation is a row of the files that a constraint would refuse.
type Violation struct {
	Position rowset.Position
	Column   string
	Value    string
	Cause    string
}

// rule is a constraint as a condition that is true for the preview's rows t which break it.
type rule struct {
	columns []string
	broken  string
	cause   string
}

// Trace finds the rows that break a constraint, with one query for each constraint.
// A foreign key looks in the preview of its target, if that is among the previews.
func (p *Preview) Trace(ctx context.Context, tx pgx.Tx, previews []*Preview, visit func(Violation) error) error {
	// A row that is bad in itself must not cost a good one its place in a unique index.
	rounds := [][]rule{p.rowRules(previews), p.indexRules()}
	for _, fetch := range p.fetches {
		if _, err := tx.Exec(ctx, fetch); err != nil {
			return err
		}
	}
	for _, rules := range rounds {
		found := false
		for _, r := range rules {
			v := Violation{Column: strings.Join(r.columns, ", "), Cause: r.cause}
			query := fmt.Sprintf("select t.%s, left(concat_ws(', ', null, %s), 1000) from %s t where t.%[1]s is not null and (%[4]s) order by 1",
				db.Ident(positionColumn), cmp.Or(db.Idents("t.", r.columns), "null"), p.SQL(), r.broken)
			rows, _ := tx.Query(ctx, query, db.Unprepared)
			_, err := pgx.ForEachRow(rows, []any{(*uint64)(&v.Position), &v.Value}, func() error {
				found = true
				return visit(v)
			})
			if err != nil {
				return err
			}
		}
		if found {
			break
		}
	}
	return nil
}

// Constrained reports whether Trace could find anything in rows that the
// readers have passed, which have no NULL where none may be and no key twice.
func (p *Preview) Constrained(shape Shape, byKeyAlone bool) bool {
	keyHolds := p.Unrivalled || byKeyAlone
	for _, r := range []*table.Relation{&p.Table.Relation, p.Old} {
		if r == nil {
			continue
		}
		restricts := func(c table.Column) bool {
			mayBeNull := !p.Table.Column(c.Name).NotNull || table.Position(shape.Supplied, c.Name) < 0 && c.Default == ""
			return len(c.Type.Checks) > 0 || mayLackShard(p.Table, c) || c.NotNull && mayBeNull
		}
		beyondKey := func(i table.Index) bool {
			return i.Exclusion || i.Unique && (!keyHolds || !slices.Equal(i.Terms, shape.Key))
		}
		if len(r.Constraints) > 0 || slices.ContainsFunc(r.Columns, restricts) || slices.ContainsFunc(r.Indexes, beyondKey) {
			return true
		}
	}
	return false
}

func (p *Preview) rowRules(previews []*Preview) []rule {
	var rules []rule
	constraints := slices.Clone(p.Table.Constraints)
	if p.Old != nil {
		constraints = append(constraints, slices.DeleteFunc(slices.Clone(p.Old.Constraints), func(c table.Constraint) bool { return !c.Own })...)
	}
	for _, column := range p.Table.Columns {
		one := []string{column.Name}
		if column.NotNull || mayLackShard(p.Table, column) || p.Old != nil && p.Old.Column(column.Name).NotNull {
			rules = append(rules, rule{one, "t." + column.SQL() + " is not distinct from null", "the column is NOT NULL"})
		}
		for _, check := range column.Type.Checks {
			rules = append(rules, rule{one, fmt.Sprintf("(select not (%s) from (select t.%s as value) v)", check.Condition, column.SQL()),
				fmt.Sprintf("breaks %s of domain %s: %s", check.Name, column.Type.SQL, check.Condition)})
		}
	}
	for _, c := range constraints {
		switch {
		case strings.HasSuffix(c.Definition, " NOT ENFORCED"):
		case c.Target == "":
			rules = append(rules, rule{c.Columns, "not (" + c.Condition + ")", fmt.Sprintf("breaks constraint %s: %s", c.Name, c.Definition)})
		default:
			rules = append(rules, p.foreignKeyRule(c, previews))
		}
	}
	return rules
}

func (p *Preview) foreignKeyRule(key table.Constraint, previews []*Preview) rule {
	var target string
	if at := slices.IndexFunc(previews, func(other *Preview) bool { return other.Table.OID == key.TargetOID }); at >= 0 {
		target = Rows(previews[at].Table, previews[at].All(), p.near(previews[at].Others, key.TargetOID, key.TargetColumns, key.Columns))
	} else {
		target = p.near(Scope{From: key.Target, Where: "true"}, key.TargetOID, key.TargetColumns, key.Columns).From
	}
	columns := db.Idents("t.", key.Columns)
	applies := "row(" + columns + ") is not null"
	if strings.Contains(key.Definition, " MATCH FULL") {
		applies = "not row(" + columns + ") is null"
	}
	return rule{key.Columns,
		fmt.Sprintf("%s and not exists (select from %s r where (%s) = (%s))", applies, target, db.Idents("r.", key.TargetColumns), columns),
		fmt.Sprintf("%s has no such row (foreign key %s)", key.Target, key.Name)}
}

// indexRules blame, of the rows that conflict, a changed one before an unchanged one, and a later one before an earlier.
func (p *Preview) indexRules() []rule {
	var rules []rule
	indexes, rivals := slices.Clone(p.Table.Indexes), p.rivals()
	if p.Old != nil {
		indexes = append(indexes, slices.DeleteFunc(slices.Clone(p.Old.Indexes), func(i table.Index) bool { return i.Parent != 0 })...)
	}
	for i, index := range indexes {
		if !index.Unique && !index.Exclusion {
			continue
		}
		var columns, terms, names, conflicts []string
		for n, term := range index.Terms {
			name := fmt.Sprintf("term%d", n)
			columns, names = append(columns, term.Column), append(names, name)
			terms = append(terms, term.Collated(term.SQL)+" as "+name)
			conflicts = append(conflicts, fmt.Sprintf("a.%s %s b.%[1]s", name, cmp.Or(term.Operator, "=")))
		}
		position, indexed := db.Ident(positionColumn), cmp.Or(index.Predicate, "true")
		own := fmt.Sprintf("(select %s, %s as at, %s as changed from %s where %s)", commas(terms), position, db.Ident(changedColumn), p.SQL(), indexed)
		conflict := strings.Join(conflicts, " and ")
		blamed := fmt.Sprintf("select at from (select *, row_number() over (partition by %s order by changed, at nulls first) as rank from %s a) a where rank > 1 and %s",
			commas(names), own, cmp.Or(when(index.NullsEqual, "true"), "row("+commas(names)+") is not null"))
		if index.Exclusion {
			blamed = fmt.Sprintf("select at from %s a where exists (select from %[1]s b where %s and (b.changed, coalesce(b.at, 0)) < (a.changed, a.at))", own, conflict)
		}
		if i < len(p.Table.Indexes) && !p.Unrivalled {
			blamed += fmt.Sprintf(" union all select at from %s a where exists (select from (select %s from %s) b where %s)",
				own, commas(terms), rivals.And("("+indexed+")").SQL(), conflict)
		}
		rules = append(rules, rule{present(columns), "t." + position + " in (" + blamed + ")", "conflicts with another row in index " + index.Name})
	}
	return rules
}
