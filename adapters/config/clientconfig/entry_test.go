package clientconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/ports"
)

// shapes have a config as each client writes it, what set-up reads in it, and what it means afterwards.
var shapes = []struct {
	client, before string
	read           []string
	after          string
}{{
	"opencode", `{"server": {"port": 1}, "mcp": {
		"a": {"type": "local", "command": ["npx", "p"], "environment": {"K": "{env:K}", "L": "${L}"}, "enabled": true},
		"b": {"type": "remote", "url": "https://h.test", "oauth": false, "timeout": 5},
		"off": {"type": "local", "command": ["x"], "enabled": false},
		"timeout": {"execution": 1}, "servers": {"c": {"type": "local", "command": ["y"]}}}}`,
	[]string{"c y", "a npx $K", "b https://h.test", "off disabled"},
	`{"server": {"port": 1}, "mcp": {
		"a": {"type": "local", "command": ["tg", "proxy", "a"], "enabled": true, "timeout": 900000},
		"b": {"type": "local", "command": ["tg", "proxy", "b"], "timeout": 900000},
		"off": {"type": "local", "command": ["x"], "enabled": false},
		"timeout": {"execution": 1}, "servers": {"c": {"type": "local", "command": ["tg", "proxy", "c"], "timeout": 900000}},
		"new": {"type": "local", "command": ["tg", "proxy", "new"], "timeout": 900000}}}`,
}, {
	"copilot", `{"mcpServers": {
		"a": {"type": "local", "command": "npx", "args": ["$A"], "env": {"K": "K", "MODE": "fast"}, "tools": ["read"]},
		"b": {"type": "http", "url": "https://h.test", "oauthClientId": "id", "tools": ["*"]}}}`,
	[]string{"a npx $K $A", "b https://h.test"},
	`{"mcpServers": {
		"a": {"type": "local", "command": "tg", "args": ["proxy", "a"], "tools": ["read"], "timeout": 900000},
		"b": {"type": "local", "command": "tg", "args": ["proxy", "b"], "tools": ["*"], "timeout": 900000},
		"new": {"type": "local", "command": "tg", "args": ["proxy", "new"], "tools": ["*"], "timeout": 900000}}}`,
}, {
	"zed", `{"terminal": {"env": {}}, "context_servers": {
		"a": {"source": "custom", "command": "npx", "args": ["${A}"], "env": {}},
		"old": {"command": {"path": "uvx", "args": ["p"], "env": null}, "settings": {}},
		"b": {"url": "https://h.test", "headers": {"Authorization": "Bearer x"}},
		"extension": {"enabled": true, "settings": {"key": "v"}}}}`,
	[]string{"a npx", "old uvx", "b https://h.test", "extension unsupported_setting"},
	`{"terminal": {"env": {}}, "context_servers": {
		"a": {"source": "custom", "command": "tg", "args": ["proxy", "a"], "timeout": 900},
		"old": {"command": "tg", "args": ["proxy", "old"], "settings": {}, "timeout": 900},
		"b": {"command": "tg", "args": ["proxy", "b"], "timeout": 900},
		"extension": {"enabled": true, "settings": {"key": "v"}},
		"new": {"command": "tg", "args": ["proxy", "new"], "timeout": 900}}}`,
}, {
	"windsurf", `{"mcpServers": {"b": {"serverUrl": "https://h.test", "headers": {"X-Key": "${env:K}"}, "disabledTools": ["t"]}}}`,
	[]string{"b https://h.test $K"},
	`{"mcpServers": {"b": {"command": "tg", "args": ["proxy", "b"], "disabledTools": ["t"]}, "new": {"command": "tg", "args": ["proxy", "new"]}}}`,
}, {
	"cline", `{"mcpServers": {
		"a": {"transport": {"type": "stdio", "command": "npx", "env": {"K": "${env:K}"}}, "timeout": 3600},
		"b": {"type": "streamableHttp", "url": "https://h.test", "oauth": {"tokens": {"access_token": "x"}}, "autoApprove": ["t"]},
		"off": {"transport": {"type": "sse", "url": "https://h.test"}, "disabled": true}}}`,
	[]string{"a npx $K", "b https://h.test", "off disabled"},
	`{"mcpServers": {
		"a": {"command": "tg", "args": ["proxy", "a"], "timeout": 3600},
		"b": {"type": "stdio", "command": "tg", "args": ["proxy", "b"], "autoApprove": ["t"], "timeout": 900},
		"off": {"transport": {"type": "sse", "url": "https://h.test"}, "disabled": true},
		"new": {"command": "tg", "args": ["proxy", "new"], "timeout": 900}}}`,
}, {
	"kiro", `{"name": "agent", "mcpServers": {"a": {"command": "uvx", "env": {"K": "${K}"}, "disabled": false, "autoApprove": ["t"]}}}`,
	[]string{"a uvx $K"},
	`{"name": "agent", "mcpServers": {"a": {"command": "tg", "args": ["proxy", "a"], "disabled": false, "autoApprove": ["t"], "timeout": 900000},
		"new": {"command": "tg", "args": ["proxy", "new"], "timeout": 900000}}}`,
}}

