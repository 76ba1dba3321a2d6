package registry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

const mask = "[secret]"

// Display is a candidate as it may be shown. An input without a value reads
// "{name}", and a credential "[secret]". Variables and headers go by name only.
type Display struct {
	Command string         `json:"command"`
	Args    []string       `json:"args"`
	Env     []string       `json:"env,omitempty"`
	URL     string         `json:"url"`
	Headers []string       `json:"headers,omitempty"`
	Inputs  []DisplayInput `json:"inputs"`
}

// DisplayInput is an input whose default is masked only if it is a credential.
type DisplayInput struct {
	Input
	Default string `json:"default,omitzero"`
}

// Display shows what Resolve would give for values, which may be nil or
// incomplete: a required input stays as a placeholder, and an optional one
// without a value takes its argument, variable or header with it.
func (c Candidate) Display(values Values) Display {
	var d Display
	f := inputValues{}
	for _, input := range c.Inputs {
		value := cmp.Or(values[input.Name].Reveal(), input.Default.Reveal())
		switch {
		case input.Live != nil && values[input.Name].IsZero():
			f[input.Name] = inputValue{input, server.Reference(input.Name)}
		case value != "" && input.Secret:
			f[input.Name] = inputValue{input, mask}
		case value != "":
			f[input.Name] = inputValue{input, value}
		case input.Required:
			f[input.Name] = inputValue{input, "{" + input.Name + "}"}
		}
		d.Inputs = append(d.Inputs, displayInput(input))
	}
	if c.Command != nil {
		d.showCommand(*c.Command, f)
	}
	if c.Remote != nil {
		d.showRemote(c.Remote, f)
	}
	return d
}

func displayInput(input Input) DisplayInput {
	shown := input.Default.Reveal()
	if shown != "" && input.Secret {
		shown = mask
	}
	asVariable := server.Command{Env: []server.Variable{{Name: input.Name, Value: input.Default}}}
	return DisplayInput{Input: input, Default: inputValues{}.maskAll(shown, server.Record{Command: &asVariable}.Secrets())}
}

func (d *Display) showCommand(c Command, f inputValues) {
	c.Args = slices.Clone(c.Args)
	for i, argument := range c.Args {
		c.Args[i].Words = nil
		for _, word := range argument.Words {
			c.Args[i].Words = append(c.Args[i].Words, word.masked())
		}
	}
	command := f.command(&c)
	undeclared := server.Record{Command: command}.Secrets()
	d.Command = command.Program
	flag := ""
	for _, arg := range command.Args {
		word := f.maskAll(arg.Reveal(), undeclared)
		if strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=") && !strings.HasPrefix(word, "-") {
			word = f.maskNamed(flag, word)
		}
		d.Args, flag = append(d.Args, f.maskAssigned(word)), word
	}
	for _, variable := range command.Env {
		d.Env = append(d.Env, variable.Name)
	}
}

func (d *Display) showRemote(r *Remote, f inputValues) {
	for _, part := range r.URL.masked() {
		d.URL += part.Text.Reveal() + f[part.Input].value
	}
	d.URL = f.maskAll(d.URL, server.Record{Remote: &server.Remote{URL: secret.New(d.URL)}}.Secrets())
	if location, query, found := strings.Cut(d.URL, "?"); found {
		pairs := strings.Split(query, "&")
		for i, pair := range pairs {
			pairs[i] = f.maskAssigned(pair)
		}
		d.URL = location + "?" + strings.Join(pairs, "&")
	}
	for _, header := range append([]Setting{{"Authorization", r.Bearer}}, r.Headers...) {
		if value, _ := f.text(header.Value); value != "" {
			d.Headers = append(d.Headers, header.Name)
		}
	}
}

func (t Template) masked() Template {
	t = slices.Clone(t)
	for i, part := range t {
		if part.Secret {
			t[i].Text = secret.New(mask)
		}
	}
	return t
}

func (f inputValues) maskAll(text string, secrets []secret.Text) string {
	for _, s := range secrets {
		if !f.hasPlaceholder(s.Reveal()) {
			text = strings.ReplaceAll(text, s.Reveal(), mask)
		}
	}
	return text
}

// maskNamed catches a credential that is too short to be known by its shape.
func (f inputValues) maskNamed(name, value string) string {
	ends := func(ending string) bool { return strings.HasSuffix(strings.ToLower(name), ending) }
	if value == "" || f.hasPlaceholder(value) || !server.IsSecretName(name) || !slices.ContainsFunc([]string{"key", "passwd", "password", "secret", "token"}, ends) {
		return value
	}
	return mask
}

func (f inputValues) maskAssigned(word string) string {
	name, value, assigned := strings.Cut(word, "=")
	if !assigned {
		return word
	}
	return name + "=" + f.maskNamed(name, value)
}

func (f inputValues) hasPlaceholder(text string) bool {
	_, rest, _ := strings.Cut(text, "{")
	name, _, closed := strings.Cut(rest, "}")
	return closed && strings.TrimPrefix(f[name].value, "$") == "{"+name+"}"
}
