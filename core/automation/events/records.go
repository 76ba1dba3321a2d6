package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

var (
	// Gateways watch subscriptions, so what changes with each event is kept apart, in feeds.
	subscriptions = vault.Declare[subscription.Subscription]("event_subscriptions", withSubscriptions, vault.KeepUnlessLost).Holding(vault.SubscriptionRows)
	feeds         = vault.Declare[subscription.Feed]("event_feeds", withSubscriptions, vault.KeepUnlessLost)
)

// ErrUnknown is for an id that no subscription has.
var ErrUnknown = errors.New("there is no such subscription: `toolgate events list` shows those that there are")

const idPrefix, idLength = "sub_", 20

// feedKey names the feed of a subscription's Names[at].
func feedKey(id string, at int) string { return fmt.Sprintf("%s/%03d", id, at) }

func subscriptionOf(tx vault.Tx, id string) (subscription.Subscription, error) {
	if len(id) != idLength || server.CheckName("", id) != nil { // not every text can be a key
		return subscription.Subscription{}, ErrUnknown
	}
	sub, found, err := subscriptions.Get(tx, id)
	if err == nil && !found {
		err = ErrUnknown
	}
	return sub, err
}

// record is all that is stored of a subscription, but for its events.
type record struct {
	subscription.Subscription
	feeds []subscription.Feed
}

func load(tx vault.Tx, id string) (r record, err error) {
	if r.Subscription, err = subscriptionOf(tx, id); err == nil {
		r.feeds, err = feeds.List(tx, id+"/")
	}
	return r, err
}

func (r record) save(tx vault.Tx) error {
	for at, f := range r.feeds {
		if err := feeds.Put(tx, feedKey(r.ID, at), f); err != nil {
			return err
		}
	}
	return subscriptions.Put(tx, r.ID, r.Subscription)
}

func remove(tx vault.Tx, id string) error {
	for _, key := range feeds.Keys(tx, id+"/") {
		if err := feeds.Delete(tx, key); err != nil {
			return err
		}
	}
	return subscriptions.Delete(tx, id)
}

// covers reports whether scope, in which an empty part means any, takes in an agent's server.
func covers(scope server.ID, agent, name string) bool {
	return cmp.Or(scope.Agent, agent) == agent && cmp.Or(scope.Name, name) == name
}

// within returns the subscriptions in a scope, oldest first.
func within(tx vault.Tx, scope server.ID) ([]subscription.Subscription, error) {
	all, err := subscriptions.List(tx, "")
	all = slices.DeleteFunc(all, func(s subscription.Subscription) bool { return !covers(scope, s.Agent, s.Server) })
	slices.SortFunc(all, func(a, b subscription.Subscription) int {
		return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID))
	})
	return all, err
}

// inScope is within, in a transaction of its own.
func (sr *Subscriber) inScope(ctx context.Context, scope server.ID) (subs []subscription.Subscription, err error) {
	err = sr.Vault.View(ctx, func(tx vault.Tx) (err error) {
		subs, err = within(tx, scope)
		return err
	})
	return subs, err
}

// List returns an agent's subscriptions, or everyone's, oldest first. It asks no server.
func (sr *Subscriber) List(ctx context.Context, agent string) ([]subscription.Report, error) {
	var records []record
	err := sr.Vault.View(ctx, func(tx vault.Tx) error {
		subs, err := within(tx, server.ID{Agent: agent})
		for _, sub := range subs {
			own, err := feeds.List(tx, sub.ID+"/")
			if err != nil {
				return err
			}
			records = append(records, record{sub, own})
		}
		return err
	})
	reports, states := make([]subscription.Report, len(records)), map[server.ID]error{}
	for i, r := range records {
		unavailable, known := states[r.Source()]
		if !known {
			var s *source
			if s, unavailable = sr.source(r.Source()); unavailable == nil {
				_, unavailable = s.available(ctx)
			}
			states[r.Source()] = unavailable
		}
		reports[i] = r.Report(sr.Now(), r.feeds, unavailable)
	}
	return reports, err
}

var withSubscriptions = vault.RemovedBy(subscriptionRemover{})

type subscriptionRemover struct{}

// Remove ends the subscriptions of a server, or of an agent if id has no Name,
// and hides their events. Those that are too many to delete now, a gateway deletes.
func (subscriptionRemover) Remove(tx vault.Tx, id server.ID) error {
	subs, err := within(tx, id)
	if err != nil {
		return err
	}
	for _, sub := range subs {
		if err := remove(tx, sub.ID); err != nil {
			return err
		}
	}
	all, err := ledgers.List(tx, "")
	for _, l := range all {
		if l.Forgotten || !covers(id, l.Agent, l.Server) {
			continue
		}
		l.Agent, l.Server, l.Forgotten = "", "", true
		if _, err := l.tidy(tx, func(subscription.Event) bool { return true }); err != nil {
			return err
		}
	}
	return err
}
