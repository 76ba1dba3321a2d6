package registry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Values are what the user gave, by the name of the input. Empty means not given.
type Values map[string]secret.Text

// Resolve fills in the inputs. Of the record, only Command or Remote is set. No
// error quotes a value.
func (c Candidate) Resolve(values Values) (server.Record, error) {
	if !c.Installable() {
		return server.Record{}, fmt.Errorf("%s cannot be installed: %s", c.Name, c.Obstacle.Detail)
	}
	f, err := c.checkValues(values)
	switch {
	case err != nil:
		return server.Record{}, err
	case c.Command != nil:
		command := f.command(c.Command)
		command.Declared, command.Live = f.secretValues(), f.live()
		return server.Record{Command: command}, nil
	case c.Remote != nil:
		remote, err := f.remote(c.Remote)
		return server.Record{Remote: remote}, err
	}
	return server.Record{}, fmt.Errorf("%s has neither a command nor a URL", c.Name)
}

// inputValues holds the inputs that have a value, by name.
type inputValues map[string]inputValue

type inputValue struct {
	Input
	value string
}

func (c Candidate) checkValues(values Values) (inputValues, error) {
	var names, missing []string
	f, unknown := inputValues{}, maps.Clone(values)
	for _, input := range c.Inputs {
		names = append(names, input.Name)
		delete(unknown, input.Name)
		if err := input.Check(values[input.Name]); err != nil {
			return nil, err
		}
		if input.Live != nil && values[input.Name].IsZero() {
			f[input.Name] = inputValue{input, server.Reference(input.Name)}
		} else if value := cmp.Or(values[input.Name].Reveal(), input.Default.Reveal()); len(input.split(value)) > 0 {
			input.Live = nil
			f[input.Name] = inputValue{input, value}
		} else if input.Required {
			missing = append(missing, input.Name)
		}
	}
	switch {
	case len(unknown) > 0: // The name is not quoted, since a key may have been typed in its place.
		return nil, fmt.Errorf("a value names no input of %s, which takes %s", c.Name, cmp.Or(strings.Join(names, ", "), "none"))
	case len(missing) > 0:
		return nil, fmt.Errorf("%s needs a value for %s", c.Name, strings.Join(missing, ", "))
	}
	return f, nil
}

// text fills in a template. It reports false if an input in it has no value.
func (f inputValues) text(t Template) (string, bool) {
	var text strings.Builder
	for _, part := range t {
		input, found := f[part.Input]
		if part.Input != "" && !found {
			return "", false
		}
		text.WriteString(part.Text.Reveal() + input.value)
	}
	return text.String(), true
}

func (f inputValues) hasSecret(t Template) bool {
	return slices.ContainsFunc(t, func(p Part) bool { return p.Secret || f[p.Input].Secret })
}

// secretValues returns the values of the secret inputs.
func (f inputValues) secretValues() (values []secret.Text) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		for _, value := range f[name].split(f[name].value) {
			if f[name].Secret && f[name].Live == nil {
				values = append(values, secret.New(value))
			}
		}
	}
	return values
}

// live lists the inputs whose values are references.
func (f inputValues) live() (live server.Live) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if v := f[name].Live; v != nil {
			live.Variables = append(live.Variables, *v)
		}
	}
	return live
}

func (f inputValues) command(c *Command) *server.Command {
	command, set := &server.Command{Program: c.Program, FollowsClient: c.FollowsClient}, map[string]bool{}
	command.Dir, _ = f.text(c.Dir)
	for _, variable := range c.Env {
		if value, ok := f.text(variable.Value); ok {
			command.Env = append(command.Env, server.Variable{Name: variable.Name, Value: secret.New(value), Secret: f.hasSecret(variable.Value)})
			set[variable.Name] = true
		}
	}
	for _, argument := range c.Args {
		on, _ := strconv.ParseBool(f[argument.Switch].value)
		if (on || argument.Switch == "") && (set[argument.PassesVariable] || argument.PassesVariable == "") {
			command.Args = append(command.Args, f.repeat(argument)...)
		}
	}
	return command
}

// repeat gives an argument's words once for each value of its repeated input.
func (f inputValues) repeat(argument Argument) (words []secret.Text) {
	parts := slices.Concat(argument.Words...)
	at := slices.IndexFunc(parts, func(p Part) bool { return f[p.Input].Repeated })
	if at < 0 {
		return f.words(argument)
	}
	input, one := f[parts[at].Input], inputValues{}
	for _, part := range parts {
		if value, found := f[part.Input]; found {
			one[part.Input] = value
		}
	}
	for _, value := range input.split(input.value) {
		one[input.Name] = inputValue{input.Input, value}
		words = append(words, one.words(argument)...)
	}
	return words
}

func (f inputValues) words(argument Argument) (words []secret.Text) {
	for _, word := range argument.Words {
		text, ok := f.text(word)
		if !ok {
			return nil
		}
		words = append(words, secret.New(text))
	}
	return words
}

