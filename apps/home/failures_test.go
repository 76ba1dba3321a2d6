package home_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeevents"
	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
	"github.com/toolgate/toolgate/fixtures/peers"
)

// wantFailure checks that the pages and doctor all show a failure with this cause, or that none does.
func (s *site) wantFailure(want bool, cause string) {
	s.t.Helper()
	report, err := home.Diagnose(s.t.Context(), home.Options{Dir: s.home.Dir}, "")
	must(s.t, err)
	var findings strings.Builder
	for _, f := range report {
		if f.Check == "server" && f.Level != doctor.OK && len(f.Remedies) > 0 {
			findings.WriteString(f.Detail)
		}
	}
	for _, text := range []string{s.get("/"), s.get("/servers"), findings.String()} {
		wantText(s.t, text, want, "has not worked since", cause)
		wantText(s.t, text, false, "hunter2")
	}
}

func TestARemoteServerThatStopsWorkingIsAnOpenProblemUntilItWorks(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		var status, callStatus atomic.Int64
		fake := fakemcp.New(fakemcp.Options{})
		remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			switch {
			case status.Load() != 0:
				w.WriteHeader(int(status.Load()))
			case callStatus.Load() != 0 && bytes.Contains(body, []byte("tools/call")):
				w.WriteHeader(int(callStatus.Load()))
			default:
				fake.ServeHTTP(w, r)
			}
		}))
		defer remote.Close()
		connect := func() {
			params := `{"agent_id":"nova","name":"crm","auth":"bearer","bearer":"hunter2","url":"` + remote.URL + `"}`
			_, err := admin.RemoteConnect.CallJSON(t.Context(), s.home.API(), accounts.Caller{User: accounts.User{Name: "ada", Role: accounts.Admin}}, []byte(params))
			must(t, err)
		}
		refresh := func() { s.send(s.admin, http.MethodPost, "/tools/refresh", "agent_id", "nova", "server", "crm") }
		call := func() {
			s.send(s.admin, http.MethodPost, "/tools/try?agent_id=nova&server=crm&tool=echo", "call", "yes", "arguments", "{}")
		}
		connect()

		status.Store(http.StatusUnauthorized)
		refresh()
		s.wantFailure(true, "HTTP 401")
		wantText(t, s.get("/servers"), true, `class="badge bad">failing<`, ">Connect</a>")
		status.Store(0)
		refresh()
		s.wantFailure(false, "HTTP 401")

		callStatus.Store(http.StatusForbidden)
		call()
		s.wantFailure(false, "HTTP 403")
		callStatus.Store(http.StatusUnauthorized)
		call()
		refresh() // The server lists its tools to anybody.
		s.wantFailure(true, "HTTP 401")
		callStatus.Store(0)
		call()
		s.wantFailure(false, "HTTP 401")

		status.Store(http.StatusServiceUnavailable)
		refresh()
		s.wantFailure(true, "HTTP 503")
		status.Store(0)
		connect()
		s.wantFailure(false, "HTTP 503")

		remote.Close()
		refresh()
		s.wantFailure(true, "has not worked since") // The cause depends on whether an idle connection was still open.
	})
}

func TestALocalServerThatExitsAtStartIsAnOpenProblem(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.post(http.StatusSeeOther, "/servers/add", "agent_id", "nova", "name", "local", "command", "sh",
			"args", "-c\necho \"no licence for $API_KEY\" >&2; exit 3", "env", "API_KEY=hunter2", "no_probe", "on")
		s.wantFailure(false, "no licence")
		s.post(refused, "/tools/refresh", "agent_id", "nova", "server", "local")
		s.wantFailure(true, "no licence")
	})
}

// connectSwitchable connects nova's server ci, which answers every request with the returned status unless that is 0.
func (s *site) connectSwitchable(working http.Handler) *atomic.Int64 {
	var status atomic.Int64
	url := peers.Serve(s.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := status.Load(); code != 0 {
			w.WriteHeader(int(code))
			return
		}
		working.ServeHTTP(w, r)
	}))
	params := `{"agent_id":"nova","name":"ci","auth":"bearer","bearer":"hunter2","url":"` + url + `"}`
	_, err := admin.RemoteConnect.CallJSON(s.t.Context(), s.home.API(), accounts.Local("ada"), []byte(params))
	must(s.t, err)
	return &status
}

