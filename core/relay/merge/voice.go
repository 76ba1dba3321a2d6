package merge

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
)

// maxTokens bounds the progress tokens that are kept past their answer, for tasks.
const maxTokens = 1024

// voice is the client, as one server reaches it.
type voice struct {
	member *member
	client upstream.Client
}

// Notify drops what a server says of requests and subscriptions that are not its own.
func (o voice) Notify(n jsonrpc.Message) {
	m, subscription := o.member, mcp.Meta(n).Get(mcp.MetaSubscription)
	switch {
	case mcp.FilterOf(n.Method) != "":
		m.retake(func(k kind, _ *shelf) bool { return k.list().Changed == n.Method })
	case n.Method == mcp.Cancelled:
		if p := m.part(n.Body.Get("requestId")); p != nil {
			p.end()
		}
	case n.Method == mcp.Acknowledged:
		if p := m.part(subscription); p != nil {
			p.answered(n.Body.Get("notifications"))
		}
	case n.Method == mcp.Progress && !m.expects(n.Body.Get("progressToken")):
	case subscription != nil:
		if p := m.part(subscription); p != nil && p.listener != nil {
			p.listener.tell(m.outward(n))
		}
	case n.Method == mcp.LogMessage:
		logger := rawjson.String(m.name)
		if own := n.Body.Get("logger"); own.IsString() {
			logger = m.mark(own)
		}
		o.client.Notify(edit(n.With("logger", logger), m.mark, "_meta", relatedTask, "taskId"))
	default:
		o.client.Notify(m.outward(n))
	}
}

// Ask gives a question an id and a progress token that no other server's has.
func (o voice) Ask(ctx context.Context, request jsonrpc.Message, done upstream.Done) {
	m := o.member
	switch request.Method {
	case mcp.Elicit, mcp.Sample, mcp.ListRoots:
	case mcp.Ping:
		done(mcp.EmptyAnswer(request), nil)
		return
	default:
		done(jsonrpc.Message{}, &jsonrpc.Error{Code: jsonrpc.CodeUnknownMethod, Message: "the client does not offer this method"})
		return
	}
	question := m.outward(request).WithID(jsonrpc.NewID())
	if question.Body != nil {
		question = question.WithBody(m.sign(question.Body))
	}
	question = edit(question, func(token rawjson.Value) rawjson.Value { return m.mark(rawjson.String(string(token))) }, "_meta", "progressToken")
	o.client.Ask(ctx, question, func(answer jsonrpc.Message, err error) {
		if err != nil {
			done(answer, err)
		} else if answer, own := m.inward(answer); own {
			done(answer.WithID(request.ID), nil)
		} else {
			done(jsonrpc.Message{}, errors.New("the client's answer names another server's task"))
		}
	})
}

func (m *member) part(id rawjson.Value) *part {
	m.view.mu.Lock()
	defer m.view.mu.Unlock()
	if id == nil {
		return nil
	}
	return m.parts[jsonrpc.ID(id).Key()]
}

// expectProgress lets the server report on a request until release gets its answer, unless that is a task.
func (m *member) expectProgress(request jsonrpc.Message) (release func(answer jsonrpc.Message)) {
	token := mcp.Meta(request).Get("progressToken")
	if token == nil {
		return func(jsonrpc.Message) {}
	}
	key, mu := jsonrpc.ID(token).Key(), &m.view.mu
	mu.Lock()
	defer mu.Unlock()
	if m.tokens == nil {
		m.tokens = map[string]int{}
	}
	m.tokens[key]++
	return func(answer jsonrpc.Message) {
		mu.Lock()
		defer mu.Unlock()
		if answer.Body.Get("task") != nil && len(m.tokens) <= maxTokens {
			return
		}
		if m.tokens[key]--; m.tokens[key] == 0 {
			delete(m.tokens, key)
		}
	}
}

func (m *member) expects(token rawjson.Value) bool {
	m.view.mu.Lock()
	defer m.view.mu.Unlock()
	return token != nil && m.tokens[jsonrpc.ID(token).Key()] > 0
}
