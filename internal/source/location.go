package source

import (
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"warehouse-loader/internal/day"
)

const standardInput = "-"

// Expand fills in {date}, {yyyy}, {mm} and {dd}.
func Expand(pattern string, d day.Day) string {
	t := d.UTC()
	return strings.NewReplacer(
		"{date}", d.String(), "{yyyy}", t.Format("2006"), "{mm}", t.Format("01"), "{dd}", t.Format("02"),
	).Replace(pattern)
}

// HasDate reports whether a pattern gives every day a location of its own.
func HasDate(pattern string) bool {
	has := func(placeholder string) bool { return strings.Contains(pattern, placeholder) }
	return has("{date}") || (has("{yyyy}") && has("{mm}") && has("{dd}"))
}

// Absolute returns a location as the run log shows it: absolute and free of
// credentials. List takes it as well as the original.
func Absolute(location string) string { return parse(location).String() }

// place is a parsed location. Without a scheme, path is absolute or standardInput.
type place struct {
	scheme, bucket, path string
	options              url.Values
	hadCredentials       bool
}

var (
	urlForm = regexp.MustCompile(`(?s)^([A-Za-z][A-Za-z0-9+.-]*)://(.*)$`)
	// A secret key may hold slashes, so credentials run to the last @.
	credentials = regexp.MustCompile(`(?s)^[^/?]*(:.*)?@`)
	// Any other question mark is a glob's.
	optionsStart = regexp.MustCompile(`\?\w+=`)
)

// parse is not url.Parse, because keys are written as they are, with their % and #.
func parse(location string) place {
	parts := urlForm.FindStringSubmatch(location)
	if parts == nil {
		return localPlace(location)
	}
	p, rest := place{scheme: strings.ToLower(parts[1])}, parts[2]
	if p.scheme == "file" {
		if path, found := strings.CutPrefix(rest, "localhost/"); found {
			rest = "/" + path
		}
		return localPlace(unescape(rest))
	}
	if at := optionsStart.FindStringIndex(rest); at != nil {
		p.options, _ = url.ParseQuery(rest[at[0]+1:]) // It keeps the options that it can read.
		rest = rest[:at[0]]
	}
	bare := credentials.ReplaceAllString(rest, "")
	p.hadCredentials = bare != rest
	p.bucket, p.path, _ = strings.Cut(bare, "/")
	return p
}

func localPlace(path string) place {
	if path == standardInput || path == "/dev/stdin" {
		return place{path: standardInput}
	}
	if absolute, err := filepath.Abs(path); err == nil && path != "" {
		path = absolute
	}
	return place{path: path}
}

// address names a path or key in the same place.
func (p place) address(path string) string {
	if p.scheme == "" {
		return path
	}
	return p.scheme + "://" + p.bucket + "/" + path
}

// publicOptions say where a bucket is, and hold no secret.
var publicOptions = []string{
	"accelerate", "anonymous", "cdn", "disable_https", "domain", "dualstack", "endpoint", "fips", "hostname_immutable",
	"localemu", "profile", "protocol", "region", "role", "s3ForcePathStyle", "storage_account", "use_path_style",
}

func (p place) String() string {
	var shown []string
	for _, name := range slices.Sorted(maps.Keys(p.options)) {
		if slices.Contains(publicOptions, name) {
			shown = append(shown, name+"="+withoutSecrets(p.options.Get(name)))
		}
	}
	if len(shown) == 0 {
		return p.address(p.path)
	}
	return p.address(p.path) + "?" + strings.Join(shown, "&")
}

var secretsInURL = regexp.MustCompile(`(\w+://)(?:[^\s"?]*@)?([^\s"?]*)(?:\?[^\s"]*)?`)

// withoutSecrets drops the user, password and query of each URL in text.
func withoutSecrets(text string) string { return secretsInURL.ReplaceAllString(text, "$1$2") }

// foldersOf returns the name=value folders of a path.
func foldersOf(path string) []Folder {
	var folders []Folder
	names := strings.Split(path, "/")
	for _, folder := range names[:len(names)-1] {
		name, value, _ := strings.Cut(folder, "=")
		switch {
		case name == "" || name == folder:
		case value == "__HIVE_DEFAULT_PARTITION__":
			folders = append(folders, Folder{Name: unescape(name), Null: true})
		default:
			folders = append(folders, Folder{Name: unescape(name), Value: unescape(value)})
		}
	}
	return folders
}

// unescape leaves alone a name such as 100%, whose writer escaped nothing.
func unescape(name string) string {
	if unescaped, err := url.PathUnescape(name); err == nil {
		return unescaped
	}
	return name
}

// IsLocal reports whether a location is on disk, and not in an object store.
func IsLocal(location string) bool { return parse(location).scheme == "" }
