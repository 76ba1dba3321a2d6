package manifest_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/registry/manifest"
)

func TestEveryFormOfReferenceInAConfigInUseStaysLive(t *testing.T) {
	for _, c := range []struct {
		syntax manifest.Syntax
		entry  string
		// passed is what the gated entry hands on, and stored is why the value is stored instead.
		passed, stored string
	}{
		{manifest.Braces, `"command": "a", "args": ["--x=${V}"]`, "V=${V}", ""},
		{manifest.Braces, `"command": "a", "cwd": "${env:V}"`, "V=${env:V}", ""},
		{manifest.Braces, `"command": "a", "env": {"A": "${V:-}", "B": "${W:-x}"}`, "V=${V:-} W=${W:-x}", ""},
		{manifest.Braces, `"command": "a", "env": {"KEY": "${V:-hunter2}"}`, "V=${V:-}", ""},
		{manifest.Braces, `"command": "a", "args": ["${workspaceFolder}", "${input:api-key}"]`, "workspaceFolder=${workspaceFolder} api-key=${input:api-key}", ""},
		{manifest.Braces, `"url": "${V}/mcp", "headers": {"X-Team": "${W}"}`, "V=${V} W=${W}", ""},
		{manifest.Dollars, `"command": "a", "env": {"A": "$V"}`, "V=$V", ""},
		{manifest.OpenCode, `"command": ["a", "{env:V}"], "environment": {"KEY": "{file:~/key}"}`, "KEY={file:~/key} V={env:V}", ""},
		{manifest.Continue, `"command": "a", "env": {"A": "${{ secrets.V }}"}`, "V=${{ secrets.V }}", ""},
		{manifest.Verbatim, `"command": "a", "env_vars": ["V"]`, "V=", ""},
		{manifest.Verbatim, `"url": "https://h.test", "env_http_headers": {"X": "W"}, "bearer_token_env_var": "V"`, "W= V=", ""},
		{manifest.Braces, `"command": "docker", "args": ["run", "-e", "V", "img"]`, "", ""},
		{manifest.Braces, `"command": "npx", "args": ["pkg@${V}"]`, "", "chooses the package"},
		{manifest.Braces, `"url": "https://h.test", "oauth": {"clientId": "${V}"}`, "", "sign-in"},
		{manifest.Verbatim, `"command": "a", "args": ["${V}"], "env_vars": ["V"]`, "", "plain text"},
	} {
		local := &manifest.LocalFile{Getenv: func(string) string { return "1" }, Exists: func(string) bool { return false }}
		s := parse(t, wrap("{"+c.entry+"}"), manifest.Options{InUse: true, Syntax: c.syntax, Local: local})[0]
		var passed []string
		for _, v := range s.Passed {
			passed = append(passed, v.Name+"="+v.Reference)
		}
		record, err := s.CandidateFor(s.Values).Resolve(s.Values)
		if got := strings.Join(passed, " "); err != nil || got != c.passed || !strings.Contains(strings.Join(s.NotLive, ""), c.stored) {
			t.Errorf("%s: passes %q, stores %q, %v", c.entry, got, s.NotLive, err)
		}
		if isLive := len(record.LiveVariables()) == len(s.Inputs) && len(s.Values) == 0; isLive != (c.stored == "") {
			t.Errorf("%s: %d variables are live, and %d values are stored", c.entry, len(record.LiveVariables()), len(s.Values))
		}
	}
}
