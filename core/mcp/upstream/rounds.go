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
	// parkedLife is how long a request waits for the client to come back with input.
	parkedLife = 15 * time.Minute
	// rootsPatience is how long a request waits for the server to ask for roots
	// again, and rootsSettling how long the server then gets to apply them.
	rootsPatience, rootsSettling = 500 * time.Millisecond, 100 * time.Millisecond
)

var errUnknownState = &jsonrpc.Error{
	Code:    jsonrpc.CodeInvalidParams,
	Message: "this requestState has expired or belongs to another request; the request may have run in part",
}

// rounds lets a legacy server make requests of a modern client. The server's
// request becomes an input_required result of one of the client's, which stays
// open at the server and is picked up again by the client's repeat.
type rounds struct {
	session *session

	mu          sync.Mutex
	flights     []*flight // oldest first
	questions   int
	rootsWanted bool // the server asked for roots when there was no request to carry that
}

// flight is one request at the server, across all of the client's rounds.
// The mutex of rounds guards it.
type flight struct {
	first  *call
	cancel context.CancelCauseFunc
	launch func() // sends the request; nil once that is done

	waiter    *call // the client's present round; nil while parked
	done      Done
	state     string      // the requestState to come back with
	stopWatch func() bool // of the waiter's cancellation, or of the time to come back
	questions []jsonrpc.Message

	landed bool
	answer jsonrpc.Message
	err    error
}

func (r *rounds) start(c *call, done Done) {
	ctx, cancel := context.WithCancelCause(context.Background())
	f := &flight{first: c, cancel: cancel}
	launch := func() {
		r.session.sendFirst(ctx, c, legacyRequest(c), f, func(answer jsonrpc.Message, err error) {
			r.mu.Lock()
			f.landed, f.answer, f.err = true, answer, err
			r.settleAndUnlock(f)
		})
	}
	r.mu.Lock()
	r.flights = append(r.flights, f)
	r.attach(f, c, done)
	rootsFirst := r.rootsWanted && f.takes(mcp.ListRoots)
	if rootsFirst {
		r.rootsWanted, f.launch = false, launch
	}
	r.mu.Unlock()

	if rootsFirst {
		r.awaitRoots(f)
	} else {
		launch()
	}
}

// awaitRoots has the server ask for roots again, and holds f back to carry that
// question, since roots may decide what the request is allowed to do.
func (r *rounds) awaitRoots(f *flight) {
	r.session.conn.Send(jsonrpc.NewNotification(mcp.RootsChanged, nil))
	r.launchAfter(rootsPatience, f)
}

func (r *rounds) launchAfter(delay time.Duration, f *flight) {
	time.AfterFunc(delay, func() {
		var launch func()
		r.mu.Lock()
		if f.waiter != nil {
			launch, f.launch = f.launch, nil
		}
		r.mu.Unlock()
		if launch != nil {
			launch()
		}
	})
}

// resume gives the client's responses to the server, and has c wait for what follows.
func (r *rounds) resume(c *call, done Done) {
	state := c.request.Body.Get("requestState")
	responses := c.request.Body.Get("inputResponses").Object()
	r.mu.Lock()
	at := slices.IndexFunc(r.flights, func(f *flight) bool { return f.waiter == nil && state.Is(f.state) && f.repeatedBy(c) })
	if at < 0 {
		r.mu.Unlock()
		done(jsonrpc.Message{}, errUnknownState)
		return
	}
	f := r.flights[at]
	f.stopWatch()
	r.attach(f, c, done)
	r.dropQuestions(f, func(question jsonrpc.Message) bool {
		response := responses.Get(inputKey(question))
		if response.IsObject() {
			r.session.respond(jsonrpc.NewResult(question.ID, response.Object()))
		}
		return response.IsObject()
	})
	if f.launch != nil {
		r.launchAfter(rootsSettling, f)
	}
	r.settleAndUnlock(f)
}

// ask finds a flight to carry a server's request. On a shared stream nobody can
// tell which request it belongs to, but any will do: the client only has to answer.
func (r *rounds) ask(question jsonrpc.Message, from *flight) {
	r.mu.Lock()
	carrier := r.carrier(question.Method, from)
	if carrier != nil && r.questions < maxQuestions {
		carrier.questions = append(carrier.questions, question)
		r.questions++
		r.settleAndUnlock(carrier)
		return
	}
	r.rootsWanted = r.rootsWanted || question.Method == mcp.ListRoots
	r.mu.Unlock()
	r.session.refuse(question, "the client can answer this only during a request that declares the capability")
}

