// Package relay connects one client to a [Target]: a gate to one server, or several servers merged into one.
//
// Each request gets exactly one answer, unless the client cancels it. Input that is not an
// acceptable message fails only that request. A client that sends faster than it reads is made to wait.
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
	// drainTimeout is how long requests may still take once the client has closed its output.
	drainTimeout = 5 * time.Second
	// flushTimeout is how long an interrupted relay waits for a client that is not reading.
	flushTimeout = time.Second
)

var (
	errClientLeft = errors.New("the client has closed the connection")
	errStopped    = errors.New("the relay stopped before the server answered; the request may have run")
)

// Target receives a client's messages. It is a [gate.Gate], or several merged into one, and
// its methods work like those of a gate.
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
	caller   context.Context
	client   ports.Client
	target   Target
	toClient *mcp.Mux                      // requests to the client
	inflight mcp.Inflight[string, request] // requests from the client
	quota    quota
	fail     context.CancelCauseFunc

	group []gate.Request // requests that have been read and will be admitted together
}

// Serve relays messages until the client closes its output or ctx ends, and returns once the
// server's session has ended. Every request is made by the principal of ctx. If ctx ends, a
// call of client.Receive may still be waiting.
func Serve(ctx context.Context, client ports.Client, open Open) error {
	serving, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := &relay{caller: context.WithoutCancel(ctx), client: client, quota: quota{released: make(chan struct{}, 1)}, fail: fail}
	r.toClient = mcp.NewMux(func(m jsonrpc.Message) error { return r.send(m.Raw) }, nil)
	r.target = open(r.caller, r)
	defer r.target.Close()

	finished := make(chan struct{})
	go func() {
		defer close(finished)
		if err := r.read(serving); !errors.Is(err, io.EOF) {
			fail(err)
		}
		r.drain(serving)
	}()
	select {
	case <-finished:
	case <-serving.Done():
		r.interrupt()
	}
	if ctx.Err() != nil {
		return nil // being told to stop is not a failure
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

// drain waits for the unanswered requests once the client has left, and fails those that take too long.
func (r *relay) drain(ctx context.Context) {
	r.toClient.Close(errClientLeft)
	r.target.StopWaiting()
	for _, request := range r.inflight.All() {
		if request.method == mcp.Listen {
			r.end(request, mcp.EndOfListen(request.id))
		}
	}
	draining, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	r.quota.awaitEmpty(draining)
	r.failAll()
	r.quota.awaitEmpty(ctx) // answers that a slow client is still reading
}

// interrupt fails the unanswered requests, but does not wait long for the client to read that.
func (r *relay) interrupt() {
	ctx, flushed := context.WithTimeout(context.Background(), flushTimeout)
	go func() {
		defer flushed()
		r.failAll()
	}()
	<-ctx.Done()
}

func (r *relay) failAll() {
	for _, request := range r.inflight.All() {
		r.end(request, jsonrpc.NewFailure(request.id, errStopped))
	}
}

// end answers a request in the server's place, and cancels it there.
func (r *relay) end(request *request, answer jsonrpc.Message) {
	if r.inflight.Remove(request.key, request) {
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
	r.toClient.Call(ctx, request, done)
}
