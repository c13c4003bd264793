package schedule_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"warehouse-loader/internal/loadertest"
)

// store is a bucket on loopback that is the source of orders.
type store struct {
	*world
	backend   *s3mem.Backend
	downloads atomic.Int32
	// down fails every request, and forbidden the downloads. A bare listing has no checksums.
	down, forbidden, bare atomic.Bool
}

func newStore(t *testing.T, options string) *store {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "", "AWS_MAX_ATTEMPTS": "1",
	} {
		t.Setenv(name, value)
	}
	s := &store{backend: s3mem.New()}
	bucket := gofakes3.New(s.backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		listing := r.URL.Query().Has("list-type")
		download := r.Method == http.MethodGet && !listing
		if download {
			s.downloads.Add(1)
		}
		switch {
		case s.down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case s.forbidden.Load() && download:
			w.WriteHeader(http.StatusForbidden)
		case s.bare.Load() && listing:
			answer := httptest.NewRecorder()
			bucket.ServeHTTP(answer, r)
			_, _ = w.Write(regexp.MustCompile("<ETag>.*?</ETag>").ReplaceAll(answer.Body.Bytes(), nil))
		default:
			bucket.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.world = worldOn(loadertest.New(t, ddl), "", fmt.Sprintf(`orders, lookback: 0, %s, source: "s3://lake/{date}/?endpoint=%s"`, options, server.URL))
	s.must(s.backend.CreateBucket("lake"))
	return s
}

func (s *store) upload(name, content string) {
	headers := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
	_, err := s.backend.PutObject("lake", s.day(0).String()+"/"+name, headers, bytes.NewReader([]byte(content)), int64(len(content)), nil)
	s.must(err)
}

func TestAnObjectStoreIsReadOnlyWhenItsListingChanges(t *testing.T) {
	w := newStore(t, "settle: 1h, ready: _SUCCESS")
	w.upload("part.csv", rows(1))
	w.pass()
	w.upload("_SUCCESS", "")
	w.down.Store(true)
	w.pass("orders 0 failed")
	w.down.Store(false)
	w.pass("orders 0 loaded")
	before := w.downloads.Load()
	if w.pass(); w.downloads.Load() != before {
		t.Error("an idle pass downloaded the files")
	}

	export := func(amount int) {
		pastClockTick()
		w.upload("part.csv", rows(amount))
		w.upload("_SUCCESS", "")
		pastClockTick()
	}
	export(2)
	w.Run(w.s.Witness(w.fix(0, 7)))
	w.pass()
	export(2)
	w.pass()
	export(3)
	w.pass("orders 0 loaded")
}

func TestAnUnreadableCorrectionFailsAndBacksOff(t *testing.T) {
	w := newStore(t, "settle: 0s")
	w.bare.Store(true)
	unreadable := func(amount int) {
		pastClockTick()
		w.upload("part.csv", rows(amount))
		w.forbidden.Store(true)
		w.pass("orders 0 failed")
		w.pass("orders 0 failed")
		before := w.downloads.Load()
		w.ahead -= 10 * time.Minute
		if w.pass("error"); w.downloads.Load() != before {
			t.Error("the files were read before their retry")
		}
		w.forbidden.Store(false)
		w.ahead += time.Hour
	}
	w.upload("part.csv", rows(1))
	w.pass("orders 0 loaded")
	unreadable(2)
	w.pass("orders 0 loaded")
	w.receiver.Expect(w.event("loaded", "orders", 0), w.event("failed", "orders", 0), w.event("loaded", "orders", 0))

	// Files that turn out to be no correction do not undo a person's load.
	w.Run(w.fix(0, 7))
	unreadable(2)
	w.pass()
	w.expectAmounts("orders", "7")
}
