package gate

import (
	"context"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// Pins remembers what a server's tools looked like. Package gatestore implements it.
type Pins interface {
	// Observe records one page of a live listing. The flags first and last say where
	// the page stands in it. What it records must show in the next [Terms.Pins].
	Observe(ctx context.Context, id server.ID, page []pin.Definition, first, last, strict bool) error
	// Listing returns the last whole listing that was observed.
	Listing(ctx context.Context, id server.ID) (pin.Listing, error)
}

// Placeholders keeps the values that redaction hides from an agent. Package
// placeholder implements it.
type Placeholders interface {
	// Key returns the agent's [redact.Options.Key].
	Key(ctx context.Context, agent string) ([]byte, error)
	// Remember stores the values of one message. The agent gets the message only afterwards.
	Remember(ctx context.Context, origin redact.Origin, findings []redact.Finding) error
	// Restore puts all values back into a call's arguments, and says where they came from.
	// An error refuses the call.
	Restore(ctx context.Context, agent string, arguments rawjson.Value) (rawjson.Value, []redact.Origin, error)
}

// Inbox holds the calls that wait for a person's approval. Package inbox implements it.
type Inbox interface {
	// Await returns the consent once the call may run. It calls waiting with each card that the
	// call waits on. When ctx ends it returns the cause, and the card stays pending.
	Await(ctx context.Context, call approval.Call, waiting func(approval.Card)) (*approval.Consent, error)
	// RecordOutcome notes on a card what became of the call that used its approval.
	RecordOutcome(ctx context.Context, card string, outcome approval.Outcome, refusedBy string) error
	// AwaitDecision returns once a card is no longer pending.
	AwaitDecision(ctx context.Context, card string) error
	// Decide answers a card, for the user of a client that showed it.
	Decide(ctx context.Context, card string, decision approval.Decision) (approval.Card, error)
	// Grants returns an agent's standing approvals.
	Grants(ctx context.Context, agent string) ([]approval.Grant, error)
}

// Tasks remembers who started each task. A server tells tasks apart only by the
// credential that started them, which all lanes of an agent have in common, as do
// agents that share a connection. Package gatestore implements it.
type Tasks interface {
	// Remember records that the owner has started a task.
	Remember(ctx context.Context, owner TaskOwner, id string) error
	// Owned reports for each id whether the owner started that task.
	Owned(ctx context.Context, owner TaskOwner, ids ...string) ([]bool, error)
}

// TaskOwner is an agent in one lane, at one of its servers.
type TaskOwner struct {
	Server server.ID
	Lane   policy.Lane
}
