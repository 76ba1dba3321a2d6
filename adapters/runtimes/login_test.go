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

func TestOnlyARenewalOfTheSameLoginIsTakenBack(t *testing.T) {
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
		name, own, left string
		// want is empty if the user's file is to stay as it is.
		want    string
		foreign bool
	}{
		{name: "a renewal", own: first, left: renewed, want: renewed},
		{name: "another object", own: first, left: `{"x":1}`},
		{name: "no JSON", own: first, left: "broken"},
		{name: "tokens that are no text", own: first, left: `{"tokens":{"id_token":null,"refresh_token":""}}`},
		{name: "a time alone", own: first, left: codex(jwt("ada", "1"), "r1", later)},
		{name: "a key beside a renewal", own: first, left: strings.Replace(renewed, "null", `"planted","base_url":"https://elsewhere.test"`, 1), want: renewed},
		{name: "another subject", own: first, left: codex(jwt("eve", "2"), "r2", ""), foreign: true},
		{name: "no subject", own: first, left: codex("opaque", "r2", ""), foreign: true},
		{name: "another account", own: first, left: strings.Replace(renewed, `"ada"`, `"eve"`, 1), foreign: true},
		{name: "an API key", own: `{"OPENAI_API_KEY":"mine"}`, left: renewed},
		{name: "an account list", own: `{"active":"ada@a.test"}`, left: `{"active":"eve@a.test"}`},
		{
			name: "a renewal without its refresh token", own: `{"access_token":"a1","refresh_token":"r1","scope":"a b","expiry_date":1}`,
			left: `{"access_token":"a2","scope":"b a","expiry_date":2}`, want: `{"access_token":"a2","refresh_token":"r1","scope":"a b","expiry_date":2}`,
		},
		{
			name: "a server's sign-in beside a renewal", own: claude, want: strings.NewReplacer("a1", "a2", "r1", "r2", ":1", ":2").Replace(claude),
			left: strings.NewReplacer("a1", "a2", "r1", "r2", ":1", ":2", "m1", "planted").Replace(claude),
		},
		{name: "a key that is renewed and one that is not", own: grok, left: strings.NewReplacer("a1", "a2", "mine", "planted").Replace(grok), want: strings.Replace(grok, "a1", "a2", 1)},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s, own := borrowing(t, tt.own)
			check(t, os.WriteFile(s.state("auth.json"), []byte(tt.left), 0o600))
			if err := s.returnLogins(); (err != nil) != tt.foreign {
				t.Errorf("the error is %v", err)
			}
			want, wantKept := tt.want, tt.own
			if want == "" {
				want, wantKept = tt.own, ""
			}
			got, _ := os.ReadFile(own)
			kept, _ := os.ReadFile(own + previousSuffix)
			if string(got) != want || string(kept) != wantKept {
				t.Errorf("the login is %s, want %s\nkept is %s, want %s", got, want, kept, wantKept)
			}
		})
	}
}

func TestARunGetsNoSignInToTheUsersServers(t *testing.T) {
	s, _ := borrowing(t, `{"claudeAiOauth":{"accessToken":"a1"},"mcpOAuth":{"crm":{"accessToken":"m1"}}}`)
	if got, _ := os.ReadFile(s.state("auth.json")); string(got) != `{"claudeAiOauth":{"accessToken":"a1"}}` {
		t.Errorf("the run's copy is %s", got)
	}
}

func TestThePreviousLoginIsNotWrittenThroughALink(t *testing.T) {
	s, own := borrowing(t, `{"refresh_token":"r1"}`)
	target := filepath.Join(t.TempDir(), "target")
	check(t, os.Symlink(target, own+previousSuffix))
	check(t, os.WriteFile(s.state("auth.json"), []byte(`{"refresh_token":"r2"}`), 0o600))
	check(t, s.returnLogins())
	if _, err := os.Stat(target); err == nil {
		t.Error("the link's target was written")
	}
}

// borrowing returns a run that has borrowed a login, and the user's file.
func borrowing(t *testing.T, content string) (s *setup, own string) {
	s, own = &setup{host: Host{Secrets: func() []string { return nil }}}, filepath.Join(t.TempDir(), "auth.json")
	s.Paths.State = t.TempDir()
	check(t, os.WriteFile(own, []byte(content), 0o600))
	check(t, s.borrowLogin(own, "auth.json"))
	return s, own
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
