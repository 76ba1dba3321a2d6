package gateway

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

// No test here sends a request: its addresses are only judged and stored.

// inHome runs a test as a command in a new home.
func inHome(t *testing.T, test func(*cli.Context, *home.Home) error) {
	t.Helper()
	app := &cli.App{Flags: console.HomeFlags(), Action: console.WithHome(test)}
	if err := app.RunContext(t.Context(), []string{"toolgate", "--home", t.TempDir()}); err != nil {
		t.Fatal(err)
	}
}

// importOf returns the parameters that store one entry of a client's config, named a, without contacting it.
func importOf(entry string) admin.Import {
	return admin.Import{Agent: "default", NoProbe: true, Source: admin.Source{Text: secret.New(`{"mcpServers": {"a": ` + entry + `}}`)}}
}

func storedRemote(c *cli.Context, h *home.Home) (*server.Remote, error) {
	record, err := h.SignIn().Stored(c.Context, server.ID{Agent: "default", Name: "a"})
	return record.Remote, err
}

// completedRequest returns the request with which a server would be connected, and the notice that comes before.
func completedRequest(c *cli.Context, h *home.Home, request signin.Request) (completed signin.Request, notice string, err error) {
	pending, err := administer(c, h, admin.ServerConnect, admin.ConnectRequest{
		Request: request,
		SignIn: func(_ context.Context, r signin.Request) (signin.Result, error) {
			completed = r
			return signin.Result{Pending: &signin.Pending{}}, nil
		},
	})
	return completed, pending.Notice, err
}

func TestConnectingAnAggregatorTellsWhoSeesTheCalls(t *testing.T) {
	inHome(t, func(c *cli.Context, h *home.Home) error {
		_, err := administer(c, h, admin.ImportInstall, importOf(`{"url": "https://mcp.zapier.com/own"}`))
		for _, tt := range []struct{ name, url, wantURL, notice string }{
			{"zapier", "", "https://mcp.zapier.com/api/v1/connect", "Zapier"},
			{"apps", "https://connect.composio.dev/own", "https://connect.composio.dev/own", "Composio"},
			{"a", "", "", "Zapier"}, // This one is stored.
			{"zapier", "https://h.test/mcp", "https://h.test/mcp", ""},
		} {
			request, notice, err := completedRequest(c, h, signin.Request{ID: server.ID{Agent: "default", Name: tt.name}, URL: secret.New(tt.url)})
			if err != nil || request.URL.Reveal() != tt.wantURL || (notice == "") != (tt.notice == "") || !strings.Contains(notice, tt.notice) {
				t.Errorf("%+v: got the URL %q, the notice %q and %v", tt, request.URL.Reveal(), notice, err)
			}
			planned, err := administer(c, h, admin.RemoteConnectPreview, admin.Connect{Agent: "default", Name: tt.name, URL: secret.New(tt.url)})
			if err != nil || planned.Notice != notice {
				t.Errorf("%+v: the API's preview has the notice %q and %v", tt, planned.Notice, err)
			}
		}
		return err
	})
}

