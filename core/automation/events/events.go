// Package events subscribes to servers' events, and stores each of them once.
//
// Commands and gateways share nothing but the store. Any process may use a
// [Subscriber] to subscribe, rotate, unsubscribe and read. Every gateway has a
// [Receiver], which takes webhook deliveries; the one that holds the leader lock
// also renews, polls and streams, and sees within a second what a Subscriber has changed.
//
// # Guarantees
//
// An event, its mark against repeats, its cursor and the work that it starts are
// stored in one transaction. A leader that has been replaced can store nothing.
// Storing costs the same however many events are kept. The server's credentials
// and the webhook's secret are taken out of all that is stored or shown.
//
// Known gap: if a server's answer to a cursor is not even valid JSON-RPC, the
// way past it is to start from now, which shows as a gap.
package events

import (
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Subscriber keeps the subscriptions and their events. It is safe for concurrent use.
type Subscriber struct {
	Vault  *vault.Vault
	Locks  ports.Locks
	Audit  ports.AuditLog
	Agents ports.Agents
	// Gate gives the way to a server: its Terms and its Dial.
	Gate func(server.ID) (gate.Config, error)
	// Settings have the PublicBaseURL that holds, whichever table named it.
	Settings config.Events
	Now      func() time.Time
}

// OnEvent is called in the transaction that stores an event. Whole is its data
// before any cut. An error undoes the transaction, and the server sends the event again.
type OnEvent func(tx vault.Tx, e subscription.Event, whole rawjson.Value) error

// Request is a wish for a subscription.
type Request struct {
	Source server.ID
	Names  []string
	// Mode and Delivery are as a person typed them. Empty ones are the defaults.
	Mode, Delivery string
	// Arguments holds one object for each name that takes any.
	Arguments map[string]rawjson.Value
	// ServerKey, if not empty, is the server's public key for v1a signatures.
	ServerKey string
	Actor
}

// Actor is who asks for a change.
type Actor struct {
	By string
	// Served says that a gateway is running, so that its word with the server can be waited for.
	Served bool
}

// Filter selects a page of stored events. A field that is left empty selects all.
type Filter struct {
	Agent, Server, Subscription string
	// Before is the ID of the last event on the page before.
	Before string
	Limit  int
}
