package clientconfig

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
)

// The files are laid out as Claude Code 2.1 writes them.
var pluginFiles = map[string]string{
	".claude/plugins/installed_plugins.json": `{"version": 2, "plugins": {
		"bare@mk": [{"scope": "user", "installPath": "~/cache/bare"}],
		"inline@mk": [{"scope": "project", "projectPath": "/elsewhere", "installPath": "~/cache/old"}, {"scope": "project", "projectPath": "~/p", "installPath": "~/cache/inline"}],
		"linked@mk": [{"scope": "user", "installPath": "~/cache/linked"}],
		"listed@mk": [{"scope": "user", "installPath": "~/cache/listed", "entryDeclarations": {"mcpServers": {"d": {"command": "d"}}}}]}}`,
	".claude/settings.json":                   `{"enabledPlugins": {"bare@mk": true, "linked@mk": true, "listed@mk": true, "gone@mk": true}}`,
	"p/.claude/settings.json":                 `{"enabledPlugins": {"inline@mk": true}}`,
	"cache/bare/.mcp.json":                    `{"a": {"command": "${CLAUDE_PLUGIN_ROOT}/a"}}`,
	"cache/inline/.claude-plugin/plugin.json": `{"mcpServers": {"b": {"type": "http", "url": "https://b.test/mcp"}}}`,
	"cache/linked/.claude-plugin/plugin.json": `{"mcpServers": ["./servers.json"]}`,
	"cache/linked/servers.json":               `{"mcpServers": {"c": {"command": "c"}}}`,
}

func TestTheServersOfClaudeCodesEnabledPluginsAreFound(t *testing.T) {
	for name, c := range map[string]struct {
		changes map[string]string
		want    string
	}{
		"wherever a plugin declares them": {nil, "bare@mk:a inline@mk:b linked@mk:c listed@mk:d"},
		"a plugin that is off here":       {map[string]string{"p/.claude/settings.local.json": `{"enabledPlugins": {"bare@mk": false}}`}, "inline@mk:b linked@mk:c listed@mk:d"},
		"a server that is off here":       {map[string]string{".claude.json": `{"projects": {"~/p": {"disabledMcpServers": ["plugin:listed:d", "a"]}}}`}, "bare@mk:a inline@mk:b linked@mk:c"},
		"a broken plugin":                 {map[string]string{"cache/bare/.mcp.json": "{"}, "bare@mk:? inline@mk:b linked@mk:c listed@mk:d"},
		"a bundle":                        {map[string]string{"cache/linked/.claude-plugin/plugin.json": `{"mcpServers": "c.mcpb"}`}, "bare@mk:a inline@mk:b linked@mk:? listed@mk:d"},
		"broken settings":                 {map[string]string{".claude/settings.json": "{"}, ":? inline@mk:b"},
		"a broken list":                   {map[string]string{".claude/plugins/installed_plugins.json": "{"}, ":?"},
		"an empty list":                   {map[string]string{".claude/plugins/installed_plugins.json": ""}, ""},
	} {
		system, all := scratchSystem(t), maps.Clone(pluginFiles)
		system.Dir = filepath.Join(system.Home, "p")
		maps.Copy(all, c.changes)
		for file, content := range all {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(system.Home, file)), 0o700))
			must(t, os.WriteFile(filepath.Join(system.Home, file), []byte(strings.ReplaceAll(content, "~", filepath.ToSlash(system.Home))), 0o600))
		}
		var got []string
		for _, plugin := range New("", nil, commandline.Relays{}).Machine(system, nil).Plugins() {
			if plugin.Err != nil {
				got = append(got, plugin.Name+":?")
			}
			for _, s := range plugin.Servers {
				got = append(got, plugin.Name+":"+s.Name)
			}
		}
		if diff := cmp.Diff(c.want, strings.Join(got, " ")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
