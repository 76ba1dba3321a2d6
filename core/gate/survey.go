package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/upstream"
)

// Survey lists a server once, which stores its listing.
func Survey(ctx context.Context, config Config) error {
	g := New(config, upstream.Nobody{})
	defer g.Close()
	if _, err := g.view(); err != nil {
		return err
	}
	_, err := g.list(ctx, jsonrpc.Message{})
	switch answer, answered := errors.AsType[*jsonrpc.Error](err); {
	case err == nil:
		return nil
	case answered && answer.Code == jsonrpc.CodeUnknownMethod:
		return g.observe(nil, true, true)
	case answered:
		err = fmt.Errorf("the server would not list its tools: %w", err)
	}
	return g.redactError(err, mcp.ListTools)
}

// Explain returns the explainer of an agent's server. It asks the server if
// there is no stored listing, or a fresh one is wanted. If that fails, the
// explainer beside the error has the stored listing.
func Explain(ctx context.Context, config Config, owner *agent.Agent, name string, fresh bool) (e Explainer, err error) {
	id := server.ID{Agent: owner.Name, Name: name}
	e = Explainer{Agent: owner, Lane: config.Lane, Server: name}
	if e.Listing, err = config.Pins.Listing(ctx, id); err != nil || !fresh && !e.Listing.Time.IsZero() {
		return e, err
	}
	switch err := Survey(ctx, config); {
	case err == nil:
	case e.Listing.Time.IsZero():
		return e, fmt.Errorf("%s: %w", name, err)
	default:
		return e, fmt.Errorf("%s: %w\nWhat is shown is its listing of %s", name, err, e.Listing.Time.Local().Format(time.DateTime))
	}
	e.Listing, err = config.Pins.Listing(ctx, id)
	return e, err
}
