package merge

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
)

// maxTokens bounds the progress tokens that are kept after their request has been answered with a task.
const maxTokens = 1024

// clientProxy is the client as one server sees it. It qualifies what the server sends with the server's name.
type clientProxy struct {
	backend *backend
	client  upstream.Client
}

// Notify passes on a server's notification, unless it concerns a request or a subscription
// that is not the server's own.
func (p clientProxy) Notify(n jsonrpc.Message) {
	b, subscription := p.backend, mcp.SubscriptionOf(n)
	switch {
	case mcp.FilterOf(n.Method) != "":
		b.refetch(func(k listKind, _ *listCache) bool { return k.list().Changed == n.Method })
	case n.Method == mcp.Cancelled:
		key, _ := mcp.ParseCancellation(n)
		if listen := b.listens.Get(key); listen != nil {
			listen.cancel()
		}
	case n.Method == mcp.Acknowledged:
		if listen := b.listens.Get(subscription.Key()); listen != nil {
			listen.onAcknowledged(n.Body.Get("notifications"))
		}
	case n.Method == mcp.Progress && !b.expects(n.Body.Get("progressToken")):
	case subscription != nil:
		if listen := b.listens.Get(subscription.Key()); listen != nil && listen.listener != nil {
			listen.listener.Notify(b.toClient(n))
		}
	case n.Method == mcp.LogMessage:
		logger := rawjson.String(b.name)
		if own := n.Body.Get("logger"); own.IsString() {
			logger = b.qualify(own)
		}
		p.client.Notify(edit(n.With("logger", logger), b.qualify, "_meta", relatedTask, "taskId"))
	default:
		p.client.Notify(b.toClient(n))
	}
}

// Ask passes on a server's request, with an id and a progress token that no other server's request has.
func (p clientProxy) Ask(ctx context.Context, request jsonrpc.Message, done upstream.Done) {
	b := p.backend
	switch request.Method {
	case mcp.Elicit, mcp.Sample, mcp.ListRoots:
	case mcp.Ping:
		done(mcp.EmptyAnswer(request), nil)
		return
	default:
		done(jsonrpc.Message{}, &jsonrpc.Error{Code: jsonrpc.CodeUnknownMethod, Message: "the client does not offer this method"})
		return
	}
	forwarded := b.toClient(request).WithID(jsonrpc.NewID())
	if forwarded.Body != nil {
		forwarded = forwarded.WithBody(b.labelRequest(forwarded.Body))
	}
	forwarded = edit(forwarded, func(token rawjson.Value) rawjson.Value { return b.qualify(rawjson.String(string(token))) }, "_meta", "progressToken")
	p.client.Ask(ctx, forwarded, func(answer jsonrpc.Message, err error) {
		if err != nil {
			done(answer, err)
		} else if answer, own := b.toServer(answer); own {
			done(answer.WithID(request.ID), nil)
		} else {
			done(jsonrpc.Message{}, errors.New("the client's answer names another server's task"))
		}
	})
}

// expectProgress accepts the server's progress reports for a request until release is called
// with its answer. If the answer is a task, they are accepted after that too.
func (b *backend) expectProgress(request jsonrpc.Message) (release func(answer jsonrpc.Message)) {
	token := mcp.Meta(request).Get("progressToken")
	if token == nil {
		return func(jsonrpc.Message) {}
	}
	key, mu := jsonrpc.ID(token).Key(), &b.merger.mu
	mu.Lock()
	defer mu.Unlock()
	if b.tokens == nil {
		b.tokens = map[string]int{}
	}
	b.tokens[key]++
	return func(answer jsonrpc.Message) {
		mu.Lock()
		defer mu.Unlock()
		if answer.Body.Get("task") != nil && len(b.tokens) <= maxTokens {
			return
		}
		if b.tokens[key]--; b.tokens[key] == 0 {
			delete(b.tokens, key)
		}
	}
}

func (b *backend) expects(token rawjson.Value) bool {
	b.merger.mu.Lock()
	defer b.merger.mu.Unlock()
	return token != nil && b.tokens[jsonrpc.ID(token).Key()] > 0
}
