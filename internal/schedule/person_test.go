package schedule_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/runlog"
	"warehouse-loader/loader"
)

// pastClockTick lets the file system's coarse clock catch up.
func pastClockTick() { time.Sleep(20 * time.Millisecond) }

func TestAPassNeverUndoesAPerson(t *testing.T) {
	acts := map[string]func(*world) loader.Job{
		"file": func(w *world) loader.Job { return w.fix(0, 7) },
		"rollback": func(w *world) loader.Job {
			w.Run(w.fix(0, 7))
			w.Run(w.byHand(0))
			return w.rollback(0)
		},
	}
	histories := map[string]func(*world){
		"never seen": func(w *world) { w.put("orders", 0, 1) },
		"loaded": func(w *world) {
			w.put("orders", 0, 1)
			w.pass("orders 0 loaded")
		},
		"changed unseen": func(w *world) {
			w.put("orders", 0, 2)
			w.pass("orders 0 loaded")
			w.put("orders", 0, 1)
		},
	}
	for actName, act := range acts {
		for historyName, history := range histories {
			// A command without the config cannot see the source.
			for _, witnessed := range []bool{true, false} {
				t.Run(fmt.Sprint(actName, ", ", historyName, ", witnessed ", witnessed), func(t *testing.T) {
					w := newWorld(t, "orders, lookback: 0")
					history(w)
					job := act(w)
					if witnessed {
						job = w.s.Witness(job)
					}
					w.Run(job)
					if pastClockTick(); witnessed || historyName == "loaded" {
						w.put("orders", 0, 1)
					}
					w.pass()
					w.put("orders", 0, 1)
					w.pass()
					w.expectAmounts("orders", "7")
					w.put("orders", 0, 3)
					w.pass("orders 0 loaded")
				})
			}
		}
	}
}

func TestAChangeBetweenAPersonsLoadAndTheNextPassIsLoaded(t *testing.T) {
	w := newWorld(t, "orders")
	for n := -3; n < 0; n++ {
		w.put("orders", n, 1)
	}
	w.Run(w.byHand(-3))
	w.Run(w.s.Witness(w.fix(-2, 7)))
	w.Run(w.fix(-1, 7))
	w.Run(w.s.Witness(w.fix(0, 7)))
	for n := -3; n <= 0; n++ {
		w.put("orders", n, 2)
	}
	w.pass("orders -3 loaded", "orders -2 loaded", "orders -1 loaded", "orders 0 loaded")
}

func TestABackfillIsNotRepeated(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0")
	w.put("orders", 0, 1)
	w.Run(w.byHand(0))
	w.put("orders", 0, 1)
	w.pass()
}

func TestAPersonsLoadOvertakesOneThatIsWaiting(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0")
	w.put("orders", 0, 1)
	w.pass("orders 0 loaded")
	w.put("orders", 0, 2)

	job, passed := w.fix(0, 7), make(chan []string)
	job.Ended = func(context.Context, pgx.Tx, []runlog.Run) error {
		go func() { passed <- w.passOf(w.s) }()
		w.Eventually("the pass waits for the day", func() bool {
			return w.Query("select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'advisory'") == "1"
		})
		return nil
	}
	w.Run(job)
	if ends := <-passed; ends != nil {
		t.Errorf("the pass gave %q", ends)
	}
	w.expectAmounts("orders", "7")
}

func TestARolledBackFirstLoadStaysAGapUntilTheConfigChanges(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0")
	w.put("orders", 0, 1)
	w.pass("orders 0 loaded")
	w.Run(w.s.Witness(w.rollback(0)))
	w.pass()
	w.Expect("table orders")
	w.receiver.Expect(w.event("loaded", "orders", 0), w.event("rolled_back", "orders", 0))
	w.configure("", "orders, lookback: 0, strict: true")
	w.pass("orders 0 loaded")
}

func TestAChangeOfTheConfigDoesNotUndoARollbackToAPersonsFile(t *testing.T) {
	w := newWorld(t, "orders, lookback: 1")
	for n, witness := range []func(loader.Job) loader.Job{w.s.Witness, func(job loader.Job) loader.Job { return job }} {
		w.put("orders", -n, 1)
		w.Run(witness(w.fix(-n, 7)))
		w.Run(witness(w.fix(-n, 8)))
		w.Run(witness(w.rollback(-n)))
	}
	w.pass()
	w.configure("", "orders, lookback: 1, strict: true")
	w.pass()
	w.expectAmounts("orders", "7 7")
}

func TestASkippedDayLoadsOnlyFilesThatComeLater(t *testing.T) {
	w := newWorld(t, "orders, lookback: 1")
	w.put("orders", -1, "bad")
	w.pass("orders -1 refused")
	for n := -1; n <= 0; n++ {
		_, err := w.s.Skip(t.Context(), w.s.Config.Tables[0], w.day(n))
		w.must(err)
	}
	w.configure("", "orders, lookback: 1, strict: true")
	w.pass()
	w.expectWatermark("orders", 0)
	pastClockTick()
	w.put("orders", 0, 1)
	w.pass("orders 0 loaded")
}

func TestOneTablesFilesDoNotUndoAPersonsLoadOfAnotherInTheGroup(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0, group: sales", "lines, lookback: 0, group: sales")
	w.put("orders", 0, 1)
	w.put("lines", 0, 1)
	w.Run(w.s.Witness(w.fix(0, 7)))
	w.pass()
	w.put("lines", 0, 2)
	w.pass("lines 0 loaded")
	w.must(os.RemoveAll(w.folder("orders", 0)))
	w.put("lines", 0, 3)
	w.pass("lines 0 loaded")
	w.expectAmounts("orders", "7")

	// What was rolled back together comes back together.
	w.put("orders", 0, 4)
	w.put("lines", 0, 4)
	w.pass("orders 0 loaded", "lines 0 loaded")
	w.Run(w.s.Witness(w.rollback(0)))
	w.pass()
	w.put("lines", 0, 5)
	w.pass("orders 0 loaded", "lines 0 loaded")
}

func TestAGroupIsNotPublishedInHalvesAfterAPersonsLoad(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0, group: sales, ready: _SUCCESS", "lines, lookback: 0, group: sales")
	w.put("orders", 0, 1)
	w.put("lines", 0, 1)
	w.Run(w.s.Witness(w.fix(0, 7)))
	w.put("orders", 0, 2)
	w.put("lines", 0, "bad")
	w.pass()
	w.Write(fmt.Sprintf("orders/%s/_SUCCESS", w.day(0)), "")
	w.pass("orders 0 refused", "lines 0 refused")
	w.put("lines", 0, 2)
	w.pass("orders 0 loaded", "lines 0 loaded")
}

func TestASkippedGroupComesBackWhole(t *testing.T) {
	w := newWorld(t, "orders, lookback: 1, group: sales", "lines, lookback: 1, group: sales")
	w.put("lines", -1, 1)
	for n := -1; n <= 0; n++ {
		w.call(0, "skip", "--day", w.day(n).String())
	}
	w.pass()
	pastClockTick()
	w.put("orders", -1, 1)
	w.put("orders", 0, 2)
	w.pass("orders -1 loaded", "lines -1 loaded")
	w.put("lines", 0, 2)
	w.pass("orders 0 loaded", "lines 0 loaded")
}
