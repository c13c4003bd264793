// Package source lists and reads a day's files, on disk or in an object store.
package source

import (
	"context"
	"errors"
	"io"
	"time"
)

var (
	// ErrChanged says that a file or a listing changed while it was read.
	ErrChanged = errors.New("the files changed while they were read")
	// ErrNoFiles says that a location holds no data file.
	ErrNoFiles = errors.New("no data files")
)

// File is one version of one data file.
type File struct {
	// Address is the absolute path or URL, free of credentials; "-" is standard input.
	Address string
	Size    int64
	// Written is when the file got here as it is. Unlike its modification time, no copy can preserve it.
	Written time.Time
	// Version comes with the listing, and changes whenever the file is written,
	// even to the same size and modification time.
	Version string
	// Folders are the name=value folders in the file's path, unescaped.
	Folders []Folder
	Content
}

// Folder is one name=value folder.
type Folder struct {
	Name, Value string
	// Null is Hive's default partition.
	Null bool
}

// Content reads a file's bytes as they are stored. It is safe for concurrent use.
type Content interface {
	// Open reads length bytes from offset, or to the end if length is negative.
	// It resumes a broken download, and fails with ErrChanged on another version.
	Open(ctx context.Context, offset, length int64) (io.ReadCloser, error)
	// Checksum identifies the bytes, as "algorithm:hex". It is worked out once.
	Checksum(ctx context.Context) (string, error)
}
