package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

// The methods for installing a server by its name.
var (
	RegistryCandidates = reads("servers.candidates", LocalUser, call.candidates)
	RegistryPreview    = reads("mcp.registry_preview", SignedIn, call.previewInstall)
	RegistryInstall    = changes("mcp.registry_install", SignedIn, call.install)
)

// Install names a server of the catalogue or the registry, and whom it is for.
type Install struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Agent   string `json:"agent_id"`
	// Remote chooses the remote form of the server if true, and its package if false. Nil chooses the best.
	Remote *bool `json:"remote"`
	// Choice takes one of a preview's Ways, counted from 1.
	Choice     int    `json:"choice"`
	ServerName string `json:"server_name"`
	// Env holds the values of the declared inputs, and nothing else.
	Env    registry.Values `json:"env"`
	Limits server.Limits   `json:"limits"`
	// NoProbe saves a local server without starting it once.
	NoProbe bool `json:"no_probe"`
	// Digest, from a preview, refuses a server whose description has changed since.
	Digest string `json:"digest"`
	// Candidates, from [RegistryCandidates], spare a command further requests to the registry.
	Candidates []registry.Candidate `json:"-"`
}

func (p Install) subject() (server.ID, error) {
	if p.ServerName == "" {
		return agentNamed(p.Agent)
	}
	return serverNamed(p.Agent, "server_name", p.ServerName)
}

