package subscription

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server/address"
)

// CallbackPath is where a gateway takes deliveries. A subscription's id follows it.
const CallbackPath = "/webhook/mcp-events/"

// Type is a kind of event, as its server describes it.
type Type struct {
	Name        string     `json:"name"`
	Description string     `json:"description"`
	Delivery    []Delivery `json:"delivery"`
	// Arguments and Payload are JSON schemas.
	Arguments rawjson.Value `json:"input_schema,omitzero"`
	Payload   rawjson.Value `json:"payload_schema,omitzero"`
}

// Listing is a server's list of event types.
type Listing struct {
	Types []Type `json:"events"`
	// Partial says that the server has more than was read.
	Partial bool `json:"partial"`
}

// Find returns the type of that name.
func (o Listing) Find(name string) (Type, bool) {
	at := slices.IndexFunc(o.Types, func(t Type) bool { return t.Name == name })
	if at < 0 {
		return Type{}, false
	}
	return o.Types[at], true
}

// Lacks reports whether the list proves that there is no such type, which an empty or partial one cannot.
func (o Listing) Lacks(name string) bool {
	_, listed := o.Find(name)
	return !listed && !o.Partial && len(o.Types) > 0
}

// Offers reports whether the list says that a type comes by a delivery.
func (o Listing) Offers(name string, by Delivery) bool {
	t, _ := o.Find(name)
	return slices.Contains(t.Delivery, by)
}

// Choose settles how the named types are to come, and refuses what the list
// rules out. Public is the gateway's public address. An empty wish is the default.
func (o Listing) Choose(wish Delivery, names []string, public string) (Delivery, error) {
	if at := slices.IndexFunc(names, o.Lacks); at >= 0 {
		return "", fmt.Errorf("the server has no event %q: `toolgate events discover` lists those that it has", names[at])
	}
	unreachable := CheckPublicURL(public)
	switch {
	case wish == Webhook && unreachable != nil:
		return "", fmt.Errorf("a webhook needs public_base_url under [mcp_events], or public_url under [gateway], in config.toml: %w", unreachable)
	case wish == "" && unreachable == nil:
		return Webhook, o.admits(Webhook, names)
	case wish == Webhook, wish == Push, wish == Poll:
		return wish, o.admits(wish, names)
	case wish != "" && wish != Auto:
		return "", errors.New("the delivery is webhook, poll, push or auto")
	}
	candidates := []Delivery{Webhook, Push, Poll}
	if unreachable != nil {
		candidates = candidates[1:]
	}
	for _, by := range candidates {
		if !slices.ContainsFunc(names, func(name string) bool { return !o.Offers(name, by) }) {
			return by, nil
		}
	}
	for _, by := range slices.Backward(candidates) { // the list leaves it open, so the server is asked
		if o.admits(by, names) == nil {
			return by, nil
		}
	}
	if o.admits(Webhook, names) == nil {
		return o.Choose(Webhook, names, public)
	}
	return "", errors.New("these events have no delivery in common: subscribe to them one by one")
}

func (o Listing) admits(by Delivery, names []string) error {
	for _, name := range names {
		if t, _ := o.Find(name); len(t.Delivery) > 0 && !slices.Contains(t.Delivery, by) {
			return fmt.Errorf("the server does not offer %q by %s: choose a delivery among %v, or auto", name, by, t.Delivery)
		}
	}
	return nil
}

// CheckPublicURL returns why servers could not be told to deliver below an address.
func CheckPublicURL(text string) error {
	u, err := address.Parse(text)
	switch {
	case text == "":
		return errors.New("no public address is set")
	case err != nil || u.User != nil || strings.ContainsAny(text, "?#"):
		return errors.New("the public address must be a URL without a password, a query or a fragment")
	case u.Scheme != "https" && !address.IsLoopback(u.Hostname()):
		return errors.New("the public address must start with https://, or with http:// on loopback")
	}
	return nil
}

// Callback is where the server is to deliver.
func (s Subscription) Callback(public string) string {
	return strings.TrimRight(public, "/") + CallbackPath + s.ID
}
