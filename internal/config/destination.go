package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
)

var allEvents = []string{"loaded", "refused", "failed", "late", "rolled_back"}

func (c *Config) addDestination(n node) error {
	d := Destination{Format: "json", Events: slices.Clone(allEvents)}
	var webhook *url.URL
	err := keys{
		"name":    value(&d.Name, trimmed),
		"webhook": value(&webhook, webhookURL),
		"secret":  value(&d.Secret, someText),
		"format":  value(&d.Format, oneOf("json", "slack")),
		"nats":    value(&d.NATS, trimmed),
		"subject": value(&d.Subject, subject),
		"events":  values(&d.Events, oneOf(allEvents...)),
	}.set(n)
	switch {
	case err != nil:
		return err
	case (webhook == nil) == (d.NATS == ""):
		return n.errorf("each destination needs either webhook or nats")
	case (d.NATS == "") != (d.Subject == ""):
		return n.at("subject").errorf("nats and subject go together")
	case d.NATS != "" && (d.Secret != "" || d.Format != "json"):
		return n.errorf("secret and format are for webhooks")
	case len(d.Events) == 0:
		return n.at("events").errorf("is empty: leave it out to get all events")
	case webhook != nil:
		// The path is often the secret, so only a digest of it tells two hooks on a host apart.
		digest := sha256.Sum256([]byte(webhook.Host + webhook.RequestURI()))
		d.Webhook = webhook.String()
		d.Name = cmp.Or(d.Name, fmt.Sprintf("webhook:%s#%x", webhook.Hostname(), digest[:3]))
	default:
		d.Name = cmp.Or(d.Name, "nats:"+d.Subject)
	}
	if slices.ContainsFunc(c.Notify, func(other Destination) bool { return other.Name == d.Name }) {
		return n.at("name").errorf("two destinations are called %s: give each a name of its own", d.Name)
	}
	c.Notify = append(c.Notify, d)
	return nil
}

func webhookURL(text string) (*url.URL, error) {
	text, err := trimmed(text)
	if err != nil {
		return nil, err
	}
	// The parser's own error would repeat the URL.
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, errors.New("is not an http:// or https:// URL")
	}
	return parsed, nil
}

var publishable = regexp.MustCompile(`^[^\s.*>]+(\.[^\s.*>]+)*$`)

func subject(text string) (string, error) {
	if !publishable.MatchString(text) {
		return "", errors.New("needs words joined by dots, without spaces or wildcards")
	}
	return text, nil
}
