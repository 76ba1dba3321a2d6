package config

import "time"

// Endpoint is the table [endpoint].
type Endpoint struct {
	// IdleTimeout is how long a session, or a local server, is kept without use.
	IdleTimeout time.Duration
	// MaxLocalServers caps the local servers that one process runs at a time.
	MaxLocalServers int
	// MaxSessions caps the sessions that one gateway keeps open for one agent.
	MaxSessions int
}

func defaultEndpoint() Endpoint {
	return Endpoint{IdleTimeout: 10 * time.Minute, MaxLocalServers: 64, MaxSessions: 256}
}
