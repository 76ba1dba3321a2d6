package manifest_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
)

func disk() *manifest.LocalFile {
	env := map[string]string{"TOKEN": "canary-env", "BIN": "/opt/bin"}
	exists := []string{"/proj/artisan", "/opt/my tools/run", "/usr/bin/node"}
	return &manifest.LocalFile{
		Dir: "/plugin", Workspace: "/proj", Home: "/home/u",
		Getenv: func(name string) string { return env[name] },
		Exists: func(path string) bool { return slices.Contains(exists, filepath.ToSlash(path)) },
	}
}

func parse(t *testing.T, text string, options manifest.Options) []manifest.Server {
	t.Helper()
	options.ParseRelay, options.Wording = commandline.Relays{}.Parse, commandline.WordRemedy
	servers, err := manifest.Parse([]byte(text), options)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return servers
}

func wrap(entry string) string { return `{"mcpServers": {"s": ` + entry + `}}` }

var formats = []struct{ name, text, want string }{
	{"comments, commas, BOM, CRLF", "\ufeff{\r\n// x\r\n\"servers\": {\"s\": {\"command\": \"a\",},},} // end", "s = a"},
	{"bare map", `{"$schema": "x", "s": {"command": "a"}, "t": {"url": "https://h.test"}}`, "s = a\nt = https://h.test"},
	{"a server called name", `{"name": {"command": "a"}}`, "name = a"},
	{"members without braces", `"s": {"command": "a"},`, "s = a"},
	{"one entry", `{"command": "npx", "args": ["-y", "@acme/mcp-server-notes@1"]}`, "notes = npx -y @acme/mcp-server-notes@1"},
	{"projects", `{"x": "\ud83d", "mcpServers": {"s": {"command": "a"}}, "projects": {"/p": {"disabledMcpServers": ["u"],
		"mcpServers": {"s": {"command": "b"}, "u": {"command": "c"}}}}}`, "s = a\ns = b\nu ! disabled"},
	{"VS Code's settings", `{"mcp": {"inputs": [{"id": "k", "password": true}, {"id": "r", "default": "eu"}],
		"servers": {"s": {"command": "a", "args": ["${input:k}", "${input:r}"]}}}}`, "s = a {k} eu | asks k* r?"},
	{"Gemini expands $NAME", `{"mcp": {"excluded": ["t"]}, "mcpServers": {"s": {"httpUrl": "https://h.test/$P", "url": "https://o.test"},
		"t": {"command": "a"}}}`, "s = https://h.test/{P} | asks P\nt ! disabled"},
	{"others do not", wrap(`{"command": "a", "args": ["$P"]}`), "s = a $P"},
	{"an extension's settings", `{"name": "e", "version": "1", "settings": [{"envVar": "A", "required": true, "sensitive": true}, {"envVar": "B"}],
		"mcpServers": {"s": {"command": "a"}}}`, "s = a | env A | asks A* B?"},
	{"serverUrl", wrap(`{"serverUrl": " https://h.test/mcp "}`), "s = https://h.test/mcp"},
	{"Codex", "when = 2026-01-01\n[mcp_servers.z]\ncommand = 'a'\nenv_vars = ['A']\nenv = { B = 1 }\n" +
		"[mcp_servers.b]\nurl = 'https://h.test'\nbearer_token_env_var = 'T'\nhttp_headers = { X = 'y' }\nenv_http_headers = { Z = 'V' }\n" +
		"[mcp_servers.c]\ncommand = 'a'\nenabled = false", "z = a | env B | asks A?\nb = https://h.test | headers Authorization X | asks V? T*\nc ! disabled"},
	{"a repeated name", `{"mcpServers": {"s": {"command": "a"}, "s": {"command": "b"}, "_note": "x", "My Server": 1}}`, "s = b\nMy-Server ! nothing_to_run"},
	{"registry entry", `{"server": {"name": "a.b/notes", "version": "1", "remotes": [{"type": "sse", "url": "https://h.test/sse"}],}}`, "notes = https://h.test/sse"},
	{
		"a README with commands only",
		"```sh\n$ claude mcp add -s user a -e KEY=$KEY \\\n  -- npx -y p # then restart\ncodex mcp add b --url https://h.test\n" +
			"gemini mcp add -t http c https://c.test -H 'X-Key: <key>'\nclaude mcp add-json d '{\"command\": \"d\"}'\nclaude mcp add --new x y z\n```",
		"a = npx -y p | env KEY | asks KEY*\nb = https://h.test\nc = https://c.test | headers X-Key | asks X_KEY*\nd = d",
	},
	{
		"README", "# x\n```json\n" + wrap(`{"command": "npx", "args": ["-y", "p"], "env": {"KEY": "<YOUR_KEY>"}}`) + "\n```\n" +
			"1. For Codex:\n   ~~~toml\n   [mcp_servers.other]\n   command = 'npx'\n   args = ['p@latest']\n   env = { KEY = 'xxx' }\n   ~~~\n" +
			"```sh\nnpm i\n```\n```json\n{\"repository\": {\"url\": \"https://h.test\"}, \"private\": true}\n```\n" +
			"> ```\n> \"s\": {\n>   ...\n>   \"url\": \"https://h.test\"}\n> ```\n```\n" + wrap(`{"command": "docker", "args": ["run", "i"]}`),
		"s:npx = npx -y p | env KEY | asks KEY*\ns:remote = https://h.test\ns:docker = docker run i",
	},
}

