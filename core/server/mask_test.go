package server_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line may still override these.
	_ = flag.Set("rapid.checks", "1000")
	os.Exit(m.Run())
}

func maskedArguments(args ...string) string {
	command := server.NewCommand(append([]string{"/usr/bin/python3.12"}, args...))
	return strings.Join(server.Record{Command: &command}.Masked("@modelcontextprotocol/server-git@2025.1.14").Command[1:], "|")
}

func TestHarmlessArgumentsStayReadable(t *testing.T) {
	for _, line := range []string{
		"-y|@modelcontextprotocol/server-git@2025.1.14|/home/ada/My Projects/shop2024|~/notes|.",
		"-m|mcp_server_time|--local-timezone=Europe/Berlin|--port|8080|-t|stdio|--read-only|--",
		"run|-i|--rm|-e|GITHUB_PERSONAL_ACCESS_TOKEN|-v|/srv/data:/data:ro|-p|8080:80|-e|MODE=fast",
		"server2.py|--host|mydb-prod01.example.com:5432|--token-file|/run/secrets/token|--no-auth|/srv|--limit|-1",
		"postgres://localhost/shop?sslmode=require|https://api.example.com/v1/mcp|sqlite:///srv/app.db|http://[::1]:8080/sse",
		"-c|exec server --root /srv --verbose|--header|X-Team: design|Server=db;Database=shop",
	} {
		if got := maskedArguments(strings.Split(line, "|")...); got != line {
			t.Errorf("got  %s\nwant %s", got, line)
		}
	}
}

func TestASecretInAnArgumentIsMaskedEvenIfItIsAnOrdinaryWord(t *testing.T) {
	for line, want := range map[string]string{
		"--token|tiger|--verbose":                         "--token|*|--verbose",
		"--api-key=tiger|-p|tiger|-ptigers|-k|-tiger":     "--api-key=*|-p|*|*|-k|*",
		"login|password|tiger|Bearer|tiger":               "login|password|*|Bearer|*",
		"-e|API_KEY=tiger|--pin|1234|-p|123456":           "-e|API_KEY=*|--pin|*|-p|*",
		"-u|scott:tiger|scott/tiger@db|correct tiger too": "-u|*|*|*",
		"ghp_a1B2c3D4e5F6g7H8|hunter2|dGlnZXI=":           "*|*|*",
		"--header|Authorization: Bearer tiger":            "--header|Authorization: *",
		"--header|Authorization:Bearer tiger":             "--header|*",
		`--config|{"db":{"note":"tiger"}}`:                "--config|*",
		"postgres://app:tiger@db:5432/shop":               "postgres://app:*@db:5432/shop",
		"postgres://app:ti/g@er@db/shop":                  "postgres://app:*@db/shop",
		"redis://tiger@db/0|redis://db?password=ti@ger":   "redis://*@db/0|redis://*",
		"mysql://db/shop?password=tiger&tls=true":         "mysql://db/shop?password=*&tls=true",
		"jdbc:sqlserver://db;password={ti;ger=x};a=b":     "jdbc:sqlserver://db;password=*",
		"https://h.test/s/tiger/mcp?team=tiger#tiger":     "https://h.test/*/*/mcp?team=*#*",
		"https://scott:ti/ger@h.test":                     "https://*",
		"--url=https://h.test/tiger":                      "--url=https://h.test/*",
		"Server=db;User Id=sa;Password=a tiger;Port=1":    "Server=db;User Id=sa;Password=*;Port=1",
		`Server=db;Password="a;b=tiger";Port=1`:           "Server=db;Password=*",
		"host=db password=a tiger port=1":                 "host=db password=* * port=1",
		`-c|TOKEN=tiger exec server`:                      "-c|TOKEN=* * *",
		`-c|server --password 'a --tiger' --port 1`:       "-c|server --password *",
		"/srv/hooks/a1B2c3D4e5F6g7H8/run":                 "/srv/hooks/*/run",
	} {
		if got := strings.ReplaceAll(maskedArguments(strings.Split(line, "|")...), server.Mask, "*"); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", line, got, want)
		}
	}
}

func TestWhatWasDeclaredSecretIsMaskedWhateverItLooksLike(t *testing.T) {
	command := server.NewCommand([]string{"server", "--team=red", "blue"})
	command.Declared = []secret.Text{secret.New("red")}
	command.Env = []server.Variable{{Name: "A", Value: secret.New("one"), Secret: true}, {Name: "B", Value: secret.New("two")}}
	got := server.Record{Command: &command}.Masked()
	if text := strings.Join(got.Command, " ") + " " + got.Env[0].Value + " " + got.Env[1].Value; text != "server --team=[secret] blue [secret] two" {
		t.Errorf("got %s", text)
	}
}

func TestNoTextAroundAGeneratedKeyLetsItThrough(t *testing.T) {
	const key = "q7Zx4Kp9Vb2Lm8Rt5Yw3"
	around := rapid.SliceOfN(rapid.SampledFrom(strings.Split(`-|--|=|:|: |;| |/|@|?|&|#|.|,|"|{|[|]|https://|pg://|a|host|-p|token|1|${X}|\`, "|")), 0, 6)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(around.Draw(t, "before"), "") + key + strings.Join(around.Draw(t, "after"), "")
		remote := server.Record{Remote: &server.Remote{URL: secret.New("https://h.test/" + text)}}
		if got := maskedArguments(text) + remote.Masked().URL; strings.Contains(got, key) {
			t.Fatalf("%q is shown as %q", text, got)
		}
	})
}

func TestARemoteServerShowsItsHostAndItsLiveVariables(t *testing.T) {
	live := server.Live{Variables: []server.LiveVariable{{Name: "BASE_URL"}, {Name: "API_TOKEN", Secret: true}}}
	for url, want := range map[string]string{
		"https://h.test/api/v1/mcp":                      "https://h.test/api/v1/mcp",
		"https://h.test/tiger/mcp?key=tiger":             "https://h.test/[secret]/mcp?key=[secret]",
		"${BASE_URL}/${API_TOKEN}/mcp?key=${API_TOKEN}":  "${BASE_URL}/${API_TOKEN}/mcp?key=${API_TOKEN}",
		"https://h.test/${NOT_LIVE}?a=${API_TOKEN}tiger": "https://h.test/[secret]?a=[secret]",
	} {
		header := server.Header{Name: "Authorization", Value: secret.New("Bearer ${API_TOKEN}"), Secret: true}
		got := server.Record{Remote: &server.Remote{URL: secret.New(url), Headers: []server.Header{header}, Live: live}}.Masked()
		if got.URL != want || got.Headers[0].Value != "Bearer ${API_TOKEN}" {
			t.Errorf("%s is shown as %s with %v", url, got.URL, got.Headers)
		}
	}
}

func TestALiveVariablesDefaultIsShownUnlessItsPlaceMakesItSecret(t *testing.T) {
	command := server.NewCommand([]string{"server", "--region", "${REGION}", "--password", "${WORD}"})
	command.Live.Variables = []server.LiveVariable{
		{Name: "REGION", IfUnset: server.UseDefault, Default: secret.New("eu")}, {Name: "WORD", IfUnset: server.UseDefault, Default: secret.New("tiger")},
	}
	if got := (server.Record{Command: &command}).Masked().Defaults; len(got) != 2 || got[0].Value != "eu" || got[1].Value != server.Mask {
		t.Errorf("got %v", got)
	}
}
