package spill

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"os"
)

// Cursor reads a sorter's records in order. Several may read one sorter at once.
type Cursor struct {
	// Key and Value outlast one more call of Next, so that a caller can look ahead without a copy.
	Key, Value []byte

	readers []reader
	// tree is a tournament among the readers: the winner, then the loser of each match.
	tree []player
	// depth is how many bytes all keys have in common.
	depth   int
	started bool
	err     error
	// warmed keeps the compiler from dropping the reads of warm.
	warmed byte
}

// player is a reader with the first bytes in which its key can differ, which decide nearly every match.
type player struct {
	digits uint64
	reader int
}

// Cursor returns a cursor that stands before the first record.
func (s *Sorter) Cursor() *Cursor {
	const leastBuffer, mostBuffer = 4 << 10, 128 << 10
	bufferSize := min(max(s.space.runSize/max(1, 2*len(s.runs)), leastBuffer), mostBuffer)
	count := max(1, len(s.runs))
	c := &Cursor{readers: make([]reader, count), tree: make([]player, count), depth: len(s.shared)}
	for i, r := range s.runs {
		if c.readers[i] = (reader{unread: r.memory, cold: len(r.memory)}); r.memory == nil {
			c.readers[i] = reader{file: s.file, offset: r.offset, left: r.size, buffer: make([]byte, bufferSize), other: make([]byte, bufferSize)}
		}
	}
	c.tree[0] = c.play(1)
	return c
}

// play holds the matches at a node and below it, and returns their winner.
func (c *Cursor) play(node int) player {
	if node >= len(c.tree) {
		return c.advance(node - len(c.tree))
	}
	winner, loser := c.play(2*node), c.play(2*node+1)
	if loser.digits < winner.digits || loser.digits == winner.digits && c.before(loser, winner) {
		winner, loser = loser, winner
	}
	c.tree[node] = loser
	return winner
}

func (c *Cursor) before(a, b player) bool {
	first, second := c.readers[a.reader].key, c.readers[b.reader].key
	return first != nil && (second == nil || bytes.Compare(first, second) < 0)
}

// Next moves to the next record. It returns false at the end, or after an error.
func (c *Cursor) Next() bool {
	if tree := c.tree; c.started {
		winner := c.advance(tree[0].reader)
		for node := (winner.reader + len(tree)) >> 1; node > 0; node >>= 1 {
			rival := tree[node]
			// Who wins cannot be predicted, so a mask does the swap and not a branch.
			_, swap := bits.Sub64(rival.digits, winner.digits, 0)
			if rival.digits == winner.digits && c.before(rival, winner) {
				swap = 1
			}
			digits, reader := (rival.digits^winner.digits)&-swap, (rival.reader^winner.reader)&-int(swap)
			tree[node], winner = player{rival.digits ^ digits, rival.reader ^ reader}, player{winner.digits ^ digits, winner.reader ^ reader}
		}
		tree[0] = winner
	}
	c.started = true
	r := &c.readers[c.tree[0].reader]
	if c.Key, c.Value = r.key, r.value; c.err != nil {
		c.Key, c.Value = nil, nil
	}
	return c.Key != nil
}

// Err returns the error that ended the cursor early, if any.
func (c *Cursor) Err() error { return c.err }

// reader reads one run. Its key is nil once that is used up.
type reader struct {
	key, value []byte
	unread     []byte
	// cold is how many of the last bytes of a run in memory warm has not read.
	cold int

	file         *os.File
	offset, left int64
	// buffer has the latest record that was handed out, so more is read into other.
	buffer, other []byte
}

func (c *Cursor) advance(index int) player {
	r := &c.readers[index]
	if r.left > 0 && len(r.unread) < recordSize(r.unread) {
		c.refill(r)
	}
	if len(r.unread) < r.cold+warmSize/4 && r.cold > 0 {
		c.warm(r)
	}
	if len(r.unread) == 0 {
		r.key, r.value = nil, nil
		return player{math.MaxUint64, index}
	}
	keyEnd, end := headerSize+int(binary.LittleEndian.Uint32(r.unread)), recordSize(r.unread)
	r.key, r.value, r.unread = r.unread[headerSize:keyEnd], r.unread[keyEnd:end], r.unread[end:]
	return player{digitsOf(r.key[c.depth:]), index}
}

const warmSize = 4 << 10

// warm reads ahead in a run that is in memory. The processor does not foresee
// reads from so many runs, but in so short a loop it waits for many at once.
func (c *Cursor) warm(r *reader) {
	const cacheLine = 64
	ahead := r.unread[max(0, len(r.unread)-r.cold):]
	ahead = ahead[:min(len(ahead), warmSize)]
	sum := c.warmed
	for i := 0; i < len(ahead); i += cacheLine {
		sum += ahead[i]
	}
	c.warmed, r.cold = sum, min(r.cold, len(r.unread))-len(ahead)
}

// recordSize returns the size of the first record, or if even its header is not all there, of that.
func recordSize(records []byte) int {
	if len(records) < headerSize {
		return headerSize
	}
	return headerSize + int(binary.LittleEndian.Uint32(records)) + int(binary.LittleEndian.Uint32(records[4:]))
}

// refill makes a whole record unread, or after an error none.
func (c *Cursor) refill(r *reader) {
	r.buffer, r.other = r.other, r.buffer
	for buffer := r.buffer; r.left > 0 && len(r.unread) < recordSize(r.unread); {
		if need := recordSize(r.unread); need > len(buffer) {
			buffer = make([]byte, need)
		}
		kept := copy(buffer, r.unread)
		r.unread = buffer[:min(int64(len(buffer)), int64(kept)+r.left)]
		n, err := r.file.ReadAt(r.unread[kept:], r.offset)
		if r.offset, r.left = r.offset+int64(n), r.left-int64(n); err != nil {
			c.err, r.unread, r.left = fmt.Errorf("%w: %w", ErrDisk, err), nil, 0
		}
	}
}
