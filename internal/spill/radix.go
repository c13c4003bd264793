package spill

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
)

// entry stands for a record while sorting, with eight bytes of its key at hand.
type entry struct {
	digits   uint64
	at, size uint32
}

func keyOf(records []byte, e entry) []byte {
	start := e.at + headerSize
	return records[start : start+binary.LittleEndian.Uint32(records[e.at:])]
}

// digitsOf returns the first eight bytes of a key, as a number that keeps their order.
func digitsOf(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// CommonStart returns as much of shared as key begins with.
func CommonStart(shared, key []byte) []byte {
	size, most := 0, min(len(shared), len(key))
	for ; size+8 <= most; size += 8 {
		if differing := binary.BigEndian.Uint64(shared[size:]) ^ binary.BigEndian.Uint64(key[size:]); differing != 0 {
			return shared[:size+bits.LeadingZeros64(differing)/8]
		}
	}
	for size < most && key[size] == shared[size] {
		size++
	}
	return shared[:size]
}

func setDigits(records []byte, entries []entry, depth int) {
	for i := range entries {
		entries[i].digits = digitsOf(keyOf(records, entries[i])[depth:])
	}
}

// compare is for entries whose digits are from the same depth.
func compare(records []byte, a, b entry) int {
	if a.digits != b.digits {
		return cmp.Compare(a.digits, b.digits)
	}
	return bytes.Compare(keyOf(records, a), keyOf(records, b))
}

// inOrder reports whether the entries are sorted already, as a day's stored rows and many files are.
func inOrder(records []byte, entries []entry) bool {
	return slices.IsSortedFunc(entries, func(a, b entry) int { return compare(records, a, b) })
}

// sortEntries sorts entries whose keys agree in their first depth bytes, and whose digits are the next eight.
func sortEntries(records []byte, entries, scratch []entry, depth int) {
	const fewEntries = 48
	if len(entries) <= fewEntries {
		slices.SortFunc(entries, func(a, b entry) int { return compare(records, a, b) })
		return
	}
	sortDigits(entries, scratch)
	for start, end := 0, 1; start < len(entries); start, end = end, end+1 {
		for end < len(entries) && entries[end].digits == entries[start].digits {
			end++
		}
		if tied := entries[start:end]; len(tied) > 1 && len(keyOf(records, tied[0])) > depth+8 {
			deeper := depth + 8 + sharedLength(records, tied, depth+8)
			setDigits(records, tied, deeper)
			sortEntries(records, tied, scratch[start:end], deeper)
		}
	}
}

func sharedLength(records []byte, entries []entry, depth int) int {
	shared := keyOf(records, entries[0])[depth:]
	for _, e := range entries[1:] {
		if shared = CommonStart(shared, keyOf(records, e)[depth:]); len(shared) == 0 {
			break
		}
	}
	return len(shared)
}

// sortDigits is a radix sort over the bytes in which some entries differ.
func sortDigits(entries, scratch []entry) {
	var differing uint64
	for i := range entries {
		differing |= entries[i].digits ^ entries[0].digits
	}
	from, to := entries, scratch
	for shift := 0; shift < 64; shift += 8 {
		if byte(differing>>shift) == 0 {
			continue
		}
		var next [256]uint32
		for i := range from {
			next[byte(from[i].digits>>shift)]++
		}
		var total uint32
		for digit, count := range next {
			next[digit], total = total, total+count
		}
		for _, e := range from {
			digit := byte(e.digits >> shift)
			to[next[digit]] = e
			next[digit]++
		}
		from, to = to, from
	}
	if &from[0] != &entries[0] {
		copy(entries, from)
	}
}
