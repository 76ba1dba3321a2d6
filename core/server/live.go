package server

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Live lists the variables whose values are not stored, because the client gives them at each start.
// In an argument, a variable, the folder, the URL, the token or a header, the [Reference] of one of
// them stands for its value. Any other text is literal.
type Live struct {
	Variables []LiveVariable `json:"variables,omitempty"`
	// Origin is where a URL whose host is live led when the server was stored. Stored credentials go only there.
	Origin string `json:"origin,omitzero"`
	// Salt keeps [Filling.Digest] from confirming a guess at a value.
	Salt secret.Text `json:"salt,omitzero"`
}

// LiveVariable is a value that the client gives at each start.
type LiveVariable struct {
	Name    string      `json:"name"`
	IfUnset IfUnset     `json:"if_unset,omitzero"`
	Default secret.Text `json:"default,omitzero"`
	// Secret marks a value that is secret, whatever it looks like.
	Secret bool `json:"secret,omitzero"`
	// ClientOnly marks a value that is in no environment, such as ${workspaceFolder} or what VS Code asks for.
	ClientOnly bool `json:"client_only,omitzero"`
}

// IfUnset says what happens if a live variable has no value. With the zero value, the server does not start.
type IfUnset string

// The ways to do without a value.
const (
	UseDefault IfUnset = "default" // The default may be empty.
	Omit       IfUnset = "omit"    // The variable or header that it is for is left out.
)

// Reference returns the text that stands for a live variable in a record.
func Reference(name string) string { return "${" + name + "}" }

// Carrier returns the name under which a client hands the variable to its relay. That is not the
// variable's own name, so that PATH or a proxy which is meant for a server does not apply to Toolgate.
func (v LiveVariable) Carrier() string {
	return CarrierPrefix + strings.Map(func(r rune) rune {
		if strings.ContainsRune(alphanumeric, r) {
			return r
		}
		return '_'
	}, v.Name)
}

// NameInTerminal returns the environment variable with which a person gives the value to a command.
func (v LiveVariable) NameInTerminal() string {
	if v.ClientOnly {
		return v.Carrier()
	}
	return v.Name
}

const (
	// CarrierPrefix starts each [LiveVariable.Carrier].
	CarrierPrefix = "TOOLGATE_VAR_"
	// PassedList is the variable that names, with commas between them, those which a client can
	// hand on only under their own names. The relay treats them as if they had come in carriers.
	PassedList = "TOOLGATE_VARS"
)

// Environment gives the present value of a live variable, and whether it has one. Nil gives none.
type Environment func(LiveVariable) (value string, set bool)

// Omitted is what an [Environment] gives for a variable that its client was to pass on by name, and does not
// have. Such a client leaves it out, even if the server was first stored for one that does not.
const Omitted = "\x00"

// Filling says how a record's live variables were filled in. A record that has one is never stored.
type Filling struct {
	// Digest changes with any of the values.
	Digest string
	// Variables are the record's, and Unexpanded names those for which the client passed on the reference
	// itself, as some do for a variable that is not set.
	Variables  []LiveVariable
	Unexpanded []string
	// Err says why the values could not be filled in. The record is then as it is stored, and is not usable.
	Err error

	secrets []secret.Text
}

// LiveDigest is the [Filling.Digest], or empty for a record that was not filled in.
func (r Record) LiveDigest() string {
	if r.Filling == nil {
		return ""
	}
	return r.Filling.Digest
}

func (r Record) live() Live {
	switch {
	case r.Command != nil:
		return r.Command.Live
	case r.Remote != nil:
		return r.Remote.Live
	}
	return Live{}
}

// LiveVariables returns the live variables to which the record still refers.
func (r Record) LiveVariables() []LiveVariable {
	declared := r.live().Variables
	if len(declared) == 0 {
		return nil
	}
	var texts []string
	r.mapTexts(r.live(), func(text string) string {
		texts = append(texts, text)
		return text
	})
	all := strings.Join(texts, "\x00")
	return slices.DeleteFunc(slices.Clone(declared), func(v LiveVariable) bool { return !strings.Contains(all, Reference(v.Name)) })
}

