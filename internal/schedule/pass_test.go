package schedule_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/schedule"
	"warehouse-loader/loader"
)

func TestAGapHoldsBackOnlyTheWatermark(t *testing.T) {
	w := newWorld(t, "orders", "lines, lookback: 0", "absent")
	w.put("orders", -4, 0) // Before the lookback window of the first pass.
	w.put("orders", -3, 1)
	w.put("orders", -1, "bad")
	w.put("orders", 0, 4)
	w.put("orders", 1, 5) // Today.
	w.put("lines", 0, 9)
	w.pass("orders -3 loaded", "orders -1 refused", "orders 0 loaded", "lines 0 loaded", "error")
	w.configure("", "orders", "lines, lookback: 0")
	w.pass()
	w.expectWatermark("orders", -3)
	w.expectWatermark("lines", 0)
	w.Expect("select state from loader.days where table_name = 'public.orders' order by day", "loaded", "late", "refused", "loaded")

	w.put("orders", -2, 2)
	w.put("orders", -1, 3)
	w.pass("orders -2 loaded", "orders -1 loaded")
	w.pass()
	w.expectAmounts("orders", "1 2 3 4")
	w.expectWatermark("orders", 0)
	w.Expect("select count(*) from loader.runs", "6")
	w.receiver.Expect(w.event("late", "orders", -2), w.event("refused", "orders", -1), w.event("loaded", "lines", 0),
		w.event("loaded", "orders", -3), w.event("loaded", "orders", -2), w.event("loaded", "orders", -1), w.event("loaded", "orders", 0))
}

func TestTheDefaultStartIgnoresATrialLoad(t *testing.T) {
	w := newWorld(t, "orders, lookback: 1")
	w.Run(w.fix(-730, 4))
	w.pass()
	w.receiver.Expect(w.event("loaded", "orders", -730), w.event("late", "orders", -1), w.event("late", "orders", 0))
	w.Expect("table loader.watermarks")
	w.Expect("select state from loader.days order by day", "loaded", "late", "late")
	w.expectWords(w.call(1, "status"), "late: 2 days")
	w.put("orders", -1, 1)
	w.put("orders", 0, 2)
	w.pass("orders -1 loaded", "orders 0 loaded")
	w.expectWatermark("orders", 0)
	w.call(0, "status")
}

func TestTheTablesOfAGroupHaveOneDefaultStart(t *testing.T) {
	w := newWorld(t, "orders, lookback: 1, group: sales", "lines, lookback: 0, group: sales")
	w.put("orders", -1, 1)
	w.put("lines", -1, 1)
	w.pass("orders -1 loaded", "lines -1 loaded")
}

func TestACorrectionThatWasSeenOutlastsTheLookback(t *testing.T) {
	begin := func(t *testing.T) *world {
		w := newWorld(t, "orders, lookback: 0, ready: _SUCCESS")
		for n := range 2 {
			w.put("orders", n, 1)
			w.Write(fmt.Sprintf("orders/%s/_SUCCESS", w.day(n)), "")
		}
		w.pass("orders 0 loaded")
		w.ahead = 24 * time.Hour
		return w
	}
	end := func(w *world) {
		w.expectWatermark("orders", 1)
		w.pass("orders 0 loaded")
		w.put("orders", 0, 3)
		w.pass()
		w.expectAmounts("orders", "2 1")
	}
	t.Run("failed", func(t *testing.T) {
		w := begin(t)
		w.Exec(`create function fail() returns trigger language plpgsql as $$ begin perform from no_such_table; end $$;
			create trigger fail before update on orders for each row execute function fail()`)
		w.put("orders", 0, 2)
		w.pass("orders 0 failed", "orders 1 loaded")
		w.Exec("drop function fail cascade")
		end(w)
	})
	t.Run("arriving", func(t *testing.T) {
		w := begin(t)
		w.must(os.Remove(filepath.Join(w.folder("orders", 0), "_SUCCESS")))
		pastClockTick()
		w.put("orders", 0, 2)
		w.pass("orders 1 loaded")
		w.pass()
		w.Write(fmt.Sprintf("orders/%s/_SUCCESS", w.day(0)), "")
		end(w)
	})
}

func TestAStartThatIsMovedBackIsOwed(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0")
	w.put("orders", 0, 2)
	w.put("orders", -1, 1)
	w.pass("orders 0 loaded")
	w.configure("", "orders, lookback: 0, start: "+w.day(-1).String())
	w.pass("orders -1 loaded")
}

func TestOnlyOtherBytesWithinTheLookbackAreAChange(t *testing.T) {
	w := newWorld(t, "orders")
	w.configure("", "orders, lookback: 1, start: "+w.day(-2).String())
	w.put("orders", -2, 1)
	touched, rewritten := w.put("orders", -1, 2), w.put("orders", 0, 3)
	w.pass("orders -2 loaded", "orders -1 loaded", "orders 0 loaded")

	w.put("orders", -2, 7)
	w.must(os.Remove(touched))
	w.put("orders", -1, 2)
	before, err := os.Stat(rewritten)
	w.must(err)
	w.put("orders", 0, 8)
	w.must(os.Chtimes(rewritten, before.ModTime(), before.ModTime()))
	w.pass("orders 0 loaded")

	w.must(os.RemoveAll(w.folder("orders", 0)))
	w.pass()
	w.expectAmounts("orders", "1 2 8")
}

