package formats

import (
	"context"
	"fmt"

	"warehouse-loader/internal/fault"
	"warehouse-loader/internal/source"
)

// input is an open file of one format. All that formats have in common lies outside it.
type input interface {
	// names returns the file's column names as written, "" for a column without one.
	names() []string
	// read goes through the file, and submits the making of its rows in the
	// file's order. It stops at submit's first error, and returns it.
	read(ctx context.Context, f *fileRead, submit func(task) error) error
	// describe returns the file's named columns. The opening has a Spec without columns.
	describe(ctx context.Context) ([]Described, error)
	// close is called once every task has ended.
	close()
}

// task is a share of a file's work. It runs on any worker, and makes rows with worker.build.
type task func(ctx context.Context, w *worker) error

// opening is what it takes to open a file.
type opening struct {
	file    source.File
	spec    *Spec
	matcher *matcher
	// progress takes stored bytes as they are consumed.
	progress func(bytes int64)
	// unpackers has a place for each decompressor that may be open.
	unpackers chan struct{}
	// backslash says that an earlier attempt found quotes written as \".
	backslash bool
}

func newOpening(file source.File, spec *Spec) opening {
	return opening{file: file, spec: spec, matcher: newMatcher(spec), progress: func(int64) {}, unpackers: make(chan struct{}, 1)}
}

// open tells the format by the file's first bytes.
func (o opening) open(ctx context.Context) (input, error) {
	stream, err := openStream(ctx, o)
	if err != nil {
		return nil, err
	}
	if isParquet(stream.start) {
		defer func() {
			stream.close()
			o.progress(-stream.stored.consumed)
		}()
		return openParquet(ctx, o, stream)
	}
	in, err := openCSV(o, stream)
	if err != nil {
		stream.close()
		return nil, err
	}
	return in, nil
}

// refuse returns a refusal of the whole file, at a place in it if there is one.
func (o opening) refuse(line int64, value []byte, format string, args ...any) error {
	return &fault.Refusal{
		Cause:   "cannot read the file",
		Rejects: []fault.Reject{{File: o.file.Address, Line: line, Value: shown(value), Cause: fmt.Sprintf(format, args...)}},
	}
}

// Match says how a file's columns meet the table's. It reads only the start of the file.
func Match(ctx context.Context, file source.File, spec Spec) (Header, error) {
	o := newOpening(file, &spec)
	in, err := o.open(ctx)
	if err != nil {
		return Header{}, err
	}
	defer in.close()
	header, _, err := o.matcher.bind(in.names(), file)
	return header, err
}
