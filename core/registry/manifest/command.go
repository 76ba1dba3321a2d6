package manifest

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
)

func (r *entryParser) readCommand(words []string) {
	r.Command = &registry.Command{}
	for len(words) > 1 { // NAME=value may come before the program, as in a shell.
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
			r.refuse(invalidEntry, "a value in its env is not a string")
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

func (r *entryParser) env() rawjson.Object {
	return first(r.entry.Get("env"), r.entry.Get("environment"), r.entry.Get("command", "env")).Object()
}

func isNested(v rawjson.Value) bool { return v.IsObject() || v.IsArray() }

// readProgram fills in the program's variables at once, because an input must never choose the program.
func (r *entryParser) readProgram(word string) {
	aside := &entryParser{file: r.file}
	template := aside.template(word, "")
	program, complete := aside.fill(template, aside.Values)
	r.Command.Program, r.InProgram, r.Notes = program, aside.Values, append(r.Notes, aside.Notes...)
	switch {
	case !aside.Installable():
		r.Command.Program = word
		r.refuse(aside.Obstacle.Reason, aside.Obstacle.Detail)
	case !complete || program == "":
		r.Command.Program = word
		r.refuse(unknownProgram, "its command holds a placeholder, or a variable that has no value here: write the program's path there")
	case len(aside.uses) > 0:
		r.NotLive = append(r.NotLive, "its program is stored with the present values, since a variable must not choose what runs")
	}
}

func (r *entryParser) setVariable(name, value string) {
	if name == "" || strings.ContainsFunc(name, func(c rune) bool { return c <= ' ' || c > '~' || c == '=' }) {
		r.refuse(invalidEntry, `a name in its env is empty, or holds a space or "="`)
		return
	}
	setting := registry.Setting{Name: name}
	if r.gemini && !r.InUse && value == "$"+name && !server.IsSecretName(name) { // This is how Gemini passes on a variable that may be unset.
		setting.Value = registry.Template{r.variable(registry.Input{Name: name})}
	} else {
		setting.Value = r.template(value, name)
	}
	r.Command.Env = append(r.Command.Env, setting)
}

// argument returns the template of one word. It names the word's inputs after the
// flag before it, or after the name before its "=".
func (r *entryParser) argument(before, word string) registry.Template {
	if at := strings.IndexAny(word, "=:"); at > 0 && isName(word[:at]) && !strings.HasPrefix(word[at:], "://") && (word[at] == '=' || server.IsSecretName(word[:at])) {
		return append(registry.Literal(word[:at+1]), r.template(word[at+1:], word[:at])...)
	}
	if strings.HasPrefix(before, "--") && isName(before) && !strings.HasPrefix(word, "-") {
		return r.template(word, before)
	}
	return r.template(word, "")
}

// passVariables adds the variables that the client would pass on from its own
// environment, since a server under Toolgate inherits none.
func (r *entryParser) passVariables(words []string) {
	if r.exceedsLimits() {
		return
	}
	names := r.passedByName()
	if program := ProgramName(words[0]); program == "docker" || program == "podman" {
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
			r.noteUse(name, variableUse{ifUnset: server.Omit})
		}
	}
}

// passedByName returns the variables that Codex hands on.
func (r *entryParser) passedByName() (names []string) {
	for _, passed := range r.entry.Get("env_vars").Elements() {
		names = append(names, cmp.Or(text(passed), text(passed.Get("name"))))
	}
	return names
}

// readDir sets the working folder. A command that names a file of its project is tied
// to that project, and any other runs where its client does.
func (r *entryParser) readDir(words []string) {
	var workspace string
	if r.Local != nil && filepath.IsAbs(r.project) {
		workspace = r.project
	} else if r.Local != nil {
		workspace = r.Local.Workspace
	}
	has := func(path ...string) bool { return r.Local.Exists(filepath.Join(workspace, filepath.Join(path...))) }
	inWorkspace := func(word string) bool {
		if strings.HasPrefix(word, "-") {
			_, word, _ = strings.Cut(word, "=")
		}
		return word != "" && !filepath.IsAbs(word) && (strings.HasPrefix(word, "./") ||
			has(word) || has(word+".py") || has("node_modules", ".bin", word))
	}
	if !strings.ContainsAny(words[0], `/\`) {
		words = words[1:]
	}
	switch cwd := text(r.entry.Get("cwd")); {
	case cwd != "" && workspace != "" && !filepath.IsAbs(cwd) && !strings.ContainsAny(cwd[:1], "$~<"):
		r.Command.Dir = r.template(filepath.Join(workspace, cwd), "cwd")
	case cwd != "":
		r.Command.Dir = r.template(cwd, "cwd")
	case workspace != "" && (r.InUse && r.project == "" || slices.ContainsFunc(words, inWorkspace)):
		r.Command.Dir, r.Command.FollowsClient = registry.Literal(workspace), r.InUse
	}
}

// words returns an entry's program and arguments, in whichever form it has them.
func (r *entryParser) words() []string {
	command, args := r.entry.Get("command"), r.entry.Get("args")
	words := texts(command)
	switch line := strings.TrimSpace(text(first(command.Get("path"), command))); {
	case line == "":
	case r.isOneWord(line, len(args.Elements()) > 0):
		words = []string{line}
	default:
		words = r.split(line)
	}
	if len(words) == 0 || words[0] == "" {
		return nil
	}
	if args.IsString() {
		words = append(words, r.split(text(args))...)
	}
	list := first(args, command.Get("args"))
	if list.IsObject() || slices.ContainsFunc(list.Elements(), isNested) {
		r.refuse(invalidEntry, "its args are not a list of strings")
	}
	return r.withoutCmd(append(words, texts(list)...))
}

// isOneWord tells a path with spaces from a command line.
func (r *entryParser) isOneWord(line string, hasArgs bool) bool {
	words := strings.Fields(line)
	switch {
	case len(words) == 1:
		return !strings.ContainsAny(line[:1], `"'`)
	case !strings.ContainsAny(words[0], `/\`) || strings.ContainsAny(words[0], `"'=`):
		return false
	case r.Local != nil && (r.Local.Exists(line) || r.Local.Exists(words[0])):
		return r.Local.Exists(line)
	}
	isArgument := func(word string) bool { return strings.ContainsAny(word[:1], `-/.~@$`) || strings.Contains(word, ":") }
	return !slices.ContainsFunc(words[1:], isArgument) && (hasArgs || strings.ContainsAny(words[len(words)-1], `/\`))
}

// split divides a command line into words, and heeds quotes. A backslash escapes
// only a quote or a space, since it also separates the parts of a Windows path.
func (r *entryParser) split(line string) (words []string) {
	var word strings.Builder
	var quote rune
	var started, escaped bool
	for i, c := range line + " " {
		switch {
		case escaped:
			escaped = false
			word.WriteRune(c)
		case c == '\\' && quote != '\'' && i+1 < len(line) && strings.ContainsRune(`" `, rune(line[i+1])):
			escaped, started = true, true
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(c)
		case c == '"' || c == '\'':
			quote, started = c, true
		case !unicode.IsSpace(c):
			started = true
			word.WriteRune(c)
		case started:
			words, started = append(words, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 {
		r.refuse(invalidEntry, "its command has a quote that is never closed")
	}
	if slices.ContainsFunc(words, func(w string) bool { return w != "" && strings.Trim(w, "&|;<>2") == "" && w != "2" }) {
		r.refuse(invalidEntry, "its command line needs a shell: write it as one program with its args")
	}
	return words
}

// withoutCmd drops the `cmd /c` that clients on Windows need to start npx. If
// the shell has more to do than that, it stays for the scan to judge.
func (r *entryParser) withoutCmd(words []string) []string {
	if len(words) < 3 || ProgramName(words[0]) != "cmd" || !strings.EqualFold(words[1], "/c") ||
		strings.ContainsAny(strings.Join(words, ""), `&|^%"`) || !slices.Contains(launchers(), ProgramName(words[2])) {
		return words
	}
	r.note("`cmd /c` is left out, since Toolgate starts %s by itself", ProgramName(words[2]))
	return words[2:]
}

func launchers() []string {
	return strings.Fields("npx bunx pnpx pnpm yarn npm uvx uv pipx node docker mcp-remote")
}

// ProgramName returns the name in a program's path of any system, in lower case and without a Windows ending.
func ProgramName(program string) string {
	name := strings.ToLower(program[strings.LastIndexAny(program, `/\`)+1:])
	return strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd")
}
