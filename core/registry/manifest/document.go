package manifest

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// serverMapPaths are where clients keep their map of servers.
var serverMapPaths = [...][]string{
	{"mcpServers"},
	{"servers"},
	{"mcp_servers"},
	{"mcp", "servers"},
	{"mcp.servers"},
	{"customizations", "vscode", "mcp", "servers"},
	{"context_servers"},
	{"amp.mcpServers"},
}

// file holds the settings that apply to all entries of one document.
type file struct {
	Options
	project string
	gemini  bool
	// entryEnv is the env of the entry being read. It is set only where references are
	// looked up there first, as mcp-remote and Goose do.
	entryEnv rawjson.Object
	// prompts are VS Code's inputs, and settings a Gemini extension's variables.
	prompts, settings []registry.Input
	disabled, allowed []string
	// disabledElsewhere maps a server's name to the other file that switches it off.
	disabledElsewhere map[string]string
}

func readDocument(document rawjson.Value, options Options) ([]Server, error) {
	f := newFile(document, options)
	var servers []Server
	var err error
	if f.disabledElsewhere, err = f.readDisabledElsewhere(); err != nil {
		return nil, err
	}
	add := func(f file, entries rawjson.Value, path ...string) {
		if len(servers)+len(entries.Object()) > maxServers {
			err = errTooMany
		} else {
			servers = append(servers, f.readMap(entries, path)...)
		}
	}
	paths := slices.Concat(serverMapPaths[:], options.ServerMaps)
	for i, path := range paths {
		if slices.IndexFunc(paths, func(other []string) bool { return slices.Equal(other, path) }) == i && !isTypedEntry(document.Get(path...)) {
			add(f, document.Get(path...), path...)
		}
	}
	for _, project := range document.Get("projects").Object() {
		add(f.inProject(project.Name(), project.Value), project.Value.Get("mcpServers"), "projects", project.Name(), "mcpServers")
	}
	if list, extensions := document.Get("mcpServers"), document.Get("extensions"); !f.InUse { // Set-up gives both as maps.
		if len(servers)+len(list.Elements())+len(extensions.Elements())+len(extensions.Object()) > maxServers {
			return nil, errTooMany
		}
		servers = slices.Concat(servers, f.readContinue(list), f.readGoose(extensions))
	}
	switch {
	case len(servers) > 0 || err != nil:
	case f.InUse && (hasAny(document, "name server") || document.Get("mcp") != nil): // These are other settings of a client that has no server.
	case hasAny(document, "name server") && !isBareMap(document) && !isEntry(document), document.Get("servers").IsArray(), document.IsArray():
		return readRegistry(document)
	case slices.ContainsFunc(document.Get("mcp").Object(), func(m rawjson.Member) bool { return isEntry(m.Value) }): // OpenCode
		add(f, document.Get("mcp"), "mcp")
	case isBareMap(document):
		add(f, document)
	case document.Get("command") != nil && document.Get("args") != nil || isRemoteType(document.Get("type")) && isEntry(document):
		servers = append(servers, f.readNameless(document))
	}
	return servers, err
}

func newFile(document rawjson.Value, options Options) file {
	f := file{Options: options, gemini: isGeminiConfig(document), disabled: texts(document.Get("mcp", "excluded")), allowed: texts(document.Get("mcp", "allowed"))}
	if f.Syntax == 0 {
		if f.Syntax = Braces; f.gemini {
			f.Syntax = Dollars
		}
	}
	for _, prompt := range first(document.Get("inputs"), document.Get("mcp", "inputs"), document.Get("mcp.inputs")).Elements() {
		input := registry.Input{
			Name: text(prompt.Get("id")), Description: text(prompt.Get("description")), Required: true,
			Secret: prompt.Get("password").IsTrue(), Default: secret.New(text(prompt.Get("default"))),
		}
		if f.InUse { // The client has stored what the user typed, which may not be the default.
			input.Default = secret.Text{}
		}
		for _, option := range prompt.Get("options").Elements() {
			input.Choices = append(input.Choices, cmp.Or(text(option), text(option.Get("value"))))
		}
		f.prompts = append(f.prompts, input)
	}
	for _, setting := range document.Get("settings").Elements() {
		if name := text(setting.Get("envVar")); registry.IsVariableName(name) {
			f.settings = append(f.settings, registry.Input{
				Name: name, Description: text(setting.Get("description")),
				Required: setting.Get("required").IsTrue(), Secret: setting.Get("sensitive").IsTrue() || server.IsSecretName(name),
			})
		}
	}
	return f
}

func isGeminiConfig(document rawjson.Value) bool {
	if document.Get("name") != nil && document.Get("version") != nil { // It is the manifest of an extension.
		return true
	}
	return hasAny(document, "contextFileName selectedAuthType autoAccept general security ui") ||
		slices.ContainsFunc(document.Get("mcpServers").Object(), func(m rawjson.Member) bool {
			return hasAny(m.Value, "httpUrl trust includeTools excludeTools")
		})
}

