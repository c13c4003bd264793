package pgcopy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/table"
)

const causeNull = "has no value, but the column is NOT NULL; fill it in, or allow NULL"

// BadRow is a row with values that cannot be loaded.
type BadRow struct {
	// Rejects has one entry for each bad value, or one for the whole row.
	Rejects []fault.Reject
	// Row has every field, NULL where the value is bad, so that its key can be found.
	Row []byte
}

// Builder puts a batch together, for one goroutine. Each row takes one field for each column, in
// order, and then EndRow. A field comes from a method below, or is appended to Data by an Encoder.
type Builder struct {
	Batch
	// Encoders has one encoder for each column.
	Encoders []*Encoder

	columns   []table.Column
	converter *Converter
	gaps      []gap
	gapSize   int
	good      Batch
}

// gap is a NULL in Data that stands for a bad value, or for one that the server will convert.
type gap struct {
	at, column int
	// text goes to the server; value is what the file has.
	text, value string
	// orNull makes it NULL if the server refuses it.
	orNull bool
	Converted
}

// NewBuilder returns a builder of rows with these columns, for a table whose times are in zone.
func NewBuilder(columns []table.Column, zone *time.Location, converter *Converter) *Builder {
	b := &Builder{columns: columns, converter: converter}
	for _, column := range columns {
		b.Encoders = append(b.Encoders, NewEncoder(column.Type, zone))
	}
	return b
}

// Text appends the value that text spells: at once, by Defer, or as Bad.
func (b *Builder) Text(column int, text []byte) {
	var err error
	if b.Data, err = b.Encoders[column].Text(b.Data, text); err != nil {
		b.Failed(column, text, text, err)
	}
}

// Failed appends a value for whose text an Encoder returned err. The file spells it as value.
func (b *Builder) Failed(column int, text, value []byte, err error) {
	if errors.Is(err, ErrAskServer) {
		b.Defer(column, text, value)
		return
	}
	b.Bad(column, value, err.Error())
}

// Null appends NULL, which is a bad value in a NOT NULL column.
func (b *Builder) Null(column int) {
	if b.columns[column].NotNull {
		b.Bad(column, nil, causeNull)
		return
	}
	b.Data = append(b.Data, Null...)
}

// Field appends a field that is already encoded, which may be Null or Absent.
func (b *Builder) Field(column int, field []byte) {
	if string(field) == Null {
		b.Null(column)
		return
	}
	b.Data = append(b.Data, field...)
}

// Defer leaves text to the server. The file spells it as value.
func (b *Builder) Defer(column int, text, value []byte) {
	pending := gap{column: column, text: string(text)}
	if pending.value = pending.text; string(value) != pending.text {
		pending.value = string(value)
	}
	b.leave(pending)
}

// DeferOrNull leaves text to the server, and takes it as NULL if the server refuses it.
func (b *Builder) DeferOrNull(column int, text []byte) {
	b.Defer(column, text, text)
	b.gaps[len(b.gaps)-1].orNull = true
}

// Bad appends a value that cannot be loaded. The cause must not quote it.
func (b *Builder) Bad(column int, value []byte, cause string) {
	b.leave(gap{column: column, value: string(value), Converted: Converted{Cause: cause}})
}

func (b *Builder) leave(g gap) {
	g.at = len(b.Data)
	b.gapSize += len(g.value)
	b.gaps = append(b.gaps, g)
	b.Data = append(b.Data, Null...)
}

// Size returns about how much memory the rows take, with the texts of bad and deferred values.
func (b *Builder) Size() int { return len(b.Data) + b.gapSize }

// Reset empties the builder and keeps its memory.
func (b *Builder) Reset() {
	b.Batch.Reset()
	clear(b.gaps)
	b.gaps, b.gapSize = b.gaps[:0], 0
}

// Finish has the deferred values converted, and parts the good rows from the bad.
// The batch is valid until Reset, which must come before the next row.
func (b *Builder) Finish(ctx context.Context) (*Batch, []BadRow, error) {
	if len(b.gaps) == 0 {
		return &b.Batch, nil, nil
	}
	if err := b.convert(ctx); err != nil {
		return nil, nil, err
	}
	var bad []BadRow
	good, gaps, copied := &b.good, b.gaps, 0
	good.Reset()
	for row, end := range b.Ends {
		var rejects []fault.Reject
		start := len(good.Data)
		for ; len(gaps) > 0 && gaps[0].at < end; gaps = gaps[1:] {
			g := &gaps[0]
			column := &b.columns[g.column]
			switch {
			case g.Cause == "":
				good.Data = append(append(good.Data, b.Data[copied:g.at]...), g.Field...)
				copied = g.at + len(Null)
				continue
			case g.orNull && !column.NotNull:
				continue
			case g.orNull:
				g.Cause = causeNull
			}
			rejects = append(rejects, fault.Reject{Line: b.Lines[row], Column: column.Name, Value: printable(g.value), Cause: g.Cause})
		}
		good.Data, copied = append(good.Data, b.Data[copied:end]...), end
		if rejects == nil {
			good.EndRow(b.Lines[row])
			continue
		}
		bad = append(bad, BadRow{Rejects: rejects, Row: slices.Clone(good.Data[start:])})
		good.Data = good.Data[:start]
	}
	return good, bad, nil
}

// printable makes a bad value fit for a text column.
func printable(value string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(value, "\uFFFD"), "\x00", "\u2400")
}

// convert asks the server once for each column, and about each distinct text once.
func (b *Builder) convert(ctx context.Context) error {
	deferred := make([][]*gap, len(b.columns))
	for i := range b.gaps {
		if g := &b.gaps[i]; g.Cause == "" {
			deferred[g.column] = append(deferred[g.column], g)
		}
	}
	for column, gaps := range deferred {
		if len(gaps) == 0 {
			continue
		}
		var texts []string
		places := make(map[string]int, len(gaps))
		for _, g := range gaps {
			if _, seen := places[g.text]; !seen {
				places[g.text], texts = len(texts), append(texts, g.text)
			}
		}
		results, err := b.converter.Convert(ctx, b.columns[column].Type, texts)
		if err != nil {
			return err
		}
		for _, g := range gaps {
			g.Converted = results[places[g.text]]
		}
	}
	return nil
}
