package home_test

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
)

func TestReconnectingStartsWithTheEarlierWayToSignIn(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.withBrokenServers()
		wantText(t, s.get("/servers/connect?agent_id=nova&server=crm"), true, `value="bearer" checked`)
	})
}

func TestAnImportWithAnEmptyRequiredValueKeepsWhatWasTyped(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		config := `{"mcpServers": {"need": {"command": "false", "env": {"TEAM": "${TEAM}", "REGION": "${REGION}"}}, "other": {"url": "` + s.remote + `/other"}}}`
		const install = "/marketplace/import/install"
		page := s.post(http.StatusOK, "/marketplace/import", "agent_id", "nova", "text", config)
		typed := []string{"only", "need", "only", "other", "env.need.TEAM", "falcon"}
		page = s.formOn(page, install, "").send(refused, typed...)
		wantText(t, page, true, "Server need needs a value for REGION", `value="falcon"`, `value="other" checked`, `aria-invalid="true"`)
		wantText(t, s.get("/servers"), false, "/servers/nova/other")

		page = s.formOn(page, install, "").send(http.StatusOK, append(typed, "env.need.REGION", "north")...)
		wantText(t, s.plain(page), true, "left out", "Back to what you typed")
		wantText(t, page, false, "falcon")
		page = s.formOn(page, "/marketplace/import", "").send(http.StatusOK)
		s.formOn(page, install, "").send(http.StatusOK, "only", "need", "no_probe", "on",
			"sealed.env.need.TEAM", hiddenField(page, "sealed.env.need.TEAM"), "sealed.env.need.REGION", hiddenField(page, "sealed.env.need.REGION"))
		wantText(t, s.get("/servers/nova/need"), true, "TEAM", "REGION")
	})
}

func TestASecondRequestForANameIsApprovedUnderAnother(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		const requests = "/marketplace/requests"
		for _, name := range []string{"linus", "grace"} {
			s.send(s.signIn(name, accounts.Member), http.MethodPost, "/marketplace/install?name=io.github.acme/notes", "agent_id", "nova", "send", "yes")
		}
		approve := func(status int, page, name string) string {
			return s.formOn(page, requests, "Approve").send(status, "approve", "yes", "no_probe", "on", "server_name", name)
		}
		approve(http.StatusSeeOther, s.get(requests), "")
		page := approve(refused, s.get(requests), "")
		wantText(t, page, true, "already has a server notes", `name="server_name"`, `aria-invalid="true"`)
		page = approve(refused, page, "not a name")
		approve(http.StatusSeeOther, page, "drafts")
		wantText(t, s.get(requests), true, `href="/servers/nova/notes"`, `href="/servers/nova/drafts"`)
		s.get("/servers/nova/drafts")
	})
}

func TestAFailedSignInStartsAgainWithWhatWasTyped(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch self := "http://" + r.Host; r.URL.Path {
			case "/.well-known/oauth-authorization-server":
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"issuer": %q, "authorization_endpoint": "%[1]s/authorize", "token_endpoint": "%[1]s/token", "code_challenge_methods_supported": ["S256"]}`, self)
			case "/mcp":
				w.WriteHeader(http.StatusUnauthorized)
			default:
				w.WriteHeader(http.StatusNotFound)
			}
		}))
		defer provider.Close()
		const check, again = "/servers/connect/check", "/servers/connect/again"
		page := s.post(http.StatusOK, "/servers/connect", "form", "connect", "agent_id", "nova", "name", "depot", "url", provider.URL+"/mcp",
			"auth", "oauth", "client_id", "my-client", "client_secret", "hunter2", "scopes", "read")
		state := regexp.MustCompile(`state=([\w-]+)`).FindStringSubmatch(page)[1]
		s.page(http.StatusBadRequest, http.MethodGet, oauth.CallbackPath+"?error=access_denied&state="+state)
		failed := s.formOn(page, check, "").send(refused)
		form := s.formOn(failed, again, "").send(http.StatusOK)
		wantText(t, page+failed+form, false, "hunter2")
		wantText(t, form, true, `value="depot"`, `value="my-client"`, `value="read"`, `value="oauth" checked`, "sealed.client_secret")
		page = s.post(http.StatusOK, "/servers/connect", "agent_id", "nova", "name", "depot", "client_id", "my-client", "sealed.url", hiddenField(form, "sealed.url"))
		wantText(t, page, true, provider.URL+"/authorize")
	})
}

func TestTheInstallPageIsForTheChosenAgent(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.post(http.StatusSeeOther, "/agents", "agent_id", "rex")
		s.post(http.StatusSeeOther, "/servers/add", "agent_id", "nova", "name", "memory", "command", "false", "no_probe", "on")
		page := s.get("/marketplace/install?name=memory")
		wantText(t, page, true, "Settings for nova", `placeholder="memory-2"`)
		link := regexp.MustCompile(`href="([^"]*)">rex<`).FindStringSubmatch(page)[1]
		page = s.get(html.UnescapeString(link))
		wantText(t, page, true, "Settings for rex", `placeholder="memory"`, `name="agent_id" value="rex"`)
		wantText(t, page, false, "memory-2", "/nova/")
	})
}

