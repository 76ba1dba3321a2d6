package ports

import (
	"context"
	"errors"
	"iter"
	"net/url"

	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
)

// ErrUnreachable marks a store's failure that should pass. Anybody may be told this much.
var ErrUnreachable = errors.New("the store's database cannot be reached")

// AuditTrail is an audit log that can also be read.
type AuditTrail interface {
	AuditLog
	// Records yields the matching records, oldest first: the last so many, or all if last is 0.
	Records(ctx context.Context, filter audit.Filter, last int) iter.Seq2[audit.Record, error]
	Verify(ctx context.Context) (audit.Report, error)
}

// AuditArchive is an audit log that can be moved whole, without its key. Its
// pieces are the marker of its end, which may be empty, and then its lines.
type AuditArchive interface {
	// Export yields the pieces. Each lasts until the next.
	Export(ctx context.Context) iter.Seq2[[]byte, error]
	// Adopt replaces the log. Those who are writing to it ask for their key again
	// and go on from its end. If it is interrupted, it can be repeated.
	Adopt(ctx context.Context, pieces iter.Seq2[[]byte, error]) error
}

// SharedRunFolders are those of a home whose runs may be on other machines.
type SharedRunFolders interface {
	RunFolders
	// Alive returns those of the ids whose launchers are running, anywhere.
	Alive(ctx context.Context, ids []string) ([]string, error)
}

// Tails keeps the last of what each local server printed, without its secrets.
type Tails interface {
	Read(server.ID) (string, error)
	// Forget drops a server's, or all of an agent's if the ID has no Name.
	Forget(server.ID) error
}

// SingleSignOn is an OpenID Connect provider. A seed is random, and known only
// to the browser that signs in: state, nonce and PKCE verifier follow from it.
type SingleSignOn interface {
	// Start returns the address to send the browser to.
	Start(ctx context.Context, redirect string, seed secret.Text) (string, error)
	// Finish takes the query that the browser came back with, and returns verified claims.
	Finish(ctx context.Context, redirect string, seed secret.Text, answer url.Values) (rawjson.Value, error)
}

// AgentFiles gives the agents' settings as the text that a person edits.
type AgentFiles interface {
	// Text also returns settings that are not valid.
	Text(name string) (string, error)
	// Check returns why a text would not be valid settings for the agent.
	Check(name, text string) error
	// Replace saves a checked text if accept takes the current one, while other changes wait.
	Replace(ctx context.Context, name, text string, accept func(current string) error) error
}