func TestFormatsAreDetectedByContent(t *testing.T) {
	for _, c := range formats {
		if diff := cmp.Diff(c.want, strings.Join(describeAll(parse(t, c.text, manifest.Options{})), "\n")); diff != "" {
			t.Errorf("%s: %s", c.name, diff)
		}
	}
}

var entries = map[string]string{
	`{"command": ["a", "b c"], "args": [1, true]}`:                                "= a 'b c' 1 true",
	`{"command": "A=1 npx -y \"b c\" 'd'"}`:                                       "= npx -y 'b c' d | env A",
	`{"command": "a", "args": "b c"}`:                                             "= a b c",
	`{"command": "C:\\Program Files\\n\\npx.cmd", "args": ["p"]}`:                 `= C:\Program Files\n\npx.cmd p`,
	`{"command": "/opt/my tools/run"}`:                                            "= /opt/my tools/run",
	`{"command": "/usr/bin/node lib/a.js"}`:                                       "= /usr/bin/node lib/a.js",
	`{"command": "cmd", "args": ["/c", "npx", "p"]}`:                              "= npx p",
	`{"command": "cmd", "args": ["/c", "npx", "p&q"]}`:                            "= cmd /c npx p&q",
	`{"command": "a && b"}`:                                                       "! invalid_entry",
	`{"command": "a 'b"}`:                                                         "! invalid_entry",
	`{"command": "a", "command": "b"}`:                                            "! invalid_entry",
	`{"command": "a", "env": {"A": {}}}`:                                          "! invalid_entry",
	`{"command": "a", "disabled": true}`:                                          "! disabled",
	`{"command": "a", "envFile": ".env"}`:                                         "! unsupported_setting",
	`{"command": "/bin/toolgate", "args": ["bridge", "https://h.test"]}`:          "! already_toolgate",
	`{"type": "ws", "url": "wss://h.test"}`:                                       "! unsupported_transport",
	`{"url": "https://u:canary@h.test"}`:                                          "! invalid_url",
	`{"url": "https://h.test", "headers": {"Host": "canary"}}`:                    "! unsendable_header",
	`{"url": "https://h.test", "headers": {"authorization": "Basic canary"}}`:     "= https://h.test | headers Authorization",
	`{"url": "https://h.test", "headers": {"Accept": "${A}"}}`:                    "= https://h.test",
	`{"url": "https://h.test/mcp?k=canary&t=<TOKEN>"}`:                            "= https://h.test/mcp?k=[secret]&t={t} | asks t*",
	`{"command": "${BIN}/a", "args": ["${userHome}${/}x", "${workspaceFolder}"]}`: "= /opt/bin/a /home/u/x /proj",
	`{"command": "${UNSET}/a"}`:                                                   "! unknown_program",
	`{"command": "${CLAUDE_PLUGIN_ROOT}/a"}`:                                      "= /plugin/a",
	`{"command": "a", "args": ["${A:-b}", "--c", "${env:C:-}", "${x y}"]}`:        "= a b --c '' ${x y} | asks A? C?",
	`{"command": "a", "args": ["--password", "canary", "--key=canary"]}`:          "= a --password [secret] --key=[secret]",
	`{"command": "a", "args": ["pg://u:canary@h/d"]}`:                             "= a pg://[secret]/d",
	`{"command": "a", "args": ["--api-key", "sk-...", "/path/to/a/", "<a b>"]}`:   "= a --api-key {API_KEY} {A_PATH} {A_B} | asks API_KEY* A_PATH A_B",
	`{"command": "a", "args": ["--d", "/path/to/a", "--d", "/path/to/b"]}`:        "= a --d {D} --d {D_2} | asks D D_2",
	`{"command": "a", "args": ["<b>x</b>", "(?P<n>.)", "yours", "{}"]}`:           "= a <b>x</b> (?P<n>.) yours {}",
	`{"command": "docker", "args": ["run", "-e", "TOKEN", "i"]}`:                  "= docker run -e TOKEN i | asks TOKEN*?",

	`{"command": "npx", "args": ["-y", "mcp-remote@1", "https://h.test", "--debug", "--ignore-tool", "x", "--new"]}`: "= https://h.test | loses --new",
	`{"command": "npx", "args": ["-p", "mcp-remote", "other", "https://h.test"]}`:                                    "= npx -p mcp-remote other https://h.test",
	`{"command": "npx", "args": ["mcp-remote", "https://h.test", "--header-file", "f"]}`:                             "! unsupported_setting",
	`{"command": "a", "args": ["--url=https://h.test/?k=canary"]}`:                                                   "= a --url=https://h.test/?[secret]",
	`{"command": "mcp-remote"}`: "! invalid_url",
}

