package formats

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"warehouse-loader/formats/spelling"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/table"
)

// A batch is full at batchSize bytes or batchRows rows.
const (
	batchSize = 1 << 20
	batchRows = 8192
)

// style is the family of spellings that a column takes.
type style uint8

const (
	asWritten style = iota
	integerStyle
	numberStyle
	moneyStyle
	dateStyle
	dayStyle
	clockStyle
	truthStyle
	// wordStyle has one spelling, but spaces around it mean nothing.
	wordStyle
)

func styleOf(t table.Type) style {
	switch kind := pgcopy.KindOf(t); {
	case kind == pgcopy.Integer:
		return integerStyle
	case kind == pgcopy.Numeric, kind == pgcopy.Float4, kind == pgcopy.Float8:
		return numberStyle
	case t.OID == pgcopy.MoneyOID:
		return moneyStyle
	case kind == pgcopy.Date, kind == pgcopy.Timestamp, kind == pgcopy.Timestamptz:
		return dateStyle
	case kind == pgcopy.Time, t.OID == pgtype.TimetzOID:
		return clockStyle
	case kind == pgcopy.Bool:
		return truthStyle
	case kind == pgcopy.UUID:
		return wordStyle
	}
	return asWritten
}

// rows makes a batch. For each row a format sets line, appends each field in
// turn, by text, supply or the Builder's methods, and calls EndRow.
type rows struct {
	*pgcopy.Builder
	line int64
	// skipped counts what was no row.
	skipped tally

	reading *reading
	file    *fileRead
	styles  []style
	// ids says of each field that a spreadsheet's rounding would merge different keys.
	ids []bool

	spelling  spelling.Reader
	noted     spelling.Facts
	witnesses []witness
	scratch   []byte
	// lastDay is the latest date in the day's column, which the next row nearly always repeats.
	lastDay encodedValue

	// misfits are the causes for the rows in spare.
	misfits []fault.Reject
	spare   *rows
	// misfitFacts are those of all rows in spare but the last.
	misfitFacts spelling.Facts
}

type encodedValue struct{ value, encoded []byte }

func newRows(reading *reading) *rows {
	r := &rows{reading: reading}
	var columns []table.Column
	for _, field := range reading.Fields {
		s := styleOf(field.Column.Type)
		if s == dateStyle && field.Column.Name == reading.Spec.DayColumn {
			s = dayStyle
		}
		columns, r.styles = append(columns, field.Column), append(r.styles, s)
		r.ids = append(r.ids, field.Key && (s == asWritten || s == numberStyle))
	}
	r.Builder = pgcopy.NewBuilder(columns, reading.Spec.Zone, reading.Converter)
	return r
}

func (r *rows) reset(f *fileRead, known spelling.Facts) {
	r.Reset()
	r.file, r.skipped, r.noted, r.witnesses, r.misfits = f, tally{}, known, r.witnesses[:0], r.misfits[:0]
	r.spelling.Facts, r.spelling.Fixed = known, f.evidence.fixed
	r.spelling.Day, r.spelling.CommaGroups, r.lastDay.value = f.spec.Day, f.commaGroups, r.lastDay.value[:0]
}

func (r *rows) full() bool {
	return len(r.Data) >= batchSize || len(r.Ends)+len(r.misfits) >= batchRows
}

// supply appends a field that is not among the file's columns.
func (r *rows) supply(field int) {
	switch folder := r.file.origins[field].folder; {
	case folder == nil:
		r.Field(field, r.reading.Fields[field].Fill)
	case folder.Null:
		r.Null(field)
	default:
		r.scratch = append(r.scratch[:0], folder.Value...)
		r.Text(field, r.scratch)
	}
}

// text appends the value that a file spells as value. Most values need no look at their spelling.
func (r *rows) text(field int, value []byte) {
	data, ok := r.Data, false
	switch r.styles[field] {
	case integerStyle, numberStyle:
		data, ok = r.Encoders[field].Plain(data, value, r.spelling.Facts&spelling.Mark == spelling.Point)
	case asWritten:
		if !r.ids[field] || !isRoundedID(value) {
			data, ok = r.Encoders[field].Verbatim(data, value)
		}
	case dayStyle:
		if len(value) > 0 && bytes.Equal(value, r.lastDay.value) {
			data, ok = append(data, r.lastDay.encoded...), true
		}
	}
	if ok {
		r.Data = data
	} else {
		r.spelled(field, value)
	}
}

