package outbox

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"warehouse-loader/internal/config"
)

// webhook has no http.Client, which would follow redirects as GET, and put the URL in its errors.
type webhook struct {
	config.Destination
	transport *http.Transport
}

func newWebhook(destination config.Destination) *webhook {
	return &webhook{destination, http.DefaultTransport.(*http.Transport).Clone()}
}

func (w *webhook) close() { w.transport.CloseIdleConnections() }

func (w *webhook) send(ctx context.Context, key string, body []byte) *setback {
	request, err := w.request(ctx, key, body)
	if err != nil {
		return &setback{cause: "no request can be made of the webhook's address and the notification", final: true}
	}
	response, err := w.transport.RoundTrip(request)
	switch {
	case err != nil && ctx.Err() != nil:
		return &setback{cause: fmt.Sprintf("no answer within %s", sendTimeout), away: true}
	case err != nil:
		// What follows a quote is the other side's, which may echo the request.
		cause, _, _ := strings.Cut(err.Error(), `"`)
		return &setback{cause: strings.TrimSpace(cause), away: true}
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // So that the connection serves again.
	return judge(response)
}

func (w *webhook) request(ctx context.Context, key string, body []byte) (request *http.Request, err error) {
	if w.Format == "slack" {
		if body, err = slackBody(body); err != nil {
			return nil, err
		}
	}
	if request, err = http.NewRequestWithContext(ctx, http.MethodPost, w.Webhook, bytes.NewReader(body)); err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "warehouse-loader")
	request.Header.Set("Idempotency-Key", key)
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	if w.Secret != "" {
		mac := hmac.New(sha256.New, []byte(w.Secret))
		mac.Write(body)
		request.Header.Set("X-Loader-Signature", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	}
	return request, nil
}

// passingStatuses are those below 500 that say "not now".
var passingStatuses = []int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests}

func judge(response *http.Response) *setback {
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	failure := &setback{cause: fmt.Sprint("HTTP ", status, " ", http.StatusText(status))}
	if failure.final = status < 500 && !slices.Contains(passingStatuses, status); !failure.final {
		failure.retryAfter = retryAfter(response.Header.Get("Retry-After"))
		failure.away = failure.retryAfter > 0 || status == http.StatusTooManyRequests
	}
	return failure
}

// retryAfter reads seconds or a date, and believes up to a day.
func retryAfter(header string) time.Duration {
	const longest = 24 * time.Hour
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longest)
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(0, min(time.Until(date), longest))
	}
	return 0
}

// slackEscapes are all the characters with which Slack begins a link or a mention.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func slackBody(body []byte) ([]byte, error) {
	var m Message
	if err := json.Unmarshal(body, &m); err != nil {
		return nil, err
	}
	return json.Marshal(map[string]any{"text": slackEscapes.Replace(m.text()), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}
