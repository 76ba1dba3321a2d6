package approval

import (
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/audit"
)

// Limits on an agent's finished cards. The oldest go first.
const (
	retention        = 24 * time.Hour
	maxFinished      = 200
	maxFinishedBytes = 16 << 20
)

// Ledger is every retained card, oldest first, and every standing grant. The
// cards' arguments are kept elsewhere, so that it stays small. Its methods
// return the audit records that must be written before it is saved.
type Ledger struct {
	Entries []Entry `json:"entries"`
	Grants  []Grant `json:"grants"`
}

// Entry is a card with what it takes to recognise and answer a repeat.
type Entry struct {
	Card        Card   `json:"card"`
	Fingerprint string `json:"fingerprint"`
	Size        int    `json:"size"` // of the arguments
	// Denials is how often in a row the same call was denied before this card.
	Denials int `json:"denials,omitzero"`
	// Told is set once the agent has heard of a denial or an expiry.
	Told bool `json:"told,omitzero"`
}

// Find returns the entry of a card, or nil.
func (l *Ledger) Find(id string) *Entry {
	if at := slices.IndexFunc(l.Entries, func(e Entry) bool { return e.Card.ID == id }); at >= 0 {
		return &l.Entries[at]
	}
	return nil
}

// Card returns a card as it stands, or an error that says where to look.
func (l *Ledger) Card(id string, now time.Time) (Card, error) {
	entry := l.Find(id)
	if entry == nil || entry.stale(now) {
		return Card{}, fmt.Errorf("there is no card %q: `toolgate approvals list --all` shows the cards", id)
	}
	return entry.Card.At(now), nil
}

// Cards returns the cards as they stand.
func (l *Ledger) Cards(now time.Time) []Card {
	cards := make([]Card, 0, len(l.Entries))
	for i := range l.Entries {
		if entry := &l.Entries[i]; !entry.stale(now) {
			cards = append(cards, entry.Card.At(now))
		}
	}
	return cards
}

// Decide answers a pending card.
func (l *Ledger) Decide(id string, d Decision, now time.Time) ([]audit.Record, error) {
	if _, err := l.Card(id, now); err != nil {
		return nil, err
	}
	card := &l.Find(id).Card
	if err := card.decide(d, now); err != nil {
		return nil, err
	}
	records := []audit.Record{card.record(d.By)}
	if d.For > 0 {
		records = append(records, l.grant(card, d, now)...)
	}
	return records, nil
}

// Tidy records the expiries that time has brought, and drops what is past retention.
func (l *Ledger) Tidy(now time.Time) []audit.Record {
	var records []audit.Record
	type usage struct{ cards, bytes int }
	used := map[string]usage{}
	kept := make([]Entry, 0, len(l.Entries))
	for _, entry := range slices.Backward(l.Entries) {
		if current := entry.Card.At(now); current.State != entry.Card.State {
			entry.Card = current
			records = append(records, current.record(""))
		}
		// A denial that still binds is not for the agent to push out with other calls.
		if !entry.Card.open() && (entry.Card.State != Denied || !entry.binds(now)) {
			u := used[entry.Card.Agent]
			u = usage{u.cards + 1, u.bytes + entry.Size}
			if used[entry.Card.Agent] = u; entry.stale(now) || u.cards > maxFinished || u.bytes > maxFinishedBytes {
				continue
			}
		}
		kept = append(kept, entry)
	}
	slices.Reverse(kept)
	slices.Reverse(records)
	l.Entries, l.Grants = kept, l.Standing(now)
	return records
}

// Forget drops the cards and grants of a server, or of all the agent's servers
// if the name is empty, and reports whether there were any.
func (l *Ledger) Forget(agent, server string) bool {
	before := len(l.Entries) + len(l.Grants)
	matches := func(a, s string) bool { return a == agent && (server == "" || s == server) }
	l.Entries = slices.DeleteFunc(l.Entries, func(e Entry) bool { return matches(e.Card.Agent, e.Card.Server) })
	l.Grants = slices.DeleteFunc(l.Grants, func(g Grant) bool { return matches(g.Agent, g.Server) })
	return len(l.Entries)+len(l.Grants) < before
}

func (e *Entry) stale(now time.Time) bool { return now.Sub(e.Card.Expires) > retention }

func (c Card) record(by string) audit.Record {
	return audit.Record{
		Event: audit.ToolApproval, Agent: c.Agent, Server: c.Server, Tool: c.Tool,
		Effect: c.Effect.String(), Rule: c.Rule, Verdict: string(c.State), By: by, Detail: c.ID,
	}
}
