package outbox

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"warehouse-loader/internal/day"
	"warehouse-loader/internal/runlog"
)

// Late is the one event that is no run's status.
const Late = "late"

// Message is a notification, as its JSON body has it.
type Message struct {
	Key   string  `json:"idempotency_key"`
	Event string  `json:"event"`
	Day   day.Day `json:"day"`
	// Part is the table; of a group, the first that the event is about.
	Part
	Trigger string    `json:"trigger,omitempty"`
	Error   string    `json:"error,omitempty"`
	Time    time.Time `json:"time"`
	// Group has every table of a group.
	Group []Part `json:"group,omitempty"`
}

// Part is what a message says of one table.
type Part struct {
	Table     string        `json:"table"`
	RunID     int64         `json:"run_id,omitempty"`
	Status    runlog.Status `json:"status,omitempty"`
	Mode      string        `json:"mode,omitempty"`
	Counts    runlog.Counts `json:"counts"`
	Watermark *day.Day      `json:"watermark"`
}

// longestError keeps a message within what Slack shows.
const longestError = 2000

// about returns the message on a job's runs without key and watermarks, and the run that it leads with.
// There is none if nothing has changed.
func about(runs []runlog.Run) (*Message, runlog.Run) {
	at := slices.IndexFunc(runs, func(run runlog.Run) bool { return run.Status != runlog.Unchanged })
	if at < 0 {
		return nil, runlog.Run{}
	}
	lead := runs[at]
	m := &Message{Event: string(lead.Status), Day: lead.Day, Part: partOf(lead), Trigger: lead.Trigger, Time: lead.FinishedAt.UTC()}
	if lead.Error != nil {
		m.Error = strings.ToValidUTF8((*lead.Error)[:min(len(*lead.Error), longestError)], "")
	}
	if len(runs) > 1 {
		for _, run := range runs {
			m.Group = append(m.Group, partOf(run))
		}
	}
	return m, lead
}

func partOf(run runlog.Run) Part {
	return Part{Table: run.Table, RunID: run.ID, Status: run.Status, Mode: run.Mode, Counts: run.Counts}
}

// versionOf names the state in which a run leaves its day. The time tells
// apart two runs that got one id, before and after a restore from a backup.
func versionOf(run runlog.Run) string { return fmt.Sprint(run.ID, "@", run.StartedAt.UnixMicro()) }

func (m *Message) setKey(database, version string) {
	sum := sha256.Sum256([]byte(strings.Join([]string{database, m.Table, m.Day.String(), m.Event, version}, "\x00")))
	m.Key = fmt.Sprintf("%x", sum[:16])
}

// text is the message for people.
func (m *Message) text() string {
	parts := m.Group
	if parts == nil {
		parts = []Part{m.Part}
	}
	var lines []string
	for _, part := range parts {
		line := fmt.Sprintf("%s %s %s", part.Table, m.Day, strings.ReplaceAll(m.Event, "_", " "))
		if c := part.Counts; part.Status.Succeeded() {
			line += fmt.Sprintf(": %d read, %d inserted, %d updated, %d deleted, %d rejected", c.RowsRead, c.Inserted, c.Updated, c.Deleted, c.Rejected)
		}
		if part.Watermark != nil {
			line += fmt.Sprintf(" (complete through %s)", part.Watermark)
		}
		lines = append(lines, line)
	}
	return strings.TrimSpace(strings.Join(append(lines, m.Error), "\n"))
}
