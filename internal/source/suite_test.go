package source

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
)

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func read(t *testing.T, file File, offset, length int64) (string, error) {
	reader, err := file.Open(t.Context(), offset, length)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	content, err := io.ReadAll(reader)
	return string(content), err
}

func TestListing(t *testing.T) {
	inEachStore(t, func(t *testing.T, f fixture) {
		for _, name := range strings.Fields(`d1/b.csv d1/a.csv d1/a/x.csv.gz d10/c.csv d1.csv odd/a[1].csv odd/a1.csv odd/é%20#+.csv
			d1/_SUCCESS d1/.a.csv.crc d1/a.csv.md5 d1/a.csv.sha256 d1/_temporary/0/t.csv d1/a_$folder$ d1/0000_manifest
			d1/c.csv.part d1/c.TMP d1/~$a.csv markers/_SUCCESS lake/eu/dt=1/p lake/us/dt=1/p lake/us/dt=2/p lake/us/_raw/p`) {
			f.put(name, name)
		}
		for location, want := range map[string]string{
			"d1":                 "d1/a.csv d1/a/x.csv.gz d1/b.csv",
			"d1/":                "d1/a.csv d1/a/x.csv.gz d1/b.csv",
			"d1/*":               "d1/a.csv d1/a/x.csv.gz d1/b.csv",
			"d1/*.csv":           "d1/a.csv d1/b.csv",
			"d1/?.csv":           "d1/a.csv d1/b.csv",
			"d1/{b.csv,a/*}":     "d1/a/x.csv.gz d1/b.csv",
			"d1/**/*.gz":         "d1/a/x.csv.gz",
			"d1*/[bc].csv":       "d1/b.csv d10/c.csv",
			"d1/_SUCCESS":        "d1/_SUCCESS",
			"odd/a[1].csv":       "odd/a[1].csv",
			"odd/a[12].csv":      "odd/a1.csv",
			"odd/é%20#+.csv":     "odd/é%20#+.csv",
			"lake/*/dt=1":        "lake/eu/dt=1/p lake/us/dt=1/p",
			"lake/*/_raw/*":      "lake/us/_raw/p",
			"lake/**/dt=2/*":     "lake/us/dt=2/p",
			"d":                  "",
			"d1/*.parquet":       "",
			"d1/[":               "",
			"markers":            "",
			"d1.csv/nothing/*.x": "",
		} {
			files, err := List(t.Context(), f.at(location))
			if want == "" && errors.Is(err, ErrNoFiles) && strings.Contains(err.Error(), location) && !Transient(err) {
				continue
			}
			check(t, err)
			var names []string
			for _, file := range files {
				names = append(names, strings.TrimPrefix(file.Address, f.root))
				equal(t, "content", must(read(t, file, 0, -1)), names[len(names)-1])
			}
			equal(t, location, strings.Join(names, " "), want)
			check(t, Verify(t.Context(), Absolute(f.at(location)), files))
		}
	})
}

func TestLongListing(t *testing.T) {
	inEachStore(t, func(t *testing.T, f fixture) {
		const count = 1050
		for i := range count {
			f.put(fmt.Sprintf("day/%04d.csv", i), "x")
		}
		for _, location := range []string{"day", "day/*.csv"} {
			files := must(List(t.Context(), f.at(location)))
			equal(t, "files", len(files), count)
			equal(t, "last", files[len(files)-1].Address, f.root+"day/1049.csv")
		}
	})
}

func TestRangesFoldersAndChecksums(t *testing.T) {
	inEachStore(t, func(t *testing.T, f fixture) {
		const name = "at=10%3A30/shop=__HIVE_DEFAULT_PARTITION__/off=5%/a=b.csv"
		f.put(name, "0123456789")
		f.put("empty", "")
		file := must(List(t.Context(), f.at(name)))[0]
		equal(t, "size", file.Size, int64(10))
		equal(t, "folders", file.Folders, []Folder{{"at", "10:30", false}, {"shop", "", true}, {"off", "5%", false}})
		for span, want := range map[[2]int64]string{{2, 3}: "234", {7, -1}: "789", {8, 100}: "89", {10, -1}: "", {3, 0}: "", {12, 1}: ""} {
			equal(t, fmt.Sprint(span), must(read(t, file, span[0], span[1])), want)
		}
		equal(t, "empty", must(read(t, must(List(t.Context(), f.at("empty")))[0], 0, -1)), "")

		checksum := func() string { return must(must(List(t.Context(), f.at(name)))[0].Checksum(t.Context())) }
		before := checksum()
		equal(t, "same checksum", checksum(), before)
		f.put(name, "0123456780")
		equal(t, "same checksum after a change", checksum() == before, false)
	})
}

