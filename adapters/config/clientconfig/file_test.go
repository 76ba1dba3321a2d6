package clientconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/peers"
	"github.com/toolgate/toolgate/ports"
)

type clientFile struct {
	workspaceFile
	file *File
}

func configOf(t *testing.T, client, text string) clientFile {
	t.Helper()
	described, err := FindClient(client)
	must(t, err)
	return configFor(t, described, text)
}

func configFor(t *testing.T, client Client, text string) clientFile {
	w := saved(t, text)
	return clientFile{w, w.Machine(scratchSystem(t), nil).file(client, w.path, "")}
}

// scratchSystem has an empty home, and no variables.
func scratchSystem(t *testing.T) System {
	return System{OS: "linux", Home: t.TempDir(), Getenv: func(string) string { return "" }}
}

func gatedAs(name string) ports.EntryChange {
	return ports.EntryChange{
		ClientEntry: ports.ClientEntry{Command: "tg", Args: []string{"proxy", name}}, Name: name,
		Timeout: 15 * time.Minute, Secrets: []secret.Text{secret.New("hunter")},
	}
}

// entries replace every server of the file, and add others.
func (c clientFile) entries(added ...string) (entries []ports.EntryChange) {
	servers, err := c.file.Servers(c.t.Context(), manifest.Options{})
	must(c.t, err)
	for _, s := range servers {
		if entry := gatedAs(s.Name); s.Obstacle.Reason != manifest.Disabled && (s.Command != nil || s.Remote != nil || s.Relay != nil) {
			entry.Path, entry.Was = s.Path, s.Entry
			entries = append(entries, entry)
		}
	}
	for _, name := range added {
		entries = append(entries, gatedAs(name))
	}
	return entries
}

func (c clientFile) takeOver(added ...string) {
	must(c.t, c.file.Write(c.t.Context(), c.entries(added...)))
}

func (c clientFile) undo() ports.UndoResult {
	undone, err := c.file.Undo(c.t.Context(), false)
	must(c.t, err)
	return undone
}

func (c clientFile) userEdits(old, now string) {
	if !strings.Contains(c.text(), old) {
		c.t.Fatalf("no %q in %s", old, c.text())
	}
	must(c.t, os.WriteFile(c.path, []byte(strings.Replace(c.text(), old, now, 1)), 0o600))
}

func (c clientFile) means(want string) {
	c.t.Helper()
	wanted, err := c.file.client.format.toJSON([]byte(want))
	must(c.t, err)
	if got, err := c.file.client.format.toJSON([]byte(c.text())); err != nil || !same(got, wanted) {
		c.t.Errorf("got %v\n%s\nwant the meaning of\n%s", err, c.text(), want)
	}
}