func TestUnusualEntriesGiveAServerOrAReason(t *testing.T) {
	for entry, want := range entries {
		s := parse(t, wrap(entry), manifest.Options{Local: disk()})[0]
		if got := strings.ReplaceAll(describe(s), "'${x y}'", "${x y}"); got != "s "+want {
			t.Errorf("%s\n got %s\nwant s %s", entry, got, want)
		}
		if shown := fmt.Sprint(s.Display(nil), s.Notes, s.Obstacle); strings.Contains(shown, "canary") {
			t.Errorf("%s shows a secret: %s", entry, shown)
		}
	}
}

func TestOnlyAConfigOnDiskReachesTheEnvironment(t *testing.T) {
	config := wrap(`{"url": "https://h.test/${TOKEN}", "headers": {"X": "${env:TOKEN}"}}`)
	for name, c := range map[string]struct {
		text  string
		local *manifest.LocalFile
		want  string
	}{
		"on disk": {config, disk(), "canary-env"}, "fetched": {config, nil, ""}, "a README on disk": {"```\n" + config + "\n```", disk(), ""},
	} {
		if got := parse(t, c.text, manifest.Options{Local: c.local})[0].Values["TOKEN"].Reveal(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAConfigInUseKeepsWhatItsServerGetsToday(t *testing.T) {
	s := parse(t, wrap(`{"command": "a", "args": ["<YOUR_KEY>", "${A}"]}`), manifest.Options{InUse: true, Syntax: manifest.Verbatim})[0]
	if got := describe(s); got != "s = a <YOUR_KEY> ${A}" {
		t.Error(got)
	}
	prompted := `{"inputs": [{"id": "r", "default": "eu"}], "servers": {"s": {"command": "a", "args": ["${input:r}"]}}}`
	if live := parse(t, prompted, manifest.Options{InUse: true})[0].Inputs[0].Live; live == nil || live.IfUnset != "" || !live.Default.IsZero() {
		t.Errorf("a default stands in for what was typed: %+v", live)
	}
}

func TestACommandThatNamesAProjectsFileRunsThere(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "php", "args": ["artisan"]}`: "/proj", `{"command": "artisan", "args": ["b"]}`: "", `{"command": "a", "cwd": "sub"}`: "/proj/sub",
	} {
		record, err := parse(t, wrap(entry), manifest.Options{Local: disk()})[0].Resolve(nil)
		if err != nil || filepath.ToSlash(record.Command.Dir) != want {
			t.Errorf("%s: got %+v, %v; want %q", entry, record.Command, err, want)
		}
	}
}

func TestMCPRemoteBecomesANativeRemote(t *testing.T) {
	s := parse(t, wrap(`{"command": "npx", "env": {"AUTH": "Bearer ${TOKEN}", "S": "s3", "NODE_EXTRA_CA_CERTS": "x"}, "args": [
		"mcp-remote", "--transport", "sse-only", "https://h.test/sse", "9696", "--header", "X-Key:${AUTH}", "--header=X-A: b",
		"--static-oauth-client-info", "{\"client_id\": \"id\", \"client_secret\": \"${S}\"}", "--client-credentials",
		"--static-oauth-client-metadata", "{\"scope\": \"a b\"}", "--authorize-param", "p=q", "--keep-alive"]}`), manifest.Options{Local: disk()})[0]
	record, err := s.Resolve(s.Values)
	if err != nil {
		t.Fatal(err)
	}
	remote, settings := record.Remote, record.Remote.OAuth.Settings
	got := fmt.Sprintln(remote.URL.Reveal(), remote.Headers[0].Value.Reveal(), remote.Headers[1].Value.Reveal(), remote.ServerStream,
		settings.Redirect, remote.Auth, settings.Client.ID, settings.Client.Secret.Reveal(), settings.Scopes, settings.Params)
	if want := "https://h.test/sse Bearer canary-env b true http://localhost:9696/oauth/callback client-credentials id s3 [a b] map[p:q]\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	for _, want := range []string{"--keep-alive", "NODE_EXTRA_CA_CERTS"} {
		if !strings.Contains(fmt.Sprint(s.Notes), want) {
			t.Errorf("no note names %s: %q", want, s.Notes)
		}
	}
}

func TestAnAuthorizationHeaderIsSentAsWritten(t *testing.T) {
	for entry, want := range map[string][2]string{ // the token, and the header
		`"headers": {"Authorization": "Basic YTpi"}`:           {"", "Basic YTpi"},
		`"headers": {"authorization": "Token token=${TOKEN}"}`: {"", "Token token=canary-env"},
		`"headers": {"Authorization": "${TOKEN}"}`:             {"", "canary-env"},
		`"env_http_headers": {"Authorization": "TOKEN"}`:       {"", "canary-env"},
		`"headers": {"Authorization": "bearer ${TOKEN}"}`:      {"canary-env", ""},
		`"bearer_token_env_var": "TOKEN"`:                      {"canary-env", ""},
	} {
		s := parse(t, wrap(`{"url": "https://h.test", `+entry+`}`), manifest.Options{Local: disk()})[0]
		record, err := s.Resolve(s.Values)
		if err != nil {
			t.Fatalf("%s: %v", entry, err)
		}
		if got := [2]string{record.Remote.Token.Reveal(), record.Remote.Authorization().Reveal()}; got != want {
			t.Errorf("%s: got %q, want %q", entry, got, want)
		}
	}
}

func TestTheRedirectIsTheOneThatTheEntrysClientSends(t *testing.T) {
	const direct, bridged = `"url": "https://h.test", `, `"command": "npx", "args": ["mcp-remote", "https://h.test"`
	for entry, want := range map[string]string{
		direct + `"oauth": {"clientId": "c", "callbackPort": 3118}`:   "http://localhost:3118/callback",
		direct + `"oauth": {"redirectUri": "http://[::1]:7777/back"}`: "http://[::1]:7777/back",
		direct + `"type": "remote", "oauth": {"clientId": "c"}`:       "http://127.0.0.1:19876/mcp/oauth/callback",
		direct + `"oauth": {"clientId": "c"}`:                         "",
		direct + `"oauth": {"redirectUri": "https://o.test/back"}`:    "the redirect",
		direct + `"oauth": {"callbackPort": 70000}`:                   "the redirect",
		bridged + `]`: "",
		bridged + `, "9696", "--host", "127.0.0.1", "--callback-path", "/back"]`: "http://127.0.0.1:9696/back",
		bridged + `, "--static-oauth-client-info", "{\"client_id\": \"c\"}"]`:    "http://localhost:10540/oauth/callback",
	} {
		s := parse(t, wrap("{"+entry+"}"), manifest.Options{})[0]
		if got := s.Remote.SignIn.Settings.Redirect + strings.Join(s.LostSettings, ","); got != want {
			t.Errorf("%s: kept or lost %q, want %q", entry, got, want)
		}
	}
}

func many(servers int) string {
	var text strings.Builder
	for i := range servers {
		fmt.Fprintf(&text, "[mcp_servers.s%d]\ncommand = 'a'\n", i)
	}
	return text.String()
}

func TestWhatCannotBeReadSaysWhyWithoutQuoting(t *testing.T) {
	parse(t, many(1000), manifest.Options{})
	for text, want := range map[string]string{
		"{\n\"mcpServers\": {\"s\": canary":                      "line 2: it is not valid JSON",
		"[mcp_servers.s]\ncommand = canary":                      "line 2: it is not valid TOML",
		`{"name": "p", "repository": {"url": "https://h.test"}}`: "no MCP server",
		"":                                   "no MCP server",
		"```\n{\"mcpServers\": canary}\n```": "fenced block 1",
		"<html>canary</html>":                "no MCP server",
		strings.Repeat(`{"a":`, 1<<18):       "levels deep",
		"mcp_servers = " + strings.Repeat("[", 1<<20): "levels deep",
		strings.Repeat("a", manifest.MaxTextSize+1):   "larger than 2 MiB",
		many(1001): "more than 1000 servers",
	} {
		if _, err := manifest.Parse([]byte(text), manifest.Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "canary") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestAnEntryWhoseReferencesMultiplyIsRefused(t *testing.T) {
	inputs := func(count int) (entry string) {
		var references []string
		for i := range count {
			references = append(references, fmt.Sprintf("${A%d}", i))
		}
		return `{"command": "a", "args": ["` + strings.Join(references, "") + `"]}`
	}
	bomb := `{"command": "mcp-remote", "args": ["https://h.test", "--header", "X:` + strings.Repeat("${A}", 5000) + `"], "env": {"A": "` + strings.Repeat("a", 30_000) + `"}}`
	for entry, want := range map[string]registry.Reason{inputs(256): "", inputs(257): registry.TooLarge, bomb: registry.TooLarge} {
		if got := parse(t, wrap(entry), manifest.Options{})[0].Obstacle.Reason; got != want {
			t.Errorf("%.60s: got %q, want %q", entry, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range formats {
		f.Add(c.text)
	}
	for entry := range entries {
		f.Add(wrap(entry))
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = manifest.Parse([]byte(text), manifest.Options{Local: disk(), InUse: true})
		servers, _ := manifest.Parse([]byte(text), manifest.Options{})
		for _, s := range servers {
			s.CandidateFor(nil).Display(nil)
			if s.Installable() && (s.Command == nil) == (s.Remote == nil) || len(s.Values) > 0 || registry.SanitizeName(s.Name) != s.Name {
				t.Errorf("%+v", s)
			}
		}
	})
}

func TestAJSONFileHas32MiBAtMost(t *testing.T) {
	// A text past the limit is refused unread, so only the one within it needs a server.
	if _, err := manifest.Parse(make([]byte, 32<<20+1), manifest.Options{}); !strings.Contains(fmt.Sprint(err), "larger than 32 MiB") {
		t.Errorf("got %v", err)
	}
	const config = `{"mcpServers":{"s":{"command":"a"}}}`
	if _, err := manifest.Parse([]byte(config+strings.Repeat(" ", 32<<20-len(config))), manifest.Options{}); err != nil {
		t.Error(err)
	}
}

func TestAnEntryHas64KiBAtMost(t *testing.T) {
	for size, refused := range map[int]bool{64 << 10: false, 64<<10 + 1: true} {
		entry := `{"command":"` + strings.Repeat("a", size-len(`{"command":""}`)) + `"}`
		servers, err := manifest.Parse([]byte(`{"mcpServers":{"s":`+entry+`}}`), manifest.Options{})
		if err != nil || (servers[0].Obstacle.Reason == registry.TooLarge) != refused {
			t.Errorf("an entry of %d bytes: refused is not %t: %v", size, refused, err)
		}
	}
}
