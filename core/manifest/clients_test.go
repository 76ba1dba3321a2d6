package manifest_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/manifest"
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
