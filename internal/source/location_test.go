package source

import (
	"strings"
	"testing"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
)

func TestPlaceholders(t *testing.T) {
	equal(t, "expanded", Expand("{yyyy}/{mm}/{dd}/{date}.{csv,tsv}", must(day.Parse("2026-09-06"))), "2026/09/06/2026-09-06.{csv,tsv}")
	for pattern, want := range map[string]bool{"{date}": true, "{dd}{mm}{yyyy}": true, "{yyyy}-{mm}": false, "{mm}{dd}": false, "a": false} {
		equal(t, pattern, HasDate(pattern), want)
	}
}

func TestAbsolute(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	for location, want := range map[string]string{
		"-":                          "-",
		"in/../a?b=1.csv":            folder + "/a?b=1.csv",
		"file://localhost/a%20b":     "/a b",
		"S3://b/a?.csv":              "s3://b/a?.csv",
		"s3://b/10:30/me@x.csv":      "s3://b/10:30/me@x.csv",
		"s3://key:hun/ter@2@b/a":     "s3://b/a",
		"azblob://c/a?sv=1&sig=hunt": "azblob://c/a",
		"s3://b/a?region=r&endpoint=http://u:hunter2@h:9": "s3://b/a?endpoint=http://h:9&region=r",
	} {
		equal(t, location, Absolute(location), want)
	}
}

func TestWrongLocations(t *testing.T) {
	for _, location := range []string{"", "s3://", "s3://key:hunter2@b/a", "ftp://me:hunter2@h/a"} {
		if _, err := List(t.Context(), location); !fault.IsUsage(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", location, err)
		}
	}
}

func TestErrorsLoseTheirSignatures(t *testing.T) {
	equal(t, "message", withoutSecrets(`Get "https://a.example/c/x?sig=hunter2": EOF`), `Get "https://a.example/c/x": EOF`)
}
