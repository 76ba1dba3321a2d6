// Package server describes the MCP servers that an agent may use: a [Record] is
// a remote server's address and credentials, or a local server's command.
// [Record.Secrets] finds the credentials in one, and a [Summary] is the part
// that may be shown.
package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server/oauth"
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
	// Disabled is a status, and not a mark beside it, so that a version which does not know it refuses the server too.
	Disabled Status = "disabled"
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
	// Owner is set if that agent shares the server with this one. The fields below,
	// except Created, are then read from the owner's record.
	Owner  string `json:"owner,omitzero"`
	Status Status `json:"status"`
	// WhenEnabled is the status that a disabled server goes back to.
	WhenEnabled Status    `json:"when_enabled,omitzero"`
	Created     time.Time `json:"created"`
	// Updated is when an administrator last changed the server. A running relay
	// that sees it move starts a new session, so renewing a token leaves it alone.
	Updated time.Time `json:"updated"`
	Remote  *Remote   `json:"remote,omitzero"`
	Command *Command  `json:"command,omitzero"`
	// Filling is set by [Record.Fill].
	Filling *Filling `json:"-"`
	// FromClient marks a server that set-up took from a client's config. See [Record.Everywhere].
	FromClient bool `json:"from_client,omitzero"`
}

// Everywhere reports whether the server is offered wherever its agent's servers are: in the merged
// view, in the workspace, in runs and to a client that is set up. One that was taken from a client
// is served only to an entry that names it, or to an agent that it has been shared with.
func (r Record) Everywhere() bool { return !r.FromClient || r.Owner != "" }

// Remote is a server that is reached over HTTP.
type Remote struct {
	URL     secret.Text `json:"url"` // its path and query may be a credential
	Auth    Auth        `json:"auth"`
	Token   secret.Text `json:"token,omitzero"` // for AuthBearer
	OAuth   OAuth       `json:"oauth,omitzero"`
	Headers []Header    `json:"headers,omitempty"`
	// HeaderCommand's headers win over Headers, but not over a token.
	HeaderCommand HeaderCommand `json:"header_command,omitzero"`
	// ServerStream keeps the server's own GET stream open.
	ServerStream bool `json:"server_stream,omitzero"`
	// AllowPrivate is an administrator's exception to the address guard: host
	// names, addresses or CIDR ranges on a private network.
	AllowPrivate []string `json:"allow_private,omitempty"`
	Live         Live     `json:"live,omitzero"`
}

// ErrHeaderCommand is wrapped by the error for a stored [HeaderCommand] that does not work.
var ErrHeaderCommand = errors.New("there are no valid headers for the server")

// HeaderCommand is a shell command that prints headers, such as a short-lived token. It is run when
// the server is connected, and again after a 401.
type HeaderCommand struct {
	Line secret.Text `json:"line"`
	// Dir is where it was given, so that a client's project cannot stand in for a relative path.
	Dir string `json:"dir"`
	// Printed is what it last printed. Runs counts its runs, including those that failed.
	Printed []Header `json:"printed,omitempty"`
	Runs    int      `json:"runs,omitzero"`
}

// IsZero reports whether there is no command.
func (c HeaderCommand) IsZero() bool { return c.Line.IsZero() }

// AllHeaders returns the given headers, and then those that a command has printed.
func (r *Remote) AllHeaders() []Header { return slices.Concat(r.Headers, r.HeaderCommand.Printed) }

