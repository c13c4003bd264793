package parquet

import (
	"context"
	"slices"
	"sync"

	format "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"golang.org/x/sync/errgroup"
)

const (
	// A block has about blockBytes of decoded values, and at most maxBlockRows.
	blockBytes   = 1 << 20
	maxBlockRows = 8192
	// valueBytes is what a decoded value takes beside its content.
	valueBytes = 16
	// usualPages is what a dictionary and a page take at the sizes that most writers use.
	usualPages = 2 << 20
	// The chunks of a row group are fetched in one read if they lie within maxSpan,
	// and no more than maxWaste between them is unwanted.
	maxSpan, maxWaste = 8 << 20, 512 << 10
	// headerSlack makes up for parquet-mr before 1.2.9, which left a header out of a chunk's size.
	headerSlack = 100
)

// group is a row group that is being read.
type group struct {
	scan           *Scan
	firstRow, rows int64
	blockRows      int64
	chunks         []chunk
	// held is its share of the budget.
	held int64

	mu      sync.Mutex
	changed sync.Cond
	// reached[i] is the row up to which chunk i is decoded.
	reached []int64
	// ended counts the rows of the blocks that are decoded or have failed.
	ended int64
	err   error
}

// open waits for room in the budget, and starts to read the chunks: in one read if they are small
// and close, else side by side.
func (g *group) open(ctx context.Context, index int) (err error) {
	f, leaves := g.scan.file, g.scan.leaves
	defer f.explain(&err)
	g.chunks, g.reached, g.changed.L = make([]chunk, len(leaves)), make([]int64, len(leaves)), &g.mu
	start, end := f.source.Size, int64(0)
	var stored, resident int64
	decoded := 1.0
	for i, leaf := range leaves {
		c := &g.chunks[i]
		if err := f.locate(c, index, leaf); err != nil {
			return err
		}
		start, end, stored = min(start, c.offset), max(end, c.offset+c.length), stored+c.length
		resident += min(c.pages.size, usualPages)
		decoded += float64(c.pages.size) + float64(c.pages.valuesLeft)*valueBytes
	}
	g.blockRows = int64(min(maxBlockRows, 1+float64(g.rows)*blockBytes/decoded))
	span := end - start
	together := span <= maxSpan && span-stored <= maxWaste || f.source.Size <= smallFile
	if together {
		resident += span
	}
	if err := g.scan.budget.bytes.Acquire(ctx, min(resident, budgetBytes)); err != nil {
		return sourceError{err}
	}
	g.held = min(resident, budgetBytes)
	if !together {
		return g.openEach(ctx)
	}
	data, err := f.read(ctx, start, span)
	for i := 0; i < len(g.chunks) && err == nil; i++ {
		c := &g.chunks[i]
		c.start(streamOf(data[c.offset-start:][:c.length]))
	}
	return err
}

func (g *group) openEach(ctx context.Context) error {
	var opening errgroup.Group
	for i := range g.chunks {
		opening.Go(func() error {
			c := &g.chunks[i]
			stream, err := g.scan.file.open(ctx, c.offset, c.length)
			if err == nil {
				c.start(stream)
			}
			return err
		})
	}
	return opening.Wait()
}

func (g *group) close() {
	for i := range g.chunks {
		if stream := g.chunks[i].pages.stream; stream != nil {
			stream.close()
		}
	}
	g.scan.budget.bytes.Release(g.held)
	g.chunks, g.held = nil, 0
}

// decode fills vectors, which has a place for each of the file's leaves.
func (b Block) decode(vectors []vector, buffers *scratch) (err error) {
	g := b.group
	defer func() { g.end(b, err) }()
	defer g.scan.file.explain(&err)
	end := b.first + int64(b.Rows)
	for i, leaf := range g.scan.leaves {
		if err := g.await(i, b.first); err != nil {
			return sourceError{err} // it has been explained
		}
		if err := g.chunks[i].read(&vectors[leaf], b.Rows, end == g.rows, buffers); err != nil {
			return err
		}
		g.advance(i, end)
	}
	return nil
}

// await waits for a block's turn at a chunk. It fails if that may never come.
func (g *group) await(chunk int, row int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.reached[chunk] != row {
		if g.err != nil {
			return g.err
		}
		g.changed.Wait()
	}
	return nil
}

func (g *group) advance(chunk int, row int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reached[chunk] = row
	g.changed.Broadcast()
}

func (g *group) end(b Block, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err == nil && err != nil {
		g.err = err
		g.changed.Broadcast()
	}
	if g.ended += int64(b.Rows); g.ended == g.rows {
		g.close()
	}
}

// locate sets a chunk up from the footer.
func (f *File) locate(c *chunk, group, leaf int) error {
	meta, err := f.meta.RowGroup(group).ColumnChunk(leaf)
	if err != nil {
		return errFooter
	}
	c.leaf, c.offset, c.length = &f.leaves[leaf], meta.DataPageOffset(), meta.TotalCompressedSize()
	if dictionary := meta.DictionaryPageOffset(); dictionary > 0 && dictionary < c.offset {
		c.offset = dictionary
	}
	column := c.leaf.column
	if c.offset < 0 || c.length <= 0 || c.length > f.source.Size-c.offset || meta.Type() != column.PhysicalType() {
		return errFooter
	}
	if f.meta.WriterVersion().LessThan(metadata.Parquet816FixedVersion) {
		c.length = min(c.length+headerSlack, f.source.Size-c.offset)
	}
	// The library decodes this encoding only for arrays of any length, whose pages are the same.
	if column.PhysicalType() == format.Types.FixedLenByteArray && c.leaf.form != formFloat &&
		slices.Contains(meta.Encodings(), format.Encodings.DeltaByteArray) && !meta.HasDictionaryPage() {
		column = schema.NewColumn(schema.NewByteArrayNode(column.Name(), format.Repetitions.Required, -1),
			column.MaxDefinitionLevel(), column.MaxRepetitionLevel())
	}
	c.pages = pages{column: column, codec: meta.Compression(), valuesLeft: meta.NumValues(), size: meta.TotalUncompressedSize()}
	if c.pages.valuesLeft <= 0 || c.pages.size < 0 {
		return errFooter
	}
	return nil
}
