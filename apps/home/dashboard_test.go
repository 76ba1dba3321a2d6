package home_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/secret"
)

const refused = http.StatusUnprocessableEntity

// allowedRoles says who may use a route, independently of the product's own table.
// A new route is expected to be for administrators only until it is named here.
func allowedRoles(route string) []string {
	switch route {
	case "GET /assets/:name", "GET /signin", "POST /signin", "GET /setup", "POST /setup":
		return nil
	case "GET /", "GET /account", "POST /account/password", "POST /signout", "GET /marketplace", "GET /marketplace/requests", "GET /marketplace/install",
		"POST /marketplace/install", "GET /marketplace/import", "POST /marketplace/import", "POST /marketplace/import/request":
		return []string{"member", "approver", "manager", "admin"}
	case "POST /marketplace/requests":
		return []string{"manager", "admin"}
	case "GET /approvals", "GET /approvals/live", "GET /approvals/history", "GET /approvals/:id", "POST /approvals/:id", "POST /approvals/revoke":
		return []string{"approver", "admin"}
	}
	return []string{"admin"}
}

func TestEachPageAdmitsOnlyItsRoles(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		visitors := map[string]visitor{"nobody": {}, "agent": s.token(accounts.Token{Agent: "nova"}), "admin": s.token(accounts.Token{User: "ada"})}
		for name, role := range map[string]accounts.Role{"member": accounts.Member, "approver": accounts.Member, "manager": accounts.Manager} {
			_, err := s.home.Accounts().AddUser(t.Context(), "ada", name, role, secret.New(passphrase))
			must(t, err)
			visitors[name] = s.token(accounts.Token{User: name})
		}
		s.post(http.StatusSeeOther, "/agents/nova/approvers", "users", "approver")
		s.post(http.StatusSeeOther, "/autopilot/add", "name", "triage", "agent_id", "nova", "action", "notify")
		for _, route := range s.gateway.Routes() {
			allowed := allowedRoles(route.Method + " " + route.Path)
			if (allowed == nil) != (route.Audience == "") {
				t.Errorf("%v: public by mistake, or no longer", route)
			}
			if allowed == nil {
				continue
			}
			agent := map[string]string{http.MethodGet: "nova", http.MethodPost: "absent"}[route.Method] // so that nothing is removed
			name := "io.github.acme/notes"
			if route.Method == http.MethodGet && strings.HasPrefix(route.Path, "/autopilot") {
				name = "triage"
			}
			path := strings.NewReplacer(":agent", agent, ":name", "shady", "/runs/:id", "/runs/"+s.run, ":id", s.card).Replace(route.Path) +
				"?agent_id=" + agent + "&server=shady&tool=echo&name=" + name
			for who, v := range visitors {
				got := s.send(v, route.Method, path, "current", passphrase)
				if want := statusesFor(who, route.Method, allowed); !slices.Contains(want, got.Code) {
					t.Errorf("%s %s as %s: %d, want %v\n%s", route.Method, route.Path, who, got.Code, want, got.Body)
				}
			}
			if route.Method == http.MethodPost {
				wantText(t, s.send(visitor{cookie: s.admin.cookie}, route.Method, path).Body.String(), true, "CSRF token")
			}
		}
	})
}

func statusesFor(who, method string, allowed []string) []int {
	switch in := slices.Contains(allowed, who); {
	case in && method == http.MethodGet:
		return []int{http.StatusOK}
	case in: // the form is empty
		return []int{http.StatusOK, http.StatusSeeOther, refused}
	case who != "nobody":
		return []int{http.StatusForbidden}
	case method == http.MethodGet:
		return []int{http.StatusSeeOther}
	}
	return []int{http.StatusUnauthorized}
}

func TestMarkupStaysTextWhereverItComesFrom(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		escaped := url.QueryEscape(markup)
		member := s.signIn("linus", accounts.Member)
		s.send(member, http.MethodPost, "/marketplace/install?name=io.github.acme/notes", "agent_id", "nova", "env.COLOUR", markup, "folders", "/"+markup, "send", "yes")
		output := filepath.Join(t.TempDir(), "output") // In an argument it would be masked.
		must(t, os.WriteFile(output, []byte(markup+"\n"), 0o600))
		s.post(http.StatusSeeOther, "/servers/add", "agent_id", "nova", "name", "noisy", "command", "sh", "args", "-c\ncat \"$0\" >&2\n"+output, "no_probe", "on")
		wantText(t, s.post(refused, "/tools/refresh", "agent_id", "nova", "server", "noisy"), true, `role="alert"`)
		for _, path := range []string{
			"/", "/approvals", "/approvals/" + s.card, "/marketplace?q=notes", "/marketplace?q=" + escaped, "/marketplace/install?name=io.github.acme/notes",
			"/marketplace/requests", "/servers/nova/noisy", "/tools?agent_id=nova", "/tools/tool?agent_id=nova&server=shady&tool=" + escaped, "/tools/reviews",
			"/audit?tool=" + escaped, "/runs", "/runs/" + s.run,
		} {
			wantText(t, s.get(path), true, asText)
		}
		s.post(http.StatusSeeOther, "/approvals/"+s.card, "reason", "no")
		wantText(t, s.get("/approvals/history"), true, asText)
		wantText(t, s.get("/audit"), true, "&lt;mark&gt;")
		config := `{"mcpServers": {"x": {"command": "npx", "args": ["-y", "x@1.0.0", ` + string(rawjson.String(markup)) + `]}}}`
		wantText(t, s.post(http.StatusOK, "/marketplace/import", "agent_id", "nova", "text", config), true, "&lt;mark&gt;")
		wantText(t, s.post(http.StatusOK, "/tools/try?agent_id=nova&server=shady&tool=echo", "call", "yes", "arguments", `{"a":"<mark>"}`), true, "structuredContent")
	})
}

