// Package config reads loader.yaml into checked values with defaults applied.
package config

import (
	"time"

	"warehouse-loader/internal/day"
)

// Config is the whole of loader.yaml.
type Config struct {
	// Path is the file that was read, or empty.
	Path     string
	Database string
	Listen   string
	// Token guards the page; listening beyond loopback needs one.
	Token string
	// Memory bounds the process, in bytes.
	Memory int64
	// SpillDir takes the rows that Memory has no room for; empty is the system's temporary folder.
	SpillDir string
	// Workers is how many days load side by side; 0 follows the cores.
	Workers int
	// LockPatience is how long a load waits for its locks before it fails.
	LockPatience time.Duration
	// Grace is how long a running load may go on after SIGTERM.
	Grace time.Duration
	// Journal is the file that takes failed runs while the database is down.
	Journal string
	// KeepRuns is how long run log rows stay; 0 is for ever.
	KeepRuns time.Duration
	// SubscribersReady says that logical subscribers have the tables that the loader creates.
	SubscribersReady bool
	Tables           []Table
	Notify           []Destination
}

// Mode is how a load reaches the table.
type Mode string

// The modes.
const (
	Swap   Mode = "swap"
	Patch  Mode = "patch"
	Upsert Mode = "upsert"
)

// Table is one entry of tables:.
type Table struct {
	// Name is as SQL would read it, with or without a schema.
	Name   string
	Source string
	Mode   Mode
	Zone   *time.Location
	Group  string

	Key        []string
	OrderBy    string
	DayColumn  string
	Optional   []string
	Touch      string
	HashColumn string
	Strict     bool
	// Columns maps a file's column name to the table's.
	Columns map[string]string
	CSV     CSV

	MinRatio   float64
	MaxRejects RejectLimit
	Checks     []Check
	Keep       time.Duration
	// RetainDays is how many days back partitions stay; 0 is for ever.
	RetainDays int

	Schedule string
	Start    *day.Day
	Lookback int
	Settle   time.Duration
	Ready    string
	Deadline time.Duration
}

// CSV settles what a file leaves open. A zero value leaves it to the file.
type CSV struct {
	Delimiter string
	Encoding  string
	// DateOrder is "dmy" or "mdy".
	DateOrder string
	// Decimal is "." or ",".
	Decimal string
	Nulls   []string
	// NoHeader says that the first line is data (header: false).
	NoHeader bool
	// Names are the columns of a file without a header; empty is the table's, in order.
	Names []string
}

// RejectLimit is max_rejects: a count of rows, or a percentage of those read.
type RejectLimit struct {
	Rows    int64
	Percent float64
}

// Allows reports whether so many rejected rows are within the limit.
func (l RejectLimit) Allows(rejected, read int64) bool {
	return rejected <= l.Rows || float64(rejected)*100 <= l.Percent*float64(read)
}

// Check is a query that must return no row.
type Check struct {
	Name  string
	Query string
}

// Destination is one entry of notify:, a webhook or a NATS subject.
type Destination struct {
	// Name identifies the destination in loader.deliveries, and holds no secret.
	Name    string
	Webhook string
	// Secret signs a webhook's body.
	Secret string
	// Format is "json" or "slack".
	Format  string
	NATS    string
	Subject string
	Events  []string
}
