package schedule_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"warehouse-loader/internal/loadertest"
)

func TestAnObjectStoreIsReadOnlyWhenItsListingChanges(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "", "AWS_MAX_ATTEMPTS": "1",
	} {
		t.Setenv(name, value)
	}
	backend := s3mem.New()
	store := gofakes3.New(backend).Server()
	var downloads atomic.Int32
	var down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if r.Method == http.MethodGet && !r.URL.Query().Has("list-type") {
			downloads.Add(1)
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	w := worldOn(loadertest.New(t, ddl), "", fmt.Sprintf(`orders, lookback: 0, settle: 1h, ready: _SUCCESS, source: "s3://lake/{date}/?endpoint=%s"`, server.URL))
	w.must(backend.CreateBucket("lake"))
	upload := func(name, content string) {
		headers := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
		_, err := backend.PutObject("lake", w.day(0).String()+"/"+name, headers, bytes.NewReader([]byte(content)), int64(len(content)), nil)
		w.must(err)
	}
	upload("part.csv", rows(1))
	w.pass()
	upload("_SUCCESS", "")
	down.Store(true)
	w.pass("orders 0 failed")
	down.Store(false)
	w.pass("orders 0 loaded")
	before := downloads.Load()
	if w.pass(); downloads.Load() != before {
		t.Error("an idle pass downloaded the files")
	}

	export := func(amount int) {
		pastClockTick()
		upload("part.csv", rows(amount))
		upload("_SUCCESS", "")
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