func TestOnlyHTTPSLinksComeFromTheRegistry(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		page := s.get("/marketplace?q=notes")
		wantText(t, page, true, "3 results", `href="https://secure.invalid/notes"`)
		wantText(t, page, false, "javascript:", "ZgotmplZ", "plain.invalid")
	})
}

func TestASearchAlsoFindsTheCataloguesServers(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		page := s.get("/marketplace?q=playwright")
		wantText(t, page, true, "In the catalogue", "/marketplace/install?name=playwright")
		wantText(t, page, false, "No server matches", "Zapier")
	})
}

func TestASearchThatFailedDoesNotClaimThatNothingMatches(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		wantText(t, s.get("/marketplace?q=zebra"), true, "No server matches")
		wantText(t, s.get("/marketplace?q=notes&cursor=junk"), false, "No server matches")
	})
}

func TestAToolCalledStarGetsNoSwitchOfItsOwn(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		if n := strings.Count(s.get("/tools?agent_id=nova"), `name="tool" value="shady.*"`); n != 1 {
			t.Errorf("%d switches stand for all of the server's tools", n)
		}
	})
}

func TestAFailedFormKeepsWhatWasTypedButNoSecret(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		page := s.post(refused, "/servers/connect", "form", "connect", "agent_id", "nova", "name", "not a name", "url", s.remote+"/hunter2",
			"auth", "bearer", "bearer", "hunter2", "client_secret", "hunter2", "headers", "X-Key: hunter2")
		wantText(t, page, true, `value="not a name"`, `value="bearer" checked`, `name="name" aria-describedby`, `aria-invalid="true"`)
		wantText(t, page, false, "hunter2")
		if n := strings.Count(page, `role="alert"`); n != 1 {
			t.Errorf("the error shows %d times", n)
		}
		again := []string{"form", "connect", "agent_id", "nova", "name", "kept", "auth", "none", "sealed.url", hiddenField(page, "sealed.url")}
		wantText(t, s.send(s.signIn("eve", accounts.Admin), http.MethodPost, "/servers/connect", again...).Body.String(), true, "enter it again")
		wantText(t, s.post(http.StatusOK, "/servers/connect", again...), true, "kept is connected")

		page = s.post(refused, "/marketplace/install?name=io.github.acme/notes", "form", "install", "agent_id", "nova", "env.NOTES_KEY", "hunter2", "env.SIZE", "large")
		wantText(t, page, true, `value="large"`, `aria-invalid="true"`)
		wantText(t, page, false, "hunter2")
	})
}

func TestTheFormForANewServerReplacesNone(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.post(http.StatusOK, "/servers/connect", "agent_id", "nova", "name", "crm", "url", s.remote, "auth", "bearer", "bearer", "hunter2", "headers", "X-Team: blue")
		for _, name := range []string{"crm", "CRM"} {
			page := s.post(refused, "/servers/connect", "form", "connect", "agent_id", "nova", "name", name, "url", s.remote+"/other")
			wantText(t, page, true, "already has a server crm", `aria-invalid="true"`)
		}
		wantText(t, s.get("/servers/nova/crm"), true, "bearer", "X-Team")
		move := []string{"agent_id", "nova", "name", "crm", "url", s.remote + "/hunter2"}
		page := s.post(http.StatusOK, "/servers/connect?server=crm", move...)
		wantText(t, page, true, "Nothing has been changed yet", "the address at 127.0.0.1", "the bearer token", "the header X-Team")
		wantText(t, page, false, "hunter2")
		wantText(t, s.get("/servers/nova/crm"), true, "bearer", "X-Team")
		page = s.post(http.StatusOK, "/servers/connect?server=crm", "agent_id", "nova", "name", "crm", "sealed.url", hiddenField(page, "sealed.url"), "digest", hiddenField(page, "digest"))
		wantText(t, page, true, "replaces the address", "the bearer token, the header X-Team")
	})
}