// In returns the live variables to which a text of their record refers.
func (l Live) In(text string) []LiveVariable {
	return slices.DeleteFunc(slices.Clone(l.Variables), func(v LiveVariable) bool { return !strings.Contains(text, Reference(v.Name)) })
}

// IsOnlyReferences reports whether a text holds references and nothing else that could be secret, so that it may be shown.
func (l Live) IsOnlyReferences(text string) bool {
	rest := text
	for _, v := range l.Variables {
		rest = strings.ReplaceAll(rest, Reference(v.Name), "")
	}
	return rest != text && (strings.TrimSpace(rest) == "" || isScheme(strings.TrimSpace(rest)))
}

// References lists variables for a person, as their references.
func References(variables []LiveVariable) string {
	references := make([]string, len(variables))
	for i, v := range variables {
		references[i] = Reference(v.Name)
	}
	return strings.Join(references, ", ")
}

// mapTexts returns a copy of the record with other live variables, and with each text that may hold a reference changed.
func (r Record) mapTexts(live Live, change func(string) string) Record {
	changed := func(text secret.Text) secret.Text { return secret.New(change(text.Reveal())) }
	if r.Command != nil {
		c := *r.Command
		c.Live, c.Dir, c.Args, c.Env = live, change(c.Dir), slices.Clone(c.Args), slices.Clone(c.Env)
		for i := range c.Args {
			c.Args[i] = changed(c.Args[i])
		}
		for i := range c.Env {
			c.Env[i].Value = changed(c.Env[i].Value)
		}
		r.Command = &c
	}
	if r.Remote != nil {
		remote := *r.Remote
		remote.Live, remote.URL, remote.Token, remote.Headers = live, changed(remote.URL), changed(remote.Token), slices.Clone(remote.Headers)
		for i := range remote.Headers {
			remote.Headers[i].Value = changed(remote.Headers[i].Value)
		}
		r.Remote = &remote
	}
	return r
}

// WithStored returns the record with a stored value in place of one live variable, wherever that is used.
// It reports false if the record has no such variable, and fails if the value would take stored credentials to another address.
func (r Record) WithStored(name string, value secret.Text) (_ Record, found bool, err error) {
	live := r.live()
	live.Variables = r.LiveVariables()
	at := slices.IndexFunc(live.Variables, func(v LiveVariable) bool { return v.Name == name })
	if at < 0 {
		return r, false, nil
	}
	isSecret := live.Variables[at].Secret
	if live.Variables = slices.Delete(live.Variables, at, at+1); len(live.Variables) == 0 {
		live = Live{}
	}
	next := r.mapTexts(live, strings.NewReplacer(Reference(name), value.Reveal()).Replace)
	if next.Command != nil && isSecret {
		next.Command.Declared = append(slices.Clone(next.Command.Declared), value)
	} else if next.Remote != nil && len(next.Remote.LiveHost()) == 0 {
		err = r.checkFilled(next.Remote)
	}
	return next, true, err
}

// Bound returns a new record with its [Live.Salt], and with the [Live.Origin] that it has in an environment.
func (r Record) Bound(environment Environment, salt secret.Text) Record {
	live := r.live()
	if len(live.Variables) == 0 {
		return r
	}
	if live.Salt = salt; r.Remote != nil && len(r.Remote.LiveHost()) > 0 {
		if here := (Record{Remote: &Remote{URL: secret.New(r.Remote.originText()), Live: live}}).Fill(environment); here.Filling.Err == nil {
			live.Origin = oauth.Origin(here.Remote.URL.Reveal())
		}
	}
	return r.mapTexts(live, func(text string) string { return text })
}

