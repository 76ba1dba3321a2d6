package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// inputTimeout is how long a request waits for the client to come back with input.
	inputTimeout = 15 * time.Minute
	// rootsTimeout is how long a request waits for the server to ask for roots again, and
	// rootsApplyDelay is how long the server then gets to apply them.
	rootsTimeout, rootsApplyDelay = 500 * time.Millisecond, 100 * time.Millisecond
)

var errUnknownState = &jsonrpc.Error{
	Code:    jsonrpc.CodeInvalidParams,
	Message: "this requestState has expired or belongs to another request; the request may have run in part",
}

// rounds lets a legacy server make requests of a modern client, which accepts them only as
// input_required results. The server's request becomes such a result of one of the client's
// requests. That request stays open at the server, and the client's next round is attached to it again.
type rounds struct {
	session *session

	mu          sync.Mutex
	trips       []*roundTrip // oldest first
	requests    int          // the server's requests in all trips
	rootsWanted bool         // the server asked for roots when no client request could carry that
}

// roundTrip is one request at the server, across all of the client's rounds. The mutex of
// rounds guards it.
type roundTrip struct {
	first  *call
	cancel context.CancelCauseFunc
	launch func() // set while the request is held back, and sends it

	waiter    *call // the client's current round; nil between rounds
	done      Done
	state     string            // the requestState that the next round must have
	stopWatch func() bool       // stops watching the waiter's context, or stops the timer between rounds
	requests  []jsonrpc.Message // the server's requests that the client has yet to answer

	answered bool
	answer   jsonrpc.Message
	err      error
}

// start sends the first round of a request.
func (r *rounds) start(c *call, done Done) {
	ctx, cancel := context.WithCancelCause(context.Background())
	t := &roundTrip{first: c, cancel: cancel}
	launch := func() {
		r.session.sendFirst(ctx, c, legacyRequest(c), t, func(answer jsonrpc.Message, err error) {
			r.mu.Lock()
			t.answered, t.answer, t.err = true, answer, err
			r.answerAndUnlock(t)
		})
	}
	r.mu.Lock()
	r.trips = append(r.trips, t)
	r.attach(t, c, done)
	rootsFirst := r.rootsWanted && t.canCarry(mcp.ListRoots)
	if rootsFirst {
		r.rootsWanted, t.launch = false, launch
	}
	r.mu.Unlock()

	if rootsFirst {
		r.awaitRoots(t)
	} else {
		launch()
	}
}

// awaitRoots makes the server ask for roots again, and holds t back so that it can carry that
// request to the client. The roots may decide what t is allowed to do.
func (r *rounds) awaitRoots(t *roundTrip) {
	r.session.conn.Send(jsonrpc.NewNotification(mcp.RootsChanged, nil))
	r.launchAfter(rootsTimeout, t)
}

func (r *rounds) launchAfter(delay time.Duration, t *roundTrip) {
	time.AfterFunc(delay, func() {
		var launch func()
		r.mu.Lock()
		if t.waiter != nil {
			launch, t.launch = t.launch, nil
		}
		r.mu.Unlock()
		if launch != nil {
			launch()
		}
	})
}

// resume handles a later round: it passes the client's responses to the server, and makes c
// wait for what the server sends next.
func (r *rounds) resume(c *call, done Done) {
	state := c.request.Body.Get("requestState")
	responses := c.request.Body.Get("inputResponses").Object()
	r.mu.Lock()
	at := slices.IndexFunc(r.trips, func(t *roundTrip) bool { return t.waiter == nil && state.Is(t.state) && t.repeatedBy(c) })
	if at < 0 {
		r.mu.Unlock()
		done(jsonrpc.Message{}, errUnknownState)
		return
	}
	t := r.trips[at]
	t.stopWatch()
	r.attach(t, c, done)
	r.dropRequests(t, func(request jsonrpc.Message) bool {
		response := responses.Get(inputKey(request))
		if response.IsObject() {
			r.session.respond(jsonrpc.NewResult(request.ID, response.Object()))
		}
		return response.IsObject()
	})
	if t.launch != nil {
		r.launchAfter(rootsApplyDelay, t)
	}
	r.answerAndUnlock(t)
}

// ask finds a client request whose result can carry a server's request. On a shared stream it
// is unknown which one the server means, but any will do, since the client only has to answer.
func (r *rounds) ask(request jsonrpc.Message, from *roundTrip) {
	r.mu.Lock()
	carrier := r.carrier(request.Method, from)
	if carrier != nil && r.requests < maxServerRequests {
		carrier.requests = append(carrier.requests, request)
		r.requests++
		r.answerAndUnlock(carrier)
		return
	}
	r.rootsWanted = r.rootsWanted || request.Method == mcp.ListRoots
	r.mu.Unlock()
	r.session.refuse(request, "the client can answer this only during a request that declares the capability")
}

// carrier prefers the request on whose stream the server asked, then the newest that
// the client is waiting on, then the newest that is between rounds.
func (r *rounds) carrier(method string, from *roundTrip) (between *roundTrip) {
	if from != nil && from.canCarry(method) && slices.Contains(r.trips, from) {
		return from
	}
	if from != nil && from.first.stream != nil { // the other requests may belong to other clients
		return nil
	}
	for _, t := range slices.Backward(r.trips) {
		switch {
		case !t.canCarry(method):
		case t.waiter != nil:
			return t
		case between == nil:
			between = t
		}
	}
	return between
}

