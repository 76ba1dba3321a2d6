package events

import (
	"bytes"
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
)

const (
	// MaxBatches is the most requests in one pass of a poll.
	MaxBatches = 10
	// BatchSize is how many events each asks for.
	BatchSize = 100
)

func (p *peer) poll(ctx context.Context, params rawjson.Object) (rawjson.Object, error) {
	batch, err := p.ask(ctx, pollMethod, params)
	switch {
	case err != nil:
		return nil, err
	case !batch.Get("events").IsArray():
		return nil, errors.New("the server's answer to a poll has no list of events")
	case len(batch.Get("cursor")) > MaxCursor:
		return nil, errLongCursor
	}
	return batch, nil
}

func (w *worker) poll(ctx context.Context, a attempt) error {
	skipping := a.feed.Skipping()
	return w.drain(ctx, a, a.feed.Position(), func(e *edit, batch rawjson.Object, last, _ bool) {
		e.move(cursorIn(batch), batch.Get("truncated").IsTrue() || skipping)
		skipping = false
		if e.feed.Opened(e.now); last {
			e.feed.Polled(a.began, e.now, span(batch.Get("nextPollMs"), subscription.MaxPollWait), w.Settings.PollFloor, batch.Get("hasMore").IsTrue())
		}
	})
}

// drain makes one pass. Each batch is stored in one transaction with what moved
// makes of it, which is told whether it is the last of the pass, and whether more can be had.
func (w *worker) drain(ctx context.Context, a attempt, from subscription.Position, moved func(e *edit, batch rawjson.Object, last, more bool)) error {
	size := int64(BatchSize)
	for left := MaxBatches - 1; ; left-- {
		var batch rawjson.Object
		err := w.polling.during(ctx, func() error {
			return w.polls.during(ctx, func() (err error) {
				batch, err = w.peer.poll(ctx, w.params(a.feed, from, a.began).With("maxEvents", rawjson.Int(size)))
				return err
			})
		})
		if unreadable(err) && size > 1 && left > 0 { // the events before a bad one can still be had
			size /= 10
			continue
		} else if err != nil {
			return err
		}
		cursor := cursorIn(batch)
		more := batch.Get("hasMore").IsTrue() && cursor != nil && !bytes.Equal(cursor, from.Cursor)
		last := left == 0 || !more
		if err := w.store(ctx, a, batch.Get("events").Elements(), func(e *edit) { moved(e, batch, last, more) }); err != nil || last {
			return err
		}
		from = subscription.Position{Cursor: cursor, Waited: max(from.Waited, a.feed.Waited)}
	}
}

// store keeps the occurrences that are events, and makes a change together with the last of them.
func (w *worker) store(ctx context.Context, a attempt, occurrences []rawjson.Value, then func(*edit)) error {
	clean, err := w.peer.filter(ctx, a.sub)
	for last := false; !last && err == nil; {
		some := occurrences[:min(len(occurrences), chunk)]
		occurrences = occurrences[len(some):]
		last = len(occurrences) == 0
		var arrivals []arrival
		for _, occurrence := range some {
			if one, ok := arrivalOf(a.sub, a.feed.Name, occurrence.Object(), clean); ok {
				arrivals = append(arrivals, one)
			}
		}
		err = w.change(ctx, func(e *edit) error {
			e.feed.Miss(e.now, len(some)-len(arrivals))
			e.note(audit.EventRejected, "malformed", len(some)-len(arrivals))
			if last {
				then(e)
			}
			return e.keep(arrivals...)
		})
	}
	return err
}

// mend polls the position before each gap once, which leaves the cursor where it is.
func (w *worker) mend(ctx context.Context, nudged bell) {
	for ctx.Err() == nil {
		a, err := w.look(ctx)
		if _, unavailable := w.peer.available(ctx); err != nil || unavailable != nil || a.feed.Earlier == nil {
			nudged.await(ctx, subscription.Sweep)
			continue
		}
		if sleep(ctx, a.feed.BackfillAt().Sub(a.began)) {
			w.report(ctx, w.pollAgain(ctx, a))
		}
		sleep(ctx, w.Settings.PollFloor)
	}
}

// pollAgain makes one pass, and returns an error only if its outcome could not be stored.
func (w *worker) pollAgain(ctx context.Context, a attempt) error {
	reached := *a.feed.Earlier
	err := w.drain(ctx, a, reached, func(e *edit, batch rawjson.Object, last, more bool) {
		if cursor := cursorIn(batch); cursor != nil {
			reached.Cursor = cursor
		}
		if batch.Get("truncated").IsTrue() {
			e.feed.BackfillFailed(e.now)
		}
		if !last {
			return
		}
		reached.Waited = a.feed.Earlier.Waited + subscription.Span(e.now.Sub(a.began)+w.Settings.PollFloor)
		if e.feed.Backfilled(a.feed, reached, more); !more {
			e.note(audit.EventControl, "polled_again", 1)
		}
	})
	if err == nil {
		return nil
	}
	return w.change(ctx, func(e *edit) error {
		e.feed.BackfillFailed(e.now)
		e.feed.Backfilled(a.feed, reached, false)
		e.note(audit.EventControl, "poll_again_failed", 1)
		return nil
	})
}
