package home_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
)

const (
	saved     = http.StatusSeeOther
	staleForm = "after the page was opened"

	editRule, rule                     = "/autopilot/add?replace=triage", "agent_id nova action notify"
	editResponsibility, responsibility = "/autopilot/responsibilities/add?replace=builds", "agent_id nova objective Watch. every 2h"
)

// An edit is a form that replaces or deletes something. Two people open it, and each enters something else.
type edit struct {
	page, action, holding string
	first, second         []string
	// between is posted in place of the first person's form.
	between []string
	// asks is what the question that follows the form must name.
	asks string
}

func (s *site) open(e edit, typed []string) (form openForm, left []string) {
	s.t.Helper()
	// A button may send its form elsewhere.
	form = s.formOn(strings.ReplaceAll(s.get(e.page), `action="/approvals/webhook/test"`, `action="/approvals/webhook/remove"`), e.action, e.holding)
	if e.asks == "" {
		return form, typed
	}
	question := form.send(http.StatusOK, typed...)
	wantText(s.t, question, true, e.asks)
	return s.formOn(question, e.action, ""), nil
}

// withSettings gives a site one of each thing that a form can replace.
func withSettings(t *testing.T, check func(*site)) {
	withSite(t, func(s *site) {
		for _, name := range []string{"grace", "linus"} {
			s.post(saved, "/users", "name", name, "role", "member")
		}
		s.post(http.StatusOK, "/tokens", "holder", "user:linus", "label", "laptop")
		s.post(saved, "/users/sso", "client_secret", "hunter2")
		s.post(http.StatusOK, "/approvals/webhook", "url", s.remote)
		s.post(saved, "/servers/add", "agent_id", "nova", "name", "local", "command", "sh", "no_probe", "on")
		s.post(saved, "/autopilot/add", "name", "triage", "agent_id", "nova", "action", "notify")
		s.post(saved, "/autopilot/responsibilities/add", "name", "builds", "agent_id", "nova", "objective", "Watch.", "every", "2h")
		s.post(saved, skillsPage, "skill", "review", "text", "Review.")
		rules, err := os.ReadFile(s.home.AgentFile("nova"))
		must(t, errors.Join(err, os.WriteFile(s.home.AgentFile("nova"), append(rules, "\n[openai]\nbase_url = 'https://models.invalid/v1'\n"...), 0o600)))
		s.post(saved, modelKeyForm, "api_key", "hunter2")
		check(s)
	})
}

func edits(s *site) []edit {
	f := strings.Fields
	accepting := f("/tools/reviews accept on")
	pending, err := admin.ReviewList.Call(s.t.Context(), s.home.API(), accounts.Local("test"), admin.AnyAgent{})
	must(s.t, err)
	for _, review := range pending.Reviews {
		accepting = append(accepting, "id", review.ID)
	}
	return []edit{
		{page: "/agents", action: "/agents/nova/approvers", first: f("users grace"), second: f("users linus")},
		{page: "/users", action: "/users/role", holding: "grace", first: f("role manager"), second: f("role admin")},
		{page: "/users", action: "/users/password", holding: "grace", between: f("/users/role name grace role member"), second: []string{"password", passphrase}},
		{page: "/users", action: "/users/remove", holding: "linus", between: f("/tokens holder user:linus"), second: f("name linus"), asks: "the token laptop"},
		{page: "/users", action: "/users/sso", first: f("client_secret one"), second: f("client_secret two"), asks: "the client secret for single sign-on"},
		{page: "/approvals/webhook", action: "/approvals/webhook", first: f("url " + s.remote), second: f("url " + s.remote + "/b"), asks: "the webhook at 127.0.0.1"},
		{page: "/tools", action: "/tools/rule", holding: `"shady.echo"`, first: f("verdict block"), second: f("verdict allow")},
		{page: "/tools", action: "/tools/rule", holding: `name="effect" value="delete"`, first: f("verdict block"), second: f("verdict none")},
		{page: "/tools/tool" + echoTool, action: "/tools/effect", first: f("effect delete"), second: f("effect read")},
		{page: "/servers/nova/local", action: "/servers/nova/local/confine", first: f("no_network on no_probe on"), second: f("allow_hosts a.test no_probe on")},
		{
			page: "/servers/nova/local", action: "/servers/nova/local/set",
			first: f("part variable subject TEAM new_value one no_probe on"), second: f("part variable subject TEAM new_value two no_probe on"),
		},
		{page: "/servers/connect?agent_id=nova&server=shady", action: "/servers/connect", first: f("auth none server_stream on"), second: f("auth none")},
		{page: editRule, action: "/autopilot/add", first: f(rule + " budget 5"), second: f(rule + " budget 6")},
		{page: editResponsibility, action: "/autopilot/responsibilities/add", first: f(responsibility + " budget 5"), second: f(responsibility + " budget 6")},
		{page: "/autopilot", action: "/autopilot/pause", between: f("/autopilot/add replace triage budget 7 " + rule)},
		{page: "/autopilot/responsibilities", action: "/autopilot/responsibilities/pause", between: f("/autopilot/responsibilities/add replace builds budget 7 " + responsibility)},
		{page: "/autopilot", action: "/autopilot/remove", between: f("/autopilot/add replace triage " + rule), second: f("name triage")},
		{
			page: "/autopilot/responsibilities", action: "/autopilot/responsibilities/remove",
			between: f("/autopilot/responsibilities/add replace builds " + responsibility), second: f("name builds"),
		},
		{page: skillsPage + "?edit=review", action: skillsPage, first: f("text One."), second: f("text Two.")},
		{page: skillsPage, action: skillsPage + "/remove", between: f("/autopilot/add name reviews agent_id nova action run_skill skill review"), second: f("skill review"), asks: "the skill review"},
		{page: skillsPage, action: modelKeyForm, first: f("api_key one"), second: f("api_key two"), asks: "the model key for"},
		{page: skillsPage, action: modelKeyForm + "/remove", between: f(modelKeyForm + " api_key three"), asks: "the model key for"},
		{page: "/approvals/webhook", action: "/approvals/webhook/remove", between: f("/approvals/webhook url " + s.remote), asks: "the webhook at 127.0.0.1"},
		{page: "/tools/reviews", action: "/tools/reset", between: accepting, asks: "the pending review of"},
	}
}

