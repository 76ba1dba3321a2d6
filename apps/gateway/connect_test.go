package gateway

import (
	"fmt"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestConnectingCompletesWhatAnInstallLeftOpen(t *testing.T) {
	c := registry.Candidate{Name: "hosted"}
	input := func(name string) registry.Template {
		return registry.Template{c.AddInput(registry.Input{Name: name, Required: true})}
	}
	c.Remote = &registry.Remote{
		URL:     append(registry.Literal("http://127.0.0.1:1/"), input("tenant")...),
		Headers: []registry.Setting{{Name: "X-Team", Value: input("team")}, {Name: "X-Key", Value: input("key")}},
		Bearer:  input("token"),
	}
	own, other := secret.New("http://127.0.0.1:1/acme"), secret.New("http://127.0.0.1:2/acme")
	team := []server.Header{{Name: "x-team", Value: secret.New("blue")}}
	inHome(t, "", func(ctx *cli.Context, h *home.Home) error {
		plan, err := h.Installer().NewSpec(t.Context(), install.Order{Agent: h.Agent(), Candidate: c, Values: registry.Values{"key": secret.New("k")}})
		if err != nil {
			return err
		}
		_, err = h.Installer().Install(t.Context(), plan, install.Options{})
		for want, request := range map[string]signin.Request{
			"give its whole URL after the name and --header 'X-Team: VALUE'": {},
			"give --header 'X-Team: VALUE'":                                  {URL: own},
			"<nil> X-Key=k x-team=blue.":                                     {URL: own, Headers: team},
			"<nil>.":                                                         {URL: other}, // the key does not follow to another origin
		} {
			request.ID = plan.ID
			got := []string{fmt.Sprint(askDeclared(ctx, h, &request))}
			for _, header := range request.Headers {
				got = append(got, header.Name+"="+header.Value.Reveal())
			}
			if !strings.Contains(strings.Join(got, " ")+".", want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		return err
	})
}
