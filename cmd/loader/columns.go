package main

import (
	"encoding/json"
	"strings"

	"github.com/mattn/go-runewidth"

	"warehouse-loader/internal/human"
)

// printColumns prints rows under a header. A title that ends in > is that of a column of numbers.
func (a *app) printColumns(titles []string, rows [][]string) {
	header := make([]string, len(titles))
	for i, title := range titles {
		header[i] = strings.TrimSuffix(title, ">")
	}
	rows = append([][]string{header}, rows...)
	widths := make([]int, len(titles))
	for _, row := range rows {
		for i := range row {
			row[i] = strings.ReplaceAll(human.Printable(row[i]), "\n", " ")
			widths[i] = max(widths[i], runewidth.StringWidth(row[i]))
		}
	}
	for _, row := range rows {
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-runewidth.StringWidth(cell))
			if row[i] = cell + padding; strings.HasSuffix(titles[i], ">") {
				row[i] = padding + cell
			}
		}
		a.printf("%s\n", strings.TrimRight(strings.Join(row, "  "), " "))
	}
}

// printJSON prints one object a line.
func printJSON[T any](a *app, objects ...T) error {
	encoder := json.NewEncoder(a.stdout)
	for _, object := range objects {
		if err := encoder.Encode(object); err != nil {
			return err
		}
	}
	return nil
}
