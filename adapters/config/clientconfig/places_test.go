package clientconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
)

// found makes files in a home, and returns the configs that are then found from one of its folders.
func found(t *testing.T, client, dir string, names ...string) (places []string) {
	t.Helper()
	system := scratchSystem(t)
	system.Dir = filepath.Join(system.Home, dir)
	for _, name := range names {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(system.Home, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(system.Home, name), []byte("not read"), 0o600))
	}
	configs, err := new(Editor).Machine(system, nil).Files(client)
	must(t, err)
	for _, config := range configs {
		p := config.Place()
		places = append(places, filepath.ToSlash(strings.ReplaceAll(strings.TrimSpace(p.Client+" "+p.Path+" "+p.Project), system.Home, "~")))
	}
	return places
}

func TestTheClientsOnAMachineAreFoundWithThePresentProjectsConfigs(t *testing.T) {
	for _, c := range []struct {
		name, client, dir string
		files, want       []string
	}{
		{name: "no client"},
		{"one that is named but absent", "codex", "", nil, []string{"codex ~/.codex/config.toml"}},
		{"a folder without a config", "", "", []string{".claude/x", ".cursor/x"}, []string{"claude-code ~/.claude.json", "cursor ~/.cursor/mcp.json"}},
		{"a config of another name", "", "", []string{".config/opencode/opencode.jsonc"}, []string{"opencode ~/.config/opencode/opencode.jsonc"}},
		{
			"several configs", "opencode", "p",
			[]string{".config/opencode/config.json", ".config/opencode/opencode.json", "p/.opencode/opencode.json"},
			[]string{"opencode ~/.config/opencode/opencode.json", "opencode ~/.config/opencode/config.json", "opencode ~/p/.opencode/opencode.json ~/p"},
		},
		{
			"an extension in two editors", "cline", "",
			[]string{".config/Code/" + clineInEditor, ".cursor-server/data/" + clineInEditor},
			[]string{"cline ~/.config/Code/" + clineInEditor, "cline ~/.cursor-server/data/" + clineInEditor},
		},
		{
			"a folder of blocks", "", "p",
			[]string{".continue/mcpServers/a.json", ".continue/mcpServers/b.yaml", "p/.continue/mcpServers/c.yml"},
			[]string{
				"continue ~/.continue/config.yaml", "continue ~/.continue/mcpServers/b.yaml", "continue ~/.continue/mcpServers/a.json",
				"continue ~/p/.continue/mcpServers/c.yml ~/p",
			},
		},
		{"an agent's file takes no new entry", "", "", []string{".kiro/agents/a.json"}, []string{"kiro ~/.kiro/settings/mcp.json", "kiro ~/.kiro/agents/a.json"}},
		{"only Claude Code reads a project's file in the home", "", "p", []string{".git/x", ".mcp.json", ".claude.json"}, []string{"claude-code ~/.claude.json", "claude-code ~/.mcp.json ~"}},
		{"a project's file of an absent client", "", "p", []string{"p/.cursor/mcp.json"}, nil},
		{
			"a folder in a repository", "", "a/p/sub",
			[]string{".claude.json", "a/.cursor/mcp.json", ".cursor/mcp.json", "a/p/.git", "a/p/.mcp.json", "a/p/sub/.cursor/mcp.json"},
			[]string{"claude-code ~/.claude.json", "claude-code ~/a/p/.mcp.json ~/a/p", "cursor ~/.cursor/mcp.json", "cursor ~/a/p/sub/.cursor/mcp.json ~/a/p/sub"},
		},
	} {
		if diff := cmp.Diff(c.want, found(t, c.client, c.dir, c.files...)); diff != "" {
			t.Errorf("%s: %s", c.name, diff)
		}
	}
}

func TestClaudeDesktopsConfigIsFoundInItsWindowsPackage(t *testing.T) {
	const (
		plain    = "AppData/Roaming/Claude/claude_desktop_config.json"
		packaged = "AppData/Local/Packages/Claude_abc/LocalCache/Roaming/Claude/claude_desktop_config.json"
		unused   = "AppData/Local/Packages/Claude_0ld/Settings/settings.dat"
		fresh    = "AppData/Local/Packages/Claude_abc/Settings/settings.dat"
	)
	client, err := FindClient("claude-desktop")
	must(t, err)
	for _, c := range []struct {
		files []string
		want  string
	}{
		{[]string{"AppData/Local/Packages/Other_abc/settings.dat"}, plain},
		{[]string{plain, packaged, unused}, packaged},
		{[]string{plain, fresh}, plain},
		{[]string{fresh}, packaged},
	} {
		system := System{OS: "windows", Home: filepath.Join(t.TempDir(), "Ada [work]"), Getenv: func(string) string { return "" }}
		for _, name := range c.files {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(system.Home, name)), 0o700))
			must(t, os.WriteFile(filepath.Join(system.Home, name), []byte("{}"), 0o600))
			if project := projectOf(system, filepath.Join(system.Home, plain)); project != "" {
				t.Errorf("its config belongs to the project %s", project)
			}
		}
		if got := client.Path(system); got != filepath.Join(system.Home, c.want) {
			t.Errorf("with %q, it is at %s", c.files, got)
		}
	}
}

