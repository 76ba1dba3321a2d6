package clientconfig

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
	serverMaps: [][]string{{"mcpServers"}, {"projects", "*", "mcpServers"}}, needsType: true,
	timeout: timeoutSetting{"timeout", time.Millisecond, 27 * time.Hour},
}, {
	Name: "claude-desktop", Title: "Claude Desktop", format: jsonFormat{}, syntax: manifest.Verbatim,
	userConfig: []string{"APPS/Claude/claude_desktop_config.json"}, userOnly: true, windowsPackage: "Claude_*",
	serverMaps: [][]string{{"mcpServers"}},
}, {
	Name: "codex", Title: "Codex", format: tomlFormat{}, syntax: manifest.Verbatim,
	userConfig: []string{"$CODEX_HOME/config.toml", "~/.codex/config.toml"}, projectFolder: ".codex",
	serverMaps: [][]string{{"mcp_servers"}},
	timeout:    timeoutSetting{"tool_timeout_sec", time.Second, time.Minute},
}, {
	Name: "cursor", Title: "Cursor", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig: []string{"~/.cursor/mcp.json"}, projectFolder: ".cursor",
	serverMaps: [][]string{{"mcpServers"}},
}, {
	Name: "vscode", Title: "VS Code", format: jsonFormat{}, syntax: manifest.Braces,
	userConfig:    []string{"$VSCODE_PORTABLE/user-data/User/mcp.json", "$VSCODE_APPDATA/Code/User/mcp.json", "APPS/Code/User/mcp.json"},
	projectFolder: ".vscode",
	serverMaps:    [][]string{{"servers"}, {"mcp", "servers"}, {"mcp.servers"}}, needsType: true,
	newMapIn: map[string][]string{"settings.json": {"mcp", "servers"}},
}, {
	Name: "gemini", Title: "Gemini CLI", format: jsonFormat{}, syntax: manifest.Dollars,
	userConfig: []string{"$GEMINI_CLI_HOME/.gemini/settings.json", "~/.gemini/settings.json"}, projectFolder: ".gemini",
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
	// projectFolder is the path, from the top of a project and with "/", of the folder that
	// holds the project's config. It is empty if that lies at the top, or there is none.
	projectFolder string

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

// System is what the place of a user's config depends on.
type System struct {
	OS, Home string
	Getenv   func(name string) string
}

// folder returns what the first element of a userConfig stands for, or nothing for a variable that is not set.
func (s System) folder(name string) string {
	switch {
	case name == "~":
		return s.Home
	case name != "APPS":
		return s.Getenv(strings.TrimPrefix(name, "$"))
	case s.OS == "darwin":
		return filepath.Join(s.Home, "Library", "Application Support")
	case s.OS == "windows":
		return cmp.Or(s.Getenv("APPDATA"), filepath.Join(s.Home, "AppData", "Roaming"))
	}
	return cmp.Or(s.Getenv("XDG_CONFIG_HOME"), filepath.Join(s.Home, ".config"))
}

// Path returns where the client keeps the user's own config.
func (c Client) Path(s System) string {
	for _, place := range c.userConfig {
		first, rest, _ := strings.Cut(place, "/")
		switch folder := s.folder(first); {
		case folder == "":
		case s.OS == "windows" && c.windowsPackage != "":
			return c.packagedPath(s, filepath.Join(folder, rest), rest)
		default:
			return filepath.Join(folder, rest)
		}
	}
	return ""
}

// packagedPath follows the rules of an MSIX package. That reads its own copy of a
// file if there is one, else the usual file, and makes a new one in its own folder.
func (c Client) packagedPath(s System, usual, belowAppData string) string {
	packages := filepath.Join(cmp.Or(s.Getenv("LOCALAPPDATA"), filepath.Join(s.Home, "AppData", "Local")), "Packages")
	names, _ := fs.Glob(os.DirFS(packages), c.windowsPackage) // The pattern is valid.
	var paths []string
	for _, name := range names {
		paths = append(paths, filepath.Join(packages, name, "LocalCache", "Roaming", belowAppData))
	}
	paths = append(paths, usual)
	return paths[max(0, slices.IndexFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}))]
}

// projectOf returns the project that the config at an absolute path belongs to,
// or nothing if it is the user's own for every project.
func projectOf(s System, path string) string {
	dir := filepath.Dir(path)
	projectFolders := []string{".agents"} // Several agents share this folder.
	for _, c := range clients {
		own := c.Path(s)
		if sameFolder(filepath.Dir(own), dir) || c.userOnly && filepath.Base(own) == filepath.Base(path) {
			return ""
		}
		projectFolders = append(projectFolders, c.projectFolder)
	}
	for _, folder := range projectFolders {
		if top, found := strings.CutSuffix(dir, filepath.FromSlash("/"+folder)); found && folder != "" {
			dir = filepath.Clean(top + string(filepath.Separator))
			break
		}
	}
	if sameFolder(dir, s.Home) {
		return ""
	}
	return dir
}