func (r *rounds) carrier(method string, from *flight) (parked *flight) {
	if from != nil && from.takes(method) && slices.Contains(r.flights, from) {
		return from
	}
	if from != nil && from.first.stream != nil { // the other flights may be other clients'
		return nil
	}
	for _, f := range slices.Backward(r.flights) {
		switch {
		case !f.takes(method):
		case f.waiter != nil:
			return f
		case parked == nil:
			parked = f
		}
	}
	return parked
}

// withdraw forgets a request that the server has cancelled.
func (r *rounds) withdraw(id jsonrpc.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.flights {
		r.dropQuestions(f, func(question jsonrpc.Message) bool { return question.ID.Key() == id.Key() })
	}
}

// abandon gives up the flights of a session that has ended.
func (r *rounds) abandon() {
	r.mu.Lock()
	flights := slices.Clone(r.flights)
	r.mu.Unlock()
	for _, f := range flights {
		r.abort(f, errClosed)
	}
}

func (r *rounds) attach(f *flight, c *call, done Done) {
	f.waiter, f.done = c, done
	f.stopWatch = context.AfterFunc(c.ctx, func() {
		r.mu.Lock()
		current := f.waiter == c
		r.mu.Unlock()
		if current {
			r.abort(f, context.Cause(c.ctx))
		}
	})
}

// settleAndUnlock answers f's waiter if there is something to say: first the
// server's questions, which may be on behalf of another flight, then the outcome.
func (r *rounds) settleAndUnlock(f *flight) {
	waiter, done := f.waiter, f.done
	switch {
	case waiter != nil && len(f.questions) > 0:
		round := r.park(f)
		r.mu.Unlock()
		done(round, nil)
	case waiter != nil && f.landed:
		r.remove(f, nil)
		r.mu.Unlock()
		done(modernAnswer(waiter.request, f.answer, f.err))
	default:
		r.mu.Unlock()
	}
}

func (r *rounds) park(f *flight) jsonrpc.Message {
	var requests rawjson.Object
	for _, question := range f.questions {
		requests = requests.With(inputKey(question), mcp.InputRequest(question.Method, question.Body))
	}
	id := f.waiter.request.ID
	f.stopWatch()
	f.waiter, f.done, f.state = nil, nil, rand.Text()
	f.stopWatch = time.AfterFunc(parkedLife, func() { r.abort(f, errors.New("the client did not come back with its input")) }).Stop
	return mcp.InputRequired(id, requests, f.state)
}

func (r *rounds) abort(f *flight, cause error) {
	r.mu.Lock()
	done := f.done
	r.dropQuestions(f, func(question jsonrpc.Message) bool {
		r.session.respond(jsonrpc.NewFailure(question.ID, cause))
		return true
	})
	r.remove(f, cause)
	r.mu.Unlock()
	if done != nil {
		done(jsonrpc.Message{}, cause)
	}
}

func (r *rounds) remove(f *flight, cause error) {
	r.flights = slices.DeleteFunc(r.flights, func(other *flight) bool { return other == f })
	f.waiter, f.done = nil, nil
	f.stopWatch()
	f.cancel(cause)
}

func (r *rounds) dropQuestions(f *flight, drop func(jsonrpc.Message) bool) {
	before := len(f.questions)
	f.questions = slices.DeleteFunc(f.questions, drop)
	r.questions -= before - len(f.questions)
}

// reportedOn returns the round that now expects the progress which the server
// reports under the first round's token, or nil if none does.
func (r *rounds) reportedOn(token rawjson.Value) *call {
	return r.waiter(func(f *flight) bool {
		first := f.first.meta.Get("progressToken")
		return first != nil && jsonrpc.ID(first).Key() == jsonrpc.ID(token).Key() && f.waiter.meta.Get("progressToken") != nil
	})
}

// wantingLog returns a round that asked for messages of this level, or nil.
func (r *rounds) wantingLog(level rawjson.Value, from *flight) *call {
	return r.waiter(func(f *flight) bool {
		least := f.waiter.meta.Get(mcp.MetaLogLevel)
		return (from == nil || from == f) && least != nil && mcp.Severity(level) >= mcp.Severity(least)
	})
}

func (r *rounds) waiter(chosen func(*flight) bool) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.flights {
		if f.waiter != nil && chosen(f) {
			return f.waiter
		}
	}
	return nil
}

// takes reports whether the client can be asked this in a round of f.
func (f *flight) takes(method string) bool {
	capability, known := inputCapabilities[method]
	return known && allowsRounds(f.first.request.Method) && f.first.capabilities().Get(capability) != nil
}

// repeatedBy keeps a state from being used with a request that the gate judged otherwise.
func (f *flight) repeatedBy(c *call) bool {
	first, repeat := f.first.request, c.request
	name, _ := first.Body.Get("name").Text()
	return first.Method == repeat.Method && (name == "" || repeat.Body.Get("name").Is(name))
}

func inputKey(question jsonrpc.Message) string { return "request " + string(question.ID) }
