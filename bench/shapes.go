package main

import (
	"fmt"
	"slices"
	"time"
)

// column is one column of the files. Its value is SQL over k, the row's number;
// d, the day; c, which is 1 in a changed row and else 0; and #, a seeded random bigint.
type column struct{ name, sqlType, value string }

// shape is a table, its data, and the way that the data arrives.
type shape struct {
	name string
	// columns come after day, which every shape has.
	columns []column
	// key makes the primary key together with day; empty is no key.
	key     string
	indexes []string
	// shrink divides the rows of a shape whose rows are large.
	shrink int
	// repeated puts each row in the file twice.
	repeated bool
	// kept adds an id and two timestamps that the files lack.
	kept      bool
	packaging packaging
	// siblings are the empty partitions that the table starts with.
	siblings  int
	roundTrip time.Duration
}

type packaging string

const (
	plain       packaging = ""
	spreadsheet packaging = "spreadsheet"
	gzipped     packaging = "gzip"
	manyFiles   packaging = "files"
	inS3        packaging = "s3"
)

const orderRef = `'ORD-' || lpad(k::text, 10, '0')`

var (
	id     = column{"id", "bigint", "k"}
	amount = column{"amount", "numeric(12,2)", "# % 100000 / 100.0 + c"}
	orders = ordersKeyedBy("text", orderRef)

	byCustomer = []string{"customer_id"}
)

func ordersKeyedBy(sqlType, value string) []column {
	return []column{
		{"ref", sqlType, value},
		{"customer_id", "bigint", "# % 5000000"},
		{"sku", "text", "'SKU-' || # % 90000"},
		{"status", "text", "(array['placed', 'paid', 'shipped', 'delivered', 'returned'])[# % 5 + 1]"},
		{"country", "text", "(array['US', 'DE', 'GB', 'FR', 'JP', 'BR'])[# % 6 + 1]"},
		{"quantity", "integer", "# % 20 + 1"},
		amount,
		{"discount", "double precision", "nullif(# % 40, 0) / 100.0"},
		{"gift", "boolean", "# % 9 = 0"},
		{"ordered_at", "timestamptz", "d + # % 86400 * interval '1 second'"},
		{"note", "text", `case # % 10 when 0 then null when 1 then 'say "hello" at the café' else 'leave at door ' || left(md5(k::text), 12) end`},
	}
}

// wide returns id, amount and further columns up to a count, of each kind in turn.
func wide(count int, kinds ...column) []column {
	columns := []column{id, amount}
	for i := len(columns) + 1; i < count; i++ {
		kind := kinds[i%len(kinds)]
		columns = append(columns, column{fmt.Sprintf("c%d", i), kind.sqlType, kind.value})
	}
	return columns
}

var (
	numbers = []column{
		{"", "integer", "# % 1000000"}, {"", "bigint", "# % 1000000000000"},
		{"", "double precision", "# % 100000000 / 1000.0"}, {"", "numeric(14,4)", "# % 100000000 / 10000.0"},
	}
	mixed     = slices.Concat(numbers, []column{{"", "text", "'v' || # % 1000"}, {"", "boolean", "# % 2 = 0"}, {"", "date", "d - (# % 900)::int"}})
	documents = []column{
		id, amount,
		{"doc", "jsonb", "jsonb_build_object('user', # % 9999, 'page', '/p/' || md5(k::text), 'cart', jsonb_build_array(k % 7, jsonb_build_object('n', k % 3)))"},
		{"tags", "text[]", "array['t' || # % 50, 'two words', 'k' || k % 9]"},
		{"scores", "integer[]", "array[# % 100, k % 1000, 7]"},
		{"body", "text", "(select string_agg(md5(k || ':' || n), ' ') from generate_series(1, 10 + # % 70) n)"},
	}
)

var shapes = []shape{
	{name: "orders", columns: orders, key: "ref", indexes: byCustomer},
	{name: "wide-numeric", columns: wide(40, numbers...), key: "id", shrink: 2},
	{name: "3-columns", columns: []column{id, amount}, key: "id"},
	{name: "300-columns", columns: wide(300, mixed...), key: "id", shrink: 20},
	{name: "uuid-key", columns: ordersKeyedBy("uuid", "md5(k::text)"), key: "ref", indexes: byCustomer},
	{name: "bigint-key", columns: ordersKeyedBy("bigint", "k * 7919"), key: "ref", indexes: byCustomer},
	{name: "long-key", columns: ordersKeyedBy("text", "'https://shop.example/orders/by-reference/' || md5(k::text) || '/' || md5((-k)::text)"), key: "ref", indexes: byCustomer},
	{name: "icu-key", columns: ordersKeyedBy(`text collate "en-x-icu"`, "(array['Ord', 'ord', 'Örd'])[# % 3 + 1] || '-' || k"), key: "ref", indexes: byCustomer},
	{name: "documents", columns: documents, key: "id", shrink: 10},
	{name: "duplicates", columns: orders, key: "ref", indexes: byCustomer, repeated: true},
	{name: "no-key", columns: orders, indexes: byCustomer},
	{name: "five-indexes", columns: orders, key: "ref", indexes: []string{"customer_id", "sku", "ordered_at", "country, status"}},
	{name: "kept-columns", columns: orders, key: "ref", indexes: byCustomer, kept: true},
	{name: "spreadsheet", columns: orders, key: "ref", indexes: byCustomer, packaging: spreadsheet},
	{name: "gzip", columns: orders, key: "ref", indexes: byCustomer, packaging: gzipped},
	{name: "1000-files", columns: orders, key: "ref", indexes: byCustomer, packaging: manyFiles},
	{name: "s3", columns: orders, key: "ref", indexes: byCustomer, packaging: inS3},
	{name: "3000-partitions", columns: orders, key: "ref", indexes: byCustomer, siblings: 3000},
	{name: "latency", columns: orders, key: "ref", indexes: byCustomer, roundTrip: 20 * time.Millisecond},
}

// allColumns returns the columns of the files.
func (s shape) allColumns() []column { return slices.Concat([]column{{"day", "date", "d"}}, s.columns) }
