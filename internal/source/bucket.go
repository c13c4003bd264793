package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"gocloud.dev/blob"
	"golang.org/x/sync/errgroup"

	"warehouse-loader/internal/fault"
)

const (
	pageSize = 1000
	// answerPatience is how long a store may stay silent.
	answerPatience = time.Minute
)

// cloud is what differs between the object stores.
type cloud interface {
	open(ctx context.Context, bucket *url.URL) (*blob.Bucket, error)
	// listed returns the tag of an object's version and, if the store has one, its checksum.
	listed(object *blob.ListObject) (tag, checksum string)
	// fetch starts to download a range, and returns the tag of the version that it got.
	fetch(ctx context.Context, client *blob.Bucket, key string, offset, length int64) (io.ReadCloser, string, error)
	// status returns the HTTP status behind an error, or 0.
	status(err error) int
}

var clouds = map[string]cloud{"s3": amazon{}, "gs": google{}, "azblob": azure{}}

// connections keeps each bucket's client, with its credentials and sockets, for the life of the process.
var connections = struct {
	sync.Mutex
	byURL map[string]*blob.Bucket
}{byURL: map[string]*blob.Bucket{}}

type bucket struct {
	place  place
	cloud  cloud
	client *blob.Bucket
}

func openBucket(ctx context.Context, p place) (*bucket, error) {
	b := &bucket{place: p, cloud: clouds[p.scheme]}
	switch {
	case b.cloud == nil:
		return nil, fault.Usagef("%s:// is not a source: use a path, or a file://, s3://, gs:// or azblob:// URL", p.scheme)
	case p.hadCredentials:
		return nil, fault.Usagef("%s: a source URL takes no credentials; give them in the environment", p)
	case p.bucket == "":
		return nil, fault.Usagef("%s names no bucket", p)
	}
	address := &url.URL{Scheme: p.scheme, Host: p.bucket, RawQuery: p.options.Encode()}
	connections.Lock()
	defer connections.Unlock()
	if b.client = connections.byURL[address.String()]; b.client != nil {
		return b, nil
	}
	// The client keeps the context, to refresh its credentials with.
	client, err := b.cloud.open(context.WithoutCancel(ctx), address)
	if err != nil {
		return nil, b.failure(ctx, "open "+p.address(""), err)
	}
	b.client, connections.byURL[address.String()] = client, client
	return b, nil
}

// failure keeps only the text of an SDK's error: its URLs may be signed, and an
// unexpected EOF in its chain would pass for a file that was cut off.
func (b *bucket) failure(ctx context.Context, action string, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err := fmt.Errorf("%s: %s", action, strings.Join(strings.Fields(withoutSecrets(cause.Error())), " "))
	status := b.cloud.status(cause)
	_, network := errors.AsType[net.Error](cause)
	broken := network || errors.Is(cause, io.ErrUnexpectedEOF) || errors.Is(cause, context.Canceled)
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout || (status < http.StatusMultipleChoices && broken) {
		return passing{err}
	}
	return err
}

func (b *bucket) page(ctx context.Context, token []byte, size int, options blob.ListOptions) ([]*blob.ListObject, []byte, error) {
	patient, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	objects, next, err := b.client.ListPage(patient, token, size, withPrefixAsWritten(options))
	if err != nil {
		return nil, nil, b.failure(ctx, "list "+b.place.address(options.Prefix), err)
	}
	return objects, next, nil
}

// file lists rather than asks, so that a name has one version however it was found.
// A key sorts before all others that begin with it.
func (b *bucket) file(ctx context.Context, name string) ([]File, error) {
	if name == "" || strings.HasSuffix(name, "/") {
		return nil, nil
	}
	objects, _, err := b.page(ctx, blob.FirstPageToken, 1, blob.ListOptions{Prefix: name, Delimiter: "/"})
	if len(objects) == 0 || objects[0].Key != name {
		return nil, err
	}
	return []File{b.fileOf(objects[0])}, nil
}

func (*bucket) glob(location string) (selection, bool) { return globFrom(location, 0) }

func (b *bucket) files(ctx context.Context, s selection) ([]File, error) {
	found := map[string]File{}
	for folders := []string{""}; len(folders) > 0; {
		var err error
		if folders, err = b.listLevel(ctx, s, folders, found); err != nil {
			return nil, err
		}
	}
	for key := range found {
		for at, sign := range key {
			if sign == '/' && found[key[:at]].Size == 0 {
				delete(found, key[:at]) // An empty object that stands for a folder.
			}
		}
	}
	return slices.Collect(maps.Values(found)), nil
}

// listLevel adds the files of some folders to found, and returns their subfolders. A listing goes level by
// level while the pattern can rule folders out, so that lake/*/dt=2026-09-06 does not list every other day.
func (b *bucket) listLevel(ctx context.Context, s selection, folders []string, found map[string]File) (deeper []string, err error) {
	const listingsAtOnce = 16
	var noting sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listingsAtOnce)
	for _, folder := range folders {
		options := blob.ListOptions{Prefix: s.base + folder}
		depth := strings.Count(folder, "/")
		if depth < len(s.levels) {
			level := s.levels[depth] + "*"
			options.Prefix += level[:strings.IndexAny(level, globSigns)]
			options.Delimiter = "/"
		}
		group.Go(func() error {
			return b.each(ctx, options, func(object *blob.ListObject) {
				noting.Lock()
				defer noting.Unlock()
				switch relative := strings.TrimPrefix(object.Key, s.base); {
				case !object.IsDir && s.takes(relative):
					found[object.Key] = b.fileOf(object)
				case object.IsDir && s.mayHold(strings.TrimSuffix(strings.TrimPrefix(relative, folder), "/"), depth):
					deeper = append(deeper, relative)
				}
			})
		})
	}
	err = group.Wait()
	return deeper, err
}

func (b *bucket) each(ctx context.Context, options blob.ListOptions, visit func(*blob.ListObject)) error {
	for token := blob.FirstPageToken; len(token) > 0; {
		objects, next, err := b.page(ctx, token, pageSize, options)
		if err != nil {
			return err
		}
		for _, object := range objects {
			visit(object)
		}
		token = next
	}
	return nil
}

func (b *bucket) fileOf(listed *blob.ListObject) File {
	o := &object{bucket: b, key: listed.Key, size: listed.Size}
	o.tag, o.checksum.sum = b.cloud.listed(listed)
	return File{
		Address: o.address(), Size: o.size, Written: listed.ModTime, Folders: foldersOf(o.key), Content: o,
		Version: fmt.Sprintf("%d-%d-%s", o.size, listed.ModTime.UnixNano(), o.tag),
	}
}
