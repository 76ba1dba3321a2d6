package clientconfig

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/registry/manifest"
)

// clients has one row for each client that `toolgate setup` knows. The steps for adding
// one are in docs/internals/contributing.md.
var clients = []Client{{
	Name: "claude-code", Title: "Claude Code", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig: []string{"$CLAUDE_CONFIG_DIR/.claude.json", "~/.claude.json"}, userOnly: true,
	ownFolder: []string{"$CLAUDE_CONFIG_DIR", "~/.claude"}, projectFiles: []string{".mcp.json"},
	serverMaps: [][]string{{"mcpServers"}, {"projects", "*", "mcpServers"}}, needsType: true,
	timeout: timeoutSetting{"timeout", time.Millisecond, 27 * time.Hour},
}, {
	Name: "claude-desktop", Title: "Claude Desktop", format: jsonFormat{}, syntax: manifest.Verbatim,
	userConfig: []string{"APPS/Claude/claude_desktop_config.json"}, userOnly: true, windowsPackage: "Claude_*",
	serverMaps: [][]string{{"mcpServers"}},
}, {
	Name: "codex", Title: "Codex", format: tomlFormat{}, syntax: manifest.Verbatim,
	userConfig: []string{"$CODEX_HOME/config.toml", "~/.codex/config.toml"}, projectFiles: []string{".codex/config.toml"},
	serverMaps: [][]string{{"mcp_servers"}},
	timeout:    timeoutSetting{"tool_timeout_sec", time.Second, time.Minute},
}, {
	Name: "cursor", Title: "Cursor", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig: []string{"~/.cursor/mcp.json"}, projectFiles: []string{".cursor/mcp.json"},
	serverMaps: [][]string{{"mcpServers"}},
}, {
	Name: "vscode", Title: "VS Code", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig:   []string{"$VSCODE_PORTABLE/user-data/User/mcp.json", "$VSCODE_APPDATA/Code/User/mcp.json", "APPS/Code/User/mcp.json"},
	projectFiles: []string{".vscode/mcp.json"},
	serverMaps:   [][]string{{"servers"}, {"mcp", "servers"}, {"mcp.servers"}}, needsType: true,
	newMapIn: map[string][]string{"settings.json": {"mcp", "servers"}},
}, {
	Name: "gemini", Title: "Gemini CLI", format: jsonFormat{}, syntax: manifest.Dollars,
	userConfig: []string{"$GEMINI_CLI_HOME/.gemini/settings.json", "~/.gemini/settings.json"}, projectFiles: []string{".gemini/settings.json"},
	serverMaps: [][]string{{"mcpServers"}},
	timeout:    timeoutSetting{"timeout", time.Millisecond, 10 * time.Minute},
}}

// Client describes where and how a client keeps its servers.
type Client struct {
	// Name is what a user types after `toolgate setup`, and Title is what messages say.
	Name, Title string
	format      format
	// syntax says which references to variables the client expands in an entry. For
	// ${NAME} it is manifest.Braces.
	syntax manifest.Syntax

	// userConfig lists the places of the user's own config. Each starts with "~" for
	// the home folder, "APPS" for the system's folder of application settings, or a
	// variable. The first whose variable is set is used, whether or not the file exists.
	userConfig []string
	// userOnly is set if the file's name alone marks it as the user's config, in any
	// folder. Never set it for a common name such as mcp.json.
	userOnly bool
	// windowsPackage matches the name of the client's MSIX package, if it has one.
	windowsPackage string
	// ownFolder lists the places, as userConfig does, of a folder that shows that the client
	// is on the machine. Without it, that is the folder of the user's config.
	ownFolder []string
	// projectFiles are the paths of a project's configs, from its top and with "/".
	projectFiles []string

	// serverMaps are the paths of keys that lead to maps of servers. "*" is any project of
	// Claude Code's. A new entry goes into the first that the file has, or else into the first.
	serverMaps [][]string
	// newMapIn says, for a file with the given base name, at which path of keys to create
	// the map of servers if it has none.
	newMapIn map[string][]string
	// needsType is set if an entry must say "type": "stdio".
	needsType bool
	// timeout is zero if an entry has no key for it.
	timeout timeoutSetting
}

// timeoutSetting is the key with which an entry limits the time of a tool call.
type timeoutSetting struct {
	key string
	// unit is what the key counts, and clientDefault is the limit without the key.
	unit, clientDefault time.Duration
}

// ClientNames returns the names of all clients.
func ClientNames() (names []string) {
	for _, client := range clients {
		names = append(names, client.Name)
	}
	return names
}

// FindClient returns the client of a name.
func FindClient(name string) (Client, error) {
	at := slices.Index(ClientNames(), name)
	if at < 0 {
		return Client{}, fmt.Errorf("there is no such client; choose from %s", strings.Join(ClientNames(), ", "))
	}
	return clients[at], nil
}
