// Package plan describes what a use case would add, replace and delete, so that a
// person can agree to it first.
//
// A use case has two steps. Its preview returns a [Plan] and changes nothing.
// Applying takes the same parameters and the plan's digest, works the plan out
// again, and calls [Plan.Check], which refuses if the two differ. Nothing is stored
// in between, so a plan can be applied by any process of the home.
//
// A plan holds names and counts, and never a value.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Kind is the sort of thing that an [Item] is.
type Kind string

// The kinds.
const (
	Agent         Kind = "agent"
	Server        Kind = "server"
	Command       Kind = "command"
	Variable      Kind = "variable"
	Argument      Kind = "argument"
	Sandbox       Kind = "sandbox"
	Limits        Kind = "limits"
	Version       Kind = "version"
	Address       Kind = "address"
	Header        Kind = "header"
	HeaderCommand Kind = "header_command"
	BearerToken   Kind = "bearer_token"
	OAuthTokens   Kind = "oauth_tokens"
	OAuthClient   Kind = "oauth_client"
	ClientSecret  Kind = "client_secret"
	Subscription  Kind = "subscription"
	// EndedSubscription has only its stored events left.
	EndedSubscription Kind = "ended_subscription"
	// Trust is the named agent's trust in a server's read-only hints.
	Trust Kind = "trust"
	// Borrower is an agent that a server is shared with.
	Borrower Kind = "borrower"
	// OwnAccess is the caller's own access as an administrator.
	OwnAccess Kind = "own_access"
	// Entry is a server's entry in a client's config.
	Entry Kind = "entry"
	// These are settings that are replaced or deleted whole.
	User           Kind = "user"
	Role           Kind = "role"
	Password       Kind = "password"
	Token          Kind = "token"
	Approvers      Kind = "approvers"
	ApproverRight  Kind = "approver_right"
	SSOSecret      Kind = "sso_secret"
	Webhook        Kind = "webhook"
	Verdict        Kind = "verdict"
	Effect         Kind = "effect"
	Rule           Kind = "rule"
	Responsibility Kind = "responsibility"
	Skill          Kind = "skill"
	ModelKey       Kind = "model_key"
	// These are parts of a local server's limits.
	Folder      Kind = "folder"
	WriteAccess Kind = "write_access"
	Host        Kind = "host"
	// Pins are those of the named server's tools, and Review is a definition that awaits a person.
	Pins   Kind = "pins"
	Review Kind = "review"
	// SignIn is that of a bridge to a URL.
	SignIn Kind = "sign_in"
	// Home is all that the home stores.
	Home     Kind = "home"
	AuditLog Kind = "audit_log"
	// Policy is the agent.toml of the named agent.
	Policy Kind = "policy"
	// Row is a stored thing whose name says what it is, as in "model key of agent nova".
	Row Kind = "row"
	// Records are stored things that are only counted. Their name is a plural noun, such as "tokens".
	Records Kind = "records"
)

// phrases has the words for each kind whose own name would not do.
var phrases = map[Kind]string{
	Limits:        "limits on what it may reach",
	Address:       "address at",
	Trust:         "trust in its read-only hints by agent",
	Borrower:      "agent",
	OwnAccess:     "access that you have as an administrator",
	BearerToken:   "bearer token",
	OAuthTokens:   "OAuth tokens",
	OAuthClient:   "OAuth client",
	ClientSecret:  "client's secret or key",
	Subscription:  "subscription to",
	ApproverRight: "right to decide the calls of",
	SSOSecret:     "client secret for single sign-on",
	Webhook:       "signing secret and address of the webhook at",
	ModelKey:      "model key for",
	Folder:        "access to the folder",
	WriteAccess:   "right to write to",
	Host:          "access to the host",
	Pins:          "pinned tools of",
	Review:        "pending review of",
	SignIn:        "sign-in",
	Policy:        "policy of agent",
	Row:           "",
	Home:          "home's present data, which is saved first",
}

