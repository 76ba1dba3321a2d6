package subscription

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
)

// EventType is a kind of event, as its server describes it.
type EventType struct {
	Name        string     `json:"name"`
	Description string     `json:"description"`
	Delivery    []Delivery `json:"delivery"`
	// Arguments and Payload are JSON schemas.
	Arguments rawjson.Value `json:"input_schema,omitzero"`
	Payload   rawjson.Value `json:"payload_schema,omitzero"`
}

// Listing is a server's list of event types.
type Listing struct {
	Types []EventType `json:"events"`
	// Partial is set if the server has more types than were read.
	Partial bool `json:"partial"`
}

// Find returns the type of that name.
func (l Listing) Find(name string) (EventType, bool) {
	at := slices.IndexFunc(l.Types, func(t EventType) bool { return t.Name == name })
	if at < 0 {
		return EventType{}, false
	}
	return l.Types[at], true
}

// Lacks reports whether the listing proves that there is no such type. An empty or partial listing
// proves nothing.
func (l Listing) Lacks(name string) bool {
	_, listed := l.Find(name)
	return !listed && !l.Partial && len(l.Types) > 0
}

// Offers reports whether the listing names this delivery for the type.
func (l Listing) Offers(name string, by Delivery) bool {
	t, _ := l.Find(name)
	return slices.Contains(t.Delivery, by)
}

// ChooseDelivery returns the delivery to use for the named types, or an error if the listing rules the
// request out. Public is the gateway's public address. If no delivery is requested, it is a webhook
// where there is a public address, and otherwise as for Auto.
func (l Listing) ChooseDelivery(requested Delivery, names []string, public string) (Delivery, error) {
	if at := slices.IndexFunc(names, l.Lacks); at >= 0 {
		return "", fmt.Errorf("the server has no event %q", names[at])
	}
	publicErr := CheckPublicURL(public)
	switch {
	case requested == Webhook && publicErr != nil:
		return "", fmt.Errorf("a webhook needs public_base_url under [mcp_events], or public_url under [gateway], in config.toml: %w", publicErr)
	case requested == "" && publicErr == nil:
		return Webhook, l.checkDelivery(Webhook, names)
	case requested == Webhook, requested == Push, requested == Poll:
		return requested, l.checkDelivery(requested, names)
	case requested != "" && requested != Auto:
		return "", errors.New("the delivery must be webhook, poll, push or auto")
	}
	candidates := []Delivery{Webhook, Push, Poll}
	if publicErr != nil {
		candidates = candidates[1:]
	}
	for _, by := range candidates {
		if !slices.ContainsFunc(names, func(name string) bool { return !l.Offers(name, by) }) {
			return by, nil
		}
	}
	for _, by := range slices.Backward(candidates) { // The listing does not decide, so the server is left to refuse.
		if l.checkDelivery(by, names) == nil {
			return by, nil
		}
	}
	if l.checkDelivery(Webhook, names) == nil {
		return l.ChooseDelivery(Webhook, names, public)
	}
	return "", errors.New("these events have no delivery in common: subscribe to them one by one")
}

// checkDelivery returns an error if the listing says that one of the types does not have this
// delivery.
func (l Listing) checkDelivery(by Delivery, names []string) error {
	for _, name := range names {
		if t, _ := l.Find(name); len(t.Delivery) > 0 && !slices.Contains(t.Delivery, by) {
			return fmt.Errorf("the server does not offer %q by %s: choose a delivery among %v, or auto", name, by, t.Delivery)
		}
	}
	return nil
}
