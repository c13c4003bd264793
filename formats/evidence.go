package formats

import (
	"cmp"
	"slices"
	"sync"

	"warehouse-loader/formats/spelling"
	"warehouse-loader/internal/config"
	"warehouse-loader/internal/fault"
)

const (
	unsettled = spelling.NeedsOrder | spelling.NeedsMark
	// maxExamples is how many values a refusal lists for one fact.
	maxExamples = 5
)

// witness is a value that brought a fact about.
type witness struct {
	fact spelling.Facts
	fault.Reject
}

// evidence gathers what a file's values show about the order of day and month, and the decimal mark.
type evidence struct {
	fixed spelling.Facts

	mu         sync.Mutex
	facts      spelling.Facts
	witnesses  []witness
	shortYears bool
}

var optionFacts = map[string]spelling.Facts{
	"dmy": spelling.DayFirst, "mdy": spelling.MonthFirst, ".": spelling.Point, ",": spelling.Comma,
}

func fixedFacts(options config.CSV) spelling.Facts {
	return optionFacts[options.DateOrder] | optionFacts[options.Decimal]
}

func (e *evidence) reset(options config.CSV) {
	e.fixed = fixedFacts(options)
	e.facts, e.witnesses = e.fixed, nil
}

func (e *evidence) known() spelling.Facts {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.facts.Settled()
}

// add takes in what a batch has shown, and reports whether the batch must be made again.
func (e *evidence) add(facts spelling.Facts, witnesses []witness) (again bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.facts |= facts.Settled()
	if again = facts.Outdated(e.facts); !again {
		e.facts |= facts
	}
	for _, w := range witnesses {
		if !again || !w.fact.Has(unsettled) {
			e.note(w)
		}
	}
	switch {
	case e.facts&spelling.Order == spelling.Order:
		return false, e.refuse(spelling.Order, "the file's dates disagree on whether day or month comes first; "+
			"correct them, or set csv.date_order to dmy or mdy")
	case e.facts&spelling.Mark == spelling.Mark:
		return false, e.refuse(spelling.Mark, `the file's numbers disagree on the decimal mark; `+
			`correct them, or set csv.decimal to "." or ","`)
	}
	return again, nil
}

// note keeps the first few witnesses of each fact.
func (e *evidence) note(w witness) {
	e.witnesses = append(e.witnesses, w)
	slices.SortStableFunc(e.witnesses, func(a, b witness) int { return cmp.Compare(a.Line, b.Line) })
	count := 0
	e.witnesses = slices.DeleteFunc(e.witnesses, func(other witness) bool {
		if other.fact != w.fact {
			return false
		}
		count++
		return count > maxExamples || count > 1 && !w.fact.Has(unsettled)
	})
}

// conclude is for the end of the file. It reports whether some rows were made on too little knowledge.
func (e *evidence) conclude() (outdated bool, err error) {
	switch {
	case e.facts.Has(spelling.NeedsOrder) && !e.facts.Has(spelling.Order):
		return false, e.refuse(spelling.NeedsOrder, "nothing in the file shows whether day or month comes first; "+
			"set csv.date_order to dmy or mdy")
	case e.facts.Has(spelling.NeedsMark) && !e.facts.Has(spelling.Mark):
		return false, e.refuse(spelling.NeedsMark, `nothing in the file shows whether its decimal mark is a point or a comma; `+
			`set csv.decimal to "." or ","`)
	}
	outdated, e.shortYears = e.facts.Outdated(e.facts), e.facts.Has(spelling.ShortYear)
	e.facts = e.facts.Settled()
	return outdated, nil
}

var witnessCauses = map[spelling.Facts]string{
	spelling.DayFirst:   "has the day first",
	spelling.MonthFirst: "has the month first",
	spelling.Point:      "belongs with a decimal point",
	spelling.Comma:      "belongs with a decimal comma",
	spelling.NeedsOrder: "is ambiguous: day or month may come first",
	spelling.NeedsMark:  "is ambiguous: its mark may set off a fraction or the thousands",
}

func (e *evidence) refuse(about spelling.Facts, cause string) error {
	refusal := &fault.Refusal{Cause: cause}
	for _, w := range e.witnesses {
		if w.fact.Has(about) {
			w.Cause = witnessCauses[w.fact]
			refusal.Rejects = append(refusal.Rejects, w.Reject)
		}
	}
	return refusal
}
