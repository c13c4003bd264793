package partition

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/table"
)

// Digest is the table that holds the rowset.Digest of a day as a run left it. It lasts as long as
// that run's version. A load can do without it, so it is unlogged, and so costs no WAL and reaches no subscriber.
//
// Its comment commits with the day. It has the signature of what the hashes depend on, and the day's stamp.
type Digest struct {
	runID int64
	stamp string
}

func (d Digest) sql() string { return db.Ident(privateSchema, fmt.Sprintf("digest_%d", d.runID)) }

// FindDigest returns the day's digest, or nil unless there is one with that signature which the session can use.
func FindDigest(ctx context.Context, q db.Querier, t *table.Table, d day.Day, signature string) (*Digest, error) {
	var found Digest
	var comment string
	// A crash leaves it empty, and a patch looks for its keys through a temporary table.
	err := q.QueryRow(ctx, `select run_id, description from loader.versions
		join pg_class c on relnamespace = to_regnamespace($3) and relname = ('digest_' || run_id)::name
		join pg_description on (objoid, classoid, objsubid) = (c.oid, 'pg_class'::regclass, 0)
		where table_name = $1 and day = $2 and pg_relation_size(c.oid) > 0
		  and pg_has_role(relowner, 'USAGE') and has_schema_privilege(relnamespace, 'USAGE')
		  and has_database_privilege(current_database(), 'TEMP') and not current_setting('transaction_read_only')::bool`,
		db.Unprepared, t.Label, d, privateSchema).Scan(&found.runID, &comment)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	var fits bool
	if found.stamp, fits = strings.CutPrefix(comment, signature+" "); !fits {
		return nil, err
	}
	return &found, nil
}

// Describes reports whether rows with that stamp are the very rows of the digest.
func (d Digest) Describes(stamp Stamp) bool { return d.stamp == stamp.String() }

// Read returns the digest's content, which is broken if a sweep has just dropped it or no connection is to be had.
// It fetches little at first, for a reader who is only looking for a difference.
func (d Digest) Read(ctx context.Context, pool *pgxpool.Pool) rowset.Digest {
	return func(yield func([]byte, error) bool) {
		conn := db.Spare(ctx, pool)
		if conn == nil {
			return
		}
		defer conn.Release()
		for from, to, more := 0, 32, true; more; from, to = to, min(8*to, to+1<<16) {
			query := fmt.Sprintf("select part from %s where ctid >= '(%d,0)' and ctid < '(%d,0)'", d.sql(), from, to)
			rows, _ := conn.Query(ctx, query, pgx.QueryExecModeDescribeExec)
			for more = false; rows.Next(); more = true {
				if !yield(rows.RawValues()[0], nil) {
					rows.Close()
					return
				}
			}
			if err := rows.Err(); err != nil && !db.Is(err, db.NoTable) {
				yield(nil, err)
				return
			}
		}
	}
}

// SaveDigest saves, for a run, the parts that produce writes. The digest is of no use until
// it is sealed, and nil if it could not be saved: only an error of produce is one for the load.
func SaveDigest(ctx context.Context, pool *pgxpool.Pool, t *table.Table, runID int64, produce func(write func(part []byte)) error) (*Digest, error) {
	digest := &Digest{runID: runID}
	name := digest.sql()
	// A dump may hold the digest of an earlier attempt.
	opening := asynchronous + brief + "drop table if exists " + name + ";" + unhurried +
		createPrivate(t, name, true, "part bytea") + "alter table " + name + " set (toast_tuple_target = 8160)"
	var field []byte
	var produceErr error
	err := pgcopy.Pipe(func(w *pgcopy.Writer) error {
		produceErr = produce(func(part []byte) {
			field = pgcopy.AppendField(field[:0], part)
			_ = w.Row(1, field)
		})
		return produceErr
	}, func(data io.Reader) error {
		conn := db.Spare(ctx, pool)
		if conn == nil {
			return errors.New("no connection")
		}
		defer conn.Release()
		return inTransaction(ctx, conn.Conn(), opening, func() error {
			_, err := conn.Conn().PgConn().CopyFrom(ctx, data, "copy "+name+" from stdin (format binary)")
			return err
		})
	})
	if err != nil {
		return nil, produceErr
	}
	return digest, nil
}

// Seal returns the statement that ties the digest to the rows with that stamp.
func (d Digest) Seal(signature string, stamp Stamp) string {
	return comment("table "+d.sql(), signature+" "+stamp.String())
}

// WriteAsTold reports whether patches of the tables leave just the values that they
// send: no trigger, not even an heir's, no rule and no action of a foreign key can change any on the way.
func WriteAsTold(ctx context.Context, q db.Querier, tables []*table.Table) (plain bool, err error) {
	err = q.QueryRow(ctx, `select not exists (select from (
			select tgrelid from pg_trigger where not tgisinternal
			union select oid from pg_class where oid = any ($1) and relkind = 'r' and relhassubclass
			union select ev_class from pg_rewrite where ev_type <> '1'
			union select confrelid from pg_constraint where confupdtype in ('c', 'n', 'd') or confdeltype in ('c', 'n', 'd')
		) meddling(oid) where oid = any ($1) or $1 && array(select relid::oid from pg_partition_ancestors(oid)))`,
		db.Unprepared, oidsOf(tables)).Scan(&plain)
	return plain, err
}

func oidsOf(tables []*table.Table) (oids []uint32) {
	for _, t := range tables {
		oids = append(oids, t.OID)
	}
	return oids
}
