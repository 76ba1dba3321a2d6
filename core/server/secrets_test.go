package server_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/peers"
)

const (
	randomKey = "q7Zp2Lx9Vt4Kd8Rw3Mn6"
	chosenKey = "correct-horse-battery"
	someUUID  = "550e8400-e29b-41d4-a716-446655440000"
)

func secretsOf(r server.Record) (revealed []string) {
	for _, s := range r.Secrets() {
		revealed = append(revealed, s.Reveal())
	}
	return revealed
}

func withVariable(name, value string) server.Record {
	return server.Record{Command: &server.Command{Env: []server.Variable{{Name: name, Value: secret.New(value)}}}}
}

func withArguments(args ...string) server.Record {
	command := &server.Command{}
	for _, arg := range args {
		command.Args = append(command.Args, secret.New(arg))
	}
	return server.Record{Command: command}
}

func withURL(address string) server.Record {
	return server.Record{Remote: &server.Remote{URL: secret.New(address)}}
}

func withHeader(name, value string) server.Record {
	return server.Record{Remote: &server.Remote{Headers: []server.Header{{Name: name, Value: secret.New(value)}}}}
}

func TestSecretsNamesEachCredential(t *testing.T) {
	basic := base64.StdEncoding.EncodeToString([]byte("ada:" + chosenKey))
	declared := withVariable("WORDS", chosenKey)
	declared.Command.Env[0].Secret = true
	for name, c := range map[string]struct {
		record server.Record
		want   []string
	}{
		"token":              {server.Record{Remote: &server.Remote{Token: secret.New(chosenKey)}}, []string{chosenKey}},
		"16 characters":      {withVariable("API_KEY", chosenKey[:16]), []string{chosenKey[:16]}},
		"15 characters":      {withVariable("API_KEY", chosenKey[:15]), nil},
		"short by its name":  {withArguments("--password", "Summer2026x"), []string{"Summer2026x"}},
		"short variable":     {withVariable("DB_PASS", "s3cr3t!x"), []string{"s3cr3t!x"}},
		"7 characters":       {withVariable("DB_PASS", "s3cr3t!"), nil},
		"short word":         {withVariable("DB_PASSWORD", "postgres"), nil},
		"short number":       {withVariable("AUTH_TIMEOUT", "86400000"), nil},
		"short and unnamed":  {withVariable("BUCKET", "Summer2026x"), nil},
		"MySQL address":      {withArguments("--dsn", "app:Summer2026x@tcp(localhost:3306)/db"), []string{"Summer2026x"}},
		"Oracle address":     {withVariable("DB", "jdbc:oracle:thin:scott/Summer2026x@localhost:1521/x"), []string{"Summer2026x"}},
		"declared":           {declared, []string{chosenKey}},
		"scheme":             {withHeader("Authorization", "Bearer "+chosenKey), []string{"Bearer " + chosenKey, chosenKey}},
		"parameter":          {withHeader("Authorization", `Token token="`+chosenKey+`", v=2`), []string{`Token token="` + chosenKey + `", v=2`, chosenKey}},
		"basic":              {withHeader("Authorization", "Basic "+basic), []string{"Basic " + basic, basic, chosenKey}},
		"cookie":             {withHeader("Cookie", "a=1; sid="+randomKey), []string{"a=1; sid=" + randomKey, randomKey}},
		"path":               {withURL("https://h.example/api/mcp/s/" + chosenKey + "/mcp"), []string{chosenKey}},
		"random path":        {withURL("https://h.example/" + someUUID + "/" + randomKey), []string{someUUID, randomKey}},
		"random word":        {withURL("https://h.example/canary-path-5fa39ce1/mcp"), []string{"canary-path-5fa39ce1"}},
		"query":              {withURL("https://h.example/mcp?apiKey=" + chosenKey + "&p=" + randomKey + "%3D"), []string{chosenKey, randomKey + "="}},
		"any name":           {withVariable("THING", randomKey), []string{randomKey}},
		"key with slashes":   {withVariable("AWS_SECRET_ACCESS_KEY", "/"+randomKey+"/x9"), []string{"/" + randomKey + "/x9"}},
		"connection URL":     {withVariable("DATABASE_URL", "postgres://app:"+chosenKey+"%21@db/x"), []string{chosenKey + "%21", chosenKey + "!"}},
		"short password":     {withArguments("postgres://app:hunter2@db.example/x"), []string{"app:hunter2@db.example"}},
		"connection string":  {withVariable("DB", "Server=db.internal.example;Password="+chosenKey), []string{chosenKey}},
		"JSON":               {withVariable("HEADERS", `{"X-Api-Key":"`+chosenKey+`","Version":"2022-06-28"}`), []string{chosenKey}},
		"flag=value":         {withArguments("--token=" + chosenKey), []string{chosenKey}},
		"flag value":         {withArguments("--api-key", chosenKey, "some-ordinary-argument"), []string{chosenKey}},
		"docker":             {withArguments("-e", "GITHUB_PAT="+chosenKey), []string{chosenKey}},
		"header argument":    {withArguments("--header", "Authorization: Bearer "+chosenKey), []string{"Bearer " + chosenKey, chosenKey}},
		"shell command line": {withArguments("-c", "./serve --root /srv/files --password "+chosenKey), []string{chosenKey}},
	} {
		if diff := cmp.Diff(c.want, secretsOf(c.record)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestSecretsLeavesOrdinarySettingsOut(t *testing.T) {
	for _, record := range []server.Record{
		withArguments("-y", "@modelcontextprotocol/server-filesystem@2026.1.14", "/tmp/TestRead123456789/001", "/tmp/"+randomKey, "/Users/ada/"+someUUID),
		withArguments(`C:\Users\ada\`+randomKey, "~/projects/"+randomKey, "work/checkouts/"+someUUID, "--no-auth", "/srv/a-long-directory"),
		withArguments("ghcr.io/acme/server@sha256:"+strings.Repeat("a1", 32), "git+https://github.com/acme/x@"+strings.Repeat("a1", 20)),
		withArguments("--no-auth", "mcp-server-something", "-e", "GITHUB_PERSONAL_ACCESS_TOKEN", "--token-file", "secrets/token.txt"),
		withVariable("GOOGLE_APPLICATION_CREDENTIALS", "/home/ada/key.json"),
		withVariable("GOOGLE_APPLICATION_CREDENTIALS", "service-account.json"),
		withVariable("TOKEN_URL", "https://login.example.com/oauth2/token"),
		withVariable("AUTH_MODE", "client_credentials"),
		withVariable("API_KEY", "${SOME_OTHER_VARIABLE}"),
		withVariable("MODEL", "Qwen3-235B-A22B-Instruct-2507-FP8"),
		withVariable("MODEL", "meta-llama/Llama-3.1-8B-Instruct"),
		withVariable("MODEL", "us.anthropic.claude-3-5-sonnet-20241022-v2:0"),
		withVariable("LANG", "sr_RS.UTF-8@latin"),
		withVariable("AZURE_TENANT_ID", someUUID),
		withVariable("JIRA_PROJECT_KEY", "PLATFORM_ENGINEERING"),
		withHeader("X-MCP-Toolsets", "repos,issues,pull_requests"),
		withURL("https://h.example/v1/my-favourite-server-2026/mcp?toolsets=repositories_and_issues"),
		withURL("https://h.example/auth/streamable-http-transport"),
	} {
		if got := secretsOf(record); got != nil {
			t.Errorf("took %q for secrets", got)
		}
	}
}

func TestSecretsRecognisesGeneratedKeysUnderAnyName(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	for _, encode := range []func([]byte) string{hex.EncodeToString, base64.RawURLEncoding.EncodeToString, base64.StdEncoding.EncodeToString} {
		unnamed, named := 0, 0
		for range 1000 {
			key := make([]byte, 32)
			_, _ = source.Read(key)
			if !slices.Contains(secretsOf(withVariable("THING", encode(key))), encode(key)) {
				unnamed++
			}
			if !slices.Contains(secretsOf(withVariable("API_KEY", encode(key))), encode(key)) {
				named++
			}
		}
		if unnamed > 20 || named > 0 {
			t.Errorf("of 1000 like %s, missed %d by shape and %d by name", encode([]byte("example?")), unnamed, named)
		}
	}
}

// settingsIn makes a record of each setting in a client's config or a registry entry.
func settingsIn(v rawjson.Value) (records []server.Record) {
	text := func(v rawjson.Value) string {
		s, _ := v.Text()
		return s
	}
	var args []string
	for _, arg := range v.Get("args").Elements() {
		args = append(args, text(arg))
	}
	for _, m := range slices.Concat(v.Get("env").Object(), v.Get("headers").Object()) {
		records = append(records, withVariable(m.Name(), text(m.Value)))
	}
	name := text(v.Get("name"))
	records = append(records, withArguments(args...), withArguments(text(v.Get("identifier"))), withURL(text(v.Get("url"))),
		withVariable(name, text(v.Get("default"))), withVariable(name, text(v.Get("value"))))
	for _, m := range v.Object() {
		records = append(records, settingsIn(m.Value)...)
	}
	for _, element := range v.Elements() {
		records = append(records, settingsIn(element)...)
	}
	return records
}

func TestSecretsInRealConfigsAreOnlyKeysAndLoginsInURLs(t *testing.T) {
	entries, err := os.ReadFile(peers.SharedData("registry/entries.jsonl"))
	if err != nil {
		t.Skip("the real-world data is absent")
	}
	documents := slices.Collect(bytes.Lines(entries))
	paths, _ := filepath.Glob(peers.SharedData("configs/*.json"))
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		documents = append(documents, content)
	}
	keys := 0
	for _, document := range documents {
		v, _ := rawjson.Parse(document)
		for _, record := range settingsIn(v) {
			for _, found := range secretsOf(record) {
				if record.Remote != nil && strings.HasSuffix(record.Remote.URL.Reveal(), "/container/"+found+"/mcp") {
					keys++
				} else if found != "user:pass@host" {
					t.Errorf("took %q for a secret", found)
				}
			}
		}
	}
	if keys == 0 {
		t.Error("missed the random path segments of one vendor's addresses")
	}
}

func TestANameHas64CharactersAtMost(t *testing.T) {
	for length, valid := range map[int]bool{64: true, 65: false} {
		if err := server.CheckName("server", strings.Repeat("a", length)); (err == nil) != valid {
			t.Errorf("%d characters: %v", length, err)
		}
	}
}
