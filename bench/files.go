package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"

	"warehouse-loader/internal/day"
)

const smallFiles = 1000

// format is the kind of file that a contender reads.
type format string

const (
	asCSV     format = "csv"
	asParquet format = "parquet"
	asSorted  format = "sorted"
)

// input is a dataset as files. Its texts hold {date} for the day.
type input struct {
	// source is what the loader is given.
	source string
	// path is set if a peer can read the file as it is, and otherwise pipe is a command that prints it.
	path, pipe string
}

// input makes a dataset's files, unless the cache has them.
func (b *bench) input(ctx context.Context, d dataset, f format) (input, error) {
	// The folder is named for the query, so that a changed shape never meets stale files.
	digest := sha256.Sum256([]byte(d.copyCSV(lastDay)))
	folder := filepath.Join(b.options.cache, fmt.Sprintf("%d-rows-%x", d.rows, digest[:6]))
	name := "{date}." + string(f)
	switch {
	case f == asCSV && d.shape.packaging == gzipped:
		name += ".gz"
	case f == asCSV && d.shape.packaging == manyFiles:
		name = "{date}-parts"
	}
	path := filepath.Join(folder, name)
	for _, on := range d.days() {
		if err := b.generate(ctx, d, on, dated(path, on)); err != nil {
			return input{}, fmt.Errorf("make %s: %w", dated(path, on), err)
		}
	}
	switch {
	case f == asSorted || d.shape.packaging == plain:
		return input{source: path, path: path}, nil
	case d.shape.packaging == spreadsheet:
		return input{source: path, pipe: "tr ',;' '.,' <" + quote(path)}, nil
	case d.shape.packaging == gzipped:
		return input{source: path, pipe: "gzip -dc " + quote(path)}, nil
	case d.shape.packaging == manyFiles:
		return input{source: path, pipe: "{ echo header; tail -qn +2 " + quote(path) + "/*; }"}, nil
	}
	return b.store.upload(path, d.days())
}

func dated(text string, on day.Day) string { return strings.ReplaceAll(text, "{date}", on.String()) }

// generate writes the file or folder that path's ending asks for, and shows it only once it is whole.
func (b *bench) generate(ctx context.Context, d dataset, on day.Day, path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if on == d.from {
		log.Print("making ", path)
	}
	unfinished := path + ".tmp"
	if err := errors.Join(os.RemoveAll(unfinished), os.MkdirAll(filepath.Dir(path), 0o750)); err != nil {
		return err
	}
	var err error
	switch ending := filepath.Ext(path); ending {
	case ".csv":
		err = writeFile(unfinished, func(w io.Writer) error { return b.copyOut(ctx, w, d.copyCSV(on)) })
	case ".sorted":
		err = writeFile(unfinished, func(w io.Writer) error { return b.copyOut(ctx, w, d.copySorted(on)) })
	default:
		csv := filepath.Join(filepath.Dir(path), on.String()+".csv")
		if err = b.generate(ctx, d, on, csv); err == nil {
			err = convert(csv, unfinished, ending, d.shape)
		}
	}
	if err != nil {
		return err
	}
	return os.Rename(unfinished, path)
}

func convert(csv, to, ending string, s shape) error {
	from, err := os.Open(csv)
	if err != nil {
		return err
	}
	defer from.Close()
	switch ending {
	case ".parquet":
		return writeFile(to, func(w io.Writer) error { return writeParquet(w, from, s.allColumns()) })
	case ".gz":
		return writeFile(to, func(w io.Writer) error {
			packer := gzip.NewWriter(w)
			_, err := io.Copy(packer, from)
			return errors.Join(err, packer.Close())
		})
	}
	return split(from, to)
}

func split(from io.Reader, folder string) error {
	text, err := io.ReadAll(from)
	if err = errors.Join(err, os.Mkdir(folder, 0o750)); err != nil {
		return err
	}
	header := text[:lineEnd(text, 0)]
	rest := text[len(header):]
	for left := smallFiles; len(rest) > 0; left-- {
		end := lineEnd(rest, len(rest)/left-1)
		name := filepath.Join(folder, fmt.Sprintf("part-%04d.csv", smallFiles-left))
		if err := os.WriteFile(name, bytes.Join([][]byte{header, rest[:end]}, nil), 0o600); err != nil {
			return err
		}
		rest = rest[end:]
	}
	return nil
}

// lineEnd returns where the line around an offset ends. No shape has a line end inside a value.
func lineEnd(text []byte, offset int) int {
	offset = max(offset, 0)
	return offset + bytes.IndexByte(text[offset:], '\n') + 1
}

// middle returns where the first half of a file's lines ends.
func middle(path string) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	line, err := bufio.NewReader(io.NewSectionReader(file, size/2, size)).ReadBytes('\n')
	return size/2 + int64(len(line)), err
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, 1<<20)
	// Synced, so that writing it back does not fall into a timed run.
	return errors.Join(write(buffered), buffered.Flush(), file.Sync(), file.Close())
}