// Fill returns the record as it is to be started or contacted, with the values of its live variables
// put in. Each is placed once, and is never searched for references. If that fails, [Record.Usable] says why.
// A record without live variables is returned as it is.
func (r Record) Fill(environment Environment) Record {
	variables := r.LiveVariables()
	if len(variables) == 0 || r.Filling != nil {
		return r
	}
	filling, digest := &Filling{Variables: variables}, hmac.New(sha256.New, []byte(r.live().Salt.Reveal()))
	var replacements []string
	var missing, omitted []LiveVariable
	for _, v := range variables {
		value, set := v.ValueIn(environment)
		switch {
		case value == Omitted && r.canOmit(v):
			omitted = append(omitted, v)
		case value == Omitted:
			missing = append(missing, v)
		case set && isUnexpanded(value, v.Name):
			filling.Unexpanded = append(filling.Unexpanded, v.Name)
		case set && v.Secret:
			filling.secrets = append(filling.secrets, secret.New(value))
		case !set && v.IfUnset == Omit:
			omitted = append(omitted, v)
		case !set:
			missing = append(missing, v)
		}
		replacements = append(replacements, Reference(v.Name), value)
		fmt.Fprintf(digest, "%q %t %q\n", v.Name, set, value)
	}
	filling.Digest = hex.EncodeToString(digest.Sum(nil))
	filled := r.without(Live{Variables: omitted}).mapTexts(Live{}, strings.NewReplacer(replacements...).Replace)
	if missing != nil {
		filling.Err = r.errUnset(missing, environment != nil)
	} else if filled.Remote != nil {
		filling.Err = r.checkFilled(filled.Remote)
	}
	if filling.Err != nil {
		filled = r
	}
	filled.Filling = filling
	return filled
}

// ValueIn returns the variable's value or its default. A secret default is not left in the client's
// config, so the client gives an empty text in its place.
func (v LiveVariable) ValueIn(environment Environment) (value string, set bool) {
	if environment != nil {
		value, set = environment(v)
	}
	if v.IfUnset == UseDefault && environment != nil && (!set || value == Omitted || value == "" && v.HasSecretDefault()) {
		return v.Default.Reveal(), true
	}
	return value, set
}

// HasSecretDefault reports whether the default is or holds a credential.
func (v LiveVariable) HasSecretDefault() bool {
	asVariable := Command{Env: []Variable{{Name: v.Name, Value: v.Default}}}
	return !v.Default.IsZero() && (v.Secret || len(Record{Command: &asVariable}.Sensitive()) > 0)
}

func isUnexpanded(value, name string) bool {
	return value == Reference(name) || value == Reference("env:"+name) || value == "$"+name
}

// canOmit reports whether only variables and headers refer to a live variable.
func (r Record) canOmit(v LiveVariable) bool {
	rest := r.without(Live{Variables: []LiveVariable{v}}).LiveVariables()
	return !slices.ContainsFunc(rest, func(other LiveVariable) bool { return other.Name == v.Name })
}

// without returns the record without the variables and headers that refer to one of these.
func (r Record) without(omitted Live) Record {
	refers := func(text secret.Text) bool { return len(omitted.In(text.Reveal())) > 0 }
	r = r.mapTexts(r.live(), func(text string) string { return text })
	if r.Command != nil {
		r.Command.Env = slices.DeleteFunc(r.Command.Env, func(v Variable) bool { return refers(v.Value) })
	} else {
		r.Remote.Headers = slices.DeleteFunc(r.Remote.Headers, func(h Header) bool { return refers(h.Value) })
	}
	return r
}

// errUnset is the error for live variables that have no value. Without an environment, as in the gateway, none can have one.
func (r Record) errUnset(missing []LiveVariable, hasEnvironment bool) error {
	store := r.StoreValue(missing[0].Name)
	if !hasEnvironment {
		return problem.New(problem.Invalid, "server %s takes %s from the client that starts it, and the gateway has no such client", r.Name, References(missing)).With(store)
	}
	var names []string
	for _, v := range missing {
		names = append(names, v.NameInTerminal())
	}
	return problem.New(problem.Invalid, "server %s takes %s from the environment at each start, and there is no value here", r.Name, References(missing)).With(
		problem.Advise("set "+strings.Join(names, " and ")+" where you start the client or this command"), store)
}

