package clientconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/ports"
)

// layouts make a config of a head, a line for each server by a format, and a tail.
var layouts = []struct{ name, client, head, server, tail string }{
	{"JSON", "cursor", "{\"mcpServers\": {\n", "  // server %d\n  \"s%[1]d\": {\"command\": \"x\", \"env\": {\"K\": \"v\"}},\n", "}}\n"},
	{"projects", "claude-code", "{\"projects\": {\n", "  \"/p%d\": {\"mcpServers\": {\"s%[1]d\": {\"command\": \"x\"}}},\n", "}}\n"},
	{"TOML tables", "codex", "", "# server %d\n[mcp_servers.s%[1]d]\ncommand = 'x'\n[mcp_servers.s%[1]d.env]\nK = 'v'\n\n", ""},
	{"TOML braces", "codex", "[mcp_servers]\n", "s%d = {command = 'x', env = {K = 'v'}} # server\n", ""},
	{"TOML dotted keys", "codex", "", "mcp_servers.s%d.command = 'x'\nmcp_servers.s%[1]d.env.K = 'v'\n", ""},
	{"YAML map", "goose", "extensions:\n", "  # server %d\n  s%[1]d:\n    cmd: x\n    envs: {K: v}\n", ""},
	{"YAML list", "continue", "mcpServers:\n", "- name: s%d # server\n  command: x\n  env: {K: v}\n", ""},
}

// The work is counted in allocations, which do not depend on the machine's speed or load.
func TestAnEditsWorkGrowsNoFasterThanTheConfig(t *testing.T) {
	for _, l := range layouts {
		work := func(servers int) float64 {
			var text strings.Builder
			var added []string
			for i := range servers {
				fmt.Fprintf(&text, l.server, i)
				added = append(added, fmt.Sprint("new", i))
			}
			c := configOf(t, l.client, l.head+text.String()+l.tail)
			before, entries := []byte(c.text()), c.entries(added...)
			for i := range servers / 2 {
				entries[2*i] = ports.EntryChange{Name: entries[2*i].Name, Path: entries[2*i].Path, Was: entries[2*i].Was, Drop: true}
			}
			return testing.AllocsPerRun(1, func() {
				after, swaps, err := c.file.apply(before, entries)
				must(t, err)
				_, undone, err := c.file.undoWrites(after, []journalEntry{{Swaps: swaps}})
				if must(t, err); len(undone.Removed) != servers || len(undone.Restored) != servers/2 {
					t.Errorf("%s: %+v", l.name, undone)
				}
			})
		}
		if few, many := work(10), work(80); many > 10*few {
			t.Errorf("%s: 8 times the servers take %.0f times the work", l.name, many/few)
		}
	}
}
