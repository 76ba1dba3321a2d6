package runtimes

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func jwt(subject, signature string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"iss":"https://id.test","sub":"`+subject+`"}`)) + "." + signature
}

func TestOnlyARenewalOfTheSameLoginIsSaved(t *testing.T) {
	codex := func(idToken, refreshToken, rest string) string {
		return `{"OPENAI_API_KEY":null,"tokens":{"id_token":"` + idToken + `","refresh_token":"` + refreshToken + `","account_id":"ada"}` + rest + `}`
	}
	const (
		claude = `{"claudeAiOauth":{"accessToken":"a1","refreshToken":"r1","expiresAt":1},"mcpOAuth":{"crm":{"accessToken":"m1","refreshToken":"m2"}}}`
		grok   = `{"xai::api_key":{"key":"mine"},"issuer::client":{"key":"a1","refresh_token":"r1","user_id":"ada"}}`
		later  = `,"last_refresh":"2030-01-02T03:04:05.678Z"`
	)
	first, renewed := codex(jwt("ada", "1"), "r1", ""), codex(jwt("ada", "2"), "r2", later)
	for _, tt := range []struct {
		name, user, fromRun string
		// want is empty if the user's file is to stay as it is.
		want         string
		otherAccount bool
	}{
		{name: "a renewal", user: first, fromRun: renewed, want: renewed},
		{name: "another object", user: first, fromRun: `{"x":1}`},
		{name: "no JSON", user: first, fromRun: "broken"},
		{name: "tokens that are no text", user: first, fromRun: `{"tokens":{"id_token":null,"refresh_token":""}}`},
		{name: "a time alone", user: first, fromRun: codex(jwt("ada", "1"), "r1", later)},
		{name: "a key beside a renewal", user: first, fromRun: strings.Replace(renewed, "null", `"planted","base_url":"https://elsewhere.test"`, 1), want: renewed},
		{name: "another subject", user: first, fromRun: codex(jwt("eve", "2"), "r2", ""), otherAccount: true},
		{name: "no subject", user: first, fromRun: codex("opaque", "r2", ""), otherAccount: true},
		{name: "another account", user: first, fromRun: strings.Replace(renewed, `"ada"`, `"eve"`, 1), otherAccount: true},
		{name: "an API key", user: `{"OPENAI_API_KEY":"mine"}`, fromRun: renewed},
		{name: "an account list", user: `{"active":"ada@a.test"}`, fromRun: `{"active":"eve@a.test"}`},
		{
			name: "a renewal without its refresh token", user: `{"access_token":"a1","refresh_token":"r1","scope":"a b","expiry_date":1}`,
			fromRun: `{"access_token":"a2","scope":"b a","expiry_date":2}`, want: `{"access_token":"a2","refresh_token":"r1","scope":"a b","expiry_date":2}`,
		},
		{
			name: "a server's sign-in beside a renewal", user: claude, want: strings.NewReplacer("a1", "a2", "r1", "r2", ":1", ":2").Replace(claude),
			fromRun: strings.NewReplacer("a1", "a2", "r1", "r2", ":1", ":2", "m1", "planted").Replace(claude),
		},
		{name: "a key that is renewed and one that is not", user: grok, fromRun: strings.NewReplacer("a1", "a2", "mine", "planted").Replace(grok), want: strings.Replace(grok, "a1", "a2", 1)},
	} {
		t.Run(tt.name, func(t *testing.T) {
			inv, user := withCopiedLogin(t, tt.user)
			must(t, os.WriteFile(inv.statePath("auth.json"), []byte(tt.fromRun), 0o600))
			if err := inv.saveRenewedLogins(); (err != nil) != tt.otherAccount {
				t.Errorf("the error is %v", err)
			}
			want, wantKept := tt.want, tt.user
			if want == "" {
				want, wantKept = tt.user, ""
			}
			got, _ := os.ReadFile(user)
			kept, _ := os.ReadFile(user + previousSuffix)
			if string(got) != want || string(kept) != wantKept {
				t.Errorf("the login is %s, want %s\nkept is %s, want %s", got, want, kept, wantKept)
			}
		})
	}
}

func TestARunGetsNoSignInToTheUsersServers(t *testing.T) {
	inv, _ := withCopiedLogin(t, `{"claudeAiOauth":{"accessToken":"a1"},"mcpOAuth":{"crm":{"accessToken":"m1"}}}`)
	if got, _ := os.ReadFile(inv.statePath("auth.json")); string(got) != `{"claudeAiOauth":{"accessToken":"a1"}}` {
		t.Errorf("the run's copy is %s", got)
	}
}

func TestThePreviousLoginIsNotWrittenThroughALink(t *testing.T) {
	inv, user := withCopiedLogin(t, `{"refresh_token":"r1"}`)
	target := filepath.Join(t.TempDir(), "target")
	must(t, os.Symlink(target, user+previousSuffix))
	must(t, os.WriteFile(inv.statePath("auth.json"), []byte(`{"refresh_token":"r2"}`), 0o600))
	must(t, inv.saveRenewedLogins())
	if _, err := os.Stat(target); err == nil {
		t.Error("the link's target was written")
	}
}

// withCopiedLogin returns an invocation that has copied a login, and the path of the user's file.
func withCopiedLogin(t *testing.T, content string) (inv *invocation, user string) {
	inv, user = &invocation{host: Host{Secrets: func() []string { return nil }}}, filepath.Join(t.TempDir(), "auth.json")
	inv.Paths.State = t.TempDir()
	must(t, os.WriteFile(user, []byte(content), 0o600))
	must(t, inv.copyLogin(user, "auth.json"))
	return inv, user
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
