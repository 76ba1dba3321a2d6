// Package config describes the settings that hold for a whole home.
package config

import (
	"net/netip"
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
	// NotInClient stops Toolgate from asking through the client, for clients that answer without
	// asking a person.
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
	// FiringsPerMinute is how often a rule may fire in a minute before it is paused for a minute.
	FiringsPerMinute int
}

// Events is the table [mcp_events].
type Events struct {
	// PublicBaseURL is where servers reach the gateway. Empty means the gateway's PublicURL.
	PublicBaseURL string
	// MaxAge is how far back a server is asked to replay missed events, in addition to any time that
	// Toolgate chose to wait.
	MaxAge    time.Duration
	PollFloor time.Duration
	// MaxPollSubscriptions is a limit for the whole home. WebhookRate is the deliveries a minute
	// for each subscription.
	MaxPollSubscriptions, WebhookRate int
	// These limit each subscription's stored events by number, total size and age.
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
			MaxAge: 24 * time.Hour, PollFloor: 5 * time.Second, MaxPollSubscriptions: 20, WebhookRate: 120,
			KeepEvents: 100_000, KeepBytes: 128 << 20, KeepFor: 30 * 24 * time.Hour,
		},
		Autopilot: Autopilot{MaxRuns: 4, MaxWaiting: 1000, FiringsPerMinute: 10},
		Endpoint:  Endpoint{IdleTimeout: 10 * time.Minute, MaxLocalServers: 64, MaxSessions: 256},
		Audit:     Audit{MaxSizeMiB: 16},
		Registry:  Registry{URL: "https://registry.modelcontextprotocol.io"},
	}
}

// Gateway says how the HTTP gateway is reached.
type Gateway struct {
	Listen string
	// PublicURL and AllowedOrigins are origins, spelled as a browser spells them.
	PublicURL      string
	AllowedOrigins []string
	// TrustedProxies are the peers whose X-Forwarded headers count.
	TrustedProxies []netip.Prefix
	// ServeClientMetadata publishes a Client ID Metadata Document under PublicURL, and uses it.
	ServeClientMetadata bool
	SSO                 SSO
}

// Origins lists every origin that the settings name, the public one first.
func (g Gateway) Origins() []string {
	if g.PublicURL == "" {
		return g.AllowedOrigins
	}
	return append([]string{g.PublicURL}, g.AllowedOrigins...)
}

// SSO describes an OpenID Connect provider. Without an Issuer there is none.
type SSO struct {
	Issuer, ClientID string
	Scopes           []string
	// NameClaim and RoleClaim name claims. A dot selects a nested claim.
	NameClaim, RoleClaim string
	// Admins, Managers and Members are the values of RoleClaim that give each
	// role. "*" stands for everybody whom the provider signs in.
	Admins, Managers, Members []string
	// AllowPrivate is an exception to the address guard, as for a server.
	AllowPrivate []string
}
