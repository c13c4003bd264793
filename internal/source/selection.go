package source

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const globSigns = `*?[{\`

// selection picks data files by their path below a base folder.
type selection struct {
	// base is empty or ends in a slash.
	base string
	// pattern is empty for all of base. A folder that it matches is taken whole.
	pattern string
	// levels are the pattern's leading parts that each match one level of folders.
	levels []string
}

func wholeFolder(folder string) selection {
	if folder == "" || strings.HasSuffix(folder, "/") {
		return selection{base: folder}
	}
	return selection{base: folder + "/"}
}

// globFrom splits a location at the folder that holds its first glob sign at or after start.
func globFrom(location string, start int) (s selection, isGlob bool) {
	sign := strings.IndexAny(location[start:], globSigns)
	if sign < 0 {
		return s, false
	}
	split := strings.LastIndexByte(location[:start+sign], '/') + 1
	s = selection{base: location[:split], pattern: strings.TrimSuffix(location[split:], "/")}
	for level := range strings.SplitSeq(s.pattern, "/") {
		if level == "**" || !doublestar.ValidatePattern(level) {
			break
		}
		s.levels = append(s.levels, level)
	}
	return s, doublestar.ValidatePattern(s.pattern)
}

// mayHold reports whether a name, depth levels below the base, can be or hold a selected file.
func (s selection) mayHold(name string, depth int) bool {
	// Spark takes _name=value for a column, and so do we.
	hidden := strings.HasPrefix(name, ".") || (strings.HasPrefix(name, "_") && !strings.Contains(name, "="))
	if depth >= len(s.levels) {
		return !hidden
	}
	return name == s.levels[depth] || (!hidden && doublestar.MatchUnvalidated(s.levels[depth], name))
}

// notData matches markers, checksums, manifests, unfinished uploads and what desktops leave around.
var notData = regexp.MustCompile(`(?i)` +
	`\.(crc|crc32c?|md5|sha\d+|(md5|sha\d+)sum|checksum|sig|metadata|done|ready|ok|success|flag|lock)$|^(md5|sha\d+)sums(\.txt)?$` +
	`|^(success|done|ready)(\.txt)?$|\$folder\$$|manifest(\.json)?$|^manifest-(files|summary)\.json$` +
	`|\.(tmp|temp|part|partial|filepart|crdownload|inprogress|_copying_)$` +
	`|^~\$|~$|^thumbs\.db$|^desktop\.ini$`)

// takes reports whether a file, by its path below the base, is selected.
func (s selection) takes(relative string) bool {
	names := strings.Split(relative, "/")
	for depth, name := range names {
		if !s.mayHold(name, depth) {
			return false
		}
	}
	if name := names[len(names)-1]; name == "" || notData.MatchString(name) {
		return false
	}
	if s.pattern == "" {
		return true
	}
	for count := range slices.Backward(names) {
		if doublestar.MatchUnvalidated(s.pattern, path.Join(names[:count+1]...)) {
			return true
		}
	}
	return false
}
