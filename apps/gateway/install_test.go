package gateway

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

// No test here sends a request: its addresses are only judged and stored.

// inHome runs a test as a command in a new home, and returns its stderr.
func inHome(t *testing.T, config string, test func(*cli.Context, *home.Home) error) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.toml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	app := &cli.App{Flags: append(console.HomeFlags(), valueFlags()...), Action: console.WithHome(test), ErrWriter: &stderr}
	if err := app.RunContext(t.Context(), []string{"toolgate", "--home", dir, "--yes"}); err != nil {
		t.Fatal(err)
	}
	return stderr.String()
}

func reviewed(t *testing.T, importer *install.Importer, entry string) install.ImportItem {
	t.Helper()
	servers, err := manifest.Parse([]byte(`{"mcpServers": {"a": `+entry+`}}`), manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	items, err := importer.Review(t.Context(), []install.ImportChoice{{Server: servers[0]}})
	if err != nil {
		t.Fatal(err)
	}
	return items[0]
}

func TestConnectingAnAggregatorTellsWhoSeesTheCalls(t *testing.T) {
	for _, tt := range []struct{ name, url, wantURL, notice string }{
		{"zapier", "", "https://mcp.zapier.com/api/v1/connect", "Zapier"},
		{"apps", "https://connect.composio.dev/own", "https://connect.composio.dev/own", "Composio"},
		{"a", "", "", "Zapier"}, // the one that is stored
		{"zapier", "https://h.test/mcp", "https://h.test/mcp", ""},
		{"memory", "", "", ""},
	} {
		request := signin.Request{ID: server.ID{Agent: "default", Name: tt.name}, URL: secret.New(tt.url)}
		said := inHome(t, "", func(c *cli.Context, h *home.Home) error {
			item := reviewed(t, h.Importer(nil), `{"url": "https://mcp.zapier.com/own"}`)
			if _, err := h.Installer().Install(c.Context, item.Spec, install.Options{}); err != nil {
				return err
			}
			return prepareConnect(c, h, &request)
		})
		if request.URL.Reveal() != tt.wantURL || (said == "") != (tt.notice == "") || !strings.Contains(said, tt.notice) {
			t.Errorf("%+v: got the URL %q and the notice %q", tt, request.URL.Reveal(), said)
		}
	}
}

func TestTheRegistryMayBeOnAPrivateNetwork(t *testing.T) {
	for host, want := range map[string]bool{"10.1.2.3": true, "[fe80::1]": false} {
		inHome(t, "[registry]\nurl = 'https://"+host+"'", func(_ *cli.Context, h *home.Home) error {
			if _, err := h.Registry(); (err == nil) != want {
				t.Errorf("%s: %v, want it accepted: %t", host, err, want)
			}
			return nil
		})
	}
}

func TestAnImportedServerKeepsItsPrivateNetwork(t *testing.T) {
	inHome(t, "", func(c *cli.Context, h *home.Home) error {
		allowed := []string{"10.0.0.0/8"}
		importer := h.Importer(allowed)
		outcome, err := importer.Install(c.Context, reviewed(t, importer, `{"url": "https://10.1.2.3/mcp"}`), install.Options{NoProbe: true})
		if err == nil && !cmp.Equal(outcome.Record.Remote.AllowPrivate, allowed) {
			t.Errorf("it may use %q, want %q", outcome.Record.Remote.AllowPrivate, allowed)
		}
		return err
	})
}

func TestARequestShowsAndKeepsAnEntrysOAuthSettings(t *testing.T) {
	inHome(t, "", func(c *cli.Context, h *home.Home) error {
		item := reviewed(t, h.Importer(nil), `{"url": "https://h.test/mcp", "oauth": {"clientId": "id", "clientSecret": "key", "scopes": ["a"]}}`)
		request, err := h.Installer().Request(c.Context, item.Spec, install.User{Name: "mia", Role: accounts.Member})
		if err != nil {
			return err
		}
		_, outcome, err := h.Installer().Approve(c.Context, request.ID, install.User{Name: "ada", Role: accounts.Admin}, false)
		if err != nil {
			return err
		}
		s := outcome.Record.Remote.OAuth.Settings
		if s.Client.ID != "id" || s.Client.Secret.Reveal() != "key" || len(s.Scopes) != 1 || !strings.Contains(strings.Join(request.Notes, ""), "OAuth settings") {
			t.Errorf("installed %+v after showing %q", s, request.Notes)
		}
		return nil
	})
}

func TestC8TheSiblingOfAnSSEAddressIsSuggestedAndNotTaken(t *testing.T) {
	inHome(t, "", func(_ *cli.Context, h *home.Home) error {
		for url, want := range map[string]bool{"https://h.test/sse": true, "https://h.test/v1/sse/?k=v": true, "https://h.test/sse/mcp": false} {
			plan := reviewed(t, h.Importer(nil), `{"url": "`+url+`"}`).Spec
			record, err := plan.Candidate.Resolve(nil)
			if notes := plan.Preview().Notes; err != nil || record.Remote.URL.Reveal() != url || strings.Contains(strings.Join(notes, ""), "/mcp in place of /sse") != want {
				t.Errorf("%s: %q, %v", url, notes, err)
			}
		}
		return nil
	})
}
