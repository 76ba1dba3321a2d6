package clientconfig

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/registry/manifest"
)

// clients has a row for each client that `toolgate setup` knows, and a second one if it reads files
// of a second kind. The steps for adding one are in docs/internals/contributing.md.
var clients = []Client{{
	Name: "claude-code", Title: "Claude Code", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig: []string{"$CLAUDE_CONFIG_DIR/.claude.json", "~/.claude.json"}, userOnly: true,
	ownFolder: []string{"$CLAUDE_CONFIG_DIR", "~/.claude"}, projectFiles: []string{".mcp.json"},
	backupFolders: []string{"$CLAUDE_CONFIG_DIR/backups", "~/.claude/backups"},
	withheld:      withheldByClaudeCode,
	serverMaps:    [][]string{{"mcpServers"}, {"projects", "*", "mcpServers"}},
	entry:         entryShape{localType: "stdio", reference: "${%s}"},
	timeout:       timeoutSetting{"timeout", time.Millisecond, 27 * time.Hour},
	approvals:     claudeApprovals, privateScope: true,
}, {
	Name: "claude-desktop", Title: "Claude Desktop", format: jsonFormat{}, syntax: manifest.Verbatim,
	userConfig: []string{"APPS/Claude/claude_desktop_config.json"}, userOnly: true, windowsPackage: "Claude_*",
	serverMaps: [][]string{{"mcpServers"}},
}, {
	Name: "cline", Title: "Cline", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig: []string{
		"$CLINE_MCP_SETTINGS_PATH", "$CLINE_DATA_DIR/settings/cline_mcp_settings.json",
		"$CLINE_DIR/data/settings/cline_mcp_settings.json", "~/.cline/data/settings/cline_mcp_settings.json",
	},
	moreConfigs: []string{"APPS/*/" + clineInEditor, "~/.*-server*/data/" + clineInEditor},
	userOnly:    true, ownFolder: []string{"$CLINE_DATA_DIR", "$CLINE_DIR", "~/.cline"},
	serverMaps: [][]string{{"mcpServers"}},
	entry:      entryShape{reference: "${env:%s}"},
	timeout:    timeoutSetting{"timeout", time.Second, time.Minute},
}, {
	Name: "codex", Title: "Codex", format: tomlFormat{}, syntax: manifest.Verbatim,
	userConfig: []string{"$CODEX_HOME/config.toml", "~/.codex/config.toml"}, projectFiles: []string{".codex/config.toml"},
	serverMaps: [][]string{{"mcp_servers"}},
	entry:      entryShape{passKey: "env_vars"},
	timeout:    timeoutSetting{"tool_timeout_sec", time.Second, time.Minute},
	approvals:  codexApprovals,
}, {
	Name: "continue", Title: "Continue", format: yamlFormat{list: "mcpServers"}, syntax: manifest.Continue, valueFile: ".env",
	userConfig:  []string{"$CONTINUE_GLOBAL_DIR/config.yaml", "~/.continue/config.yaml"},
	moreConfigs: []string{"./mcpServers/*.yaml", "./mcpServers/*.yml", "./agents/*.yaml", "./assistants/*.yaml"}, mustExist: true,
	projectFiles: []string{".continue/mcpServers/*.yaml", ".continue/mcpServers/*.yml", ".continue/agents/*.yaml", ".continue/assistants/*.yaml"},
	serverMaps:   [][]string{{"mcpServers"}},
	entry:        entryShape{named: true, reference: "${{ secrets.%s }}"},
}, {
	Name: "continue", Title: "Continue", format: jsonFormat{}, syntax: manifest.Braces,
	moreConfigs:  []string{"$CONTINUE_GLOBAL_DIR/mcpServers/*.json", "~/.continue/mcpServers/*.json"},
	projectFiles: []string{".continue/mcpServers/*.json"},
	serverMaps:   [][]string{{"mcpServers"}},
	entry:        entryShape{reference: "${%s}"},
}, {
	Name: "copilot", Title: "GitHub Copilot CLI", format: jsonFormat{}, syntax: manifest.Copilot,
	userConfig:   []string{"$COPILOT_HOME/mcp-config.json", "~/.copilot/mcp-config.json"},
	projectFiles: []string{".mcp.json", ".github/mcp.json"},
	serverMaps:   [][]string{{"mcpServers"}},
	entry:        entryShape{localType: "local", reference: "${%s}", required: `{"tools":["*"]}`},
	timeout:      timeoutSetting{"timeout", time.Millisecond, time.Minute},
}, {
	Name: "cursor", Title: "Cursor", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig: []string{"~/.cursor/mcp.json"}, projectFiles: []string{".cursor/mcp.json"},
	serverMaps: [][]string{{"mcpServers"}},
	entry:      entryShape{reference: "${env:%s}"},
}, {
	Name: "gemini", Title: "Gemini CLI", format: jsonFormat{}, syntax: manifest.Dollars,
	userConfig: []string{"$GEMINI_CLI_HOME/.gemini/settings.json", "~/.gemini/settings.json"}, projectFiles: []string{".gemini/settings.json"},
	serverMaps: [][]string{{"mcpServers"}},
	entry:      entryShape{reference: "${%s}"},
	timeout:    timeoutSetting{"timeout", time.Millisecond, 10 * time.Minute},
	approvals:  geminiApprovals,
}, {
	Name: "goose", Title: "Goose", format: yamlFormat{}, syntax: manifest.Verbatim, valueFile: "secrets.yaml",
	userConfig: []string{"$GOOSE_PATH_ROOT/config/config.yaml", "windows:APPS/Block/goose/config/config.yaml", "XDG/goose/config.yaml"},
	serverMaps: [][]string{{"extensions"}},
	entry:      entryShape{commandKey: "cmd", envKey: "envs", localType: "stdio", named: true, required: `{"enabled":true}`, passKey: "env_keys"},
	timeout:    timeoutSetting{"timeout", time.Second, 5 * time.Minute},
}, {
	Name: "kiro", Title: "Kiro", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig:  []string{"$KIRO_HOME/settings/mcp.json", "~/.kiro/settings/mcp.json"},
	moreConfigs: []string{"~/.kiro/settings/mcp.json", "../agents/*.json"},
	ownFolder:   []string{"$KIRO_HOME", "~/.kiro"}, projectFiles: []string{".kiro/settings/mcp.json", ".kiro/agents/*.json"},
	serverMaps: [][]string{{"mcpServers"}},
	entry:      entryShape{reference: "${%s}"},
	timeout:    timeoutSetting{"timeout", time.Millisecond, 2 * time.Minute},
}, {
	Name: "opencode", Title: "OpenCode", format: jsonFormat{}, syntax: manifest.OpenCode,
	userConfig: []string{"XDG/opencode/opencode.json"},
	moreConfigs: []string{
		"./opencode.jsonc", "./config.json", "$OPENCODE_CONFIG", "~/.opencode/opencode.json", "~/.opencode/opencode.jsonc",
		"$OPENCODE_CONFIG_DIR/opencode.json", "$OPENCODE_CONFIG_DIR/opencode.jsonc",
	},
	projectFiles: []string{"opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"},
	serverMaps:   [][]string{{"mcp"}, {"mcp", "servers"}},
	entry:        entryShape{commandList: true, envKey: "environment", localType: "local", reference: "{env:%s}"},
	timeout:      timeoutSetting{"timeout", time.Millisecond, time.Minute},
}, {
	Name: "vscode", Title: "VS Code", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig:   []string{"$VSCODE_PORTABLE/user-data/User/mcp.json", "$VSCODE_APPDATA/Code/User/mcp.json", "APPS/Code/User/mcp.json"},
	moreConfigs:  []string{"./profiles/*/mcp.json", "APPS/Code - Insiders/User/mcp.json", "~/.vscode-server*/data/User/mcp.json"},
	projectFiles: []string{".vscode/mcp.json"},
	serverMaps:   [][]string{{"servers"}, {"mcp", "servers"}, {"mcp.servers"}},
	newMapIn:     map[string][]string{"settings.json": {"mcp", "servers"}},
	entry:        entryShape{localType: "stdio", reference: "${env:%s}"},
}, {
	Name: "windsurf", Title: "Windsurf", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig:   []string{"~/.codeium/windsurf/mcp_config.json"},
	moreConfigs:  []string{"windows:APPS/devin/mcp_config.json", "XDG/devin/mcp_config.json", "~/.codeium/mcp_config.json"},
	projectFiles: []string{".devin/mcp_config.json", ".devin/mcp_config.local.json"},
	serverMaps:   [][]string{{"mcpServers"}},
	entry:        entryShape{reference: "${env:%s}"},
}, {
	Name: "zed", Title: "Zed", format: jsonFormat{}, syntax: manifest.Verbatim,
	userConfig: []string{
		"windows:APPS/Zed/settings.json", "darwin:~/.config/zed/settings.json", "$FLATPAK_XDG_CONFIG_HOME/zed/settings.json", "XDG/zed/settings.json",
	},
	moreConfigs: []string{"linux:~/.var/app/dev.zed.Zed/config/zed/settings.json"}, projectFiles: []string{".zed/settings.json"},
	serverMaps: [][]string{{"context_servers"}},
	timeout:    timeoutSetting{"timeout", time.Second, time.Minute},
}}

