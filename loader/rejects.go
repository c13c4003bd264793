package loader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"sync"

	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/pgcopy"
	"warehouse-loader/internal/rowset"
	"warehouse-loader/internal/runlog"
	"warehouse-loader/internal/spill"
)

// errEnoughRejects ends a read that can no longer succeed.
var errEnoughRejects = errors.New("too many bad rows")

const (
	shownRejects = 10
	// Past the limit a read goes on a little, so that the first bad rows are found even if another worker has them.
	graceBatches, graceRows = 64, 200_000
)

// rejects holds a load's bad rows, in the order of the files. It is safe for concurrent use.
type rejects struct {
	load *load

	mutex   sync.Mutex
	sorter  *spill.Sorter
	writer  *spill.Writer
	rows    int64
	entries uint64
	wasted  int
	// byRow says, by file, that positions count rows.
	byRow map[int]bool
}

func newRejects(l *load) *rejects {
	sorter := l.space.NewSorter()
	return &rejects{load: l, sorter: sorter, writer: sorter.NewWriter(), byRow: map[int]bool{}}
}

func (r *rejects) close() { r.sorter.Close() }

// add sets one row aside.
func (r *rejects) add(at rowset.Position, causes ...fault.Reject) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.rows++
	for _, cause := range causes {
		r.entries++
		r.byRow[at.File()] = r.byRow[at.File()] || cause.ByRow
		value := pgcopy.AppendField(pgcopy.AppendField(nil, cause.Column), cause.Value[:min(len(cause.Value), runlog.MaxValue)])
		if err := r.writer.Add(binary.BigEndian.AppendUint64(at.Append(nil), r.entries), pgcopy.AppendField(value, cause.Cause)); err != nil {
			return err
		}
	}
	if limit := r.load.MaxRejects; limit.Percent == 0 && r.rows > limit.Rows+graceRows {
		return errEnoughRejects
	}
	return nil
}

// doomed reports whether good rows are no longer worth keeping, with an error once the read should end.
func (r *rejects) doomed() (bool, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if limit := r.load.MaxRejects; limit.Percent > 0 || r.rows <= limit.Rows || r.load.DryRun {
		return false, nil
	}
	if r.wasted++; r.wasted > graceBatches {
		return true, errEnoughRejects
	}
	return true, nil
}

// first yields the first so many bad values.
func (r *rejects) first(most int64) iter.Seq2[fault.Reject, error] {
	return func(yield func(fault.Reject, error) bool) {
		err := r.writer.Close()
		cursor := r.sorter.Cursor()
		for n := int64(0); err == nil && n < most && cursor.Next(); n++ {
			at, fields := rowset.Position(binary.BigEndian.Uint64(cursor.Key)), pgcopy.Split(nil, cursor.Value)
			reject := fault.Reject{Column: string(fields[0][4:]), Value: string(fields[1][4:]), Cause: string(fields[2][4:])}
			if files := r.load.files; files != nil {
				reject.File, reject.Line, reject.ByRow = files.address(at.File()), at.Line(), r.byRow[at.File()]
			}
			if !yield(reject, nil) {
				return
			}
		}
		if err = errors.Join(err, cursor.Err()); err != nil {
			yield(fault.Reject{}, err)
		}
	}
}

// tooManyRejects is a refusal whose examples are only the first of the load's rejects.
type tooManyRejects struct {
	*fault.Refusal
	all *rejects
}

func (t tooManyRejects) Unwrap() error { return t.Refusal }

func (r *rejects) refusal(stoppedEarly bool) error {
	count := fmt.Sprintf("%d bad rows", r.rows)
	if r.rows == 1 {
		count = "1 bad row"
	}
	if stoppedEarly {
		count = "at least " + count
	}
	refusal := &fault.Refusal{Cause: count + ", more than max_rejects allows: correct the input, or raise max_rejects to set such rows aside"}
	for reject, err := range r.first(shownRejects) {
		if err != nil {
			return err
		}
		refusal.Rejects = append(refusal.Rejects, reject)
	}
	return tooManyRejects{Refusal: refusal, all: r}
}
