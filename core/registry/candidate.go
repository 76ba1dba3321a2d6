// Package registry describes servers that could be installed, and reads them
// from the MCP Registry's entries and from server.json files.
//
// Every source of servers is parsed into a [Candidate]. A candidate is put
// together faithfully and is not thereby safe: a publisher chooses its
// arguments and variables, so the resolved command must still be scanned.
// A user's value is placed once and is never searched for placeholders.
package registry

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Candidate is one way to run or to reach a server. Unless it has an Obstacle,
// exactly one of Command and Remote is set. Its literal texts print as "[secret]"
// and are stored only in the vault; [Candidate.Display] is the form to show.
type Candidate struct {
	// Name is the proposed local name; see [ProposeName] and [UniqueName].
	Name    string   `json:"name"`
	Origin  Origin   `json:"origin,omitzero"`
	Command *Command `json:"command,omitzero"`
	Remote  *Remote  `json:"remote,omitzero"`
	Inputs  []Input  `json:"inputs,omitempty"`
	// Tools is the filter that its entry in a client's config had.
	Tools policy.Filter `json:"tools,omitzero"`
	// Notes tell the user what was changed, guessed or left out.
	Notes    []string `json:"notes,omitempty"`
	Obstacle Obstacle `json:"obstacle,omitzero"`
}

// Installable reports whether nothing stands in the way.
func (c Candidate) Installable() bool { return c.Obstacle.Reason == "" }

// AddInput adds an input and returns the part that stands for it. Two uses of one
// name share a value, which is required or secret if either says so.
func (c *Candidate) AddInput(input Input) Part {
	if at := slices.IndexFunc(c.Inputs, func(known Input) bool { return known.Name == input.Name }); at < 0 {
		c.Inputs = append(c.Inputs, input)
	} else {
		c.Inputs[at].Required = c.Inputs[at].Required || input.Required
		c.Inputs[at].Secret = c.Inputs[at].Secret || input.Secret
	}
	return Part{Input: input.Name}
}

// Parts returns the parts of the templates of the command, or of the URL and the headers.
func (c Candidate) Parts() (parts []Part) {
	var settings []Setting
	if c.Command != nil {
		parts, settings = slices.Clone(c.Command.Dir), c.Command.Env
		for _, argument := range c.Command.Args {
			parts = append(parts, slices.Concat(argument.Words...)...)
		}
	} else if c.Remote != nil {
		parts, settings = slices.Concat(c.Remote.URL, c.Remote.Bearer), c.Remote.Headers
	}
	for _, setting := range settings {
		parts = append(parts, setting.Value...)
	}
	return parts
}

// Kind is a kind of package. An entry may name kinds that are not listed here.
type Kind string

// The kinds that can be run.
const (
	NPM  Kind = "npm"
	PyPI Kind = "pypi"
	OCI  Kind = "oci"
)

// Origin says where a candidate came from, as far as that is known.
type Origin struct {
	// Server and ServerVersion name the registry's entry.
	Server        string `json:"server,omitzero"`
	ServerVersion string `json:"server_version,omitzero"`
	// Kind and Identifier name the package, without its version, tag or digest.
	Kind       Kind   `json:"kind,omitzero"`
	Identifier string `json:"identifier,omitzero"`
	// Version is what the command is pinned to. If it is not, Unpinned says why.
	Version        string `json:"version,omitzero"`
	UnpinnedReason string `json:"unpinned,omitzero"`
}

// Command is a local server whose inputs are yet to be filled in.
type Command struct {
	Program string     `json:"program"`
	Args    []Argument `json:"args,omitempty"`
	Env     []Setting  `json:"env,omitempty"`
	Dir     Template   `json:"dir,omitempty"`
	// FollowsClient is as in [server.Command].
	FollowsClient bool `json:"follows_client,omitzero"`
}

// Argument is a few words that belong together, such as a flag and its value. All
// are left out if an optional input in them has no value.
type Argument struct {
	Words []Template `json:"words"`
	// Switch names a boolean input that must be true for the words to appear.
	Switch string `json:"switch,omitzero"`
	// PassesVariable names a variable of Env that the words hand to a container. They appear only if it is set.
	PassesVariable string `json:"passes,omitzero"`
}

// Words returns an argument of literal words.
func Words(words ...string) Argument {
	var argument Argument
	for _, word := range words {
		argument.Words = append(argument.Words, Literal(word))
	}
	return argument
}

// Setting is an environment variable or a header. It is left out if an
// optional input in its value has none.
type Setting struct {
	Name  string   `json:"name"`
	Value Template `json:"value"`
}

// Remote is a hosted server whose inputs are yet to be filled in.
type Remote struct {
	URL Template `json:"url"`
	// Headers never include Authorization.
	Headers []Setting `json:"headers,omitempty"`
	// Bearer is the credential for the Authorization header. One without a scheme
	// is a bearer token, unless AsWritten says that it is the header's whole value.
	Bearer       Template `json:"bearer,omitempty"`
	AsWritten    bool     `json:"as_written,omitzero"`
	ServerStream bool     `json:"server_stream,omitzero"`
	// SignIn is used if there is no token.
	SignIn SignIn `json:"sign_in,omitzero"`
	// AllowPrivate is set only by an administrator, and is never read from an entry.
	AllowPrivate []string `json:"allow_private,omitempty"`
	// SSEOnly ranks an endpoint behind the others of its registry entry.
	SSEOnly bool `json:"-"`
}

