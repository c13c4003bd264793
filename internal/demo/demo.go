// Package demo sets up the private database and the made-up files of `loader demo`.
package demo

import (
	"context"
	"fmt"
	"os"
	"strings"

	"warehouse-loader/internal/localpg"
	"warehouse-loader/internal/sample"
)

// Sandbox is a private PostgreSQL, with a config and files that go when it does.
type Sandbox struct {
	*localpg.Server
	Config *sample.ConfigFile
}

// Start starts a sandbox. It first makes this process forget the variables
// that point at the user's own database, which drivers and the server would read.
func Start(ctx context.Context) (*Sandbox, error) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") || name == "DATABASE_URL" {
			if err := os.Unsetenv(name); err != nil {
				return nil, err
			}
		}
	}
	server, err := localpg.Start(ctx, "fsync=off") // Its data is not meant to last.
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Server: server}
	path := s.Scratch("loader.yaml")
	err = os.WriteFile(path, fmt.Appendf(nil, "database: %q\njournal: journal.jsonl\n", s.URL), 0o600)
	if err == nil {
		s.Config, err = sample.OpenConfig(path)
	}
	if err != nil {
		_ = s.Stop()
		return nil, err
	}
	return s, nil
}
