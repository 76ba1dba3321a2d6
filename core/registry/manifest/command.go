package manifest

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
)

func (r *reading) readCommand(words []string) {
	r.Command = &registry.Command{}
	for len(words) > 1 { // NAME=value before the program, as in a shell
		name, value, assigned := strings.Cut(words[0], "=")
		if !assigned || !registry.IsVariableName(name) {
			break
		}
		r.setVariable(name, value)
		words = words[1:]
	}
	r.readProgram(words[0])
	for _, m := range r.env() {
		if isNested(m.Value) {
			r.refuse(InvalidEntry, "a value in its env is not a string")
		} else if !m.Value.IsNull() {
			r.setVariable(m.Name(), text(m.Value))
		}
	}
	for i, word := range words[1:] {
		r.Command.Args = append(r.Command.Args, registry.Argument{Words: []registry.Template{r.argument(words[i], word)}})
	}
	r.passVariables(words)
	r.readDir(words)
}

func (r *reading) env() rawjson.Object {
	return first(r.entry.Get("env"), r.entry.Get("environment"), r.entry.Get("command", "env")).Object()
}

func isNested(v rawjson.Value) bool { return v.IsObject() || v.IsArray() }

// readProgram settles the program now, since no input may choose it.
func (r *reading) readProgram(word string) {
	aside := &reading{file: r.file}
	template := aside.template(word, "")
	program, complete := aside.fill(template, aside.Values)
	r.Command.Program, r.Notes = program, append(r.Notes, aside.Notes...)
	switch {
	case !aside.Installable():
		r.Command.Program = word
		r.refuse(aside.Obstacle.Reason, aside.Obstacle.Detail)
	case !complete || program == "":
		r.Command.Program = word
		r.refuse(UnknownProgram, "its command holds a placeholder, or a variable that has no value here: write the program's path there")
	}
}

func (r *reading) setVariable(name, value string) {
	if name == "" || strings.ContainsFunc(name, func(c rune) bool { return c <= ' ' || c > '~' || c == '=' }) {
		r.refuse(InvalidEntry, `a name in its env is empty, or holds a space or "="`)
		return
	}
	setting := registry.Setting{Name: name}
	if r.gemini && !r.InUse && value == "$"+name && !server.IsSecretName(name) { // Gemini's way to hand on what may be unset
		setting.Value = registry.Template{r.variable(registry.Input{Name: name})}
	} else {
		setting.Value = r.template(value, name)
	}
	r.Command.Env = append(r.Command.Env, setting)
}

// argument takes the flag before a word, or the name before its "=", as what it is about.
func (r *reading) argument(before, word string) registry.Template {
	if at := strings.IndexAny(word, "=:"); at > 0 && isName(word[:at]) && !strings.HasPrefix(word[at:], "://") && (word[at] == '=' || server.IsSecretName(word[:at])) {
		return append(registry.Literal(word[:at+1]), r.template(word[at+1:], word[:at])...)
	}
	if strings.HasPrefix(before, "--") && isName(before) && !strings.HasPrefix(word, "-") {
		return r.template(word, before)
	}
	return r.template(word, "")
}

// passVariables adds those that the client would hand on from its own
// environment, which a server under Toolgate does not inherit.
func (r *reading) passVariables(words []string) {
	if r.overgrown() {
		return
	}
	var names []string
	for _, passed := range r.entry.Get("env_vars").Elements() {
		names = append(names, cmp.Or(text(passed), text(passed.Get("name"))))
	}
	if program := programName(words[0]); program == "docker" || program == "podman" {
		for i, word := range words[1:] {
			if words[i] == "-e" || words[i] == "--env" {
				names = append(names, word)
			}
		}
	}
	for _, setting := range r.settings {
		if !slices.ContainsFunc(r.Inputs, func(input registry.Input) bool { return input.Name == setting.Name }) {
			names = append(names, setting.Name)
		}
	}
	for _, name := range names {
		if registry.IsVariableName(name) && !slices.ContainsFunc(r.Command.Env, func(s registry.Setting) bool { return s.Name == name }) {
			r.Command.Env = append(r.Command.Env, registry.Setting{Name: name, Value: registry.Template{r.variable(registry.Input{Name: name, Required: r.InUse})}})
		}
	}
}

// readDir ties a command to its project if it names a file there. Any other
// runs where its client does.
func (r *reading) readDir(words []string) {
	var workspace string
	if r.Local != nil {
		workspace = r.Local.Workspace
	}
	inWorkspace := func(word string) bool {
		if strings.HasPrefix(word, "-") {
			_, word, _ = strings.Cut(word, "=")
		}
		return word != "" && !filepath.IsAbs(word) && (strings.HasPrefix(word, "./") || r.Local.Exists(filepath.Join(workspace, word)))
	}
	if !strings.ContainsAny(words[0], `/\`) {
		words = words[1:]
	}
	switch cwd := text(r.entry.Get("cwd")); {
	case cwd != "" && workspace != "" && !filepath.IsAbs(cwd) && !strings.ContainsAny(cwd[:1], "$~<"):
		r.Command.Dir = r.template(filepath.Join(workspace, cwd), "cwd")
	case cwd != "":
		r.Command.Dir = r.template(cwd, "cwd")
	case workspace != "" && (r.InUse || slices.ContainsFunc(words, inWorkspace)):
		r.Command.Dir = registry.Literal(workspace)
	}
}
