package mcphttp

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server"
)

// cancelGrace is how long a cancelled call waits for the server to be told.
const cancelGrace = time.Second

// call is one request on its way.
type call struct {
	*connection
	request jsonrpc.Message
	reply   jsonrpc.Reply
	version string          // of a modern request
	after   <-chan struct{} // the barrier that stood when the call was made

	caller context.Context
	// ctx outlives the caller's: a cancellation is posted before the stream is
	// dropped, and a stream is drained after its answer.
	ctx   context.Context
	abort context.CancelCauseFunc

	sent, finished atomic.Bool
	cancelling     sync.WaitGroup
}

// answerFunc takes a response while the memory that it needs is still accounted for.
type answerFunc func(jsonrpc.Message)

func (k *call) run() {
	k.version = mcp.VersionOf(k.request)
	k.cancelling.Add(1)
	stopWatching := context.AfterFunc(k.caller, k.cancel)
	if err := k.perform(); err != nil {
		k.finish(jsonrpc.Message{}, err)
	}
	if !stopWatching() {
		k.cancelling.Wait()
	}
	k.abort(nil)
}

// perform either finishes the call or returns why it could not.
func (k *call) perform() error {
	if k.after != nil {
		if err := await(k.ctx, k.after); err != nil {
			return err
		}
		if err := k.endedBy(); errors.Is(err, errForgotten) {
			return err
		}
	}
	if err := context.Cause(k.caller); err != nil {
		return err
	}
	old, err := k.chooseTransport(k.ctx)
	switch {
	case err != nil:
		return err
	case old != nil:
		return k.callOld(old)
	case k.version != "":
		return k.callModern()
	case k.request.Method == mcp.Initialize:
		return k.initialize()
	}
	k.sent.Store(true)
	return k.post(k.request, k.legacyPost(k.request), k.answer)
}

func (k *call) answer(response jsonrpc.Message) { k.finish(response, nil) }

func (k *call) finish(response jsonrpc.Message, err error) {
	if k.finished.Swap(true) {
		return
	}
	if err != nil && k.caller.Err() != nil {
		err = context.Cause(k.caller)
	} else if err != nil && k.ctx.Err() != nil {
		err = context.Cause(k.ctx)
	}
	k.reply.Done(response, err)
}

// cancel runs when the caller's context ends. To a modern server the dropped
// request says it all; a legacy one would carry on.
func (k *call) cancel() {
	defer k.cancelling.Done()
	if k.finished.Load() {
		return
	}
	cause := context.Cause(k.caller)
	defer k.abort(cause)
	if k.sent.Load() {
		defer time.AfterFunc(cancelGrace, func() { k.abort(cause) }).Stop()
		k.deliver(mcp.NewCancellation(k.request.ID, cause))
	}
}

// initialize opens the session, over the old transport if the server has no other.
func (k *call) initialize() error {
	x := &exchange{method: http.MethodPost, url: k.url, header: k.header(acceptBoth, nil), body: k.request.Raw}
	resp, rejected, err := k.do(k.ctx, x)
	if err != nil {
		return err
	}
	if rejected != nil {
		return k.initializeRejected(rejected)
	}
	// The server may ask something on this stream, and the reply needs the id.
	x.session = &session{id: headerValue(resp.Header.Get(sessionHeader))}
	k.session.Store(x.session)
	return k.read(k.request, resp, x.session, func(response jsonrpc.Message) {
		if response.Failed {
			k.session.CompareAndSwap(x.session, nil)
		} else if version, _ := response.Body.Get("protocolVersion").Text(); server.IsHeaderValue(version) {
			k.session.Store(&session{id: x.session.id, version: headerValue(version)})
		}
		k.answer(response)
	})
}

func (k *call) initializeRejected(rejected *rejection) error {
	if k.Transport == Auto && rejected.suggestsOldTransport() {
		old, err := k.openOld(k.ctx)
		if err == nil {
			return k.callOld(old)
		}
		if !errors.Is(err, errNoOldTransport) {
			return err
		}
	}
	return rejected.settle(k.request, k.answer)
}

// post sends a request and hands its response to answer, or returns why there is none.
func (k *call) post(request jsonrpc.Message, x *exchange, answer answerFunc) error {
	x.caller = k.caller
	resp, rejected, err := k.do(k.ctx, x)
	switch {
	case err != nil:
		return err
	case rejected != nil:
		return rejected.settle(request, answer)
	}
	return k.read(request, resp, x.session, answer)
}
