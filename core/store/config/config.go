// Package config describes the settings that hold for a whole home.
package config

import (
	"time"

	"github.com/toolgate/toolgate/core/store/secret"
)

// Config is the content of config.toml. Start from [Default].
type Config struct {
	Gateway   Gateway
	Approvals Approvals
	Audit     Audit
	Network   Network
	OAuth     OAuth
	Registry  Registry
	Store     Store
	Endpoint  Endpoint
	Autopilot Autopilot
	Events    Events
}

// Approvals says how calls wait for a person.
type Approvals struct {
	// TTL is how long a question, and then its approval, stays valid.
	TTL time.Duration
	// Hold is how long a call waits before the model is told to repeat it.
	Hold time.Duration
	// NotInClient keeps questions out of clients, for those that answer by themselves.
	NotInClient bool
	// MaxPending caps one agent's open questions.
	MaxPending int
	// NotifyCommand, a program and its arguments, announces new questions.
	NotifyCommand []string
}

// Audit says at what size the audit log is rotated.
type Audit struct{ MaxSizeMiB int }

// Network may name, by absolute path, a PEM file of further certificate authorities.
type Network struct{ CAFile string }

// OAuth says how Toolgate presents itself to authorization servers.
type OAuth struct {
	// ClientMetadataURL, if set, serves as the client's id where that is supported.
	ClientMetadataURL string
	// CallbackPort is the loopback port for sign-ins. Zero leaves the choice to Toolgate.
	CallbackPort int
}

// Registry says where to look for servers.
type Registry struct{ URL string }

// Store is the table [store].
type Store struct {
	// URL names the PostgreSQL database that replicas share. Without it, the home's own files hold everything.
	URL secret.Text
}

// Endpoint is the table [endpoint].
type Endpoint struct {
	// IdleTimeout is how long a session, or a local server, is kept without use.
	IdleTimeout time.Duration
	// MaxLocalServers caps the local servers that one process runs at a time.
	MaxLocalServers int
	// MaxSessions caps the sessions that one gateway keeps open for one agent.
	MaxSessions int
}

// Autopilot is the table [autopilot].
type Autopilot struct {
	// MaxRuns is how many runs of rules and responsibilities go on at once.
	MaxRuns int
	// MaxWaiting bounds the queue of each rule and responsibility.
	MaxWaiting int
	// FiringsPerMinute pause a rule for a minute.
	FiringsPerMinute int
}

// Events is the table [mcp_events].
type Events struct {
	// PublicBaseURL is where servers reach the gateway. Empty means the gateway's PublicURL.
	PublicBaseURL string
	// MaxAge is how far back a server is asked to replay, beside any wait that Toolgate chose.
	MaxAge    time.Duration
	PollFloor time.Duration
	// MaxPollSubscriptions holds for the whole home, and WebhookRate, a minute, for each subscription.
	MaxPollSubscriptions, WebhookRate int
	// Each subscription keeps so many events, of so many bytes together, for so long.
	KeepEvents, KeepBytes int
	KeepFor               time.Duration
}

// Default returns the settings of a home without a config.toml.
func Default() Config {
	return Config{
		Gateway: Gateway{
			Listen: "127.0.0.1:18889",
			SSO:    SSO{Scopes: []string{"openid", "profile", "email"}, NameClaim: "email", RoleClaim: "groups"},
		},
		// Many clients drop a call after 60 seconds.
		Approvals: Approvals{TTL: 5 * time.Minute, Hold: 50 * time.Second, MaxPending: 50},
		Events: Events{
			MaxAge: 5 * time.Minute, PollFloor: 5 * time.Second, MaxPollSubscriptions: 20, WebhookRate: 120,
			KeepEvents: 100_000, KeepBytes: 128 << 20, KeepFor: 30 * 24 * time.Hour,
		},
		Autopilot: Autopilot{MaxRuns: 4, MaxWaiting: 1000, FiringsPerMinute: 10},
		Endpoint:  Endpoint{IdleTimeout: 10 * time.Minute, MaxLocalServers: 64, MaxSessions: 256},
		Audit:     Audit{MaxSizeMiB: 16},
		Registry:  Registry{URL: "https://registry.modelcontextprotocol.io"},
	}
}