var takeovers = []struct{ client, before, after string }{{"gemini", `{
  // theme: hunter green

  "mcpServers": {
    // was hunter
    "s": {
      "command": "npx", // token: see the wiki
      "env": {
        // "OLD_KEY": "abcd"
        "KEY": "hunter" /* hunter*/
      },
      "trust": true,
      "timeout": 30000
    }
  }
}`, `{
  // theme: hunter green

  "mcpServers": {
    // was [removed by toolgate]
    "s": {
      "command": "tg", // token: see the wiki
      // "OLD_KEY": "[removed by toolgate]"
      /* [removed by toolgate]*/
      "trust": true,
      "timeout": 900000,
      "args": ["proxy", "s"]
    },
    "new": {
      "command": "tg",
      "args": ["proxy", "new"],
      "timeout": 900000
    }
  }
}`}, {"claude-code", `{
  "cut": "\ud83d", "n": 12345678901234567890,
  "projects": {"/p": {"mcpServers": {
    "s": {
      "type": "http",
      "url": "https://h.test"
    }
  }}}
}`, `{
  "cut": "\ud83d", "n": 12345678901234567890,
  "projects": {"/p": {"mcpServers": {
    "s": {
      "type": "stdio",
      "command": "tg",
      "args": ["proxy", "s"]
    }
  }}},
  "mcpServers": {
    "new": {
      "type": "stdio",
      "command": "tg",
      "args": ["proxy", "new"]
    }
  }
}`}, {"opencode", `{
  "mcp": {
    "s": {"type": "local", "command": ["x"], "environment": {"K": "v"}}
  }
}`, `{
  "mcp": {
    "s": {"type": "local", "command": ["tg", "proxy", "s"], "timeout": 900000},
    "new": {
      "type": "local",
      "command": ["tg", "proxy", "new"],
      "timeout": 900000
    }
  }
}`}, {"codex", `prompt = """
[mcp_servers.s]
command = "hunter" """"

[mcp_servers."s"] # mine
command = 'npx'
args = [
  "-y", # hunter
]
enabled_tools = ["a"]
tool_timeout_sec = 3600.0

[mcp_servers.s.env]
KEY = "hunter"
# OLD_KEY = "abcd"

# hunter stays
[mcp_servers.s2.tools.a]
approval_mode = "approve"

[mcp_servers.s2]
url = "https://h.test"`, `prompt = """
[mcp_servers.s]
command = "hunter" """"

[mcp_servers."s"] # mine
command = "tg"
# [removed by toolgate]
args = ["proxy", "s"]
enabled_tools = ["a"]
tool_timeout_sec = 3600.0
# OLD_KEY = "[removed by toolgate]"

# [removed by toolgate] stays
[mcp_servers.s2.tools.a]
approval_mode = "approve"

[mcp_servers.s2]
command = "tg"
args = ["proxy", "s2"]
tool_timeout_sec = 900

[mcp_servers.new]
command = "tg"
args = ["proxy", "new"]
tool_timeout_sec = 900
`}, {"codex", `[mcp_servers]
a = { command = "x", required = true, env = { K = "v" } } # one
b.command = "x"
b.env.K = "v"
b.required = true
`, `[mcp_servers]
a = { command = "tg", required = true, args = ["proxy", "a"], tool_timeout_sec = 900 } # one
b.command = "tg"
b.required = true
b.args = ["proxy", "b"]
b.tool_timeout_sec = 900

[mcp_servers.new]
command = "tg"
args = ["proxy", "new"]
tool_timeout_sec = 900
`}, {"codex", `mcp_servers = { a = { command = "x" } }
`, `mcp_servers = { a = { command = "tg", args = ["proxy", "a"], tool_timeout_sec = 900 }, new.command = "tg", new.args = ["proxy", "new"], new.tool_timeout_sec = 900 }
`}}

func TestATakeoverChangesOnlyHowServersStartAndComesBackByteForByte(t *testing.T) {
	for _, c := range takeovers {
		for _, breaks := range []string{"\n", "\r\n"} {
			before := "\ufeff" + strings.ReplaceAll(c.before, "\n", breaks)
			config := configOf(t, c.client, before)
			config.takeOver("new")
			config.want(strings.ReplaceAll(c.after, "\n", breaks))
			if changes, err := config.file.WouldChange(t.Context(), config.entries()); changes || err != nil {
				t.Errorf("a second run changes the file: %v", err)
			}
			config.takeOver("newer")
			if !config.undo().Exact {
				t.Error("the undo is not exact")
			}
			config.want(before)
		}
	}
}

func TestUndoAfterOtherChangesRestoresOnlyTheEntries(t *testing.T) {
	for _, c := range takeovers {
		config, start, changed := configOf(t, c.client, c.before), "{", `{"later": 1,`
		if c.client == "codex" {
			start, changed = "", "later = 1\n"
		}
		config.takeOver("new")
		config.userEdits(start, changed)
		if undone := config.undo(); undone.Exact || len(undone.Kept) > 0 || len(undone.Removed) != 1 {
			t.Errorf("%+v", undone)
		}
		if c.client == "claude-code" {
			changed += `"mcpServers": {},`
		}
		config.means(strings.Replace(c.before, start, changed, 1))
	}
}

func TestUndoLosesNoneOfTheUsersChangesToEntries(t *testing.T) {
	c := configOf(t, "gemini", `{"mcpServers": {"a": {"command": "x", "env": {"K": "v"}}, "b": {"command": "y"}}}`)
	c.takeOver()
	c.userEdits(`"timeout": 900000`, `"timeout": 5, "trust": true, "env": {"L": "w"}`)
	c.userEdits(`["proxy", "b"]`, `["mine"]`)
	if diff := cmp.Diff(ports.UndoResult{Restored: []string{"a"}, Kept: []string{"b"}}, c.undo()); diff != "" {
		t.Error(diff)
	}
	c.means(`{"mcpServers": {"a": {"command": "x", "timeout": 5, "trust": true, "env": {"K": "v", "L": "w"}},
		"b": {"command": "tg", "args": ["mine"], "timeout": 900000}}}`)
	if _, err := c.file.Undo(t.Context(), false); err == nil {
		t.Error("there was something to undo twice")
	}
}