func TestFilesMustRest(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0, settle: 10m, deadline: 2d")
	// A copy that preserves times is no older for that.
	w.must(os.Chtimes(w.put("orders", 0, 1), time.Time{}, time.Now().Add(-time.Hour)))
	second := w.Write(fmt.Sprintf("orders/%s/second.csv", w.day(0)), "id,amount\n2,2\n")
	w.pass()
	w.ahead += 11 * time.Minute
	w.pass("orders 0 loaded")

	// No time tells when a file was deleted.
	w.must(os.Remove(second))
	w.pass()
	w.ahead += 9 * time.Minute
	w.pass()
	w.ahead += 2 * time.Minute
	w.pass("orders 0 loaded")
	w.expectAmounts("orders", "1")
}

func TestAMarkerVouchesForTheFilesBeforeIt(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0, settle: 10m, ready: _SUCCESS")
	mark := func() { w.Write(fmt.Sprintf("orders/%s/_SUCCESS", w.day(0)), "") }
	w.put("orders", 0, 1)
	w.ahead = time.Hour
	w.pass()
	w.ahead = 0
	mark()
	w.pass("orders 0 loaded")

	w.put("orders", 0, 2)
	w.pass()
	mark()
	w.pass("orders 0 loaded")

	w.put("orders", 0, 3)
	w.ahead = time.Hour
	w.pass("orders 0 loaded")
}

func TestAMarkerOfAnyNameIsNotData(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0, ready: complete.txt")
	w.put("orders", 0, 1)
	w.Write(fmt.Sprintf("orders/%s/complete.txt", w.day(0)), "exported at 02:00\n")
	w.pass("orders 0 loaded")
	w.Expect("select count(*) from loader.run_files", "1")
}

func TestADayIsLateOnceAfterItsDeadline(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0, deadline: 15h")
	w.pass()
	w.receiver.Expect()
	w.ahead = 4 * time.Hour
	w.pass()
	w.pass()
	w.receiver.Expect(w.event("late", "orders", 0))
	w.Expect("table loader.runs")
}

func TestADayWithoutFilesIsLateWhateverItsLastRun(t *testing.T) {
	w := newWorld(t, "orders, lookback: 1")
	w.Refuse(w.byHand(-1), "loader skip")
	outage := runlog.Run{Table: "orders", Day: w.day(0), Trigger: loader.Schedule, StartedAt: time.Now()}
	outage.End(runlog.Failed, nil, os.ErrDeadlineExceeded)
	w.s.Journal.Record(t.Context(), []runlog.Run{outage})
	w.pass()
	w.Expect("select last_status from loader.days order by day", "refused", "failed")
	w.Expect("select day from loader.deliveries where event = 'late' order by 1", w.day(-1).String(), w.day(0).String())
}

func TestManyLateDaysAreAnnouncedInOneTransaction(t *testing.T) {
	w := newWorld(t, "orders, lookback: 40")
	w.put("orders", -7, 1)
	w.pass("orders -7 loaded")
	w.pass()
	w.Expect("select count(*), count(distinct day), count(distinct key) from loader.deliveries where event = 'late'", "40|40|40")
	w.Expect("select count(*), count(distinct xmin::text) from loader.sightings where late_at is not null", "40|1")
}

func TestWaitingBehindAnotherLoadIsNoFailedRun(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0, "+gated)
	w.put("orders", 0, 1)
	w.shutGate()
	first, passed := w.s, make(chan []string, 1)
	go func() { passed <- w.passOf(first) }()
	w.awaitAtGate(1)
	w.configure("lock_patience: 1s", "orders, lookback: 0, "+gated)
	w.pass("error")
	w.openGate()
	<-passed
	w.pass()
	w.Expect("select status from loader.runs", "loaded")
	w.receiver.Expect(w.event("loaded", "orders", 0))
}

func TestARefusedInputWaitsForAChange(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0")
	w.put("orders", 0, "-")
	w.pass("orders 0 refused")
	w.put("orders", 0, "-")
	w.pass()
	w.configure("", "orders, lookback: 0, deadline: 1h, keep: 1d")
	w.pass()
	w.configure("", `orders, lookback: 0, csv: {nulls: ["?"]}`)
	w.pass("orders 0 refused")
	w.configure("", `orders, lookback: 0, csv: {nulls: ["-"]}`)
	w.pass("orders 0 loaded")
	w.configure("", "orders, lookback: 0")
	w.pass()
}

