package loader

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/table"
)

// rowHasher returns the function that appends the field of hash_column. Consumers
// store these hashes, so what is hashed, as docs/modes.md defines it, can never change.
func rowHasher(columns []table.Column, hashType table.Type) func(dst, row []byte) []byte {
	names, encode := table.Names(columns), hashEncoder(hashType)
	byName := make([]int, len(names))
	for i := range byName {
		byName[i] = i
	}
	slices.SortFunc(byName, func(a, b int) int { return cmp.Compare(names[a], names[b]) })
	return func(dst, row []byte) []byte {
		fields, start := pgcopy.Split(make([][]byte, 0, 64), row), len(dst)
		for _, i := range byName {
			if string(fields[i]) != pgcopy.Null {
				dst = append(append(append(dst, names[i]...), 0), fields[i]...)
			}
		}
		return encode(dst[:start], sha256.Sum256(dst[start:]))
	}
}

// hashEncoder returns what stores a hash in a column of the type, or nil.
func hashEncoder(t table.Type) func(dst []byte, sum [sha256.Size]byte) []byte {
	const hexTypmod = 32 + 4
	switch {
	case t.Name == "uuid" || t.Name == "bytea":
		return func(dst []byte, sum [sha256.Size]byte) []byte { return pgcopy.AppendField(dst, sum[:16]) }
	case t.Name == "int8":
		return func(dst []byte, sum [sha256.Size]byte) []byte { return pgcopy.AppendField(dst, sum[:8]) }
	case t.Name == "text", t.Name == "varchar" && (t.Typmod < 0 || t.Typmod >= hexTypmod), t.Name == "bpchar" && t.Typmod == hexTypmod:
		return func(dst []byte, sum [sha256.Size]byte) []byte {
			return hex.AppendEncode(append(dst, 0, 0, 0, 32), sum[:16])
		}
	}
	return nil
}
