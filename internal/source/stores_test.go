package source

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

func TestMain(m *testing.M) {
	// Fixed credentials, and nothing of the user's, so that no SDK goes looking for any.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "AZURE_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AZURE_STORAGE_ACCOUNT": "test", "AZURE_STORAGE_SAS_TOKEN": "sig=test-secret",
	} {
		os.Setenv(name, value)
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is an empty folder or bucket.
type fixture struct {
	root, query string
	put         func(name, content string)
	remove      func(name string)
}

func (f fixture) at(name string) string { return f.root + name + f.query }

// middleware stands between a client and a store.
type middleware func(http.Handler) http.Handler

func direct(store http.Handler) http.Handler { return store }

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func onDisk(t *testing.T) fixture {
	root := filepath.Join(t.TempDir(), "exports [old]") + "/"
	return fixture{
		root: root,
		put: func(name, content string) {
			check(t, os.MkdirAll(filepath.Dir(root+name), 0o700))
			check(t, os.WriteFile(root+name, []byte(content), 0o600))
		},
		remove: func(name string) { check(t, os.Remove(root+name)) },
	}
}

func newBucketName() string { return "test-" + strings.ToLower(rand.Text()) }

// onS3 uses the server in LOADER_TEST_S3_ENDPOINT, which must take the keys that TestMain sets.
func onS3(t *testing.T, between middleware) fixture {
	endpoint := cmp.Or(os.Getenv("LOADER_TEST_S3_ENDPOINT"), serve(t, gofakes3.New(s3mem.New()).Server()))
	name := newBucketName()
	f := fixture{root: "s3://" + name + "/", query: "?endpoint=" + endpoint}
	var client *s3.Client
	must(openBucket(t.Context(), parse(f.at("")))).client.As(&client)
	must(client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name}))
	f.query = "?endpoint=" + serve(t, between(httputil.NewSingleHostReverseProxy(must(url.Parse(endpoint)))))
	f.put = func(key, content string) {
		must(client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &name, Key: aws.String(key), Body: strings.NewReader(content)}))
	}
	f.remove = func(key string) {
		must(client.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &name, Key: aws.String(key)}))
	}
	return f
}

func inEachBucket(t *testing.T, between func() middleware, test func(*testing.T, fixture)) {
	t.Run("s3", func(t *testing.T) { test(t, onS3(t, between())) })
	t.Run("gs", func(t *testing.T) { test(t, onGoogle(t, between())) })
	t.Run("azblob", func(t *testing.T) { test(t, onAzure(t, between())) })
}

func inEachStore(t *testing.T, test func(*testing.T, fixture)) {
	t.Run("disk", func(t *testing.T) { test(t, onDisk(t)) })
	inEachBucket(t, func() middleware { return direct }, test)
}
