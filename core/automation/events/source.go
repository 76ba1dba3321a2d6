package events

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/placeholder"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	// maxCredentials bounds the earlier credentials that are still looked for.
	maxCredentials = 64
	maxProblem     = 400
)

// source is a server as the store has it now, with the credentials that it has had.
type source struct {
	id     server.ID
	config gate.Config

	mu                 sync.Mutex
	record             *server.Record
	secrets, sensitive []secret.Text
}

func (sr *Subscriber) source(id server.ID) (*source, error) {
	config, err := sr.Gate(id)
	return &source{id: id, config: config}, err
}

// terms returns an error only if they cannot be read.
func (s *source) terms(ctx context.Context) (gate.Terms, error) {
	terms, err := s.config.Terms(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && terms.Server != s.record {
		s.record = terms.Server
		s.secrets, s.sensitive = newestFirst(s.record.Secrets(), s.secrets), newestFirst(s.record.Sensitive(), s.sensitive)
	}
	return terms, err
}

func newestFirst(present, earlier []secret.Text) []secret.Text {
	for _, e := range earlier {
		if len(present) < maxCredentials && !slices.ContainsFunc(present, e.Equal) {
			present = append(present, e)
		}
	}
	return present
}

// available returns the terms, and why the server may not be asked now.
func (s *source) available(ctx context.Context) (gate.Terms, error) {
	terms, err := s.terms(ctx)
	switch {
	case err != nil:
		return terms, err
	case terms.Paused:
		return terms, agent.PausedError(s.id.Agent)
	}
	return terms, terms.Server.Usable()
}

// filter returns what takes credentials out of the server's JSON. It is for
// after a request, which may have renewed them.
func (s *source) filter(ctx context.Context, sub subscription.Subscription) (func(rawjson.Value) rawjson.Value, error) {
	_, err := s.terms(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	redactor := redact.New(redact.Options{Credentials: append(sub.Keys(), s.secrets...)})
	return func(v rawjson.Value) rawjson.Value {
		clean, _ := redacted(redactor, v)
		return clean
	}, err
}

// redacted treats all of v as prose: the protocol has no say inside an event's data.
func redacted(r *redact.Redactor, v rawjson.Value) (rawjson.Value, []redact.Finding) {
	const method = "event"
	m, findings := r.Message(jsonrpc.NewNotification(method, rawjson.Object{}.With("data", v)), method)
	if clean := m.Body.Get("data"); clean != nil {
		return clean, findings
	}
	return rawjson.Value("null"), findings
}

// explain words a failure, which may quote the server, so that it can be stored and shown.
func (s *source) explain(ctx context.Context, sub subscription.Subscription, failure error) string {
	text := failure.Error()
	if refusal, ok := errors.AsType[*jsonrpc.Error](failure); ok {
		text = describe(refusal)
	}
	_, _ = s.terms(ctx) // the last that could be read will have to do
	s.mu.Lock()
	defer s.mu.Unlock()
	return subscription.Truncate(redact.Scrub(text, append(sub.Keys(), s.sensitive...)), maxProblem)
}

// RedactFor returns e as an agent's redaction settings let it see it, and remembers
// the placeholders. It must not be called in a transaction.
func (sr *Subscriber) RedactFor(ctx context.Context, agent string, e subscription.Event) (subscription.Event, error) {
	reader, err := sr.Agents.Get(agent)
	if err != nil || !redact.UsesPlaceholders(reader.Redaction) {
		return e, err
	}
	ledger := placeholder.NewStore(sr.Vault, sr.Now)
	key, err := ledger.Key(ctx, agent)
	if err != nil {
		return subscription.Event{}, err
	}
	redactor := redact.New(redact.Options{Settings: reader.Redaction, Key: key})
	data, inData := redacted(redactor, e.Data)
	id, inID := redacted(redactor, rawjson.String(e.EventID))
	e.Data = data
	e.EventID, _ = id.Text()
	return e, ledger.Remember(ctx, redact.Origin{Agent: agent, Server: e.Server}, append(inData, inID...))
}
