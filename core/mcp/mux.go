package mcp

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	// maxAbandoned bounds the cancelled ids that are remembered.
	maxAbandoned = 4096
	// maxRefusals bounds the answers to malformed requests that wait for the server to read.
	maxRefusals = 64
)

// Mux matches responses to requests where all messages share one stream, as on
// stdio and HTTP+SSE. It is safe for concurrent use.
type Mux struct {
	write    func(jsonrpc.Message) error
	receive  func(jsonrpc.Message)
	refusals chan struct{}

	mu        sync.Mutex
	waiting   map[string]*waiter
	abandoned map[string]bool // the ids of cancelled requests, which the server may still answer
	closed    error
}

type waiter struct {
	id     jsonrpc.ID // the id that the caller chose
	sent   jsonrpc.ID // the id that the server sees
	key    string
	listen bool // it is a subscriptions/listen, so no answer is due soon
	done   func(jsonrpc.Message, error)
	stop   func() bool // stops watching the context; nil while the request is being written
}

// NewMux returns a Mux that sends messages with write, and passes the peer's requests and
// notifications to receive.
func NewMux(write func(jsonrpc.Message) error, receive func(jsonrpc.Message)) *Mux {
	return &Mux{
		write: write, receive: receive, refusals: make(chan struct{}, maxRefusals),
		waiting: map[string]*waiter{}, abandoned: map[string]bool{},
	}
}

// Call writes a request and calls done once with its outcome. If ctx ends
// first, the server is told that the request is cancelled.
func (x *Mux) Call(ctx context.Context, request jsonrpc.Message, done func(jsonrpc.Message, error)) {
	w := &waiter{id: request.ID, sent: request.ID, key: keyOf(request.ID), listen: request.Method == Listen, done: done}
	if err := x.register(ctx, w); err != nil {
		done(jsonrpc.Message{}, err)
		return
	}
	if err := x.write(request.WithID(w.sent)); err != nil {
		if x.remove(w) {
			done(jsonrpc.Message{}, err)
		}
		return
	}
	// The context is watched only after the write, so that a cancellation cannot arrive before its request.
	cancellable := request.Method != Initialize && request.Method != Discover
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.waiting[w.key] == w && ctx.Done() != nil {
		w.stop = context.AfterFunc(ctx, func() { x.abandon(w, context.Cause(ctx), cancellable) })
	}
}

// Dispatch handles the result of [jsonrpc.Parse] for the server's next message. A malformed
// response fails its request. Dispatch reports false for text that it could not use, which the
// caller may want to log.
func (x *Mux) Dispatch(m jsonrpc.Message, err error) bool {
	if err == nil && m.Kind != jsonrpc.Response {
		x.receive(m)
		return true
	}
	if err == nil && m.ID == nil && m.Code() == jsonrpc.CodeParse {
		return x.answer(x.onlyWaiting(), m, nil) // the server could not read a request, so it cannot name it
	}
	if err == nil {
		return x.answer(m.ID, m, nil)
	}
	if m, lost := LostEvent(err); lost {
		x.receive(m)
	}
	bad, ok := errors.AsType[*jsonrpc.Malformed](err)
	switch {
	case !ok || bad.Foreign || bad.Kind == jsonrpc.Notification:
		return false
	case bad.Kind == jsonrpc.Request:
		x.refuse(bad)
		return false
	}
	return x.answer(bad.ID, jsonrpc.Message{}, fmt.Errorf("the server's answer was refused: %w", err))
}

// Close fails the waiting requests with cause alone, since they may have run. Later requests
// fail with an error that also wraps [ErrSessionLost].
func (x *Mux) Close(cause error) {
	x.mu.Lock()
	waiting := x.waiting
	x.waiting = nil
	if x.closed == nil {
		x.closed = fmt.Errorf("%w: %w", ErrSessionLost, cause)
	}
	x.mu.Unlock()
	for _, w := range waiting {
		w.finish(jsonrpc.Message{}, cause)
	}
}

// refuse answers a malformed request. It writes in a goroutine, because the server may not
// read until our caller has read more of its output.
func (x *Mux) refuse(bad *jsonrpc.Malformed) {
	select {
	case x.refusals <- struct{}{}:
		go func() {
			_ = x.write(bad.Answer()) // a broken stream shows on the next read
			<-x.refusals
		}()
	default:
	}
}

// keyOf returns the same key for an id and for any form in which a server may echo it. A
// server that stores numbers as doubles answers 9007199254740993 with 9007199254740992.
func keyOf(id jsonrpc.ID) string {
	if len(id) > 0 && id[0] != '"' {
		if n, err := strconv.ParseFloat(string(id), 64); err == nil {
			return strconv.FormatFloat(n+0, 'g', -1, 64) // adding 0 turns -0 into 0
		}
	}
	return id.Key()
}

func (x *Mux) register(ctx context.Context, w *waiter) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case x.closed != nil:
		return x.closed
	}
	for x.waiting[w.key] != nil || x.abandoned[w.key] { // with this id, it could get another request's answer
		w.sent = jsonrpc.NewID()
		w.key = keyOf(w.sent)
	}
	x.waiting[w.key] = w
	return nil
}

func (x *Mux) remove(w *waiter) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.waiting[w.key] != w {
		return false
	}
	delete(x.waiting, w.key)
	return true
}

func (x *Mux) abandon(w *waiter, cause error, notify bool) {
	x.mu.Lock()
	if x.waiting[w.key] != w {
		x.mu.Unlock()
		return
	}
	delete(x.waiting, w.key)
	if len(x.abandoned) >= maxAbandoned {
		clear(x.abandoned)
	}
	x.abandoned[w.key] = true
	x.mu.Unlock()
	if notify { // in a goroutine, so that a server that has stopped reading cannot delay the outcome
		go x.write(NewCancellation(w.sent, cause)) //nolint:errcheck // a server that is gone has nothing to cancel
	}
	w.done(jsonrpc.Message{}, cause)
}

func (x *Mux) answer(id jsonrpc.ID, m jsonrpc.Message, err error) bool {
	w, expected := x.removeByID(id)
	if !expected {
		w, expected = x.removeByID(id.Retyped())
	}
	if w != nil {
		if err == nil {
			m = m.WithID(w.id)
		}
		w.finish(m, err)
	}
	return expected
}

// onlyWaiting returns the id of the waiting request, unless there are several.
func (x *Mux) onlyWaiting() (id jsonrpc.ID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, w := range x.waiting {
		switch {
		case w.listen:
		case id != nil:
			return nil
		default:
			id = w.sent
		}
	}
	return id
}

func (x *Mux) removeByID(id jsonrpc.ID) (w *waiter, expected bool) {
	key := keyOf(id)
	x.mu.Lock()
	defer x.mu.Unlock()
	w = x.waiting[key]
	late := x.abandoned[key]
	delete(x.waiting, key)
	delete(x.abandoned, key)
	return w, w != nil || late
}

// finish reports the outcome. Only the caller that removed w from the table may call it, and
// by then w.stop no longer changes.
func (w *waiter) finish(m jsonrpc.Message, err error) {
	if w.stop != nil {
		w.stop()
	}
	w.done(m, err)
}
