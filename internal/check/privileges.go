package check

import (
	"context"
	"fmt"
	"strings"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/table"
	"warehouse-loader/loader"
	"warehouse-loader/partition"
)

// need is privileges on one object.
type need struct {
	// kind is "table", "schema" or "sequence".
	kind, object string
	privileges   []string
	// role is the one that needs them, quoted; empty is the loader's.
	role    string
	purpose string
}

func (s *session) joinOwner(t *table.Table) string {
	return fmt.Sprintf("GRANT %s TO %s;", db.Ident(t.Owner), s.role)
}

func (s *session) checkPrivileges(ctx context.Context, r *report, settings config.Table, f loader.Forecast) error {
	t := f.Table
	if t.RowSecurity && (t.ForceRowSecurity || !t.Owned) && !s.bypassesRLS {
		// A swap reads only the day's partition, but a check can read the table.
		if bypass := fmt.Sprintf("ALTER ROLE %s BYPASSRLS;", s.role); f.Mode == config.Swap && len(settings.Checks) == 0 {
			r.add(Note, bypass, "a swap works under the table's row security, but a load that has to patch instead would fail")
		} else {
			r.add(Problem, bypass, "row security would hide rows from the counts")
		}
	}
	needsPartition := f.Place != nil && f.Place.NeedsPartition()
	switch {
	case t.Owned && needsPartition && f.Place.DefaultBarred:
		r.add(Problem, fmt.Sprintf("ALTER TABLE %s OWNER TO %s;", f.Place.Default.SQL(), db.Ident(t.Owner)),
			"yesterday has no partition, and adding one locks the default partition, which belongs to another role")
	case t.Owned:
	case needsPartition:
		r.add(Problem, s.joinOwner(t), "yesterday has no partition, and only the table's owner can add one")
	case settings.RetainDays > 0:
		r.add(Problem, s.joinOwner(t), "retain drops partitions, which only the table's owner can do")
	case f.Mode == config.Upsert && t.Kind == "p":
		r.add(Note, s.joinOwner(t), "rows of a day without a partition will fail, because only the table's owner can add one")
	}
	referrers, err := partition.Referrers(ctx, s, t)
	if err != nil {
		return err
	}
	for _, n := range s.needs(f, append(referrers, t.Referrers...)) {
		var lacking []string
		var object, role string
		err := s.QueryRow(ctx, fmt.Sprintf(`
			with role as (select coalesce(nullif($3, ''), quote_ident(current_user))::regrole as id)
			select array(select p from unnest($2::text[]) p where not has_%[1]s_privilege(id::oid, o.oid, p)), o.name, id::text
			from role, (%[2]s) o(oid, name)`, n.kind, objectQueries[n.kind]), n.object, n.privileges, n.role).Scan(&lacking, &object, &role)
		if err != nil {
			return err
		}
		if list := strings.Join(lacking, ", "); list != "" {
			r.add(Problem, fmt.Sprintf("GRANT %s ON %s %s TO %s;", list, strings.ToUpper(n.kind), object, role), "%s lacks %s on %s, %s", role, list, object, n.purpose)
		}
	}
	return nil
}

// relationNamed finds a relation also in a schema that the role may not use.
const relationNamed = `select c.oid, format('%I.%I', nspname, relname) from pg_class c join pg_namespace n on n.oid = relnamespace, parse_ident($1) parts
	where relname = parts[cardinality(parts)] and case cardinality(parts) when 1 then pg_table_is_visible(c.oid) else nspname = parts[1] end`

var objectQueries = map[string]string{
	"table": relationNamed, "sequence": relationNamed,
	"schema": "select oid, quote_ident(nspname) from pg_namespace where nspname = $1",
}

func (s *session) needs(f loader.Forecast, referrers []table.Referrer) []need {
	t := f.Table
	writes := []string{"SELECT", "INSERT", "UPDATE", "DELETE"}
	if f.Mode == config.Upsert {
		writes = writes[:3]
	}
	needs := []need{{kind: "table", object: t.SQL(), privileges: writes, purpose: "to compare and write rows"}}
	for _, column := range t.Columns {
		if column.Sequence != "" {
			needs = append(needs, need{kind: "sequence", object: column.Sequence, privileges: []string{"USAGE", "UPDATE"}, purpose: "to number new rows"})
		}
	}
	for _, key := range referrers {
		if key.Cascades && key.OID != t.OID && f.Mode != config.Upsert {
			needs = append(needs, need{kind: "table", object: key.Table, privileges: []string{"SELECT"}, purpose: "to see whether a delete would cascade through " + key.Name})
		}
	}
	if makesPartitions := t.Kind == "p" && t.Owned; !makesPartitions || s.superuser {
		return needs
	}
	schema := t.Schema
	if f.Place != nil && f.Place.Old != nil {
		schema = f.Place.Old.Schema
	} else if f.Place != nil && f.Place.Missing() {
		schema = f.Place.Schema
	}
	needs = append(needs, need{kind: "schema", object: schema, privileges: []string{"USAGE", "CREATE"}, purpose: "to add partitions"})
	if owner := db.Ident(t.Owner); owner != s.role && t.Owner != s.role {
		needs = append(needs, need{kind: "schema", object: schema, privileges: []string{"CREATE"}, role: owner, purpose: "to be given the new partitions"})
	}
	for _, constraint := range t.Constraints {
		if constraint.Target != "" {
			needs = append(needs, need{kind: "table", object: constraint.Target, privileges: []string{"REFERENCES"}, purpose: "to give new partitions the foreign key " + constraint.Name})
		}
	}
	return needs
}
