// Package subscription holds the rules of MCP Events, as pure functions of the time.
//
// A [Subscription] is what an administrator asked for. Each of its event names
// has a [Feed], a state machine that keeps the cursor and says when the server
// is to be asked next. Whatever a server answers, that is never at once, and
// never so late that a renewal is missed.
package subscription

import (
	"crypto/ed25519"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Delivery is a way for events to reach us.
type Delivery string

// The deliveries. Auto is only ever asked for, and becomes one of the others.
const (
	Webhook Delivery = "webhook"
	Push    Delivery = "push"
	Poll    Delivery = "poll"
	Auto    Delivery = "auto"
)

// Mode says what the work that an event starts may do.
type Mode string

// The modes. Any other is as Explore.
const (
	Explore Mode = "explore"
	Normal  Mode = "normal"
)

// ParseMode takes an empty word for Explore.
func ParseMode(word string) (Mode, error) {
	switch Mode(word) {
	case "", Explore:
		return Explore, nil
	case Normal:
		return Normal, nil
	}
	return Explore, errors.New("the mode is explore, which only reads, or normal")
}

// Lane is the lane that the mode's work runs in.
func (m Mode) Lane() policy.Lane {
	if m == Normal {
		return policy.Normal
	}
	return policy.Explore
}

// Subscription is one agent's wish for some of one server's events.
type Subscription struct {
	ID       string    `json:"id"`
	Agent    string    `json:"agent"`
	Server   string    `json:"server"`
	Names    []string  `json:"event_types"`
	Mode     Mode      `json:"mode"`
	Delivery Delivery  `json:"delivery"`
	Created  time.Time `json:"created"`

	// Secret signs webhook deliveries. Rotations counts those before it.
	Secret    secret.Text       `json:"secret,omitzero"`
	Rotations int               `json:"rotations,omitzero"`
	Retired   []RetiredSecret   `json:"retired,omitempty"`
	ServerKey ed25519.PublicKey `json:"server_key,omitempty"`

	// Nudges counts the times that the leading gateway was asked to look at the feeds again.
	Nudges int `json:"nudges,omitzero"`
}

// Source is the server that the events come from.
func (s Subscription) Source() server.ID { return server.ID{Agent: s.Agent, Name: s.Server} }