// Host is the part of the URL that may be shown: host and port.
func (r *Remote) Host() string {
	if live := r.LiveHost(); len(live) > 0 {
		return References(live)
	}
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

// SameTarget reports whether both records send a call to the same place: one URL, or one
// command in the same folder and with the same variables. A remote server's credentials may differ.
func (r Record) SameTarget(other Record) bool {
	if a, b := r.Command, other.Command; a != nil && b != nil {
		return slices.Equal(a.Words(), b.Words()) && a.Dir == b.Dir &&
			!slices.ContainsFunc(slices.Concat(a.Env, b.Env), func(v Variable) bool { return a.Getenv(v.Name) != b.Getenv(v.Name) })
	}
	return r.Remote != nil && other.Remote != nil && r.Remote.URL.Equal(other.Remote.URL)
}

// MovesAway reports whether this URL leads to another server than the remote one, which its credentials do not follow.
func (r Record) MovesAway(next secret.Text) bool {
	return r.Remote != nil && !r.Remote.URL.IsZero() && !next.IsZero() && !oauth.SameServer(r.Remote.URL.Reveal(), strings.TrimSpace(next.Reveal()))
}

// AddressDigest changes when a remote server [Record.MovesAway]. It is empty for a local one.
func (r Record) AddressDigest() string {
	if r.Remote == nil {
		return ""
	}
	return oauth.ServerDigest(r.Remote.URL.Reveal())
}

// WithDisabled returns the record switched off, or with the status that it has when it is on.
func (r Record) WithDisabled(disabled bool) Record {
	switch {
	case disabled == (r.Status == Disabled):
	case disabled:
		r.Status, r.WhenEnabled = Disabled, r.Status
	case r.Command != nil:
		r.Status, r.WhenEnabled = cmp.Or(r.WhenEnabled, Local), ""
	default:
		r.Status, r.WhenEnabled = cmp.Or(r.WhenEnabled, Connected), ""
	}
	return r
}

// ErrDisabled is wrapped by the error for a server that a person has switched off.
var ErrDisabled = errors.New("disabled")

// Usable returns nil if calls may go to the server, or else a problem with its remedy.
func (r Record) Usable() error {
	switch {
	case r.Filling != nil && r.Filling.Err != nil && r.Status != Disabled:
		return r.Filling.Err
	case r.Status == Connected || r.Status == Local:
		return nil
	case r.Status == Disabled:
		return problem.New(problem.Denied, "server %s is %w", r.Name, ErrDisabled).With(
			problem.Do("an administrator can enable it", problem.EnableServer, r.OwnerID().Agent, r.Name))
	case r.Command != nil:
		return problem.New(problem.SignInNeeded, "server %s is disconnected", r.Name).With(
			problem.Do("an administrator must add it again", problem.AddServer, r.OwnerID().Agent, r.Name))
	case r.Status == NeedsSignIn:
		return problem.New(problem.SignInNeeded, "server %s needs a new sign-in", r.Name).With(r.RenewCredentials())
	}
	return problem.New(problem.SignInNeeded, "server %s is disconnected", r.Name).With(Reconnect(r.OwnerID()))
}

// RenewCredentials is the remedy for a remote server that has refused its credentials. If they are
// only a key in a header, connecting again would send the same key.
func (r Record) RenewCredentials() problem.Remedy {
	id := r.OwnerID()
	if remote := r.Remote; remote != nil && id.Agent != "" && remote.Auth == AuthNone && remote.HeaderCommand.IsZero() {
		if at := slices.IndexFunc(remote.Headers, func(h Header) bool { return IsSecretName(h.Name) }); at >= 0 {
			return problem.Do("an administrator must give it a current key", problem.ChangeServer, id.Agent, id.Name).Set("header", remote.Headers[at].Name)
		}
	}
	return Reconnect(id)
}

// Reconnect is the remedy for a remote server that needs a new sign-in.
func Reconnect(id ID) problem.Remedy {
	if id.Agent == "" {
		return problem.Do("let the next call sign in afresh", problem.ForgetSignIn, "", id.Name)
	}
	return problem.Do("an administrator must reconnect it", problem.ConnectServer, id.Agent, id.Name)
}

const maxNameLength = 64

// ID names one agent's server.
type ID struct {
	Agent string `json:"agent"`
	Name  string `json:"server"`
}

// Key is the server's key in the store. An agent's servers share the prefix
// ID{Agent: agent}.Key().
func (id ID) Key() string { return id.Agent + "/" + id.Name }

// Check returns an error unless both names are valid.
func (id ID) Check() error {
	if err := CheckName("agent", id.Agent); err != nil {
		return err
	}
	return CheckName("server", id.Name)
}

// CheckName returns an error unless name can name an agent or a server; what
// says which. Two underscores are refused because clients join names with them.
func CheckName(what, name string) error {
	valid := name != "" && len(name) <= maxNameLength && !strings.Contains(name, "__")
	for i, c := range name {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		valid = valid && (alphanumeric || i > 0 && (c == '_' || c == '-'))
	}
	if valid {
		return nil
	}
	// The name is not quoted: a URL typed in its place may hold a key.
	return fmt.Errorf(`invalid %s name: use 1 to %d letters, digits, "-" and "_", starting with a letter or digit and without "__"`, what, maxNameLength)
}

// OwnerID names the record that holds the server's credentials: the owner's, if it is borrowed.
func (r Record) OwnerID() ID { return ID{Agent: cmp.Or(r.Owner, r.Agent), Name: r.Name} }

// CheckOwn returns an error for a borrowed server, which only its owner can change.
func (r Record) CheckOwn() error {
	if r.Owner == "" {
		return nil
	}
	return problem.New(problem.Conflict, "agent %s borrows server %s from %s", r.Agent, r.Name, r.Owner).With(
		problem.Advise("change it for all who share it by naming its owner").Set("agent", r.Owner),
		problem.Do("stop sharing it to make room for one of its own", problem.UnshareServer, r.Owner, r.Name).Set("with", r.Agent))
}

// StillShared is the error of removing servers that others borrow. The borrowers are given by the servers' names.
func StillShared(owner string, borrowers map[string][]string) error {
	names := slices.Sorted(maps.Keys(borrowers))
	var shares []string
	for _, name := range names {
		shares = append(shares, "server "+name+" with "+strings.Join(borrowers[name], ", "))
	}
	name, next, which := names[0], borrowers[names[0]][0], "it"
	if len(names) > 1 {
		name, next, which = "SERVER", "AGENT", "each"
	}
	return problem.New(problem.Conflict, "agent %s shares %s", owner, strings.Join(shares, ", and ")).With(
		problem.Do("first hand "+which+" over", problem.HandOverServer, owner, name).Set("to", next),
		problem.Do("take it from them", problem.UnshareServer, owner, name).Set("all", ""))
}

// OAuth is what is kept of a remote server's sign-in.
type OAuth struct {
	Settings oauth.Settings `json:"settings,omitzero"`
	Grant    *oauth.Grant   `json:"grant,omitzero"`
	// Challenge is the WWW-Authenticate challenge for the next sign-in. It is kept
	// because some servers challenge only tool calls, which a probe does not make.
	Challenge *oauth.Challenge `json:"challenge,omitzero"`
	// NeededScopes are asked for in every sign-in, since a call once lacked one.
	NeededScopes []string `json:"needed_scopes,omitempty"`
}

// Secrets returns the tokens and the clients' secrets and keys.
func (o OAuth) Secrets() []secret.Text {
	all := []secret.Text{o.Settings.Client.Secret, o.Settings.Client.Key}
	if g := o.Grant; g != nil {
		all = append(all, g.Access, g.Refresh, g.Client.Secret, g.Client.Key)
	}
	return slices.DeleteFunc(all, secret.Text.IsZero)
}

// ScrubbedTexts returns what to take out of a provider's text before it is shown: the
// credentials, and the parts of the URL, which the provider knows as the resource.
func (r *Remote) ScrubbedTexts() []secret.Text {
	const shortest = 8 // below this a part is a word such as "mcp", and hiding it garbles the text
	hidden := r.OAuth.Secrets()
	u, err := url.Parse(r.URL.Reveal())
	if err != nil {
		return hidden
	}
	parts := []string{u.Path, u.EscapedPath(), u.RawQuery}
	parts = append(parts, strings.FieldsFunc(u.Path+"/"+u.RawQuery, func(c rune) bool { return strings.ContainsRune("/&=", c) })...)
	for _, part := range parts {
		if len(part) >= shortest {
			hidden = append(hidden, secret.New(part))
		}
	}
	return hidden
}
