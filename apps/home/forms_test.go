package home_test

import (
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/audit"
)

const (
	resent   = "This form was sent before"
	echoTool = "?agent_id=nova&server=shady&tool=echo"
)

var (
	postForms    = regexp.MustCompile(`(?s)<form[^>]* method="post" action="([^"]*)".*?</form>`)
	alerts       = regexp.MustCompile(`role="alert"[^<]*`)
	hiddenFields = regexp.MustCompile(`type="hidden" name="([^"]*)" value="([^"]*)"`)
)

// An openForm is a form in a browser's tab, with the names and values of its hidden fields.
type openForm struct {
	site   *site
	action string
	hidden []string
}

// formOn returns the first form on a page that posts to an action, with any query, and holds a text.
func (s *site) formOn(page, action, holding string) openForm {
	s.t.Helper()
	for _, found := range postForms.FindAllStringSubmatch(page, -1) {
		if path, _, _ := strings.Cut(found[1], "?"); path == action && strings.Contains(found[0], holding) {
			form := openForm{site: s, action: html.UnescapeString(found[1])}
			for _, field := range hiddenFields.FindAllStringSubmatch(found[0], -1) {
				form.hidden = append(form.hidden, field[1], html.UnescapeString(field[2]))
			}
			return form
		}
	}
	s.t.Fatalf("no form for %s holds %q in\n%s", action, holding, page)
	return openForm{}
}

func (f openForm) send(status int, typed ...string) string {
	f.site.t.Helper()
	return f.site.post(status, f.action, slices.Concat(f.hidden, typed)...)
}

// changes returns the methods that have been let run to change something, oldest first.
func (s *site) changes() (methods []string) {
	s.t.Helper()
	page, err := admin.AuditList.Call(s.t.Context(), s.home.API(), accounts.Local("test"), admin.AuditFilter{Limit: admin.MaxPage})
	must(s.t, err)
	for _, record := range slices.Backward(page.Records) {
		if record.Event == audit.MethodCalled {
			methods = append(methods, record.Method)
		}
	}
	return methods
}

// agreed returns the form with which a person answers the question on a page, if it is one.
func (s *site) agreed(page string) (form openForm, asked bool) {
	if _, main, _ := strings.Cut(page, "Nothing has been changed yet"); main != "" {
		action, _, _ := strings.Cut(postForms.FindStringSubmatch(main)[1], "?")
		return s.formOn(main, action, ""), true
	}
	return form, false
}

func (s *site) postAndAgree(path string, fields ...string) *httptest.ResponseRecorder {
	answer := s.send(s.admin, http.MethodPost, path, fields...)
	if form, asked := s.agreed(answer.Body.String()); asked {
		return s.send(s.admin, http.MethodPost, form.action, form.hidden...)
	}
	return answer
}

// callNoChange lists the routes that call no method that changes anything, and those that start or end a session.
var callNoChange = []string{"/signin", "/setup", "/signout", "/marketplace/import", "/servers/connect/again", "/servers/connect/check"}

// TestNoRouteActsTwiceOrWithoutADigest needs no line for a new route, unless its handler wants fields that it does not get here.
func TestNoRouteActsTwiceOrWithoutADigest(t *testing.T) {
	t.Parallel()
	withSettings(t, func(s *site) {
		config := `{"mcpServers": {"one": {"url": "` + s.remote + `"}}}`
		usual := []string{"agent_id", "nova", "name", "grace", "server", "shady", "tool", "echo", "role", "member", "effect", "read", "call", "yes", "no_probe", "on"}
		special := map[string][]string{
			"/servers/add":                  {"command", "sh"},
			"/servers/connect":              {"url", s.remote, "auth", "none", "name", "crm", "agent_id", "nova"},
			"/servers/:agent/:name/unshare": {"with", "atlas"},
			"/servers/:agent/:name/set":     {"part", "header", "subject", "X-Team", "new_value", "falcon"},
			"/agents/:agent/skills":         {"skill", "notes", "text", "Take notes."},
			"/agents/:agent/skills/remove":  {"skill", "review"},
			"/tools/rule":                   {"verdict", "allow", "tool", ""},
			"/events/discover":              {"source", "nova/shady", "unlisted", "build.failed"},
			"/marketplace/import/install":   {"text", config, "only", "one"},
			"/marketplace/import/request":   {"text", config, "only", "one", "send", "yes"},
		}
		var paths []string
		for _, route := range s.gateway.Routes() {
			if route.Method == http.MethodPost && !slices.Contains(callNoChange, route.Path) {
				paths = append(paths, route.Path)
			}
		}
		order := []string{"/tools/reset", "/servers/:agent/:name/disconnect", "/users/remove", "/servers/:agent/:name/remove", "/agents/:agent/remove"} // The others need what these remove.
		slices.SortStableFunc(paths, func(a, b string) int { return slices.Index(order, a) - slices.Index(order, b) })
		for _, route := range paths {
			path := strings.NewReplacer(":agent", "nova", ":name", "shady", ":id", s.card).Replace(route)
			form := openForm{s, path, slices.Concat(special[route], usual, []string{"once", "nonce"})}
			before := len(s.changes())
			if answer, asked := s.agreed(s.send(s.admin, http.MethodPost, form.action, form.hidden...).Body.String()); asked {
				form = answer
				s.send(s.admin, http.MethodPost, form.action, form.hidden...)
			}
			called := s.changes()[before:]
			again := s.send(s.admin, http.MethodPost, form.action, form.hidden...)
			if len(s.changes()) != before+len(called) || !strings.Contains(again.Body.String(), resent) {
				t.Errorf("%s called %v, and was not refused as sent before: %d %s", route, s.changes()[before:], again.Code, alerts.FindAllString(again.Body.String(), -1))
			}
			tested := slices.ContainsFunc(edits(s), func(e edit) bool { return e.action == strings.Replace(path, "shady", "local", 1) })
			tested = tested || strings.HasSuffix(route, "/everywhere") // This use of servers.set replaces nothing.
			for _, method := range admin.Methods() {
				if method.TakesDigest() && slices.Contains(called, method.Name()) && !tested {
					t.Errorf("%s calls %s, so its form needs a digest and a row in edits", route, method.Name())
				}
			}
		}
	})
}

