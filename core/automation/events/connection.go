package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/placeholder"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxCredentials is how many of a server's current and earlier credentials are redacted.
	maxCredentials   = 64
	maxProblemLength = 400
	// saveOutcomeTimeout bounds how long a busy store delays a request's answer.
	saveOutcomeTimeout = 2 * time.Second
)

// source is a server that events come from. It remembers the credentials that the server has had, to
// redact them.
type source struct {
	id     server.ID
	config gate.Config
	// answered tells the leader that the server works.
	answered signal

	mu                 sync.Mutex
	record             *server.Record
	secrets, sensitive []secret.Text
}

func (sr *Subscriber) source(id server.ID) (*source, error) {
	config, err := sr.Gate(id)
	return &source{id: id, config: config, answered: make(signal, 1)}, err
}

// terms reads the server's current record, and remembers its credentials.
func (s *source) terms(ctx context.Context) (gate.Terms, error) {
	terms, err := s.config.Terms(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && terms.Server != s.record {
		s.record = terms.Server
		s.secrets, s.sensitive = mergeCredentials(s.record.Secrets(), s.secrets), mergeCredentials(scan.Masked(*s.record).Hidden, s.sensitive)
	}
	return terms, err
}

// mergeCredentials appends to the present credentials those earlier ones that fit.
func mergeCredentials(present, earlier []secret.Text) []secret.Text {
	for _, e := range earlier {
		if len(present) < maxCredentials && !slices.ContainsFunc(present, e.Equal) {
			present = append(present, e)
		}
	}
	return present
}

// checkAvailable returns the terms, with an error if the server may not be used now.
func (s *source) checkAvailable(ctx context.Context) (gate.Terms, error) {
	terms, err := s.terms(ctx)
	switch {
	case err != nil:
		return terms, err
	case terms.Paused:
		return terms, agent.PausedError(s.id.Agent)
	}
	return terms, terms.Server.Usable()
}

// checkAddress returns an error if the server is no longer the one that the subscription was made for,
// as after a restore. That one's cursors, arguments and webhook secret must not reach another.
func (s *source) checkAddress(ctx context.Context, sub subscription.Subscription) error {
	terms, err := s.terms(ctx)
	if err != nil || sub.AddressDigest == "" || sub.AddressDigest == terms.Server.AddressDigest() {
		return err
	}
	return problem.New(problem.Conflict, "the subscription was made for a server at %s, and %s now has another address", sub.Host, sub.Server).With(
		problem.Do("subscribe again, but first end this subscription", problem.Unsubscribe, sub.Agent, sub.ID))
}

// credentialFilter returns a function that redacts credentials from the server's JSON. Call it after
// the request, which may have renewed them.
func (s *source) credentialFilter(ctx context.Context, sub subscription.Subscription) (func(rawjson.Value) rawjson.Value, error) {
	_, err := s.terms(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	redactor := redact.New(redact.Options{Credentials: append(sub.SigningKeys(), s.secrets...)})
	return func(v rawjson.Value) rawjson.Value {
		clean, _ := redactJSON(redactor, v)
		return clean
	}, err
}

// redactJSON redacts all of v. It wraps v in a message, so that none of its members is taken for a
// part of the protocol and skipped.
func redactJSON(r *redact.Redactor, v rawjson.Value) (rawjson.Value, []redact.Finding) {
	const method = "event"
	m, findings := r.Message(jsonrpc.NewNotification(method, rawjson.Object{}.With("data", v)), method)
	if clean := m.Body.Get("data"); clean != nil {
		return clean, findings
	}
	return rawjson.Value("null"), findings
}

// sanitize redacts and shortens a failure, which may quote the server, so that it can be stored and
// shown. Its remedies are kept.
func (s *source) sanitize(ctx context.Context, sub subscription.Subscription, failure error) *problem.Problem {
	if refusal, ok := errors.AsType[*jsonrpc.Error](failure); ok {
		failure = errors.New(describeRefusal(refusal))
	}
	_, _ = s.terms(ctx) // If this fails, the credentials that were last read are used.
	s.mu.Lock()
	defer s.mu.Unlock()
	return problem.Flatten(failure, func(text string) string {
		return subscription.Truncate(redact.Scrub(text, append(sub.SigningKeys(), s.sensitive...)), maxProblemLength)
	})
}

// RedactFor applies an agent's redaction settings to an event, and stores the placeholders. It must
// not be called in a transaction.
func (sr *Subscriber) RedactFor(ctx context.Context, agent string, e subscription.Event) (subscription.Event, error) {
	reader, err := sr.Agents.Get(agent)
	if err != nil || !redact.UsesPlaceholders(reader.Redaction) {
		return e, err
	}
	placeholders := placeholder.NewStore(sr.Vault, sr.Now)
	key, err := placeholders.Key(ctx, agent)
	if err != nil {
		return subscription.Event{}, err
	}
	redactor := redact.New(redact.Options{Settings: reader.Redaction, Key: key})
	data, inData := redactJSON(redactor, e.Data)
	id, inID := redactJSON(redactor, rawjson.String(e.EventID))
	e.Data = data
	e.EventID, _ = id.Text()
	return e, placeholders.Remember(ctx, redact.Origin{Agent: agent, Server: e.Server}, append(inData, inID...))
}

const (
	// maxPages is the most pages of a server's listing that are read.
	maxPages = 10
	// maxTypes is the most event types that are read from a listing, or named by one subscription.
	maxTypes = 200
	// requestTimeout is how long a server has to answer, or to open a stream.
	requestTimeout = 30 * time.Second

	maxDescription, maxSchema = 4 << 10, 64 << 10
)

var errTimeout = fmt.Errorf("the server did not answer within %v", requestTimeout)

// connection is a session with a source. Its link must be closed.
type connection struct {
	*source
	link     *upstream.Link
	discover jsonrpc.Message
}

// notificationHandler passes on a server's notifications about events. Their kind is the last part of
// the method's name.
type notificationHandler struct {
	upstream.NoClient
	handle func(kind string, body rawjson.Object)
}

func (l notificationHandler) Notify(m jsonrpc.Message) {
	if kind, ours := strings.CutPrefix(m.Method, notificationPrefix); ours && l.handle != nil {
		l.handle(kind, m.Body)
	}
}

// connect returns a connection that dials on its first request. Handle may be nil, and may block.
func (s *source) connect(handle func(kind string, body rawjson.Object)) *connection {
	dial := func(ctx context.Context, receive func(jsonrpc.Message)) (ports.Connection, error) {
		terms, err := s.terms(ctx)
		if err == nil {
			err = terms.Server.Usable()
		}
		if err != nil {
			return nil, err
		}
		// What the sandbox adds to a failure is stored, and then read in any interface, so it names no command.
		ctx = problem.WithWording(ctx, func(r problem.Remedy) string { return r.Advice })
		return s.config.Dial(ctx, *terms.Server, receive)
	}
	return &connection{
		source: s, discover: modernRequest(mcp.Discover, nil),
		link: upstream.New(upstream.Config{Dial: dial, Client: notificationHandler{handle: handle}, ToolsChanged: func() {}, OnOutcome: s.noteOutcome}),
	}
}

// noteOutcome stores whether the server works, as a gate does for calls.
func (s *source) noteOutcome(method string, outcome error) {
	if s.config.SaveFailure == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), saveOutcomeTimeout)
	defer cancel()
	terms, err := s.terms(ctx)
	if err != nil || outcome == nil && (terms.Failure == nil || !gate.Disproves(method, terms.Failure)) {
		return
	}
	var failure *server.Failure
	if outcome != nil {
		s.mu.Lock()
		failure = gate.NewFailure(*terms.Server, method, outcome, s.sensitive, s.config.Now())
		s.mu.Unlock()
	}
	_ = s.config.SaveFailure(ctx, *terms.Server, failure) // No event depends on it, and the next outcome tries again.
}

