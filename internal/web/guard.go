package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
)

// guard decides who may see the page and the metrics.
type guard struct{ token string }

// CheckListen refuses an address beyond loopback without a token.
func CheckListen(settings *config.Config) error {
	if settings.Token != "" || isLoopback(settings.Listen) {
		return nil
	}
	return fault.Usagef("%s can be reached from other machines, so the page needs a token: "+
		"set token: ${LOADER_TOKEN} in the config, or listen on 127.0.0.1", settings.Listen)
}

func newGuard(settings *config.Config) (guard, error) {
	return guard{token: settings.Token}, CheckListen(settings)
}

// isLoopback takes a host with or without a port, and asks no resolver.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func (g guard) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		// Any web site can point its own name at 127.0.0.1, and then read what answers there.
		case g.token == "" && !isLoopback(r.Host):
			http.Error(w, "Without a token in the config, the page answers only as localhost or 127.0.0.1.", http.StatusForbidden)
		case g.token != "" && !g.admits(r):
			w.Header().Set("WWW-Authenticate", `Basic realm="warehouse-loader", charset="UTF-8"`)
			http.Error(w, "Give the token as the password, with any user name, or as a bearer token.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (g guard) admits(r *http.Request) bool {
	_, given, _ := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = token
	}
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(g.token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
