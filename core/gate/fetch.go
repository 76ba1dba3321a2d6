package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// This file has the listings that Toolgate itself asks a server for.

// listTimeout is how long a listing may take, on top of the time that the server may take to start.
const listTimeout = 3 * time.Minute

// ServerList is all pages of one of a server's lists, as the server gave them.
// It is read through [Gate.Visible], so it can be kept while the rules change.
type ServerList struct {
	kind  mcp.List
	tools *toolList       // is set for a list of tools
	items []rawjson.Value // are those of any other list
}

// Names returns the name of each tool or prompt, whether it may be shown or not.
func (l *ServerList) Names() (names []string) {
	if l.tools != nil {
		for _, tool := range l.tools.entries {
			names = append(names, tool.definition.Name)
		}
	}
	for _, item := range l.items {
		if name, named := item.Get("name").Text(); named {
			names = append(names, name)
		}
	}
	return names
}

// List reads a list from the server, in the era and with the capabilities of a
// client's request. A server that does not know the method has an empty list.
func (g *Gate) List(ctx context.Context, kind mcp.List, like jsonrpc.Message) (*ServerList, error) {
	if _, err := g.snapshotFor(g.principalOf(ctx)); err != nil {
		return nil, err
	}
	ctx, cancel := g.withListTimeout(ctx)
	defer cancel()
	list := &ServerList{kind: kind}
	var err error
	if kind.Method == mcp.ListTools {
		generation := g.tools.generation.Load()
		if list.tools, err = g.fetchTools(ctx, like); err == nil {
			g.tools.setIfIdle(list.tools.tools, generation)
		}
	} else {
		list.items, err = g.fetchItems(ctx, kind, like)
	}
	if err == nil || isUnknownMethod(err) {
		return list, nil
	}
	return nil, g.redactError(err, kind.Method)
}

// Visible returns what the context's principal may see of a list now. It does not contact the server.
func (g *Gate) Visible(ctx context.Context, list *ServerList) ([]rawjson.Value, error) {
	who := g.principalOf(ctx)
	s, err := g.snapshotFor(who)
	if err != nil {
		return nil, err
	}
	var items []rawjson.Value
	if list.tools != nil {
		items = s.visibleTools(who, list.tools.entries, list.tools.tools)
	} else if s.rules(who).DecideServer(s.Server.Name).Verdict != policy.Block {
		items = list.items
	}
	answer := jsonrpc.NewResult(jsonrpc.NewID(), rawjson.Object{}.With(list.kind.Field, rawjson.Array(items...)))
	clean, err := g.redact(answer, list.kind.Method, "")
	return clean.Body.Get(list.kind.Field).Elements(), err
}

// snapshotFor returns the terms, or the refusal that any request of the principal would get.
func (g *Gate) snapshotFor(who policy.Principal) (*snapshot, error) {
	switch s, err := g.snapshot(); {
	case err != nil:
		return nil, g.refusalFor(err)
	case s.Agent != nil && !g.serves(s, who):
		return nil, refusal(principalRule)
	case s.Paused:
		return nil, g.pausedRefusal(s)
	default:
		return s, nil
	}
}

// WordedFor returns the config with the wording that ctx carries, if it carries one. A connection
// that the gate opens gets that wording too, for what the sandbox adds to a server's answers.
func (c Config) WordedFor(ctx context.Context) Config {
	if wording, dial := problem.WordingOf(ctx, nil), c.Dial; wording != nil && dial != nil {
		c.Wording = wording
		c.Dial = func(ctx context.Context, s server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
			return dial(problem.WithWording(ctx, wording), s, receive)
		}
	}
	return c
}

