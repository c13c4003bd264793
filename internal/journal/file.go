package journal

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// file is a list of lines that several processes share.
type file string

// locked holds a lock beside the file, since keepOnly gives the file itself another inode.
func (f file) locked(do func() error) error {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(string(f)+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return do()
}

// add appends a line and syncs it. The line break comes first too, to end a line that was torn.
func (f file) add(line []byte) error {
	return f.locked(func() error {
		if err := write(string(f), os.O_APPEND, bytes.Join([][]byte{nil, line, nil}, []byte("\n"))); err != nil {
			return err
		}
		return f.syncFolder()
	})
}

func (f file) lines() ([][]byte, error) {
	text, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return bytes.FieldsFunc(text, func(r rune) bool { return r == '\n' }), err
}

// keepOnly drops all other lines, at once or not at all.
func (f file) keepOnly(wanted func(line []byte) bool) error {
	return f.locked(func() error {
		lines, err := f.lines()
		if err != nil || len(lines) == 0 {
			return err
		}
		var kept []byte
		for _, line := range lines {
			if wanted(line) {
				kept = append(append(kept, line...), '\n')
			}
		}
		if len(kept) == 0 {
			return os.Remove(string(f))
		}
		if err := write(string(f)+".new", os.O_TRUNC, kept); err != nil {
			return err
		}
		if err := os.Rename(string(f)+".new", string(f)); err != nil {
			return err
		}
		return f.syncFolder()
	})
}

func write(path string, flag int, text []byte) error {
	out, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|flag, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(text)
	return errors.Join(err, out.Sync(), out.Close())
}

func (f file) syncFolder() error {
	folder, err := os.Open(filepath.Dir(string(f)))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
