package source

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"cloud.google.com/go/storage"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azblob "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // Registers azblob://.
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/blob/s3blob"
	"gocloud.dev/gcp"
	"google.golang.org/api/googleapi"
)

// bareTag drops the quotes, which a listing and a download do not agree on.
func bareTag[T ~string](etag *T) string {
	if etag == nil {
		return ""
	}
	return strings.Trim(string(*etag), `"`)
}

func tagAndChecksum(etag string) (tag, checksum string) {
	if etag == "" {
		return "", ""
	}
	return etag, "etag:" + strings.ToLower(strings.TrimPrefix(etag, "0x"))
}

type amazon struct{}

func (amazon) open(ctx context.Context, address *url.URL) (*blob.Bucket, error) {
	configured, err := blob.OpenBucket(ctx, address.String())
	if err != nil {
		return nil, err
	}
	defer configured.Close()
	var client *s3.Client
	configured.As(&client)
	options, query := client.Options(), address.Query()
	options.Region = cmp.Or(options.Region, "us-east-1")
	options.DisableLogOutputChecksumValidationSkipped = true
	// A private store seldom has a host name for each bucket.
	if (options.BaseEndpoint != nil || query.Has("endpoint")) && !query.Has("use_path_style") && !query.Has("s3ForcePathStyle") {
		options.UsePathStyle = true
	}
	return s3blob.OpenBucket(ctx, s3.New(options), address.Host, nil)
}

func (amazon) listed(object *blob.ListObject) (tag, checksum string) {
	var listed types.Object
	object.As(&listed)
	return tagAndChecksum(bareTag(listed.ETag))
}

func (amazon) fetch(ctx context.Context, client *blob.Bucket, key string, offset, length int64) (io.ReadCloser, string, error) {
	body, err := client.NewRangeReader(ctx, key, offset, length, nil)
	if err != nil {
		return nil, "", err
	}
	var response s3.GetObjectOutput
	body.As(&response)
	return body, bareTag(response.ETag), nil
}

func (amazon) status(err error) int {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.Response != nil && response.Response.Response != nil {
		return response.HTTPStatusCode()
	}
	return 0
}

type google struct{}

// open avoids the default opener, which reports missing credentials on standard output and goes on.
func (google) open(ctx context.Context, address *url.URL) (*blob.Bucket, error) {
	opener := gcsblob.URLOpener{Client: gcp.NewAnonymousHTTPClient(gcp.DefaultTransport())}
	if anonymous, _ := strconv.ParseBool(address.Query().Get("anonymous")); !anonymous && os.Getenv("STORAGE_EMULATOR_HOST") == "" {
		credentials, err := gcp.DefaultCredentials(ctx)
		if err != nil {
			return nil, err
		}
		opener.TokenSource = gcp.CredentialsTokenSource(credentials)
		if opener.Client, err = gcp.NewHTTPClient(gcp.DefaultTransport(), opener.TokenSource); err != nil {
			return nil, err
		}
	}
	opened, err := opener.OpenBucketURL(ctx, address)
	if client := new(storage.Client); err == nil && opened.As(&client) {
		client.SetRetry(storage.WithMaxAttempts(fruitlessTries)) // The default is for ever.
	}
	return opened, err
}

func (google) listed(object *blob.ListObject) (tag, checksum string) {
	var listed storage.ObjectAttrs
	object.As(&listed)
	tag = strconv.FormatInt(listed.Generation, 10)
	if len(listed.MD5) > 0 {
		return tag, "md5:" + hex.EncodeToString(listed.MD5)
	}
	// A composed object has only a CRC, too short to tell versions apart alone.
	return tag, fmt.Sprintf("crc32c+generation:%08x%016x", listed.CRC32C, listed.Generation)
}

func (google) fetch(ctx context.Context, client *blob.Bucket, key string, offset, length int64) (io.ReadCloser, string, error) {
	body, err := client.NewRangeReader(ctx, key, offset, length, &blob.ReaderOptions{BeforeRead: asStored})
	if err != nil {
		return nil, "", err
	}
	var reader *storage.Reader
	body.As(&reader)
	return body, strconv.FormatInt(reader.Attrs.Generation, 10), nil
}

func (google) status(err error) int {
	if response, ok := errors.AsType[*googleapi.Error](err); ok {
		return response.Code
	}
	if errors.Is(err, storage.ErrObjectNotExist) {
		return http.StatusNotFound
	}
	return 0
}

// asStored keeps Cloud Storage from unpacking an object with Content-Encoding: gzip, which would void its size and ranges.
func asStored(as func(any) bool) error {
	if handle := new(*storage.ObjectHandle); as(&handle) {
		*handle = (*handle).ReadCompressed(true)
	}
	return nil
}

type azure struct{}

func (azure) open(ctx context.Context, address *url.URL) (*blob.Bucket, error) {
	return blob.OpenBucket(ctx, address.String())
}

// listed passes over Content-MD5, which clients set and an append leaves stale.
func (azure) listed(object *blob.ListObject) (tag, checksum string) {
	var listed container.BlobItem
	if !object.As(&listed) || listed.Properties == nil {
		return "", ""
	}
	return tagAndChecksum(bareTag(listed.Properties.ETag))
}

// fetch goes to the SDK, because gocloud rewrites the % and # of Azure's names, and then misses the blob.
func (azure) fetch(ctx context.Context, client *blob.Bucket, key string, offset, length int64) (io.ReadCloser, string, error) {
	var direct *container.Client
	client.As(&direct)
	response, err := direct.NewBlobClient(key).DownloadStream(ctx, &azblob.DownloadStreamOptions{Range: azblob.HTTPRange{Offset: offset, Count: length}})
	return response.Body, bareTag(response.ETag), err
}

// withPrefixAsWritten undoes the same rewriting in a listing.
func withPrefixAsWritten(options blob.ListOptions) *blob.ListOptions {
	options.BeforeList = func(as func(any) bool) error {
		if request := new(container.ListBlobsHierarchyOptions); as(&request) {
			request.Prefix = &options.Prefix
		}
		return nil
	}
	return &options
}

func (azure) status(err error) int {
	if response, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return response.StatusCode
	}
	return 0
}
