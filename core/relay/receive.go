package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

// request is a client's request that has not been answered.
type request struct {
	id     jsonrpc.ID
	key    string
	method string
	size   int64
	batch  *batch // nil if it came alone
	cancel context.CancelCauseFunc
}

func (r *relay) receiveFrame(ctx context.Context, frame ports.Frame) {
	switch {
	case frame.TooLarge != nil:
		r.reject(frame.TooLarge, nil)
	case jsonrpc.IsBatch(frame.Text):
		r.receiveBatch(ctx, frame.Text)
	default:
		r.receive(ctx, frame.Text, nil)
	}
}

// receiveBatch splits a batch, so that the gate judges each member and no server has to support batches.
func (r *relay) receiveBatch(ctx context.Context, text []byte) {
	members, err := jsonrpc.SplitBatch(text)
	if err != nil {
		r.reject(err, nil)
		return
	}
	b := &batch{send: r.send}
	b.expect() // holds the answer back until every member has been read
	for _, member := range members {
		r.receive(ctx, member, b)
	}
	b.complete(nil, nil)
}

// receive handles one message. From is the batch that it came in, or nil.
func (r *relay) receive(ctx context.Context, text []byte, from *batch) {
	m, err := jsonrpc.Parse(text)
	if err == nil && m.Kind == jsonrpc.Request {
		r.receiveRequest(ctx, m, from)
		return
	}
	r.admit() // earlier requests must reach the server first
	switch {
	case err != nil:
		r.reject(err, from)
	case m.Kind == jsonrpc.Response:
		r.toClient.Dispatch(m, nil)
	case m.Method == mcp.Cancelled:
		r.cancel(m)
	default:
		r.target.Notify(r.caller, m)
	}
}

func (r *relay) receiveRequest(ctx context.Context, m jsonrpc.Message, from *batch) {
	request := &request{id: m.ID, key: m.ID.Key(), method: m.Method, size: int64(len(m.Raw)), batch: from}
	callCtx, cancel := context.WithCancelCause(r.caller)
	request.cancel = cancel

	err := r.awaitRoom(ctx, request.size)
	if err == nil && !r.inflight.Add(request.key, request) {
		err = mcp.ErrIDInUse
	}
	if err != nil {
		r.answerAtOnce(jsonrpc.NewFailure(m.ID, err), from)
		return
	}
	r.quota.acquire(request.size)
	from.expect()
	r.group = append(r.group, gate.Request{Context: callCtx, Cancel: cancel, Message: m, Done: func(answer jsonrpc.Message) {
		if r.inflight.Remove(request.key, request) {
			r.deliver(request, answer.Raw)
		}
	}})
}

// admit hands the requests that arrived together to the gate, which then reads
// the policy and writes the audit log once for all of them.
func (r *relay) admit() {
	if len(r.group) > 0 {
		r.target.Admit(r.group...)
		clear(r.group)
		r.group = r.group[:0]
	}
}

func (r *relay) cancel(notification jsonrpc.Message) {
	key, cause := mcp.ParseCancellation(notification)
	request := r.inflight.Get(key)
	if request != nil && request.method != mcp.Initialize && r.inflight.Remove(request.key, request) {
		request.cancel(cause)
		r.deliver(request, nil)
	}
}

// reject answers a malformed message. If that was meant as a response, it fails the request that it was for.
func (r *relay) reject(err error, from *batch) {
	bad, _ := errors.AsType[*jsonrpc.Malformed](err)
	if bad.Kind == jsonrpc.Response {
		r.toClient.Dispatch(jsonrpc.Message{}, bad)
		return
	}
	r.answerAtOnce(bad.Answer(), from)
}

func (r *relay) answerAtOnce(answer jsonrpc.Message, from *batch) {
	if from == nil {
		_ = r.send(answer.Raw)
		return
	}
	from.expect()
	from.complete(answer.ID, answer.Raw)
}

// deliver writes the answer, if there is one, to a request that has been removed from the
// table. Only then does it make room for the next request.
func (r *relay) deliver(request *request, answer []byte) {
	defer r.quota.release(request.size)
	if request.batch != nil {
		request.batch.complete(request.id, answer)
	} else if answer != nil {
		_ = r.send(answer)
	}
}

// batch collects the answers to a batch, which go out as one array.
type batch struct {
	send func([]byte) error

	mu          sync.Mutex
	outstanding int
	answers     []rawjson.Value
	size        int
}

// expect announces one more call of complete. It does nothing on a nil batch.
func (b *batch) expect() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outstanding++
}

// complete adds a member's answer, which is nil for a member that gets none. After the last
// one it sends the batch.
func (b *batch) complete(id jsonrpc.ID, answer rawjson.Value) {
	b.mu.Lock()
	if answer != nil {
		if b.size+len(answer) > jsonrpc.MaxSize {
			answer = jsonrpc.NewFailure(id, fmt.Errorf("the request ran, but the batch's answers exceed %d MiB", jsonrpc.MaxSize>>20)).Raw
		}
		b.answers, b.size = append(b.answers, answer), b.size+len(answer)
	}
	b.outstanding--
	ready := b.outstanding == 0 && len(b.answers) > 0
	b.mu.Unlock()
	if ready {
		_ = b.send(rawjson.Array(b.answers...))
	}
}
