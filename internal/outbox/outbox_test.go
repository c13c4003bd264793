package outbox_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/loadertest"
	"warehouse-loader/internal/outbox"
	"warehouse-loader/internal/pgtest"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/schedule"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	ddl        = "create table orders (day date, id int, amount int, primary key (day, id)) partition by range (day)"
	a, b       = "id,amount\n1,10\n2,20\n", "id,amount\n1,11\n3,30\n"
	loaded     = "loaded public.orders 2026-09-06"
	deliveries = "select state, attempts, last_error from loader.deliveries order by delivery_id"
)

var orders = config.NewTable("orders")

type world struct {
	*loadertest.Fixture
	*outbox.Outbox
	receiver *loadertest.Receiver
}

// newWorld takes the rest of the destination, whose address has a secret in each part that can.
func newWorld(t *testing.T, options string) world {
	w := world{Fixture: loadertest.New(t, ddl), receiver: loadertest.NewReceiver(t)}
	w.Outbox = w.notify(fmt.Sprintf("{webhook: %q, %s}", strings.Replace(w.receiver.URL, "//", "//me:hush@", 1)+"/hush?token=hush", options)).Outbox
	return w
}

func (w world) notify(destination string) *schedule.Scheduler {
	s := w.Scheduler("notify: [" + destination + "]")
	w.Loader = s.Loader
	return s
}

func (w world) flush() { w.Flush(w.T.Context()) }

func status(code int) func(http.ResponseWriter) int {
	return func(http.ResponseWriter) int { return code }
}

func TestEachVersionOfADayHasItsOwnKey(t *testing.T) {
	w := newWorld(t, "secret: sesame")
	for _, content := range []string{a, b, a, b, b} {
		w.Load(orders, content)
	}
	w.Run(loadertest.RollbackJob(orders))
	w.FlushOwn(t.Context())
	w.receiver.Expect(loaded, loaded, loaded, loaded, "rolled_back public.orders 2026-09-06")

	keys := map[string]bool{}
	for _, r := range w.receiver.Requests() {
		keys[r.Key] = true
		mac := hmac.New(sha256.New, []byte("sesame"))
		mac.Write(r.Body)
		if r.Header.Get("Idempotency-Key") != r.Key || r.Header.Get("X-Loader-Signature") != fmt.Sprintf("sha256=%x", mac.Sum(nil)) ||
			r.Header.Get("Authorization") != "Basic bWU6aHVzaA==" {
			t.Errorf("wrong headers: %v", r.Header)
		}
	}
	second := w.receiver.Requests()[1]
	if len(keys) != 5 || second.Counts != (runlog.Counts{RowsRead: 2, Inserted: 1, Updated: 1, Deleted: 1}) || *second.Watermark != loadertest.Day {
		t.Errorf("%d keys, and %s", len(keys), second.Body)
	}
}

func TestKeysDifferBetweenDatabasesAndSurviveRestarts(t *testing.T) {
	first, second := newWorld(t, ""), newWorld(t, "")
	key := func(w world) string {
		s := w.notify(fmt.Sprintf("{webhook: %q}", w.receiver.URL))
		err := errors.Join(s.Migrate(t.Context()), pgx.BeginFunc(t.Context(), w.Conn, func(tx pgx.Tx) error {
			return s.Outbox.AnnounceLate(t.Context(), tx, map[day.Day][]string{loadertest.Day: {"public.orders"}}, time.Now())
		}))
		if err != nil {
			t.Fatal(err)
		}
		return w.Query("with d as (delete from loader.deliveries returning key) table d")
	}
	if one, again, other := key(first), key(first), key(second); one != again || one == other {
		t.Errorf("keys %s, after a restart %s, in another database %s", one, again, other)
	}
}

