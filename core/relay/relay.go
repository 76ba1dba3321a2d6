// Package relay serves one client from one server, through the gate.
//
// Each request gets exactly one answer, unless the client cancels it. Input
// that is no acceptable message fails that one request. A client that sends
// faster than it reads is made to wait.
package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/ports"
)

const (
	// grace is how long requests may still take once the client has closed its output.
	grace = 5 * time.Second
	// lastWords is how long an interrupted relay waits for a client that is not reading.
	lastWords = time.Second
)

var (
	errClientLeft = errors.New("the client has closed the connection")
	errStopped    = errors.New("the relay stopped before the server answered; the request may have run")
)

// Target is what a client's messages go to: a [gate.Gate], or several behind one
// face. Its methods are those of a gate.
type Target interface {
	Admit(requests ...gate.Request)
	Notify(ctx context.Context, m jsonrpc.Message)
	StopWaiting()
	Close()
}

// Open makes the target for one client. The context carries the client's principal, and never ends.
type Open func(context.Context, upstream.Client) Target

// Through opens a gate to one server.
func Through(config gate.Config) Open {
	return func(_ context.Context, client upstream.Client) Target { return gate.New(config, client) }
}

type relay struct {
	// caller carries the principal to each request. It never ends, because deriving from
	// a context that can would cost a lock on every call.
	caller  context.Context
	client  ports.Client
	target  Target
	asked   *mcp.Mux // requests to the client
	pending *pending
	fail    context.CancelCauseFunc

	group []gate.Request // read, and about to be admitted together
}

// Serve relays until the client closes its output or ctx ends, and returns once
// the server's session has ended. If ctx ends, a Receive may be left waiting.
// Every request is made by the principal of ctx.
func Serve(ctx context.Context, client ports.Client, open Open) error {
	serving, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := &relay{caller: context.WithoutCancel(ctx), client: client, pending: newPending(), fail: fail}
	r.asked = mcp.NewMux(func(m jsonrpc.Message) error { return r.send(m.Raw) }, nil)
	r.target = open(r.caller, r)
	defer r.target.Close()

	finished := make(chan struct{})
	go func() {
		defer close(finished)
		if err := r.read(serving); !errors.Is(err, io.EOF) {
			fail(err)
		}
		r.finish(serving)
	}()
	select {
	case <-finished:
	case <-serving.Done():
		r.interrupt()
	}
	if ctx.Err() != nil {
		return nil // being told to stop is no failure
	}
	return context.Cause(serving)
}

func (r *relay) read(ctx context.Context) error {
	for ctx.Err() == nil {
		frames, err := r.client.Receive()
		for _, frame := range frames {
			r.receiveFrame(ctx, frame)
		}
		r.admit()
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// finish lets the pending requests be answered, and fails those that take too long.
func (r *relay) finish(ctx context.Context) {
	r.asked.Close(errClientLeft)
	r.target.StopWaiting()
	for _, listen := range r.pending.all(mcp.Listen) {
		r.end(listen, mcp.EndOfListen(listen.id))
	}
	patience, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	r.pending.awaitNone(patience)
	r.failAll()
	r.pending.awaitNone(ctx) // answers that a slow client is still reading
}

func (r *relay) interrupt() {
	told := make(chan struct{})
	go func() {
		defer close(told)
		r.failAll()
	}()
	select {
	case <-told:
	case <-time.After(lastWords):
	}
}

func (r *relay) failAll() {
	for _, request := range r.pending.all("") {
		r.end(request, jsonrpc.NewFailure(request.id, errStopped))
	}
}

// end answers a request in the server's place, and cancels it there.
func (r *relay) end(request *request, answer jsonrpc.Message) {
	if r.pending.claim(request) {
		request.cancel(errStopped)
		r.deliver(request, answer.Raw)
	}
}

func (r *relay) send(text []byte) error {
	err := r.client.Send(text)
	if err != nil {
		r.fail(fmt.Errorf("write to the client: %w", err))
	}
	return err
}

// Notify passes a notification to the client.
func (r *relay) Notify(m jsonrpc.Message) { _ = r.send(m.Raw) }

// Ask passes a request to the client.
func (r *relay) Ask(ctx context.Context, request jsonrpc.Message, done func(jsonrpc.Message, error)) {
	r.asked.Call(ctx, request, done)
}
