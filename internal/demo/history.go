package demo

import (
	"context"
	"math/rand/v2"
	"time"

	"warehouse-loader/internal/config"
	"warehouse-loader/internal/day"
	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/sample"
	"warehouse-loader/loader"
)

const historyDays = 35

// History makes two tables and really loads five weeks into them, with the
// corrections, the holiday, the bad file and the late one that such weeks bring.
func (s *Sandbox) History(ctx context.Context, l *loader.Loader) error {
	yesterday := day.Of(time.Now().UTC()) - 1
	first := yesterday - historyDays + 1
	for _, request := range []sample.Request{
		{Table: "orders", PartitionBy: "sold_on", Key: []string{"order_no"}, Zone: time.UTC},
		{Table: "page_views", PartitionBy: "viewed_at", Key: []string{"view_id"}, Zone: time.UTC},
	} {
		if err := s.makeTable(ctx, l, request, first); err != nil {
			return err
		}
	}
	tables := s.Config.Tables[len(s.Config.Tables)-2:]
	orders, views := tables[0], tables[1]
	random := rand.New(rand.NewPCG(1, 1))
	for d := first; d <= yesterday; d++ {
		age := int(yesterday - d)
		if err := s.load(ctx, l, views, viewsOf(d, age, random)); err != nil {
			return err
		}
		if err := s.load(ctx, l, orders, ordersOf(d, age, random)); err != nil {
			return err
		}
	}
	if _, err := l.Skip(ctx, orders, yesterday-holiday); err != nil {
		return err
	}
	// As a scheduled pass would have, so that loader.days knows what is late.
	_, err := l.Pool.Exec(ctx, "update loader.tables set deadline = $1", orders.Deadline)
	return err
}

func (s *Sandbox) makeTable(ctx context.Context, l *loader.Loader, request sample.Request, d day.Day) error {
	path, err := s.Write(Export{Table: request.Table, Day: d, Rows: 100})
	if err != nil {
		return err
	}
	read, err := sample.Read(ctx, path, config.CSV{})
	if err == nil {
		_, err = sample.Setup{Sample: read, Request: request, Config: s.Config, Loader: l, Apply: true}.Run(ctx)
	}
	return err
}

// The days of note, by how long before yesterday they are.
const holiday, thin, reworked, spoiled, overdue = 17, 9, 12, 4, 2

func usualRows(d day.Day, base int, random *rand.Rand) int {
	byWeekday := [7]int{62, 100, 108, 104, 112, 96, 70}
	return base*byWeekday[d.UTC().Weekday()]/100 + random.IntN(base/8)
}

// ordersOf returns the files that arrive for a day, one after another.
func ordersOf(d day.Day, age int, random *rand.Rand) []Export {
	e := Export{Table: "orders", Day: d, Rows: usualRows(d, 4000, random)}
	corrected := e
	corrected.Changed, corrected.Dropped = 15+random.IntN(50), random.IntN(12)
	switch {
	case age == holiday, age == overdue:
		return nil
	case age == spoiled:
		e.Bad = 3
	case age == reworked:
		corrected.Changed = 240
		return []Export{e, corrected}
	case age > 0 && random.IntN(2) == 0:
		return []Export{e, corrected}
	}
	return []Export{e}
}

func viewsOf(d day.Day, age int, random *rand.Rand) []Export {
	e := Export{Table: "page_views", Day: d, Rows: usualRows(d, 9000, random)}
	if age == thin {
		e.Rows /= 5
	}
	if corrected := e; age%8 == 3 {
		corrected.Changed = 20 + random.IntN(60)
		return []Export{e, corrected}
	}
	return []Export{e}
}

func (s *Sandbox) load(ctx context.Context, l *loader.Loader, t config.Table, exports []Export) error {
	for _, e := range exports {
		if _, err := s.Write(e); err != nil {
			return err
		}
		_, err := l.Run(ctx, loader.Job{Day: e.Day, Targets: []loader.Target{{Table: t}}, Trigger: loader.Backfill})
		if err != nil && (e.Bad == 0 || !fault.IsRefusal(err)) {
			return err
		}
	}
	return nil
}
