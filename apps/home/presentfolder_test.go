//go:build unix

package home_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// userWithClone gives the test a user's home folder with a repository, code/clone, and a link to that.
func userWithClone(t *testing.T) (user string, h *home.Home) {
	user = t.TempDir()
	t.Setenv("HOME", user)
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_CACHE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"} {
		t.Setenv(name, filepath.Join(user, "settings", name))
	}
	for _, folder := range []string{".git", "code/clone/.git", "code/clone/sub", "code/clone2"} {
		must(t, os.MkdirAll(filepath.Join(user, folder), 0o700))
	}
	must(t, os.Symlink("code/clone", filepath.Join(user, "link")))
	t.Chdir(user)
	h, err := home.Open(home.Options{Dir: t.TempDir(), IsCommand: true})
	must(t, err)
	t.Cleanup(func() { must(t, h.Close()) })
	return user, h
}

func storeAsDB(t *testing.T, h *home.Home, command server.Command) {
	record := server.Record{ID: server.ID{Agent: "default", Name: "db"}, Status: server.Local, Command: &command}
	must(t, os.MkdirAll(filepath.Dir(h.AgentFile("default")), 0o700))
	must(t, os.WriteFile(h.AgentFile("default"), nil, 0o600))
	must(t, h.SignIn().Vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Put(tx, record.Key(), record) }))
}

func TestTheProbeSkipsAServerThatWouldUseThePresentFolder(t *testing.T) {
	user, h := userWithClone(t)
	storeAsDB(t, h, server.Command{
		Program: "/no/such/program", Args: []secret.Text{secret.New("${PLACE}/mcp.js")}, Live: server.Live{Variables: []server.LiveVariable{{Name: "PLACE"}}},
	})
	skips := func() bool {
		probes, err := admin.DoctorProbe.Call(t.Context(), h.API(), accounts.Local("ada"), admin.AnyAgent{})
		if must(t, err); len(probes) != 1 {
			t.Fatalf("got %+v", probes)
		}
		t.Log(probes[0].Err)
		return probes[0].Skipped
	}
	for _, c := range []struct {
		here, value string
		want        bool
	}{
		{"code/clone", user + "/code/clone", true},
		{"code/clone/sub", user + "/code/clone/.venv", true},
		{"code/clone", "/usr/bin:" + user + "/code/clone/bin", true},
		{"code/clone", "--require=" + user + "/code/clone", true},
		{"code/clone", user + "/link/sub", true},
		{"link/sub", user + "/code/clone", true},
		{"code/clone2", user + "/code/clone2", true},
		{"code/clone", user + "/code/clone2", false},
		{"code/clone", user, false},
		{".", user + "/code/clone", false},
		{"..", user, false},
	} {
		t.Chdir(filepath.Join(user, c.here))
		if t.Setenv("PLACE", c.value); skips() != c.want {
			t.Errorf("in %s with %s: want it skipped: %t", c.here, c.value, c.want)
		}
	}
	if storeAsDB(t, h, server.Command{Program: "/no/such/program", Args: []secret.Text{secret.New("scripts/mcp.js")}}); !skips() {
		t.Error("a relative script is started")
	}
}

func TestAProjectsConfigIsSeenAfterItsSetUpThoughItsClientHasNoOther(t *testing.T) {
	user, h := userWithClone(t)
	storeAsDB(t, h, server.Command{Program: "/no/such/program"})
	must(t, os.Remove(filepath.Join(user, ".git"))) // Set-up edits no file that git would add.
	t.Chdir(filepath.Join(user, "code/clone2"))
	setup := h.Setup("default", nil)
	plan, err := setup.Review(t.Context(), install.SetupRequest{Client: "cursor", File: ".cursor/mcp.json", Add: []string{"db"}})
	must(t, err)
	must(t, setup.Try(t.Context(), plan))
	must(t, setup.Apply(t.Context(), plan, "ada"))
	details, err := admin.ServerShow.Call(t.Context(), h.API(), accounts.Local("ada"), admin.OfServer{Agent: "default", Name: "db"})
	if must(t, err); len(details.Clients) != 1 || details.Clients[0].Client != "cursor" {
		t.Errorf("its entries are %+v", details.Clients)
	}
}
