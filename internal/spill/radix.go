package spill

import (
	"bytes"
	"encoding/binary"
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

// sortEntries sorts entries whose keys agree in their first depth bytes. Keys
// often share a long start, such as the day, so that is skipped first.
func sortEntries(records []byte, entries, scratch []entry, depth int) {
	const fewEntries = 48
	if len(entries) <= fewEntries {
		slices.SortFunc(entries, func(a, b entry) int {
			return bytes.Compare(keyOf(records, a)[depth:], keyOf(records, b)[depth:])
		})
		return
	}
	depth += sharedLength(records, entries, depth)
	var differing uint64
	longer := false
	for i := range entries {
		key := keyOf(records, entries[i])[depth:]
		var digits [8]byte
		copy(digits[:], key)
		entries[i].digits = binary.BigEndian.Uint64(digits[:])
		differing |= entries[i].digits ^ entries[0].digits
		longer = longer || len(key) > 8
	}
	sortDigits(entries, scratch, differing)
	for start := 0; longer && start < len(entries); {
		end := start + 1
		for end < len(entries) && entries[end].digits == entries[start].digits {
			end++
		}
		if end-start > 1 && len(keyOf(records, entries[start])) > depth+8 {
			sortEntries(records, entries[start:end], scratch[start:end], depth+8)
		}
		start = end
	}
}

func sharedLength(records []byte, entries []entry, depth int) int {
	shared := keyOf(records, entries[0])[depth:]
	for _, e := range entries[1:] {
		for key := keyOf(records, e)[depth:]; !bytes.HasPrefix(key, shared); {
			shared = shared[:len(shared)-1]
		}
		if len(shared) == 0 {
			break
		}
	}
	return len(shared)
}

// sortDigits is a radix sort over the bytes in which some entries differ.
func sortDigits(entries, scratch []entry, differing uint64) {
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
