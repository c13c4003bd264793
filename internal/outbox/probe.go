package outbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/nats-io/nats.go/jetstream"

	"warehouse-loader/internal/config"
)

// Probe reports why a destination could not take a notification, as far as that shows without sending one.
func Probe(ctx context.Context, destination config.Destination) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	if destination.Webhook != "" {
		return probeWebhook(ctx, destination.Webhook)
	}
	s := &stream{Destination: destination}
	defer s.close()
	js, failure := s.reach()
	if failure != nil {
		return errors.New(failure.cause + "; start the server, or correct nats:")
	}
	_, err := js.StreamNameBySubject(ctx, s.Subject)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("no JetStream stream takes the subject %s; create one: nats stream add LOADS --subjects %[1]s --defaults", s.Subject)
	}
	if err != nil {
		return fmt.Errorf("ask JetStream for the subject's stream: %w; start the server with -js, and let the user look up streams", err)
	}
	return nil
}

// probeWebhook only connects, since a receiver may act on any request.
func probeWebhook(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, nil)
	if err != nil {
		return errors.New("the webhook's address cannot be read")
	}
	target := request.URL
	if proxy, _ := http.ProxyFromEnvironment(request); proxy != nil {
		target = proxy
	}
	dial, port := new(net.Dialer).DialContext, "80"
	if target.Scheme == "https" {
		dial, port = new(tls.Dialer).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), port)))
	if err != nil {
		return fmt.Errorf("%w; start the receiver, or correct webhook: in the config", err)
	}
	_ = conn.Close()
	return nil
}
