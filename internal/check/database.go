package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/source"
)

// session is the database as the loader's role finds it. Its names are quoted where SQL needs it.
type session struct {
	*pgxpool.Pool
	role, database           string
	superuser, bypassesRLS   bool
	mayCreate, mayCreateTemp bool
	subscribersReady         bool
	tables                   []config.Table
}

func (s *session) grant(privileges, object string) string {
	return fmt.Sprintf("GRANT %s ON %s TO %s;", privileges, object, s.role)
}

// checkDatabase returns nil if there is no connection.
func checkDatabase(ctx context.Context, r *report, pool *pgxpool.Pool, settings *config.Config) *session {
	s := &session{Pool: pool, subscribersReady: settings.SubscribersReady, tables: settings.Tables}
	var version string
	var standby, readOnly bool
	err := pool.QueryRow(ctx, `
		select quote_ident(current_user), quote_ident(current_database()), rolsuper, rolsuper or rolbypassrls,
			has_database_privilege(current_database(), 'create'), has_database_privilege(current_database(), 'temp'),
			split_part(current_setting('server_version'), ' ', 1), pg_is_in_recovery(), current_setting('transaction_read_only')::bool
		from pg_roles where rolname = current_user`).
		Scan(&s.role, &s.database, &s.superuser, &s.bypassesRLS, &s.mayCreate, &s.mayCreateTemp, &version, &standby, &readOnly)
	if err != nil {
		r.add(Problem, connectionFix(err, pool.Config().ConnConfig), "%v", err)
		return nil
	}
	r.add(OK, "", "connected to %s as %s, on PostgreSQL %s", s.database, s.role, version)
	switch {
	case standby:
		r.add(Problem, "connect to the primary", "the server is a standby, which takes no writes")
	case readOnly:
		r.add(Problem, fmt.Sprintf("ALTER ROLE %s IN DATABASE %s SET default_transaction_read_only = off;", s.role, s.database), "the role's transactions are read-only")
	}
	if !s.mayCreateTemp {
		r.add(Problem, s.grant("TEMPORARY", "DATABASE "+s.database), "patches, checks and dry runs need temporary tables")
	}
	r.fail(s.checkOwnSchemas(ctx, r, settings))
	return s
}

func connectionFix(err error, target *pgx.ConnConfig) string {
	const noDatabase, badLogin = "3D000", "28"
	const where = "--database, database: in the config, DATABASE_URL or the PG* variables"
	switch {
	case fault.IsUsage(err):
		return ""
	case db.Is(err, noDatabase):
		return "CREATE DATABASE " + db.Ident(target.Database) + ";"
	case db.Is(err, db.NoPrivilege):
		return "GRANT CONNECT ON DATABASE " + db.Ident(target.Database) + " TO " + db.Ident(target.User) + ";"
	case db.Is(err, badLogin):
		return "correct the user and password in " + where + ", or the server's pg_hba.conf"
	}
	return "start the server, or name the right one in " + where
}

// ownSchema is one of the loader's schemas, and what the role may do there.
type ownSchema struct {
	Name                  string
	Exists, Usage, Create bool
	Tables, Sequences     bool
	// Stranger is an owner of its tables of which the role is no member.
	Stranger *string
}

func (s *session) checkOwnSchemas(ctx context.Context, r *report, settings *config.Config) error {
	names := []string{"loader", "loader_stage"}
	if slices.ContainsFunc(settings.Tables, func(t config.Table) bool { return source.HasDate(t.Source) }) {
		names = append(names, "loader_queue")
	}
	rows, _ := s.Query(ctx, `
		select name, n.oid is not null, coalesce(has_schema_privilege(n.oid, 'usage'), false), coalesce(has_schema_privilege(n.oid, 'create'), false),
			not exists (select from pg_class c, unnest('{select,insert,update,delete}'::text[]) privilege
				where relnamespace = n.oid and relkind = 'r' and not has_table_privilege(c.oid, privilege)),
			not exists (select from pg_class c where relnamespace = n.oid and case when relkind = 'S' then not has_sequence_privilege(c.oid, 'usage') end),
			(select min(relowner::regrole::text) from pg_class where relnamespace = n.oid and not pg_has_role(relowner, 'usage'))
		from unnest($1::text[]) with ordinality t(name, position) left join pg_namespace n on nspname = name order by position`, names)
	schemas, err := pgx.CollectRows(rows, pgx.RowToStructByPos[ownSchema])
	if err != nil {
		return err
	}
	pending, err := runlog.Pending(ctx, s)
	if err != nil && !db.Is(err, db.NoPrivilege) {
		return err
	}
	var absent []string
	for _, schema := range schemas {
		if schema.Exists {
			s.checkOwnSchema(r, schema, pending != "")
		} else {
			absent = append(absent, schema.Name)
		}
	}
	if absent != nil && !s.mayCreate {
		r.add(Problem, s.grant("CREATE", "DATABASE "+s.database), "the first run has to create the loader's schemas: %s", strings.Join(absent, ", "))
	}
	if err := s.checkPublications(ctx, r, pending, slices.Contains(absent, "loader_queue")); err != nil || r.hasProblem() {
		return err
	}
	if pending == "" {
		r.add(OK, "", "the run log is up to date")
	} else {
		r.add(OK, "", "the next load sets up the run log, in the schema loader")
	}
	return nil
}

func (s *session) checkOwnSchema(r *report, schema ownSchema, migrating bool) {
	stage := schema.Name == "loader_stage"
	if creates := stage || migrating; !schema.Usage || creates && !schema.Create {
		r.add(Problem, s.grant("USAGE, CREATE", "SCHEMA "+schema.Name), "the role cannot work in the schema %s", schema.Name)
	}
	switch {
	case stage:
	case migrating && schema.Name == "loader" && schema.Stranger != nil:
		r.add(Problem, fmt.Sprintf("GRANT %s TO %s;", *schema.Stranger, s.role), "the run log has to be upgraded, which only its owner %s can do", *schema.Stranger)
	case !schema.Tables || !schema.Sequences:
		r.add(Problem, s.grant("SELECT, INSERT, UPDATE, DELETE", "ALL TABLES IN SCHEMA "+schema.Name)+"\n"+s.grant("USAGE", "ALL SEQUENCES IN SCHEMA "+schema.Name),
			"the role cannot write to the tables in %s", schema.Name)
	}
}

func (s *session) checkPublications(ctx context.Context, r *report, pending string, queueIsNew bool) error {
	for _, schema := range []struct {
		name, command string
		changes       bool
	}{{"loader", "reload", pending != ""}, {"loader_queue", "run", queueIsNew}} {
		if !schema.changes || s.subscribersReady {
			continue
		}
		err := runlog.RefuseIfPublished(ctx, s, schema.name, "")
		if fault.IsUsage(err) {
			r.add(Problem, fmt.Sprintf("give the subscribers the DDL that loader %s prints, then set subscribers_ready: true", schema.command),
				"a publication would send the new tables in %s, and a subscriber that lacks them stops", schema.name)
		} else if err != nil {
			return err
		}
	}
	return nil
}
