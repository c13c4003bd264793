// Package doctest hands the examples in the docs to the tests and the benchmark that run them.
package doctest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// Root returns the folder of the source tree.
func Root() string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "..", "..")
}

// SQL returns the SQL blocks under a second-level heading of a page in docs/.
func SQL(page, heading string) ([]string, error) {
	return Blocks(filepath.Join("docs", page), "## "+heading, "sql")
}

// Blocks returns a page's blocks of code in a language, from a heading to the next one of the second level.
func Blocks(page, heading, language string) (blocks []string, err error) {
	text, err := os.ReadFile(filepath.Join(Root(), page))
	if err != nil {
		return nil, err
	}
	_, section, _ := strings.Cut("\n"+string(text), "\n"+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if blocks == nil {
		return nil, fmt.Errorf("%s has no %s under %q", page, language, heading)
	}
	return blocks, nil
}
