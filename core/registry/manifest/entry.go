package manifest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/store/configtext"
)

const urlKeys = "httpUrl serverUrl url"

// entryParser turns one entry of a config into a [Server].
type entryParser struct {
	file
	Server
	entry rawjson.Value
	// expanded counts the bytes that were turned into templates.
	expanded int
	// uses has the inputs that the client of a config in use fills in.
	uses map[string]variableUse
}

func (f file) readEntry(name string, entry rawjson.Value) Server {
	r := &entryParser{file: f, entry: entry}
	r.Name, r.Project, r.FromLocalFile = registry.SanitizeName(name), f.project, f.Local != nil
	if where := f.disabledIn(name, entry); where != "" {
		r.refuse(Disabled, "it is switched off in "+where)
	}
	if len(entry) > maxEntrySize {
		r.refuse(registry.TooLarge, fmt.Sprintf("its entry is larger than %d KiB", maxEntrySize>>10))
	} else if _, err := rawjson.Parse(entry); err != nil {
		r.refuse(invalidEntry, "its entry has the same key twice, or text that is not UTF-8")
	} else {
		r.read()
		r.keepLive()
		r.noteToolFilter()
	}
	return r.Server
}

// exceedsLimits reports whether the entry has too many inputs or expands too far, and refuses it if so.
func (r *entryParser) exceedsLimits() bool {
	over := len(r.Inputs)+len(r.settings) > maxInputs || r.expanded > 2*maxEntrySize
	if over {
		r.refuse(registry.TooLarge, fmt.Sprintf("it has more than %d inputs, or its variables expand beyond %d KiB", maxInputs, 2*maxEntrySize>>10))
	}
	return over
}

func (r *entryParser) read() {
	r.checkSettings()
	if r.readToolFilter(); r.InUse {
		r.ClientTools, r.Tools = r.Tools, policy.Filter{}
	}
	var url string
	for key := range strings.FieldsSeq(urlKeys) {
		url = cmp.Or(url, strings.TrimSpace(text(r.entry.Get(key))))
	}
	kind := first(r.entry.Get("type"), r.entry.Get("transportType"), r.entry.Get("transport"))
	words := r.words()
	switch {
	case kind.Is("ws") || kind.Is("websocket") || kind.Is("sdk") || strings.HasPrefix(url, "ws") || r.entry.Get("tcp") != nil:
		r.refuse(registry.UnsupportedTransport, "Toolgate speaks stdio, Streamable HTTP and SSE, and this server none of them")
	case url != "" && (len(words) == 0 || isRemoteType(kind)):
		r.readRemote(url)
	case len(words) == 0 && hasAny(r.entry, urlKeys):
		r.refuse(registry.InvalidURL, "its URL is empty: fill it in, or "+r.advise(problem.Do("connect the server", problem.ConnectServer, "", "NAME", "URL")))
	case len(words) == 0:
		r.refuse(registry.NothingToRun, "its entry has neither a command nor a URL")
	case r.readRelay(words):
		r.refuse(AlreadyGated, "it already starts Toolgate")
	default:
		if args, found := mcpRemoteArguments(words); found {
			r.readMCPRemote(args)
		} else {
			r.readCommand(words)
		}
	}
}

// readRelay reports whether a command starts Toolgate, and records how.
func (r *entryParser) readRelay(words []string) bool {
	if r.ParseRelay != nil {
		r.Relay = r.ParseRelay(words)
	}
	return r.Relay != nil
}

// advise returns a remedy in the caller's wording.
func (f file) advise(remedy problem.Remedy) string {
	if f.Wording == nil {
		return remedy.Advice
	}
	return f.Wording(remedy)
}

// connectWith returns the remedy of connecting the server by hand with an option.
func (f file) connectWith(advice, option, value string) string {
	return f.advise(problem.Do(advice, problem.ConnectServer, "", "NAME", "URL").Set(option, value))
}

// noHeaderCommand says why a config's command for headers is not stored.
func (f file) noHeaderCommand() string {
	return "it would run outside any sandbox, so a config cannot choose it; " + f.connectWith("give it yourself", "header_command", "COMMAND")
}

func isRemoteType(kind rawjson.Value) bool {
	name := strings.ToLower(text(kind))
	return name == "sse" || name == "remote" || strings.HasSuffix(name, "http")
}

// checkSettings refuses or notes the settings that only the client itself can carry out.
func (r *entryParser) checkSettings() {
	noHelper := r.noHeaderCommand()
	for _, setting := range [...]struct{ key, why string }{
		{"envFile", "Toolgate reads no file of variables; put them in env"},
		{"headersHelper", noHelper},
		{"http_headers_helper", noHelper},
		{"targetServiceAccount", "Toolgate does not sign in with Google's credentials"},
	} {
		if text(r.entry.Get(setting.key)) != "" {
			r.refuse(unsupportedSetting, setting.key+" cannot carry over: "+setting.why)
		}
	}
	if r.entry.Get("authProviderType").Is("google_credentials") {
		r.refuse(unsupportedSetting, "authProviderType cannot carry over: Toolgate does not sign in with Google's credentials")
	}
	if r.entry.Get("sandboxEnabled").IsTrue() {
		r.loseSetting("sandboxEnabled", "the sandbox is the client's")
	}
	if r.entry.Get("experimental_environment").Is("remote") {
		r.loseSetting("experimental_environment", "Toolgate runs a server on this machine")
	}
}

