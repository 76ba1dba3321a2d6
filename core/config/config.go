// Package config describes the settings that hold for a whole home.
package config

import "time"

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

// Default returns the settings of a home without a config.toml.
func Default() Config {
	return Config{
		Gateway: Gateway{
			Listen: "127.0.0.1:18889",
			SSO:    SSO{Scopes: []string{"openid", "profile", "email"}, NameClaim: "email", RoleClaim: "groups"},
		},
		// Many clients drop a call after 60 seconds.
		Approvals: Approvals{TTL: 5 * time.Minute, Hold: 50 * time.Second, MaxPending: 50},
		Events:    defaultEvents(),
		Autopilot: defaultAutopilot(),
		Endpoint:  defaultEndpoint(),
		Store:     defaultStore(),
		Audit:     Audit{MaxSizeMiB: 16},
		Registry:  Registry{URL: "https://registry.modelcontextprotocol.io"},
	}
}
