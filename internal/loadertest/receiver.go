package loadertest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"warehouse-loader/internal/outbox"
)

// Receiver is a webhook on loopback.
type Receiver struct {
	URL string

	t        testing.TB
	mutex    sync.Mutex
	answer   func(http.ResponseWriter) int
	requests []Request
}

// Request is what a Receiver was sent, and the status with which it answered.
type Request struct {
	outbox.Message
	Header http.Header
	Body   []byte
	Status int
}

// NewReceiver returns a receiver that takes everything, until Answer says otherwise.
func NewReceiver(t testing.TB) *Receiver {
	r := &Receiver{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, sent *http.Request) {
		body, err := io.ReadAll(sent.Body)
		request := Request{Header: sent.Header, Body: body, Status: http.StatusOK}
		if err != nil || json.Unmarshal(body, &request.Message) != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if r.answer != nil {
			request.Status = r.answer(w)
		}
		r.requests = append(r.requests, request)
		w.WriteHeader(request.Status)
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Answer sets what gives each answer its headers and status, one call at a time; nil takes everything.
func (r *Receiver) Answer(answer func(http.ResponseWriter) int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.answer = answer
}

// Requests returns all requests so far.
func (r *Receiver) Requests() []Request {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clone(r.requests)
}

// Taken returns, sorted, a line such as "loaded public.orders 2026-09-06" for each request that was accepted.
func (r *Receiver) Taken() []string {
	var lines []string
	for _, request := range r.Requests() {
		if request.Status == http.StatusOK {
			lines = append(lines, fmt.Sprint(request.Event, " ", request.Table, " ", request.Day))
		}
	}
	slices.Sort(lines)
	return lines
}

// Expect fails the test unless Taken has just these lines, in any order.
func (r *Receiver) Expect(lines ...string) {
	r.t.Helper()
	if got := r.Taken(); !slices.Equal(got, slices.Sorted(slices.Values(lines))) {
		r.t.Errorf("the receiver took:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}
