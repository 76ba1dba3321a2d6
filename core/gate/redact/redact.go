// Package redact replaces credentials, and on request other sensitive values, in
// what a server sends with placeholders such as <REDACT:TOKEN:1a2b3c4d>.
//
// It looks at the text of every string and key, through JSON escapes and through
// JSON that is itself inside a string. The message stays valid, and the bytes
// around a replaced value stay as they were, so that [Restore] undoes it exactly.
// Text that already looks like a placeholder gets a placeholder of its own: a
// server cannot plant one that would later turn into a hidden value.
//
// It guards against accidents, not against a server that sets out to smuggle a
// value: one that is split, reversed or encrypted passes, as do JSON numbers and
// the opaque parts of the protocol.
package redact

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Kind says what a placeholder stands for.
type Kind string

// These are the kinds of value.
const (
	Credential Kind = "CREDENTIAL" // one that Toolgate holds; never restored
	PrivateKey Kind = "PRIVATE_KEY"
	Token      Kind = "TOKEN"
	Password   Kind = "PASSWORD"
	Email      Kind = "EMAIL"
	Phone      Kind = "PHONE"
	Card       Kind = "CARD"
	IBAN       Kind = "IBAN"
	Custom     Kind = "CUSTOM"  // a user's pattern whose own name will not do as a kind
	Literal    Kind = "LITERAL" // a server's own text that looked like a placeholder
)

// Finding is one distinct value that was replaced in a message.
type Finding struct {
	Kind        Kind
	Placeholder string
	// Value is the value as a JSON string, with the escapes that the server
	// wrote. It is empty for a [Credential].
	Value secret.Text
	// Digest is a keyed hash of the value. Two values may share a placeholder, but never a
	// Digest.
	Digest string
}

// Origin says where a value came from.
type Origin struct {
	Agent  string `json:"agent"`
	Server string `json:"server"`
	Tool   string `json:"tool,omitzero"` // empty if it was not a tool's result
	// Kind is set once the value is restored.
	Kind Kind `json:"kind,omitzero"`
}

// String describes the value to a person, without showing it.
func (o Origin) String() string {
	if o.Tool == "" {
		return string(o.Kind) + " from server " + o.Server
	}
	return string(o.Kind) + " from " + o.Server + "." + o.Tool
}

// Options say what to look for.
type Options struct {
	// Credentials are always replaced, if they have [server.MinPasswordLength] bytes.
	Credentials []secret.Text
	Settings    agent.Redaction
	// Key makes placeholders stable and unguessable, and differs between agents.
	// Without one they are stable only for this Redactor, which is enough
	// unless [UsesPlaceholders] holds for the settings.
	Key []byte
}

// UsesPlaceholders reports whether an agent with these settings gets placeholders
// that stand for a value which can be put back.
func UsesPlaceholders(settings agent.Redaction) bool {
	return len(settings.Detect)+len(settings.Patterns)+len(settings.RestoreTools) > 0
}

// Redactor redacts the messages of one server for one agent. It is safe for
// concurrent use.
type Redactor struct {
	credentials       *needles // nil if there are none
	secrets, personal bool
	patterns          []pattern
	restorable        bool
	key               func() []byte
}

// New makes a Redactor.
func New(o Options) *Redactor {
	return &Redactor{
		credentials: newNeedles(o.Credentials, server.MinPasswordLength),
		secrets:     slices.Contains(o.Settings.Detect, agent.DetectSecrets),
		personal:    slices.Contains(o.Settings.Detect, agent.DetectPersonal),
		patterns:    patternsOf(o.Settings),
		restorable:  UsesPlaceholders(o.Settings),
		key: sync.OnceValue(func() []byte {
			if len(o.Key) == 0 {
				return []byte(rand.Text())
			}
			return o.Key
		}),
	}
}

