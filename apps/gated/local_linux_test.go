package gated_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/toolgate/toolgate/apps/gated"
	"github.com/toolgate/toolgate/fixtures/peers"
)

func TestALocalServerReachesOnlyTheFilesThatItWasGiven(t *testing.T) {
	dir := t.TempDir()
	key := filepath.Join(dir, "key")
	peers.Must(t, os.WriteFile(key, []byte("read"), 0o600))
	// The script is given its own folder, so the key lies elsewhere.
	script := filepath.Join(t.TempDir(), "server.sh")
	peers.Must(t, os.WriteFile(script, []byte("KEY=$(cat "+key+" 2>/dev/null || echo refused) exec \"$1\" serve\n"), 0o600))

	for name, tt := range map[string]struct {
		server gated.Local
		want   string
	}{
		"by default":        {gated.Local{}, "refused"},
		"given the folder":  {gated.Local{ReadFolders: []string{dir}}, "read"},
		"without a sandbox": {gated.Local{Unconfined: true}, "read"},
	} {
		tt.server.Command = []string{"sh", script, os.Args[0]}
		if got := variable(t, tt.server, "KEY"); got != tt.want {
			t.Errorf("%s: %q, want %q", name, got, tt.want)
		}
	}
}

func TestALocalServersHomeLastsOnlyIfItIsNamed(t *testing.T) {
	server := local
	if _, err := os.Stat(variable(t, server, "HOME")); !os.IsNotExist(err) {
		t.Errorf("the temporary home is still there: %v", err)
	}
	server.Home = filepath.Join(t.TempDir(), "home")
	if got := variable(t, server, "HOME"); got != server.Home {
		t.Errorf("the home is %s", got)
	}
	_, err := os.Stat(server.Home)
	peers.Must(t, err)
}

func TestALauncherKeepsItsDownloadsInTheServersHome(t *testing.T) {
	server := local
	server.Home = t.TempDir()
	if got := variable(t, server, "npm_config_cache"); got != filepath.Join(server.Home, ".npm") {
		t.Errorf("npm's cache is %q", got)
	}
}

// variable starts a server, and returns one variable of its environment once it has ended.
func variable(t *testing.T, server gated.Local, name string) string {
	t.Helper()
	client := gated.NewClient(gated.Config{Name: "notes", Server: server})
	defer client.Close()
	result, err := client.CallTool(t.Context(), "env", map[string]string{"name": name})
	peers.Must(t, err)
	return result.Text
}
