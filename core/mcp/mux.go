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
	abandoned map[string]bool // cancelled, yet the server may still answer
	closed    error
}

type waiter struct {
	id   jsonrpc.ID // the caller's
	sent jsonrpc.ID // the one that the server sees
	slot string
	open bool // a subscription, which waits for no answer
	done func(jsonrpc.Message, error)
	stop func() bool // ends the watch for a cancellation; nil while the request is being written
}

// NewMux sends with write and hands all but responses to receive.
func NewMux(write func(jsonrpc.Message) error, receive func(jsonrpc.Message)) *Mux {
	return &Mux{
		write: write, receive: receive, refusals: make(chan struct{}, maxRefusals),
		waiting: map[string]*waiter{}, abandoned: map[string]bool{},
	}
}

// Call writes a request and calls done once with its outcome. If ctx ends
// first, the server is told that the request is cancelled.
func (x *Mux) Call(ctx context.Context, request jsonrpc.Message, done func(jsonrpc.Message, error)) {
	w := &waiter{id: request.ID, sent: request.ID, slot: slotOf(request.ID), open: request.Method == Listen, done: done}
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
	// Watching only now keeps a cancellation from overtaking its request.
	cancellable := request.Method != Initialize && request.Method != Discover
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.waiting[w.slot] == w && ctx.Done() != nil {
		w.stop = context.AfterFunc(ctx, func() { x.abandon(w, context.Cause(ctx), cancellable) })
	}
}

// Dispatch takes what [jsonrpc.Parse] made of the server's next message. A
// malformed response fails its request. It reports false for text that it
// could do nothing with, which the caller may want to log.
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

// Close fails the waiting requests with cause, since they may have run, and
// later ones with [ErrSessionLost] beside it.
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

// refuse answers a malformed request. The server may not read until we do, so
// the write cannot hold up the caller.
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

// slotOf is the same for an id and whatever a server may make of it. One that
// holds numbers as doubles answers 9007199254740993 with 9007199254740992.
func slotOf(id jsonrpc.ID) string {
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
	for x.waiting[w.slot] != nil || x.abandoned[w.slot] { // it could get another request's answer
		w.sent = jsonrpc.NewID()
		w.slot = slotOf(w.sent)
	}
	x.waiting[w.slot] = w
	return nil
}

func (x *Mux) remove(w *waiter) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.waiting[w.slot] != w {
		return false
	}
	delete(x.waiting, w.slot)
	return true
}

func (x *Mux) abandon(w *waiter, cause error, tell bool) {
	x.mu.Lock()
	if x.waiting[w.slot] != w {
		x.mu.Unlock()
		return
	}
	delete(x.waiting, w.slot)
	if len(x.abandoned) >= maxAbandoned {
		clear(x.abandoned)
	}
	x.abandoned[w.slot] = true
	x.mu.Unlock()
	if tell { // aside, so that a server that has stopped reading cannot hold up the outcome
		go x.write(NewCancellation(w.sent, cause)) //nolint:errcheck // a server that is gone has nothing to cancel
	}
	w.done(jsonrpc.Message{}, cause)
}

func (x *Mux) answer(id jsonrpc.ID, m jsonrpc.Message, err error) bool {
	w, expected := x.take(id)
	if !expected {
		w, expected = x.take(id.Retyped())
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
		case w.open:
		case id != nil:
			return nil
		default:
			id = w.sent
		}
	}
	return id
}

func (x *Mux) take(id jsonrpc.ID) (w *waiter, expected bool) {
	slot := slotOf(id)
	x.mu.Lock()
	defer x.mu.Unlock()
	w = x.waiting[slot]
	late := x.abandoned[slot]
	delete(x.waiting, slot)
	delete(x.abandoned, slot)
	return w, w != nil || late
}

// finish is for whoever took w out of the table, after which stop cannot change.
func (w *waiter) finish(m jsonrpc.Message, err error) {
	if w.stop != nil {
		w.stop()
	}
	w.done(m, err)
}
