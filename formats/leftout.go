package formats

import (
	"context"
	"slices"

	"warehouse-loader/formats/csv"
	"warehouse-loader/formats/spelling"
)

// consultLeftOut settles what the table's columns have left open, by the file's other
// columns. Those have no type, so only one that is all numbers or all dates counts.
func (in *csvInput) consultLeftOut(ctx context.Context, f *fileRead) error {
	wanted := f.evidence.facts.Wanted()
	if in.dialect.Separator == ',' && !f.evidence.facts.Has(spelling.NeedsMark) {
		wanted &^= spelling.Mark // here 1,2 is likelier a list, and must not turn 1.234 into thousands
	}
	profiles := map[int]*profile{}
	for i := range in.named {
		if wanted != 0 && !slices.Contains(f.origins, origin{index: i}) {
			profiles[i] = newProfile(0)
		}
	}
	if len(profiles) == 0 {
		return nil
	}
	err := in.rescan(ctx, func(s *csv.Scanner) {
		for i, p := range profiles {
			p.consider(s.Fields[i].Value, in.spec.CSV.Nulls)
		}
	})
	var shown spelling.Facts
	for _, p := range profiles {
		shown |= p.shown() & wanted
	}
	for _, pair := range []spelling.Facts{spelling.Order, spelling.Mark} {
		if shown&pair != pair {
			f.evidence.facts |= shown & pair
		}
	}
	return err
}
