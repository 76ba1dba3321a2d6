package registry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// packageArguments tells a command line, whose switches are meant to be on, from
// a manual of options, which also lists flags that it gives no value for.
func (a *assembly) packageArguments(list []fields) {
	manual := slices.ContainsFunc(list, func(f fields) bool {
		return flagOf(f) != "" && !f.is("isrequired") && f.text("value", "default") == "" && !isSwitch(f)
	})
	for _, argument := range list {
		if flagOf(argument) != "" || argument.text("value", "default", "valuehint", "name", "description", "isrequired") != "" {
			a.arguments = append(a.arguments, a.argument(argument, !manual))
		}
	}
}

// flagOf returns a named argument's flag, with the dashes that it may lack.
func flagOf(f fields) string {
	switch name := f.word("name"); {
	case name == "" || f.word("type") == "positional":
		return ""
	case name[0] == '-':
		return name
	case len(name) == 1:
		return "-" + name
	default:
		return "--" + name
	}
}

// argument assembles one argument. A switch with no stated format is on if switchesOn.
func (a *assembly) argument(f fields, switchesOn bool) Argument {
	flag := flagOf(f)
	name := cmp.Or(strings.Trim(flag, "-="), "argument")
	if hint := f.word("valuehint", "name"); len(name) == 1 || flag == "" {
		if IsPlainName(hint) {
			name = hint
		}
	}
	if flag != "" && isSwitch(f) {
		return a.toggle(flag, f, switchesOn)
	}
	value := a.value(name, f, a.meantAsInput(f))
	for _, input := range a.Inputs {
		if input.Secret && input.Required && slices.ContainsFunc(value, func(p Part) bool { return p.Input == input.Name }) {
			a.note("The secret %s goes on the server's command line, where other users of this machine can see it.", input.Name)
		}
	}
	switch {
	case flag == "":
		return Argument{Words: []Template{value}}
	case strings.HasSuffix(flag, "="):
		return Argument{Words: []Template{append(Literal(flag), value...)}}
	}
	return Argument{Words: []Template{Literal(flag), value}}
}

func (a *assembly) toggle(flag string, f fields, on bool) Argument {
	argument, input := Words(flag), inputOf(cmp.Or(strings.TrimLeft(flag, "-"), flag), f)
	if input.Default.IsZero() && input.Required {
		return argument
	}
	if input.Default.IsZero() && on && input.Format != Boolean && !f.isNot("isrequired") {
		input.Default = secret.New("true")
	}
	input.Format, input.Secret = Boolean, false
	argument.Switch = a.ask(input).Input
	return argument
}

// isSwitch judges a named argument. The schema cannot tell a switch from a flag
// whose value the user gives, so its name and description decide. In doubt it
// takes a value, and is then left out unless it is required.
func isSwitch(f fields) bool {
	flag := flagOf(f)
	switch {
	case f.text("value") != "" || strings.HasSuffix(flag, "="):
		return false
	case Format(f.word("format")) == Boolean, strings.Contains(flag, "="):
		return true
	case f.text("default", "format", "valuehint", "placeholder") != "", f.is("issecret"), f["choices"].IsArray():
		return false
	}
	verb, _, _ := strings.Cut(strings.ToLower(f.word("description")), " ")
	verbs := strings.Fields("allow disable do don't enable flag force if only print run show skip start turn use whether")
	if verb != "" {
		return slices.Contains(verbs, verb) || slices.Contains(verbs, strings.TrimSuffix(verb, "s"))
	}
	nouns := strings.Fields("account config dir directories directory endpoint file host id level name path port region root uri url user")
	return !server.IsSecretName(flag) && !slices.ContainsFunc(nouns, func(noun string) bool { return strings.HasSuffix(strings.ToLower(flag), noun) })
}