// Item is one thing that is added, replaced, deleted or affected.
type Item struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitzero"`
	// Agent is whose it is, in a plan that concerns several agents.
	Agent string `json:"agent_id,omitzero"`
	// Outcome says how it is affected, in words that follow "which".
	Outcome string `json:"outcome,omitzero"`
	// Events is the number of stored events that go with a subscription.
	Events int `json:"events,omitzero"`
	// Count is the number of [Records].
	Count int `json:"count,omitzero"`
	// Growing is set for a count that rises without anybody's doing. What is added before the plan is
	// applied goes too, and the item says so.
	Growing bool `json:"growing,omitzero"`
}

// String names the item for a person, as in "the header X-Key".
func (i Item) String() string {
	phrase, found := phrases[i.Kind]
	if !found {
		phrase = strings.ReplaceAll(string(i.Kind), "_", " ")
	}
	text := "the " + strings.TrimSpace(phrase+" "+i.Name)
	if i.Agent != "" {
		text += " by agent " + i.Agent
	}
	switch {
	case i.Outcome != "":
		return text + ", which " + i.Outcome
	case i.Kind == Records && i.Count == 1 && strings.HasPrefix(i.Name, "sets of "):
		return "the " + strings.TrimPrefix(i.Name, "sets of ")
	case i.Kind == Records && strings.HasPrefix(i.Name, "sets of "):
		return fmt.Sprintf("%d %s", i.Count, i.Name)
	case i.Kind == Records && i.Growing && i.Count == 0:
		return "any " + i.Name
	case i.Kind == Records && i.Growing:
		return fmt.Sprintf("the %s (%d) and any newer ones", i.Name, i.Count)
	case i.Kind == Records:
		return fmt.Sprintf("the %s (%d)", i.Name, i.Count)
	case i.Events == 1:
		text += " with 1 stored event"
	case i.Events > 1:
		text += fmt.Sprintf(" with %d stored events", i.Events)
	}
	if i.Growing && i.Events > 0 {
		text += " and any newer ones"
	}
	return text
}

// Describe names each item for a person.
func Describe(items []Item) (texts []string) {
	for _, item := range items {
		texts = append(texts, item.String())
	}
	return texts
}

// Changes are what a use case does. Replaces names the old things that give way to new ones.
type Changes struct {
	Adds     []Item `json:"adds,omitempty"`
	Replaces []Item `json:"replaces,omitempty"`
	Deletes  []Item `json:"deletes,omitempty"`
	// BringsBack names what was removed earlier, and would be there again.
	BringsBack []Item `json:"brings_back,omitempty"`
	// Affects names what stays as it is, but depends on something that changes.
	Affects []Item `json:"affects,omitempty"`
	// Reach is set if a stored local server could reach other files or hosts afterwards.
	Reach *ReachChange `json:"reach_change,omitzero"`
}

// Replacing returns the changes that replace one thing, or none if it does not exist.
func Replacing(exists bool, kind Kind, name string) Changes {
	if !exists {
		return Changes{}
	}
	return Changes{Replaces: []Item{{Kind: kind, Name: name}}}
}

// Destructive reports whether anything is replaced, deleted, brought back or affected.
func (c Changes) Destructive() bool {
	return len(c.Replaces)+len(c.Deletes)+len(c.BringsBack)+len(c.Affects) > 0
}

// Plan is the changes that have not been made yet.
type Plan struct {
	Changes
	// Digest stands for what the plan was made from, and for what it replaces and deletes.
	Digest string `json:"digest"`
	// Notes say what else a person should know before agreeing. They are not part of the digest.
	Notes []error `json:"-"`
}

