package main

import (
	"cmp"
	"slices"

	"warehouse-loader/internal/day"
)

// benchCase is a starting state and a load. Sizes are multiples of -rows unless they say otherwise.
type benchCase struct {
	name string
	// mode is the loader's; empty is swap.
	mode string
	// reload starts with the day loaded, and changes a percentage of its rows.
	reload  bool
	changed int
	// edited has someone write to the loaded day, so that the loader has to read it back.
	edited bool
	scale  float64
	// rows fixes the size of each file.
	rows int
	// plainTable is the size of an unpartitioned table to upsert into.
	plainTable float64
	backfill   bool
	peers      []contender
}

var (
	swappers = []contender{psqlFreeze, psqlTwice, parallelCopy, pgloader}
	first    = slices.Concat(swappers, []contender{floor})
	mergers  = []contender{onConflict}
	patchers = slices.Concat(mergers, swappers)
	onlyPsql = []contender{psqlFreeze}
)

var cases = []benchCase{
	{name: "first", peers: first},
	{name: "changed", reload: true, changed: 1, peers: swappers},
	{name: "unchanged", reload: true, peers: swappers},
	{name: "patch", mode: "patch", reload: true, changed: 1, peers: patchers},
	{name: "changed-edited", reload: true, changed: 1, edited: true, peers: swappers},
	{name: "patch-edited", mode: "patch", reload: true, changed: 1, edited: true, peers: patchers},
	{name: "patch-all", mode: "patch", reload: true, changed: 100, peers: mergers},
	{name: "upsert", mode: "upsert", reload: true, changed: 1, peers: mergers},
	{name: "upsert-all", mode: "upsert", reload: true, changed: 100, peers: mergers},
	{name: "small", reload: true, changed: 1, rows: 1000, peers: onlyPsql},
	{name: "into-small", mode: "upsert", changed: 100, rows: 10_000, plainTable: 0.1, peers: mergers},
	{name: "into-huge", mode: "upsert", changed: 100, rows: 10_000, plainTable: 10, peers: mergers},
	{name: "backfill", rows: 10_000, backfill: true, peers: onlyPsql},
	{name: "10x-first", scale: 10, peers: swappers},
	{name: "10x-changed", scale: 10, reload: true, changed: 1, peers: swappers},
	{name: "10x-patch", scale: 10, mode: "patch", reload: true, changed: 1, peers: mergers},
	{name: "10x-upsert", scale: 10, mode: "upsert", reload: true, changed: 1, peers: mergers},
}

const lastDay = day.Day(20702) // 2026-09-06

// job is one case on one shape, at its size.
type job struct {
	shape shape
	benchCase
	data dataset
	// tableRows is the size of the plain table, if the case has one.
	tableRows int
}

func newJob(c benchCase, s shape, o options) (j job, possible bool) {
	rows := o.rows / cmp.Or(s.shrink, 1)
	j = job{shape: s, benchCase: c, tableRows: int(float64(rows) * c.plainTable)}
	j.data = dataset{shape: s, seed: o.seed, changed: c.changed, stride: 1, from: lastDay}
	j.data.rows = cmp.Or(min(c.rows, rows), int(float64(rows)*cmp.Or(c.scale, 1)))
	if j.tableRows > 0 {
		j.data.rows = min(j.data.rows, j.tableRows)
		j.data.stride = j.tableRows / j.data.rows
	}
	if c.backfill {
		j.data.from -= day.Day(o.days - 1)
	}
	return j, j.data.rows > 0 && (c.mode == "" || s.key != "") && (s.siblings == 0 || (!c.backfill && j.tableRows == 0))
}

// before is the data that the table starts with.
func (j job) before() dataset {
	before := j.data
	before.changed = 0
	if j.tableRows > 0 {
		before.rows, before.stride, before.shape.repeated = j.tableRows, 1, false
	}
	return before
}
