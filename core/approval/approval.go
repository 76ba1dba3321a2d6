// Package approval holds the rules by which a person answers an agent's call.
//
// An approval is bound to one agent, server, tool and set of arguments, is spent
// once, and lapses. The first decision on a card is final.
package approval

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

const (
	// MaxArguments is how many bytes of arguments a person can be asked about.
	MaxArguments = 1 << 20
	// maxToolName keeps cards small, since every waiting process reads them all.
	maxToolName = 512
)

// Call is a tool call that needs a person's consent.
type Call struct {
	Server server.ID
	Tool   string
	Effect policy.Effect
	Rule   string
	// RulesDigest is a digest of all the rules that ask, with the values of their conditions,
	// which the name in Rule leaves out. A standing grant covers only calls with the same
	// RulesDigest.
	RulesDigest string
	// AskRules has such a digest for each of those rules alone.
	AskRules []string
	// LiveValues is the digest of the server's live variables, if it has any. An approval counts only for the same.
	LiveValues string
	Arguments  rawjson.Value
	// Note tells the person where the values of placeholders came from. A call
	// with a Note is never covered by a standing grant, and never makes one.
	Note string
	// Effects are all those of the call, of which Effect is the most dangerous.
	Effects []policy.Effect
	// Unrecognised is set if it has Admin only because nothing says what kind of change it makes.
	Unrecognised bool
	// Hinted is set if it has Delete only because its server marks the tool as destructive.
	Hinted bool
	// Session is the [SessionID] of the call's session.
	Session string
	// Credential is the [SessionID] of the credential of a stateless client, and empty for any other.
	Credential string
	// Source describes the result that made a rule with After ask, and is empty if none did.
	Source string
	Offer  Offer
}

// Check returns an error, worded for the model, if the call is too large for a card.
func (c Call) Check() error {
	switch {
	case len(c.Arguments) > MaxArguments:
		return fmt.Errorf("this call needs a person's approval, but its arguments have %d bytes and at most %d can be shown to one: split the work into smaller calls", len(c.Arguments), MaxArguments)
	case len(c.Tool) > maxToolName:
		return fmt.Errorf("this call needs a person's approval, but the tool's name is longer than %d bytes", maxToolName)
	}
	return nil
}

