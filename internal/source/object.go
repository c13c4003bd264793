package source

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

const (
	// fruitlessTries is how many times in a row a download may break without a byte gained.
	fruitlessTries = 4
	firstPause     = 50 * time.Millisecond
	// requestsPerTry reins in Google's SDK, which asks again for a broken body without pause or end.
	requestsPerTry = 16
)

// object is one version of an object in a bucket.
type object struct {
	bucket   *bucket
	key, tag string
	size     int64
	checksum checksum
}

func (o *object) address() string { return o.bucket.place.address(o.key) }

func (o *object) Checksum(ctx context.Context) (string, error) { return o.checksum.of(ctx, o) }

func (o *object) Open(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	d := &download{ctx: ctx, object: o, offset: offset, end: offset + within(o.size, offset, length)}
	if d.offset < d.end {
		if err := d.retry(d.connect); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// download reads a range, and asks for the rest again when the connection breaks.
type download struct {
	ctx         context.Context
	object      *object
	offset, end int64

	body   io.ReadCloser
	hangUp context.CancelFunc
	// silence hangs up on a store that stops answering. It runs only while we wait for one.
	silence *time.Timer
}

func (d *download) connect() error {
	o := d.object
	request, hangUp := context.WithCancel(d.ctx)
	d.hangUp, d.silence = hangUp, time.AfterFunc(answerPatience, hangUp)
	defer d.silence.Stop()
	var requests atomic.Int32
	request = httptrace.WithClientTrace(request, &httptrace.ClientTrace{GetConn: func(string) {
		if requests.Add(1) > requestsPerTry {
			hangUp()
		}
	}})
	body, tag, err := o.bucket.cloud.fetch(request, o.bucket.client, o.key, d.offset, d.end-d.offset)
	if err != nil {
		if status := o.bucket.cloud.status(err); status == http.StatusNotFound || status == http.StatusRequestedRangeNotSatisfiable {
			return changed(o.address())
		}
		return o.bucket.failure(d.ctx, "read "+o.address(), err)
	}
	d.body = body
	if o.tag != "" && tag != o.tag {
		return changed(o.address())
	}
	return nil
}

func (d *download) Read(buffer []byte) (n int, err error) {
	if d.offset >= d.end {
		return 0, io.EOF
	}
	err = d.retry(func() (err error) {
		n, err = d.readOnce(buffer[:min(int64(len(buffer)), d.end-d.offset)])
		return err
	})
	d.offset += int64(n)
	return n, err
}

func (d *download) readOnce(buffer []byte) (int, error) {
	if d.body == nil {
		if err := d.connect(); err != nil {
			return 0, err
		}
	}
	d.silence.Reset(answerPatience)
	n, err := d.body.Read(buffer)
	d.silence.Stop()
	switch {
	case err == nil:
	case n > 0:
		d.disconnect()
	case d.object.bucket.cloud.status(err) == http.StatusNotFound:
		// Google's SDK resumes by itself, and asks for the version that it began with.
		return 0, changed(d.object.address())
	default:
		// However a body ends early, asking again is the remedy.
		return 0, d.object.bucket.failure(d.ctx, "read "+d.object.address(), errors.Join(err, io.ErrUnexpectedEOF))
	}
	return n, nil
}

func (d *download) retry(step func() error) error {
	for try := 1; ; try++ {
		err := step()
		if err == nil {
			return nil
		}
		d.disconnect()
		if try == fruitlessTries || !Transient(err) || errors.Is(err, ErrChanged) {
			return err
		}
		select {
		case <-d.ctx.Done():
			return d.ctx.Err()
		case <-time.After(firstPause << (try - 1)):
		}
	}
}

func (d *download) disconnect() {
	if d.body != nil {
		_ = d.body.Close() // Nothing was written, so nothing can be lost.
		d.body = nil
	}
	if d.hangUp != nil {
		d.hangUp()
	}
}

func (d *download) Close() error {
	d.disconnect()
	return nil
}