func (f file) inProject(folder string, settings rawjson.Value) file {
	f.project, f.disabled = folder, texts(settings.Get("disabledMcpServers"))
	if f.Local != nil {
		local := *f.Local
		local.Workspace, f.Local = folder, &local
	}
	return f
}

func (f file) readMap(entries rawjson.Value, path []string) (servers []Server) {
	seen := map[string]bool{}
	for _, m := range entries.Object() {
		name := m.Name()
		if !m.Value.IsObject() && isCommentKey(name) || isNoServer(path, m) {
			continue
		}
		s := f.readAnyShape(name, m.Value)
		s.Path, s.Entry = append(slices.Clone(path), name), secret.New(string(m.Value))
		if seen[name] { // The last entry of a name counts, as it does in the clients.
			servers = slices.DeleteFunc(servers, func(earlier Server) bool { return slices.Equal(earlier.Path, s.Path) })
			s.note("the file has this name more than once, and its last entry counts")
		}
		seen[name], servers = true, append(servers, s)
	}
	return servers
}

func (f file) readNameless(entry rawjson.Value) Server {
	name := text(entry.Get("name"))
	s := f.readAnyShape(name, entry)
	if name == "" {
		subject, _, _ := strings.Cut(strings.TrimPrefix(s.hostOrPackage(), "@"), "?")
		s.Name = registry.ProposeName(subject)
	}
	return s
}

// isBareMap reports whether v is a map of servers with no key around it. It is
// strict, since much other JSON has a member with a "url".
func isBareMap(v rawjson.Value) bool {
	entries := slices.DeleteFunc(v.Object(), func(m rawjson.Member) bool { return isCommentKey(m.Name()) })
	return len(entries) > 0 && !slices.ContainsFunc(entries, func(m rawjson.Member) bool { return !isEntry(m.Value) })
}

func isEntry(v rawjson.Value) bool { return hasAny(v, "command "+urlKeys) }

func isCommentKey(name string) bool { return name != "" && strings.ContainsAny(name[:1], "$_/#") }

func hasAny(v rawjson.Value, names string) bool {
	return slices.ContainsFunc(v.Object(), func(m rawjson.Member) bool { return slices.Contains(strings.Fields(names), m.Name()) })
}

// text returns a string's content, or the spelling of a number or a boolean, which
// people write for a port or a switch.
func text(v rawjson.Value) string {
	if s, ok := v.Text(); ok {
		return s
	}
	if v.IsObject() || v.IsArray() || v.IsNull() {
		return ""
	}
	return string(v)
}

func texts(list rawjson.Value) (all []string) {
	for _, element := range list.Elements() {
		all = append(all, text(element))
	}
	return all
}

// first returns the first value that is present and not null.
func first(values ...rawjson.Value) rawjson.Value {
	for _, v := range values {
		if v != nil && !v.IsNull() {
			return v
		}
	}
	return nil
}

// readRegistry reads a server.json, a registry entry or a list of either.
func readRegistry(document rawjson.Value) (servers []Server, err error) {
	entries := first(document.Get("servers"), document).Elements()
	if entries == nil {
		entries = append(entries, document)
	}
	if len(entries) > maxServers {
		return nil, errTooMany
	}
	for _, text := range entries {
		entry, err := registry.ParseEntry(text)
		if errors.Is(err, registry.ErrNotEntry) {
			continue
		} else if err != nil {
			return nil, err
		}
		s := Server{Candidate: entry.Candidates[0]}
		for _, other := range entry.Candidates[1:] {
			s.addAlternative(Server{Candidate: other})
		}
		servers = append(servers, s)
	}
	return servers, nil
}

// yamlConfig tells a client's YAML from other text, most of which is valid YAML too.
var yamlConfig = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)(^|\r)[ \t]*["']?(mcpServers|mcp_servers|extensions)["']?[ \t]*:`)
})

func looksLikeYAML(text []byte) bool { return !startsLikeJSON(text) && yamlConfig().Match(text) }

// readContinue reads Continue's list of servers.
func (f file) readContinue(entries rawjson.Value) (servers []Server) {
	for _, entry := range entries.Elements() {
		if block := text(entry.Get("uses")); block != "" {
			entry = entry.Object().With("name", rawjson.String(registry.ProposeName(block))).Value()
		}
		servers = append(servers, f.readNameless(entry))
	}
	return servers
}

// readGoose reads Goose's extensions, which are a map in its config and a list in
// a recipe. It skips those that are part of Goose itself.
func (f file) readGoose(extensions rawjson.Value) (servers []Server) {
	entries := extensions.Elements()
	for _, m := range extensions.Object() {
		entries = append(entries, m.Value.Object().With("name", rawjson.String(m.Name())).Value())
	}
	for _, entry := range entries {
		if isGooseServer(entry) {
			servers = append(servers, f.readNameless(entry))
		}
	}
	return servers
}