func TestASecondTryLosesNoTokenHeaderOrVariable(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		page := s.post(refused, "/servers/connect", "form", "connect", "agent_id", "nova", "name", "not a name", "url", s.remote,
			"auth", "bearer", "bearer", "hunter2", "headers", "X-Team: blue")
		s.post(http.StatusOK, "/servers/connect", "agent_id", "nova", "name", "kept", "url", s.remote,
			"auth", "bearer", "sealed.bearer", hiddenField(page, "sealed.bearer"), "sealed.headers", hiddenField(page, "sealed.headers"))
		wantText(t, s.get("/servers/nova/kept"), true, "bearer", "X-Team")

		page = s.post(refused, "/servers/add", "form", "add", "agent_id", "nova", "name", "not a name", "command", "sh", "env", "NOTES_KEY=hunter2")
		wantText(t, page, false, "hunter2")
		s.post(http.StatusSeeOther, "/servers/add", "agent_id", "nova", "name", "local", "command", "sh", "no_probe", "on", "sealed.env", hiddenField(page, "sealed.env"))
		wantText(t, s.get("/servers/nova/local"), true, "NOTES_KEY")

		wantText(t, s.post(refused, "/users", "form", "add", "name", "not a name", "role", "member", "password", passphrase), false, "sealed.", passphrase)
	})
}

func TestAnImportInstallsOnlyWhatWasChosenAndShowsNoSecret(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		config := `{"mcpServers": {"one": {"url": "` + s.remote + `/one", "headers": {"X-Key": "hunter2hunter2"}}, "two": {"url": "` + s.remote + `/two"}}}`
		page := s.post(http.StatusOK, "/marketplace/import", "agent_id", "nova", "text", config)
		wantText(t, page, false, "hunter2")
		form := []string{"form", "pick", "agent_id", "nova", "digest", hiddenField(page, "digest"), "sealed.text", hiddenField(page, "sealed.text")}
		wantText(t, s.post(refused, "/marketplace/import/install", form...), true, "Choose at least one server")
		s.post(http.StatusOK, "/marketplace/import/install", append(form, "only", "one")...)
		wantText(t, s.get("/servers"), true, "/servers/nova/one")
		wantText(t, s.get("/servers"), false, "/servers/nova/two")

		member := s.signIn("linus", accounts.Member)
		page = s.send(member, http.MethodPost, "/marketplace/import", "agent_id", "nova", "text", config).Body.String()
		s.send(member, http.MethodPost, "/marketplace/import/request", "agent_id", "nova", "sealed.text", hiddenField(page, "sealed.text"), "only", "two", "send", "yes")
		wantText(t, s.get("/marketplace/requests"), true, "two for nova", "Requested by linus")
	})
}

func TestARequesterSeesWhatApproversWillAndCanHideMore(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		member, folder := s.signIn("linus", accounts.Member), t.TempDir()
		config := `{"mcpServers": {"crm": {"command": "npx", "args": ["acme@1.0.0", "sk_live_51abc"],
			"env": {"TEAM": "${TEAM}", "DATA": "${DATA}", "HOOK": "https://hooks.test/T0/abc", "EXTRA": "{\"CF-Access-Client-Secret\": \"opensesame\"}"}}}}`
		page := s.send(member, http.MethodPost, "/marketplace/import", "agent_id", "nova", "text", config).Body.String()
		form := []string{"agent_id", "nova", "sealed.text", hiddenField(page, "sealed.text"), "only", "crm"}
		submit := func(more ...string) string {
			return s.send(member, http.MethodPost, "/marketplace/import/request", append(more, form...)...).Body.String()
		}
		doubtful := []string{"sk_live", "T0/abc", "opensesame", filepath.Dir(folder)}
		page = submit("env.crm.TEAM", "falcon", "env.crm.DATA", folder)
		wantText(t, page, true, "What approvers will see", "TEAM=falcon", "HOOK=https://hooks.test/...", `name="secret" value="env.TEAM"`)
		wantText(t, page, false, doubtful...)

		form = append(form, "sealed.env.crm.TEAM", hiddenField(page, "sealed.env.crm.TEAM"), "sealed.env.crm.DATA", hiddenField(page, "sealed.env.crm.DATA"))
		wantText(t, submit("secret", "env.TEAM"), false, "falcon")
		wantText(t, submit("was_secret", "env.TEAM", "send", "yes"), true, "TEAM=falcon")
		wantText(t, s.get("/marketplace/requests"), true, "No requests")

		submit("secret", "env.TEAM", "send", "yes")
		page = s.get("/marketplace/requests")
		wantText(t, page, true, "crm for nova", "TEAM=[secret]", "[secret] and a home folder of its own")
		wantText(t, page, false, append(doubtful, "falcon")...)
	})
}

