package manifest

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
)

// otherSpellings lead from where one client keeps a setting of an entry to where most do.
var otherSpellings = [...]struct{ from, to string }{
	{"cmd", "command"}, // Goose
	{"uri", "url"},
	{"envs", "env"},
	{"env_keys", "env_vars"},
	{"client_id", "oauth.clientId"},
	{"transport.command", "command"}, // Cline
	{"transport.args", "args"},
	{"transport.env", "env"},
	{"transport.cwd", "cwd"},
	{"transport.url", "url"},
	{"transport.headers", "headers"},
	{"transport.type", "type"},
	{"oauthClient.clientId", "oauth.clientId"},
	{"oauthClient.clientSecret", "oauth.clientSecret"},
	{"requestOptions.headers", "headers"}, // Continue
	{"apiKey", "bearer_token"},
	{"oauthClientId", "oauth.clientId"}, // Copilot, Windsurf and Kiro
	{"oauthClientSecret", "oauth.clientSecret"},
	{"oauthResource", "oauth_resource"},
	{"oauthScopes", "scopes"},
	{"oauth.oauthScopes", "scopes"},
}

// readAnyShape reads an entry in the form of any client.
func (f file) readAnyShape(name string, entry rawjson.Value) Server {
	if len(entry) > maxEntrySize {
		return f.readEntry(name, entry)
	}
	usual := entry
	for _, spelling := range otherSpellings {
		to := strings.Split(spelling.to, ".")
		if value := entry.Get(strings.Split(spelling.from, ".")...); !value.IsNull() && usual.Get(to...).IsNull() {
			usual = with(usual, to, value)
		}
	}
	if tools := entry.Get("available_tools"); len(tools.Elements()) > 0 { // For Goose, an empty list stands for all.
		usual = with(usual, []string{"enabled_tools"}, tools)
	}
	if keys := texts(entry.Get("env_keys")); !f.InUse { // Goose keeps their values elsewhere, and fails without them.
		for _, key := range keys[:min(len(keys), maxInputs+1)] {
			if usual.Get("env", key) == nil {
				usual = with(usual, []string{"env", key}, rawjson.String("${"+key+"}"))
			}
		}
	}
	if entry.Get("uri") != nil { // Goose's URL and headers may name the entry's variables.
		f.Syntax, f.entryEnv = Dollars, append(rawjson.Object{}, entry.Get("envs").Object()...)
	}
	if f.Syntax == Copilot && f.Local != nil {
		usual = f.withBareNamesAsReferences(usual)
	}
	s := f.readEntry(name, usual)
	f.checkOwnSettings(&s, entry)
	return s
}

func with(object rawjson.Value, path []string, value rawjson.Value) rawjson.Value {
	if len(path) > 1 {
		value = with(object.Get(path[0]), path[1:], value)
	}
	return object.Object().With(path[0], value).Value()
}

// withBareNamesAsReferences follows Copilot, for which a value in env that names a variable stands for that variable.
func (f file) withBareNamesAsReferences(entry rawjson.Value) rawjson.Value {
	env := entry.Get("env").Object()
	for i, m := range env {
		if name := text(m.Value); registry.IsVariableName(name) && (name == m.Name() || f.Local.Getenv(name) != "") {
			env[i].Value = rawjson.String("${" + name + "}")
		}
	}
	if len(env) == 0 {
		return entry
	}
	return with(entry, []string{"env"}, env.Value())
}

// StartedByClient starts the obstacle's detail for an entry whose server only its client can start.
const StartedByClient = "an extension or a block of the client's starts it, so its entry has no command"

// checkOwnSettings refuses or notes what only one client can carry out.
func (f file) checkOwnSettings(s *Server, entry rawjson.Value) {
	if s.Obstacle.Reason == registry.NothingToRun && hasAny(entry, "settings source uses") { // Zed and Continue
		s.Obstacle.Detail = StartedByClient + ": switch it off there, and " +
			f.advise(problem.Do("look for the server in the registry", problem.SearchRegistry, "", s.Name))
		if f.InUse { // The client does run a server for it, and without the gate.
			s.Obstacle.Reason = unsupportedSetting
		}
	}
	if entry.Get("remote").IsTrue() { // Zed
		s.loseSetting("remote", "Toolgate runs a server on this machine")
	}
	for _, key := range [...]string{"socket", "client_secret_key", "oauthGrantType", "oidc"} { // Goose and Copilot
		if !entry.Get(key).IsNull() {
			s.loseSetting(key, "only the client itself can use it")
		}
	}
	if len(entry.Get("requestOptions").Object().Without("headers", "timeout")) > 0 { // Continue
		s.loseSetting("requestOptions", "Toolgate has its own settings for proxies and certificates")
	}
}

// isNoServer reports whether a member of a map of servers is something else: a part
// of Goose itself, or one of the settings that OpenCode keeps among its servers.
func isNoServer(path []string, m rawjson.Member) bool {
	return slices.Equal(path, []string{"extensions"}) && !isGooseServer(m.Value) ||
		slices.Equal(path, []string{"mcp"}) && (m.Is("servers") || m.Is("timeout")) && !isTypedEntry(m.Value)
}

func isGooseServer(extension rawjson.Value) bool { return hasAny(extension, "cmd uri") }

// isTypedEntry tells an entry that is called "servers" from a map of servers under that key.
func isTypedEntry(v rawjson.Value) bool { return v.Get("type").IsString() && isEntry(v) }
