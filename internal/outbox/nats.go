package outbox

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"warehouse-loader/internal/config"
)

// stream publishes to JetStream, which drops a message whose id it has lately seen.
type stream struct {
	config.Destination
	mutex sync.Mutex
	conn  *nats.Conn
}

func (s *stream) close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.conn != nil {
		s.conn.Close()
	}
}

func (s *stream) connect() (_ jetstream.JetStream, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.conn == nil || !s.conn.IsConnected() {
		// The outbox does the retrying. The library's own handler would print to standard error.
		s.conn, err = nats.Connect(s.NATS, nats.Name("warehouse-loader"), nats.NoReconnect(), nats.Timeout(sendTimeout/2),
			nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		if err != nil {
			return nil, err
		}
	}
	return jetstream.New(s.conn)
}

// reach connects, and words a failure so that it holds no password.
func (s *stream) reach() (jetstream.JetStream, *setback) {
	js, err := s.connect()
	if _, unreadable := errors.AsType[*url.Error](err); unreadable {
		return nil, &setback{cause: "the NATS address cannot be read: write it as nats://user:password@host:4222", final: true}
	}
	if err != nil {
		// With a slash or a comma in the password, a part of it is taken for the host.
		cause := err.Error()
		if strings.Contains(s.NATS, "@") && !strings.HasPrefix(cause, "nats: ") {
			cause = "the NATS server cannot be reached"
		}
		return nil, &setback{cause: cause, away: true}
	}
	return js, nil
}

func (s *stream) send(ctx context.Context, key string, body []byte) *setback {
	js, failure := s.reach()
	if failure != nil {
		return failure
	}
	message := &nats.Msg{Subject: s.Subject, Data: body, Header: nats.Header{"Idempotency-Key": {key}}}
	_, err := js.PublishMsg(ctx, message, jetstream.WithMsgID(key))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return &setback{cause: "no JetStream stream takes the subject " + s.Subject + ": create one", away: true}
	case errors.Is(err, nats.ErrMaxPayload):
		return &setback{cause: err.Error(), final: true}
	}
	// A connection that has gone silent would fail every later attempt too.
	js.Conn().Close()
	return &setback{cause: "publish to NATS: " + err.Error(), away: true}
}