// StoreValue is the remedy that gives a live variable a stored value.
func (r Record) StoreValue(name string) problem.Remedy {
	return problem.Do("store a value for it", problem.ChangeServer, r.OwnerID().Agent, r.Name).Set("env", name)
}

// checkFilled tidies the filled form of the record's remote server, and returns an error if it must not be contacted.
func (r Record) checkFilled(filled *Remote) error {
	stored, url := r.Remote, strings.TrimSpace(filled.URL.Reveal())
	filled.URL, filled.Token = secret.New(url), secret.New(strings.TrimSpace(filled.Token.Reveal()))
	for i, h := range filled.Headers {
		filled.Headers[i].Value = secret.New(strings.TrimSpace(h.Value.Reveal()))
	}
	filled.Headers = slices.DeleteFunc(filled.Headers, func(h Header) bool { return h.Value.IsZero() })
	inURL := References(stored.Live.In(stored.URL.Reveal()))
	if _, err := address.Parse(url); err != nil && inURL != "" {
		return problem.New(problem.Invalid, "with the present value of %s, server %s has no valid address: %w", inURL, r.Name, err)
	}
	if CheckHeaders(filled.Headers) != nil || !IsHeaderValue(filled.Token.Reveal()) {
		return problem.New(problem.Invalid, "server %s cannot be sent the present value of %s: a header must be printable ASCII on one line", r.Name, References(r.LiveVariables()))
	}
	if len(stored.LiveHost()) > 0 && stored.holdsCredentials() && oauth.Origin(url) != stored.Live.Origin {
		return problem.New(problem.Denied, "%s now leads server %s to %s, but what is stored for it was given for %s", inURL, r.Name, filled.Host(), cmp.Or(stored.Live.Origin, "no address")).With(
			problem.Advise("give the variable its earlier value"),
			problem.Do("connect the new address, with credentials of its own", problem.ConnectServer, r.OwnerID().Agent, r.Name, "URL"))
	}
	return nil
}

// HasLiveURL reports whether a live variable is part of the URL.
func (r *Remote) HasLiveURL() bool { return len(r.Live.In(r.URL.Reveal())) > 0 }

// LiveHost returns the live variables that could change the URL's scheme, host or port.
func (r *Remote) LiveHost() []LiveVariable { return r.Live.In(r.originText()) }

// originText returns the URL up to its path or query.
func (r *Remote) originText() string {
	url := r.URL.Reveal()
	start := 0
	if at := strings.IndexAny(url, "/?#"); at > 0 && strings.HasPrefix(url[at-1:], "://") {
		start = at + len("//")
	}
	if end := strings.IndexAny(url[start:], "/?#"); end >= 0 {
		return url[:start+end]
	}
	return url
}

// holdsCredentials reports whether anything is stored that is, or may be, a credential for the server.
func (r *Remote) holdsCredentials() bool {
	isStored := func(text secret.Text) bool { return !text.IsZero() && !r.Live.IsOnlyReferences(text.Reveal()) }
	_, rest, _ := strings.Cut(r.URL.Reveal(), r.originText())
	inURL := Record{Remote: &Remote{URL: secret.New("https://host" + rest), Live: r.Live}}
	return isStored(r.Token) || !r.HeaderCommand.IsZero() || len(r.OAuth.Secrets()) > 0 || len(inURL.credentials(1+len("false"))) > 0 ||
		slices.ContainsFunc(r.Headers, func(h Header) bool { return isStored(h.Value) && (h.Secret || !IsPlain(h.Value.Reveal())) })
}
