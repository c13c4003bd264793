package loader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"warehouse-loader/formats"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/table"
)

// oneDay reports whether all the load's rows must be of its day.
func (l *load) oneDay() bool { return l.mode != config.Upsert }

// withinDay reports, after the read, whether the input can replace no row of another day.
func (l *load) withinDay() bool {
	if l.oneDay() {
		return true
	}
	days, complete := l.keyDays()
	return complete && slices.Equal(days, []day.Day{l.Day}) && l.calendar == l.partitions.Calendar
}

// read fills the input, and refuses what can be refused without the stored rows.
func (l *load) read(ctx context.Context) error {
	l.clock.enter("read", l.run.Bytes)
	l.intake = newIntake(ctx, l)
	var err error
	if l.restored != nil {
		err = l.readVersion(ctx)
	} else {
		err = l.readFiles(ctx)
	}
	l.run.Rejected = l.rejects.rows
	if errors.Is(err, errEnoughRejects) {
		return l.rejects.refusal(true)
	}
	if err != nil {
		return err
	}
	if err := l.guardInput(); err != nil {
		return err
	}
	return l.input.Finish()
}

// intake takes the decoded rows, sets aside those that do not belong, and notes what later steps need.
type intake struct {
	ctx     context.Context //nolint:containedctx // formats.Sink's methods take none, and it lives for one read.
	load    *load
	workers []intakeWorker

	// Positions of the fields that are looked at, or -1.
	dayField, partitionField int
	idFields, keyFields      []int
	// fields is how many leading fields those are among.
	fields      int
	first, last int64
}

type intakeWorker struct {
	split [][]byte
	good  pgcopy.Batch
	// days are those of the partition column; from and to bound the latest.
	days     map[day.Day]bool
	from, to int64
	// offCalendar says that the partition column had a value that is no day.
	offCalendar bool
	greatest    []int64
	_           [64]byte
}

func newIntake(ctx context.Context, l *load) *intake {
	in := &intake{ctx: ctx, load: l, workers: make([]intakeWorker, l.readers(len(l.loads))), dayField: -1, partitionField: -1}
	if l.oneDay() {
		in.dayField = table.Position(l.shape.Supplied, l.calendar.Column.Name)
		in.first, in.last = l.calendar.Start(l.Day), l.calendar.Last(l.Day)
	} else {
		in.keyFields = l.layout.Key
	}
	if l.partitions != nil && l.place == nil {
		in.partitionField = table.Position(l.shape.Supplied, l.partitions.Column.Name)
	}
	for i, field := range l.fields {
		if field.Column.Sequence != "" && slices.Contains([]string{"int2", "int4", "int8"}, field.Column.Type.Name) {
			in.idFields = append(in.idFields, i)
		}
	}
	in.fields = 1 + slices.Max(slices.Concat([]int{in.dayField, in.partitionField}, in.idFields, in.keyFields))
	_ = in.Restart()
	return in
}

// Restart implements formats.Sink.
func (in *intake) Restart() error {
	l := in.load
	if l.stream.flowing() {
		return errStreamSpoiled
	}
	if l.input != nil {
		l.input.Close()
		l.rejects.close()
	}
	l.input = rowset.NewInput(l.space, l.keys, len(in.workers), l.watchesStored())
	l.rejects = newRejects(l)
	if l.files != nil && len(l.files.later) > 0 {
		l.input.Replayed = rowset.At(len(l.files.own), 0)
	}
	for i := range in.workers {
		in.workers[i] = intakeWorker{
			split: make([][]byte, in.fields), days: map[day.Day]bool{}, from: 1,
			greatest: slices.Repeat([]int64{math.MinInt64}, len(in.idFields)),
		}
	}
	return nil
}

func (in *intake) replayed(file int) bool {
	return in.load.files != nil && file >= len(in.load.files.own)
}

