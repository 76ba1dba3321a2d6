package bridge

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/oauth/browser"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/fixtures/peers"
)

// read parses a command line and dials nothing.
func read(t *testing.T, args ...string) (got settings, printed string) {
	t.Helper()
	command := Command()
	command.Action = func(c *cli.Context) (err error) {
		got, err = readSettings(c, c.Args().Get(0), c.Args().Get(1))
		return err
	}
	var stderr strings.Builder
	console.Run(t.Context(), &cli.App{Commands: []*cli.Command{command}, ErrWriter: &stderr}, "", append([]string{"toolgate", "bridge"}, args...))
	return got, stderr.String()
}

func flagsIn(t *testing.T, path string) (names []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`--([a-z][a-z0-9-]+)`).FindAllStringSubmatch(string(text), -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestEveryFlagInMCPRemotesREADMEIsKnownAndEveryKnownOneDocumented(t *testing.T) {
	argv := peers.MCPRemote.Command(t).Args
	theirs := flagsIn(t, filepath.Join(filepath.Dir(argv[len(argv)-1]), "..", "README.md"))
	theirs = slices.DeleteFunc(theirs, func(name string) bool { return name == "print-headers" }) // an example helper's
	if len(theirs) != 36 {
		t.Errorf("the README names %d flags: %v", len(theirs), theirs)
	}
	documented := flagsIn(t, "../../docs/guides/mcp-remote.md")
	for _, flag := range flags() {
		theirs = slices.DeleteFunc(theirs, func(name string) bool { return slices.Contains(flag.Names(), name) })
		if !slices.Contains(documented, flag.Names()[0]) {
			t.Errorf("--%s is not in the docs", flag.Names()[0])
		}
	}
	if len(theirs) > 0 {
		t.Errorf("neither taken nor refused by name: %v", theirs)
	}
}

func TestAClientRegisteredForMCPRemoteKeepsItsPort(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	for name, extra := range map[string][]string{
		"plain": nil,
		"everything": {
			"--header", "X-B: <&>", "--header", "X-A:1", "--resource", server.URL, "--authorize-param", "z=1", "--authorize-param", "a=b=c",
			"--client-metadata-url", strings.Replace(server.URL, "http", "https", 1) + "/client", "--authorization-server", server.URL,
		},
	} {
		t.Run(name, func(t *testing.T) {
			args := append([]string{server.URL + "/mcp", "--static-oauth-client-info", `{"client_id":"mine"}`}, extra...)
			theirs := peers.MCPRemote.Command(t, args...)
			theirs.Env = []string{"HOME=" + t.TempDir()}
			log, err := theirs.StderrPipe()
			if err == nil {
				err = theirs.Start()
			}
			if err != nil {
				t.Fatal(err)
			}
			var want string
			for lines := bufio.NewScanner(log); want == "" && lines.Scan(); {
				_, want, _ = strings.Cut(lines.Text(), "callback port derived from the server URL: ")
			}
			_ = theirs.Process.Kill()
			_ = theirs.Wait()
			if got, stderr := read(t, args...); strconv.Itoa(got.Listener.Port) != want {
				t.Errorf("port %d, and mcp-remote's is %q %s", got.Listener.Port, want, stderr)
			}
		})
	}
}

func TestTheRedirectFollowsTheFlags(t *testing.T) {
	for line, want := range map[string]browser.Options{
		"9696 --host [::1] --bind-host ::1":    {Port: 9696, Host: "::1", Bind: "::1", Path: "/oauth/callback"},
		"--bind-host [::1] --callback-path / ": {Host: "::1", Bind: "::1", Path: "/"},
		"--host box 7 --auth-success-url http://intranet.test/done --allow-http": {
			Port: 7, Host: "box", Path: "/oauth/callback", Next: "http://intranet.test/done",
		},
	} {
		got, stderr := read(t, strings.Fields("https://mcp.test/mcp "+line)...)
		if diff := cmp.Diff(want, got.Listener) + stderr; diff != "" {
			t.Errorf("%s: %s", line, diff)
		}
	}
}

func TestOnlyTheTypedHostIsExceptedAndPlainHTTPTakesAFlag(t *testing.T) {
	for line, want := range map[string]string{
		"https://intranet.test/mcp":             "",
		"https://10.1.2.3/mcp":                  "",
		"http://intranet.test/mcp --allow-http": "",
		"http://intranet.test/mcp":              "add --allow-http",
	} {
		got, stderr := read(t, strings.Fields(line)...)
		if !strings.Contains(stderr, want) || (stderr == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", line, stderr, want)
		}
		if diff := cmp.Diff([]string{got.URL.Hostname()}, got.Server.Remote.AllowPrivate); diff != "" {
			t.Errorf("%s: %s", line, diff)
		}
	}
}

func TestFilesAreReadHoweverTheyWereSaved(t *testing.T) {
	t.Setenv("KEY", `a"${b}`)
	utf16 := func(text string) string { return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00" }
	windows := func(text string) string { return "\ufeff " + strings.ReplaceAll(text, "\n", " \r\n") }
	for _, save := range []func(string) string{strings.Clone, utf16, windows, strings.NewReplacer("\n", "\r").Replace} {
		file := func(text string) string {
			path := filepath.Join(t.TempDir(), "file")
			if err := os.WriteFile(path, []byte(save(text)), 0o600); err != nil {
				t.Fatal(err)
			}
			return path
		}
		parsed, stderr := read(t, "https://mcp.test", "--header-file", file("# keys\n\nx-key: old\nX-Key: $5 ${KEY}\n"),
			"--static-oauth-client-info", "@"+file("{\"client_id\": \"mine\",\n\"client_secret\": \"${KEY}\"}\n"))
		remote := parsed.Server.Remote
		got := []string{stderr, remote.OAuth.Settings.Client.ID, remote.OAuth.Settings.Client.Secret.Reveal()}
		for _, h := range remote.Headers {
			got = append(got, h.Name+": "+h.Value.Reveal())
		}
		if diff := cmp.Diff([]string{"", "mine", `a"${b}`, `X-Key: $5 a"${b}`}, got); diff != "" {
			t.Error(diff)
		}
	}
}
