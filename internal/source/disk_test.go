package source

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/zeebo/xxh3"
)

func TestRewriteWithSameSizeAndTime(t *testing.T) {
	f := onDisk(t)
	rewrite := func(content string) {
		f.put("a", content)
		check(t, os.Chtimes(f.at("a"), written, written))
	}
	for i := range 10 {
		rewrite("old" + strconv.Itoa(i))
		files := must(List(t.Context(), f.at("a")))
		rewrite("new" + strconv.Itoa(i))
		if err := Verify(t.Context(), f.at("a"), files); !errors.Is(err, ErrChanged) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestRewriteDuringARead(t *testing.T) {
	f := onDisk(t)
	f.put("a", "old old")
	reader := must(must(List(t.Context(), f.at("a")))[0].Open(t.Context(), 0, -1))
	defer reader.Close()
	must(reader.Read(make([]byte, 3)))
	f.put("a", "new new")
	if rest, err := io.ReadAll(reader); !errors.Is(err, ErrChanged) || len(rest) > 0 {
		t.Errorf("got %q, %v", rest, err)
	}
}

func TestLinks(t *testing.T) {
	f := onDisk(t)
	f.put("real/a", "x")
	f.put("day/b", "x")
	check(t, os.Symlink("../real", f.at("day/linked")))
	check(t, os.Symlink("../day", f.at("real/back")))
	files := must(List(t.Context(), "file://"+f.at("day")))
	equal(t, "files", len(files), 2)
	equal(t, "address", files[1].Address, f.at("day/linked/a"))

	check(t, os.Symlink("nowhere", f.at("day/broken")))
	if _, err := List(t.Context(), f.at("day")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a broken link must not pass for a smaller day: %v", err)
	}
}

func TestPipesCanBeReadTwice(t *testing.T) {
	const content = "a,b\n1,2\n"
	fifo, temporary := filepath.Join(t.TempDir(), "pipe"), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	check(t, syscall.Mkfifo(fifo, 0o600))
	go func() { _ = os.WriteFile(fifo, []byte(content), 0o600) }() // The reader sees any failure.
	input, output, err := os.Pipe()
	check(t, err)
	must(output.WriteString(content))
	check(t, output.Close())
	defer func(original *os.File) { os.Stdin = original }(os.Stdin)
	os.Stdin = input

	for _, location := range []string{fifo, "-", "/dev/stdin", fifo} {
		files := must(List(t.Context(), location))
		equal(t, location, must(read(t, files[0], 4, -1)), content[4:])
		equal(t, "checksum", must(files[0].Checksum(t.Context())), fmt.Sprintf("xxh3-128:%x", xxh3.HashString128(content).Bytes()))
		check(t, Verify(t.Context(), location, files))
	}
	equal(t, "files left behind", len(must(os.ReadDir(temporary))), 0)
}

func BenchmarkChecksum(b *testing.B) {
	const size = 240 << 20
	path := filepath.Join(b.TempDir(), "day.csv")
	if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
		b.Fatal(err)
	}
	time.Sleep(time.Second) // List would wait out a file this fresh.
	b.SetBytes(size)
	for b.Loop() {
		must(must(List(b.Context(), path))[0].Checksum(b.Context()))
	}
}