func TestASharedRemoteServerHasOneHealthForAllItsAgents(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		status := s.connectSwitchable(fakemcp.New(fakemcp.Options{}))
		s.post(saved, "/agents", "agent_id", "rex")
		s.post(saved, "/servers/nova/ci/share", "with", "rex")
		refresh := func(agent string) {
			s.send(s.admin, http.MethodPost, "/tools/refresh", "agent_id", agent, "server", "ci")
		}
		for _, code := range []int{http.StatusUnauthorized, http.StatusServiceUnavailable, http.StatusBadGateway} {
			status.Store(int64(code))
			refresh("rex")
			for _, path := range []string{"/servers/nova/ci", "/servers/rex/ci"} {
				wantText(t, s.get(path), true, `class="badge bad">failing<`, fmt.Sprint("HTTP ", code))
			}
		}
		status.Store(0)
		refresh("nova")
		s.wantFailure(false, "HTTP 502")
	})
}

func TestAServerThatFailsItsSubscriptionIsFailingUntilItAnswers(t *testing.T) {
	t.Parallel()
	for _, delivery := range []string{"poll", "push"} {
		withSite(t, func(s *site) {
			ci := fakeevents.New(fakeevents.Options{})
			defer ci.Close()
			status := s.connectSwitchable(ci)
			s.send(s.admin, http.MethodPost, discoverPath, "form", "subscribe", "delivery", delivery, "event_types", "build.done", "mode", "normal")
			status.Store(http.StatusServiceUnavailable)
			failing := func() bool { return strings.Contains(s.get("/servers"), `class="badge bad">failing<`) }
			stop := s.runGateway()
			peers.Eventually(t, "the failure of "+delivery, failing)
			stop()
			status.Store(0)
			defer s.runGateway()()
			peers.Eventually(t, "the end of the failure of "+delivery, func() bool { return !failing() })
		})
	}
}

func TestACallToAServerThatIsDownCountsAsFailedAndNotAsBlocked(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.connectSwitchable(fakemcp.New(fakemcp.Options{})).Store(http.StatusServiceUnavailable)
		_, _ = admin.ToolCall.Call(t.Context(), s.home.API(), accounts.Local("ada"), admin.ToolRequest{Agent: "nova", Server: "ci", Tool: "echo"})
		wantText(t, s.get("/"), true, "Blocked</span> <b>0<", "Failed</span> <b>1<")
		wantText(t, s.get("/audit?verdict=block"), true, "No records")
		wantText(t, s.get("/audit?verdict=failed"), true, "ci.echo", "tool call not sent", `class="badge bad">failed<`)
	})
}

// failedRun runs an agent whose only server cannot be used, and returns what is stored as the reason and the notes.
func (s *site) failedRun(agent string) string {
	must(s.t, os.WriteFile(s.home.AgentFile(agent), fmt.Appendf(nil, "[openai]\nbase_url = %q\n[run]\nmodel = 'm'\n", s.remote), 0o600))
	run, err := s.home.Launcher().Run(s.t.Context(), launch.Request{Agent: agent, Runtime: "openai", Prompt: "Look."})
	if !strings.Contains(run.Reason, "none of its servers") {
		s.t.Fatalf("the run ended with %q and %v", run.Reason, err)
	}
	return run.Reason + strings.Join(run.Notes, "\n")
}

func TestARunsStoredReasonNamesNoCommand(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.connectSwitchable(fakemcp.New(fakemcp.Options{})).Store(http.StatusUnauthorized)
		callMethod(s, admin.ServerRemove, admin.RemoveServer{OfServer: ofNova("shady")})
		reason := s.failedRun("nova")
		wantText(t, reason, true, "must reconnect it")
		wantText(t, reason, false, "toolgate ")
	})
}

func TestASharedLocalServerThatCannotStartIsFailingForItsOwnerToo(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.addCommand("x", "/srv/missing.sh")
		s.post(saved, "/agents", "agent_id", "atlas")
		s.shareWithAtlas("x")
		s.post(refused, "/tools/refresh", "agent_id", "atlas", "server", "x")
		for _, path := range []string{"/servers/nova/x", "/servers/atlas/x"} {
			wantText(t, s.get(path), true, `class="badge bad">failing<`)
		}
	})
}

func TestWhatAServersPageMasksIsInNoReportOfItsCrash(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		s.post(http.StatusSeeOther, "/servers/add", "agent_id", "nova", "name", "local", "command", "sh",
			"args", "-c\necho \"no licence for $HOOK\" >&2; exit 3", "env", "HOOK=https://hooks.example.com/hunter2", "no_probe", "on")
		s.post(refused, "/tools/refresh", "agent_id", "nova", "server", "local")
		s.wantFailure(true, "no licence for https://hooks.example.com/")
	})
}
