package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

type disk struct{}

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

// diskError marks the ways in which a network file system fails for a while.
func diskError(err error) error {
	if errors.Is(err, syscall.ESTALE) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ETIMEDOUT) {
		return passing{err}
	}
	return err
}

func (disk) file(ctx context.Context, name string) ([]File, error) {
	if name == standardInput {
		return spooled(ctx, name)
	}
	info, err := os.Stat(name)
	switch {
	case absent(err) || errors.Is(err, syscall.ENAMETOOLONG):
		return nil, nil
	case err != nil:
		return nil, diskError(err)
	case info.Mode()&fs.ModeNamedPipe != 0:
		return spooled(ctx, name)
	case info.Mode().IsRegular():
		return []File{diskFile(name, info)}, nil
	}
	return nil, nil
}

// glob takes the folders that exist as they are written, so that a pattern works under "Exports [old]".
func (disk) glob(location string) (selection, bool) {
	for start := 0; ; {
		s, isGlob := globFrom(location, start)
		folder, _, deeper := strings.Cut(s.pattern, "/")
		if _, err := os.Stat(s.base + folder); err != nil || !deeper {
			return s, isGlob
		}
		start = len(s.base) + len(folder)
	}
}

func (disk) files(ctx context.Context, s selection) ([]File, error) {
	files, err := walk(ctx, s, "", nil)
	return files, diskError(err)
}

// walk follows links, except back into one of the folders above.
func walk(ctx context.Context, s selection, folder string, above []fs.FileInfo) (files []File, err error) {
	self, err := os.Stat(s.base + folder)
	if absent(err) || errors.Is(err, syscall.ENAMETOOLONG) {
		return nil, nil
	}
	if err != nil || slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(self, other) }) {
		return nil, err
	}
	entries, err := os.ReadDir(s.base + folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		relative := folder + entry.Name()
		if !s.mayHold(entry.Name(), len(above)) || entry.Name() == "lost+found" {
			continue
		}
		info, err := os.Stat(s.base + relative)
		switch {
		case err == nil && info.IsDir():
			below, err := walk(ctx, s, relative+"/", append(above, self))
			if err != nil {
				return nil, err
			}
			files = append(files, below...)
		case !s.takes(relative):
		case absent(err) && entry.Type()&fs.ModeSymlink == 0:
			return nil, changed(s.base + relative)
		case err != nil:
			return nil, err
		case info.Mode().IsRegular():
			files = append(files, diskFile(s.base+relative, info))
		}
	}
	return files, ctx.Err()
}

// versionOf includes the inode's change time, which every write moves and no program can set.
func versionOf(info fs.FileInfo) string {
	return fmt.Sprintf("%d-%d-%d-%d", info.Size(), info.ModTime().UnixNano(), changeTime(info).UnixNano(), info.Sys().(*syscall.Stat_t).Ino)
}

// awaitClockTick waits until the file system's clock has moved on from the files'
// last change. From then on, no write can leave a file with the version that was listed.
func awaitClockTick(files []File) {
	var wait time.Duration
	for _, file := range files {
		if local, ok := file.Content.(*diskContent); ok {
			tick := 15 * time.Millisecond
			if local.changed.Nanosecond() == 0 {
				tick = 2 * time.Second // As coarse as FAT.
			}
			wait = max(wait, min(tick, time.Until(local.changed.Add(tick))))
		}
	}
	time.Sleep(wait)
}

func diskFile(path string, info fs.FileInfo) File {
	content := &diskContent{path: path, size: info.Size(), version: versionOf(info), changed: changeTime(info)}
	return File{Address: path, Size: content.size, Written: content.changed, Version: content.version, Folders: foldersOf(path), Content: content}
}

type diskContent struct {
	path, version string
	size          int64
	changed       time.Time
	checksum      checksum
}

func (c *diskContent) Checksum(ctx context.Context) (string, error) { return c.checksum.of(ctx, c) }

func (c *diskContent) Open(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	file, err := os.Open(c.path)
	if absent(err) {
		return nil, changed(c.path)
	} else if err != nil {
		return nil, diskError(err)
	}
	reader := &diskReader{ctx, c, file, io.NewSectionReader(file, offset, within(c.size, offset, length))}
	if err := reader.check(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return reader, nil
}

type diskReader struct {
	ctx     context.Context
	content *diskContent
	file    *os.File
	section *io.SectionReader
}

// Read checks after every read, so that no byte of another version gets out.
func (r *diskReader) Read(buffer []byte) (int, error) {
	n, err := r.section.Read(buffer)
	if checkErr := r.check(); checkErr != nil {
		return 0, checkErr
	}
	return n, diskError(err)
}

func (r *diskReader) check() error {
	info, err := r.file.Stat()
	if err != nil {
		return diskError(err)
	}
	if versionOf(info) != r.content.version {
		return changed(r.content.path)
	}
	return r.ctx.Err()
}

func (r *diskReader) Close() error { return r.file.Close() }