func (p Install) choose(candidates []registry.Candidate) (int, error) {
	if p.Choice < 0 || p.Choice > len(candidates) {
		return 0, problem.InField("choice", fmt.Errorf("choose a way from 1 to %d", len(candidates)))
	}
	for i, candidate := range candidates {
		if (p.Choice == 0 || p.Choice == i+1) && (p.Remote == nil || *p.Remote == (candidate.Remote != nil)) {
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
	plan.Plan
	Ways []Way `json:"ways"`
	// Choice is the way that the preview is of, counted from 1.
	Choice int `json:"choice"`
	// Existing names the agent's server that has the same package and values. Only
	// an administrator learns of it, since it can confirm a guess at a secret.
	Existing string `json:"existing,omitzero"`
	// Problem says why it cannot be installed as it is.
	Problem  string           `json:"problem,omitzero"`
	Remedies []problem.Remedy `json:"remedies,omitempty"`
	// Err is that problem, for a command.
	Err error `json:"-"`
}

func (c call) candidates(ctx context.Context, p Install) ([]registry.Candidate, error) {
	if p.Candidates != nil {
		return p.Candidates, nil
	}
	finder, err := c.Finder()
	if err != nil {
		return nil, err
	}
	found, err := install.Candidates(ctx, finder.Registry, strings.TrimSpace(p.Name), strings.TrimSpace(p.Version))
	return found, problem.InField("name", err)
}

func (c call) planInstall(ctx context.Context, p Install) (spec install.Spec, shown InstallPreview, err error) {
	if err := c.checkTarget(p.Agent); err != nil {
		return spec, shown, err
	}
	candidates, err := c.candidates(ctx, p)
	if err != nil {
		return spec, shown, err
	}
	at, err := p.choose(candidates)
	if err := cmp.Or(err, checkValues(candidates[at].Inputs, p.Env), checkLimits(p.Limits)); err != nil {
		return spec, shown, err
	}
	order := install.Order{Agent: p.Agent, Name: p.ServerName, Candidate: candidates[at], Values: p.Env, Limits: p.Limits}
	if spec, err = c.Servers.Planner.NewSpec(ctx, order); err != nil {
		return spec, shown, err
	}
	shown = InstallPreview{Preview: spec.Preview(), Plan: spec.Plan(), Choice: at + 1, Err: spec.Err()}
	for _, candidate := range candidates {
		shown.Ways = append(shown.Ways, Way{candidate.Remote != nil, candidate.Origin, candidate.Display(nil)})
	}
	if shown.Err != nil {
		shown.Problem, shown.Remedies = problem.Describe(shown.Err, c.Wording), problem.Remedies(shown.Err)
	} else if p.ServerName == "" && Admins.Includes(c.caller) {
		shown.Existing, err = c.Servers.Planner.FindDuplicate(ctx, spec)
	}
	if shown.Existing == "" && Admins.Includes(c.caller) {
		shown.Preview.Notes = append(shown.Preview.Notes, c.Servers.Planner.OverlapsOf(ctx, spec)...)
	}
	return spec, shown, cmp.Or(err, shown.Check(p.Digest))
}

// checkValues refuses a value that is wrong, in the field env.INPUT, or that is for no input.
func checkValues(inputs []registry.Input, values registry.Values) error {
	var names []string
	for _, input := range inputs {
		if value := values[input.Name]; !value.IsZero() && input.Check(value) != nil {
			return problem.InField("env."+input.Name, input.Check(value))
		}
		names = append(names, input.Name)
	}
	for name := range values {
		if !slices.Contains(names, name) { // It is not quoted, since a key may have been typed in place of a name.
			return problem.InField("env", fmt.Errorf("a value names no input of the server, which takes %s", cmp.Or(strings.Join(names, ", "), "none")))
		}
	}
	return nil
}

func (c call) previewInstall(ctx context.Context, p Install) (InstallPreview, error) {
	_, shown, err := c.planInstall(ctx, p)
	return shown, err
}

// Installed has either the Server or, for a caller who is no administrator, the Request.
type Installed struct {
	// Status is "installed" or "requested".
	Status string `json:"status"`
	// Server is disconnected if it is a hosted one: [RemoteConnect] connects it.
	Server  *server.Summary  `json:"server,omitzero"`
	Request *install.Request `json:"request,omitzero"`
	// Existing is set if the agent had the server already, so that nothing was changed.
	Existing bool          `json:"existing,omitzero"`
	Report   InstallReport `json:"-"`
}

func (c call) install(ctx context.Context, p Install) (Installed, error) {
	spec, shown, err := c.planInstall(ctx, p)
	switch {
	case err != nil, shown.Err != nil:
		return Installed{}, cmp.Or(err, shown.Err)
	case !Admins.Includes(c.caller):
		request, err := c.Servers.Requests.File(ctx, spec, c.requester())
		return Installed{Status: "requested", Request: &request}, err
	case shown.Existing != "" && !p.Limits.IsZero():
		return Installed{}, problem.New(problem.Conflict, "agent %s already has it, as %s, and its limits were not changed", p.Agent, shown.Existing).With(
			problem.Do("change them", problem.ConfineServer, p.Agent, shown.Existing), problem.Advise("give a name to install a second one"))
	case shown.Existing != "":
		record, err := c.server(ctx, server.ID{Agent: p.Agent, Name: shown.Existing})
		return Installed{Status: "installed", Server: new(record.Summary()), Existing: true}, err
	}
	result, err := c.Servers.Installer.Install(ctx, spec, install.Options{By: c.caller.Name, NoProbe: p.NoProbe})
	if err != nil {
		return Installed{}, notSaved(err)
	}
	report, err := c.report(ctx, result)
	return Installed{Status: "installed", Server: &report.Server, Report: report}, err
}

// InstallReport is what a command prints about a server that has been installed.
type InstallReport struct {
	Server server.Summary
	Entry  install.Entry
	// Listed is set if the server was started. Tools then says what the gate will make of each of its tools.
	Listed bool
	Tools  []gate.Explanation
}

func (c call) report(ctx context.Context, result install.Result) (InstallReport, error) {
	id, report := result.Record.ID, InstallReport{Server: result.Record.Summary(), Entry: result.Entry, Listed: result.Listed}
	if !result.Listed {
		return report, nil
	}
	owner, err := c.Agents.Get(id.Agent)
	if err != nil {
		return report, err
	}
	listing, err := c.Pins.Listing(ctx, id)
	report.Tools = gate.NewExplainer(owner, result.Record, listing).Tools()
	return report, err
}
