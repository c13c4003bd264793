package demo

import (
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"warehouse-loader/internal/day"
)

// Export is one day's made-up file. The same values give the same bytes.
type Export struct {
	// Table is "orders" or "page_views".
	Table string
	Day   day.Day
	Rows  int
	// Changed rows have another value than at first, Dropped ones are left out, and Bad ones cannot be loaded.
	Changed, Dropped, Bad int
}

// Write writes or replaces the file, and returns its path.
func (s *Sandbox) Write(e Export) (string, error) {
	text, row := []byte("Order No,Sold On,Customer,Zip,Product,Quantity,Amount,Status\n"), e.order
	if e.Table != "orders" {
		text, row = []byte("View ID,Viewed At,Path,Seconds\n"), e.pageView
	}
	random := rand.New(rand.NewPCG(uint64(e.Day), 1))
	for i := range e.Rows {
		if longer := row(text, random, i); i < e.Changed || i >= e.Changed+e.Dropped {
			text = longer
		}
	}
	path := s.Scratch(fmt.Sprintf("%s-%s.csv", e.Table, e.Day))
	return path, os.WriteFile(path, text, 0o600)
}

var products = []string{"kettle", "teapot", "mug", `"tray, oak"`, "grinder", "scales"}

func (e Export) order(text []byte, random *rand.Rand, i int) []byte {
	quantity, status := 1+random.IntN(4), "shipped"
	cents := quantity * (499 + random.IntN(6000))
	amount := fmt.Sprintf("%d.%02d", cents/100, cents%100)
	if i < e.Changed {
		status = "returned"
	}
	if i >= e.Rows-e.Bad {
		amount = "#VALUE!"
	}
	return fmt.Appendf(text, "A%d-%06d,%s,C%05d,%05d,%s,%d,%s,%s\n", e.Day, i+1, e.Day, random.IntN(20000),
		random.IntN(100000), products[random.IntN(len(products))], quantity, amount, status)
}

var paths = []string{"/", "/search", "/basket", "/checkout", "/help"}

func (e Export) pageView(text []byte, random *rand.Rand, i int) []byte {
	at, seconds := e.Day.UTC().Add(time.Duration(random.IntN(86400))*time.Second), random.IntN(300)
	if i < e.Changed {
		seconds++
	}
	return fmt.Appendf(text, "%d,%s,%s,%d\n", int(e.Day)*1_000_000+i, at.Format(time.RFC3339), paths[random.IntN(len(paths))], seconds)
}
