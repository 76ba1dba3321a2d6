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

// failToStart adds a local server that runs a script, and has it started as a terminal would.
func (s *site) failToStart(script string, prepare func()) error {
	s.post(saved, "/servers/add", "agent_id", "nova", "name", "local", "command", "sh", "args", script, "no_probe", "on")
	prepare()
	_, err := admin.ToolCall.Call(s.t.Context(), s.home.API(), accounts.Local("ada"), admin.ToolRequest{Agent: "nova", Server: "local", Tool: "echo"})
	return err
}

func TestAServersMissingScriptIsNotBlamedOnTheSandbox(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		script := filepath.Join(t.TempDir(), "server.sh")
		must(t, os.WriteFile(script, nil, 0o600))
		err := s.failToStart(script, func() { must(t, os.Remove(script)) })
		for _, text := range []string{fmt.Sprint(err), s.get("/"), s.get("/servers")} {
			wantText(t, text, true, script+" is missing")
		}
		wantText(t, fmt.Sprint(err)+s.get("/"), false, "not given", "allow it")
	})
}

func TestAStoredRefusalOfTheSandboxLinksToTheLimitsAndNamesNoCommand(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		script, hidden := filepath.Join(t.TempDir(), "server.sh"), filepath.Join(t.TempDir(), "settings")
		must(t, os.WriteFile(hidden, nil, 0o600))
		must(t, os.WriteFile(script, []byte("yes '    at a (long:stack:trace)' | head -n 60 >&2; cat "+hidden), 0o600))
		wantText(t, fmt.Sprint(s.failToStart(script, func() {})), true, "toolgate confine local")
		for _, path := range []string{"/", "/servers", "/servers/nova/local", "/doctor"} {
			wantText(t, s.get(path), true, "was not given "+hidden, `href="/servers/nova/local#limits"`)
			wantText(t, s.get(path), false, "toolgate confine")
		}
		listed := s.post(refused, "/tools/refresh", "agent_id", "nova", "server", "local")
		wantText(t, listed, true, "was not given "+hidden)
		wantText(t, listed, false, "toolgate confine")
	})
}

func TestARunStoresARefusalOfTheSandboxWithoutACommandOrASecret(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		script, hidden := filepath.Join(t.TempDir(), "server.sh"), filepath.Join(t.TempDir(), "settings")
		must(t, os.WriteFile(hidden, nil, 0o600))
		must(t, os.WriteFile(script, []byte("echo $API_KEY >&2; cat "+hidden), 0o600))
		s.post(saved, "/agents", "agent_id", "rex")
		s.post(saved, "/servers/add", "agent_id", "rex", "name", "local", "command", "sh", "args", script, "env", "API_KEY=hunter2", "no_probe", "on")
		reason := s.failedRun("rex")
		wantText(t, reason, true, "was not given "+hidden)
		wantText(t, reason, false, "toolgate confine", "hunter2")
	})
}

func TestAGivenFolderThatIsMissingIsNotBlamedOnTheSandbox(t *testing.T) {
	t.Parallel()
	for _, field := range []string{"folders", "args"} {
		withSite(t, func(s *site) {
			script, gone := filepath.Join(t.TempDir(), "server.sh"), t.TempDir()
			must(t, os.WriteFile(script, []byte("cat "+gone+"/notes"), 0o600))
			given := map[string][]string{"folders": {"args", script, "folders", gone}, "args": {"args", script + "\n" + gone}}[field]
			s.post(saved, "/servers/add", append(given, "agent_id", "nova", "name", "local", "command", "sh", "no_probe", "on")...)
			must(t, os.Remove(gone))
			page := s.post(refused, "/tools/refresh", "agent_id", "nova", "server", "local")
			wantText(t, page, true, gone+" is missing")
			wantText(t, page, false, "not given", "allow it")
		})
	}
}
