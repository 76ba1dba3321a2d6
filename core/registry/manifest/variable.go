package manifest

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	digits  = "0123456789"
	upper   = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	letters = upper + "abcdefghijklmnopqrstuvwxyz"

	variableLetters = letters + digits + "_"
)

func consistsOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }

// isName accepts the name of a flag, a header or an input.
func isName(name string) bool { return consistsOf(name, variableLetters+"-.") }

// template turns a value's references and placeholders into inputs. About is
// the variable, header or flag that the value is for, if any.
func (r *entryParser) template(value, about string) (t registry.Template) {
	if r.expanded += len(value); r.exceedsLimits() {
		return nil
	}
	if whole, found := r.wholePlaceholder(value, about); found {
		return whole
	}
	start := 0
	for at := 0; at < len(value); at++ {
		parts, size := r.reference(value[at:], about)
		if size == 0 {
			parts, size = r.placeholder(value, at, about)
		}
		if size == 0 && value[at] == '$' && (at == 0 || strings.IndexByte(" =:/", value[at-1]) >= 0) {
			r.noteDollar(value[at+1:])
		}
		if size > 0 {
			t = append(append(t, literal(value[start:at], about)...), parts...)
			if start, at = at+size, at+size-1; r.exceedsLimits() {
				return nil
			}
		}
	}
	return append(t, literal(value[start:], about)...)
}

// noteDollar warns that something like $NAME is not expanded. It repeats the name only
// if that is clearly a variable's, since a password may start with a dollar sign too.
func (r *entryParser) noteDollar(after string) {
	name := after[:len(after)-len(strings.TrimLeft(after, variableLetters))]
	if !registry.IsVariableName(name) {
		return
	}
	if isSet := r.Local != nil && r.Local.Getenv(name) != ""; !isSet && name != "HOME" && (!strings.Contains(name, "_") || name != strings.ToUpper(name)) {
		name = "NAME"
	}
	note := "$" + name + " stays as text"
	if r.Syntax == Braces {
		note += "; for the variable's value, write ${" + name + "}"
	}
	if !slices.Contains(r.Notes, note) && len(r.Notes) < maxInputs {
		r.Notes = append(r.Notes, note)
	}
}

// literal returns a template of fixed text. It marks as secret whatever stands
// where a credential would, however short and plain it is.
func literal(text, about string) registry.Template {
	scheme, rest, _ := strings.Cut(text, "://")
	login := rest[:max(0, strings.LastIndexByte(rest, '@'))]
	switch user, password, _ := strings.Cut(login, ":"); {
	case text == "":
		return nil
	case server.IsSecretName(about) && !strings.EqualFold(strings.TrimSpace(text), "bearer"):
		return registry.SecretLiteral(text)
	case password != "" && !strings.Contains(user, "/") && !registry.IsVariableName(about): // A variable's value is never shown anyway.
		return slices.Concat(registry.Literal(scheme+"://"+user+":"), registry.SecretLiteral(password), withoutQuery(rest[len(login):]))
	case rest != "" && !registry.IsVariableName(about):
		return withoutQuery(text)
	}
	return registry.Literal(text)
}

func withoutQuery(url string) registry.Template {
	if base, query, _ := strings.Cut(url, "?"); query != "" {
		return append(registry.Literal(base+"?"), registry.SecretLiteral(query)...)
	}
	return registry.Literal(url)
}

