package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

// Install names a server of the catalogue or the registry, and whom it is for.
type Install struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Agent   string `json:"agent_id"`
	// Remote takes the hosted endpoint, or if false the package. Nil takes the best.
	Remote *bool `json:"remote"`
	// Choice takes one of a preview's Ways, counted from 1.
	Choice     int    `json:"choice"`
	ServerName string `json:"server_name"`
	// Env holds the values of the declared inputs, and nothing else.
	Env    registry.Values `json:"env"`
	Limits server.Limits   `json:"limits"`
	// NoProbe saves a local server without starting it once.
	NoProbe bool `json:"no_probe"`
}

func (p Install) subject() (server.ID, error) {
	if p.ServerName == "" {
		return agentNamed(p.Agent)
	}
	return serverNamed(p.Agent, "server_name", p.ServerName)
}

func (p Install) choose(offers []registry.Candidate) (int, error) {
	if p.Choice < 0 || p.Choice > len(offers) {
		return 0, problem.InField("choice", fmt.Errorf("choose a way from 1 to %d", len(offers)))
	}
	for i, offer := range offers {
		if (p.Choice == 0 || p.Choice == i+1) && (p.Remote == nil || *p.Remote == (offer.Remote != nil)) {
			return i, nil
		}
	}
	return 0, problem.InField("remote", errors.New("this server cannot be installed in that way"))
}

// Way is one way to run or reach a server, with the inputs for its form.
type Way struct {
	Hosted bool            `json:"hosted"`
	Origin registry.Origin `json:"origin"`
	registry.Display
}

// InstallPreview is what would be installed. Nothing has been saved or started.
type InstallPreview struct {
	install.Preview
	Ways []Way `json:"ways"`
	// Choice is the way that the preview is of, counted from 1.
	Choice int `json:"choice"`
	// Problem says why it cannot be installed as it is.
	Problem string `json:"problem,omitzero"`
}

func (c call) plan(ctx context.Context, p Install) (plan install.Spec, shown InstallPreview, err error) {
	if err := c.checkTarget(p.Agent); err != nil {
		return plan, shown, err
	}
	finder, err := c.Finder()
	if err != nil {
		return plan, shown, err
	}
	offers, err := install.Candidates(ctx, finder.Registry, strings.TrimSpace(p.Name), strings.TrimSpace(p.Version))
	if err != nil {
		return plan, shown, problem.InField("name", err)
	}
	at, err := p.choose(offers)
	if err == nil {
		err = cmp.Or(checkValues("env", offers[at].Inputs, p.Env), checkLimits(p.Limits))
	}
	if err != nil {
		return plan, shown, err
	}
	if plan, err = c.Installer.NewSpec(ctx, install.Order{Agent: p.Agent, Name: p.ServerName, Candidate: offers[at], Values: p.Env, Limits: p.Limits}); err != nil {
		return plan, shown, err
	}
	shown = InstallPreview{Preview: plan.Preview(), Choice: at + 1}
	for _, offer := range offers {
		shown.Ways = append(shown.Ways, Way{offer.Remote != nil, offer.Origin, offer.Display(nil)})
	}
	if err := plan.Err(); err != nil {
		shown.Problem = err.Error()
	}
	return plan, shown, nil
}

// checkValues blames a value as PARAMETER.INPUT.
func checkValues(parameter string, inputs []registry.Input, values registry.Values) error {
	for name, value := range values {
		at := slices.IndexFunc(inputs, func(input registry.Input) bool { return input.Name == name })
		if at < 0 { // not quoted: a key may stand in place of a name
			return problem.InField(parameter, errors.New("a value names none of the server's inputs, which its preview lists"))
		}
		if err := inputs[at].Check(value); err != nil && !value.IsZero() {
			return problem.InField(parameter+"."+name, err)
		}
	}
	return nil
}

// planError blames the first value that a local server lacks.
func planError(plan install.Spec) error {
	err := plan.Err()
	if missing := plan.MissingToInstall(); len(missing) > 0 {
		return problem.InField("env."+missing[0].Name, err)
	}
	return err
}

func (c call) previewInstall(ctx context.Context, p Install) (InstallPreview, error) {
	_, shown, err := c.plan(ctx, p)
	return shown, err
}

// Installed has either the Server or, for a caller who is no administrator, the Request.
type Installed struct {
	// Status is "installed" or "requested".
	Status string `json:"status"`
	// Server is disconnected if it is a hosted one: [RemoteConnect] connects it.
	Server  *server.Summary  `json:"server,omitzero"`
	Request *install.Request `json:"request,omitzero"`
}

func (c call) install(ctx context.Context, p Install) (Installed, error) {
	plan, _, err := c.plan(ctx, p)
	if err == nil {
		err = planError(plan)
	}
	if err != nil {
		return Installed{}, err
	}
	if !Admins.Includes(c.caller) {
		request, err := c.Installer.Request(ctx, plan, c.requester())
		return Installed{Status: "requested", Request: &request}, err
	}
	outcome, err := c.Installer.Install(ctx, plan, install.Options{By: c.caller.Name, NoProbe: p.NoProbe})
	return Installed{Status: "installed", Server: new(outcome.Record.Summary())}, err
}