func (r *rows) spelled(field int, value []byte) {
	text, s := value, r.styles[field]
	var err error
	if s != asWritten {
		if (len(value) == 0 || value[0]-'0' > 9) && isNullWord(value) {
			r.Null(field)
			return
		}
		text, err = r.respell(s, value)
		if r.spelling.Facts != r.noted || err != nil {
			r.witness(field, value, err)
		}
	}
	if r.ids[field] && err == nil && isRoundedID(text) {
		err = pgcopy.ErrRoundedID
	}
	if err == nil {
		start := len(r.Data)
		if r.Data, err = r.Encoders[field].Text(r.Data, text); err == nil {
			if s == dayStyle && r.Encoders[field].Kind() == pgcopy.Date {
				r.lastDay = encodedValue{append(r.lastDay.value[:0], value...), append(r.lastDay.encoded[:0], r.Data[start:]...)}
			}
			return
		}
	}
	switch {
	case errors.Is(err, spelling.ErrUnsettled):
		r.Data = append(r.Data, pgcopy.Null...) // the batch will be made again
	case !isNullWord(value):
		r.Failed(field, text, value, err)
	case errors.Is(err, pgcopy.ErrAskServer):
		r.DeferOrNull(field, value)
	default:
		r.Null(field)
	}
}

func (r *rows) respell(s style, value []byte) ([]byte, error) {
	switch s {
	case integerStyle, numberStyle:
		return r.spelling.Number(value, s == integerStyle)
	case moneyStyle:
		before, after, _ := bytes.Cut(value, []byte("$"))
		r.scratch = append(append(r.scratch[:0], before...), after...)
		return r.spelling.Number(r.scratch, false)
	case dateStyle:
		return r.spelling.Date(value)
	case dayStyle:
		return r.spelling.DayValue(value)
	case clockStyle:
		return r.spelling.Clock(value), nil
	case truthStyle:
		return spelling.Truth(value), nil
	default:
		return bytes.TrimSpace(value), nil
	}
}

// witness keeps a value that has shown something new, or is among the first to be ambiguous.
func (r *rows) witness(field int, value []byte, err error) {
	fact := (r.spelling.Facts &^ r.noted) & (spelling.Order | spelling.Mark | unsettled)
	r.noted = r.spelling.Facts
	if fact == 0 && len(r.witnesses) < maxExamples && errors.Is(err, spelling.ErrUnsettled) {
		fact = spelling.NeedsMark
		if r.styles[field] == dateStyle || r.styles[field] == dayStyle {
			fact = spelling.NeedsOrder
		}
	}
	if fact != 0 {
		reject := fault.Reject{Line: r.line, Column: r.reading.Fields[field].Column.Name, Value: shown(value)}
		r.file.place(&reject)
		r.witnesses = append(r.witnesses, witness{fact, reject})
	}
}

// isNullWord reports whether value is NULL in a column whose type refuses it.
func isNullWord(value []byte) bool {
	switch value = bytes.TrimSpace(value); len(value) {
	case 0:
		return true
	case 2:
		return string(value) == `\N` || bytes.EqualFold(value, []byte("NA"))
	case 3:
		return bytes.EqualFold(value, []byte("N/A"))
	case 4:
		return bytes.EqualFold(value, []byte("NULL"))
	}
	return false
}

func isRoundedID(text []byte) bool {
	n := len(text)
	if n < 5 || text[n-3]|0x20 != 'e' && text[n-4]|0x20 != 'e' && text[n-5]|0x20 != 'e' {
		return false
	}
	if text[1] == ',' {
		text = bytes.Replace(text, []byte(","), []byte("."), 1)
	}
	return pgcopy.RoundedID(text)
}

// misfit returns where to put the current row, which is bad as a whole. Its values
// may be in the wrong columns, so they serve to find its key but show nothing.
func (r *rows) misfit(reject fault.Reject) *rows {
	if r.spare == nil {
		r.spare = newRows(r.reading)
	}
	if len(r.misfits) == 0 {
		r.spare.reset(r.file, 0)
		r.misfitFacts = 0
	}
	r.misfitFacts |= r.spare.spelling.Facts
	reject.Line = r.line
	r.misfits = append(r.misfits, reject)
	known := r.spelling.Facts.Settled()
	r.spare.lastDay.value = nil
	r.spare.line, r.spare.spelling.Facts, r.spare.noted, r.spare.witnesses = r.line, known, known, r.spare.witnesses[:0]
	return r.spare
}

// misfitsOutdated reports whether the key of some misfit may read better now.
func (r *rows) misfitsOutdated(known spelling.Facts) bool {
	return len(r.misfits) > 0 && (r.misfitFacts | r.spare.spelling.Facts).Outdated(known)
}

func (r *rows) finishMisfits(ctx context.Context) ([]pgcopy.BadRow, error) {
	batch, bad, err := r.spare.Finish(ctx)
	if err != nil {
		return nil, err
	}
	for i, line := range batch.Lines {
		bad = append(bad, pgcopy.BadRow{Row: batch.Row(i), Rejects: []fault.Reject{{Line: line}}})
	}
	slices.SortFunc(bad, byLine)
	for i := range bad {
		bad[i].Rejects = []fault.Reject{r.misfits[i]}
	}
	return bad, nil
}