func modernRequest(method string, params rawjson.Object) jsonrpc.Message {
	meta := rawjson.Object{}.
		With(mcp.MetaVersion, rawjson.String(mcp.ModernVersion)).
		With(mcp.MetaCapabilities, rawjson.Value(`{"extensions":{"`+extension+`":{}}}`)).
		With(mcp.MetaClient, mcp.ToolgateInfo())
	return jsonrpc.NewRequest(jsonrpc.NewID(), method, params.With("_meta", meta.Value()))
}

// capability is what a server declares about events. Sketch is set if it follows the earlier sketch of
// the protocol.
type capability struct{ sketch, listChanged bool }

// handshake precedes every request, so that each session opens with server/discover: a Beta server
// declares no events in its answer to initialize. The link caches the answer.
func (conn *connection) handshake(ctx context.Context) (capability, error) {
	answer, err := conn.link.Fetch(ctx, conn.discover)
	if err != nil {
		return capability{}, problem.Flatten(err, nil) // This hides the error's code, which must not terminate a feed.
	}
	capabilities := answer.Body.Get("capabilities")
	declared := capabilities.Get("extensions", extension)
	sketch := !declared.IsObject()
	if sketch {
		declared = capabilities.Get("events")
	}
	if !declared.IsObject() {
		conn.link.Reset()
		return capability{}, fmt.Errorf("server %s does not declare MCP Events, so it has none to subscribe to", conn.id.Name)
	}
	return capability{sketch, declared.Get("listChanged").IsTrue()}, nil
}