// SignIn is what an entry says about OAuth.
type SignIn struct {
	// Auth is empty if connecting is to find it out.
	Auth         server.Auth    `json:"auth,omitzero"`
	Settings     oauth.Settings `json:"settings,omitzero"`
	ClientID     Template       `json:"client_id,omitempty"`
	ClientSecret Template       `json:"client_secret,omitempty"`
	// CallbackPort is read from stored plans that have no redirect URL in Settings.
	CallbackPort int `json:"callback_port,omitzero"`
}

// Reason names what keeps a candidate from being installed. Other sources of
// candidates may add their own.
type Reason string

// The reasons that an entry can have.
const (
	NothingToRun         Reason = "nothing_to_run"
	UnsupportedPackage   Reason = "unsupported_package"
	NotStdio             Reason = "not_stdio"
	UnsupportedTransport Reason = "unsupported_transport"
	UnsendableHeader     Reason = "unsendable_header"
	InvalidPackage       Reason = "invalid_package"
	OtherSource          Reason = "other_source"
	InvalidVariable      Reason = "invalid_variable"
	TooLarge             Reason = "too_large"
	InvalidURL           Reason = "invalid_url"
	Deprecated           Reason = "deprecated"
	Deleted              Reason = "deleted"
)

// Obstacle is a reason, with a sentence for the user. The zero Obstacle is none.
type Obstacle struct {
	Reason Reason `json:"reason"`
	Detail string `json:"detail"`
}

// String returns the reason and the sentence, or nothing if there is no obstacle.
func (o Obstacle) String() string {
	if o.Reason == "" {
		return ""
	}
	return string(o.Reason) + ": " + o.Detail
}

// Template is a text made of literals and of the values of inputs.
type Template []Part

// Part is the value of the named Input or, without a name, the literal Text.
type Part struct {
	Input string      `json:"input,omitzero"`
	Text  secret.Text `json:"text,omitzero"`
	// Secret marks a literal that is known to be a credential.
	Secret bool `json:"secret,omitzero"`
}

// Literal returns a template that always gives text.
func Literal(text string) Template { return Template{{Text: secret.New(text)}} }

// SecretLiteral is like [Literal] for a credential, which is never displayed.
func SecretLiteral(text string) Template { return Template{{Text: secret.New(text), Secret: true}} }

// Format says what kind of value an input takes. Empty means any text.
type Format string

// The formats besides text.
const (
	Number   Format = "number"
	Boolean  Format = "boolean"
	FilePath Format = "filepath"
)

// Input is a value that the user is asked for.
type Input struct {
	Name        string `json:"name"`
	Description string `json:"description,omitzero"`
	Required    bool   `json:"required"`
	Secret      bool   `json:"secret"`
	// Default is used when no value is given. It may be an imported credential.
	Default secret.Text `json:"default,omitzero"`
	// Example shows what a value looks like, and is never used as one.
	Example string   `json:"example,omitzero"`
	Choices []string `json:"choices,omitempty"`
	Format  Format   `json:"format,omitzero"`
	// Repeated takes several values, one a line, and repeats its argument for each.
	Repeated bool `json:"repeated,omitzero"`
	// Live is set if the client fills the input in at each start. Unless it is given a value, the record then refers to it.
	Live *server.LiveVariable `json:"live,omitzero"`
	// Present is the value that a live input has now, where its client looks for it. It is only for a trial.
	Present secret.Text `json:"-"`
}

// RepeatSeparator joins several values for one input, which only a Repeated input
// accepts. A line break would not do, since a single value such as a PEM key has those.
const RepeatSeparator = "\x00"

// Needed reports whether the user has to give a value.
func (i Input) Needed() bool { return i.Required && i.Default.IsZero() && i.Live == nil }

// Check returns an error unless the input can take value. It never quotes value.
func (i Input) Check(value secret.Text) error {
	for _, text := range i.split(value.Reveal()) {
		if err := i.check(text); err != nil {
			return fmt.Errorf("the value of %s %w", i.Name, err)
		}
	}
	return nil
}

func (i Input) check(text string) error {
	_, notNumber := strconv.ParseFloat(text, 64)
	_, notBoolean := strconv.ParseBool(text)
	switch {
	case strings.Contains(text, RepeatSeparator):
		return errors.New("is given more than once, or holds a NUL character")
	case slices.Contains(i.Choices, text):
		return nil
	case len(i.Choices) > 0:
		return fmt.Errorf("must be one of %s", strings.Join(i.Choices, ", "))
	case i.Format == Number && notNumber != nil:
		return errors.New("must be a number")
	case i.Format == Boolean && notBoolean != nil:
		return errors.New("must be true or false")
	}
	return nil
}

func (i Input) split(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return i.Repeated && strings.ContainsRune("\n\r"+RepeatSeparator, r) })
}
