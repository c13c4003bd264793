package loader

import (
	"context"
	"fmt"
	"slices"

	"warehouse-loader/formats"
	"warehouse-loader/internal/source"
)

// Glance reads only a file's header. It returns the key and the warnings
// that a load of the file would have, or the error with which it would stop.
func (f Forecast) Glance(ctx context.Context, file source.File) (key, warnings []string, err error) {
	p := f.planner
	l := &load{execution: &execution{Job: Job{Day: p.day}}, member: &member{Target: Target{Table: p.settings}}, site: p.site}
	l.Label = p.table.Label
	header, err := formats.Match(ctx, file, l.spec())
	if err != nil {
		return nil, nil, err
	}
	made, err := p.plan(header.Supplied, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w%s", file.Address, err, unknownColumns(header.Extra))
	}
	err = l.leaveOut(slices.Clone(header.Extra))
	return made.shape.KeyNames(), l.warnings, err
}