func TestAFailureIsRetriedWithBackoffAndAnnouncedOnce(t *testing.T) {
	w := newWorld(t, `orders, lookback: 0, checks: {none blocked: "table blocked"}`)
	w.put("orders", 0, 1)
	for _, pause := range []time.Duration{0, 15 * time.Second, 30 * time.Second, time.Minute} {
		before := time.Now().Add(w.ahead)
		w.pass("orders 0 failed")
		var retry time.Time
		w.must(w.Conn.QueryRow(t.Context(), "select retry_at from loader.sightings").Scan(&retry))
		if failed := retry.Add(-pause); failed.Before(before) || failed.After(time.Now().Add(w.ahead)) {
			t.Errorf("the retry is %s after the pass began, want a pause of %s", retry.Sub(before), pause)
		}
		// The clock runs on during a pass, so it is set back further than any pass takes.
		w.ahead = time.Until(retry) - 10*time.Minute
		w.pass("error")
		w.ahead = time.Until(retry) + time.Millisecond
	}
	w.Exec("create table blocked ()")
	w.pass("orders 0 loaded")
	w.receiver.Expect(w.event("failed", "orders", 0), w.event("loaded", "orders", 0))
}

func TestASourceThatCannotBeListedFailsOnlyADayThatIsOwed(t *testing.T) {
	w := newWorld(t, "orders, lookback: 1")
	w.put("orders", -1, 1)
	w.pass("orders -1 loaded")
	source := filepath.Join(w.Dir, "orders")
	w.must(os.Rename(source, source+".away"))
	w.must(os.Symlink(source, source))
	w.pass("error", "orders 0 failed")
	w.pass("error", "orders 0 failed")
	w.pass("error", "error")

	w.must(os.Remove(source))
	w.must(os.Rename(source+".away", source))
	w.put("orders", 0, 2)
	w.pass("orders 0 loaded")
}

func TestReplicasLoadAndLogEachInputOnce(t *testing.T) {
	w := newWorld(t, "orders")
	var replicas []*schedule.Scheduler
	for _, mount := range []string{"a", "b", "c"} {
		// Each has a copy of the files, under another path.
		w.configure("", fmt.Sprintf(`orders, source: "%s/{date}/"`, mount))
		replicas = append(replicas, w.s)
		for n, amount := range []any{1, "bad", 3} {
			w.put(mount, -n, amount)
		}
	}
	for range 2 {
		var all sync.WaitGroup
		for _, replica := range replicas {
			all.Go(func() { w.passOf(replica) })
		}
		all.Wait()
	}
	w.Expect("select status from loader.runs order by day", "loaded", "refused", "loaded")
	w.receiver.Expect(w.event("late", "orders", -3), w.event("loaded", "orders", -2), w.event("refused", "orders", -1), w.event("loaded", "orders", 0))
}

func TestAGroupIsOneJob(t *testing.T) {
	w := newWorld(t, "orders, lookback: 0, group: sales", "lines, lookback: 0, group: sales")
	w.put("orders", 0, 1)
	w.pass()
	w.put("lines", 0, "bad")
	w.pass("orders 0 refused", "lines 0 refused")
	w.pass()
	w.put("lines", 0, 2)
	w.pass("orders 0 loaded", "lines 0 loaded")
	w.put("orders", 0, 3)
	w.pass("orders 0 loaded", "lines 0 unchanged")
	w.pass()
	w.receiver.Expect(w.event("late", "lines", 0), w.event("refused", "lines", 0), w.event("loaded", "lines", 0), w.event("loaded", "orders", 0))
	if last := w.receiver.Requests()[3]; len(last.Group) != 2 || last.Group[1].Counts.Updated != 1 {
		t.Errorf("the notification is %s", last.Body)
	}
}

func TestUpsertsLoadTheirDaysInOrder(t *testing.T) {
	w := newWorld(t, "customers, mode: upsert")
	for n := -3; n <= 0; n++ {
		w.put("customers", n, 10+n)
	}
	w.pass("customers -3 loaded", "customers -2 loaded", "customers -1 loaded", "customers 0 loaded")
	w.Expect("select array_agg(day order by run_id) = array_agg(day order by day), count(warnings) from loader.runs", "t|0")
	w.put("customers", -2, 99)
	w.pass("customers -2 unchanged")
	w.pass()
	w.Expect("select amount from customers", "10")
}

func TestAPassRetainsAndPrunes(t *testing.T) {
	w := newWorld(t, "orders")
	w.configure("keep_runs: 1h", "orders, retain: 2d, lookback: 9, start: "+w.day(-5).String())
	for n := -5; n <= 1; n++ {
		w.put("orders", n, 10+n)
	}
	w.pass("orders -1 loaded", "orders 0 loaded")
	w.expectWatermark("orders", 0)
	w.put("orders", 0, 20)
	w.pass("orders 0 loaded")
	w.put("orders", 0, 30)
	w.pass("orders 0 loaded")

	w.Exec("update loader.runs set started_at = started_at - interval '2h'; update loader.deliveries set delivered_at = now() - interval '2h'")
	w.ahead = 24 * time.Hour
	w.pass("orders 1 loaded")
	w.pass()
	w.expectAmounts("orders", "30 11")
	w.Expect(fmt.Sprintf("select count(*) from loader.runs where day = '%s'", w.day(0)), "2")
	w.Expect("select day from loader.deliveries", w.day(1).String())
	if slices.Contains(w.receiver.Taken(), w.event("late", "orders", -5)) {
		t.Error("a day out of reach was announced as late")
	}
}
