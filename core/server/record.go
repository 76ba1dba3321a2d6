// Package server describes the MCP servers that an agent may use.
package server

import (
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/store/secret"
)

// Status says whether a server can be called.
type Status string

// The statuses of a server.
const (
	Connected    Status = "connected"
	NeedsSignIn  Status = "needs_sign_in"
	Disconnected Status = "disconnected"
	Local        Status = "local"
)

// Auth is a way to sign in to a remote server.
type Auth string

// The ways to sign in.
const (
	AuthNone   Auth = "none"
	AuthBearer Auth = "bearer"
	// AuthOAuth is on a person's behalf, and AuthClientCredentials a machine's own.
	AuthOAuth             Auth = "oauth"
	AuthClientCredentials Auth = "client-credentials"
)

// Record is a stored server: either Remote or Command is set.
type Record struct {
	ID
	// Owner is set if the server is borrowed from that agent. All below but Created is then the owner's.
	Owner   string    `json:"owner,omitzero"`
	Status  Status    `json:"status"`
	Created time.Time `json:"created"`
	// Updated is when an administrator last changed the server. A running relay
	// that sees it move starts a new session, so renewing a token leaves it alone.
	Updated time.Time `json:"updated"`
	Remote  *Remote   `json:"remote,omitzero"`
	Command *Command  `json:"command,omitzero"`
}

// Remote is a server that is reached over HTTP.
type Remote struct {
	URL     secret.Text `json:"url"` // its path and query may be a credential
	Auth    Auth        `json:"auth"`
	Token   secret.Text `json:"token,omitzero"` // for AuthBearer
	OAuth   OAuth       `json:"oauth,omitzero"`
	Headers []Header    `json:"headers,omitempty"`
	// ServerStream keeps the server's own GET stream open.
	ServerStream bool `json:"server_stream,omitzero"`
	// AllowPrivate is an administrator's exception to the address guard: host
	// names, addresses or CIDR ranges on a private network.
	AllowPrivate []string `json:"allow_private,omitempty"`
}

// Command is a server that runs as a child process.
type Command struct {
	Program string        `json:"program"`
	Args    []secret.Text `json:"args,omitempty"`
	Env     []Variable    `json:"env,omitempty"`
	// Declared holds the parts of Args and Env that were declared secret, whatever they look like.
	Declared []secret.Text `json:"declared,omitempty"`
	// Dir is the working directory; empty means Toolgate's own.
	Dir string `json:"dir,omitzero"`
	// Fallback holds the PATH folders of the terminal where the server was added.
	// A client started from the desktop lacks some of them, such as nvm's.
	Fallback []string `json:"fallback,omitempty"`
	Limits   Limits   `json:"limits,omitzero"`
	// Author says who wrote the command. It is empty in a record that the first version stored.
	Author Author `json:"author,omitzero"`
	// Typed holds the values that the user put into a publisher's command.
	Typed []secret.Text `json:"typed,omitempty"`
	// Package is what the command's launcher would download, once that has been installed.
	Package Package `json:"package,omitzero"`
}

// Author is who wrote a command, which decides what its server is given unasked.
type Author string

// The authors of a command.
const (
	// User typed the command, or had it in a client's config.
	User Author = "user"
	// Publisher wrote it for the registry, the catalogue or a document of theirs.
	Publisher Author = "publisher"
)

// Variable is one of a local server's environment variables.
type Variable struct {
	Name  string      `json:"name"`
	Value secret.Text `json:"value"`
	// Secret marks a value that was declared secret, whatever it looks like.
	Secret bool `json:"secret,omitzero"`
}

// Host is the part of the URL that may be shown: host and port.
func (r *Remote) Host() string {
	u, err := url.Parse(r.URL.Reveal())
	if err != nil {
		return ""
	}
	return u.Host
}

// Authorization returns the value of that header, if it is among the extra ones.
func (r *Remote) Authorization() secret.Text {
	if at := slices.IndexFunc(r.Headers, Header.IsAuthorization); at >= 0 {
		return r.Headers[at].Value
	}
	return secret.Text{}
}

// Usable returns nil if calls may go to the server, or else what to do about it.
func (r Record) Usable() error {
	switch {
	case r.Status == Connected || r.Status == Local:
		return nil
	case r.Command != nil:
		return fmt.Errorf("server %s is disconnected: an administrator must add it again with `toolgate add %[1]s --agent %s -- COMMAND`", r.Name, r.OwnerID().Agent)
	case r.Status == NeedsSignIn:
		return fmt.Errorf("server %s needs a new sign-in: an administrator must reconnect it with `toolgate connect %[1]s --agent %s`", r.Name, r.OwnerID().Agent)
	}
	return fmt.Errorf("server %s is disconnected: an administrator must reconnect it with `toolgate connect %[1]s --agent %s`", r.Name, r.OwnerID().Agent)
}