// reference reads a reference such as ${NAME} at the start of text. It returns its
// size, which is zero if there is none.
func (r *entryParser) reference(text, about string) (registry.Template, int) {
	const longest = 1024
	if text[0] == '{' && (!r.InUse || r.Syntax == OpenCode) {
		return r.openCodeReference("", text[:min(len(text), longest)], about)
	}
	if text[0] != '$' || (r.Syntax == Verbatim || r.Syntax == OpenCode) && r.entryEnv == nil || r.Syntax == Continue && !strings.HasPrefix(text, "${{") {
		return nil, 0
	}
	if strings.HasPrefix(text, "${file:") { // Windsurf
		if t, size := r.openCodeReference("$", text[1:min(len(text), longest)], about); size > 0 {
			return t, size + 1
		}
	}
	if inner, _, closed := strings.Cut(text[:min(len(text), longest)], "}"); closed && strings.HasPrefix(inner, "${") {
		reference, size := inner[2:], len(inner)+1
		if doubled, found := strings.CutPrefix(reference, "{"); found && strings.HasPrefix(text[size:], "}") && (!r.InUse || r.Syntax == Continue) {
			reference, size = strings.TrimPrefix(strings.TrimSpace(doubled), "secrets."), size+1
		}
		if t, known := r.expand(reference, text[:size], about); known {
			return t, size
		}
	}
	name := text[1 : len(text)-len(strings.TrimLeft(text[1:], variableLetters))]
	if r.Syntax != Dollars && r.Syntax != Copilot || !registry.IsVariableName(name) {
		return nil, 0
	}
	t, _ := r.expand(name, "$"+name, about)
	return t, len(name) + 1
}

// openCodeReference reads {env:NAME} or {file:PATH}, which follows prefix. The file is asked for and not
// read, since a config from somebody else's repository could name any file of the user's.
func (r *entryParser) openCodeReference(prefix, text, about string) (registry.Template, int) {
	inner, _, closed := strings.Cut(text[1:], "}")
	size := len(inner) + len("{}")
	written := prefix + "{" + inner + "}"
	switch kind, name, _ := strings.Cut(inner, ":"); {
	case closed && kind == "env" && registry.IsVariableName(name):
		t, _ := r.expand(inner, written, about)
		return t, size
	case closed && kind == "file" && name != "":
		part := r.addPlaceholderInput(cmp.Or(about, "file"), about, "{"+inner+"}")
		r.AddInput(registry.Input{Name: part.Input, Secret: true})
		if r.noteUse(part.Input, variableUse{reference: written, clientOnly: true}); r.InUse { // The client goes on reading the file itself.
			return registry.Template{part}, size
		}
		r.note("%s stands for the content of the file %q, which is not read unasked: %s", part.Input, name,
			r.advise(problem.Advise("give that content").Set("set_file", part.Input+"=FILE")))
		return registry.Template{part}, size
	}
	return nil, 0
}

// expand reads what stands inside a reference. Written is the whole of it.
func (r *entryParser) expand(reference, written, about string) (registry.Template, bool) {
	if t, known := r.expandFolder(reference, written); known {
		return t, true
	}
	reference, fallback, optional := strings.Cut(reference, ":-")
	input := registry.Input{Required: !optional || fallback != "", Default: secret.New(fallback), Secret: server.IsSecretName(about)}
	input.Name = strings.TrimPrefix(strings.TrimPrefix(reference, "env:"), "process.env.")
	if value := r.entryEnv.Get(input.Name); value != nil {
		block := r.entryEnv
		defer func() { r.entryEnv = block }()
		r.entryEnv = nil // The value may refer to one of the client's variables, even of the same name.
		return r.template(text(value), input.Name), true
	}
	if registry.IsVariableName(input.Name) {
		use := variableUse{reference: written, fallback: fallback}
		if optional {
			r.emptyByDefault, use.ifUnset = append(r.emptyByDefault, input.Name), server.UseDefault
		}
		r.noteUse(input.Name, use)
		return registry.Template{r.variable(input)}, true
	}
	for _, prefix := range [...]string{"input:", "inputs.", "user_config.", "config:", "command:"} {
		if id, found := strings.CutPrefix(reference, prefix); found && consistsOf(id, variableLetters+"-. ") {
			input.Name = id
			r.noteUse(id, variableUse{reference: written, fallback: fallback, clientOnly: true})
			return registry.Template{r.AddInput(withDeclaration(input, r.prompts))}, true
		}
	}
	return nil, false
}

// variable adds an input for a variable that the client would take from its
// environment, and fills it in if it is set here.
func (r *entryParser) variable(input registry.Input) registry.Part {
	if r.Local != nil && r.Local.Getenv(input.Name) != "" {
		if r.Values == nil {
			r.Values = registry.Values{}
		}
		r.Values[input.Name] = secret.New(r.Local.Getenv(input.Name))
	}
	return r.AddInput(withDeclaration(input, r.settings))
}

