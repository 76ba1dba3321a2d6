package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

const (
	// MaxPages is the most pages that are read of a server's list.
	MaxPages = 10
	// MaxTypes is the most types that are read of it, and that one subscription may name.
	MaxTypes = 200
	// RequestTimeout is how long a server has for an answer, or to open a stream.
	RequestTimeout = 30 * time.Second

	maxDescription, maxSchema = 4 << 10, 64 << 10
)

var errTimeout = fmt.Errorf("the server did not answer within %v", RequestTimeout)

// peer is a connection to a source, which must be closed.
type peer struct {
	*source
	link     *upstream.Link
	greeting jsonrpc.Message
}

// listener takes a server's notifications about events, by the last part of their names.
type listener struct {
	upstream.NoClient
	hear func(kind string, body rawjson.Object)
}

func (l listener) Notify(m jsonrpc.Message) {
	if kind, ours := strings.CutPrefix(m.Method, notificationKind); ours && l.hear != nil {
		l.hear(kind, m.Body)
	}
}

// connect dials for the first request. Hear may be nil, and may block.
func (s *source) connect(hear func(kind string, body rawjson.Object)) *peer {
	dial := func(ctx context.Context, receive func(jsonrpc.Message)) (ports.Connection, error) {
		terms, err := s.terms(ctx)
		if err == nil {
			err = terms.Server.Usable()
		}
		if err != nil {
			return nil, err
		}
		return s.config.Dial(ctx, *terms.Server, receive)
	}
	return &peer{
		source: s, greeting: modernRequest(mcp.Discover, nil),
		link: upstream.New(upstream.Config{Dial: dial, Client: listener{hear: hear}, ToolsChanged: func() {}}),
	}
}

func modernRequest(method string, params rawjson.Object) jsonrpc.Message {
	meta := rawjson.Object{}.
		With(mcp.MetaVersion, rawjson.String(mcp.ModernVersion)).
		With(mcp.MetaCapabilities, rawjson.Value(`{"extensions":{"`+extension+`":{}}}`)).
		With(mcp.MetaClient, mcp.ToolgateInfo())
	return jsonrpc.NewRequest(jsonrpc.NewID(), method, params.With("_meta", meta.Value()))
}

// capability is how a server declares events.
type capability struct{ sketch, listChanged bool }

// greet comes before every request, so that each session opens in the modern
// way: to initialize, a Beta server shows no events. The link answers repeats itself.
func (p *peer) greet(ctx context.Context) (capability, error) {
	answer, err := p.link.Fetch(ctx, p.greeting)
	if err != nil {
		return capability{}, errors.New(err.Error()) // a refusal of the handshake says nothing about a feed
	}
	capabilities := answer.Body.Get("capabilities")
	declared := capabilities.Get("extensions", extension)
	sketch := !declared.IsObject()
	if sketch {
		declared = capabilities.Get("events")
	}
	if !declared.IsObject() {
		p.link.Reset()
		return capability{}, fmt.Errorf("server %s does not declare MCP Events, so it has none to subscribe to", p.id.Name)
	}
	return capability{sketch, declared.Get("listChanged").IsTrue()}, nil
}

// ask returns a request's result. Its error may quote the server.
func (p *peer) ask(ctx context.Context, method string, params rawjson.Object) (rawjson.Object, error) {
	if _, err := p.available(ctx); err != nil && method != unsubscribeMethod {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, RequestTimeout, errTimeout)
	defer cancel()
	if _, err := p.greet(ctx); err != nil {
		return nil, err
	}
	answer, err := p.link.Fetch(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), method, params))
	return answer.Body, err
}

// list returns beside an error what it had read by then, as a partial offer.
func (p *peer) list(ctx context.Context) (subscription.Listing, error) {
	offer, params := subscription.Listing{Partial: true}, rawjson.Object{}
	for range MaxPages {
		page, err := p.ask(ctx, listMethod, params)
		if err != nil {
			return offer, err
		}
		clean, err := p.filter(ctx, subscription.Subscription{})
		if err != nil {
			return offer, err
		}
		for _, entry := range clean(page.Get("events")).Elements() {
			t := typeOf(entry.Object())
			if _, repeated := offer.Find(t.Name); repeated || checkName(t.Name) != nil {
				continue
			}
			if len(offer.Types) == MaxTypes {
				return offer, nil
			}
			offer.Types = append(offer.Types, t)
		}
		next := page.Get("nextCursor")
		if offer.Partial = next.IsString() && !next.Is(""); !offer.Partial {
			break
		}
		params = params.With("cursor", next)
	}
	return offer, nil
}

func typeOf(entry rawjson.Object) (t subscription.Type) {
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

// leave tells the server to stop delivering a feed to a callback, and returns nil if it knows.
func (p *peer) leave(ctx context.Context, f subscription.Feed, callback string) error {
	delivery := rawjson.Object{}.With("url", rawjson.String(callback))
	_, err := p.ask(ctx, unsubscribeMethod, named(f).With("delivery", delivery.Value()))
	if over, _ := ending(err); over {
		return nil
	}
	return err
}
