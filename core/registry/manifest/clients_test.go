package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/registry/manifest"
)

func wantServers(t *testing.T, text string, want ...string) []manifest.Server {
	t.Helper()
	servers := parse(t, text, manifest.Options{Local: disk()})
	if diff := cmp.Diff(want, describeAll(servers)); diff != "" {
		t.Fatal(diff)
	}
	return servers
}

func TestOpenCodesReferencesAreInputs(t *testing.T) {
	servers := wantServers(t, `{"mcp": {
		"a": {"type": "local", "command": ["{env:HOME}/a", "{other:x}"], "environment": {"A_KEY": "{env:UNSET}"}},
		"off": {"enabled": false},
		"b": {"type": "remote", "url": "https://h.test/{env:TENANT}", "headers": {"Authorization": "Bearer {env:TOKEN}"}},
		"c": {"type": "remote", "url": "https://h.test", "headers": {"X-Team": "{file:/path/to/team}"}}}}`,
		"a = /home/u/a {other:x} | env A_KEY | asks UNSET*", "off ! disabled",
		"b = https://h.test/{TENANT} | headers Authorization | asks TENANT TOKEN*", "c = https://h.test | headers X-Team | asks X_TEAM*")
	if got := servers[2].Values["TOKEN"].Reveal(); got != "canary-env" {
		t.Errorf("TOKEN is %q", got)
	}
	if notes := strings.Join(servers[3].Notes, "\n"); !strings.Contains(notes, `"/path/to/team"`) || !strings.Contains(notes, "--set-file X_TEAM=FILE") {
		t.Errorf("notes: %s", notes)
	}
}

func TestGoosesExtensionsAreRead(t *testing.T) {
	servers := wantServers(t, `GOOSE_MODE: auto
extensions:
  developer: {type: builtin, enabled: true}
  a: &local
    type: stdio
    cmd: npx
    args: [p, 1.10, 007]
    envs: {MODE: fast}
    env_keys: [A_TOKEN]
    available_tools: []
  off: {<<: *local, enabled: False}
  b:
    <<: *local
    cmd: uvx
    available_tools: [read]
  c:
    type: streamable_http
    uri: https://h.test/$TEAM
    envs: {TEAM: blue}
    env_keys: [TOKEN]
    headers: {Authorization: "Bearer ${TOKEN}"}
`, "a = npx p 1.10 007 | env MODE A_TOKEN | asks A_TOKEN*", "off ! disabled", "b = uvx p 1.10 007 | env MODE A_TOKEN | asks A_TOKEN*",
		"c = https://h.test/blue | headers Authorization | asks TOKEN*")
	if a, b := servers[0].Tools, servers[2].Tools; a.Limited || !b.Limited || !cmp.Equal(b.Only, []string{"read"}) {
		t.Errorf("tool filters: %+v and %+v", a, b)
	}
}

func TestContinuesServersAreRead(t *testing.T) {
	wantServers(t, "name: Team\r\nversion: 0.1.0\r\nrules:\r\n  - |\r\n    ```\r\n    x\r\n    ```\r\n"+`mcpServers:
  - name: a
    command: npx
    args: [p, "${{ inputs.root }}"]
    env:
      A_KEY: ${{ secrets.A_KEY }}
  - uses: acme/notes
  - name: b
    type: streamable-http
    url: https://h.test
    apiKey: ${{secrets.TOKEN}}
    requestOptions:
      headers: {X-Team: blue}
`, "a = npx p {root} | env A_KEY | asks A_KEY* root", "notes ! nothing_to_run", "b = https://h.test | headers Authorization X-Team | asks TOKEN*")
}

func TestYAMLIsReadFromAFencedBlock(t *testing.T) {
	wantServers(t, "For Continue:\n> ```yaml\n> mcpServers:\n>   - name: a\n>     command: npx\n>     args: [p]\n> ```\n", "a = npx p")
}

