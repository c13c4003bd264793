package pgcopy

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"warehouse-loader/internal/table"
)

// Converter has the server encode what Go cannot. It is safe for concurrent use.
type Converter struct {
	connect func(context.Context) (*pgx.Conn, func(), error)
	zone    *time.Location
	// makeups maps a type's OID to its makeup.
	makeups sync.Map
}

// NewConverter returns a converter for a table whose times are in zone. It calls connect once for
// each batch, and the function that connect returns when it is done with the connection.
func NewConverter(connect func(context.Context) (*pgx.Conn, func(), error), zone *time.Location) *Converter {
	return &Converter{connect: connect, zone: newZone(zone).location}
}

// Converted is a field, or else the cause of a bad value.
type Converted struct {
	Field []byte
	Cause string
}

// Convert reads texts as values of one type, in one round trip if all are good.
// The field of a type without a binary form holds the server's text for it.
func (c *Converter) Convert(ctx context.Context, t table.Type, texts []string) ([]Converted, error) {
	if c == nil {
		return nil, fmt.Errorf("converting to %s needs a database", t.BaseSQL)
	}
	conn, release, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	parts, err := c.makeupOf(ctx, conn, t.OID)
	if err != nil {
		return nil, fmt.Errorf("converting values to %s: %w", t.BaseSQL, err)
	}
	results, job := make([]Converted, len(texts)), conversion{conn: conn, typ: t, zone: c.zone.String()}
	for i, text := range texts {
		if err = checkText([]byte(text)); err == nil {
			text, err = parts.prepare(text, job.zone == "UTC")
		}
		if err != nil {
			results[i].Cause = err.Error()
			continue
		}
		job.texts, job.results = append(job.texts, text), append(job.results, &results[i])
	}
	if err := job.run(ctx); err != nil {
		return nil, fmt.Errorf("converting values to %s: %w", t.BaseSQL, err)
	}
	return results, nil
}

// settings pins all that changes how a text is read, bar the locale of money, which is the table's.
const settings = `select set_config('TimeZone', $1, true), set_config('IntervalStyle', 'postgres', true),
	set_config('array_nulls', 'on', true), set_config('xmloption', 'content', true)`

const makeupQuery = `
with recursive parts(oid) as (
	select $1::oid
	union
	select inner_type from parts join pg_type t using (oid), lateral (
		select t.typbasetype union all select t.typelem where t.typcategory = 'A'
		union all select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid)
		union all select atttypid from pg_attribute where attrelid = t.typrelid and attnum > 0
	) inside(inner_type) where inner_type <> 0
)
select array_agg(oid), bool_or(typtype = 'c') from parts join pg_type using (oid)`

func (c *Converter) makeupOf(ctx context.Context, conn *pgx.Conn, oid uint32) (m makeup, err error) {
	if known, ok := c.makeups.Load(oid); ok {
		return known.(makeup), nil
	}
	if err = conn.QueryRow(ctx, makeupQuery, oid).Scan(&m.oids, &m.composite); err == nil {
		c.makeups.Store(oid, m)
	}
	return m, err
}

// conversion is the texts that still lack a result.
type conversion struct {
	conn    *pgx.Conn
	zone    string
	typ     table.Type
	texts   []string
	results []*Converted
}

func (c *conversion) run(ctx context.Context) error {
	err := c.encode(ctx)
	if _, refused := errors.AsType[*pgconn.PgError](err); !refused {
		return err
	}
	if err := c.dropBad(ctx); err != nil {
		return err
	}
	err = c.encode(ctx)
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return &pgconn.PgError{Severity: failure.Severity, Code: failure.Code, Message: withoutValue(failure.Message, "")}
	}
	return err
}

// MoneyOID is that of the type money, for which pgtype has no name.
const MoneyOID = 790

