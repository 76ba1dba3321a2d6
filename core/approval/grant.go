package approval

import (
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/audit"
)

// Grant is a standing approval. Until it ends, it approves calls of one tool that one rule
// asks about: either those of one kind in one session, or all that have no further effects or switches.
type Grant struct {
	ID          string    `json:"id"` // is the id of the card whose approval created the grant
	Agent       string    `json:"agent"`
	Server      string    `json:"server"`
	Tool        string    `json:"tool"`
	Rule        string    `json:"rule"`
	RulesDigest string    `json:"grounds,omitzero"`
	By          string    `json:"by"`
	Until       time.Time `json:"until"`
	// Stamp identifies the version of the agent's file for which the grant holds. It is empty
	// if the agent's settings are not in a file.
	Stamp string `json:"stamp,omitzero"`
	// Effects are those of the approved call. A grant that has none covers any.
	Effects []policy.Effect `json:"effects,omitempty"`
	// Switches are those that the approved call had set. The grant covers no call that sets another.
	Switches []string `json:"switches,omitempty"`
	// Session is the [SessionID] to which the grant is kept, if any. Scope and Covers are then as in the card's [Offer].
	Session string `json:"session,omitzero"`
	Scope   string `json:"scope,omitzero"`
	Covers  string `json:"covers,omitzero"`
	// When and AskRules are those of the card, for a grant that is kept to a session.
	When     policy.Conditions `json:"when,omitempty"`
	AskRules []string          `json:"ask_rules,omitempty"`
	// Credential is set for a stateless client, whose session each gateway knows by another id.
	// Its calls at any gateway are covered until CredentialUntil, before which the credential
	// cannot have been idle for long enough to start a new session.
	Credential      string    `json:"stateless_client,omitzero"`
	CredentialUntil time.Time `json:"all_gateways_until,omitzero"`
}

// ActiveGrants returns the grants that are in force.
func (l *Ledger) ActiveGrants(now time.Time) []Grant {
	return slices.DeleteFunc(slices.Clone(l.Grants), func(g Grant) bool { return !now.Before(g.Until) })
}

// Revoke ends a grant, along with the approvals under it that are not yet spent.
func (l *Ledger) Revoke(id, by string, now time.Time) ([]audit.Record, error) {
	records := l.RevokeFunc(func(g Grant) bool { return g.ID == id }, by, now)
	if records == nil {
		return nil, problem.New(problem.NotFound, "there is no standing approval %q", id).With(problem.Do("list them", problem.ListGrants, ""))
	}
	return records, nil
}

// RevokeFunc is [Ledger.Revoke] for all the standing grants that ended selects.
func (l *Ledger) RevokeFunc(ended func(Grant) bool, by string, now time.Time) (records []audit.Record) {
	for _, g := range l.ActiveGrants(now) {
		if !ended(g) {
			continue
		}
		records = append(records, g.auditRecord("revoked", by))
		l.Grants = slices.DeleteFunc(l.Grants, func(other Grant) bool { return other.ID == g.ID })
		for i := range l.Entries {
			if card := &l.Entries[i].Card; card.Grant == g.ID && card.State == Approved {
				card.State, card.Expires = Expired, now
				records = append(records, card.auditRecord(by))
			}
		}
	}
	return records
}

// grant creates a standing grant from an approved card, and approves the other pending cards
// that it covers.
func (l *Ledger) grant(from *Card, d Decision, now time.Time) []audit.Record {
	g := Grant{ID: from.ID, Agent: from.Agent, Server: from.Server, Tool: from.Tool, Rule: from.Rule, RulesDigest: from.RulesDigest, By: d.By, Until: now.Add(d.For)}
	if g.Effects, g.Switches = from.Effects, from.Switches; d.Session != "" {
		g.Session, g.Scope, g.Covers, g.Until = d.Session, from.Scope, from.Covers, now.Add(MaxSession)
		g.When, g.AskRules = from.When, from.AskRules
	}
	if g.Session == from.Session && from.Credential != "" {
		g.Credential, g.CredentialUntil = from.Credential, from.Created.Add(policy.CredentialIdle)
	}
	l.Grants, from.Grant, from.ForSession = append(l.Grants, g), g.ID, g.Session != ""
	records := []audit.Record{g.auditRecord("granted", d.By)}
	for i := range l.Entries {
		if card := &l.Entries[i].Card; g.covers(*card, now) && card.decide(d, now) == nil {
			card.Grant, card.ForSession = g.ID, from.ForSession
			records = append(records, card.auditRecord(d.By))
		}
	}
	return records
}

func (g Grant) covers(c Card, now time.Time) bool {
	return c.Note == "" && now.Before(g.Until) && g.Agent == c.Agent && g.Server == c.Server && g.Tool == c.Tool &&
		g.answersRules(c) && g.CoversKind(c.Effects, c.Switches) && g.coversSession(c, now)
}

// answersRules reports whether the approved call met all the rules that ask about this one.
func (g Grant) answersRules(c Card) bool {
	return g.Rule == c.Rule && g.RulesDigest == c.RulesDigest || len(c.AskRules) > 0 && containsAll(g.AskRules, c.AskRules)
}

func (g Grant) coversSession(c Card, now time.Time) bool {
	if g.Session == "" {
		return c.Source == ""
	}
	isAlike := g.Scope == c.Scope
	if len(g.When) > 0 {
		isAlike = g.When.Match(c.Arguments)
	}
	return isAlike && (g.Session == c.Session || g.Credential == c.Credential && now.Before(g.CredentialUntil))
}

// Describe says which calls of its tool the grant covers.
func (g Grant) Describe() string {
	if g.Session == "" {
		return "all sessions"
	}
	return fmt.Sprintf("%s, in session %.8s", g.Covers, g.Session)
}

// CoversKind reports whether the approved call had all of these effects and [Switches].
func (g Grant) CoversKind(effects []policy.Effect, switches []string) bool {
	return (len(g.Effects) == 0 || containsAll(g.Effects, effects)) && containsAll(g.Switches, switches)
}

func containsAll[T comparable](all, some []T) bool {
	return !slices.ContainsFunc(some, func(item T) bool { return !slices.Contains(all, item) })
}

func (g Grant) auditRecord(verdict, by string) audit.Record {
	detail := g.ID + " until " + g.Until.UTC().Format(time.RFC3339)
	if g.Session != "" {
		detail += " for one session"
	}
	return audit.Record{Event: audit.StandingApproval, Agent: g.Agent, Server: g.Server, Tool: g.Tool, Rule: g.Rule, Verdict: verdict, By: by, Detail: detail}
}
