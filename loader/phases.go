package loader

import (
	"slices"
	"sync"
	"time"

	"warehouse-loader/internal/runlog"
)

// phaseClock times a run's phases, over all its attempts, and tells whoever watches.
type phaseClock struct {
	progress Progress

	mutex   sync.Mutex
	spent   []runlog.Phase
	current int
	since   time.Time
}

func (c *phaseClock) enter(phase string, total int64) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.tick()
	if c.current = slices.IndexFunc(c.spent, func(p runlog.Phase) bool { return p.Name == phase }); c.current < 0 {
		c.current, c.spent = len(c.spent), append(c.spent, runlog.Phase{Name: phase})
	}
	if c.progress != nil {
		c.progress.Phase(phase, total)
	}
}

func (c *phaseClock) tick() {
	now := time.Now()
	if len(c.spent) > 0 {
		c.spent[c.current].DurationMS += float64(now.Sub(c.since).Microseconds()) / 1000
	}
	c.since = now
}

func (c *phaseClock) phases() []runlog.Phase {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.tick()
	return slices.Clone(c.spent)
}

func (c *phaseClock) advance(bytes, rows int64) {
	if c.progress != nil {
		c.progress.Advance(bytes, rows)
	}
}

func (c *phaseClock) done() {
	if c.progress != nil {
		c.progress.Done()
	}
}
