package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// answer redacts an answer and gives it to the client. Every answer that holds a
// server's text, or an error that may quote one, goes through here.
func (g *Gate) answer(c *call, answer jsonrpc.Message) {
	clean, err := g.redact(answer, c.Message.Method, c.tool)
	if err != nil {
		clean = jsonrpc.NewFailure(c.Message.ID, refusal("the request ran, but its answer is withheld: "+g.describe(err)))
	}
	c.Done(clean)
}

// redactingClient redacts a server's own notifications and requests on their way to the client.
type redactingClient struct {
	gate   *Gate
	client upstream.Client
}

// Notify drops the notification if the agent is paused or has lost the server. Progress
// skips that check, because it ends when its call is stopped.
func (r redactingClient) Notify(m jsonrpc.Message) {
	if m.Method != mcp.Progress && silences(r.gate.haltingCause(), m.Method) || r.gate.rememberInflight() != nil {
		return
	}
	if clean, err := r.gate.redact(m, m.Method, ""); err == nil {
		r.client.Notify(clean)
	}
}

// silences reports whether a cause for halting keeps a notification from the client. The client
// of a disabled server must still hear that its lists have changed.
func silences(cause error, method string) bool {
	if !errors.Is(cause, server.ErrDisabled) {
		return cause != nil
	}
	return method != mcp.Acknowledged && !slices.ContainsFunc(mcp.Lists[:], func(list mcp.List) bool { return list.Changed == method })
}

// Ask refuses the request if the agent is paused or has lost the server.
func (r redactingClient) Ask(ctx context.Context, request jsonrpc.Message, done func(jsonrpc.Message, error)) {
	clean, err := r.gate.redact(request, request.Method, "")
	if err != nil || r.gate.haltingCause() != nil || r.gate.rememberInflight() != nil {
		done(jsonrpc.Message{}, refusal("the request could not be passed on"))
		return
	}
	r.client.Ask(ctx, clean, done)
}

// redact replaces sensitive values in a message with placeholders, and stores the values.
func (g *Gate) redact(m jsonrpc.Message, method, tool string) (jsonrpc.Message, error) {
	s := g.snapshotForAnswer()
	if s == nil { // No server has been dialled, so the text is Toolgate's own.
		return m, nil
	}
	clean, findings := s.redactor.Message(m, method)
	if clean.Failed && clean.Code() != mcp.CodeRefused {
		clean = scrubFailure(clean, s.hidden())
	}
	if len(findings) == 0 || s.Agent == nil || g.config.Placeholders == nil {
		return clean, nil
	}
	origin := redact.Origin{Agent: s.Agent.Name, Server: s.Server.Name, Tool: tool}
	if err := g.config.Placeholders.Remember(g.lifetime, origin, findings); err != nil {
		return jsonrpc.Message{}, fmt.Errorf("its placeholders could not be stored: %w", err)
	}
	return clean, nil
}

// scrubFailure takes out of an error what the redactor leaves, such as short secrets and the server's URL.
func scrubFailure(failure jsonrpc.Message, sensitive []secret.Text) jsonrpc.Message {
	for _, name := range []string{"message", "data"} {
		original := failure.Body.Get(name)
		if scrubbed := redact.ScrubJSON(original, sensitive); !bytes.Equal(scrubbed, original) {
			failure = failure.With(name, scrubbed)
		}
	}
	return failure
}

// redactError makes an error that may quote the server safe to show.
func (g *Gate) redactError(err error, method string) error {
	clean, withheld := g.redact(g.failure(nil, err), method, "")
	if withheld != nil {
		return withheld
	}
	return clean.Problem()
}
