package loader

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/db"
	"warehouse-loader/internal/fault"
	"warehouse-loader/partition"
)

// preview returns where the rows that the load would leave are looked at.
func (l *load) preview() *partition.Preview {
	p := &partition.Preview{Table: l.table}
	if l.place != nil {
		p.Old = l.place.Old
	}
	replaced := l.shape.KeyIn(p.SQL())
	if !l.byKeyAlone() {
		replaced = "coalesce(" + l.calendar.Condition("t.", l.Day, l.Day) + ", false)"
	}
	p.Others = partition.Scope{From: l.table.SQL(), Where: "not " + replaced}
	// A unique key holds the partition column, so rows of other days are in nobody's way.
	p.Unrivalled = l.place != nil && !l.byKeyAlone()
	return p
}

// byKeyAlone reports whether the load replaces only the rows whose keys it has, not a whole day.
func (l *load) byKeyAlone() bool {
	return l.mode == config.Upsert || l.restored != nil && !l.restored.Whole
}

// vet fills the previews that are called for and, when tracing, rejects the rows that
// break a constraint. A rejected row can uncover its duplicate, so it goes on until none is found.
func (x *execution) vet(ctx context.Context, tx pgx.Tx, loads []*load) error {
	for found := true; found; {
		found = false
		var previews []*partition.Preview
		for _, l := range loads {
			if !l.previewed() {
				continue
			}
			l.clock.enter("check", 0)
			previews = append(previews, l.preview())
			if err := l.preview().Fill(ctx, tx, l.outcome(l.diff().Walk)); err != nil {
				return l.blame(err)
			}
		}
		if !x.trace && !x.DryRun {
			return nil
		}
		for _, l := range loads {
			if !l.previewed() {
				continue
			}
			before := len(l.input.Excluded)
			err := l.preview().Trace(ctx, tx, previews, l.exclude)
			if errors.Is(err, errEnoughRejects) {
				err = l.rejects.refusal(true)
			}
			if err == nil && len(l.input.Excluded) > before {
				found, err = len(l.refusals) == 0, l.guardInput()
			}
			if err != nil {
				return l.blame(err)
			}
		}
	}
	return nil
}

func (l *load) exclude(v partition.Violation) error {
	if l.input.Excluded[v.Position] {
		return nil
	}
	if l.input.Excluded[v.Position] = true; l.intake.replayed(v.Position.File()) {
		// It was set aside when its own day was loaded.
		return nil
	}
	return l.rejects.add(v.Position, fault.Reject{Column: v.Column, Value: v.Value, Cause: v.Cause})
}

// checks are not for a rollback, which must be able to bring back what was there.
func (l *load) checks() []config.Check {
	if l.Trigger == Rollback {
		return nil
	}
	return l.Checks
}

// CheckQuery returns the query for a check's examples, given {new} and {old} as subqueries.
func CheckQuery(check config.Check, after, before string) string {
	query := strings.NewReplacer("{new}", "loader_new", "{old}", "loader_old").Replace(check.Query)
	return fmt.Sprintf("with loader_new as not materialized %s, loader_old as not materialized %s select to_json(found.*)::text from (\n%s\n) found limit 5",
		after, before, strings.TrimRight(query, "; \t\r\n"))
}

// runChecks refuses the load if a check finds a row in the day as it would become.
func (l *load) runChecks(ctx context.Context, tx pgx.Tx, written partition.Scope) error {
	if len(l.checks()) == 0 || l.run.Changes() == 0 {
		return nil
	}
	l.clock.enter("check", 0)
	return written.ForChecks(ctx, tx, l.table, l.shape.Zone, func(written partition.Scope) error { return l.queryChecks(ctx, tx, written) })
}

func (l *load) queryChecks(ctx context.Context, tx pgx.Tx, written partition.Scope) error {
	after, before := []partition.Scope{written}, []partition.Scope{l.dayScope()}
	if l.byKeyAlone() {
		replaced := l.shape.KeyIn(written.From)
		rest := l.dayScope().And("not " + replaced)
		after, before = append(after, rest), []partition.Scope{{From: l.table.SQL(), Where: replaced}, rest}
	}
	refusal := &fault.Refusal{}
	var failed []string
	for _, check := range l.checks() {
		query := CheckQuery(check, partition.Rows(l.table, after...), partition.Rows(l.table, before...))
		rows, _ := tx.Query(ctx, query, db.Unprepared)
		examples, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if db.Is(err, "42") {
			return fault.Usagef("check %q cannot run: %v", check.Name, err)
		}
		if rowsRefused(err) {
			return fmt.Errorf("check %q cannot run: %w", check.Name, withoutValues(err))
		}
		if err != nil {
			return err
		}
		for _, example := range examples {
			refusal.Rejects = append(refusal.Rejects, fault.Reject{Value: example, Cause: fmt.Sprintf("found by check %q", check.Name)})
		}
		if len(examples) > 0 {
			failed = append(failed, fmt.Sprintf("%q", check.Name))
		}
	}
	if len(failed) == 0 {
		return nil
	}
	refusal.Cause = "the day as it would become fails check " + strings.Join(failed, " and check ")
	return l.guard(refusal)
}
