// Package rowset drops duplicate rows, puts the rest in key order and compares
// them with the rows that a table holds, in bounded memory.
package rowset

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/zeebo/xxh3"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/table"
)

// Layout says what the fields of a row are, and what makes two rows the same row.
type Layout struct {
	// Columns are the row's fields. A key column has the collation of the key's index.
	Columns []table.Column
	// Key are positions in Columns. Without a key, rows match by their whole content.
	Key []int
	// NullsEqual makes NULL a key value like any other; else such a row counts as having no key.
	NullsEqual bool
	// OrderBy is the position of the column that decides between rows with one key, or -1.
	OrderBy int
	// KeepDuplicates leaves in rows that share a key.
	KeepDuplicates bool
	// InFileOrder says that the rows have no key and will be compared with none, so they need no sorting.
	InFileOrder bool
	// Defaults, if any field can be pgcopy.Absent, has the field that a new row takes instead.
	Defaults [][]byte
	// Derive, if set, appends the last field of Columns to the others.
	Derive func(dst, others []byte) []byte
}

// The first byte of an identity.
const (
	byKey = iota
	// byKeyWithNull is a key that no SQL join would find.
	byKeyWithNull
	byContent
)

// Keys works out the identities of rows, from the files and from the table alike.
type Keys struct {
	Layout
	terms []term
	order normaliser
	// fields is how many leading fields an identity needs.
	fields int
	// briefed are the fields that a Digest keeps.
	briefed []int
}

type term struct {
	field int
	local normaliser
	// judge takes the values that local cannot: all of them, or with local those beyond ASCII.
	judge *judge
}

// NewKeys returns the Keys of a layout, which must be closed.
func NewKeys(ctx context.Context, pool *pgxpool.Pool, layout Layout) (*Keys, error) {
	k := &Keys{Layout: layout, fields: 1 + slices.Max(append([]int{layout.OrderBy}, layout.Key...))}
	if k.briefed = slices.Clone(layout.Key); layout.OrderBy >= 0 {
		k.order, k.briefed = sortable(layout.Columns[layout.OrderBy].Type), append(k.briefed, layout.OrderBy)
	}
	for _, field := range layout.Key {
		column := layout.Columns[field]
		t := term{field: field, local: comparableInGo(column.Type)}
		if t.local == nil || column.Inexact {
			t.local, t.judge = nil, &judge{pool: pool, column: column}
		}
		if column.Type.Name == "citext" {
			var plain bool // Not so in Turkish.
			if err := pool.QueryRow(ctx, "select lower('I') = 'i'").Scan(&plain); err != nil {
				return nil, err
			}
			if plain {
				t.local = appendLowerASCII
			}
		}
		k.terms = append(k.terms, t)
	}
	return k, nil
}

// Close ends the connections that judge keys.
func (k *Keys) Close() {
	for _, t := range k.terms {
		if t.judge != nil {
			t.judge.close()
		}
	}
}

// keyer is one goroutine's use of Keys.
type keyer struct {
	*Keys
	// judged has the server's answers for the batch in hand, by term.
	judged []map[string][]byte
	split  [][]byte
}

func (k *Keys) newKeyer() keyer {
	return keyer{Keys: k, judged: make([]map[string][]byte, len(k.terms)), split: make([][]byte, k.fields)}
}

func (t term) needsJudge(field []byte) bool {
	return t.judge != nil && string(field) != pgcopy.Null && (t.local == nil || !isASCII(field[4:]))
}

// prepare must see a batch before appendIdentity sees its rows.
func (k *keyer) prepare(ctx context.Context, batch *pgcopy.Batch) error {
	for i, t := range k.terms {
		if t.judge == nil {
			continue
		}
		var asked [][]byte
		for row := range batch.Ends {
			if k.splitRow(batch.Row(row)); t.needsJudge(k.split[t.field]) {
				asked = append(asked, k.split[t.field])
			}
		}
		if len(asked) == 0 {
			continue
		}
		var err error
		if k.judged[i], err = t.judge.normalise(ctx, asked); err != nil {
			return err
		}
		for _, field := range asked {
			if k.judged[i][string(field)] == nil {
				return fmt.Errorf("the server does not send back values of the key column %s as they were given", t.judge.column.Name)
			}
		}
	}
	return nil
}

func (k *keyer) splitRow(row []byte) {
	for i := range k.split {
		size := pgcopy.FieldSize(row)
		k.split[i], row = row[:size], row[size:]
	}
}

// appendIdentity appends bytes that are equal for rows which are the same row.
func (k *keyer) appendIdentity(dst, row []byte) []byte {
	k.splitRow(row)
	dst, keyed := k.appendKey(dst)
	if keyed || k.InFileOrder {
		return dst
	}
	return appendHash(dst, xxh3.Hash128(row))
}

// appendKey appends the identity of the row that was last split, which for a row without a key lacks the hash.
func (k *keyer) appendKey(dst []byte) (_ []byte, keyed bool) {
	start := len(dst)
	dst, keyed = append(dst, byKey), len(k.terms) > 0
	for i, t := range k.terms {
		switch field := k.split[t.field]; {
		case string(field) == pgcopy.Null:
			dst[start], keyed = byKeyWithNull, keyed && k.NullsEqual
			dst = append(dst, 1)
		case t.needsJudge(field):
			dst = append(append(dst, 0), k.judged[i][string(field)]...)
		default:
			dst = t.local(append(dst, 0), field[4:])
		}
	}
	if keyed {
		return dst, true
	}
	return append(dst[:start], byContent), false
}

// appendOrder appends the order_by value of the row that was last identified, NULL first.
func (k *keyer) appendOrder(dst []byte) []byte {
	if k.order == nil {
		return dst
	}
	field := k.split[k.OrderBy]
	if len(field) == 4 && field[0] == 0xff {
		return append(dst, 0)
	}
	return k.order(append(dst, 1), field[4:])
}

const hashSize = 16

func appendHash(dst []byte, hash xxh3.Uint128) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, hash.Hi), hash.Lo)
}

func readHash(hash []byte) xxh3.Uint128 {
	return xxh3.Uint128{Hi: binary.BigEndian.Uint64(hash), Lo: binary.BigEndian.Uint64(hash[8:])}
}
