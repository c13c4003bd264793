package parquet

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/semaphore"
)

// Budget is what the open row groups of all files may hold together. One group may need more.
type Budget struct {
	size  int64
	bytes *semaphore.Weighted
}

// NewBudget returns the budget for all the files of one load, as near to size as is of use.
func NewBudget(size int64) Budget {
	size = min(max(size, 16<<20), 64<<20)
	return Budget{size, semaphore.NewWeighted(size)}
}

// Scan deals out some columns of a file in blocks of rows.
//
// A column chunk can only be decoded in order, so blocks take turns at each: while one worker
// decodes a column, the next decodes the one before it. All cores thus share one row group, of
// which only the current pages are in memory.
type Scan struct {
	file   *File
	budget Budget
	// leaves are the wanted ones, as indexes into File.leaves.
	leaves []int
	// group is the latest to be dealt out.
	group *group
}

// Block is some rows of a file, not yet decoded.
type Block struct {
	// Rows is how many it has.
	Rows  int
	group *group
	// first counts from the start of the group.
	first int64
}

// Scan prepares to read the columns at these places among Names. It ignores negative places.
func (f *File) Scan(places []int, budget Budget) (_ *Scan, err error) {
	defer f.explain(&err)
	s := &Scan{file: f, budget: budget}
	for place, column := range f.columns {
		if !slices.Contains(places, place) {
			continue
		}
		if column.has(variant) {
			return nil, unsupported(fmt.Sprintf("column %q is a VARIANT; write it as JSON", column.name))
		}
		for i := column.first; i < column.end; i++ {
			if f.leaves[i].scale > maxDecimalDigits {
				return nil, errFooter
			}
			s.leaves = append(s.leaves, i)
		}
	}
	if len(s.leaves) == 0 && len(f.leaves) > 0 {
		s.leaves = []int{0} // to show that the rows are there
	}
	for _, group := range f.meta.GetRowGroups() {
		if len(group.Columns) != len(f.leaves) || len(f.leaves) == 0 && group.NumRows > 0 {
			return nil, errFooter
		}
		for _, i := range s.leaves {
			switch chunk := group.Columns[i]; {
			case chunk.IsSetCryptoMetadata():
				return nil, errEncrypted
			case chunk.GetFilePath() != "":
				return nil, unsupported("it only points to other files; load those")
			case chunk.MetaData == nil, group.NumRows == 0 && chunk.MetaData.NumValues != 0:
				return nil, errFooter
			}
		}
	}
	return s, nil
}

// Deal calls each with every block, up to its first error. Each block must get to Decoder.Load,
// whatever has failed, and no later than the next: they wait for one another.
func (s *Scan) Deal(ctx context.Context, each func(Block) error) error {
	var firstRow int64
	for index, meta := range s.file.meta.GetRowGroups() {
		if meta.NumRows == 0 {
			continue
		}
		g := &group{scan: s, firstRow: firstRow, rows: meta.NumRows}
		s.group, firstRow = g, firstRow+g.rows
		if err := g.open(ctx, index); err != nil {
			return err
		}
		for row := int64(0); row < g.rows; row += g.blockRows {
			if err := each(Block{Rows: int(min(g.blockRows, g.rows-row)), group: g, first: row}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close frees what a failure left open. It comes after the last Load.
func (s *Scan) Close() {
	if s.group != nil {
		s.group.close()
	}
}