func TestReloadingAResultRepeatsNothing(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		for _, tt := range []struct {
			page, action, shows string
			typed               []string
		}{
			{"/tokens", "/tokens", "Copy it now", []string{"holder", "agent:nova"}},
			{"/tools/tool" + echoTool, "/tools/try", "structuredContent", []string{"call", "yes"}},
			{"/approvals/webhook", "/approvals/webhook", "whsec_", []string{"url", s.remote}},
		} {
			form := s.formOn(s.get(tt.page), tt.action, "")
			wantText(t, form.send(http.StatusOK, tt.typed...), true, tt.shows)
			before := s.changes()
			again := form.send(refused, tt.typed...)
			wantText(t, again, true, resent)
			wantText(t, again, false, tt.shows)
			if after := s.changes(); !slices.Equal(before, after) {
				t.Errorf("reloading %s called %v", tt.action, after[len(before):])
			}
		}
	})
}

func TestAFormCanBeSentAgainOnPurpose(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		form := s.formOn(s.get("/tokens"), "/tokens", "")
		form.send(http.StatusOK, "holder", "agent:nova")
		form.send(http.StatusOK, "holder", "agent:nova", "label", "typed after going back")
		s.formOn(form.send(refused, "holder", "agent:nova"), "/tokens", "").send(http.StatusOK, "holder", "agent:nova")

		explain := s.formOn(s.get("/tools/tool"+echoTool), "/tools/try", "")
		explain.send(http.StatusOK)
		wantText(t, explain.send(http.StatusOK), false, resent) // It changes nothing.
	})
}

// together sends each form to a gateway of its own over the site's store, at once, and returns the sorted statuses.
func (s *site) together(forms []openForm, typed ...[]string) []int {
	statuses := make([]int, len(forms))
	var all sync.WaitGroup
	for i, form := range forms {
		other := *s
		var err error
		other.home, err = home.Open(home.Options{Dir: s.home.Dir})
		must(s.t, err)
		other.gateway, err = other.home.Gateway(strings.TrimPrefix(origin, "http://"))
		must(s.t, err)
		all.Go(func() {
			statuses[i] = other.send(s.admin, http.MethodPost, form.action, slices.Concat(form.hidden, typed[i])...).Code
			if err := other.home.Close(); err != nil {
				s.t.Error(err)
			}
		})
	}
	all.Wait()
	slices.Sort(statuses)
	return statuses
}

func TestOfFormsThatReachSeveralGatewaysAtOnceOnlyOneIsActedOn(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		form, holder := s.formOn(s.get("/tokens"), "/tokens", ""), []string{"holder", "agent:nova"}
		if got := s.together([]openForm{form, form, form}, holder, holder, holder); !slices.Equal(got, []int{http.StatusOK, refused, refused}) {
			t.Errorf("a triple click: %v", got)
		}
		tab := func() openForm { return s.formOn(s.get("/tools"), "/tools/rule", `"shady.echo"`) }
		got := s.together([]openForm{tab(), tab(), tab()}, []string{"verdict", "allow"}, []string{"verdict", "ask"}, []string{"verdict", "block"})
		if !slices.Equal(got, []int{http.StatusSeeOther, refused, refused}) {
			t.Errorf("three edits of one verdict: %v", got)
		}
	})
}
