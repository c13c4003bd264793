package parquet

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	format "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"golang.org/x/sync/errgroup"
)

const (
	// A block has about blockBytes of decoded values, and at most maxBlockRows.
	blockBytes   = 512 << 10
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

var spanBuffers = sync.Pool{New: func() any { return new([]byte) }}

// group is a row group that is being read.
type group struct {
	scan           *Scan
	firstRow, rows int64
	blockRows      int64
	chunks         []chunk
	spills         []spillFile
	// fetched has the chunks, if they came in one read. Pages are copied out of it.
	fetched *[]byte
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

// open waits for room in the budget, and starts to read the chunks.
func (g *group) open(ctx context.Context, index int) (err error) {
	f, leaves := g.scan.file, g.scan.leaves
	defer f.explain(&err)
	g.chunks, g.reached, g.changed.L = make([]chunk, len(leaves)), make([]int64, len(leaves)), &g.mu
	decoded := 1.0
	for i, leaf := range leaves {
		c := &g.chunks[i]
		if err := f.locate(c, index, leaf); err != nil {
			return err
		}
		decoded += float64(c.pages.size) + float64(c.pages.valuesLeft)*valueBytes
	}
	g.blockRows = int64(min(maxBlockRows, 1+float64(g.rows)*blockBytes/decoded))

	start, span := g.span()
	kept, spilled, resident := g.divide()
	held := min(resident+span, g.scan.budget.size)
	if err := g.scan.budget.bytes.Acquire(ctx, held); err != nil {
		return sourceError{err}
	}
	g.held = held
	var data []byte
	if span > 0 {
		g.fetched = spanBuffers.Get().(*[]byte)
		if data, err = f.read(ctx, start, span, g.fetched); err != nil {
			return err
		}
	}
	open := func(ctx context.Context, c *chunk) error {
		if span > 0 {
			c.start(streamOf(data[c.offset-start:][:c.length]))
			return nil
		}
		stream, err := f.open(ctx, c.offset, c.length)
		if err == nil {
			c.start(stream)
		}
		return err
	}
	if err := g.spill(ctx, spilled, open); err != nil {
		return err
	}
	var opening errgroup.Group
	for _, c := range kept {
		opening.Go(func() error { return open(ctx, c) })
	}
	return opening.Wait()
}

// span returns the range that holds all chunks, or no length if each is better read by itself.
func (g *group) span() (start, length int64) {
	size := g.scan.file.source.Size
	var end, wanted int64
	start = size
	for i := range g.chunks {
		c := &g.chunks[i]
		start, end, wanted = min(start, c.offset), max(end, c.offset+c.length), wanted+c.length
	}
	if length = end - start; size > smallFile && (length > maxSpan || length-wanted > maxWaste) {
		return 0, 0
	}
	return start, length
}

// divide says which chunks are decoded as their blocks come, and what memory that leaves in use.
// If not all fit the budget, the largest are spilled until half of it is free for the next group.
func (g *group) divide() (kept, spilled []*chunk, resident int64) {
	limit := int64(usualPages)
	if strings.HasPrefix(g.scan.file.meta.GetCreatedBy(), "DuckDB") {
		limit = maxPage // it does not cut a chunk into small pages
	}
	need := func(c *chunk) int64 { return min(c.pages.size, limit) }
	for i := range g.chunks {
		kept, resident = append(kept, &g.chunks[i]), resident+need(&g.chunks[i])
	}
	if resident <= g.scan.budget.size {
		return kept, nil, resident
	}
	slices.SortFunc(kept, func(a, b *chunk) int { return cmp.Compare(need(b), need(a)) })
	for ; len(kept) > 1 && resident > g.scan.budget.size/2; kept = kept[1:] {
		spilled, resident = append(spilled, kept[0]), resident-need(kept[0])+spillBuffer
	}
	return kept, spilled, resident
}

func (g *group) close() {
	for i := range g.chunks {
		if stream := g.chunks[i].pages.stream; stream != nil {
			stream.close()
		}
	}
	for _, file := range g.spills {
		file.discard()
	}
	if g.fetched != nil {
		spanBuffers.Put(g.fetched)
	}
	g.scan.budget.bytes.Release(g.held)
	g.chunks, g.spills, g.fetched, g.held = nil, nil, nil, 0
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