func TestYAMLThatCannotBeReadSaysWhyWithoutQuoting(t *testing.T) {
	var repeating strings.Builder
	repeating.WriteString("extensions: &a0 [canary]\n")
	for i := range 40 {
		fmt.Fprintf(&repeating, "k%d: &a%d [*a%[1]d, *a%[1]d]\n", i, i+1)
	}
	for text, want := range map[string]string{
		"mcpServers:\n  - name: a\n    command: canary: x\n":     "line 3: it is not valid YAML",
		"extensions:\n\ta: {}":                                   "line 2: it is not valid YAML; indent it with spaces",
		"extensions: &a [*a]":                                    "levels deep",
		"extensions: &a {<<: *a}":                                "levels deep",
		"extensions: " + strings.Repeat("[", 1<<20):              "not valid YAML",
		"mcpServers:\n" + strings.Repeat("- command: a\n", 1001): "more than 1000 servers",
		repeating.String():                                       "aliases repeat too much",
	} {
		if _, err := manifest.Parse([]byte(text), manifest.Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "canary") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestADollarVariableThatStaysTextIsNoted(t *testing.T) {
	for entry, want := range map[string][]string{
		`{"command": "$HOME/a", "args": ["--k=$A_KEY", "$A_KEY"]}`:                 {"$HOME", "$A_KEY"},
		`{"url": "https://h.test", "headers": {"Authorization": "Bearer $TOKEN"}}`: {"$TOKEN"},
		`{"command": "a", "env": {"PASSWORD": "$canary"}}`:                         {"$NAME"},
		`{"command": "a", "args": ["${TOKEN}", "pa$$WORD", "$5", "$"]}`:            nil,
	} {
		var got []string
		for _, note := range parse(t, wrap(entry), manifest.Options{Local: disk()})[0].Notes {
			if name, _, found := strings.Cut(note, " stays as text"); found {
				got = append(got, name)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", entry, diff)
		}
	}
}

func TestALookalikeCharacterIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"[mcp_servers.s]\ncommand\u00a0= 'a'":       "line 2: it is not valid TOML; the line has a no-break space (U+00A0)",
		"[mcp_servers.s]\n\u00a0command = 'a'":      "line 2: it is not valid TOML; the line has a no-break space",
		"[mcp_servers.s]\ncommand = “a”":            "a curly quote (U+201C)",
		"{\n\u200b\"mcpServers\": {}}":              "line 2: it is not valid JSON (column 1); the line has an invisible character (U+200B)",
		"mcpServers:\n- name: a\n\u00a0 command: a": "line 3: it is not valid YAML; the line has a no-break space",
		"mcpServers:\n- command:\u2003a":            "line 2: it is not valid YAML; the line has an unusual space (U+2003)",
	} {
		if _, err := manifest.Parse([]byte(text), manifest.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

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
			filter, other := s.Tools, s.ClientTools
			if inUse && !strings.Contains(text, "mcp-remote") && !strings.Contains(text, "mcp add") { // The client goes on applying its own.
				filter, other = other, filter
			}
			got := fmt.Sprint(filter)
			if other.Rules("s") != nil {
				t.Errorf("%s: the filter is also in the wrong field: %v", text, other)
			}
			if !s.Installable() {
				got = string(s.Obstacle.Reason)
			}
			if got != want {
				t.Errorf("%s: got %s, want %s", text, got, want)
			}
		}
	}
}

func TestAConfigInUseExpandsOnlyItsOwnClientsReferences(t *testing.T) {
	text := wrap(`{"command": "a", "args": ["${A}", "$B", "{env:C}", "${{ secrets.D }}"]}`)
	for syntax, want := range map[manifest.Syntax]string{
		manifest.Verbatim: "", manifest.Braces: "A", manifest.Copilot: "AB", manifest.OpenCode: "C", manifest.Continue: "D",
	} {
		var names []string
		for _, input := range parse(t, text, manifest.Options{InUse: true, Syntax: syntax})[0].Inputs {
			names = append(names, input.Name)
		}
		if got := strings.Join(names, ""); got != want {
			t.Errorf("syntax %d expands %q, want %q", syntax, got, want)
		}
	}
}

func TestWindsurfsReferenceToAFileIsAnInput(t *testing.T) {
	wantServers(t, `{"mcpServers": {"a": {"serverUrl": "https://h.test", "headers": {"X-Team": "${file:~/team}"}}}}`,
		"a = https://h.test | headers X-Team | asks X_TEAM*")
}
