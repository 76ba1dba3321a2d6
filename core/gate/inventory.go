package gate

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// ServerList is all pages of one of a server's lists, as the server gave them.
// It is read through [Gate.Visible], so it can be kept while the rules change.
type ServerList struct {
	list  mcp.List
	tools *listing
	items []rawjson.Value // of any other list
}

// List reads a list from the server, in the era and with the capabilities of a
// client's request. A server that does not know the method has an empty one.
func (g *Gate) List(ctx context.Context, list mcp.List, like jsonrpc.Message) (*ServerList, error) {
	if v, err := g.view(); err != nil {
		return nil, refusal(g.describe(err))
	} else if v.Paused {
		return nil, g.pausedRefusal(v)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, g.config.StartTimeout+listingTimeout, errors.New("it did not answer in time"))
	defer cancel()
	inventory := &ServerList{list: list}
	var err error
	if list.Method == mcp.ListTools {
		generation := g.catalogue.generation.Load()
		if inventory.tools, err = g.list(ctx, like); err == nil {
			g.catalogue.offer(inventory.tools.tools, generation)
		}
	} else {
		inventory.items, err = g.listItems(ctx, list, like)
	}
	if err == nil || unknownMethod(err) {
		return inventory, nil
	}
	return nil, g.redactError(err, list.Method)
}

func (g *Gate) listItems(ctx context.Context, list mcp.List, like jsonrpc.Message) (items []rawjson.Value, err error) {
	size := 0
	err = g.fetchPages(ctx, list.Method, like, func(answer jsonrpc.Message) error {
		if size += len(answer.Raw); size > maxListingBytes {
			return fmt.Errorf("its list of %s is larger than %d MiB", list.Field, maxListingBytes>>20)
		}
		items = append(items, answer.Body.Get(list.Field).Elements()...)
		return nil
	})
	return items, err
}

// Visible returns what the agent may see of an inventory now. It does not contact the server.
func (g *Gate) Visible(inventory *ServerList) ([]rawjson.Value, error) {
	v, err := g.view()
	if err != nil {
		return nil, err
	}
	var items []rawjson.Value
	switch {
	case v.Paused:
		return nil, g.pausedRefusal(v)
	case inventory.tools != nil:
		items = v.callable(inventory.tools.entries, inventory.tools.tools)
	case v.Agent.Policy.DecideServer(v.Server.Name).Verdict != policy.Block:
		items = inventory.items
	}
	member := inventory.list.Field
	answer := jsonrpc.NewResult(jsonrpc.NewID(), rawjson.Object{}.With(member, rawjson.Array(items...)))
	clean, err := g.redact(answer, inventory.list.Method, "")
	return clean.Body.Get(member).Elements(), err
}

// Names returns the name of each tool or prompt, whether it may be shown or not.
func (inventory *ServerList) Names() (names []string) {
	if inventory.tools != nil {
		for _, tool := range inventory.tools.entries {
			names = append(names, tool.definition.Name)
		}
	}
	for _, item := range inventory.items {
		if name, named := item.Get("name").Text(); named {
			names = append(names, name)
		}
	}
	return names
}

// redactError makes an error that may quote the server fit to be shown.
func (g *Gate) redactError(err error, method string) error {
	clean, withheld := g.redact(g.failure(nil, err), method, "")
	if withheld != nil {
		return withheld
	}
	return clean.Err()
}