func (f inputValues) remote(r *Remote) (*server.Remote, error) {
	url, err := f.url(r.URL)
	if err != nil {
		return nil, err
	}
	remote := &server.Remote{URL: secret.New(url), ServerStream: r.ServerStream, AllowPrivate: r.AllowPrivate, Live: f.live()}
	for _, header := range r.Headers {
		if value, _ := f.text(header.Value); strings.TrimSpace(value) != "" {
			remote.Headers = append(remote.Headers, server.Header{Name: header.Name, Value: secret.New(strings.TrimSpace(value)), Secret: f.hasSecret(header.Value)})
		}
	}
	written, _ := f.text(r.Bearer)
	written = strings.TrimSpace(written)
	switch token := withoutBearer(written); {
	case !server.IsHeaderValue(written):
		return nil, errors.New("the token must be printable ASCII on one line; look for curly quotes or invisible characters")
	case token == "":
		remote.Auth, remote.OAuth.Settings = r.SignIn.Auth, f.settings(r.SignIn)
	case token == written && (r.AsWritten || strings.Contains(written, " ")):
		remote.Auth = server.AuthNone
		remote.Headers = append(remote.Headers, server.Header{Name: "Authorization", Value: secret.New(written), Secret: true})
	default:
		remote.Auth, remote.Token = server.AuthBearer, secret.New(token)
	}
	if err := server.CheckHeaders(remote.Headers); err != nil {
		return nil, err
	}
	return remote, nil
}

func (f inputValues) settings(s SignIn) oauth.Settings {
	settings := s.Settings
	settings.Client.ID, _ = f.text(s.ClientID)
	if key, _ := f.text(s.ClientSecret); key != "" {
		settings.Client.Secret = secret.New(key)
	}
	return settings
}

// withoutBearer strips the scheme from a token, repeatedly, since people paste "Bearer x" into "Bearer {token}".
func withoutBearer(token string) string {
	for {
		token = strings.TrimSpace(token)
		scheme, rest, _ := strings.Cut(token, " ")
		if !strings.EqualFold(scheme, "bearer") {
			return token
		}
		token = rest
	}
}

const (
	digits       = "0123456789"
	alphanumeric = digits + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

func consistsOf(text, alphabet string) bool { return strings.Trim(text, alphabet) == "" }

// url keeps each value within the piece of the URL where its input stands.
func (f inputValues) url(t Template) (string, error) {
	if slices.ContainsFunc(t, func(p Part) bool { return f[p.Input].Live != nil }) { // It is put together as the client does, and checked at each start.
		text, _ := f.text(t)
		return strings.TrimSpace(text), nil
	}
	var text string
	for i, part := range t {
		if part.Input == "" {
			text += part.Text.Reveal()
			continue
		}
		after := ""
		if i+1 < len(t) {
			after = t[i+1].Text.Reveal()
		}
		value, err := placeInURL(text, strings.TrimSpace(f[part.Input].value), after)
		if err != nil {
			return "", fmt.Errorf("the value of %s %w", part.Input, err)
		}
		text += value
	}
	_, err := address.Parse(text)
	return strings.TrimSpace(text), err
}

func placeInURL(before, value, after string) (string, error) {
	_, authority, _ := strings.Cut(before, "://")
	endsAuthority := after == "" || strings.ContainsAny(after[:1], "/?#")
	switch {
	case before == "" && !strings.HasPrefix(after, "://"):
		if _, err := address.Parse(value); err != nil || after != "" && strings.ContainsAny(value, "?#") {
			return "", errors.New("must be a URL such as https://mcp.example.com")
		}
		if strings.HasPrefix(after, "/") {
			value = strings.TrimRight(value, "/")
		}
		return value, nil
	case strings.ContainsAny(authority, "?#"):
		return url.QueryEscape(value), nil
	case strings.Contains(authority, "/"):
		return pathSegments(value)
	case strings.HasSuffix(authority, ":"):
		if value == "" || !consistsOf(value, digits) {
			return "", errors.New("must be a port number")
		}
		return value, nil
	case endsAuthority && strings.TrimRight(authority, alphanumeric+"]") != authority:
		// The host is complete, and "example.com" must not become "example.com.evil.test".
		if value != "" && value[0] != '/' {
			return "", errors.New(`must be a path that starts with "/"`)
		}
		return pathSegments(strings.Split(value, "/")...)
	}
	host, port, hasPort := strings.Cut(value, ":")
	if host == "" || !consistsOf(host, alphanumeric+".-_") || hasPort && (!endsAuthority || !consistsOf(port, digits)) {
		return "", errors.New("is part of the host's name: give letters, digits, dots and dashes, without https:// or a path")
	}
	return value, nil
}

func pathSegments(segments ...string) (string, error) {
	for i, segment := range segments {
		if segment == "." || segment == ".." {
			return "", errors.New("cannot be a dot or two in a URL's path")
		}
		segments[i] = url.PathEscape(segment)
	}
	return strings.Join(segments, "/"), nil
}