func TestAStaleFormIsRefusedAndThenWorks(t *testing.T) {
	t.Parallel()
	withSettings(t, func(s *site) {
		for _, e := range edits(s) {
			late, typed := s.open(e, e.second)
			var first *httptest.ResponseRecorder
			if e.between != nil {
				first = s.postAndAgree(e.between[0], e.between[1:]...)
			} else {
				early, typed := s.open(e, e.first)
				first = s.send(s.admin, http.MethodPost, early.action, slices.Concat(early.hidden, typed)...)
			}
			if first.Code >= http.StatusBadRequest {
				t.Fatalf("%s: the first change: %s", e.action, alerts.FindAllString(first.Body.String(), -1))
			}
			before := len(s.changes())
			page := late.send(refused, typed...)
			if called := s.changes()[before:]; len(called) > 0 || !strings.Contains(page, staleForm) && !strings.Contains(page, "since its preview") {
				t.Errorf("%s called %v, and said\n%s", e.action, called, page)
			}
			again := s.formOn(page, e.action, e.holding)
			if got := s.send(s.admin, http.MethodPost, again.action, slices.Concat(again.hidden, typed)...); got.Code >= http.StatusBadRequest {
				t.Errorf("%s, once the person has seen the change: %d\n%s", e.action, got.Code, got.Body)
			}
		}
	})
}

func TestAFormDoesNotBringBackWhatWasRemoved(t *testing.T) {
	t.Parallel()
	withSettings(t, func(s *site) {
		f := strings.Fields
		for list, e := range map[string]edit{
			"/servers": {
				page: "/servers/connect?agent_id=nova&server=shady", action: "/servers/connect", holding: "shady",
				between: f("/servers/nova/shady/remove"), second: f("auth none url " + s.remote),
			},
			"/autopilot": {page: editRule, action: "/autopilot/add", holding: "triage", between: f("/autopilot/remove name triage"), second: f(rule)},
			"/autopilot/responsibilities": {
				page: editResponsibility, action: "/autopilot/responsibilities/add", holding: "builds",
				between: f("/autopilot/responsibilities/remove name builds"), second: f(responsibility),
			},
		} {
			form, typed := s.open(e, e.second)
			s.post(saved, e.between[0], e.between[1:]...)
			wantText(t, form.send(refused, typed...), true, staleForm)
			wantText(t, s.get(list), false, ">"+e.holding)
		}
	})
}

func TestAStaleFormShowsWhatIsStoredBesideWhatWasEntered(t *testing.T) {
	t.Parallel()
	withSettings(t, func(s *site) {
		form := s.formOn(s.get("/agents"), "/agents/nova/approvers", "")
		s.post(saved, "/agents/nova/approvers", "users", "grace")
		page := form.send(refused, "users", "linus")
		wantText(t, page, true, `value="grace" checked`, "You had entered:</p><pre>linus")
		wantText(t, page, false, `value="linus" checked`)
	})
}

