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

var sqlBlock = regexp.MustCompile("(?s)```sql\n(.*?)```")

// SQL returns the SQL blocks under a second-level heading of a page in docs/.
func SQL(page, heading string) (blocks []string, err error) {
	_, here, _, _ := runtime.Caller(0)
	text, err := os.ReadFile(filepath.Join(filepath.Dir(here), "..", "..", "docs", page))
	if err != nil {
		return nil, err
	}
	_, section, _ := strings.Cut(string(text), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range sqlBlock.FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if blocks == nil {
		return nil, fmt.Errorf("docs/%s has no SQL under %q", page, heading)
	}
	return blocks, nil
}
