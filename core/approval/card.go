package approval

import (
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Kind says what a card asks for.
type Kind string

// MCPCall asks whether a tool call may run.
const MCPCall Kind = "mcp_call"

// State is where a card stands.
type State string

// The states of a card. Expired is also the end of an approval that nobody spent.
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
	// maxReason is in bytes.
	maxReason = 2000
)

// ErrSettled is the answer to a decision that came second, or too late.
var ErrSettled = errors.New("the card is no longer pending")

// Card is a question to a person, and its answer.
type Card struct {
	ID        string        `json:"id"`
	Kind      Kind          `json:"kind"`
	State     State         `json:"state"`
	Agent     string        `json:"agent"`
	Server    string        `json:"server"`
	Tool      string        `json:"tool"`
	Effect    policy.Effect `json:"effect"`
	Rule      string        `json:"rule"`
	Grounds   string        `json:"grounds,omitzero"`
	Arguments rawjson.Value `json:"arguments,omitzero"`
	Note      string        `json:"note,omitzero"`
	Created   time.Time     `json:"created"`
	// Expires is when a pending card expires, or an approved one lapses.
	Expires time.Time `json:"expires"`
	Decided time.Time `json:"decided,omitzero"`
	By      string    `json:"by,omitzero"`
	Reason  string    `json:"reason,omitzero"`
	// Grant is the id of the standing grant that came with, or gave, the approval.
	Grant string `json:"grant,omitzero"`
}

// Decision is a person's answer. The zero value denies.
type Decision struct {
	Approve bool
	By      string
	// Reason is passed on to the model with a denial.
	Reason string
	// For makes an approval stand for this rule and tool, whatever the arguments.
	For time.Duration
}

// At returns the card as it stands at a time. No process needs to be running
// for a card to expire.
func (c Card) At(now time.Time) Card {
	if c.open() && !now.Before(c.Expires) {
		c.State = Expired
	}
	return c
}

// open reports whether the card could still let a call through.
func (c Card) open() bool { return c.State == Pending || c.State == Approved }

// decide gives an approval as long to be spent as the card had to be answered.
func (c *Card) decide(d Decision, now time.Time) error {
	if err := c.At(now).admits(d); err != nil {
		return err
	}
	c.State, c.Decided, c.By, c.Reason = Denied, now, d.By, d.Reason
	if d.Approve {
		c.State, c.Expires = Approved, now.Add(c.Expires.Sub(c.Created))
	}
	return nil
}

func (c Card) admits(d Decision) error {
	switch {
	case c.State == Expired:
		return fmt.Errorf("%w: %s has expired, so the agent must make the call again", ErrSettled, c.ID)
	case c.State == Denied:
		return fmt.Errorf("%w: %s was already denied by %s, and the first decision is final", ErrSettled, c.ID, c.By)
	case c.State != Pending:
		return fmt.Errorf("%w: %s was already approved by %s, and the first decision is final", ErrSettled, c.ID, c.By)
	case d.By == "":
		return errors.New("a decision must name who made it")
	case len(d.Reason) > maxReason:
		return fmt.Errorf("the reason is longer than %d bytes: shorten it", maxReason)
	case d.For < 0 || d.For > MaxStanding:
		return fmt.Errorf("a standing approval lasts more than 0s and at most %.0fh: for longer, change the rule in agent.toml", MaxStanding.Hours())
	case d.For > 0 && !d.Approve:
		return errors.New("only an approval can stand: to refuse a tool for longer, block it in agent.toml")
	case d.For > 0 && c.Note != "":
		return fmt.Errorf("%s carries a redacted value, so it can be approved only once: leave out the duration", c.ID)
	}
	return nil
}
