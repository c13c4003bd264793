package loader

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/table"
	"warehouse-loader/partition"
)

// Report is what a dry run shows beyond the counts.
type Report struct {
	DryRun bool `json:"dry_run"`
	// Why is the reason for the mode.
	Why string   `json:"mode_reason"`
	Key []string `json:"key"`
	// Columns has, for each column that changes, in how many rows.
	Columns  map[string]int64 `json:"changed_columns"`
	Examples []Example        `json:"examples"`
	// Guards would refuse the load.
	Guards []string `json:"guards"`

	shape   partition.Shape
	samples []rowset.Change
	sampled [rowset.Same]int
}

// Example is one row that would change. A value is nil for NULL.
type Example struct {
	// Change is "insert", "update" or "delete".
	Change string `json:"change"`
	// Key is the row's key, or all of it if there is none.
	Key map[string]*string `json:"key"`
	// Old and New have the columns that an update changes.
	Old map[string]*string `json:"old,omitempty"`
	New map[string]*string `json:"new,omitempty"`
}

var changeNames = map[rowset.Kind]string{rowset.Insert: "insert", rowset.Update: "update", rowset.Delete: "delete"}

func newReport(shape partition.Shape) *Report {
	return &Report{
		DryRun: true, Key: shape.KeyNames(), Columns: map[string]int64{}, Examples: []Example{}, Guards: []string{},
		shape: shape,
	}
}

func (r *Report) note(c *rowset.Change) {
	const examplesOfAKind = 3
	if c.Kind == rowset.Same || c.Kind == rowset.Spare {
		return
	}
	if c.Kind == rowset.Update {
		row, old := c.Row, c.Old
		for _, column := range r.shape.Supplied {
			var now, was []byte
			now, row = pgcopy.Cut(row)
			if was, old = pgcopy.Cut(old); !bytes.Equal(now, was) {
				r.Columns[column.Name]++
			}
		}
	}
	if r.sampled[c.Kind]++; r.sampled[c.Kind] <= examplesOfAKind {
		r.samples = append(r.samples, rowset.Change{Kind: c.Kind, Row: slices.Clone(c.Row), Old: slices.Clone(c.Old)})
	}
}

// spell has the server write the samples' values as text.
func (r *Report) spell(ctx context.Context, conn *pgx.Conn) (err error) {
	text := func(column table.Column, field []byte) *string {
		if err != nil || string(field) == pgcopy.Null {
			return nil
		}
		if !column.Type.Binary {
			return new(string(field[4:]))
		}
		result := conn.PgConn().ExecParams(ctx, "select $1", [][]byte{field[4:]}, []uint32{column.Type.OID}, []int16{pgx.BinaryFormatCode}, nil).Read()
		if err = result.Err; err != nil {
			return nil
		}
		return new(string(result.Rows[0][0]))
	}
	for _, sample := range r.samples {
		example := Example{Change: changeNames[sample.Kind], Key: map[string]*string{}, Old: map[string]*string{}, New: map[string]*string{}}
		row, old := pgcopy.Split(nil, sample.Row), pgcopy.Split(nil, sample.Old)
		if sample.Kind == rowset.Delete {
			row = old
		}
		for i, column := range r.shape.Supplied {
			if len(r.Key) == 0 || slices.Contains(r.Key, column.Name) {
				example.Key[column.Name] = text(column, row[i])
			}
			if sample.Kind == rowset.Update && !bytes.Equal(row[i], old[i]) {
				example.Old[column.Name], example.New[column.Name] = text(column, old[i]), text(column, row[i])
			}
		}
		r.Examples = append(r.Examples, example)
	}
	return err
}

// finishDryRun completes the reports. Its error is the guards that would refuse.
func (x *execution) finishDryRun(ctx context.Context, tx pgx.Tx) error {
	var refusals []error
	for _, l := range x.loads {
		if err := errors.Join(l.guardCascade(ctx, tx), l.report.spell(ctx, tx.Conn())); err != nil {
			return l.blame(err)
		}
		switch {
		case l.obstacle != "":
			l.report.Why = l.obstacle
		case l.mode == config.Swap:
			l.report.Why = "nothing stands in the way of a swap"
		default:
			l.report.Why = "it was asked for"
		}
		for _, refusal := range l.refusals {
			l.report.Guards, refusals = append(l.report.Guards, refusal.Error()), append(refusals, l.blame(refusal))
		}
		l.run.End(l.status(), l.warnings, nil)
	}
	return errors.Join(refusals...)
}