func TestChangesAreNoticed(t *testing.T) {
	inEachStore(t, func(t *testing.T, f fixture) {
		for name, change := range map[string]func(){
			"rewritten": func() { f.put("rewritten/a", "new") },
			"shortened": func() { f.put("shortened/a", "n") },
			"removed":   func() { f.remove("removed/a") },
			"added":     func() { f.put("added/b", "new") },
		} {
			f.put(name+"/a", "old")
			files := must(List(t.Context(), f.at(name)))
			f.put(name+"/_SUCCESS", "")
			check(t, Verify(t.Context(), f.at(name), files))
			change()
			err := Verify(t.Context(), f.at(name), files)
			equal(t, name+": Verify notices", errors.Is(err, ErrChanged) && Transient(err), true)
			_, err = read(t, files[0], 1, -1)
			equal(t, name+": Open notices", errors.Is(err, ErrChanged), name != "added")
		}
	})
}

func TestReady(t *testing.T) {
	inEachStore(t, func(t *testing.T, f fixture) {
		f.put("lake/d1/a.csv", "x")
		f.put("lake/_SUCCESS", "")
		for _, want := range []bool{false, true} {
			for _, location := range []string{"lake/d1", "lake/d1/", "lake/d1/a.csv", "lake/d1/*.csv"} {
				equal(t, location, must(Ready(t.Context(), f.at(location), "_SUCCESS")), want)
			}
			f.put("lake/d1/_SUCCESS", "")
		}
		equal(t, "absent folder", must(Ready(t.Context(), f.at("lake/d2"), "_SUCCESS")), false)
	})
}

// cutter breaks each download after a number of bytes.
type cutter struct {
	http.ResponseWriter
	left int
}

func (c *cutter) Write(data []byte) (int, error) {
	n, err := c.ResponseWriter.Write(data[:min(len(data), c.left)])
	if c.left -= n; n < len(data) {
		c.ResponseWriter.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func TestBrokenDownloads(t *testing.T) {
	var allowed atomic.Int64
	cutting := func() middleware {
		allowed.Store(10_000)
		return func(store http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Range")+r.Header.Get("X-Ms-Range") != "" {
					w = &cutter{w, int(allowed.Load())}
				}
				store.ServeHTTP(w, r)
			})
		}
	}
	var numbers strings.Builder
	for i := range 20_000 {
		fmt.Fprintln(&numbers, i)
	}
	inEachBucket(t, cutting, func(t *testing.T, f fixture) {
		content := numbers.String()
		f.put("a", content)
		file := must(List(t.Context(), f.at("a")))[0]
		equal(t, "resumed", must(read(t, file, 5, -1)) == content[5:], true)

		reader := must(file.Open(t.Context(), 0, -1))
		defer reader.Close()
		f.put("a", strings.Repeat("x", len(content)))
		got, err := io.ReadAll(reader)
		if !errors.Is(err, ErrChanged) || strings.Contains(string(got), "x") {
			t.Errorf("replaced during the download: %d bytes, %v", len(got), err)
		}

		allowed.Store(0)
		_, err = read(t, must(List(t.Context(), f.at("a")))[0], 0, -1)
		if !Transient(err) || errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("a download that never gets on: %v", err)
		}
	})
}

func TestDeniedIsNeitherEmptyNorPassing(t *testing.T) {
	denying := func() middleware {
		return func(http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
		}
	}
	inEachBucket(t, denying, func(t *testing.T, f fixture) {
		_, err := List(t.Context(), f.at("day"))
		if message := fmt.Sprint(err); errors.Is(err, ErrNoFiles) || Transient(err) || !strings.Contains(message, "403") || strings.Contains(message, "test-secret") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnOutagePasses(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	f := onS3(t, func(http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	})
	if _, err := List(t.Context(), f.at("day")); !Transient(err) {
		t.Errorf("got %v", err)
	}
}

func TestEmptyObjectsThatMarkFolders(t *testing.T) {
	f := onAzure(t, direct)
	f.put("day", "")
	f.put("day/hour=1", "")
	f.put("day/hour=1/a", "x")
	files := must(List(t.Context(), f.at("day")))
	equal(t, "files", len(files), 1)
	equal(t, "address", files[0].Address, f.root+"day/hour=1/a")
}
