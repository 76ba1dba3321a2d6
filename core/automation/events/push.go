package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
)

const (
	// heartbeat is the interval that a server is asked for. Its own rules, within the next two.
	heartbeat                     = 30 * time.Second
	leastHeartbeat, mostHeartbeat = 100 * time.Millisecond, 10 * time.Minute
	// gathering is how long a stream's messages are collected for one transaction, which
	// with the size of a collection is what holds a flood back.
	gathering   = 100 * time.Millisecond
	maxGathered = 4 << 20
	// steady is how long a stream must last to end the back-off, unless it brings new events.
	steady = 10 * time.Second
)

var errStreamEnded = errors.New("the server ended the stream")

// termination is a stream's last word.
type termination struct{ error }

func (t termination) Unwrap() error { return t.error }

// signal is a notification on a stream.
type signal struct {
	kind string
	body rawjson.Object
}

// stream is one events/stream. It has a connection of its own, so that all that is heard is its.
type stream struct {
	capability
	life    context.Context
	signals chan signal
	close   func()
	silence time.Duration // after which it is dead
}

func (s *source) openStream(ctx context.Context, params func() rawjson.Object) (*stream, error) {
	if _, err := s.available(ctx); err != nil {
		return nil, err
	}
	life, end := context.WithCancelCause(ctx)
	st := &stream{life: life, signals: make(chan signal), silence: RequestTimeout}
	p := s.connect(func(kind string, body rawjson.Object) {
		select {
		case st.signals <- signal{kind, body}:
		case <-life.Done():
		}
	})
	st.close = func() {
		end(nil)
		p.link.Close()
	}
	greeting, cancel := context.WithTimeoutCause(ctx, RequestTimeout, errTimeout)
	defer cancel()
	var err error
	if st.capability, err = p.greet(greeting); err != nil {
		st.close()
		return nil, err
	}
	request := jsonrpc.NewRequest(jsonrpc.NewID(), streamMethod, params().With("heartbeatMs", rawjson.Int(heartbeat.Milliseconds())))
	p.link.Call(life, request, nil, func(answer jsonrpc.Message, err error) { end(cmp.Or(err, answer.Err(), errStreamEnded)) })
	return st, nil
}

// next waits for a signal, and is the watchdog.
func (st *stream) next() (signal, error) {
	select {
	case s := <-st.signals:
		return s, st.heed(s)
	case <-st.life.Done():
		return signal{}, context.Cause(st.life)
	case <-time.After(st.silence):
		return signal{}, fmt.Errorf("the stream was silent for %v", st.silence)
	}
}

// heed takes in what a signal says about the stream itself.
func (st *stream) heed(s signal) error {
	switch s.kind {
	case "active":
		missed := time.Duration(3)
		if st.sketch {
			missed = 2
		}
		st.silence = missed * max(cmp.Or(span(s.body.Get("heartbeatMs"), mostHeartbeat), heartbeat), leastHeartbeat)
	case "terminated":
		return termination{refusalIn(s.body)}
	}
	return nil
}

// gather returns the next signals, and the stream's end if that followed them.
func (st *stream) gather() (signals []signal, end error) {
	first, end := st.next()
	if end != nil {
		return nil, end
	}
	signals = append(signals, first)
	source, size, over := st.signals, 0, time.After(gathering)
	for {
		for _, member := range signals[len(signals)-1].body {
			size += len(member.Value)
		}
		if size >= maxGathered || len(signals) >= chunk {
			source = nil
		}
		select {
		case s := <-source:
			if end = st.heed(s); end != nil {
				return signals, end
			}
			signals = append(signals, s)
		case <-over:
			return signals, nil
		}
	}
}

// tryStream returns the first word of a stream, and closes it.
func (s *source) tryStream(ctx context.Context, params rawjson.Object) (rawjson.Object, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, RequestTimeout, errTimeout)
	defer cancel()
	st, err := s.openStream(ctx, func() rawjson.Object { return params })
	if err != nil {
		return nil, err
	}
	defer st.close()
	for {
		if first, err := st.next(); err != nil || first.kind == "active" {
			return first.body, err
		}
	}
}

// stream stores what a stream brings and returns why it ended. The attempt's
// beginning follows the cursor: only the silence since then is waiting.
func (w *worker) stream(ctx context.Context, a *attempt) error {
	st, err := w.peer.openStream(ctx, func() rawjson.Object { return w.params(a.feed, a.feed.Position(), a.began) })
	if err != nil {
		return err
	}
	defer st.close()
	opened, skipping := w.Now(), a.feed.Skipping()
	for stored := (time.Time{}); ; {
		signals, end := st.gather()
		switch news := slices.ContainsFunc(signals, func(s signal) bool { return s.kind != "heartbeat" }); {
		case len(signals) == 0:
			return end
		case !news && end == nil && w.Now().Sub(stored) < time.Second: // a later heartbeat says as much
			continue
		}
		stored = w.Now()
		var occurrences []rawjson.Value
		problem := ""
		for _, s := range signals {
			switch s.kind {
			case "event":
				occurrences = append(occurrences, s.body.Value())
			case "error":
				problem = w.peer.explain(ctx, a.sub, refusalIn(s.body))
			}
		}
		err := w.store(ctx, *a, occurrences, func(e *edit) {
			if e.follow(signals, problem, skipping, opened) {
				a.began = e.now
			}
		})
		if skipping = false; err != nil || end != nil {
			return cmp.Or(err, end)
		}
	}
}

// follow moves the feed as a stream says, and reports whether nothing is left to replay.
func (e *edit) follow(signals []signal, problem string, skipped bool, opened time.Time) (caughtUp bool) {
	e.move(nil, skipped)
	lasting := e.now.Sub(opened) >= steady
	for _, s := range signals {
		switch s.kind {
		case "active", "event", "heartbeat":
			e.move(cursorIn(s.body), s.kind == "active" && s.body.Get("truncated").IsTrue() && !skipped)
			e.feed.Opened(e.now)
			caughtUp = caughtUp || lasting && s.kind != "active"
		case "error":
			e.feed.RecordError(problem)
			e.note(audit.EventControl, "error", 1)
		}
	}
	if caughtUp {
		troubled := e.feed.Problem
		e.feed.CaughtUp(e.now)
		e.feed.RecordError(troubled)
	}
	return caughtUp
}
