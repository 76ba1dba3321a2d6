package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/toolgate/toolgate/core/jsonrpc"
)

// maxAbandoned bounds the cancelled ids that are remembered.
const maxAbandoned = 4096

// ErrIDInUse refuses a request whose answer could be mistaken for another's.
var ErrIDInUse = &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "this id belongs to a request that has not been answered"}

// Mux matches responses to requests where all messages share one stream, as on
// stdio and HTTP+SSE. It is safe for concurrent use.
type Mux struct {
	write   func(jsonrpc.Message) error
	receive func(jsonrpc.Message)

	mu        sync.Mutex
	waiting   map[string]*waiter
	abandoned map[string]bool // cancelled, yet the server may still answer
	closed    error
}

type waiter struct {
	id   jsonrpc.ID
	done func(jsonrpc.Message, error)
	stop func() bool // ends the watch for a cancellation; nil while the request is being written
}

// NewMux sends with write and hands all but responses to receive.
func NewMux(write func(jsonrpc.Message) error, receive func(jsonrpc.Message)) *Mux {
	return &Mux{write: write, receive: receive, waiting: map[string]*waiter{}, abandoned: map[string]bool{}}
}

// Call writes a request and calls done once with its outcome. If ctx ends
// first, the server is told that the request is cancelled.
func (x *Mux) Call(ctx context.Context, request jsonrpc.Message, done func(jsonrpc.Message, error)) {
	key, w := request.ID.Key(), &waiter{id: request.ID, done: done}
	if err := x.register(ctx, key, w); err != nil {
		done(jsonrpc.Message{}, err)
		return
	}
	if err := x.write(request); err != nil {
		if x.remove(key, w) {
			done(jsonrpc.Message{}, err)
		}
		return
	}
	// Watching only now keeps a cancellation from overtaking its request.
	cancellable := request.Method != Initialize && request.Method != Discover
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.waiting[key] == w {
		w.stop = context.AfterFunc(ctx, func() { x.abandon(key, w, context.Cause(ctx), cancellable) })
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
	if err == nil {
		return x.answer(m.ID, m, nil)
	}
	bad, ok := errors.AsType[*jsonrpc.Malformed](err)
	switch {
	case !ok || bad.Foreign || bad.Kind == jsonrpc.Notification:
		return false
	case bad.Kind == jsonrpc.Request:
		// The server may not read until we do, so the write cannot hold up this goroutine.
		go x.write(bad.Answer()) //nolint:errcheck // a broken stream shows on the next read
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

func (x *Mux) register(ctx context.Context, key string, w *waiter) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case x.closed != nil:
		return x.closed
	case x.waiting[key] != nil || x.abandoned[key]:
		return ErrIDInUse
	}
	x.waiting[key] = w
	return nil
}

func (x *Mux) remove(key string, w *waiter) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.waiting[key] != w {
		return false
	}
	delete(x.waiting, key)
	return true
}

func (x *Mux) abandon(key string, w *waiter, cause error, tell bool) {
	x.mu.Lock()
	if x.waiting[key] != w {
		x.mu.Unlock()
		return
	}
	delete(x.waiting, key)
	if len(x.abandoned) >= maxAbandoned {
		clear(x.abandoned)
	}
	x.abandoned[key] = true
	x.mu.Unlock()
	if tell {
		_ = x.write(NewCancellation(w.id, cause)) // a server that is gone has nothing to cancel
	}
	w.done(jsonrpc.Message{}, cause)
}

func (x *Mux) answer(id jsonrpc.ID, m jsonrpc.Message, err error) bool {
	w, expected := x.take(id)
	if w != nil {
		if err == nil {
			m = m.WithID(w.id)
		}
		w.finish(m, err)
	}
	return expected
}

func (x *Mux) take(id jsonrpc.ID) (w *waiter, expected bool) {
	key := id.Key()
	x.mu.Lock()
	defer x.mu.Unlock()
	if w := x.waiting[key]; w != nil {
		delete(x.waiting, key)
		return w, true
	}
	if x.abandoned[key] {
		delete(x.abandoned, key)
		return nil, true
	}
	for key, w := range x.waiting {
		if w.id.Rounds(id) {
			delete(x.waiting, key)
			return w, true
		}
	}
	return nil, false
}

// finish is for whoever took w out of the table, after which stop cannot change.
func (w *waiter) finish(m jsonrpc.Message, err error) {
	if w.stop != nil {
		w.stop()
	}
	w.done(m, err)
}
