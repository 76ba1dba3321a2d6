package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/core/field"
	"github.com/toolgate/toolgate/core/pin"
	"github.com/toolgate/toolgate/core/pinning"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/redact"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
)

// Reviews lists the definitions that await a person.
type Reviews struct {
	Reviews []pinning.Review `json:"reviews"`
}

// listReviews passes over an agent whose settings are broken, unless it is the one named.
func (c call) listReviews(ctx context.Context, p AnyAgent) (list Reviews, err error) {
	names := []string{p.Agent}
	if p.Agent == "" {
		if names, err = c.Installer.Agents.List(); err != nil {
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
		found, err := c.Installer.Pins.Reviews(ctx, server.ID{Agent: name}, owner.StrictPinning)
		if err != nil {
			return list, err
		}
		list.Reviews = append(list.Reviews, found...)
	}
	return list, nil
}

// showReviews hides the credentials that a server has put in its definitions. The
// gate has taken out only those of [server.MinSecretLength] or more.
func (c call) showReviews(ctx context.Context, p AnyAgent) (Reviews, error) {
	list, err := c.listReviews(ctx, p)
	if err != nil || len(list.Reviews) == 0 {
		return list, err
	}
	records, err := c.Installer.Servers(ctx, p.Agent)
	if err != nil {
		return Reviews{}, err
	}
	hidden := map[server.ID][]secret.Text{}
	for _, record := range records {
		hidden[record.ID] = record.Sensitive()
	}
	for _, r := range list.Reviews {
		secrets := hidden[server.ID{Agent: r.Agent, Name: r.Server}]
		for i, d := range r.Differences {
			shown := pin.Difference{Before: scrubJSON(d.Before, secrets), After: scrubJSON(d.After, secrets)}
			for _, name := range d.Path {
				shown.Path = append(shown.Path, scrubJSON(name, secrets))
			}
			r.Differences[i] = shown
		}
	}
	return list, nil
}

// scrubJSON gives a string if the value does not survive as JSON, as when the secret is a number.
func scrubJSON(value rawjson.Value, secrets []secret.Text) rawjson.Value {
	text := redact.Scrub(string(value), secrets)
	if text == string(value) {
		return value
	}
	if scrubbed, err := rawjson.Parse([]byte(text)); err == nil {
		return scrubbed
	}
	return rawjson.String(text)
}

// ReviewDecision accepts or dismisses exactly the definitions that were shown with these ids.
type ReviewDecision struct {
	IDs    []string `json:"ids"`
	Accept *bool    `json:"accept"`
}

func (c call) decideReviews(ctx context.Context, p ReviewDecision) (None, error) {
	if p.Accept == nil {
		return None{}, field.Blame("accept", errors.New("say whether to accept: true or false"))
	}
	all, err := c.listReviews(ctx, AnyAgent{})
	if err != nil {
		return None{}, err
	}
	ids := slices.Compact(slices.Sorted(slices.Values(p.IDs)))
	chosen := slices.DeleteFunc(all.Reviews, func(r pinning.Review) bool { return !slices.Contains(ids, r.ID) })
	switch {
	case len(ids) == 0 || len(chosen) < len(ids):
		return None{}, field.Blame("ids", errors.New("name changes that still await review, by their whole ids"))
	case *p.Accept:
		return None{}, c.Installer.Pins.Accept(ctx, c.caller.Name, chosen...)
	}
	return None{}, c.Installer.Pins.Dismiss(ctx, c.caller.Name, chosen...)
}

func (c call) resetPins(ctx context.Context, p OfServer) (None, error) {
	return None{}, c.Installer.Pins.Reset(ctx, c.caller.Name, p.id())
}