func TestAnImportTellsApartEntriesOfOneName(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		project := func(variable string) string {
			return `{"mcpServers": {"api": {"command": "npx", "args": ["-y", "acme@1.0.0"], "env": {"` + variable + `": "${TOKEN}"}}}}`
		}
		config := `{"projects": {"/a": ` + project("FIRST_KEY") + `, "/b": ` + project("SECOND_KEY") + `}}`
		page := s.post(http.StatusOK, "/marketplace/import", "agent_id", "nova", "text", config)
		wantText(t, page, true, `name="env.api@1.TOKEN"`, `name="env.api@2.TOKEN"`, `name="only" value="api@2"`, "<code>/b</code>")
		s.post(http.StatusOK, "/marketplace/import/install", "agent_id", "nova", "sealed.text", hiddenField(page, "sealed.text"), "no_probe", "on",
			"only", "api@2", "env.api@1.TOKEN", "the-first-token", "env.api@2.TOKEN", "the-second-token")
		wantText(t, s.get("/servers/nova/api"), true, "SECOND_KEY")
		wantText(t, s.get("/servers"), false, "/servers/nova/api-2")
	})
}

func TestASignInLeadsBackOnlyToTheGateway(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		for next, want := range map[string]string{"/audit?tool=x": "/audit?tool=x", "//elsewhere.invalid": "/", "https://elsewhere.invalid": "/"} {
			if got := s.send(s.admin, http.MethodGet, "/signin?next="+url.QueryEscape(next)).Header().Get("Location"); got != want {
				t.Errorf("next %q leads to %q, want %q", next, got, want)
			}
		}
	})
}

func TestAnAgentWithBrokenSettingsHidesNoOther(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.post(http.StatusSeeOther, "/agents", "agent_id", "atlas")
		must(t, os.WriteFile(filepath.Join(s.home.Dir, "agents", "atlas", "agent.toml"), []byte("capabilitys = 1"), 0o600))
		for _, path := range []string{"/", "/agents", "/tools"} {
			wantText(t, s.get(path), true, "capabilitys", "nova")
		}
		for _, path := range []string{"/servers", "/servers/connect", "/tools/reviews", "/marketplace/install?name=memory"} {
			s.get(path)
		}
	})
}

func TestAdministrationFormsTakeEffect(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		const done = http.StatusSeeOther
		s.post(done, "/users", "name", "grace", "role", "member")
		s.post(done, "/users/role", "name", "grace", "role", "manager")
		s.post(done, "/users/password", "name", "grace", "password", passphrase)
		if got := s.send(visitor{}, http.MethodPost, "/signin", "name", "grace", "password", passphrase).Code; got != done {
			t.Errorf("a sign-in with the new password: %d", got)
		}
		wantText(t, s.get("/users"), true, `"badge">manager`)
		wantText(t, s.post(http.StatusOK, "/tokens", "holder", "user:grace", "label", "laptop", "expires", "720h"), true, "A token for grace")
		s.post(done, "/tokens/revoke", "id", hiddenField(s.get("/tokens"), "id"))
		wantText(t, s.get("/tokens"), false, "laptop")
		s.formOn(s.post(http.StatusOK, "/users/remove", "name", "grace"), "/users/remove", "").send(done)
		wantText(t, s.get("/users"), false, "grace")
		wantText(t, s.post(refused, "/users/remove", "name", "ada"), true, "last administrator")

		const echo = "?agent_id=nova&server=shady&tool=echo"
		s.post(done, "/tools/trust", "agent_id", "nova", "server", "shady", "trusted", "yes")
		wantText(t, s.get("/tools"), true, `aria-checked="true"`)
		s.post(done, "/tools/effect"+echo, "effect", "purchase")
		s.post(done, "/tools/rule", "agent_id", "nova", "tool", "shady.echo", "verdict", "block")
		wantText(t, s.post(http.StatusOK, "/tools/try"+echo), true, "<strong>block</strong>, as purchase")

		s.post(http.StatusOK, "/servers/connect?server=shady", "agent_id", "nova", "name", "shady", "auth", "bearer", "bearer", " hunter2 ", "headers", "X-Team: blue\r\n", "server_stream", "on")
		wantText(t, s.get("/servers/nova/shady"), true, "bearer", "X-Team", "<dd>on</dd>")
		s.post(done, "/servers/nova/shady/remove")
		s.page(http.StatusNotFound, http.MethodGet, "/servers/nova/shady")
		s.post(done, "/agents/nova/remove", "digest", hiddenField(s.post(http.StatusOK, "/agents/nova/remove"), "digest"))
		wantText(t, s.get("/agents"), true, "No agents yet")
	})
}