// Rows implements formats.Sink.
func (in *intake) Rows(worker, file int, batch *pgcopy.Batch) error {
	l, w := in.load, &in.workers[worker]
	l.clock.advance(0, int64(len(batch.Lines)))
	good := batch
	for i, line := range batch.Lines {
		row := batch.Row(i)
		reject := in.inspect(w, row)
		if reject == nil {
			if good != batch {
				good.Data = append(good.Data, row...)
				good.EndRow(line)
			}
			continue
		}
		if good == batch {
			good = &w.good
			good.Ends, good.Lines = append(good.Ends[:0], batch.Ends[:i]...), append(good.Lines[:0], batch.Lines[:i]...)
			good.Data = append(good.Data[:0], batch.Data[:batch.Ends[i]-len(row)]...)
		}
		reject.Line = line
		if err := in.Bad(worker, file, formats.BadRow{Rejects: []fault.Reject{*reject}, Row: row}); err != nil {
			return err
		}
	}
	if doomed, err := l.rejects.doomed(); doomed {
		return err
	}
	if len(good.Lines) == 0 {
		return nil
	}
	if err := l.offer(in.ctx, good); err != nil {
		return err
	}
	return l.input.Add(in.ctx, worker, file, good)
}

// inspect returns what is wrong with a row, or notes what it holds.
func (in *intake) inspect(w *intakeWorker, row []byte) *fault.Reject {
	l := in.load
	for i := range w.split {
		w.split[i], row = pgcopy.Cut(row)
	}
	if in.dayField >= 0 {
		switch value, ok := pgcopy.ReadInt(w.split[in.dayField]); {
		case !ok:
			return &fault.Reject{Column: l.calendar.Column.Name, Cause: "is NULL, so the row is of no day"}
		case value < in.first || value > in.last:
			return &fault.Reject{Column: l.calendar.Column.Name, Value: l.calendar.Text(value), Cause: fmt.Sprintf(
				"is not of the day %s in %s: check the day and the table's timezone, or use mode upsert for rows of any day", l.Day, l.Zone)}
		}
	}
	for _, field := range in.keyFields {
		if string(w.split[field]) == pgcopy.Null {
			return &fault.Reject{Column: l.shape.Supplied[field].Name, Cause: "is NULL, and an upsert needs each row's whole key"}
		}
	}
	for i, field := range in.idFields {
		if id, ok := pgcopy.ReadInt(w.split[field]); ok {
			w.greatest[i] = max(w.greatest[i], id)
		}
	}
	if in.partitionField >= 0 {
		if value, ok := pgcopy.ReadInt(w.split[in.partitionField]); !ok || value < w.from || value > w.to {
			if d, isDay := l.partitions.DayOf(value); ok && isDay {
				w.days[d], w.from, w.to = true, l.partitions.Start(d), l.partitions.Last(d)
			} else {
				w.offCalendar = true
			}
		}
	}
	return nil
}

// Bad implements formats.Sink.
func (in *intake) Bad(worker, file int, bad formats.BadRow) error {
	l := in.load
	if in.replayed(file) {
		return nil
	}
	at := rowset.At(file, bad.Rejects[0].Line)
	if err := l.rejects.add(at, bad.Rejects...); err != nil || l.MaxRejects == (config.RejectLimit{}) {
		return err
	}
	row := bad.Row
	if in.dayField >= 0 && !l.calendar.Timed() {
		// Whatever day a row fails to name, it was meant for this one.
		start := pgcopy.Size(row, in.dayField)
		if field, rest := pgcopy.Cut(row[start:]); string(field) == pgcopy.Null {
			row = slices.Concat(row[:start], l.calendar.Field(l.Day), rest)
		}
	}
	return l.input.AddRejected(in.ctx, worker, at, row)
}

// days returns the days of the partition column, in order, and whether each row has one.
func (in *intake) days() (days []day.Day, complete bool) {
	if in.load.place != nil {
		return []day.Day{in.load.Day}, true
	}
	complete = in.partitionField >= 0
	for _, w := range in.workers {
		days, complete = slices.AppendSeq(days, maps.Keys(w.days)), complete && !w.offCalendar
	}
	slices.Sort(days)
	return slices.Compact(days), complete
}

// greatestIDs returns, by field, the greatest value of each column that has a sequence.
func (in *intake) greatestIDs() map[int]int64 {
	greatest := map[int]int64{}
	for i, field := range in.idFields {
		greatest[field] = math.MinInt64
		for _, w := range in.workers {
			greatest[field] = max(greatest[field], w.greatest[i])
		}
	}
	return greatest
}
