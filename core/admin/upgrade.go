package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
)

// The methods for upgrading. [UpgradeReview] lets a command show the new version before it is started.
var (
	ServerOutdated = reads("servers.outdated", Admins, call.outdated)
	UpgradeReview  = reads("servers.upgrade.review", LocalUser, call.reviewUpgrade)
	ServerUpgrade  = changes("servers.upgrade", Admins, call.upgrade)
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
	rows, err := c.Servers.Upgrader.Outdated(ctx, finder.Registry, p.Agent)
	return Outdated{rows}, err
}

// Upgrade moves a server to a version, or to the latest.
type Upgrade struct {
	OfServer
	Version string          `json:"version"`
	Env     registry.Values `json:"env"`
	// DryRun starts the new version once, with the server's values, and saves nothing.
	DryRun bool `json:"dry_run"`
	// Digest, from a dry run, refuses the upgrade if the server, the new version or its tools have changed since.
	Digest string `json:"digest"`

	// Reviewed, from [UpgradeReview], spares a command a second request to the
	// registry, and Trial, from a dry run, a second start.
	Reviewed *install.Upgrade `json:"-"`
	Trial    *install.Trial   `json:"-"`
}

// Upgraded says how the server and its tools change.
type Upgraded struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Downgrade is set if To, which was then asked for by name, is the older version.
	Downgrade bool                 `json:"downgrade,omitzero"`
	Preview   install.Preview      `json:"preview"`
	Tools     []install.ToolChange `json:"changes"`
	plan.Plan
	Trial *install.Trial `json:"-"`
}

// reviewUpgrade finds the new version and gives it the values. It starts nothing.
func (c call) reviewUpgrade(ctx context.Context, p Upgrade) (u install.Upgrade, err error) {
	finder, err := c.Finder()
	switch {
	case err != nil:
	case p.Reviewed != nil:
		u = *p.Reviewed
	default:
		u, err = c.Servers.Upgrader.Find(ctx, finder.Registry, p.id(), p.Version)
	}
	if err != nil {
		return u, err
	}
	if err := checkValues(u.Spec.Candidate.Inputs, p.Env); err != nil {
		return u, err
	}
	return c.Servers.Upgrader.Fill(u, p.Env)
}

func (c call) upgrade(ctx context.Context, p Upgrade) (Upgraded, error) {
	u, err := c.reviewUpgrade(ctx, p)
	if err := cmp.Or(err, u.Err()); err != nil {
		return Upgraded{}, err
	}
	if p.Trial == nil {
		trial, err := c.Servers.Upgrader.Try(ctx, u)
		if err != nil {
			return Upgraded{}, fmt.Errorf("%w\nNothing was saved: %s stays at %s", err, p.Name, u.From)
		}
		p.Trial = &trial
	}
	done := Upgraded{From: u.From, To: u.To, Downgrade: u.IsDowngrade(), Preview: u.Preview(), Tools: p.Trial.Changes, Plan: p.Trial.Plan(), Trial: p.Trial}
	if err := done.Check(p.Digest); err != nil || p.DryRun {
		return done, err
	}
	return done, c.Servers.Upgrader.Apply(ctx, *p.Trial, c.caller.Name)
}
