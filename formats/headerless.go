package formats

import (
	"fmt"
	"slices"

	"warehouse-loader/formats/csv"
	"warehouse-loader/internal/table"
)

// withoutHeader takes the separator with which the most rows have as many fields as there are names.
func (h *head) withoutHeader() (layout, error) {
	choices := h.nameChoices()
	var splits []candidate
	for _, separator := range h.separators {
		c := candidate{layout: layout{dialect: csv.Dialect{Separator: separator, Backslash: h.backslash}, bodyOffset: h.offset, bodyLine: h.line}}
		width, count := h.usualWidth(&c.layout)
		c.filled, c.columns = width, choices[0]
		if len(c.columns) == 0 {
			c.columns = numberedNames(max(1, width))
		} else if at := slices.IndexFunc(choices, func(names []string) bool { return len(names) == width }); at >= 0 {
			c.columns = choices[at]
		}
		if len(c.columns) == width && width > 1 {
			c.score = count
		}
		splits = append(splits, c)
	}
	// If none fits, the widest split says best what is wrong. A lone column keeps the comma.
	if len(choices[0]) != 1 {
		slices.SortStableFunc(splits, byMerit)
	}
	if len(splits) > 1 && splits[0].score > 0 && splits[0].score == splits[1].score && splits[0].filled == splits[1].filled {
		return layout{}, h.refuse(h.line, nil, "both %q and %q give the rows the right number of fields; set csv.delimiter",
			splits[0].dialect.Separator, splits[1].dialect.Separator)
	}
	return splits[0].layout, nil
}

func numberedNames(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("column_%d", i+1)
	}
	return names
}

// nameChoices lists what the columns of a file without a header may be. A file
// often lacks those of its folders, and the day.
func (h *head) nameChoices() [][]string {
	if len(h.spec.CSV.Names) > 0 {
		return [][]string{h.spec.CSV.Names}
	}
	all := table.Names(h.spec.Columns)
	own := slices.Clone(all)
	for _, folder := range h.file.Folders {
		if column := h.matcher.folderColumn(folder); column >= 0 {
			own = slices.DeleteFunc(own, func(name string) bool { return name == all[column] })
		}
	}
	dayless := slices.DeleteFunc(slices.Clone(own), func(name string) bool { return name == h.spec.DayColumn })
	return slices.DeleteFunc([][]string{all, own, dayless}, func(names []string) bool { return len(names) == 0 && len(all) > 0 })
}

// usualWidth returns the commonest number of fields in the first rows, and how many have it.
func (h *head) usualWidth(l *layout) (width, count int) {
	counts := map[int]int{}
	h.sample(l, func(s *csv.Scanner) {
		fields := len(s.Fields)
		if counts[fields]++; counts[fields] > count {
			width, count = fields, counts[fields]
		}
	})
	return width, count
}