// The keys under which clients list the only tools to use, and those to leave out.
const (
	includeKeys = "enabled_tools enabledTools includeTools tools"
	excludeKeys = "disabled_tools disabledTools excludeTools"
)

func (r *entryParser) readToolFilter() {
	for key := range strings.FieldsSeq(includeKeys) {
		names, found := r.toolNames(key)
		if !found || slices.Contains(names, policy.EveryTool) {
			continue
		}
		if r.Tools.Limited { // Another key has limited them already, and both limits apply.
			names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(r.Tools.Only, name) })
		}
		r.Tools.Limited, r.Tools.Only = true, names
	}
	for key := range strings.FieldsSeq(excludeKeys) {
		names, _ := r.toolNames(key)
		r.Tools.Blocked = append(r.Tools.Blocked, names...)
	}
}

// toolNames returns the tools that the entry lists under a key, and whether it has such a list.
func (r *entryParser) toolNames(key string) (names []string, found bool) {
	list := r.entry.Get(key)
	isList := list.IsArray() && !slices.ContainsFunc(list.Elements(), func(v rawjson.Value) bool { return !v.IsString() })
	if !isList && !list.IsNull() && key != "tools" { // Codex and others keep other settings under that key.
		r.refuse(invalidEntry, key+" is not a list of tools' names")
	}
	if !isList {
		return nil, false
	}
	for _, name := range texts(list) {
		if key == "includeTools" { // Gemini takes "name(arguments)" for the tool.
			name, _, _ = strings.Cut(name, "(")
		}
		names = r.addTool(names, key, name)
	}
	return names, true
}

// addTool refuses the entry if no rule could name the tool, since the server would then offer more than it did.
func (r *entryParser) addTool(names []string, setting, name string) []string {
	if strings.TrimSpace(name) == "" {
		return names
	}
	selector, err := policy.ParseSelector("server." + name)
	if err != nil || selector.IsPattern() && selector.Tool != policy.EveryTool { // The client may read a pattern differently.
		r.refuse(unsupportedSetting, setting+" has a pattern or a name that no rule can express: name each tool")
		return names
	}
	return append(names, selector.Tool)
}

// noteToolFilter says which rules an install will add.
func (r *entryParser) noteToolFilter() {
	switch filter := r.Tools; {
	case filter.Limited && len(filter.Only) == 0:
		r.note("a rule blocks all its tools, since its entry enables none")
	case filter.Limited:
		r.note("a rule blocks all its tools except %s", strings.Join(filter.Only, ", "))
	}
	if len(r.Tools.Blocked) > 0 {
		r.note("a rule blocks each of %s", strings.Join(r.Tools.Blocked, ", "))
	}
}

// disabledIn returns where the server of an entry is switched off, if it is.
func (f file) disabledIn(name string, entry rawjson.Value) (where string) {
	listed := func(names []string) bool {
		return slices.ContainsFunc(names, func(other string) bool {
			return other == name || f.project == "" && geminiName(other) == geminiName(name)
		})
	}
	if entry.Get("disabled").IsTrue() || text(entry.Get("enabled")) == "false" || listed(f.disabled) || f.allowed != nil && !listed(f.allowed) {
		return "the file"
	}
	if f.Syntax == Dollars {
		name = geminiName(name)
	}
	return f.disabledElsewhere[name]
}

// geminiName is a server's name as Gemini compares it.
func geminiName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// readDisabledElsewhere returns the servers that the file's client has switched off
// in other files, each with that file's name. One that cannot be read is an error.
func (f file) readDisabledElsewhere() (map[string]string, error) {
	disabled := map[string]string{}
	for _, path := range f.disablingFiles() {
		content, err := f.Local.Read(path)
		var document rawjson.Value
		if err == nil && strings.TrimSpace(content) != "" {
			document, err = configtext.JSON([]byte(content))
		}
		if err != nil {
			return nil, fmt.Errorf("%s, which says which servers are switched off: %w", path, err)
		}
		key := "disabledMcpjsonServers"
		if f.Syntax == Copilot {
			key = "disabledMcpServers"
		}
		for _, name := range texts(document.Get(key)) {
			disabled[name] = filepath.Base(path)
		}
		for _, m := range document.Object() {
			if f.Syntax == Dollars && text(m.Value.Get("enabled")) == "false" {
				disabled[geminiName(m.Name())] = filepath.Base(path)
			}
		}
	}
	return disabled, nil
}

// disablingFiles names the files in which Gemini and Copilot switch off any server, and
// Claude Code those of a project's .mcp.json.
func (f file) disablingFiles() []string {
	const enablement = "mcp-server-enablement.json"
	switch l := f.Local; {
	case l == nil || l.Read == nil:
		return nil
	case f.Syntax == Dollars:
		return []string{filepath.Join(cmp.Or(l.Getenv("GEMINI_CLI_HOME"), l.Home), ".gemini", enablement), filepath.Join(l.Dir, enablement)}
	case f.Syntax == Copilot:
		return []string{filepath.Join(cmp.Or(l.Getenv("COPILOT_HOME"), filepath.Join(l.Home, ".copilot")), "settings.json")}
	case l.Name == ".mcp.json":
		own := cmp.Or(l.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(l.Home, ".claude"))
		return []string{filepath.Join(own, "settings.json"), filepath.Join(l.Dir, ".claude", "settings.json"), filepath.Join(l.Dir, ".claude", "settings.local.json")}
	}
	return nil
}
