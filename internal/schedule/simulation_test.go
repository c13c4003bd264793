package schedule_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"warehouse-loader/internal/day"
)

// model is the rules, without files or a database. Days count from the start, and an amount of 0 is none.
type model struct {
	source, seen, table map[int]int
	skipped, late       map[int]bool
	// announced has a line for each notification.
	announced []string
}

const (
	bad      = -1
	lookback = 3
)

func (m *model) watermark() int {
	n := 0
	for m.table[n] != 0 || m.skipped[n] {
		n++
	}
	return n - 1
}

// pass returns what a pass through yesterday does.
func (m *model) pass(w *world, yesterday int, pastDeadline bool) (ends []string) {
	for n := max(0, m.watermark()-lookback); n <= yesterday; n++ {
		event := "loaded"
		switch amount := m.source[n]; {
		case amount == 0 && m.table[n] == 0 && !m.skipped[n] && !m.late[n] && (n < yesterday || pastDeadline):
			m.late[n] = true
			m.announced = append(m.announced, w.event("late", "orders", n))
			continue
		case amount == m.seen[n]:
			continue
		case amount == bad:
			event = "refused"
		default:
			m.table[n] = amount
		}
		m.seen[n] = m.source[n]
		ends, m.announced = append(ends, fmt.Sprint("orders ", n, " ", event)), append(m.announced, w.event(event, "orders", n))
	}
	return ends
}

func TestFourHundredDaysEndAsTheModelDoes(t *testing.T) {
	const days = 400
	w := newWorld(t, "orders")
	// Berlin skips the tick's time on 30 March 2025 and 29 March 2026, and repeats it on 26 October.
	w.yesterday, _ = day.Parse("2025-03-01")
	restart := func() {
		w.s.Pool.Close()
		w.configure("", "orders, timezone: Europe/Berlin, keep: 0, start: 2025-03-01")
	}
	restart()
	settings := w.s.Config.Tables[0]
	m := &model{source: map[int]int{}, seen: map[int]int{}, table: map[int]int{}, skipped: map[int]bool{}, late: map[int]bool{}}
	random, amounts := rand.New(rand.NewPCG(6, 400)), 0
	write := func(n, amount int) {
		m.source[n] = amount
		w.put("orders", n, strings.Replace(strconv.Itoa(amount), "-1", "bad", 1))
	}
	fresh := func(n int) {
		amounts++
		write(n, amounts)
	}
	// chores are what happens at the source, and what people do, before the tick after a day.
	chores := map[int][]func(){}
	later := func(n, within int, do func()) {
		at := n + 1 + random.IntN(within)
		chores[at] = append(chores[at], do)
	}
	downUntil := 0
	tick := w.day(1).Start(settings.Zone)
	for n := range days {
		switch random.IntN(25) {
		case 0, 1:
			later(n, 6, func() { fresh(n) })
		case 2:
			later(n, 8, func() {
				_, err := w.s.Skip(t.Context(), settings, w.day(n))
				w.must(err)
				m.skipped[n] = true
			})
		case 3:
			write(n, bad)
			later(n, 5, func() { fresh(n) })
		case 4, 5, 6:
			// Some corrections come too late for the lookback.
			fresh(n)
			later(n, 8, func() { fresh(n) })
		case 7:
			fresh(n)
			later(n, 3, func() { write(n, bad) })
			later(n+3, 6, func() { fresh(n) })
		case 8:
			fresh(n)
			later(n, 3, func() {
				w.Run(w.s.Witness(w.fix(n, 100000+n)))
				m.table[n], m.seen[n] = 100000+n, m.source[n]
				m.announced = append(m.announced, w.event("loaded", "orders", n))
				write(n, m.source[n])
			})
		default:
			fresh(n)
		}
		for _, do := range chores[n] {
			do()
		}
		if tick = settings.NextTick(tick); day.Of(tick) != w.day(n+1) {
			t.Fatalf("the tick after %s is at %s", w.day(n), tick)
		}
		if random.IntN(40) == 0 && n < days-10 {
			downUntil = n + 1 + random.IntN(7)
			restart()
		}
		if n < downUntil {
			continue
		}
		w.ahead = time.Until(tick)
		w.pass(m.pass(w, n, false)...)
		if m.source[n] == 0 || n%10 == 0 {
			// The last second of the day, which has 23, 24 or 25 hours.
			w.ahead = time.Until(w.day(n + 2).Start(settings.Zone).Add(-time.Second))
			w.pass(m.pass(w, n, true)...)
		}
		if m.watermark() >= 0 {
			w.expectWatermark("orders", m.watermark())
		}
	}
	var want []string
	for _, n := range slices.Sorted(maps.Keys(m.table)) {
		want = append(want, fmt.Sprint(w.day(n), "|", m.table[n]))
	}
	w.Expect("select day, amount from orders order by day", want...)
	w.receiver.Expect(m.announced...)
	w.Expect("select count(*) from loader.runs", strconv.Itoa(len(m.announced)-len(m.late)))
	if len(m.late) < 10 || len(m.skipped) < 5 || m.watermark() < days-10 {
		t.Errorf("a dull simulation: %d late, %d skipped, watermark %d", len(m.late), len(m.skipped), m.watermark())
	}
}
