package gate

import (
	"bytes"
	"context"
	"fmt"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// answer is the one way by which a server's text, or an error that may quote it, answers a client.
func (g *Gate) answer(c *call, answer jsonrpc.Message) {
	clean, err := g.redact(answer, c.Message.Method, c.tool)
	if err != nil {
		clean = jsonrpc.NewFailure(c.Message.ID, refusal("the request ran, but its answer is withheld: "+err.Error()))
	}
	c.Done(clean)
}

// RefusedAsUnknown reports whether an answer refuses a method only because the gate does not know it.
func RefusedAsUnknown(answer jsonrpc.Message) bool {
	return answer.Code() == mcp.CodeRefused && answer.Body.Get("data").Get("reason").Is(unknownRule)
}

// redacted is the client, as the server's own messages reach it.
type redacted struct {
	gate   *Gate
	client upstream.Client
}

// Notify drops all once the agent is paused or has lost the server. Progress ends with its call.
func (r redacted) Notify(m jsonrpc.Message) {
	if m.Method != mcp.Progress && r.gate.haltingCause() != nil {
		return
	}
	if clean, err := r.gate.redact(m, m.Method, ""); err == nil {
		r.client.Notify(clean)
	}
}

func (r redacted) Ask(ctx context.Context, request jsonrpc.Message, done func(jsonrpc.Message, error)) {
	clean, err := r.gate.redact(request, request.Method, "")
	if err != nil || r.gate.haltingCause() != nil {
		done(jsonrpc.Message{}, refusal("the request could not be passed on"))
		return
	}
	r.client.Ask(ctx, clean, done)
}

func (g *Gate) redact(m jsonrpc.Message, method, tool string) (jsonrpc.Message, error) {
	v := g.views.last.Load()
	if v == nil { // no server has been dialled, so the text is ours
		return m, nil
	}
	v = g.current(v)
	clean, findings := v.redactor.Message(m, method)
	if clean.Failed && clean.Code() != mcp.CodeRefused {
		clean = scrubFailure(clean, v.Server.Sensitive())
	}
	if len(findings) == 0 || v.Agent == nil || g.config.Placeholders == nil {
		return clean, nil
	}
	origin := redact.Origin{Agent: v.Agent.Name, Server: v.Server.Name, Tool: tool}
	if err := g.config.Placeholders.Remember(g.life, origin, findings); err != nil {
		return jsonrpc.Message{}, fmt.Errorf("its placeholders could not be stored: %w", err)
	}
	return clean, nil
}

func scrubFailure(failure jsonrpc.Message, sensitive []secret.Text) jsonrpc.Message {
	for _, name := range []string{"message", "data"} {
		said := failure.Body.Get(name)
		if scrubbed := redact.ScrubJSON(said, sensitive); !bytes.Equal(scrubbed, said) {
			failure = failure.With(name, scrubbed)
		}
	}
	return failure
}

// current reads the terms again if the request may have renewed the server's token.
func (g *Gate) current(v *view) *view {
	if remote := v.Server.Remote; remote == nil || remote.Auth == server.AuthNone || remote.Auth == server.AuthBearer {
		return v
	}
	_, _ = g.view() // the last terms that could be read will have to do
	return g.views.last.Load()
}
