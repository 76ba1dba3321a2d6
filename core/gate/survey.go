package gate

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// RefreshTools lists a server once, which stores its listing.
func RefreshTools(ctx context.Context, config Config) error {
	g := New(config, upstream.NoClient{})
	defer g.Close()
	v, err := g.view()
	if err != nil {
		return err
	}
	_, err = g.list(ctx, jsonrpc.Message{})
	if config.OnRefreshed != nil && (err == nil || unknownMethod(err)) {
		config.OnRefreshed(ctx, *v.Server, g.link.Instructions())
	}
	switch _, answered := errors.AsType[*jsonrpc.Error](err); {
	case err == nil:
		return nil
	case unknownMethod(err):
		return g.observe(nil, true, true)
	case answered:
		err = fmt.Errorf("the server would not list its tools: %w", err)
	}
	return g.redactError(err, mcp.ListTools)
}

// Probe is what a server says of itself.
type Probe struct {
	Tools        []rawjson.Object
	Instructions string // not redacted
}

// ProbeTools lists a server that need not be stored, and pins nothing. The tools are
// those that a gate would pin. Of config it needs only Dial, StartTimeout and Now.
func ProbeTools(ctx context.Context, config Config, record server.Record) (offer Probe, err error) {
	record.Status = server.Connected // one that is not installed yet has no status to go by
	config.Terms = func(context.Context) (Terms, error) { return Terms{Server: &record}, nil }
	g := New(config, upstream.NoClient{})
	defer g.Close()
	v, err := g.view()
	if err != nil {
		return offer, err
	}
	found := newListing()
	err = mcp.WalkPages(func(params rawjson.Object) (rawjson.Object, error) {
		answer, err := g.link.Fetch(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.ListTools, params))
		if err != nil {
			return nil, err
		}
		page, err := found.add(answer, v, config.Now())
		for _, tool := range page {
			offer.Tools = append(offer.Tools, redact.ScrubJSON(tool.raw, v.credentials).Object())
		}
		return answer.Body, err
	})
	if unknownMethod(err) {
		err = nil
	}
	offer.Instructions = g.link.Instructions()
	return offer, err
}
