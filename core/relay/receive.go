package relay

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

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

// receiveBatch takes a batch apart, so that the gate judges each member and no
// server has to know batches.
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
	b.settle(nil, nil)
}

// receive takes one message; from is its batch, if it has one.
func (r *relay) receive(ctx context.Context, text []byte, from *batch) {
	m, err := jsonrpc.Parse(text)
	if err == nil && m.Kind == jsonrpc.Request {
		r.receiveRequest(ctx, m, from)
		return
	}
	r.admit() // what came before goes first
	switch {
	case err != nil:
		r.reject(err, from)
	case m.Kind == jsonrpc.Response:
		r.asked.Dispatch(m, nil)
	case m.Method == mcp.Cancelled:
		r.cancel(m)
	default:
		r.target.Notify(r.caller, m)
	}
}

func (r *relay) receiveRequest(ctx context.Context, m jsonrpc.Message, from *batch) {
	request := &request{id: m.ID, key: m.ID.Key(), method: m.Method, size: len(m.Raw), batch: from}
	calling, cancel := context.WithCancelCause(r.caller)
	request.cancel = cancel

	err := r.pending.add(request)
	if errors.Is(err, errFull) {
		r.admit()
		err = r.pending.addWhenRoom(ctx, request)
	}
	if err != nil {
		r.answerAtOnce(jsonrpc.NewFailure(m.ID, err), from)
		return
	}
	from.expect()
	r.group = append(r.group, gate.Request{Context: calling, Cancel: cancel, Message: m, Done: func(answer jsonrpc.Message) {
		if r.pending.claim(request) {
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
	request := r.pending.find(jsonrpc.ID(notification.Body.Get("requestId")))
	if request != nil && request.method != mcp.Initialize && r.pending.claim(request) {
		request.cancel(&mcp.Cancellation{Reason: notification.Body.Get("reason")})
		r.deliver(request, nil)
	}
}

func (r *relay) reject(err error, from *batch) {
	bad, _ := errors.AsType[*jsonrpc.Malformed](err)
	if bad.Kind == jsonrpc.Response {
		r.asked.Dispatch(jsonrpc.Message{}, bad)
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
	from.settle(answer.ID, answer.Raw)
}

// deliver writes a claimed request's answer, if it gets one, and only then makes
// room for the next request.
func (r *relay) deliver(request *request, answer []byte) {
	defer r.pending.release(request)
	if request.batch != nil {
		request.batch.settle(request.id, answer)
	} else if answer != nil {
		_ = r.send(answer)
	}
}
