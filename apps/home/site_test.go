package home_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeregistry"
)

const (
	origin     = "http://127.0.0.1:18889"
	passphrase = "correct horse battery"
	// markup would end an attribute, start an element and reverse the text's direction, if it were not escaped.
	markup = "'\"><mark>\u202e"
	asText = `&#39;&#34;&gt;&lt;mark&gt;\u202e`
)

// site is a gateway with the dashboard. Its agent nova has a server, a run and a call
// that waits for approval, each of which puts markup wherever it can.
type site struct {
	t       *testing.T
	home    *home.Home
	gateway *home.Gateway
	// remote is the MCP server's URL. card and run are the IDs of the waiting call and the run.
	remote, card, run string
	admin             visitor
}

// A visitor has an Authorization header or a session.
type visitor struct{ bearer, cookie, csrf string }

func withSite(t *testing.T, check func(*site)) {
	quoted := string(rawjson.String(markup))
	registry := httptest.NewServer(fakeregistry.New(
		strings.ReplaceAll(`{"name": "io.github.acme/notes", "title": MARKUP, "version": "1.0.0", "description": MARKUP, "repository": {"url": "javascript:alert(1)"},
			"packages": [{"registryType": "npm", "identifier": "@acme/notes", "version": "1.0.0", "transport": {"type": "stdio"}, "environmentVariables": [
				{"name": "NOTES_KEY", "description": MARKUP, "isSecret": true}, {"name": "COLOUR", "choices": [MARKUP]}, {"name": "SIZE", "format": "number"}]}]}`, "MARKUP", quoted),
		`{"name": "io.github.acme/notes-plain", "version": "1.0.0", "description": "d", "repository": {"url": "http://plain.invalid/notes"}}`,
		`{"name": "io.github.acme/notes-secure", "version": "1.0.0", "description": "d", "repository": {"url": "https://secure.invalid/notes"}}`))
	defer registry.Close()
	fake := fakemcp.New(fakemcp.Options{})
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		fake.ServeHTTP(answer, r)
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		w.WriteHeader(answer.Code)
		tools := strings.ReplaceAll(`"tools":[{"name":MARKUP,"description":MARKUP},{"name":"*"},`, "MARKUP", quoted)
		fmt.Fprint(w, strings.Replace(answer.Body.String(), `"tools":[`, tools, 1))
	}))
	defer remote.Close()

	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "config.toml"), fmt.Appendf(nil, "[registry]\nurl = %q\n", registry.URL), 0o600))
	h, err := home.Open(home.Options{Dir: dir})
	must(t, err)
	s := &site{t: t, home: h, remote: remote.URL}
	s.gateway, err = h.Gateway(strings.TrimPrefix(origin, "http://"))
	must(t, err)
	s.fill()
	check(s)
	must(t, h.Close())
}

func (s *site) fill() {
	s.admin = s.signIn("ada", accounts.Admin)
	s.post(http.StatusSeeOther, "/agents", "agent_id", "nova")
	s.post(http.StatusOK, "/servers/connect", "agent_id", "nova", "name", "shady", "url", s.remote, "auth", "none")
	run, _ := s.home.Launcher().Run(s.t.Context(), launch.Request{Agent: "nova", Runtime: "openai", Prompt: markup}) // it is refused, since no model is configured
	s.run = run.ID
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	arguments := rawjson.Encode(map[string]any{markup: markup, "nested": []string{markup}})
	call := approval.Call{Server: server.ID{Agent: "nova", Name: "shady"}, Tool: markup, Effect: policy.Delete, Rule: markup, Arguments: arguments}
	_, _ = s.home.Inbox().Await(ctx, call, func(card approval.Card) { s.card = card.ID; cancel() }) // the card stays pending after the call has ended
}

func (s *site) signIn(name string, role accounts.Role) (v visitor) {
	_, err := s.home.Accounts().AddUser(s.t.Context(), "root", name, role, secret.New(passphrase))
	must(s.t, err)
	v.cookie, _, _ = strings.Cut(s.send(v, http.MethodPost, "/signin", "name", name, "password", passphrase).Header().Get("Set-Cookie"), ";")
	v.csrf = hiddenField(s.send(v, http.MethodGet, "/account").Body.String(), "csrf")
	return v
}

func (s *site) token(t accounts.Token) visitor {
	_, token, err := s.home.Accounts().CreateToken(s.t.Context(), t)
	must(s.t, err)
	return visitor{bearer: "Bearer " + token.Reveal()}
}

// send makes a request with a form's names and values.
func (s *site) send(v visitor, method, path string, fields ...string) *httptest.ResponseRecorder {
	form := url.Values{"csrf": {v.csrf}}
	for i := 0; i < len(fields); i += 2 {
		form.Add(fields[i], fields[i+1])
	}
	r := httptest.NewRequestWithContext(s.t.Context(), method, origin+path, strings.NewReader(form.Encode()))
	r.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Authorization": {v.bearer}, "Cookie": {v.cookie}}
	answer := httptest.NewRecorder()
	s.gateway.ServeHTTP(answer, r)
	if page := answer.Body.String(); strings.Contains(page, "<mark") || strings.Contains(page, "\u202e") || strings.Contains(page, "template: ") {
		s.t.Errorf("%s %s holds raw markup, or a template's fault:\n%s", method, path, page)
	}
	return answer
}

func (s *site) page(status int, method, path string, fields ...string) string {
	s.t.Helper()
	answer := s.send(s.admin, method, path, fields...)
	if answer.Code != status {
		s.t.Fatalf("%s %s: %d, want %d\n%s", method, path, answer.Code, status, answer.Body)
	}
	return answer.Body.String()
}

func (s *site) get(path string) string {
	s.t.Helper()
	return s.page(http.StatusOK, http.MethodGet, path)
}

func (s *site) post(status int, path string, fields ...string) string {
	s.t.Helper()
	return s.page(status, http.MethodPost, path, fields...)
}

func hiddenField(page, name string) string {
	if match := regexp.MustCompile(`name="` + name + `" value="([^"]*)"`).FindStringSubmatch(page); match != nil {
		return match[1]
	}
	return ""
}

func wantText(t *testing.T, page string, want bool, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(page, text) != want {
			t.Errorf("holds %q: want %t, in\n%s", text, want, page)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
