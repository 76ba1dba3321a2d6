package clientconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/ports"
)

var yamlTakeovers = []struct{ name, client, before, after string }{{"a map", "goose", `# mine
GOOSE_MODE:   'auto'
extensions:
  developer:
    type: builtin
    name: developer

  # was hunter
  s:
    args:
    - -y # hunter
    - 'p # not a comment'
    cmd: npx # é
    description: |
      One.
      # hunter
    envs:
      KEY: hunter
      # OLD_KEY: "abcd"
    env_keys: [TOKEN]
    timeout: 300
    type: stdio

  r: {type: streamable_http, uri: "https://h.test/#x", enabled: true} # one line

# the end
theme: dark
`, `# mine
GOOSE_MODE:   'auto'
extensions:
  developer:
    type: builtin
    name: developer

  # was [removed by toolgate]
  s:
    # [removed by toolgate]
    args: [proxy, s]
    cmd: tg # é
    description: |
      One.
      # hunter
    # OLD_KEY: "[removed by toolgate]"
    timeout: 900
    type: stdio

  # one line
  r:
    type: stdio
    enabled: true
    cmd: tg
    args: [proxy, r]
    timeout: 900
  new:
    name: new
    enabled: true
    type: stdio
    cmd: tg
    args: [proxy, new]
    timeout: 900

# the end
theme: dark
`}, {"a list", "continue", `name: Mine
mcpServers:
- uses: acme/notes
-
    name: a
    command: npx
    env:
        K: ${{ secrets.K }}
- url: https://h.test
  name: b
  apiKey: hunter
rules: []
---
other: document
`, `name: Mine
mcpServers:
- uses: acme/notes
-
    name: a
    command: tg
    args: [proxy, a]
- name: b
  command: tg
  args: [proxy, b]
- name: new
  command: tg
  args: [proxy, new]
rules: []
---
other: document
`}, {"anchors", "goose", `extensions:
  a: &base
    cmd: x
    envs: {K: v}
  b:
    <<: *base
    timeout: 3600
`, `extensions:
  a: &base
    cmd: tg
    type: stdio
    args: [proxy, a]
    timeout: 900
  b:
    timeout: 3600
    type: stdio
    cmd: tg
    args: [proxy, b]
  new:
    name: new
    enabled: true
    type: stdio
    cmd: tg
    args: [proxy, new]
    timeout: 900
`}, {"an empty list", "continue", "mcpServers: [] # none\nname: n\n", `# none
mcpServers:
  - name: new
    command: tg
    args: [proxy, new]
name: n
`}, {"no list", "continue", "name: n\nrules:\n  - >\n    text\n\n# last", `name: n
rules:
  - >
    text
mcpServers:
  - name: new
    command: tg
    args: [proxy, new]

# last`}, {"a block of text without a last line break", "continue", "name: n\nrules:\n  - |\n    text", `name: n
mcpServers:
  - name: new
    command: tg
    args: [proxy, new]
rules:
  - |
    text`}, {"only a comment", "continue", "# empty\n", `# empty
mcpServers:
  - name: new
    command: tg
    args: [proxy, new]
`}}

func TestAYAMLTakeoverChangesOnlyTheLinesThatItMust(t *testing.T) {
	for _, c := range yamlTakeovers {
		for _, breaks := range []string{"\n", "\r\n", "\r"} {
			t.Run(c.name, func(t *testing.T) {
				before := strings.ReplaceAll(c.before, "\n", breaks)
				config := configOf(t, c.client, before)
				config.takeOver("new")
				config.want(strings.ReplaceAll(c.after, "\n", breaks))
				if changes, err := config.file.WouldChange(t.Context(), config.entries()); changes || err != nil {
					t.Errorf("a second run changes the file: %v", err)
				}
				config.undo()
				config.want(before)
			})
		}
	}
}

func TestAnUndoInYAMLKeepsNumbersNumbers(t *testing.T) {
	c := configOf(t, "goose", "extensions:\n  s:\n    timeout: 300\n    cmd: x\n    args: ['8080', 'true', \"a\\nb\"]\n")
	c.takeOver()
	c.userEdits("", "later: 1\n")
	c.undo()
	c.want("later: 1\nextensions:\n  s:\n    timeout: 300\n    cmd: x\n    args: [\"8080\", \"true\", \"a\\nb\"]\n")
}

func TestYAMLThatCannotBeEditedSafelyIsLeftAlone(t *testing.T) {
	for _, c := range []struct{ client, text, want string }{
		{"goose", "extensions:\n  s:\n    cmd: x\n    envs: &e {K: hunter}\nother: *e\n", "cannot edit safely"},
		{"goose", "extensions:\n  s:\n    cmd: hunter: x\n", "line 3"},
		{"goose", "- hunter\n", "not a YAML mapping"},
		{"continue", "mcpServers:\n  s: {command: hunter}\n", "is not a list"},
		{"continue", "mcpServers:\n- {name: s, command: hunter}\n- {name: s, command: y}\n", "the same name"},
	} {
		config := configOf(t, c.client, c.text)
		servers, err := config.file.Servers(t.Context(), manifest.Options{})
		if err == nil {
			entry := gatedAs("s")
			entry.Path, entry.Was = servers[0].Path, servers[0].Entry
			err = config.file.Write(t.Context(), []ports.EntryChange{entry})
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %v, want %q", c.text, err, c.want)
		}
		config.want(c.text)
	}
}

func TestGoosesOwnExtensionsAreNoServersAndContinuesBlocksAreNamed(t *testing.T) {
	for i, want := range [][]string{{"s npx $TOKEN", "r https://h.test/#x"}, {"acme/notes unsupported_setting", "a npx $K", "b https://h.test"}} {
		if diff := cmp.Diff(want, configOf(t, yamlTakeovers[i].client, yamlTakeovers[i].before).read()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestContinuesConfigIsNotMadeSinceItWouldHideAnOlderOne(t *testing.T) {
	c := configOf(t, "continue", "")
	must(t, os.Remove(c.path))
	if _, err := c.file.WouldChange(t.Context(), []ports.EntryChange{gatedAs("s")}); err == nil || !strings.Contains(err.Error(), "have Continue make it") {
		t.Errorf("got %v", err)
	}
}

func TestAVariableIsLookedUpWhereTheClientKeepsIt(t *testing.T) {
	const goose, continues = "extensions:\n  s: {cmd: x, env_keys: [K]}\n", "mcpServers:\n- {name: s, command: x, env: {A: '${{ secrets.K }}'}}\n"
	for _, c := range []struct{ client, config, values, want string }{
		{"goose", goose, "L: other\nK: v w\n", "v w"},
		{"continue", continues, "\ufeffK=v w # why\r\nL=other\r\n", "v w"},
		{"continue", continues, "export K = \"v#w\"", "v#w"},
		{"continue", continues, "K='v=w'\n# K=old\n", "v=w"},
		{"continue", continues, "KK=other\n", ""},
	} {
		config := configOf(t, c.client, c.config)
		folder := filepath.Dir(config.file.client.Path(config.file.system))
		must(t, os.MkdirAll(folder, 0o700))
		must(t, os.WriteFile(filepath.Join(folder, config.file.client.valueFile), []byte(c.values), 0o600))
		servers, err := config.file.Servers(t.Context(), manifest.Options{})
		if must(t, err); servers[0].Inputs[0].Present.Reveal() != c.want {
			t.Errorf("%q: got %q", c.values, servers[0].Inputs[0].Present.Reveal())
		}
	}
}