func TestConnectingCompletesWhatAnInstallLeftOpen(t *testing.T) {
	hosted := registry.Candidate{Name: "hosted"}
	input := func(name string) registry.Template {
		return registry.Template{hosted.AddInput(registry.Input{Name: name, Required: true})}
	}
	hosted.Remote = &registry.Remote{
		URL:     append(registry.Literal("http://127.0.0.1:1/"), input("tenant")...),
		Headers: []registry.Setting{{Name: "X-Team", Value: input("team")}, {Name: "X-Key", Value: input("key")}},
		Bearer:  input("token"),
	}
	own, other := secret.New("http://127.0.0.1:1/acme"), secret.New("http://127.0.0.1:2/acme")
	team := []server.Header{{Name: "x-team", Value: secret.New("blue")}}
	inHome(t, func(c *cli.Context, h *home.Home) error {
		p := admin.Install{Agent: "default", Candidates: []registry.Candidate{hosted}, Env: registry.Values{"key": secret.New("k")}}
		_, err := administer(c, h, admin.RegistryInstall, p)
		for want, request := range map[string]signin.Request{
			"server hosted was installed without tenant and team: give its whole URL and any missing header with --header 'X-Team: VALUE'": {},
			"server hosted was installed without team: give what is missing with --header 'X-Team: VALUE'":                                 {URL: own},
			"X-Key=k x-team=blue": {URL: own, Headers: team},
			"":                    {URL: other}, // The key does not follow to another origin.
		} {
			request.ID = server.ID{Agent: "default", Name: "hosted"}
			var got []string
			completed, _, err := completedRequest(c, h, request)
			if err != nil {
				got = append(got, commandline.Describe(err))
			}
			for _, header := range completed.Headers {
				got = append(got, header.Name+"="+header.Value.Reveal())
			}
			if strings.Join(got, " ") != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		return err
	})
}

func TestAnImportedServerKeepsItsPrivateNetwork(t *testing.T) {
	inHome(t, func(c *cli.Context, h *home.Home) error {
		p := importOf(`{"url": "https://10.1.2.3/mcp"}`)
		p.AllowPrivate = []string{"10.0.0.0/8"}
		if _, err := administer(c, h, admin.ImportInstall, p); err != nil {
			return err
		}
		remote, err := storedRemote(c, h)
		if err == nil && !cmp.Equal(remote.AllowPrivate, p.AllowPrivate) {
			t.Errorf("it may use %q, want %q", remote.AllowPrivate, p.AllowPrivate)
		}
		return err
	})
}

func TestARequestKeepsAnEntrysOAuthSettingsAndGetsNoPrivateNetwork(t *testing.T) {
	inHome(t, func(c *cli.Context, h *home.Home) error {
		p := importOf(`{"url": "https://h.test/mcp", "oauth": {"clientId": "id", "clientSecret": "key", "scopes": ["a"]}}`)
		p.AllowPrivate = []string{"10.0.0.0/8"}
		mia := accounts.Caller{User: accounts.User{Name: "mia", Role: accounts.Member}}
		request, err := admin.InstallRequest.Call(c.Context, h.API(), mia, admin.RequestParams{Agent: p.Agent, Source: p.Source})
		if err != nil {
			return err
		}
		if _, err := administer(c, h, admin.RequestDecide, admin.RequestDecision{ID: request.ID, Approve: new(true)}); err != nil {
			return err
		}
		remote, err := storedRemote(c, h)
		s := remote.OAuth.Settings
		if s.Client.ID != "id" || s.Client.Secret.Reveal() != "key" || len(s.Scopes) != 1 || !strings.Contains(strings.Join(request.Notes, ""), "OAuth settings") {
			t.Errorf("installed %+v after showing %q", s, request.Notes)
		}
		if remote.AllowPrivate != nil {
			t.Errorf("a member has allowed it %q", remote.AllowPrivate)
		}
		return err
	})
}

func TestTheSiblingOfAnSSEAddressIsSuggestedAndNotTaken(t *testing.T) {
	inHome(t, func(c *cli.Context, h *home.Home) error {
		for url, want := range map[string]bool{"https://h.test/sse": true, "https://h.test/v1/sse/?k=v": true, "https://h.test/sse/mcp": false} {
			preview, err := administer(c, h, admin.ImportPreview, importOf(`{"url": "`+url+`"}`))
			if err != nil {
				return err
			}
			record, err := preview.Items[0].Spec.Candidate.Resolve(nil)
			if notes := preview.Servers[0].Notes; err != nil || record.Remote.URL.Reveal() != url || strings.Contains(strings.Join(notes, ""), "/mcp in place of /sse") != want {
				t.Errorf("%s: %q, %v", url, notes, err)
			}
		}
		return nil
	})
}