// withDeclaration adds what the file declares about an input.
func withDeclaration(input registry.Input, declared []registry.Input) registry.Input {
	if at := slices.IndexFunc(declared, func(d registry.Input) bool { return d.Name == input.Name }); at >= 0 {
		d := declared[at]
		input.Description, input.Choices = d.Description, d.Choices
		input.Required, input.Secret = input.Required || d.Required, input.Secret || d.Secret
		input.Default = secret.New(cmp.Or(input.Default.Reveal(), d.Default.Reveal()))
	}
	// As a variable, PWD is the shell's folder. Elsewhere, as in a connection string, that name is a password's.
	input.Secret = (input.Secret || server.IsSecretName(input.Name)) && input.Name != "PWD" && input.Name != "OLDPWD"
	return input
}

// expandFolder expands the clients' names for folders, such as ${workspaceFolder}.
func (r *entryParser) expandFolder(name, written string) (registry.Template, bool) {
	var local LocalFile
	if r.Local != nil {
		local = *r.Local
	}
	var path, what string
	switch name {
	case "/", "pathSeparator":
		path = string(filepath.Separator)
	case "userHome", "HOME", "env:HOME":
		path, what = local.Home, "your home folder"
	case "workspaceFolderBasename":
		_, path = filepath.Split(local.Workspace)
		what = "the name of the project's folder"
	case "extensionPath", "CLAUDE_PLUGIN_ROOT":
		if path = local.Dir; path == "" {
			r.refuse(needsFiles, "it runs from the files of its plugin: get a copy of them, and import this file from there")
			path = "${" + name + "}"
		}
	default:
		if !IsProjectFolder(name) {
			return nil, false
		}
		path, what = local.Workspace, "the project's folder"
	}
	if name = strings.TrimPrefix(name, "env:"); path == "" {
		r.noteUse(name, variableUse{reference: written, clientOnly: true})
		return registry.Template{r.AddInput(registry.Input{Name: name, Description: what, Required: true})}, true
	}
	return registry.Literal(path), true
}

// IsProjectFolder reports whether an input's name is one that clients have for the project's folder.
func IsProjectFolder(name string) bool {
	return slices.Contains([]string{"workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR"}, name)
}

// fill returns a template's text with values put in. It reports false if a required input has no value.
func (s *Server) fill(t registry.Template, values registry.Values) (text string, complete bool) {
	complete = true
	for _, part := range t {
		text += part.Text.Reveal()
		if at := slices.IndexFunc(s.Inputs, func(input registry.Input) bool { return input.Name == part.Input }); at >= 0 {
			value := cmp.Or(values[part.Input].Reveal(), s.Inputs[at].Default.Reveal())
			text, complete = text+value, complete && (value != "" || !s.Inputs[at].Required)
		}
	}
	return text, complete
}

// CandidateFor returns the candidate to install with values. As in the client, a
// ${NAME:-} without a value becomes an empty text, so its argument is not left out.
func (s Server) CandidateFor(values registry.Values) registry.Candidate {
	c := s.Candidate
	if c.Command == nil {
		return c
	}
	settle := func(t registry.Template) registry.Template {
		return slices.DeleteFunc(slices.Clone(t), func(p registry.Part) bool {
			value, _ := s.fill(registry.Template{p}, values)
			isLive := slices.ContainsFunc(s.Inputs, func(input registry.Input) bool { return input.Name == p.Input && input.Live != nil })
			return value == "" && slices.Contains(s.emptyByDefault, p.Input) && !isLive
		})
	}
	c.Command = &registry.Command{Program: c.Command.Program, Dir: settle(c.Command.Dir), FollowsClient: c.Command.FollowsClient}
	for _, argument := range s.Command.Args {
		words := argument.Words
		argument.Words = nil
		for _, word := range words {
			argument.Words = append(argument.Words, settle(word))
		}
		c.Command.Args = append(c.Command.Args, argument)
	}
	for _, setting := range s.Command.Env {
		c.Command.Env = append(c.Command.Env, registry.Setting{Name: setting.Name, Value: settle(setting.Value)})
	}
	return c
}