// New returns the plan for changes that were worked out from basis, such as the
// time at which a server was last changed. The basis is digested as JSON, so a
// secret in it counts only as present or absent.
//
// A count that changes by itself is digested only as its number of digits, so that a plan for a
// busy agent or subscription can be applied, but not once it would delete far more than it showed.
// Any other count must stay as it is.
func New[B any](changes Changes, basis B) Plan {
	lost := slices.Concat(changes.Replaces, changes.Deletes, changes.BringsBack, changes.Affects)
	for i := range lost {
		if lost[i].Events = digits(lost[i].Events); lost[i].Growing {
			lost[i].Count = digits(lost[i].Count)
		}
	}
	sum := sha256.Sum256(slices.Concat(rawjson.Encode(basis), rawjson.Encode(lost)))
	return Plan{Changes: changes, Digest: hex.EncodeToString(sum[:])}
}

// digits returns how many decimal digits a count has. Zero has none.
func digits(count int) (n int) {
	for ; count > 0; count /= 10 {
		n++
	}
	return n
}

// DeletingIf returns the plan for a change that, if empty is set, puts nothing in place of
// what it replaces. The digest is the same, since the same things go.
func (p Plan) DeletingIf(empty bool) Plan {
	if empty {
		p.Replaces, p.Deletes = nil, slices.Concat(p.Replaces, p.Deletes)
	}
	return p
}

// AlsoDeleting returns the plan with further losses, which depend on the new value. Whoever has seen
// only p must then be asked again: see [Plan.Extends].
func (p Plan) AlsoDeleting(items ...Item) Plan { return p.With(items, nil) }

// With is [Plan.AlsoDeleting] with things that are affected too.
func (p Plan) With(deletes, affects []Item) Plan {
	if more := (Changes{Deletes: deletes, Affects: affects}); more.Destructive() {
		p.Deletes, p.Affects = slices.Concat(p.Deletes, deletes), slices.Concat(p.Affects, affects)
		p.Digest += "." + New(more, "").Digest
	}
	return p
}

// Widening makes a plan for a server's limits one that a person must agree to, since it gives the server
// more than they have named. Like [Plan.With], it extends the digest.
func (p Plan) Widening() Plan {
	p.Replaces = []Item{{Kind: Limits}}
	p.Digest += "." + New(p.Changes, "").Digest
	return p
}

// BaseDigest returns the digest that a plan had before [Plan.With], for the use case that knows only that plan.
func BaseDigest(digest string) string {
	base, _, _ := strings.Cut(digest, ".")
	return base
}

// Extends reports whether [Plan.AlsoDeleting] has made this plan from the one with that digest.
func (p Plan) Extends(digest string) bool { return strings.HasPrefix(p.Digest, digest+".") }

// ErrStale refuses a plan whose basis has changed. Nothing has been applied.
var ErrStale = problem.New(problem.Conflict, "what this would do has changed since its preview").With(problem.Advise("preview it again"))

// Check returns [ErrStale], with what would go now, unless digest is this plan's. An empty digest
// passes: it comes from a script that asked for the change without looking at a plan.
func (p Plan) Check(digest string) error {
	if digest == "" || digest == p.Digest {
		return nil
	}
	err := error(ErrStale)
	if len(p.Replaces) > 0 {
		err = fmt.Errorf("%w. It would now replace %s", err, strings.Join(Describe(p.Replaces), ", "))
	}
	if len(p.Deletes) > 0 {
		err = fmt.Errorf("%w. It would now delete %s", err, strings.Join(Describe(p.Deletes), ", "))
	}
	if len(p.BringsBack) > 0 {
		err = fmt.Errorf("%w. It would now bring back %s", err, strings.Join(Describe(p.BringsBack), ", "))
	}
	if len(p.Affects) > 0 {
		err = fmt.Errorf("%w. It would now affect %s", err, strings.Join(Describe(p.Affects), "; "))
	}
	return err
}

// CheckDestination returns [ErrStale] if a secret would now go somewhere else than the person was
// shown when they gave it. It passes if they were shown nothing.
func CheckDestination(shown, now string) error {
	if shown == "" || shown == now {
		return nil
	}
	return fmt.Errorf("%w. The secret was given for %s, which the settings no longer name", ErrStale, shown)
}