// Message redacts anything that a server sends. Method is that of the request
// which a response answers, or else the message's own. With nothing found it
// returns m itself and allocates nothing. A message that placeholders would
// grow past [jsonrpc.MaxSize] is withheld: a response becomes an error, and any
// other message loses its params. With [UsesPlaceholders] settings, the output schemas
// of a tool list are made to admit placeholders.
func (r *Redactor) Message(m jsonrpc.Message, method string) (jsonrpc.Message, []Finding) {
	if r.restorable && method == mcp.ListTools {
		m = admitPlaceholders(m)
	}
	if !r.mayFindIn(m.Raw) {
		return m, nil
	}
	w := walker{redactor: r, text: m.Raw, body: bodyPlace(m, method)}
	w.value(envelope)
	if w.out == nil || !r.restorable && !slices.ContainsFunc(w.placeholders.findings, isCredential) {
		return m, nil
	}
	redacted, err := jsonrpc.Parse(w.finish())
	if err != nil {
		return withheld(m, err), nil
	}
	return redacted, w.placeholders.findings
}

func isCredential(f Finding) bool { return f.Kind == Credential }

func withheld(m jsonrpc.Message, cause error) jsonrpc.Message {
	switch m.Kind {
	case jsonrpc.Request:
		return jsonrpc.NewRequest(m.ID, m.Method, nil)
	case jsonrpc.Notification:
		return jsonrpc.NewNotification(m.Method, nil)
	}
	return jsonrpc.NewFailure(m.ID, fmt.Errorf("the server answered, but the redacted answer cannot be sent: %w; ask for less at a time", cause))
}

// Scrub replaces secrets in a log line or an error's text with "[secret]", in
// all the spellings that a [Redactor] knows. Only secrets shorter than four
// bytes are left, since hiding those would garble the text and give them away.
func Scrub(text string, secrets []secret.Text) string { return Scrubber(secrets)(text) }

// Scrubber returns [Scrub] for many texts. It prepares the search once.
func Scrubber(secrets []secret.Text) func(text string) string {
	return scrubber(secrets, scanCredentials)
}

// StrictScrubber is a [Scrubber] that also replaces what looks like anybody's token, private key or password in a URL.
func StrictScrubber(secrets []secret.Text) func(text string) string {
	return scrubber(secrets, scanEverything)
}

// OutputScrubber returns the [StrictScrubber] for what a server prints, and for errors that may quote it. It
// replaces all that is masked where the server's settings are shown. The first text prepares the search.
func OutputScrubber(record server.Record, more ...secret.Text) func(text string) string {
	prepared := sync.OnceValue(func() func(string) string { return StrictScrubber(slices.Concat(scan.Masked(record).Hidden, more)) })
	return func(text string) string { return prepared()(text) }
}

func scrubber(secrets []secret.Text, level scanLevel) func(string) string {
	const shortest = 4
	r := Redactor{credentials: newNeedles(secrets, shortest), secrets: true}
	return func(text string) string {
		if r.credentials == nil && level == scanCredentials {
			return text
		}
		var out []byte
		copied := 0
		for _, s := range r.find([]byte(text), level, 0) {
			out, copied = append(append(out, text[copied:s.start]...), "[secret]"...), s.end
		}
		return string(out) + text[copied:]
	}
}

// ScrubJSON is [Scrub] for a JSON value. It returns null if that would not stay valid.
func ScrubJSON(v rawjson.Value, secrets []secret.Text) rawjson.Value {
	scrubbed := Scrub(string(v), secrets)
	if scrubbed == string(v) {
		return v
	}
	if valid, err := rawjson.Parse([]byte(scrubbed)); err == nil {
		return valid
	}
	return rawjson.Value("null")
}

// ContainsCredential reports whether a JSON value holds one of the Redactor's credentials.
func (r *Redactor) ContainsCredential(v rawjson.Value) bool {
	return slices.ContainsFunc(r.find(v, scanCredentials, 0), func(s span) bool { return s.kind == Credential })
}
