package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const tableHead = `| case | shape | rows | contender | seconds | range | speed, fastest peer = 1 | time, loader = 1 | peak MB |
| --- | --- | ---: | --- | ---: | ---: | ---: | ---: | ---: |
`

func (e *entry) median() float64 {
	sorted := slices.Sorted(slices.Values(e.times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]).Seconds() / 2
}

// compare fails each entry whose rows or counts are not those of the first peer.
func compare(entries []*entry) {
	finished := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.err != nil })
	for _, e := range finished {
		reference := finished[max(0, slices.IndexFunc(finished, func(e *entry) bool { return e.role == peer }))]
		if e.outcome != reference.outcome {
			e.err = fmt.Errorf("left %+v, but %s left %+v", e.outcome, reference.name, reference.outcome)
		}
	}
}

// report returns a job's lines of the Markdown table, and what went wrong in it.
func report(j job, entries []*entry) (lines string, err error) {
	compare(entries)
	var fastestPeer, loader float64
	for _, e := range entries {
		switch {
		case e.err != nil:
		case e.role == peer && (fastestPeer == 0 || e.median() < fastestPeer):
			fastestPeer = e.median()
		case e.role == product && loader == 0:
			loader = e.median()
		}
	}
	for _, e := range entries {
		cells := []string{"failed", "", "", "", ""}
		if e.err != nil {
			err = errors.Join(err, fmt.Errorf("%s, %s, %s: %w", j.name, j.shape.name, e.name, e.err))
		} else {
			cells = []string{
				fmt.Sprintf("%.3f", e.median()),
				fmt.Sprintf("%.2f–%.2f", slices.Min(e.times).Seconds(), slices.Max(e.times).Seconds()),
				quotient("%.2f", fastestPeer, e.median()),
				quotient("%.2f", e.median(), loader),
				quotient("%.0f", float64(e.peakKB), 1024),
			}
		}
		lines += fmt.Sprintf("| %s | %s | %d | %s | %s |\n", j.name, j.shape.name, j.data.rows*len(j.data.days()), e.name, strings.Join(cells, " | "))
	}
	return lines, err
}

// quotient is blank where a side was not measured.
func quotient(layout string, dividend, divisor float64) string {
	if dividend == 0 || divisor == 0 {
		return ""
	}
	return fmt.Sprintf(layout, dividend/divisor)
}