// cancelRequest forgets a request that the server has cancelled.
func (r *rounds) cancelRequest(id jsonrpc.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.trips {
		r.dropRequests(t, func(request jsonrpc.Message) bool { return request.ID.Key() == id.Key() })
	}
}

// abortAll fails the requests of a session that has ended.
func (r *rounds) abortAll() {
	r.mu.Lock()
	trips := slices.Clone(r.trips)
	r.mu.Unlock()
	for _, t := range trips {
		r.abort(t, mcp.ErrClosed)
	}
}

// attach makes c the current round of t. The caller holds r.mu.
func (r *rounds) attach(t *roundTrip, c *call, done Done) {
	t.waiter, t.done = c, done
	t.stopWatch = context.AfterFunc(c.ctx, func() {
		r.mu.Lock()
		current := t.waiter == c
		r.mu.Unlock()
		if current {
			r.abort(t, context.Cause(c.ctx))
		}
	})
}

// answerAndUnlock answers the current round of t if there is anything to send. The server's
// requests come first, since they may be for another client request, and then the outcome. It releases r.mu.
func (r *rounds) answerAndUnlock(t *roundTrip) {
	waiter, done := t.waiter, t.done
	switch {
	case waiter != nil && len(t.requests) > 0:
		round := r.suspend(t)
		r.mu.Unlock()
		done(round, nil)
	case waiter != nil && t.answered:
		r.remove(t, nil)
		r.mu.Unlock()
		done(modernAnswer(waiter.request, t.answer, t.err))
	default:
		r.mu.Unlock()
	}
}

// suspend ends the current round of t, and returns its input_required result. The caller holds r.mu.
func (r *rounds) suspend(t *roundTrip) jsonrpc.Message {
	var inputs rawjson.Object
	for _, request := range t.requests {
		inputs = inputs.With(inputKey(request), mcp.InputRequest(request.Method, request.Body))
	}
	id := t.waiter.request.ID
	t.stopWatch()
	t.waiter, t.done, t.state = nil, nil, rand.Text()
	t.stopWatch = time.AfterFunc(inputTimeout, func() { r.abort(t, errors.New("the client did not come back with its input")) }).Stop
	return mcp.InputRequired(id, inputs, t.state)
}

func (r *rounds) abort(t *roundTrip, cause error) {
	r.mu.Lock()
	done := t.done
	r.dropRequests(t, func(request jsonrpc.Message) bool {
		r.session.respond(jsonrpc.NewFailure(request.ID, cause))
		return true
	})
	r.remove(t, cause)
	r.mu.Unlock()
	if done != nil {
		done(jsonrpc.Message{}, cause)
	}
}

func (r *rounds) remove(t *roundTrip, cause error) {
	r.trips = slices.DeleteFunc(r.trips, func(other *roundTrip) bool { return other == t })
	t.waiter, t.done = nil, nil
	t.stopWatch()
	t.cancel(cause)
}

func (r *rounds) dropRequests(t *roundTrip, drop func(jsonrpc.Message) bool) {
	before := len(t.requests)
	t.requests = slices.DeleteFunc(t.requests, drop)
	r.requests -= before - len(t.requests)
}

// wantingProgress returns the current round of the request whose first round had this progress
// token. It returns nil if that round has not asked for progress.
func (r *rounds) wantingProgress(token rawjson.Value) *call {
	return r.waiter(func(t *roundTrip) bool {
		first := t.first.meta.Get("progressToken")
		return first != nil && jsonrpc.ID(first).Key() == jsonrpc.ID(token).Key() && t.waiter.meta.Get("progressToken") != nil
	})
}

// wantingLog returns a round that asked for messages of this level, or nil.
func (r *rounds) wantingLog(level rawjson.Value, from *roundTrip) *call {
	return r.waiter(func(t *roundTrip) bool {
		least := t.waiter.meta.Get(mcp.MetaLogLevel)
		return (from == nil || from == t) && least != nil && mcp.Severity(level) >= mcp.Severity(least)
	})
}

func (r *rounds) waiter(chosen func(*roundTrip) bool) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.trips {
		if t.waiter != nil && chosen(t) {
			return t.waiter
		}
	}
	return nil
}

// canCarry reports whether a round of t can carry a server request with this method.
func (t *roundTrip) canCarry(method string) bool {
	capability, known := inputCapabilities[method]
	return known && allowsRounds(t.first.request.Method) && t.first.capabilities().Get(capability) != nil
}

// repeatedBy reports whether c is for the same tool or prompt as t. Otherwise a client could
// resume t with a request that the gate had judged by other rules.
func (t *roundTrip) repeatedBy(c *call) bool {
	first, repeat := t.first.request, c.request
	name, _ := first.Body.Get("name").Text()
	return first.Method == repeat.Method && (name == "" || repeat.Body.Get("name").Is(name))
}

func inputKey(request jsonrpc.Message) string { return "request " + string(request.ID) }
