package registry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// packageBuilder puts together the command that runs a package:
//
//	npx -y              OPTIONS ID@VERSION  ARGUMENTS
//	uvx                 OPTIONS ID==VERSION ARGUMENTS
//	docker run -i --rm  OPTIONS -e NAME... IMAGE ARGUMENTS
type packageBuilder struct {
	candidateBuilder
	launcher
	// pin follows the identifier: "@1.2.3", "==1.2.3", ":tag" or nothing.
	pin string
	// extras are a Python package's, such as "[cli]".
	extras string
	// executable is the package's program, if the entry names one.
	executable string
	options    []Argument
	arguments  []Argument
}

func fromPackage(p fields) Candidate {
	kind := Kind(strings.ToLower(p.word("registrytype", "registryname")))
	if kind == "docker" {
		kind = OCI
	}
	a := packageBuilder{launcher: launcherOf(kind)}
	a.Origin = Origin{Kind: kind, Identifier: p.word("identifier", "name")}
	runtime, own, variables := p.list("runtimearguments"), p.list("packagearguments"), p.list("environmentvariables")
	switch transport := strings.ToLower(cmp.Or(fieldsOf(p["transport"]).word("type"), p.word("transport"), "stdio")); {
	case a.program == "":
		a.refuse(UnsupportedPackage, "a package of the kind %q cannot be run; npm, pypi and oci can", kind)
	case transport != "stdio":
		a.refuse(NotStdio, "the package starts a %s server of its own and does not speak stdio", transport)
	case len(runtime)+len(own)+len(variables) > maxItems:
		a.Obstacle = tooLarge
	default:
		a.identify(p)
	}
	if !a.Installable() {
		return a.Candidate
	}

	a.Command = &Command{Program: a.program}
	if hint := p.word("runtimehint"); hint != "" && hint != a.program {
		a.note("The publisher suggests running it with %q. It is run with %s, which may fail.", hint, a.program)
	}
	for _, variable := range variables {
		a.variable(variable)
	}
	a.runtimeArguments(runtime)
	a.packageArguments(own)
	a.Command.Args = slices.Concat(a.baseArgs, a.options, a.target(), a.arguments)
	return a.finish()
}

// target is the words between the launcher's options and the package's arguments.
func (a *packageBuilder) target() (words []Argument) {
	spec := a.Origin.Identifier + a.extras + a.pin
	if a.executable != "" {
		return []Argument{Words(a.from[0], spec, a.executable)}
	}
	if a.Origin.Kind == OCI {
		for _, variable := range a.Command.Env {
			pass := Words("-e", variable.Name)
			pass.PassesVariable = variable.Name
			words = append(words, pass)
		}
	}
	return append(words, Words(spec))
}

func (a *packageBuilder) variable(v fields) {
	switch name := v.word("name"); {
	case name == "" || a.sets(name):
	case IsVariableName(name):
		a.Command.Env = append(a.Command.Env, Setting{name, a.value(name, v, a.undeclaredInputs(v))})
	case v.is("isrequired"): // A shell between the launcher and the server would drop it.
		a.refuse(InvalidVariable, "the required variable %q has no valid name for an environment", name)
	default:
		a.note("The optional variable %q is left out: that is no valid name.", name)
	}
}

func (a *packageBuilder) sets(name string) bool {
	return slices.ContainsFunc(a.Command.Env, func(s Setting) bool { return s.Name == name })
}

// IsVariableName reports whether a shell would take name for a variable's.
func IsVariableName(name string) bool {
	return name != "" && consistsOf(name, alphanumeric+"_") && !consistsOf(name[:1], digits)
}

// undeclaredInputs returns a test for the undeclared placeholders that are clearly
// meant as inputs and not as text.
func (a *packageBuilder) undeclaredInputs(owner fields) func(string) bool {
	value, described := owner.word("value"), owner.is("issecret") || owner.text("default") != ""
	return func(name string) bool {
		return described || server.IsSecretName(name) || value == "{"+name+"}" || strings.HasSuffix(value, "={"+name+"}")
	}
}

// packageArguments adds the package's own arguments. Some entries list a command line, whose switches
// are meant to be on. Others list all available options, and are known by a flag that has no value.
func (a *packageBuilder) packageArguments(list []fields) {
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
func (a *packageBuilder) argument(f fields, switchesOn bool) Argument {
	flag := flagOf(f)
	name := cmp.Or(strings.Trim(flag, "-="), "argument")
	if hint := f.word("valuehint", "name"); len(name) == 1 || flag == "" {
		if IsPlainName(hint) {
			name = hint
		}
	}
	if flag != "" && isSwitch(f) {
		return a.switchArgument(flag, f, switchesOn)
	}
	value := a.value(name, f, a.undeclaredInputs(f))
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

func (a *packageBuilder) switchArgument(flag string, f fields, on bool) Argument {
	argument, input := Words(flag), inputOf(cmp.Or(strings.TrimLeft(flag, "-"), flag), f)
	if input.Default.IsZero() && input.Required {
		return argument
	}
	if input.Default.IsZero() && on && input.Format != Boolean && !f.isNot("isrequired") {
		input.Default = secret.New("true")
	}
	input.Format, input.Secret = Boolean, false
	argument.Switch = a.addUniqueInput(input).Input
	return argument
}

// isSwitch reports whether a named argument takes no value. The schema does not say, so its name and
// description decide. In doubt it is taken to need a value, and is then left out unless it is required.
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
