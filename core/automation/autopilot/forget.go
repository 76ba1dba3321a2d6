package autopilot

import (
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

var withAgent = vault.RemovedBy(workRemover{})

type workRemover struct{}

// Remove removes the rules and responsibilities that name an agent, and all work
// for it or from its events, so that a namesake sees none of it. A server takes
// nothing with it: its events have happened.
func (workRemover) Remove(tx vault.Tx, id server.ID) error {
	if id.Name != "" {
		return nil
	}
	plans, err := readPlans(tx)
	for _, p := range plans {
		if p.rule.EventsOf == id.Agent || p.rule.To == id.Agent || p.duty.Agent == id.Agent {
			err = errors.Join(err, remove(tx, p.Source, time.Time{}))
		}
	}
	var doomed []Item
	for item, damaged := range items.All(tx, "") {
		if damaged == nil && (item.Agent == id.Agent || item.EventAgent == id.Agent) {
			doomed = append(doomed, item)
		}
	}
	for _, item := range doomed {
		err = errors.Join(err, erase(tx, item))
	}
	return err
}

func erase(tx vault.Tx, item Item) (err error) {
	switch key := (ticket{Item: item}).key(); item.State {
	case Running: // a worker whose ticket is gone records no end
		err = running.Delete(tx, key)
	case Waiting:
		err = errors.Join(waiting.Delete(tx, key), retally(tx, item.Source, func(tally *Counters) error {
			tally.Count(item.Agent, -1)
			return nil
		}))
	}
	return errors.Join(err, items.Delete(tx, ordinal(item.ID)))
}
