// Package progress draws a line for each running load at the foot of a terminal.
package progress

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/sys/unix"

	"warehouse-loader/internal/human"
)

// Board is the lines. Results must stay on standard output while they are drawn on standard error.
type Board struct {
	terminal *os.File
	stop     chan struct{}
	drawer   sync.WaitGroup

	mutex sync.Mutex
	bars  []*Bar
	drawn int
}

// Start draws until Stop. A load that ends before the first tick is never drawn.
func Start(terminal *os.File) *Board {
	b := &Board{terminal: terminal, stop: make(chan struct{})}
	b.drawer.Go(func() {
		ticks := time.Tick(100 * time.Millisecond)
		for frame := 0; ; frame++ {
			select {
			case <-b.stop:
				b.locked(b.erase)
				return
			case now := <-ticks:
				b.locked(func() { b.draw(now, frame) })
			}
		}
	})
	return b
}

// Stop removes the lines.
func (b *Board) Stop() {
	close(b.stop)
	b.drawer.Wait()
}

func (b *Board) locked(change func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	change()
}

// rewind returns what takes the cursor to the first line and clears all below it.
func (b *Board) rewind() string {
	if b.drawn == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", b.drawn)
}

func (b *Board) erase() {
	_, _ = b.terminal.WriteString(b.rewind())
	b.drawn = 0
}

func (b *Board) draw(now time.Time, frame int) {
	// A line that wraps, or scrolls away, could not be erased.
	width, height := 80, 24
	if size, err := unix.IoctlGetWinsize(int(b.terminal.Fd()), unix.TIOCGWINSZ); err == nil && size.Col > 0 && size.Row > 0 {
		width, height = int(size.Col), int(size.Row)
	}
	text := b.rewind()
	b.drawn = min(len(b.bars), height-1)
	for _, bar := range b.bars[:b.drawn] {
		text += runewidth.Truncate(bar.line(now, frame), width-1, "") + "\n"
	}
	_, _ = b.terminal.WriteString(text)
}

// Stream writes above the lines.
type Stream struct {
	board *Board
	file  *os.File
}

// Above returns a stream to file, which may be the same terminal.
func (b *Board) Above(file *os.File) io.Writer { return Stream{b, file} }

// Fd lets a caller ask whether the stream is a terminal.
func (s Stream) Fd() uintptr { return s.file.Fd() }

func (s Stream) Write(text []byte) (n int, err error) {
	s.board.locked(func() {
		s.board.erase()
		n, err = s.file.Write(text)
	})
	return n, err
}

// Bar is one load's line.
type Bar struct {
	board              *Board
	label, phase       string
	since              time.Time
	total, bytes, rows int64
}

// Add adds a line, which stays until its Done.
func (b *Board) Add(label string) *Bar {
	bar := &Bar{board: b, label: strings.ReplaceAll(human.Printable(label), "\n", " "), since: time.Now()}
	b.locked(func() { b.bars = append(b.bars, bar) })
	return bar
}

// Phase begins a phase that will take total bytes, or an unknown time if 0.
func (r *Bar) Phase(name string, total int64) {
	r.board.locked(func() { r.phase, r.total, r.bytes, r.rows, r.since = name, total, 0, 0, time.Now() })
}

// Advance adds to the phase's bytes and rows.
func (r *Bar) Advance(bytes, rows int64) {
	r.board.locked(func() { r.bytes, r.rows = r.bytes+bytes, r.rows+rows })
}

// Done removes the line.
func (r *Bar) Done() {
	r.board.locked(func() { r.board.bars = slices.DeleteFunc(r.board.bars, func(other *Bar) bool { return other == r }) })
}

func (r *Bar) line(now time.Time, frame int) string {
	const width, block = 16, 3
	var gauge string
	if r.total > 0 {
		gauge = strings.Repeat("=", int(width*min(max(r.bytes, 0), r.total)/r.total))
	} else {
		gauge = strings.Repeat(" ", frame%(width-block+1)) + strings.Repeat("=", block)
	}
	seconds := max(now.Sub(r.since).Seconds(), 0.001)
	detail := fmt.Sprintf("%.0f s", seconds)
	if r.rows > 0 {
		detail = fmt.Sprintf("%s rows, %s/s", human.Count(r.rows), human.Count(int64(float64(r.rows)/seconds)))
	}
	return fmt.Sprintf("%s %-7s [%-*s] %s", r.label, r.phase, width, gauge, detail)
}
