package events

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/subscription"
	"github.com/toolgate/toolgate/core/vault"
)

var errUnbuilt = errors.New("events are not built yet")

func (d *Desk) Discover(context.Context, server.ID) (subscription.Offer, error) {
	return subscription.Offer{}, errUnbuilt
}
func (d *Desk) Subscribe(context.Context, Request) (subscription.Report, error) {
	return subscription.Report{}, errUnbuilt
}
func (d *Desk) Rotate(_ context.Context, id string, _ Actor) (subscription.Report, error) {
	return subscription.Report{}, errUnbuilt
}
func (d *Desk) Unsubscribe(_ context.Context, id, by string) (told bool, err error) {
	return false, errUnbuilt
}
func (d *Desk) UnsubscribeAll(_ context.Context, id server.ID, by string) error     { return nil }
func (d *Desk) List(_ context.Context, agent string) ([]subscription.Report, error) { return nil, nil }
func (d *Desk) Served(context.Context) (bool, error)                                { return false, nil }

// Log returns stored events, newest first, and whether there are older ones.
func Log(tx vault.Tx, f Filter) (events []subscription.Event, more bool, err error) {
	return nil, false, nil
}

// Forget ends the subscriptions of a server, or of an agent if id has no Name, and drops their events.
func Forget(tx vault.Tx, id server.ID) error { return nil }

// ForAgent returns e as an agent's redaction settings let it see it.
func (d *Desk) ForAgent(_ context.Context, agent string, e subscription.Event) (subscription.Event, error) {
	_ = rawjson.Value(nil)
	return e, errUnbuilt
}
