package events

import (
	"cmp"
	"strings"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// PlanItems names the subscriptions that end with a server, or with an agent if id
// has no Name, and counts their stored events. A subscription that has already
// ended is named by its id while it still has events.
func PlanItems(tx vault.Tx, id server.ID) (items []plan.Item, err error) {
	subs, unreadable := within(tx, id)
	all, err := ledgers.List(tx, "")
	counts := map[string]int{}
	for _, l := range all {
		counts[l.Subscription] = l.Count
	}
	for _, sub := range subs {
		items = append(items, plan.Item{Kind: plan.Subscription, Name: strings.Join(sub.Names, " and "), Events: counts[sub.ID]})
		delete(counts, sub.ID)
	}
	for _, l := range all {
		if counts[l.Subscription] > 0 && !l.Forgotten && covers(id, l.Agent, l.Server) {
			items = append(items, plan.Item{Kind: plan.EndedSubscription, Name: l.Subscription, Events: l.Count})
		}
	}
	return items, cmp.Or(unreadable, err)
}
