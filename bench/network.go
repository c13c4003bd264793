package main

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"warehouse-loader/internal/day"
)

const bucket = "bench"

// objectStore is an S3 server on loopback, in this process.
type objectStore struct {
	*httptest.Server
	backend *s3mem.Backend
}

func startObjectStore() (objectStore, error) {
	backend := s3mem.New()
	return objectStore{httptest.NewServer(gofakes3.New(backend).Server()), backend}, backend.CreateBucket(bucket)
}

// upload copies each day's file to the store, unless it is there already.
func (s objectStore) upload(path string, days []day.Day) (input, error) {
	key := filepath.Base(filepath.Dir(path)) + "/" + filepath.Base(path)
	for _, on := range days {
		if _, err := s.backend.HeadObject(bucket, dated(key, on)); err == nil {
			continue
		}
		content, err := os.ReadFile(dated(path, on))
		if err == nil {
			headers := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
			_, err = s.backend.PutObject(bucket, dated(key, on), headers, bytes.NewReader(content), int64(len(content)), nil)
		}
		if err != nil {
			return input{}, err
		}
	}
	return input{
		source: "s3://" + bucket + "/" + key + "?endpoint=" + s.URL,
		pipe:   "curl -fsS --noproxy '*' " + quote(s.URL+"/"+bucket+"/"+key),
	}, nil
}

// startSlowLink listens on loopback, and passes bytes to and from server half a round trip late.
func startSlowLink(ctx context.Context, server string, roundTrip time.Duration) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(ctx, "tcp", server)
			if err != nil {
				near.Close()
				continue
			}
			go relay(near, far, roundTrip/2)
			go relay(far, near, roundTrip/2)
		}
	}()
	return listener, nil
}

// relay keeps many packets in flight, as a long wire does, so that it adds delay and not a speed limit.
func relay(from, to net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	wire := make(chan packet, 1024)
	go func() {
		defer close(wire)
		buffer := make([]byte, 256<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			wire <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for p := range wire {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			from.Close()
		}
	}
}
