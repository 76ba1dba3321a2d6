package auditlog

import (
	"context"
	"fmt"
	"iter"
	"os"
	"slices"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/store/audit"
)

const followInterval = 100 * time.Millisecond

// Records yields the matching records, oldest first: the last so many, or all if last is 0. It
// needs no key and skips lines that are not records, which [Log.Verify] reports. The text in a
// record may come from an agent.
func (l *Log) Records(ctx context.Context, filter audit.Filter, last int) iter.Seq2[audit.Record, error] {
	return l.read(ctx, filter, last, false)
}

// Follow is like [Log.Records], then yields new records until ctx ends.
func (l *Log) Follow(ctx context.Context, filter audit.Filter, last int) iter.Seq2[audit.Record, error] {
	return l.read(ctx, filter, last, true)
}

func (l *Log) read(ctx context.Context, filter audit.Filter, last int, follow bool) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		r := reader{log: l, filter: filter, yield: yield}
		defer func() { r.seen.close() }()
		err := r.begin(ctx, last)
		for follow && err == nil && !r.stopped && retry.Sleep(ctx, followInterval) {
			err = r.readNew(ctx)
		}
		if err == nil && !follow {
			err = ctx.Err()
		}
		if err != nil && !r.stopped {
			yield(audit.Record{}, fmt.Errorf("read the audit log %s: %w", l.path, err))
		}
	}
}

type reader struct {
	log     *Log
	filter  audit.Filter
	yield   func(audit.Record, error) bool
	stopped bool
	seen    snapshot // kept open, so that no new file can reuse its inode
}

// begin counts back to the first record wanted, so nothing is held in memory.
func (r *reader) begin(ctx context.Context, last int) (err error) {
	if r.seen, err = r.log.snapshot(); err != nil {
		return err
	}
	first, from := 0, int64(0)
	for i := len(r.seen.segments) - 1; i >= 0 && last > 0 && err == nil; i-- {
		err = r.seen.segments[i].backward(func(line []byte, offset int64) bool {
			if _, matches := chain.Match(line, r.filter); matches {
				first, from, last = i, offset, last-1
			}
			return last > 0 && ctx.Err() == nil
		})
	}
	if err != nil {
		return err
	}
	return r.emit(ctx, r.seen.segments[first:], from)
}

// readNew yields the records that were added since its last call, however often the log was
// rotated.
func (r *reader) readNew(ctx context.Context) error {
	now, err := r.log.snapshot()
	if err != nil {
		return err
	}
	before := r.seen
	defer before.close()
	r.seen = now

	newest := 0
	for _, s := range before.segments {
		newest = max(newest, s.number)
	}
	fresh := slices.DeleteFunc(slices.Clone(now.segments), func(s segment) bool { return s.file == nil && s.number <= newest })
	if len(fresh) == 0 || before.current == nil {
		return r.emit(ctx, fresh, 0)
	}
	done, err := fresh[0].open()
	if err != nil {
		return err
	}
	defer done()
	from := before.segments[len(before.segments)-1].size
	if !os.SameFile(fresh[0].file.identity, before.current.identity) || fresh[0].size < from {
		from = 0
	}
	return r.emit(ctx, fresh, from)
}

// emit yields the segments' records, from an offset in the first.
func (r *reader) emit(ctx context.Context, segments []segment, from int64) error {
	for _, s := range segments {
		err := s.forward(from, func(line []byte) bool {
			if record, matches := chain.Match(line, r.filter); matches {
				r.stopped = !r.yield(record, nil)
			}
			return !r.stopped && ctx.Err() == nil
		})
		if err != nil || r.stopped {
			return err
		}
		from = 0
	}
	return nil
}

// Verify checks every file of the log while writers go on. An error means that
// it could not check; the verdict is the report's [audit.Report.Err].
func (l *Log) Verify(ctx context.Context) (report audit.Report, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("verify the audit log %s: %w", l.path, err)
		}
	}()
	log, err := l.snapshot()
	if err != nil {
		return report, err
	}
	defer log.close()
	if log.marker == nil && !slices.ContainsFunc(log.segments, func(s segment) bool { return s.file == nil || s.size > 0 }) {
		return report, nil // nothing was ever written, so there may be no key either
	}

	signer, err := chain.New(l.key)
	if err != nil {
		return report, err
	}
	v, file, number := signer.Verifier(log.marker), l.path, 0
	for _, s := range log.segments {
		file, number = s.path, 0
		if err := s.forward(0, func(line []byte) bool { number++; v.Visit(file, number, line); return ctx.Err() == nil }); err != nil {
			return report, err
		}
	}
	if err := ctx.Err(); err != nil {
		return report, err
	}
	return v.Report(file, number+1, l.markerPath()), nil
}
