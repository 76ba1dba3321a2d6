package events

import (
	"bytes"
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/store/audit"
)

const (
	// maxBatches is the most requests in one poll.
	maxBatches = 10
	// batchSize is how many events each request asks for.
	batchSize = 100
)

func (conn *connection) poll(ctx context.Context, params rawjson.Object) (rawjson.Object, error) {
	batch, err := conn.request(ctx, pollMethod, params)
	switch {
	case err != nil:
		return nil, err
	case !batch.Get("events").IsArray():
		return nil, errors.New("the server's answer to a poll has no list of events")
	case len(batch.Get("cursor")) > maxCursor:
		return nil, errLongCursor
	}
	return batch, nil
}

func (w *feedWorker) poll(ctx context.Context, a attempt) error {
	gap := a.expectedGap()
	return w.pollBatches(ctx, a, a.feed.Position(), func(e *feedTx, batch rawjson.Object, last, _ bool) {
		e.advance(cursorIn(batch), batch.Get("truncated").IsTrue(), gap)
		gap = ""
		if e.feed.Accepted(e.now); last {
			e.feed.Polled(a.began, e.now, parseMillis(batch.Get("nextPollMs"), subscription.MaxPollWait), w.Settings.PollFloor, batch.Get("hasMore").IsTrue())
		}
	})
}

// pollBatches requests batches of events until the server has no more, or maxBatches is reached.
// OnBatch runs in the transaction that stores a batch. It is told whether that batch is the last of
// this poll, and whether the server has more.
func (w *feedWorker) pollBatches(ctx context.Context, a attempt, from subscription.Position, onBatch func(e *feedTx, batch rawjson.Object, last, more bool)) error {
	size := int64(batchSize)
	for left := maxBatches - 1; ; left-- {
		var batch rawjson.Object
		err := w.polling.do(ctx, func() error {
			return w.polls.do(ctx, func() (err error) {
				batch, err = w.conn.poll(ctx, w.eventParams(a.feed, from, a.began).With("maxEvents", rawjson.Int(size)))
				return err
			})
		})
		if isUnreadable(err) && size > 1 && left > 0 { // A smaller batch may hold the events before the unreadable one.
			size /= 10
			continue
		} else if err != nil {
			return err
		}
		cursor := cursorIn(batch)
		more := batch.Get("hasMore").IsTrue() && cursor != nil && !bytes.Equal(cursor, from.Cursor)
		last := left == 0 || !more
		if err := w.store(ctx, a, batch.Get("events").Elements(), func(e *feedTx) { onBatch(e, batch, last, more) }); err != nil || last {
			return err
		}
		from = subscription.Position{Cursor: cursor, Waited: max(from.Waited, a.feed.Waited)}
	}
}

// store stores the readable events among occurrences, in several transactions if there are many.
// Finish runs in the last of them.
func (w *feedWorker) store(ctx context.Context, a attempt, occurrences []rawjson.Value, finish func(*feedTx)) error {
	clean, err := w.conn.credentialFilter(ctx, a.sub)
	for last := false; !last && err == nil; {
		part := occurrences[:min(len(occurrences), maxEventsPerTx)]
		occurrences = occurrences[len(part):]
		last = len(occurrences) == 0
		var incoming []incomingEvent
		for _, occurrence := range part {
			if one, ok := parseEvent(a.sub, a.feed.Name, occurrence.Object(), clean); ok {
				incoming = append(incoming, one)
			}
		}
		err = w.change(ctx, func(e *feedTx) error {
			e.feed.RecordUnreadable(e.now, len(part)-len(incoming))
			e.addAudit(audit.EventRejected, "malformed", len(part)-len(incoming))
			if last {
				finish(e)
			}
			return e.storeEvents(incoming...)
		})
	}
	return err
}

// backfill polls once for the events that each gap has skipped. It does not move the feed's cursor.
func (w *feedWorker) backfill(ctx context.Context, wakeup signal) {
	for ctx.Err() == nil {
		a, err := w.newAttempt(ctx)
		if _, unavailable := w.conn.checkAvailable(ctx); err != nil || unavailable != nil || a.feed.BackfillFrom == nil {
			retry.Wait(ctx, subscription.CheckInterval, wakeup)
			continue
		}
		if retry.Sleep(ctx, a.feed.BackfillAt().Sub(a.began)) {
			w.failed(ctx, w.backfillOnce(ctx, a))
		}
		retry.Sleep(ctx, w.Settings.PollFloor)
	}
}

// backfillOnce makes one poll from the backfill position. It returns an error only if the outcome
// could not be stored.
func (w *feedWorker) backfillOnce(ctx context.Context, a attempt) error {
	reached := *a.feed.BackfillFrom
	err := w.pollBatches(ctx, a, reached, func(e *feedTx, batch rawjson.Object, last, more bool) {
		if cursor := cursorIn(batch); cursor != nil {
			reached.Cursor = cursor
		}
		if batch.Get("truncated").IsTrue() {
			e.feed.BackfillFailed(e.now)
		}
		if !last {
			return
		}
		reached.Waited = a.feed.BackfillFrom.Waited + subscription.Duration(e.now.Sub(a.began)+w.Settings.PollFloor)
		if e.feed.Backfilled(a.feed, reached, more); !more {
			e.addAudit(audit.EventControl, "polled_again", 1)
		}
	})
	if err == nil {
		return nil
	}
	return w.change(ctx, func(e *feedTx) error {
		e.feed.BackfillFailed(e.now)
		e.feed.Backfilled(a.feed, reached, false)
		e.addAudit(audit.EventControl, "poll_again_failed", 1)
		return nil
	})
}