func TestAStaleFormKeepsOrPointsOutEveryKindOfControl(t *testing.T) {
	t.Parallel()
	withSettings(t, func(s *site) {
		f := strings.Fields
		stale := func(e edit) string {
			form := s.formOn(s.get(e.page), e.action, "")
			s.formOn(s.get(e.page), e.action, "").send(saved, e.first...)
			return form.send(refused, e.second...)
		}
		pointsOut := func(page, field, want string) {
			t.Helper()
			_, rest, _ := strings.Cut(page, `name="`+field+`"`)
			about := regexp.MustCompile(`(?s)<div class="about".*?</div>`).FindString(rest)
			if about == "" || strings.Contains(about, "You had entered") != (want != "") || want != "" && !strings.Contains(about, "<pre>"+want+"</pre>") {
				t.Errorf("%s: want %q in %q", field, want, about)
			}
		}
		page := stale(edit{page: editRule, action: "/autopilot/add", first: f(rule + " budget 5"), second: f(rule + " read_only on")})
		pointsOut(page, "read_only", "(ticked)")
		pointsOut(page, "budget", "(nothing)")
		pointsOut(page, "action", "")

		page = stale(edit{page: "/servers/nova/local", action: "/servers/nova/local/confine", first: f("no_network on no_probe on"), second: f("no_probe on")})
		pointsOut(page, "no_network", "(not ticked)")
		if !regexp.MustCompile(`name="no_probe"[^>]* checked`).MatchString(page) {
			t.Error("a box that shows nothing stored has lost its tick")
		}

		pointsOut(stale(edit{page: "/agents", action: "/agents/nova/approvers", first: f("users grace")}), "users", "(nothing)")
	})
}

func TestAFilterDoesNotClaimThatSomethingElseWasEntered(t *testing.T) {
	t.Parallel()
	withSettings(t, func(s *site) {
		for _, path := range []string{"/audit?verdict=allow", "/autopilot/work?state=failed"} {
			wantText(t, s.get(path), false, "You had entered")
		}
	})
}

func TestAMistakeInAFormDoesNotMakeItFresh(t *testing.T) {
	t.Parallel()
	withSettings(t, func(s *site) {
		const action = "/servers/nova/local/confine"
		form := s.formOn(s.get("/servers/nova/local"), action, "")
		mistake := []string{"folders", "relative"}
		form.send(refused, mistake...)
		s.post(saved, action, "no_network", "on", "no_probe", "on")
		reloaded := form.send(refused, mistake...) // It shows what was typed, and not the new limits.
		wantText(t, s.formOn(reloaded, action, "").send(refused, "no_probe", "on"), true, staleForm)
	})
}

func TestChangingAVerdictOnTheToolsPageKeepsTheRuleInItsPlace(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		path := filepath.Join(s.home.Dir, "agents", "nova", "agent.toml")
		for _, text := range []string{
			"[capabilities]\naction_rules = [\n  # Echo leaks.\n  { tool = \"shady.echo\", verdict = \"ask\" }, # Ada\n  { effect = \"delete\", verdict = \"allow\" },\n]\n",
			"# Echo leaks.\n[[capabilities.action_rules]]\ntool = \"shady.echo\" # Ada\nverdict = \"ask\" # for now\n\n[[capabilities.action_rules]]\neffect = \"delete\"\nverdict = \"allow\"\n",
		} {
			must(t, os.WriteFile(path, []byte(text), 0o600))
			s.formOn(s.get("/tools"), "/tools/rule", `"shady.echo"`).send(saved, "verdict", "block")
			got, err := os.ReadFile(path)
			if want := strings.Replace(text, `"ask"`, `"block"`, 1); err != nil || string(got) != want {
				t.Errorf("%v: got\n%s\nwant\n%s", err, got, want)
			}
		}
	})
}

func TestTheToolsPagesShowARuleWithAfter(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		const rules = `[capabilities]
			action_rules = [{ tool = "shady.echo", after = ["shady.*"], verdict = "block" }]`
		must(t, os.WriteFile(filepath.Join(s.home.Dir, "agents", "nova", "agent.toml"), []byte(rules), 0o600))
		const tool = "/tools/tool?agent_id=nova&server=shady&tool=echo"
		wantText(t, s.get("/tools"), true, "But it is blocked after shady.*.")
		wantText(t, s.get(tool), true, "but it is blocked after shady.*")
	})
}