// Fingerprint returns a hash that is the same for a call and its repeat, however the JSON of
// the arguments is written. Short arguments can be guessed from it, so it is only stored
// sealed.
func (c Call) Fingerprint() string {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %q %t ", c.Server.Key(), c.Tool, c.Note != "")
	if c.Source != "" { // An approval that was given without knowing of the source does not count.
		hash.Write([]byte("after "))
	}
	hash.Write([]byte(c.LiveValues))
	hash.Write(c.arguments().Canonical())
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func (c Call) arguments() rawjson.Value {
	if len(c.Arguments) == 0 {
		return rawjson.Value("{}")
	}
	return c.Arguments
}

// Kind says what a card asks for.
type Kind string

// MCPCall asks whether a tool call may run.
const MCPCall Kind = "mcp_call"

// State is where a card stands.
type State string

// These are the states of a card. An approval that no call uses in time also ends as Expired.
const (
	Pending  State = "pending"
	Approved State = "approved"
	Denied   State = "denied"
	Expired  State = "expired"
	Used     State = "used"
)

const (
	// MaxStanding is the longest that a standing grant may last.
	MaxStanding = 30 * 24 * time.Hour
	// MaxSession is the longest that a grant for one session lasts.
	MaxSession = 24 * time.Hour
	// maxReason is the length of the longest reason, in bytes.
	maxReason = 2000
)

// ErrSettled is the error for a decision on a card that has been decided or has expired.
var ErrSettled = errors.New("the approval request is no longer pending")

// Card is a question to a person, and its answer.
type Card struct {
	ID          string        `json:"id"`
	Kind        Kind          `json:"kind"`
	State       State         `json:"state"`
	Agent       string        `json:"agent"`
	Server      string        `json:"server"`
	Tool        string        `json:"tool"`
	Effect      policy.Effect `json:"effect"`
	Rule        string        `json:"rule"`
	RulesDigest string        `json:"grounds,omitzero"`
	Arguments   rawjson.Value `json:"arguments,omitzero"`
	Note        string        `json:"note,omitzero"`
	Created     time.Time     `json:"created"`
	// Effects are all those of the call, of which Effect is the most dangerous.
	Effects []policy.Effect `json:"effects,omitempty"`
	// Unrecognised, Hinted and AskRules are those of the [Call].
	Unrecognised bool     `json:"unrecognised,omitzero"`
	Hinted       bool     `json:"hinted,omitzero"`
	AskRules     []string `json:"ask_rules,omitempty"`
	// Session and Credential are those of the [Call] that opened the card.
	Session    string `json:"session,omitzero"`
	Credential string `json:"stateless_client,omitzero"`
	// Source describes the result that made a rule with After ask, and is empty if none did.
	Source string `json:"source,omitzero"`
	Offer
	// Expires is when a pending card expires, or an approved one lapses.
	Expires time.Time `json:"expires"`
	Decided time.Time `json:"decided,omitzero"`
	By      string    `json:"by,omitzero"`
	Reason  string    `json:"reason,omitzero"`
	// Withdrawn is set if the card expired early, because its server got another address or command.
	Withdrawn bool `json:"withdrawn,omitzero"`
	// Grant is the id of the standing grant that this approval created, or that approved this
	// card.
	Grant string `json:"grant,omitzero"`
	// ForSession is set if that grant is for one session.
	ForSession bool `json:"for_session,omitzero"`
	// AddedRule is the text of the rule that this approval added, or that approved this card.
	AddedRule string `json:"added_rule,omitzero"`
	// Outcome is what became of the call that used the approval. If a rule refused the call
	// after all, RefusedBy is that rule.
	Outcome   Outcome `json:"outcome,omitzero"`
	RefusedBy string  `json:"refused_by,omitzero"`
	// Obstacle says why the call of an open card could not run now, even with an approval. It
	// is not stored, but worked out when the card is shown.
	Obstacle string `json:"obstacle,omitzero"`
	// Summary is the text of [Card.Summarize]. Like Obstacle, it is not stored.
	Summary string `json:"summary,omitzero"`
}

// DescribeEffects names all of the call's effects, so that a query which deletes says so.
func (c Card) DescribeEffects() string {
	if len(c.Effects) == 0 {
		return c.Effect.String()
	}
	return joinEffects(c.Effects, ", ")
}

func joinEffects(effects []policy.Effect, separator string) string {
	words := make([]string, len(effects))
	for i, effect := range effects {
		words[i] = effect.String()
	}
	return strings.Join(words, separator)
}

// OffersSession reports whether the answer can be "for this session".
func (c Card) OffersSession() bool { return c.Session != "" && c.Scope != "" }

// OffersSpan reports whether an approval can stand for a span of time, in all sessions.
func (c Card) OffersSpan() bool { return c.Note == "" && c.Source == "" }

// Decision is a person's answer. The zero value denies.
type Decision struct {
	Approve bool
	By      string
	// Reason is passed on to the model with a denial.
	Reason string
	// For, if set, also creates a standing grant of that length for this rule and tool, for
	// calls that have no further effects.
	For time.Duration
	// Session, if set, is the [SessionID] for which a standing grant covers calls of this kind.
	Session string
	// Always also adds an allow rule, which is kept to the values of the arguments named in Only.
	// It is for somebody who may edit the agent's policy, which the caller must have checked.
	Always bool
	Only   []string
}

// At returns the card as it stands at a time. No process needs to be running
// for a card to expire.
func (c Card) At(now time.Time) Card {
	if c.IsOpen() && (c.Withdrawn || !now.Before(c.Expires)) {
		c.State = Expired
	}
	return c
}

// IsOpen reports whether the card could still let a call through.
func (c Card) IsOpen() bool { return c.State == Pending || c.State == Approved }

// decide applies a decision to a pending card. An approval stays usable for as long as the
// card was given to be answered.
func (c *Card) decide(d Decision, now time.Time) error {
	if err := c.At(now).CheckDecision(d); err != nil {
		return err
	}
	c.State, c.Decided, c.By, c.Reason = Denied, now, d.By, d.Reason
	c.Always, c.NoAlways = nil, ""
	if d.Approve {
		c.State, c.Expires = Approved, now.Add(c.Expires.Sub(c.Created))
	}
	return nil
}

// CheckDecision returns why a decision cannot be applied to the card as it stands, if anything.
func (c Card) CheckDecision(d Decision) error {
	late := fmt.Errorf("your denial did not count, because %w", ErrSettled)
	if d.Approve {
		late = fmt.Errorf("your approval did not count, because %w", ErrSettled)
	}
	switch {
	case c.Withdrawn:
		return fmt.Errorf("%w: %s was withdrawn when server %s got another address or command, so the agent must make the call again", late, c.ID, c.Server)
	case c.State == Expired:
		return fmt.Errorf("%w: %s has expired, so the agent must make the call again", late, c.ID)
	case c.State == Denied:
		return fmt.Errorf("%w: %s was already denied by %s, and the first decision is final", late, c.ID, c.By)
	case c.State != Pending:
		return fmt.Errorf("%w: %s was already approved by %s, and the first decision is final", late, c.ID, c.By)
	case d.By == "":
		return errors.New("a decision must name who made it")
	case len(d.Reason) > maxReason:
		return problem.InField("reason", fmt.Errorf("the reason is longer than %d bytes: shorten it", maxReason))
	case d.For < 0 || d.For > MaxStanding:
		return fmt.Errorf("a standing approval lasts more than 0s and at most %.0fh: for longer, change the rule in agent.toml", MaxStanding.Hours())
	}
	return c.checkLasting(d)
}

// checkLasting checks the part of a decision that outlasts the call.
func (c Card) checkLasting(d Decision) error {
	spans, session := d.For > 0, d.Session != ""
	switch {
	case len(d.Only) > 0 && !d.Always:
		return problem.InField("only", errors.New("only the answer always can be kept to an argument's value"))
	case !spans && !session && !d.Always:
		return nil
	case !d.Approve:
		return errors.New("only an approval can stand: to refuse a tool for longer, block it in agent.toml")
	case spans && session || d.Always && (spans || session):
		return errors.New("choose one of these: for a span, for this session, or always")
	case c.Note != "":
		return fmt.Errorf("%s carries a redacted value, so it can be approved only once", c.ID)
	case c.Source != "" && !session:
		return fmt.Errorf("%s asks because of what its session has read, so it can be approved only once or for that session", c.ID)
	case session && c.Scope == "":
		return problem.InField("session", fmt.Errorf("%s cannot be approved for its session, since it is not known which calls are like it", c.ID))
	}
	return nil
}
