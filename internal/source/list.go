package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"warehouse-loader/internal/fault"
)

// store is the local disk, or a bucket.
type store interface {
	// file returns the file of exactly this name, or none.
	file(ctx context.Context, name string) ([]File, error)
	// files returns those selected, in any order.
	files(ctx context.Context, s selection) ([]File, error)
	// glob reads a location as a pattern, if it can be one.
	glob(location string) (selection, bool)
}

func (p place) open(ctx context.Context) (store, error) {
	switch {
	case p.scheme == "" && p.path == "":
		return nil, fault.Usagef("the source is empty: name a file, folder, glob or URL")
	case p.scheme == "":
		return disk{}, nil
	}
	return openBucket(ctx, p)
}

// List returns the data files at a path, folder, glob or URL, or of standard
// input ("-"), in the order of their names. It fails with ErrNoFiles if there is none.
// A file with the name of one of the markers is not data.
func List(ctx context.Context, location string, markers ...string) ([]File, error) {
	p := parse(location)
	files, err := p.data(ctx, markers)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%w at %s", ErrNoFiles, p)
	}
	awaitClockTick(files)
	return files, nil
}

func (p place) data(ctx context.Context, markers []string) ([]File, error) {
	files, err := p.list(ctx)
	return slices.DeleteFunc(files, func(file File) bool {
		return slices.ContainsFunc(markers, func(marker string) bool {
			// A data file that is named outright may be its own marker.
			return marker != "" && strings.HasSuffix(file.Address, "/"+marker) && path.Base(p.path) != path.Base(marker)
		})
	}), err
}

// list takes a name as it is written before it takes it for a glob.
func (p place) list(ctx context.Context) ([]File, error) {
	s, err := p.open(ctx)
	if err != nil {
		return nil, err
	}
	named, err := s.file(ctx, p.path)
	if err != nil || p.isFile(named) {
		return named, err
	}
	files, err := s.files(ctx, wholeFolder(p.path))
	if err == nil && len(files) == 0 {
		if pattern, isGlob := s.glob(p.path); isGlob && len(named) == 0 {
			named, err = s.files(ctx, pattern)
		}
		files = named
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Address, b.Address) })
	return files, err
}

// isFile doubts an empty object, by which some tools mark a folder in a bucket.
func (p place) isFile(named []File) bool {
	return len(named) > 0 && (named[0].Size > 0 || p.scheme == "")
}

// Verify fails with ErrChanged unless the location still holds exactly the files that List gave.
func Verify(ctx context.Context, location string, files []File, markers ...string) error {
	now, err := parse(location).data(ctx, markers)
	if err != nil {
		return err
	}
	versions := make(map[string]string, len(now))
	for _, file := range now {
		versions[file.Address] = file.Version
	}
	for _, file := range files {
		if versions[file.Address] != file.Version {
			return changed(file.Address)
		}
	}
	if len(now) != len(files) {
		return changed(Absolute(location))
	}
	return nil
}

func changed(address string) error { return fmt.Errorf("%w: %s", ErrChanged, address) }

// Ready reports whether a marker file is there: in the location if that is a
// folder, beside it if it is a file, and for a glob in the folder where it starts.
func Ready(ctx context.Context, location, marker string) (bool, error) {
	file, err := Marker(ctx, location, marker)
	return file != nil, err
}

// Marker returns the file that Ready looks for, or nil.
func Marker(ctx context.Context, location, marker string) (*File, error) {
	p := parse(location)
	s, err := p.open(ctx)
	if err != nil {
		return nil, err
	}
	named, err := s.file(ctx, p.path)
	if err != nil {
		return nil, err
	}
	folders := []string{p.path}
	if p.isFile(named) {
		folders = []string{path.Dir(p.path)}
	} else if pattern, isGlob := s.glob(p.path); isGlob {
		folders = append(folders, pattern.base)
	}
	for _, folder := range folders {
		if found, err := s.file(ctx, path.Join(folder, marker)); err != nil {
			return nil, err
		} else if len(found) > 0 {
			return &found[0], nil
		}
	}
	return nil, nil
}

// passing marks a failure that may be gone at the next try.
type passing struct{ error }

func (p passing) Unwrap() error { return p.error }

// Transient reports whether an error from this package is worth a retry, as ErrChanged is.
func Transient(err error) bool {
	_, isPassing := errors.AsType[passing](err)
	return isPassing || errors.Is(err, ErrChanged)
}

// checksum is that of a file's bytes, worked out once.
type checksum struct {
	mutex sync.Mutex
	sum   string
}

// hashBuffers are small enough to stay in the processor's cache.
var hashBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

func (c *checksum) of(ctx context.Context, content Content) (string, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.sum != "" {
		return c.sum, nil
	}
	reader, err := content.Open(ctx, 0, -1)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	buffer := hashBuffers.Get().(*[128 << 10]byte)
	defer hashBuffers.Put(buffer)
	hash := xxh3.New()
	if _, err := io.CopyBuffer(hash, reader, buffer[:]); err != nil {
		return "", err
	}
	c.sum = fmt.Sprintf("xxh3-128:%x", hash.Sum128().Bytes())
	return c.sum, nil
}

// within cuts a range to a file's size.
func within(size, offset, length int64) int64 {
	if rest := max(size-offset, 0); length < 0 || length > rest {
		return rest
	}
	return length
}
