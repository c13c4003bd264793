package partition

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/table"
)

// Place is a slot with what the catalog and the default partition hold for it.
type Place struct {
	Slot
	Table *table.Table
	// Old is the partition that is exactly the day, if there is one.
	Old *table.Relation
	// Model is Old, or the sibling that a missing partition takes after, or nil.
	Model *table.Relation
	// InDefault says that the default partition has rows which a new partition would take.
	InDefault bool
	// DefaultBarred says that the role may not lock the default partition, or fence a large one, and so can attach no other.
	DefaultBarred bool
	// readsDefault says that the role may read the default partition directly, and oldHidden that row security bars it from Old.
	readsDefault, oldHidden bool
	// mayCreate says that the role and the partition's owner can have a new table in its schema.
	mayCreate bool
	// publications would send the day's partition, were it made now.
	publications []table.Publication
}

// Survey returns the place of a day.
func (m *Map) Survey(ctx context.Context, q db.Querier, d day.Day) (*Place, error) {
	slot, err := m.Locate(d)
	if err != nil {
		return nil, err
	}
	p := &Place{Slot: slot, Table: m.table}
	switch {
	case !slot.Missing() && slot.Exact:
		p.Old, err = table.ReadRelation(ctx, q, slot.Holders[0].SQL())
		p.Model = p.Old
	case slot.Sibling != nil && slot.Sibling.Kind == "r":
		p.Model, err = table.ReadRelation(ctx, q, slot.Sibling.SQL())
	}
	if err == nil && p.Old != nil && p.Old.RowSecurity {
		err = q.QueryRow(ctx, "select row_security_active($1::oid)", p.Old.OID).Scan(&p.oldHidden)
	}
	if err == nil && slot.Default != nil {
		err = q.QueryRow(ctx, `select not has_table_privilege(oid, 'update, delete, truncate') or not pg_has_role(relowner, 'usage') and `+needsFence(m.table)+`,
			has_table_privilege(oid, 'select') from pg_class where oid = $1`, slot.Default.OID).Scan(&p.DefaultBarred, &p.readsDefault)
	}
	if err == nil && slot.Missing() && slot.Default != nil {
		// Forced row security can bar even the owner from the parent.
		from := cmp.Or(when(m.table.Owned && p.readsDefault, slot.Default.SQL()), m.table.SQL())
		err = q.QueryRow(ctx, "select exists (select 1 from "+from+" where "+slot.Check+")", db.Unprepared).Scan(&p.InDefault)
	}
	if err == nil && slot.Schema != "" {
		err = q.QueryRow(ctx, `
			select has_schema_privilege(n.oid, 'create')
					and (has_schema_privilege($2::name, n.oid, 'create') or current_setting('is_superuser')::bool),
				(select json_agg(json_build_object('Name', pubname))
				 from pg_publication_namespace join pg_publication b on b.oid = pnpubid where pnnspid = n.oid)
			from pg_namespace n where nspname = $1`, db.Unprepared, slot.Schema, cmp.Or(p.Model, &m.table.Relation).Owner).Scan(&p.mayCreate, &p.publications)
		p.publications = slices.Concat(m.table.Publications, slices.DeleteFunc(p.publications, func(own table.Publication) bool {
			return slices.ContainsFunc(m.table.Publications, func(other table.Publication) bool { return other.Name == own.Name })
		}))
	}
	return p, err
}

// Vacancies returns the places of the partitions, at most so many, that rows of these days need. The days are in order.
func (m *Map) Vacancies(ctx context.Context, q db.Querier, days []day.Day, most int) ([]*Place, error) {
	var places []*Place
	for _, d := range days {
		slot, err := m.Locate(d)
		if err != nil || len(places) == most {
			return places, err
		}
		if !slot.Missing() || len(places) > 0 && places[len(places)-1].Bound == slot.Bound {
			continue
		}
		place, err := m.Survey(ctx, q, d)
		if err != nil {
			return nil, err
		}
		if place.NeedsPartition() {
			places = append(places, place)
		}
	}
	return places, nil
}

// NeedsPartition reports whether a patch should first make the day's partition.
func (p *Place) NeedsPartition() bool { return p.Missing() && !p.InDefault }

// Obstacle says what a swap would break, or nothing if it is safe.
func (p *Place) Obstacle() string {
	t := p.Table
	switch {
	case len(p.Holders) > 1:
		return "the day is spread over several partitions"
	case !p.Exact:
		return "the day's partition is not exactly one day"
	case p.InDefault:
		return "the default partition holds rows of the day"
	case p.Old != nil && p.Old.Kind != "r":
		return "the day is split into sub-partitions"
	case !t.Owned || p.Old != nil && !p.Old.Owned:
		return "a swap needs the table's owner, and the role is not a member of it"
	case p.DefaultBarred:
		return "a swap locks the default partition " + p.Default.Name + ", which belongs to another role"
	case p.oldHidden:
		return "a swap reads the day's partition, on which row-level security is forced"
	case !p.mayCreate:
		return "a swap needs the role and the partition's owner to have CREATE on schema " + p.Schema
	case len(p.publications) > 0:
		return unheard(p.publications[0])
	}
	for _, r := range []*table.Relation{&t.Relation, p.Old} {
		switch {
		case r == nil:
		case len(r.Publications) > 0:
			return unheard(r.Publications[0])
		case len(r.Referrers) > 0:
			return fmt.Sprintf("foreign key %s of %s points at the table", r.Referrers[0].Name, r.Referrers[0].Table)
		}
	}
	if p.Old != nil && len(p.Old.Dependents) > 0 {
		return p.Old.Dependents[0] + " is bound to the partition"
	}
	triggers := slices.Clone(t.Triggers)
	if p.Old != nil {
		// The parent's trigger can be enabled on one partition alone.
		triggers = append(triggers, slices.DeleteFunc(slices.Clone(p.Old.Triggers), func(t table.Trigger) bool { return t.Own })...)
	}
	if at := slices.IndexFunc(triggers, func(t table.Trigger) bool { return (t.Row || t.Transition) && t.Enabled != "D" }); at >= 0 {
		return fmt.Sprintf("a swap would not fire trigger %s", triggers[at].Name)
	}
	if at := slices.IndexFunc(t.Columns, func(c table.Column) bool { return !c.Type.Binary }); at >= 0 {
		return fmt.Sprintf("the type of column %s has no binary form", t.Columns[at].Name)
	}
	return ""
}

func unheard(p table.Publication) string {
	return fmt.Sprintf("publication %s would not tell subscribers of a swap", p.Name)
}

// ddl creates the missing partition.
func (p *Place) ddl() string {
	return fmt.Sprintf("CREATE TABLE %s PARTITION OF %s %s;\n", db.Ident(p.Schema, p.Name), p.Table.SQL(), p.Bound)
}

// RefuseIfPublished fails if making these places' partitions would stop a logical subscriber.
func RefuseIfPublished(places []*Place) error {
	var publication, ddl string
	for _, p := range places {
		if at := slices.IndexFunc(p.publications, func(p table.Publication) bool { return !p.ViaRoot }); at >= 0 {
			publication = p.publications[at].Name
			ddl += p.ddl()
		}
	}
	if ddl == "" {
		return nil
	}
	return &fault.SubscribersLack{Publication: publication, DDL: ddl}
}
