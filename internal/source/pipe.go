package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

// spools holds a *spool for each pipe, since a pipe gives its bytes only once.
var spools sync.Map

// spool is a pipe's content in an unlinked file, which goes when the process does.
type spool struct {
	done     chan struct{}
	err      error
	file     *os.File
	size     int64
	ended    time.Time
	checksum checksum
}

func spooled(ctx context.Context, name string) ([]File, error) {
	stored, known := spools.LoadOrStore(name, &spool{done: make(chan struct{})})
	s := stored.(*spool)
	if !known {
		// A read of a pipe cannot be cancelled, only left behind.
		go func() {
			defer close(s.done)
			s.err, s.ended = s.fill(name), time.Now()
		}()
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-s.done:
	}
	if s.err != nil {
		return nil, fmt.Errorf("copy %s to a temporary file: %w", name, s.err)
	}
	version := fmt.Sprintf("%d-%d", s.size, s.ended.UnixNano())
	return []File{{Address: name, Size: s.size, Version: version, Content: s}}, nil
}

func (s *spool) fill(name string) (err error) {
	pipe := os.Stdin
	if name != standardInput {
		if pipe, err = os.Open(name); err != nil {
			return err
		}
		defer pipe.Close()
	}
	if s.file, err = os.CreateTemp("", "loader-input-"); err != nil {
		return err
	}
	if err = os.Remove(s.file.Name()); err == nil {
		s.size, err = io.Copy(s.file, pipe)
	}
	if err != nil {
		return errors.Join(err, s.file.Close())
	}
	return nil
}

func (s *spool) Open(_ context.Context, offset, length int64) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(s.file, offset, within(s.size, offset, length))), nil
}

func (s *spool) Checksum(ctx context.Context) (string, error) { return s.checksum.of(ctx, s) }
