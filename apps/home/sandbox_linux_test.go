package home_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
)

// TestMain lets the test binary be a local server.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		os.Exit(fakemcp.Main(nil))
	}
	os.Exit(m.Run())
}

// The test binary is the embedder here, so it is also the program that sets the sandbox up.
func TestEmbeddedHomeStartsLocalServersInTheSandbox(t *testing.T) {
	h, ada := openHome(t, t.TempDir(), ""), accounts.Local("ada")
	config := fmt.Sprintf(`{"mcpServers": {"notes": {"command": %q, "args": ["serve"]}}}`, os.Args[0])
	_, err := admin.ImportInstall.Call(t.Context(), h.API(), ada, admin.Import{Agent: "default", Source: admin.Source{Text: secret.New(config)}})
	must(t, err)
	result, err := admin.ToolCall.Call(t.Context(), h.API(), ada, admin.ToolRequest{Agent: "default", Server: "notes", Tool: "env", Arguments: rawjson.Value(`{"name":"HOME"}`)})
	must(t, err)
	wantText(t, string(rawjson.Encode(result)), true, filepath.Join(h.Dir, "homes"))
}
