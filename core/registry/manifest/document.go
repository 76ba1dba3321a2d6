package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// wrappers are where clients keep their map of servers.
var wrappers = [...][]string{
	{"mcpServers"},
	{"servers"},
	{"mcp_servers"},
	{"mcp", "servers"},
	{"mcp.servers"},
	{"customizations", "vscode", "mcp", "servers"},
	{"context_servers"},
	{"amp.mcpServers"},
}

// file is what the entries of one document share.
type file struct {
	Options
	project string
	gemini  bool
	// block is the env of the entry being read, if a reference is looked up there first, as by mcp-remote and Goose.
	block rawjson.Object
	// prompts are VS Code's inputs, and settings a Gemini extension's variables.
	prompts, settings []registry.Input
	disabled, allowed []string
	// disabledElsewhere holds the name of the file that switches a server off.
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
	for _, path := range wrappers {
		add(f, document.Get(path...), path...)
	}
	for _, project := range document.Get("projects").Object() {
		add(f.inProject(project.Name(), project.Value), project.Value.Get("mcpServers"), "projects", project.Name(), "mcpServers")
	}
	if list, extensions := document.Get("mcpServers"), document.Get("extensions"); !f.InUse { // set-up cannot rewrite these
		if len(servers)+len(list.Elements())+len(extensions.Elements())+len(extensions.Object()) > maxServers {
			return nil, errTooMany
		}
		servers = slices.Concat(servers, f.readContinue(list), f.readGoose(extensions))
	}
	switch {
	case len(servers) > 0 || err != nil:
	case hasAny(document, "name server") && !isBareMap(document) && !isEntry(document), document.Get("servers").IsArray(), document.IsArray():
		return readRegistry(document)
	case slices.ContainsFunc(document.Get("mcp").Object(), func(m rawjson.Member) bool { return isEntry(m.Value) }): // OpenCode
		add(f, document.Get("mcp"), "mcp")
	case isBareMap(document):
		add(f, document)
	case document.Get("command") != nil && document.Get("args") != nil || remoteTypes(document.Get("type")) && isEntry(document):
		servers = append(servers, f.readNameless(document))
	}
	return servers, err
}

func newFile(document rawjson.Value, options Options) file {
	f := file{Options: options, gemini: isGeminis(document), disabled: texts(document.Get("mcp", "excluded")), allowed: texts(document.Get("mcp", "allowed"))}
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
		if f.InUse { // the client holds what the user typed, which may be something else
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

func isGeminis(document rawjson.Value) bool {
	if document.Get("name") != nil && document.Get("version") != nil { // an extension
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
		if !m.Value.IsObject() && isRemark(name) {
			continue
		}
		s := f.readEntry(name, m.Value)
		s.Path, s.Entry = append(slices.Clone(path), name), secret.New(string(m.Value))
		if seen[name] { // as in the clients, the last one counts
			servers = slices.DeleteFunc(servers, func(earlier Server) bool { return slices.Equal(earlier.Path, s.Path) })
			s.note("the file has this name more than once, and its last entry counts")
		}
		seen[name], servers = true, append(servers, s)
	}
	return servers
}

func (f file) readNameless(entry rawjson.Value) Server {
	name := text(entry.Get("name"))
	s := f.readEntry(name, entry)
	if name == "" {
		subject, _, _ := strings.Cut(strings.TrimPrefix(s.subject(), "@"), "?")
		s.Name = registry.ProposeName(subject)
	}
	return s
}

// isBareMap is strict, since much JSON has a member with a "url".
func isBareMap(v rawjson.Value) bool {
	entries := slices.DeleteFunc(v.Object(), func(m rawjson.Member) bool { return isRemark(m.Name()) })
	return len(entries) > 0 && !slices.ContainsFunc(entries, func(m rawjson.Member) bool { return !isEntry(m.Value) })
}

func isEntry(v rawjson.Value) bool { return hasAny(v, "command "+urlKeys) }

func isRemark(name string) bool { return name != "" && strings.ContainsAny(name[:1], "$_/#") }

func hasAny(v rawjson.Value, names string) bool {
	return slices.ContainsFunc(v.Object(), func(m rawjson.Member) bool { return slices.Contains(strings.Fields(names), m.Name()) })
}

// text also takes a number or a boolean, which people write for a port or a switch.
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
