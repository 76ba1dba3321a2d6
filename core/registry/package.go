package registry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
)

// assembly is a package on its way to a command line:
//
//	npx -y              OPTIONS ID@VERSION  ARGUMENTS
//	uvx                 OPTIONS ID==VERSION ARGUMENTS
//	docker run -i --rm  OPTIONS -e NAME... IMAGE ARGUMENTS
type assembly struct {
	draft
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
	a := assembly{launcher: launcherOf(kind)}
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
	a.Command.Args = slices.Concat(a.prelude, a.options, a.target(), a.arguments)
	return a.finish()
}

// target is the words between the launcher's options and the package's arguments.
func (a *assembly) target() (words []Argument) {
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

func (a *assembly) variable(v fields) {
	switch name := v.word("name"); {
	case name == "" || a.sets(name):
	case IsVariableName(name):
		a.Command.Env = append(a.Command.Env, Setting{name, a.value(name, v, a.meantAsInput(v))})
	case v.is("isrequired"): // a shell between the launcher and the server would drop it
		a.refuse(InvalidVariable, "the required variable %q has no valid name for an environment", name)
	default:
		a.note("The optional variable %q is left out: that is no valid name.", name)
	}
}

func (a *assembly) sets(name string) bool {
	return slices.ContainsFunc(a.Command.Env, func(s Setting) bool { return s.Name == name })
}

// IsVariableName reports whether a shell would take name for a variable's.
func IsVariableName(name string) bool {
	return name != "" && consistsOf(name, alphanumeric+"_") && !consistsOf(name[:1], digits)
}

// meantAsInput picks the undeclared placeholders that cannot be meant as text.
func (a *assembly) meantAsInput(owner fields) func(string) bool {
	value, described := owner.word("value"), owner.is("issecret") || owner.text("default") != ""
	return func(name string) bool {
		return described || server.IsSecretName(name) || value == "{"+name+"}" || strings.HasSuffix(value, "={"+name+"}")
	}
}