// request sends a request and returns its result. Its error may quote the server.
func (conn *connection) request(ctx context.Context, method string, params rawjson.Object) (rawjson.Object, error) {
	if _, err := conn.checkAvailable(ctx); err != nil && method != unsubscribeMethod {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, errTimeout)
	defer cancel()
	if _, err := conn.handshake(ctx); err != nil {
		return nil, err
	}
	answer, err := conn.link.Fetch(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), method, params))
	if err == nil {
		conn.answered.notify()
	}
	return answer.Body, err
}

// list reads the server's listing. With an error, it returns the types read so far as a partial
// listing.
func (conn *connection) list(ctx context.Context) (subscription.Listing, error) {
	listing, params := subscription.Listing{Partial: true}, rawjson.Object{}
	for range maxPages {
		page, err := conn.request(ctx, listMethod, params)
		if err != nil {
			return listing, err
		}
		clean, err := conn.credentialFilter(ctx, subscription.Subscription{})
		if err != nil {
			return listing, err
		}
		for _, entry := range clean(page.Get("events")).Elements() {
			t := parseEventType(entry.Object())
			if _, repeated := listing.Find(t.Name); repeated || checkName(t.Name) != nil {
				continue
			}
			if len(listing.Types) == maxTypes {
				return listing, nil
			}
			listing.Types = append(listing.Types, t)
		}
		next := page.Get("nextCursor")
		if listing.Partial = next.IsString() && !next.Is(""); !listing.Partial {
			break
		}
		params = params.With("cursor", next)
	}
	return listing, nil
}

func parseEventType(entry rawjson.Object) (t subscription.EventType) {
	schema := func(name string) rawjson.Value {
		if v := entry.Get(name); v.IsObject() && len(v) <= maxSchema {
			return slices.Clone(v)
		}
		return nil
	}
	t.Name, _ = entry.Get("name").Text()
	description, _ := entry.Get("description").Text()
	t.Description, t.Arguments, t.Payload = strings.Clone(subscription.Truncate(description, maxDescription)), schema("inputSchema"), schema("payloadSchema")
	offered := entry.Get("delivery").Elements()
	for _, by := range []subscription.Delivery{subscription.Webhook, subscription.Push, subscription.Poll} {
		if slices.ContainsFunc(offered, func(v rawjson.Value) bool { return v.Is(string(by)) }) {
			t.Delivery = append(t.Delivery, by)
		}
	}
	return t
}

// unsubscribe tells the server to stop delivering a feed to a callback. It also returns nil if the
// server has ended the feed already.
func (conn *connection) unsubscribe(ctx context.Context, f subscription.Feed, callback string) error {
	delivery := rawjson.Object{}.With("url", rawjson.String(callback))
	_, err := conn.request(ctx, unsubscribeMethod, feedParams(f).With("delivery", delivery.Value()))
	if terminated, _ := terminatesFeed(err); terminated {
		return nil
	}
	return err
}
