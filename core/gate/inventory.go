package gate

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Inventory is all pages of one of a server's lists, as the server gave them.
// It is read through [Gate.Show], so it can be kept while the rules change.
type Inventory struct {
	list  mcp.List
	tools *listing
	items []rawjson.Value // of any other list
}

// Take reads a list from the server, in the era and with the capabilities of a
// client's request. A server that does not know the method has an empty one.
func (g *Gate) Take(ctx context.Context, list mcp.List, like jsonrpc.Message) (*Inventory, error) {
	if v, err := g.view(); err != nil {
		return nil, refusal(err.Error())
	} else if v.Paused {
		return nil, v.pausedRefusal()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, g.config.StartTimeout+listingTimeout, errors.New("it did not answer in time"))
	defer cancel()
	inventory := &Inventory{list: list}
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
			return fmt.Errorf("its list of %s is larger than %d MiB", list.Member, maxListingBytes>>20)
		}
		items = append(items, answer.Body.Get(list.Member).Elements()...)
		return nil
	})
	return items, err
}

// Show returns what the agent may see of an inventory now. It does not contact the server.
func (g *Gate) Show(inventory *Inventory) ([]rawjson.Value, error) {
	v, err := g.view()
	if err != nil {
		return nil, err
	}
	var items []rawjson.Value
	switch {
	case v.Paused:
		return nil, v.pausedRefusal()
	case inventory.tools != nil:
		items = v.callable(inventory.tools.entries, inventory.tools.tools)
	case v.Agent.Policy.DecideServer(v.Server.Name).Verdict != policy.Block:
		items = inventory.items
	}
	member := inventory.list.Member
	answer := jsonrpc.NewResult(jsonrpc.NewID(), rawjson.Object{}.With(member, rawjson.Array(items...)))
	clean, err := g.redact(answer, inventory.list.Method, "")
	return clean.Body.Get(member).Elements(), err
}

// Names returns the name of each tool or prompt, whether it may be shown or not.
func (inventory *Inventory) Names() (names []string) {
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
	clean, withheld := g.redact(jsonrpc.NewFailure(nil, err), method, "")
	if withheld != nil {
		return withheld
	}
	return clean.Err()
}
