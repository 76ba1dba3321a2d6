package admin

import (
	"context"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

// Outdated lists the installed servers that have a newer version.
type Outdated struct {
	Servers []install.Outdated `json:"servers"`
}

func (c call) outdated(ctx context.Context, p AnyAgent) (Outdated, error) {
	finder, err := c.Finder()
	if err != nil {
		return Outdated{}, err
	}
	rows, err := c.Installer.Outdated(ctx, finder.Registry, p.Agent)
	return Outdated{rows}, err
}

// Upgrade moves a server to a version, or to the latest.
type Upgrade struct {
	Agent   string          `json:"agent_id"`
	Name    string          `json:"name"`
	Version string          `json:"version"`
	Env     registry.Values `json:"env"`
	// DryRun starts the new version once, with the server's values, and saves nothing.
	DryRun bool `json:"dry_run"`
}

func (p Upgrade) subject() (server.ID, error) { return serverNamed(p.Agent, "name", p.Name) }

// Upgraded says how the tools change.
type Upgraded struct {
	From    string               `json:"from"`
	To      string               `json:"to"`
	Preview install.Preview      `json:"preview"`
	Changes []install.ToolChange `json:"changes"`
}

func (c call) upgrade(ctx context.Context, p Upgrade) (Upgraded, error) {
	finder, err := c.Finder()
	if err != nil {
		return Upgraded{}, err
	}
	u, err := c.Installer.PlanUpgrade(ctx, finder.Registry, server.ID{Agent: p.Agent, Name: p.Name}, p.Version)
	if err == nil {
		err = checkValues("env", u.Spec.Candidate.Inputs, p.Env)
	}
	if err != nil {
		return Upgraded{}, err
	}
	if u, err = c.Installer.FillUpgrade(u, p.Env); err == nil && u.Scanned() {
		err = planError(u.Spec)
	}
	if err != nil {
		return Upgraded{}, err
	}
	trial, err := c.Installer.Try(ctx, u)
	if err == nil && !p.DryRun {
		err = c.Installer.Upgrade(ctx, trial, c.caller.Name)
	}
	return Upgraded{u.From, u.To, u.Preview(), trial.Changes}, err
}
