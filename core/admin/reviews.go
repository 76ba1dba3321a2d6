package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

// Reviews lists the definitions that await a person.
type Reviews struct {
	Reviews []pin.Review `json:"reviews"`
}

// listReviews passes over an agent whose settings are broken, unless it is the one named.
func (c call) listReviews(ctx context.Context, p AnyAgent) (list Reviews, err error) {
	names := []string{p.Agent}
	if p.Agent == "" {
		if names, err = c.Agents.List(); err != nil {
			return list, err
		}
	}
	for _, name := range names {
		owner, err := c.agent(name)
		switch {
		case err != nil && p.Agent != "":
			return list, err
		case err != nil:
			continue
		}
		found, err := c.Pins.Reviews(ctx, server.ID{Agent: name}, owner.StrictPinning)
		if err != nil {
			return list, err
		}
		list.Reviews = append(list.Reviews, found...)
	}
	return list, nil
}

// ReviewDecision accepts or dismisses exactly the definitions that were shown with these ids.
type ReviewDecision struct {
	IDs    []string `json:"ids"`
	Accept *bool    `json:"accept"`
}

func (c call) decideReviews(ctx context.Context, p ReviewDecision) (None, error) {
	if p.Accept == nil {
		return None{}, problem.InField("accept", errors.New("say whether to accept: true or false"))
	}
	all, err := c.listReviews(ctx, AnyAgent{})
	if err != nil {
		return None{}, err
	}
	ids := slices.Compact(slices.Sorted(slices.Values(p.IDs)))
	chosen := slices.DeleteFunc(all.Reviews, func(r pin.Review) bool { return !slices.Contains(ids, r.ID) })
	switch {
	case len(ids) == 0 || len(chosen) < len(ids):
		return None{}, problem.InField("ids", errors.New("name changes that still await review, by their whole ids"))
	case *p.Accept:
		return None{}, c.Pins.Accept(ctx, c.caller.Name, chosen...)
	}
	return None{}, c.Pins.Dismiss(ctx, c.caller.Name, chosen...)
}

func (c call) resetPins(ctx context.Context, p OfServer) (None, error) {
	return None{}, c.Pins.Reset(ctx, c.caller.Name, p.id())
}
