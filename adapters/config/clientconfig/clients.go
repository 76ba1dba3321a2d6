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

// Client describes where and how a client keeps its servers.
type Client struct {
	Name, Title string
	Syntax      manifest.Syntax

	path     func(System) string
	language language
	// maps are the paths of its maps of servers; "*" is any key. A new entry goes in the first.
	maps [][]string
	// typed says that its entries name their transport.
	typed   bool
	timeout timeout
}

// timeout is a client's per-server limit on a tool call.
type timeout struct {
	key         string
	unit, unset time.Duration
}

// System is what the place of a user's config depends on.
type System struct {
	OS, Home string
	Getenv   func(name string) string
}

func clients() []Client {
	usual := [][]string{{"mcpServers"}}
	return []Client{{
		Name: "claude-code", Title: "Claude Code", Syntax: manifest.Braces, language: jsonLanguage{}, typed: true,
		maps:    append(usual, []string{"projects", "*", "mcpServers"}),
		timeout: timeout{"timeout", time.Millisecond, 27 * time.Hour},
		path: func(s System) string {
			return filepath.Join(cmp.Or(s.Getenv("CLAUDE_CONFIG_DIR"), s.Home), ".claude.json")
		},
	}, {
		Name: "claude-desktop", Title: "Claude Desktop", Syntax: manifest.Verbatim, language: jsonLanguage{}, maps: usual,
		path: claudeDesktopPath,
	}, {
		Name: "codex", Title: "Codex", Syntax: manifest.Verbatim, language: tomlLanguage{}, maps: [][]string{{"mcp_servers"}},
		timeout: timeout{"tool_timeout_sec", time.Second, time.Minute},
		path: func(s System) string {
			return filepath.Join(cmp.Or(s.Getenv("CODEX_HOME"), filepath.Join(s.Home, ".codex")), "config.toml")
		},
	}, {
		Name: "cursor", Title: "Cursor", Syntax: manifest.Braces, language: jsonLanguage{}, maps: usual,
		path: func(s System) string { return filepath.Join(s.Home, ".cursor", "mcp.json") },
	}, {
		Name: "vscode", Title: "VS Code", Syntax: manifest.Braces, language: jsonLanguage{}, typed: true,
		maps: [][]string{{"servers"}, {"mcp", "servers"}, {"mcp.servers"}},
		path: func(s System) string {
			if portable := s.Getenv("VSCODE_PORTABLE"); portable != "" {
				return filepath.Join(portable, "user-data", "User", "mcp.json")
			}
			return filepath.Join(cmp.Or(s.Getenv("VSCODE_APPDATA"), s.configs()), "Code", "User", "mcp.json")
		},
	}, {
		Name: "gemini", Title: "Gemini CLI", Syntax: manifest.Dollars, language: jsonLanguage{}, maps: usual,
		timeout: timeout{"timeout", time.Millisecond, 10 * time.Minute},
		path: func(s System) string {
			return filepath.Join(cmp.Or(s.Getenv("GEMINI_CLI_HOME"), s.Home), ".gemini", "settings.json")
		},
	}}
}

// ClientNames returns those of the clients.
func ClientNames() (names []string) {
	for _, client := range clients() {
		names = append(names, client.Name)
	}
	return names
}

// FindClient returns a client.
func FindClient(name string) (Client, error) {
	at := slices.Index(ClientNames(), name)
	if at < 0 {
		return Client{}, fmt.Errorf("there is no such client; choose from %s", strings.Join(ClientNames(), ", "))
	}
	return clients()[at], nil
}

// Path returns where the client keeps a user's own config.
func (c Client) Path(s System) string { return c.path(s) }

// configs is the folder for desktop applications' settings.
func (s System) configs() string {
	switch s.OS {
	case "darwin":
		return filepath.Join(s.Home, "Library", "Application Support")
	case "windows":
		return cmp.Or(s.Getenv("APPDATA"), filepath.Join(s.Home, "AppData", "Roaming"))
	}
	return cmp.Or(s.Getenv("XDG_CONFIG_HOME"), filepath.Join(s.Home, ".config"))
}

const claudeDesktopFile = "claude_desktop_config.json"

// claudeDesktopPath heeds an MSIX package on Windows. That reads its own copy of
// the file if there is one, else the usual file, and makes a new one in its own folder.
func claudeDesktopPath(s System) string {
	usual := filepath.Join(s.configs(), "Claude", claudeDesktopFile)
	if s.OS != "windows" {
		return usual
	}
	packages := filepath.Join(cmp.Or(s.Getenv("LOCALAPPDATA"), filepath.Join(s.Home, "AppData", "Local")), "Packages")
	names, _ := fs.Glob(os.DirFS(packages), "Claude_*") // the pattern is valid
	var paths []string
	for _, name := range names {
		paths = append(paths, filepath.Join(packages, name, "LocalCache", "Roaming", "Claude", claudeDesktopFile))
	}
	paths = append(paths, usual)
	return paths[max(0, slices.IndexFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}))]
}

// ProjectOf returns the project that the config at an absolute path belongs to,
// or nothing if it is the user's own for every project.
func ProjectOf(s System, path string) string {
	dir := filepath.Dir(path)
	if slices.Contains([]string{".vscode", ".cursor", ".gemini", ".codex", ".agents"}, filepath.Base(dir)) {
		dir = filepath.Dir(dir)
	}
	isUsers := func(c Client) bool { return sameFolder(filepath.Dir(c.path(s)), filepath.Dir(path)) }
	if name := filepath.Base(path); name == ".claude.json" || name == claudeDesktopFile || sameFolder(dir, s.Home) || slices.ContainsFunc(clients(), isUsers) {
		return ""
	}
	return dir
}