// read gives each entry's name, its program or URL and its variables, or why it is not taken.
func (c clientFile) read() (lines []string) {
	servers, err := c.file.Servers(c.t.Context(), manifest.Options{})
	must(c.t, err)
	for _, s := range servers {
		line := s.Path[len(s.Path)-1]
		switch {
		case s.Relay != nil:
			line += " gated as " + s.Relay.Server
		case !s.Installable():
			line += " " + string(s.Obstacle.Reason)
		case s.Command != nil:
			line += " " + s.Command.Program
		default:
			line += " " + s.Remote.URL[0].Text.Reveal()
		}
		words := []string{line}
		for _, input := range s.Inputs {
			words = append(words, input.Name)
		}
		lines = append(lines, strings.Join(words, " $"))
	}
	return lines
}

func TestEachClientsEntriesAreTakenOverInItsOwnShape(t *testing.T) {
	for _, c := range shapes {
		t.Run(c.client, func(t *testing.T) {
			config := configOf(t, c.client, c.before)
			if diff := cmp.Diff(c.read, config.read()); diff != "" {
				t.Error(diff)
			}
			config.takeOver("new")
			config.means(c.after)
			config.userEdits("", "\n")
			if undone := config.undo(); undone.Exact || len(undone.Kept) > 0 || len(undone.Restored) == 0 {
				t.Errorf("%+v", undone)
			}
			config.means(c.before)
		})
	}
}

func TestAGatedEntryIsRecognisedInEveryClient(t *testing.T) {
	entry := ports.EntryChange{Name: "s", ClientEntry: ports.ClientEntry{Command: "/bin/toolgate", Args: []string{"proxy", "--server", "s"}}}
	for _, client := range clients {
		config := configFor(t, client, "")
		config.file.env = map[string]string{"TOOLGATE_KEY_FILE": "/key"}
		must(t, config.file.Write(t.Context(), []ports.EntryChange{entry}))
		if got := fmt.Sprint(config.read()); got != "[s gated as s]" || !strings.Contains(config.text(), "/key") {
			t.Errorf("%s: got %s from\n%s", client.Name, got, config.text())
		}
	}
}

func TestAConfigWithOtherSettingsAndNoServerIsNoError(t *testing.T) {
	for client, text := range map[string]string{
		"opencode": `{"$schema": "x", "server": {"port": 1}, "mcp": {}}`,
		"kiro":     `{"name": "agent", "description": "d", "tools": ["*"]}`,
		"zed":      `{"theme": "One", "agent_servers": {"a": {"command": "x"}}}`,
	} {
		if got := configOf(t, client, text).read(); got != nil {
			t.Errorf("%s: got %v", client, got)
		}
	}
}

func TestAnEntryThatClineHasNestedIsStillOursAndIsUndone(t *testing.T) {
	const before = `{"mcpServers": {"s": {"type": "sse", "url": "https://h.test"}}}`
	c := configOf(t, "cline", before)
	c.takeOver()
	c.userEdits(c.text(), `{"mcpServers": {"s": {"transport": {"type": "stdio", "command": "tg", "args": ["proxy", "s"]}, "timeout": 900}}}`)
	c.undo()
	c.means(before)
}

func TestAnEntryOnOneLineStaysThereWhenItsVariablesChange(t *testing.T) {
	c := configOf(t, "cursor", `{"mcpServers": {"s": {"command": "x", "args": [], "env": {"K": "v"}}}}`)
	c.file.env = map[string]string{"L": "w"}
	c.takeOver()
	c.want(`{"mcpServers": {"s": {"command": "tg", "args": ["proxy", "s"], "env": {"L":"w"}}}}`)
}