// RefreshTools starts a server, lists its tools, and stores the listing with its pins.
func RefreshTools(ctx context.Context, config Config) error {
	g := New(config.WordedFor(ctx), upstream.NoClient{})
	defer g.Close()
	s, err := g.snapshot()
	if err != nil {
		return err
	}
	_, err = g.fetchTools(ctx, jsonrpc.Message{})
	if config.OnRefreshed != nil && (err == nil || isUnknownMethod(err)) {
		config.OnRefreshed(ctx, *s.Server, g.link.Instructions())
	}
	switch _, answered := errors.AsType[*jsonrpc.Error](err); {
	case err == nil:
		return nil
	case isUnknownMethod(err):
		return g.pinTools(nil, true, true)
	case answered:
		err = fmt.Errorf("the server would not list its tools: %w", err)
	}
	return g.redactError(err, mcp.ListTools)
}

// Probe is what a server says of itself.
type Probe struct {
	Tools []rawjson.Object
	// Instructions are not redacted.
	Instructions string
}

// ProbeTools lists a server that need not be stored, and pins nothing. The tools are
// those that a gate would pin. Of config it uses only Dial, StartTimeout, Log and Now.
func ProbeTools(ctx context.Context, config Config, record server.Record) (probe Probe, err error) {
	record.Status = server.Connected // A server that is not installed yet has no status of its own.
	config.Terms = func(context.Context) (Terms, error) { return Terms{Server: &record}, nil }
	g := New(config.WordedFor(ctx), upstream.NoClient{})
	defer g.Close()
	s, err := g.snapshot()
	if err != nil {
		return probe, err
	}
	list, err := g.fetchTools(ctx, jsonrpc.Message{})
	for _, tool := range list.entries {
		probe.Tools = append(probe.Tools, redact.ScrubJSON(tool.raw, s.credentials).Object())
	}
	if isUnknownMethod(err) {
		err = nil
	}
	probe.Instructions = g.link.Instructions()
	return probe, err
}

func (g *Gate) withListTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, g.config.StartTimeout+listTimeout, errors.New("it did not answer in time"))
}

// fetchTools reads all tools and pins them. With an error it returns the tools read so far.
func (g *Gate) fetchTools(ctx context.Context, like jsonrpc.Message) (*toolList, error) {
	list := newToolList()
	err := g.fetchPages(ctx, mcp.ListTools, like, func(answer jsonrpc.Message) error {
		_, err := list.add(answer, g.snapshotForAnswer(), g.config.Now())
		return err
	})
	if err == nil {
		err = g.pinTools(list.entries, true, true)
	}
	return list, err
}

func (g *Gate) fetchItems(ctx context.Context, kind mcp.List, like jsonrpc.Message) (items []rawjson.Value, err error) {
	size := 0
	err = g.fetchPages(ctx, kind.Method, like, func(answer jsonrpc.Message) error {
		if size += len(answer.Raw); size > maxListBytes {
			return fmt.Errorf("its list of %s is larger than %d MiB", kind.Field, maxListBytes>>20)
		}
		items = append(items, answer.Body.Get(kind.Field).Elements()...)
		return nil
	})
	return items, err
}

// fetchPages reads all pages, in the era and with the capabilities of a client's request.
func (g *Gate) fetchPages(ctx context.Context, method string, like jsonrpc.Message, read func(jsonrpc.Message) error) error {
	return mcp.WalkPages(func(params rawjson.Object) (rawjson.Object, error) {
		answer, err := g.link.Fetch(ctx, NewRequestLike(like, method, params))
		if err != nil {
			return nil, err
		}
		return answer.Body, read(answer)
	})
}

// NewRequestLike makes a request of Toolgate's own, in the era and with the capabilities of a client's.
func NewRequestLike(like jsonrpc.Message, method string, params rawjson.Object) jsonrpc.Message {
	var meta rawjson.Object
	for _, key := range []string{mcp.MetaVersion, mcp.MetaCapabilities, mcp.MetaClient} {
		meta = meta.With(key, mcp.Meta(like).Get(key))
	}
	return mcp.WithMeta(jsonrpc.NewRequest(jsonrpc.NewID(), method, params), meta)
}