// clineInEditor is the config of Cline's extension, below the folder of VS Code or of an editor made from it.
const clineInEditor = "User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"

// Client describes where and how a client keeps its servers.
//
// A place starts with "~" for the home folder, "APPS" for the system's folder of application settings,
// "XDG" for $XDG_CONFIG_HOME or ~/.config on any system, or a variable. A prefix such as "windows:"
// limits it to one system.
type Client struct {
	// Name is what a user types after `toolgate setup`, and Title is what messages say.
	Name, Title string
	format      format
	// syntax says which references to variables the client expands in an entry. For
	// ${NAME} it is manifest.Braces.
	syntax manifest.Syntax

	// withheld are patterns for the credentials that the client never expands for a remote server.
	withheld string

	// userConfig lists the places of the user's own config. The first that applies to the
	// system and whose variable is set is used, whether or not the file exists.
	userConfig []string
	// moreConfigs are the places of the user's other configs, each of which is used if it exists. They
	// may hold "*", and may start with "." or ".." for a path from the folder of the user's own config.
	moreConfigs []string
	// mustExist is set if a config that set-up made would hide the client's other settings.
	mustExist bool
	// userOnly is set if the file's name alone marks it as the user's config, in any
	// folder. Never set it for a common name such as mcp.json.
	userOnly bool
	// windowsPackage matches the name of the client's MSIX package, if it has one.
	windowsPackage string
	// ownFolder lists the places, as userConfig does, of a folder that shows that the client
	// is on the machine. Without it, that is the folder of the user's config.
	ownFolder []string
	// backupFolders are the places, apart from the config's own folder, in which the client keeps copies of it.
	backupFolders []string
	// valueFile is a file beside the user's config in which the client looks up variables: YAML, or else lines of NAME=VALUE.
	valueFile string
	// projectFiles are the paths of a project's configs, from its top and with "/". A file's name may hold "*".
	projectFiles []string
	// approvals is nil if the client keeps no record that Toolgate can read of which projects' servers the user has approved.
	approvals approvalReader
	// privateScope is set if the user's config has entries for each project, which outrank those of the project's file.
	privateScope bool

	// serverMaps are the paths of keys that lead to maps of servers. "*" is any project of
	// Claude Code's. A new entry goes into the first that the file has, or else into the first.
	serverMaps [][]string
	// newMapIn says, for a file with the given base name, at which path of keys to create
	// the map of servers if it has none.
	newMapIn map[string][]string
	entry    entryShape
	// timeout is zero if an entry has no key for it.
	timeout timeoutSetting
}

// entryShape says how a client wants the entry of a local server written.
type entryShape struct {
	// commandKey and envKey are "command" and "env" if they are empty.
	commandKey, envKey string
	// commandList is set if the arguments follow the program in one list, and are not under "args".
	commandList bool
	// localType is what "type" must say. It is empty if the key may be left out.
	localType string
	// named is set if an entry repeats its name under "name".
	named bool
	// required is a JSON object of the other keys that a new entry needs.
	required string
	// A client hands a variable on to a server if its name is in the list under passKey, or else
	// if a value under envKey is a reference, in which %s stands for the name.
	passKey, reference string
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
	return slices.Compact(names)
}

// FindClient returns the first row of the client of a name.
func FindClient(name string) (Client, error) {
	at := slices.IndexFunc(clients, func(c Client) bool { return c.Name == name })
	if at < 0 {
		return Client{}, fmt.Errorf("there is no such client; choose from %s", strings.Join(ClientNames(), ", "))
	}
	return clients[at], nil
}