func TestLargeValuesAroundTheEntriesStayAsTheyAre(t *testing.T) {
	state := func(n string) string { return `[ /* hunter */ "` + strings.Repeat(n, 1000) + `" ]` }
	around := func(entry string) string {
		return `{"a": ` + state("a") + `, "projects": {"/q": ` + state("q") + ",\n" + `"/p": {"h": ` + state("h") + ",\n" +
			`"mcpServers": {"s": ` + entry + "}}},\n" + `"z": ` + state("z") + `}`
	}
	c := configOf(t, "claude-code", around(`{"type": "stdio", "command": "x", "args": ["`+strings.Repeat("x", 1000)+`"]}`))
	c.takeOver()
	c.want(around(`{"type": "stdio", "command": "tg", "args": ["proxy", "s"]}`))
}

func TestAWriteThatWasRecordedButNeverMadeDoesNoHarm(t *testing.T) {
	before := takeovers[0].before
	c := configOf(t, "gemini", before)
	c.takeOver()
	must(t, os.WriteFile(c.path, []byte(before), 0o600))
	c.takeOver()
	c.undo()
	c.want(before)
}

func TestWhatCannotBeTakenOverSafelyIsLeftAlone(t *testing.T) {
	for _, c := range []struct{ client, text, want string }{
		{"cursor", `{"mcpServers": {"s": {"command": "hunter`, "not valid JSON"},
		{"cursor", `{"mcpServers": {}, "mcpServers": {}}`, "same name twice"},
		{"cursor", `{"mcpServers": {"s": {"command": "hunter"}}}`, "has just been changed"},
		{"codex", "[mcp_servers.s]\ncommand = hunter", "line 2"},
	} {
		config := configOf(t, c.client, c.text)
		if err := config.file.Write(t.Context(), []ports.EntryChange{gatedAs("s")}); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %v, want %q", c.text, err, c.want)
		}
		config.want(c.text)
	}
}

func TestRealConfigsAreTakenOverAndGivenBack(t *testing.T) {
	paths, _ := filepath.Glob(peers.SharedData("configs/*__*"))
	if len(paths) == 0 {
		t.Skip("the real files are not here")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		client, remark := "gemini", "\n// later\n"
		if filepath.Ext(path) == ".toml" {
			client, remark = "codex", "\n# later\n"
		} else if strings.Contains(string(text), `"servers"`) {
			client = "vscode"
		}
		c := configOf(t, client, string(text))
		if servers, _ := c.file.Servers(t.Context(), manifest.Options{}); len(servers) > 0 {
			c.takeOver("new")
			c.userEdits("", remark)
			c.undo()
			c.means(string(text))
		}
	}
}

func TestARowOfDataIsAllThatANewClientNeeds(t *testing.T) {
	client := Client{format: jsonFormat{}, syntax: manifest.Verbatim, serverMaps: [][]string{{"tools", "mcp"}}}
	c := configFor(t, client, `{"tools": {"mcp": {"s": {"command": "x"}}}}`)
	c.takeOver("new")
	c.means(`{"tools": {"mcp": {"s": {"command": "tg", "args": ["proxy", "s"]}, "new": {"command": "tg", "args": ["proxy", "new"]}}}}`)
}

// No text makes an edit panic, and what an edit writes, an undo can take back.
func FuzzTakeover(f *testing.F) {
	for _, c := range takeovers {
		f.Add(c.client, c.before)
	}
	for _, c := range yamlTakeovers {
		f.Add(c.client, c.before)
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		client, err := FindClient(name)
		if err != nil {
			return
		}
		file, entries := &File{client: client}, []ports.EntryChange{gatedAs("new")}
		says, _ := client.format.toJSON([]byte(text))
		servers, _ := manifest.Parse(says, manifest.Options{InUse: true, ServerMaps: client.serverMaps})
		for _, s := range servers {
			if entry := gatedAs(s.Name); file.isServerPath(s.Path) && s.Installable() {
				entry.Path, entry.Was = s.Path, s.Entry
				entries = append(entries, entry)
			}
		}
		if after, swaps, err := file.apply([]byte(text), entries); err == nil {
			if _, _, err := file.undoWrites(after, []journalEntry{{Swaps: swaps}}); err != nil {
				t.Errorf("%v\n%s", err, after)
			}
		}
	})
}