func TestEachClientsConfigIsFoundOnEachSystem(t *testing.T) {
	untested := ClientNames()
	for _, c := range []struct{ client, os, variable, want string }{
		{"claude-code", "linux", "", "/u/.claude.json"},
		{"claude-code", "linux", "CLAUDE_CONFIG_DIR", "/v/.claude.json"},
		{"claude-desktop", "darwin", "XDG_CONFIG_HOME", "/u/Library/Application Support/Claude/claude_desktop_config.json"},
		{"claude-desktop", "windows", "APPDATA", "/v/Claude/claude_desktop_config.json"},
		{"codex", "linux", "CODEX_HOME", "/v/config.toml"},
		{"cursor", "darwin", "", "/u/.cursor/mcp.json"},
		{"vscode", "linux", "", "/u/.config/Code/User/mcp.json"},
		{"vscode", "linux", "XDG_CONFIG_HOME", "/v/Code/User/mcp.json"},
		{"gemini", "linux", "GEMINI_CLI_HOME", "/v/.gemini/settings.json"},
		{"cline", "darwin", "", "/u/.cline/data/settings/cline_mcp_settings.json"},
		{"cline", "linux", "CLINE_DIR", "/v/data/settings/cline_mcp_settings.json"},
		{"cline", "linux", "CLINE_DATA_DIR", "/v/settings/cline_mcp_settings.json"},
		{"copilot", "linux", "XDG_CONFIG_HOME", "/u/.copilot/mcp-config.json"},
		{"copilot", "linux", "COPILOT_HOME", "/v/mcp-config.json"},
		{"continue", "linux", "CONTINUE_GLOBAL_DIR", "/v/config.yaml"},
		{"goose", "darwin", "", "/u/.config/goose/config.yaml"},
		{"goose", "windows", "APPDATA", "/v/Block/goose/config/config.yaml"},
		{"goose", "linux", "GOOSE_PATH_ROOT", "/v/config/config.yaml"},
		{"kiro", "windows", "APPDATA", "/u/.kiro/settings/mcp.json"},
		{"kiro", "linux", "KIRO_HOME", "/v/settings/mcp.json"},
		{"opencode", "windows", "APPDATA", "/u/.config/opencode/opencode.json"},
		{"opencode", "darwin", "XDG_CONFIG_HOME", "/v/opencode/opencode.json"},
		{"windsurf", "linux", "", "/u/.codeium/windsurf/mcp_config.json"},
		{"zed", "linux", "XDG_CONFIG_HOME", "/v/zed/settings.json"},
		{"zed", "darwin", "XDG_CONFIG_HOME", "/u/.config/zed/settings.json"},
		{"zed", "windows", "APPDATA", "/v/Zed/settings.json"},
	} {
		client, err := FindClient(c.client)
		must(t, err)
		system := System{OS: c.os, Home: "/u", Getenv: func(name string) string { return map[string]string{c.variable: "/v"}[name] }}
		if got := client.Path(system); filepath.ToSlash(got) != c.want || projectOf(system, got) != "" {
			t.Errorf("%+v: got %s in the project %q", c, got, projectOf(system, got))
		}
		for _, file := range client.projectFiles {
			if got := projectOf(system, filepath.Join("/p", file)); filepath.ToSlash(got) != "/p" {
				t.Errorf("%s: the project of %s is %q", c.client, file, got)
			}
		}
		untested = slices.DeleteFunc(untested, func(name string) bool { return name == c.client })
	}
	if len(untested) > 0 {
		t.Errorf("add a row for %v", untested)
	}
}

func TestAProjectsConfigMayLieSeveralFoldersDeep(t *testing.T) {
	defer func(known []Client) { clients = known }(clients)
	clients = append(slices.Clip(clients), Client{userConfig: []string{"~/.deep/settings/mcp.json"}, projectFiles: []string{".deep/settings/mcp.json"}})
	system := System{OS: "linux", Home: "/u", Getenv: func(string) string { return "" }}
	if got := projectOf(system, "/p/.deep/settings/mcp.json"); filepath.ToSlash(got) != "/p" {
		t.Errorf("the project is %q", got)
	}
}

func TestClaudeCodesStateMakesNoDifferenceToItsServers(t *testing.T) {
	long := strings.Repeat("x", 2*largeValue)
	config := func(state, end string) string {
		return `{"tips": "` + state + `", "mcpServers": {"a": {"command": "a", "args": ["` + long + `"]}}, "projects": {"/none": null, "/p": {"history": ["` + state + `"],
			"disabledMcpServers": ["b", "` + long + `"], "mcpServers": {"b": {"command": "b"}, "c": {"command": "c", "args": ["` + long + `"]}}}}}` + end
	}
	large := strings.Repeat("s", manifest.MaxTextSize)
	for _, text := range []string{config("", ""), config(large, ""), config(large, "// This is no plain JSON.")} {
		system := scratchSystem(t)
		must(t, os.WriteFile(filepath.Join(system.Home, ".claude.json"), []byte(text), 0o600))
		configs, err := New("", memory.NewVault(), commandline.Relays{}).Machine(system, nil).Files("claude-code")
		must(t, err)
		servers, err := configs[0].Servers(t.Context(), manifest.Options{})
		must(t, err)
		var got []string
		for _, s := range servers {
			got = append(got, fmt.Sprint(s.Project, s.Name, " ", s.Obstacle.Reason, " ", strings.Contains(s.Entry.Reveal(), long)))
		}
		if diff := cmp.Diff([]string{"a  true", "/pb disabled false", "/pc  true"}, got); diff != "" {
			t.Errorf("with %d bytes (-want +got):\n%s", len(text), diff)
		}
	}
}