func TestDataAndNotificationCommitTogether(t *testing.T) {
	w := newWorld(t, "events: [loaded]")
	w.Load(orders, a)
	w.Exec("alter table loader.deliveries add constraint closed check (false) not valid")
	_ = w.Fail(w.Job(orders, b))
	w.Expect("select sum(amount) from orders", "30")

	w.Exec("alter table loader.deliveries drop constraint closed")
	w.Loader.Announce = func(ctx context.Context, tx pgx.Tx, runs []runlog.Run) error {
		err := w.Announce(ctx, tx, runs)
		if runs[0].Status == runlog.Loaded {
			return errors.New("lost before the commit")
		}
		return err
	}
	_ = w.Fail(w.Job(orders, b), "lost before the commit")
	if n := len(w.receiver.Requests()); n != 0 {
		t.Errorf("%d requests were made from transactions", n)
	}
	w.FlushOwn(t.Context())
	w.receiver.Expect(loaded)
}

func TestPublishingNotifiesListenersWithoutAnyDestination(t *testing.T) {
	f := loadertest.New(t, ddl+"; listen "+outbox.Channel)
	f.Loader = f.Scheduler("{}").Loader
	f.Load(orders, a)
	f.Load(orders, a)
	f.Load(orders, b)
	for _, run := range []int{1, 3} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		heard, err := f.Conn.WaitForNotification(ctx)
		cancel()
		if err != nil {
			t.Fatal(err)
		}
		want := fmt.Sprintf(`{"event":"loaded","table":"public.orders","day":"2026-09-06","run_id":%d,"watermark":"2026-09-06"}`, run)
		if got := strings.ReplaceAll(heard.Payload, " ", ""); got != want {
			t.Errorf("heard %s, want %s", got, want)
		}
	}
	f.Expect("table loader.deliveries")
}

func TestRetriesBackOffUnderOneKey(t *testing.T) {
	w := newWorld(t, "")
	w.Load(orders, a)
	w.receiver.Answer(status(http.StatusInternalServerError))
	for attempt := range 4 {
		before := w.Query("select now()")
		w.flush()
		w.Expect(fmt.Sprintf("select next_attempt_at between timestamptz '%s' + pause and now() + pause * 1.25 from loader.deliveries, make_interval(secs => %d) pause",
			before, 1<<attempt), "t")
		w.Exec("update loader.deliveries set next_attempt_at = now()")
	}
	w.receiver.Answer(nil)
	w.flush()
	w.flush()
	w.Expect(deliveries, "delivered|5|HTTP 500 Internal Server Error")
	for _, r := range w.receiver.Requests() {
		if first := w.receiver.Requests()[0]; string(r.Body) != string(first.Body) || r.Header.Get("Idempotency-Key") != first.Key {
			t.Errorf("a retry sent %s after %s", r.Body, first.Body)
		}
	}
}

func TestRetryAfterHoldsBackTheWholeDestination(t *testing.T) {
	for _, header := range []string{"3600", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		w := newWorld(t, "")
		w.Load(orders, a)
		w.Load(orders, b)
		w.receiver.Answer(func(answer http.ResponseWriter) int {
			answer.Header().Set("Retry-After", header)
			return http.StatusTooManyRequests
		})
		w.flush()
		w.Expect("select attempts, next_attempt_at - now() between '55 min' and '1h' from loader.deliveries order by delivery_id", "1|t", "0|t")
	}
}