// reading returns the SQL that reads the text expression as the type.
func (c *conversion) reading(text string) string {
	switch c.typ.OID {
	case pgtype.JSONOID, pgtype.JSONBOID:
		return text + "::" + c.typ.BaseSQL
	case MoneyOID:
		// The readers give a decimal point, which the server's locale may take for a thousands mark.
		return fmt.Sprintf("case when %[1]s ~ '^[-+]?[0-9]*[.]?[0-9]+$' then %[1]s::numeric::money else %[1]s::money end", text)
	case pgtype.TimestampOID:
		// The two readings differ if the text has a zone of its own.
		return fmt.Sprintf("(case when %[1]s::timestamp::timestamptz = %[1]s::timestamptz then %[1]s::timestamp"+
			" else %[1]s::timestamptz::timestamp end)::%[2]s", text, c.typ.BaseSQL)
	}
	// Unlike a cast, which would cut a long string short, this hands the modifier to the input function.
	return fmt.Sprintf("(select v from jsonb_to_record(jsonb_build_object('v', %s)) as r(v %s))", text, c.typ.BaseSQL)
}

// parameter returns the texts as a JSON array.
func (c *conversion) parameter() []byte {
	list := []byte("[")
	for i, text := range c.texts {
		if i > 0 {
			list = append(list, ',')
		}
		list = AppendJSONString(list, []byte(text))
	}
	return append(list, ']')
}

func (c *conversion) encode(ctx context.Context) error {
	if len(c.texts) == 0 {
		return nil
	}
	format := int16(pgx.TextFormatCode)
	if c.typ.Binary {
		format = pgx.BinaryFormatCode
	}
	query := "select " + c.reading("item") + " from json_array_elements_text($1) with ordinality as items(item, n) order by n"
	// A batch is one transaction, and one round trip.
	batch := &pgconn.Batch{}
	batch.ExecParams(settings, [][]byte{[]byte(c.zone)}, nil, nil, nil)
	batch.ExecParams(query, [][]byte{c.parameter()}, nil, nil, []int16{format})
	answers := c.conn.PgConn().ExecBatch(ctx, batch)
	var fields []byte
	for converted := false; answers.NextResult(); converted = true {
		rows := answers.ResultReader()
		for i := 0; converted && rows.NextRow(); i++ {
			start := len(fields)
			fields = AppendField(fields, rows.Values()[0])
			c.results[i].Field = fields[start:len(fields):len(fields)]
		}
		_, _ = rows.Close() // The batch has its error too.
	}
	return answers.Close()
}

// findBad tries each text on its own. A DO block needs no privilege and leaves nothing behind, but
// takes and gives values only through settings. Faults of the server itself are passed on.
const findBad = `
declare
	item text; n int := 0; places int[] := '{}'; reasons text[] := '{}';
begin
	for item in select json_array_elements_text(current_setting('loader.texts')::json) loop
		begin
			perform %s;
		exception when others then
			if left(sqlstate, 2) in ('08', '40', '53', '55', '57', '58') or sqlstate in ('42501', '42704') then raise; end if;
			places := places || n; reasons := reasons || sqlerrm;
		end;
		n := n + 1;
	end loop;
	perform set_config('loader.texts', (select coalesce(json_object_agg(place, reason), '{}')::text
		from unnest(places, reasons) as bad(place, reason)), true);
end`

// dropBad gives the bad texts their causes and keeps the rest.
func (c *conversion) dropBad(ctx context.Context) error {
	block := strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(fmt.Sprintf(findBad, c.reading("item")))
	var reasons map[int]string
	batch := &pgx.Batch{}
	batch.Queue(settings, c.zone)
	batch.Queue("select set_config('loader.texts', $1, true) is null", string(c.parameter()))
	batch.Queue("do E'" + block + "'")
	batch.Queue("select current_setting('loader.texts')::json").QueryRow(func(row pgx.Row) error { return row.Scan(&reasons) })
	if err := c.conn.SendBatch(ctx, batch).Close(); err != nil {
		return err
	}
	good := 0
	for i, text := range c.texts {
		if reason, bad := reasons[i]; bad {
			c.results[i].Cause = withoutValue(reason, text) + "; correct it to fit " + c.typ.BaseSQL
			continue
		}
		c.texts[good], c.results[good] = text, c.results[i]
		good++
	}
	c.texts, c.results = c.texts[:good], c.results[:good]
	return nil
}

// quotation runs from a message's first quote to its last, in any of the server's languages.
var quotation = regexp.MustCompile(`(?s):? ?["'«»„“”「].*["'«»„“”」]`)

func withoutValue(message, value string) string {
	message = strings.TrimSpace(quotation.ReplaceAllString(message, ""))
	// A shorter value is in the message by chance.
	if len(value) > 3 {
		message = strings.ReplaceAll(message, value, "…")
	}
	return message
}
