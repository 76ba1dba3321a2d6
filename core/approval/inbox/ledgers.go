package inbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

var (
	// ledgers has one for each agent, under "AGENT/", so that an edit costs the same in a fleet of any size.
	ledgers = vault.Declare[approval.Ledger]("approvals", withCards, vault.KeepCurrent)
	// owners names each card's agent, under the card's id.
	owners = vault.Declare[string]("approval_owners", withCards, vault.KeepCurrent).Holding(vault.ApprovalRows)
	// arguments holds each card's under its id, as text so that no byte changes.
	arguments = vault.Declare[string]("approval_arguments", withCards, vault.KeepCurrent)
)

// tidiedAlong is how many other agents' ledgers an edit tidies, so that an idle one's cards go too.
const tidiedAlong = 8

// errUnchanged ends an edit without a commit, which would wake every waiter.
var errUnchanged = errors.New("nothing to save")

// ledger is [load] for those who only look, and reads only after a change.
func (in *Inbox) ledger(ctx context.Context, agent string) (*approval.Ledger, error) {
	in.mu.Lock()
	watch := in.watches[agent]
	if watch == nil {
		watch = vault.Watch(in.vault, func(tx vault.Tx) (*approval.Ledger, error) { return load(tx, agent) })
		in.watches[agent] = watch
	}
	in.mu.Unlock()
	return watch(ctx)
}

// load returns an agent's ledger, or for no agent all of them as one.
func load(tx vault.Tx, agent string) (*approval.Ledger, error) {
	if agent != "" {
		ledger, _, err := ledgers.Get(tx, agent+"/")
		return &ledger, err
	}
	each, err := ledgers.List(tx, "")
	var all approval.Ledger
	for _, ledger := range each {
		all.Entries, all.Grants = append(all.Entries, ledger.Entries...), append(all.Grants, ledger.Grants...)
	}
	slices.SortStableFunc(all.Entries, func(a, b approval.Entry) int { return a.Card.Created.Compare(b.Card.Created) })
	return &all, err
}

// ownerOf returns the agent of a card.
func ownerOf(tx vault.Tx, id string) (string, error) {
	agent, found, err := owners.Get(tx, id)
	if err == nil && !found {
		err = approval.UnknownCard(id)
	}
	return agent, err
}

// change is an edit of one agent's ledger. It returns what must be audited.
type change func(*approval.Ledger, time.Time) ([]audit.Record, error)

// edit changes, tidies, saves and audits an agent's ledger.
func (in *Inbox) edit(tx vault.Tx, agent string, apply change) error {
	now := in.now()
	var records []audit.Record
	err := amend(tx, agent, func(ledger *approval.Ledger) (err error) {
		records, err = apply(ledger, now)
		records = append(records, ledger.Prune(now)...)
		return err
	})
	if err != nil {
		return err
	}
	for _, other := range in.untidy(tx, now) {
		err := amend(tx, other, func(ledger *approval.Ledger) error {
			records = append(records, ledger.Prune(now)...)
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(records) == 0 {
		return nil
	}
	return in.audit.Append(records...)
}

// untidy looks at the next few ledgers in turn, and names the agents of those that time has changed.
func (in *Inbox) untidy(tx vault.Tx, now time.Time) (agents []string) {
	in.mu.Lock()
	before := in.tidied
	in.mu.Unlock()
	seen, last := 0, ""
	for ledger, err := range ledgers.Backward(tx, "", before) {
		if err != nil { // that agent's own calls report it
			continue
		}
		agent, size := agentOf(&ledger), len(ledger.Entries)+len(ledger.Grants)
		if len(ledger.Prune(now)) > 0 || len(ledger.Entries)+len(ledger.Grants) < size {
			agents = append(agents, agent)
		}
		if seen++; seen == tidiedAlong {
			last = agent + "/"
			break
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.tidied = last
	return agents
}

// agentOf needs a stored ledger, which is never empty.
func agentOf(ledger *approval.Ledger) string {
	if len(ledger.Entries) > 0 {
		return ledger.Entries[0].Card.Agent
	}
	return ledger.Grants[0].Agent
}

// amend saves an agent's ledger after a change, and drops what belongs to the cards that have left it.
func amend(tx vault.Tx, agent string, apply func(*approval.Ledger) error) error {
	ledger, _, err := ledgers.Get(tx, agent+"/")
	if err != nil {
		return err
	}
	before := slices.Clone(ledger.Entries)
	if err := apply(&ledger); err != nil {
		return err
	}
	for i := range before {
		if id := before[i].Card.ID; ledger.Find(id) == nil {
			err = errors.Join(err, owners.Delete(tx, id), arguments.Delete(tx, id))
		}
	}
	if len(ledger.Entries)+len(ledger.Grants) == 0 {
		return errors.Join(err, ledgers.Delete(tx, agent+"/"))
	}
	return errors.Join(err, ledgers.Put(tx, agent+"/", ledger))
}

var withCards = vault.RemovedBy(cardRemover{})

type cardRemover struct{}

// Remove drops the cards and grants of a server, or of a whole agent if id.Name
// is empty, so that a later namesake inherits nothing. Their waiters are refused.
func (cardRemover) Remove(tx vault.Tx, id server.ID) error {
	return changed(amend(tx, id.Agent, func(ledger *approval.Ledger) error {
		if !ledger.Forget(id.Name) {
			return errUnchanged
		}
		return nil
	}))
}

// changed takes an edit that had nothing to save for a success.
func changed(err error) error {
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}