func TestToolsShowsTheCurrentServersToolsToItsOwnerAndItsBorrowers(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.post(http.StatusSeeOther, "/agents", "agent_id", "rex")
		s.post(http.StatusSeeOther, "/servers/nova/shady/share", "with", "rex")
		wantText(t, s.get("/tools?agent_id=rex"), true, "<code>echo</code>", "<code>*</code>", "The effects in a profile are model-labelled")
		s.post(http.StatusSeeOther, "/tools/refresh", "agent_id", "rex", "server", "shady")

		other := httptest.NewServer(fakemcp.New(fakemcp.Options{}))
		defer other.Close()
		question := s.post(http.StatusOK, "/servers/connect?server=shady", "agent_id", "nova", "name", "shady", "url", other.URL)
		wantText(t, s.formOn(question, "/servers/connect", "").send(http.StatusOK), true, "is connected")
		for _, agent := range []string{"nova", "rex"} {
			wantText(t, s.get("/tools?agent_id="+agent), true, "<code>echo</code>")
			wantText(t, s.get("/tools?agent_id="+agent), false, "<code>*</code>")
		}
	})
}

func TestAToolWithAnAllowAndABlockRuleShowsAsBlocked(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		allow, block := `{ tool = "shady.echo", verdict = "allow" }`, `{ tool = "shady.echo", verdict = "block" }`
		pressed := func() string {
			_, form, _ := strings.Cut(s.get("/tools?agent_id=nova"), `name="tool" value="shady.echo"`)
			return regexp.MustCompile(`value="(\w+)" aria-pressed="true"`).FindStringSubmatch(form)[1]
		}
		for _, rules := range []string{allow + "," + block, block + "," + allow} {
			must(t, os.WriteFile(s.home.AgentFile("nova"), []byte("[capabilities]\naction_rules = ["+rules+"]\n"), 0o600))
			if got := pressed(); got != "block" {
				t.Errorf("with %s the switch shows %s", rules, got)
			}
			wantText(t, s.post(http.StatusOK, "/tools/try?agent_id=nova&server=shady&tool=echo"), true, "<strong>block</strong>")
			s.post(http.StatusSeeOther, "/tools/rule", "agent_id", "nova", "tool", "shady.echo", "verdict", "allow")
			wantText(t, s.post(http.StatusOK, "/tools/try?agent_id=nova&server=shady&tool=echo"), true, "<strong>allow</strong>")
		}
	})
}

func TestRevokingAtAProviderThatCannotSaysThatTheGrantIsStillLive(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.post(http.StatusOK, "/servers/connect", "agent_id", "nova", "name", "crm", "url", s.remote, "auth", "bearer", "bearer", "hunter2")
		wantText(t, s.post(http.StatusOK, "/servers/nova/crm/disconnect", "revoke", "on"), true, "is still live")
	})
}

func TestAServersPageShowsAndChangesItsSettingsAndNeverASecret(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		const path = "/servers/nova/db"
		s.post(saved, "/servers/add", "agent_id", "nova", "name", "db", "command", "sh", "args", "db.sh\npostgres://app:hunter2@db/shop",
			"env", "MODE=fast\nAPI_KEY=hunter2", "no_probe", "on")
		wantText(t, s.get("/servers"), true, "sh db.sh")
		page := s.get(path)
		wantText(t, page, true, "Argument 2", "postgres://app:[secret]@db/shop", "MODE=fast", "API_KEY=[secret]", "No start that worked")

		change := strings.Fields("part variable subject MODE new_value hunter2 secret on no_probe on")
		question := s.formOn(page, path+"/set", "").send(http.StatusOK, change...)
		wantText(t, question, true, "the variable MODE")
		s.formOn(question, path+"/set", "").send(saved)
		wantText(t, s.get(path), true, "MODE=[secret]")
		stale := s.formOn(page, path+"/set", "").send(refused, change...)
		wantText(t, stale, true, "after the page was opened")

		mistake := s.formOn(s.get(path), path+"/set", "").send(refused, strings.Fields("part argument subject 7 new_value hunter2")...)
		wantText(t, mistake, true, "has no argument 7")
		wantText(t, page+question+stale+mistake+s.get(path)+s.get("/audit"), false, "hunter2")
	})
}

func TestAServerIsDisabledAndEnabledOnItsPageAndIsNoProblemMeanwhile(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		const path = "/servers/nova/gone"
		s.post(saved, "/servers/add", "agent_id", "nova", "name", "gone", "command", "sh", "args", "-c\necho no such module >&2", "no_probe", "on")
		if _, err := admin.ToolRefresh.Call(t.Context(), s.home.API(), accounts.Local("test"), ofNova("gone")); err == nil {
			t.Fatal("it started")
		}
		wantText(t, s.get(path), true, "failing", "| no such module", "* exited with code 0")
		wantText(t, s.get("/"), true, "gone")
		s.formOn(s.get(path), path+"/disable", "").send(saved)
		wantText(t, s.get("/servers"), true, "disabled")
		wantText(t, s.get("/"), false, "/servers/nova/gone", "no such module")
		s.formOn(s.get(path), path+"/enable", "").send(saved)
		wantText(t, s.get(path), false, "It is disabled")
	})
}
