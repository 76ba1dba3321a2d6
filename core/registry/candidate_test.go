package registry_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
)

var table = vault.Declare[registry.Candidate]("candidates", vault.HomeOwned, vault.FromBackup)

func TestAValueStaysInItsPieceOfTheURL(t *testing.T) {
	for _, tc := range []struct{ url, value, want string }{
		{"https://{v}.h.example/mcp", "a.b", "https://a.b.h.example/mcp"},
		{"https://{v}.h.example/mcp", "evil.test/", ""},
		{"https://{v}.h.example/mcp", "evil.test#", ""},
		{"https://{v}.h.example/mcp", "evil.test:1", ""},
		{"https://{v}/mcp", " h.example:8443 ", "https://h.example:8443/mcp"},
		{"https://{v}/mcp", "me@h.example", ""},
		{"https://{v}/mcp", "https://h.example", ""},
		{"https://h.example:{v}/mcp", "8443", "https://h.example:8443/mcp"},
		{"https://h.example:{v}/mcp", "1@evil.test", ""},
		{"https://h.example{v}", "/a b/c", "https://h.example/a%20b/c"},
		{"https://h.example{v}", ".evil.test", ""},
		{"https://h.example/{v}/mcp", "a/b?c#{v}", "https://h.example/a%2Fb%3Fc%23%7Bv%7D/mcp"},
		{"https://h.example/{v}/mcp", "..", ""},
		{"https://h.example/?a={v}", "1&b=2", "https://h.example/?a=1%26b%3D2"},
		{"{v}/mcp", "https://h.example/?", ""},
	} {
		record, err := parse(t, hosted(tc.url, `'headers':[]`)).Candidates[0].Resolve(given("v=" + tc.value))
		if got := resolved(record); got != tc.want || (err != nil) != (tc.want == "") {
			t.Errorf("%q in %s gives %q and %v, want %q", tc.value, tc.url, got, err, tc.want)
		}
	}
}

func TestABadValueIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, tc := range []struct{ document, value, want string }{
		{npm(`'environmentVariables':[{'name':'V','choices':['a','b']}]`), "canary", "V must be one of a, b"},
		{npm(`'environmentVariables':[{'name':'V','format':'number'}]`), "canary", "V must be a number"},
		{npm(`'environmentVariables':[{'name':'V','format':'boolean'}]`), "canary", "V must be true or false"},
		{npm(`'environmentVariables':[{'name':'V'}]`), "canary\x00", "NUL"},
		{headers(`{'name':'V'}`), "canary\r\nHost: other", "one line"},
		{headers(`{'name':'Authorization','value':'Bearer {V}'}`), "canary\nx", "one line"},
	} {
		got := outcome(parse(t, tc.document).Candidates[0], given("V="+tc.value))
		if !strings.Contains(got, tc.want) || strings.Contains(got, "canary") {
			t.Errorf("got %q, want %q", got, tc.want)
		}
	}
}

// imported holds credentials as a client's config does.
func imported() registry.Candidate {
	c := registry.Candidate{Name: "db"}
	key := c.AddInput(registry.Input{Name: "a_rather_long_name", Required: true, Secret: true})
	preset := c.AddInput(registry.Input{Name: "preset", Secret: true, Default: secret.New("canary-1")})
	c.Command = &registry.Command{
		Program: "npx", Dir: registry.Literal("/srv"),
		Env: []registry.Setting{{Name: "A", Value: registry.SecretLiteral("canary-2")}},
		Args: []registry.Argument{
			registry.Words("tool", "--password", "canary-3", "--token=canary-4", "db://me:canary{5}-0123456789@h.example/db", "--port", "1"),
			{Words: []registry.Template{registry.SecretLiteral("canary-6"), {preset}, registry.Literal("--api-key"), {key}}},
		},
	}
	return c
}

func TestCredentialsDoNotPrint(t *testing.T) {
	c := imported()
	want := []string{"tool", "--password", "[secret]", "--token=[secret]", "db://me:[secret]@h.example/db", "--port", "1", "[secret]", "[secret]", "--api-key", "{a_rather_long_name}"}
	if diff := cmp.Diff(want, c.Display(nil).Args); diff != "" {
		t.Error(diff)
	}
	shown := c.Display(given("a_rather_long_name=canary-7"))
	if text := fmt.Sprintf("%+v %#v %s %s", c.Command, c, rawjson.Encode(c), rawjson.Encode(shown)); strings.Contains(text, "canary") {
		t.Error(text)
	}
	remote := registry.Candidate{Remote: &registry.Remote{URL: registry.Literal("https://h.example/s/0123456789abcdef0123/mcp?apiKey=short&page=2")}}
	if got, want := remote.Display(nil).URL, "https://h.example/s/[secret]/mcp?apiKey=[secret]&page=2"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestACandidateSurvivesTheVault(t *testing.T) {
	var opened registry.Candidate
	err := memory.NewVault().Update(t.Context(), func(tx vault.Tx) (err error) {
		if err = table.Put(tx, "1", imported()); err == nil {
			opened, _, err = table.Get(tx, "1")
		}
		return err
	})
	if diff := cmp.Diff(imported(), opened); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestProposedNamesSayWhichServerItIs(t *testing.T) {
	for source, want := range map[string]string{
		"com.acme/mcp":                        "acme",
		"io.github.Someone/mcp-server":        "someone",
		"io.github.someone/mcp-server-sqlite": "sqlite",
		"io.github.someone/my__tool.js":       "my-tool-js",
		"@modelcontextprotocol/server-memory": "memory",
		"mcp.acme.com":                        "acme",
		"mcp/server":                          "unnamed",
		"a/" + strings.Repeat("x", 99):        strings.Repeat("x", 40),
	} {
		if got := registry.ProposeName(source); got != want {
			t.Errorf("%s is named %s, want %s", source, got, want)
		}
	}
	if got := []string{registry.SanitizeName("My_Server"), registry.SanitizeName("My Server!")}; !slices.Equal(got, []string{"My_Server", "My-Server"}) {
		t.Errorf("chosen names became %q", got)
	}
	if got := registry.UniqueName("git", []string{"Git", "git-2"}); got != "git-3" {
		t.Errorf("got %s, want git-3", got)
	}
	longest := strings.Repeat("x", 64)
	if err := server.CheckName("server", registry.UniqueName(longest, []string{longest})); err != nil {
		t.Error(err)
	}
}

func TestASecretHeaderIsACredentialWhateverItLooksLike(t *testing.T) {
	const value = "correct horse battery"
	for declared, want := range map[string]int{"true": 1, "false": 0} {
		entry := parse(t, hosted("https://h.example/mcp", `'headers':[{'name':'X-Phrase','isSecret':`+declared+`}]`))
		record, err := entry.Candidates[0].Resolve(given("X-Phrase=" + value))
		if got := len(record.Secrets()); err != nil || got != want {
			t.Errorf("with isSecret %s there are %d credentials (%v), want %d", declared, got, err, want)
		}
	}
}
