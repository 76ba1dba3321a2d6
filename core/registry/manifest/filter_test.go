package manifest_test

import (
	"fmt"
	"testing"

	"github.com/toolgate/toolgate/core/registry/manifest"
)

func TestEveryClientsToolFilterIsRead(t *testing.T) {
	entry := func(settings string) string { return wrap(`{"command": "a", ` + settings + `}`) }
	remote := func(pattern string) string {
		return wrap(`{"command": "npx", "args": ["mcp-remote", "https://h.test", "--ignore-tool", "` + pattern + `"]}`)
	}
	for text, want := range map[string]string{
		"[mcp_servers.s]\ncommand = 'a'\nenabled_tools = ['a', 'b']\ndisabled_tools = ['b']": "{true [a b] [b]}",
		"[mcp_servers.s]\ncommand = 'a'\nenabled_tools = []":                                 "{true [] []}",
		"[mcp_servers.s]\ncommand = 'a'\ntools.a.approval_mode = 'approve'":                  "{false [] []}",
		entry(`"includeTools": ["a(x)", " b "], "excludeTools": ["c"]`):                      "{true [a b] [c]}",
		entry(`"disabledTools": ["a", ""], "includeTools": null`):                            "{false [] [a]}",
		entry(`"disabledTools": ["*"]`):                                                      "{false [] [*]}",
		entry(`"tools": ["*"]`):                                                              "{false [] []}",
		entry(`"tools": ["a", "b"], "includeTools": ["b", "c"]`):                             "{true [b] []}",
		entry(`"tools": [{"name": "a"}]`):                                                    "{false [] []}",
		entry(`"excludeTools": "a"`):                                                         "invalid_entry",
		entry(`"excludeTools": ["drop_*"]`):                                                  "unsupported_setting",
		remote("destroy"):                                                                    "{false [] [destroy]}",
		remote("des*"):                                                                       "unsupported_setting",
		"```\ngemini mcp add s https://h.test --include-tools a,b --exclude-tools=c\n```":    "{true [a b] [c]}",
	} {
		for _, inUse := range []bool{false, true} {
			s := parse(t, text, manifest.Options{InUse: inUse})[0]
			got := fmt.Sprint(s.Tools)
			if !s.Installable() {
				got = string(s.Obstacle.Reason)
			}
			if got != want {
				t.Errorf("%s: got %s, want %s", text, got, want)
			}
		}
	}
}
