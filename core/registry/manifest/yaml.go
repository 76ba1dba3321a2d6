package manifest

import (
	"regexp"
	"sync"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
)

// yamlConfig tells a client's YAML from other text, most of which is valid YAML too.
var yamlConfig = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)(^|\r)[ \t]*["']?(mcpServers|mcp_servers|extensions)["']?[ \t]*:`)
})

func looksLikeYAML(text []byte) bool { return !startsLikeJSON(text) && yamlConfig().Match(text) }

// readContinue reads Continue's list of servers.
func (f file) readContinue(entries rawjson.Value) (servers []Server) {
	for _, entry := range entries.Elements() {
		members := entry.Object()
		members = members.With("headers", first(entry.Get("requestOptions", "headers"), entry.Get("headers"))).With("bearer_token", entry.Get("apiKey"))
		if block := text(entry.Get("uses")); block != "" { // The entry is in Continue's hub, so there is nothing to run.
			members = members.With("name", rawjson.String(registry.ProposeName(block)))
		}
		servers = append(servers, f.readNameless(members.Value()))
	}
	return servers
}

// readGoose reads Goose's extensions, a map in its config and a list in a recipe,
// but for those that are part of Goose itself.
func (f file) readGoose(extensions rawjson.Value) (servers []Server) {
	entries := extensions.Elements()
	for _, m := range extensions.Object() {
		entries = append(entries, m.Value.Object().With("name", rawjson.String(m.Name())).Value())
	}
	for _, entry := range entries {
		if !hasAny(entry, "cmd uri") {
			continue
		}
		env := entry.Get("envs").Object()
		keys := texts(entry.Get("env_keys")) // Goose keeps their values elsewhere.
		for _, key := range keys[:min(len(keys), maxInputs+1)] {
			if env.Get(key) == nil {
				env = env.With(key, rawjson.String("${"+key+"}"))
			}
		}
		members := entry.Object().With("command", entry.Get("cmd")).With("url", entry.Get("uri")).With("env", env.Value())
		if tools := entry.Get("available_tools"); len(tools.Elements()) > 0 { // An empty list stands for all.
			members = members.With("enabled_tools", tools)
		}
		own := f
		if entry.Get("uri") != nil { // Its URL and headers may name its variables.
			own.Syntax, own.block = Dollars, env
		}
		servers = append(servers, own.readNameless(members.Value()))
	}
	return servers
}
