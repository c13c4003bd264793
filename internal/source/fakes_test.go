package source

import (
	"crypto/md5"
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// shelf holds the objects of a stand-in for Cloud Storage or Azure.
type shelf struct {
	sync.Mutex
	objects map[string]stored
	writes  int64
}

type stored struct {
	content    string
	generation int64
}

var written = time.Date(2026, 9, 7, 0, 0, 0, 0, time.UTC)

func (s *shelf) fixture(root, query string) fixture {
	s.objects = map[string]stored{}
	return fixture{root, query, func(name, content string) {
		s.Lock()
		defer s.Unlock()
		s.writes++
		s.objects[name] = stored{content, s.writes}
	}, func(name string) {
		s.Lock()
		defer s.Unlock()
		delete(s.objects, name)
	}}
}

func (s *shelf) get(name string) (stored, bool) {
	s.Lock()
	defer s.Unlock()
	object, found := s.objects[name]
	return object, found
}

// page returns names after a token; those of folders end in a slash.
func (s *shelf) page(prefix, delimiter, token, size string) (names []string, next string) {
	s.Lock()
	defer s.Unlock()
	for name := range maps.Keys(s.objects) {
		rest, matches := strings.CutPrefix(name, prefix)
		if folder, _, deeper := strings.Cut(rest, "/"); deeper && delimiter != "" {
			name = prefix + folder + "/"
		}
		if matches && name > token {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if most := must(strconv.Atoi(size)); len(names) > most {
		return names[:most], names[most-1]
	}
	return names, ""
}

func (s *shelf) download(w http.ResponseWriter, r *http.Request) {
	object, found := s.get(r.PathValue("name"))
	wanted := r.URL.Query().Get("generation")
	if !found || (wanted != "" && wanted != strconv.FormatInt(object.generation, 10)) {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("X-Goog-Generation", strconv.FormatInt(object.generation, 10))
	w.Header().Set("ETag", fmt.Sprintf(`"0x%X"`, object.generation))
	if span := r.Header.Get("X-Ms-Range"); span != "" {
		r.Header.Set("Range", span)
	}
	http.ServeContent(w, r, "", written, strings.NewReader(object.content))
}

func onGoogle(t *testing.T, between middleware) fixture {
	s, mux, name := new(shelf), http.NewServeMux(), newBucketName()
	mux.HandleFunc("/"+name+"/{name...}", s.download)
	mux.HandleFunc("/storage/v1/b/"+name+"/o", func(w http.ResponseWriter, r *http.Request) {
		q := r.URL.Query()
		names, next := s.page(q.Get("prefix"), q.Get("delimiter"), q.Get("pageToken"), q.Get("maxResults"))
		var items, folders []any
		for _, name := range names {
			if object, found := s.get(name); found {
				sum := md5.Sum([]byte(object.content))
				items = append(items, map[string]any{
					"name": name, "size": strconv.Itoa(len(object.content)), "updated": written,
					"generation": strconv.FormatInt(object.generation, 10), "md5Hash": sum[:],
				})
			} else {
				folders = append(folders, name)
			}
		}
		must(w.Write(must(json.Marshal(map[string]any{"items": items, "prefixes": folders, "nextPageToken": next}))))
	})
	t.Setenv("STORAGE_EMULATOR_HOST", strings.TrimPrefix(serve(t, between(mux)), "http://"))
	return s.fixture("gs://"+name+"/", "")
}

func onAzure(t *testing.T, between middleware) fixture {
	s, mux, name := new(shelf), http.NewServeMux(), newBucketName()
	mux.HandleFunc("/test/"+name+"/{name}", s.download)
	mux.HandleFunc("/test/"+name, func(w http.ResponseWriter, r *http.Request) {
		q := r.URL.Query()
		names, next := s.page(q.Get("prefix"), q.Get("delimiter"), q.Get("marker"), q.Get("maxresults"))
		fmt.Fprint(w, "<EnumerationResults><Blobs>")
		for _, name := range names {
			if object, found := s.get(name); found {
				fmt.Fprintf(w, "<Blob><Name>%s</Name><Properties><Last-Modified>%s</Last-Modified><Etag>0x%X</Etag>"+
					"<Content-Length>%d</Content-Length></Properties></Blob>",
					html.EscapeString(name), written.Format(http.TimeFormat), object.generation, len(object.content))
			} else {
				fmt.Fprintf(w, "<BlobPrefix><Name>%s</Name></BlobPrefix>", html.EscapeString(name))
			}
		}
		fmt.Fprintf(w, "</Blobs><NextMarker>%s</NextMarker></EnumerationResults>", html.EscapeString(next))
	})
	host := strings.TrimPrefix(serve(t, between(mux)), "http://")
	return s.fixture("azblob://"+name+"/", "?protocol=http&localemu=true&domain="+host)
}
