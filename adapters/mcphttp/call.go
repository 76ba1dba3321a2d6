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
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// cancelGrace is how long a cancelled call waits for its notifications/cancelled to be posted.
const cancelGrace = time.Second

// call is one request on its way to the server.
type call struct {
	*connection
	request jsonrpc.Message
	reply   jsonrpc.Reply
	version string          // the protocol version of a modern request; empty for a legacy one
	after   <-chan struct{} // the connection's barrier at the time of the call

	caller context.Context
	// ctx outlives the caller's context, because a cancellation is posted before the stream is
	// dropped, and a stream is drained after its answer.
	ctx   context.Context
	abort context.CancelCauseFunc

	sent, finished atomic.Bool
	cancelling     sync.WaitGroup
}

// answerFunc receives a response. It runs while the slot for a large response is still held.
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
		if err := awaitBarrier(k.ctx, k.after); err != nil {
			return err
		}
		if err := k.endedBy(); errors.Is(err, errUnknownSession) {
			return err
		}
	}
	if err := context.Cause(k.caller); err != nil {
		return err
	}
	httpSSE, err := k.chooseTransport(k.ctx)
	switch {
	case err != nil:
		return err
	case httpSSE != nil:
		return k.callSSE(httpSSE)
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

// cancel runs when the caller's context ends. A modern server takes the dropped request as the
// cancellation, but a legacy one must be sent a notification.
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

// initialize opens the session, and falls back to HTTP+SSE if the server has only that.
func (k *call) initialize() error {
	x := &exchange{method: http.MethodPost, url: k.url, header: k.header(acceptBoth, nil), body: k.request.Raw}
	resp, rejected, err := k.do(k.ctx, x)
	if err != nil {
		return err
	}
	if rejected != nil {
		return k.initializeRejected(rejected)
	}
	// The server may send a request on this stream, and our reply needs the session's id.
	x.session = &session{id: headerValue(resp.Header.Get(sessionHeader))}
	k.session.Store(x.session)
	return k.readResponse(k.request, resp, x.session, func(response jsonrpc.Message) {
		if response.Failed {
			k.session.CompareAndSwap(x.session, nil)
		} else if version, _ := response.Body.Get("protocolVersion").Text(); server.IsHeaderValue(version) {
			k.session.Store(&session{id: x.session.id, version: headerValue(version)})
		}
		k.answer(response)
	})
}

func (k *call) initializeRejected(rejected *rejection) error {
	if k.Transport == Auto && rejected.suggestsSSE() {
		httpSSE, err := k.openSSE(k.ctx)
		if err == nil {
			return k.callSSE(httpSSE)
		}
		if !errors.Is(err, errNoSSE) {
			return err
		}
	}
	return rejected.deliver(k.request, k.answer)
}

// post sends a request and hands its response to answer, or returns why there is none.
func (k *call) post(request jsonrpc.Message, x *exchange, answer answerFunc) error {
	x.caller = k.caller
	resp, rejected, err := k.do(k.ctx, x)
	switch {
	case err != nil:
		return err
	case rejected != nil:
		return rejected.deliver(request, answer)
	}
	return k.readResponse(request, resp, x.session, answer)
}

func (c *connection) modernPost(m jsonrpc.Message, version string) *exchange {
	header := c.header(acceptBoth, nil)
	header[versionHeader] = []string{version}
	for _, mirrored := range mcp.Mirror(m, c.schemas.ParamsOf(m)) {
		header.Set(mirrored.Name, mirrored.Value)
	}
	return &exchange{method: http.MethodPost, url: c.url, header: header, body: m.Raw}
}

// callModern sends a modern request. If the server rejects its mirrored headers, it lists the
// schemas again and sends the request once more.
func (k *call) callModern() error {
	if known := k.modernVersion.Load(); known == nil || *known != k.version {
		k.modernVersion.Store(new(k.version))
	}
	listing := mcp.SchemaListing(k.request.Method)
	var mismatch jsonrpc.Message
	err := k.post(k.request, k.modernPost(k.request, k.version), func(response jsonrpc.Message) {
		if listing != "" && response.Code() == mcp.CodeHeaderMismatch {
			mismatch = response
			return
		}
		k.answer(k.learn(k.request.Method, response))
	})
	if !mismatch.Failed {
		return err
	}
	if err := k.list(listing); err != nil {
		k.Log.Warn().Err(err).Str("method", listing).Msg("could not list again after a header mismatch")
		k.answer(mismatch)
		return nil
	}
	return k.post(k.request, k.modernPost(k.request, k.version), k.answer)
}

func (k *call) list(method string) error {
	meta := mcp.Meta(k.request).Without("progressToken").Value()
	return mcp.WalkPages(func(params rawjson.Object) (rawjson.Object, error) {
		request := jsonrpc.NewRequest(jsonrpc.NewID(), method, params.With("_meta", meta))
		var page jsonrpc.Message
		err := k.post(request, k.modernPost(request, k.version), func(response jsonrpc.Message) { page = k.learn(method, response) })
		if err != nil {
			return nil, err
		}
		return page.Body, page.Err()
	})
}

func (c *connection) learn(method string, response jsonrpc.Message) jsonrpc.Message {
	return c.schemas.Learn(method, response, func(name string, cause error) {
		c.Log.Warn().Err(cause).Str("host", c.host).Str("name", name).Msg("left out of " + method)
	})
}
