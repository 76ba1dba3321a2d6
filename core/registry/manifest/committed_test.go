package manifest_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/registry/manifest"
)

func TestAnEntryIsShownWithWhatItRunsAndTakesButNoSecret(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "npx", "args": ["db", "--password", "hunter", "${DB_TOKEN}", "a b", "${PORT:-5432}"]}`:                    "npx db --password [secret] ${DB_TOKEN} 'a b' ${PORT:-5432}",
		`{"command": "db", "env": {"NODE_OPTIONS": "--require=./x.js", "API_KEY": "hunter", "GH_TOKEN": "${GITHUB_TOKEN}"}}`:   "NODE_OPTIONS=--require=./x.js API_KEY=[secret] GH_TOKEN=${GITHUB_TOKEN} db",
		`{"command": "db", "env": {"DATABASE_URL": "postgres://me:hunter22@db.example/app"}}`:                                  "DATABASE_URL=postgres://[secret]/app db",
		`{"command": "db", "args": ["--token", "${T:-hunter}"]}`:                                                               "db --token ${T:-[secret]}",
		`{"command": "db", "args": ["\u001b[2K"]}`:                                                                             `db \u001b[2K`,
		`{"url": "https://db.example/mcp?key=hunter", "headers": {"Authorization": "Bearer ${TOKEN}", "X-Account": "hunter"}}`: "https://db.example/mcp?key=[secret], Authorization: Bearer ${TOKEN}, X-Account: [secret]",
	} {
		local := &manifest.LocalFile{Getenv: func(string) string { return "hunter" }, Exists: func(string) bool { return false }}
		servers, err := manifest.Parse([]byte(`{"mcpServers": {"db": `+entry+`}}`), manifest.Options{InUse: true, Local: local})
		if err != nil {
			t.Fatal(err)
		}
		if got := servers[0].Shown(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