func TestWhatFailsForGoodStaysUntilItIsResent(t *testing.T) {
	w := newWorld(t, "")
	w.Load(orders, a)
	w.receiver.Answer(func(answer http.ResponseWriter) int {
		answer.Header().Set("Location", "/elsewhere")
		return http.StatusFound
	})
	w.flush()
	w.Load(orders, b)
	w.Exec("update loader.deliveries set created_at = now() - interval '4 days', attempts = 99 where state = 'pending'")
	w.receiver.Answer(status(http.StatusBadGateway))
	w.flush()
	w.receiver.Answer(nil)
	w.flush()
	w.Expect(deliveries, "failed|1|HTTP 302 Found", "failed|100|HTTP 502 Bad Gateway")

	outcomes, err := w.Resend(t.Context(), outbox.Selection{})
	if err != nil || len(outcomes) != 2 || outcomes[0].State != "delivered" || outcomes[0].Key != w.receiver.Requests()[0].Key {
		t.Fatalf("%v, %v", outcomes, err)
	}
	w.receiver.Expect(loaded, loaded)
	if _, err := w.Resend(t.Context(), outbox.Selection{Key: outcomes[1].Key}); err != nil {
		t.Fatal(err)
	}
	w.receiver.Expect(loaded, loaded, loaded)
}

func TestASilentDestinationTimesOutAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	w, prompt := newWorld(t, ""), loadertest.NewReceiver(t)
	box := w.notify(fmt.Sprintf("{name: a, webhook: %q}, {name: b, webhook: %q}", w.receiver.URL+"/hush", prompt.URL)).Outbox
	w.receiver.Answer(func(http.ResponseWriter) int {
		<-t.Context().Done()
		return http.StatusOK
	})
	w.Load(orders, a)
	w.Load(orders, b)
	box.FlushOwn(t.Context())
	w.Expect("select state, attempts, last_error, delivered_at < now() - interval '5s' from loader.deliveries order by destination, delivery_id",
		"pending|1|no answer within 10s|∅", "pending|0|∅|∅", "delivered|1|∅|t", "delivered|1|∅|t")
}

func TestReplicasSendEachNotificationOnce(t *testing.T) {
	w := newWorld(t, "")
	destination := fmt.Sprintf("{webhook: %q}", w.receiver.URL)
	boxes := []*outbox.Outbox{w.notify(destination).Outbox, w.notify(destination).Outbox, w.notify(destination).Outbox}
	for range 5 {
		w.Load(orders, a)
		w.Load(orders, b)
	}
	if boxes[0].FlushOwn(t.Context()); len(w.receiver.Requests()) != 0 {
		t.Error("a command sent another's notifications")
	}
	var all sync.WaitGroup
	for _, box := range boxes {
		all.Go(func() { box.Flush(t.Context()) })
	}
	all.Wait()
	w.Expect("select count(*), sum(attempts) from loader.deliveries where state = 'delivered'", "10|10")
}

func TestNeitherSecretsNorCellValuesAreKept(t *testing.T) {
	w := newWorld(t, "")
	w.receiver.Answer(func(answer http.ResponseWriter) int {
		// As a server of another protocol might, it echoes the request.
		if conn, _, err := http.NewResponseController(answer).Hijack(); err == nil {
			_, _ = fmt.Fprint(conn, "POST /hush?token=hush HTTP/1.1\r\n\r\n")
			_ = conn.Close()
		}
		return http.StatusBadRequest
	})
	w.Refuse(w.Job(orders, "id,amount\n1,hush\n"), "hush")
	w.flush()
	w.Expect("select event, body like '%line 2%', last_error is null, d::text like '%hush%' from loader.deliveries d", "refused|t|f|f")
}

func TestSlackGetsNamesAsText(t *testing.T) {
	w := newWorld(t, "format: slack")
	w.Exec(`alter table orders rename to "<!channel> & *co*"`)
	w.Load(config.NewTable(`"<!channel> & *co*"`), a)
	w.flush()
	var body struct {
		Text   string
		Mrkdwn *bool
	}
	err := json.Unmarshal(w.receiver.Requests()[0].Body, &body)
	want := `public."&lt;!channel&gt; &amp; *co*" 2026-09-06 loaded: 2 read, 2 inserted, 0 updated, 0 deleted, 0 rejected (complete through 2026-09-06)`
	if err != nil || body.Text != want || *body.Mrkdwn {
		t.Errorf("%v: %s", err, w.receiver.Requests()[0].Body)
	}
}
