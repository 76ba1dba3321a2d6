package admin

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// The methods for changing a part of a stored server.
var (
	ServerSet        = changes("servers.set", Admins, call.changeServer)
	ServerSetPreview = previews(ServerSet, call.previewChange)
)

// ServerChange changes some of a server's variables, headers or arguments, and keeps all else.
type ServerChange struct {
	OfServer
	Edits []server.Edit `json:"changes"`
	// Everywhere offers a server that set-up took from a client in the merged view, the workspace and runs too.
	Everywhere bool `json:"everywhere"`
	// NoProbe saves the change without trying the server.
	NoProbe bool `json:"no_probe"`
}

func (p ServerChange) check() error {
	if len(p.Edits) == 0 && !p.Everywhere {
		return problem.InField("changes", errors.New("name a variable, a header or an argument to change"))
	}
	return nil
}

// ChangedServer is a server as it is now, and what was changed.
type ChangedServer struct {
	server.Masked
	plan.Changes
	// Changed is not set if it was so already.
	Changed bool `json:"changed"`
	// Findings are what the scan has to say of the change.
	Findings []scan.Finding `json:"findings,omitempty"`
	// Reach is set for a local server.
	Reach *sandbox.Reach `json:"reach,omitzero"`
}

func (c call) previewChange(ctx context.Context, p ServerChange) (plan.Plan, error) {
	if err := p.check(); err != nil {
		return plan.Plan{}, err
	}
	change, err := c.Servers.Installer.PlanChange(ctx, p.id(), install.ChangeOptions{Edits: p.Edits})
	if err != nil {
		return plan.Plan{}, err
	}
	planned := c.withDependents(ctx, change.Plan, p.id(), subscriptionsContinue)
	for _, finding := range change.Findings {
		planned.Notes = append(planned.Notes, errors.New("the scan finds that "+finding.Reason))
	}
	return planned, nil
}

func (c call) changeServer(ctx context.Context, p ServerChange) (ChangedServer, error) {
	if err := p.check(); err != nil {
		return ChangedServer{}, err
	}
	options := install.ChangeOptions{Edits: p.Edits, Everywhere: p.Everywhere, Probe: c.prober(ctx, p.NoProbe), By: c.caller.Name}
	change, err := c.Servers.Installer.Change(ctx, p.id(), options)
	if err != nil {
		return ChangedServer{}, notSaved(err)
	}
	return ChangedServer{
		Masked: scan.Masked(change.After), Changes: change.Plan.Changes, Findings: change.Findings, Reach: change.Reach,
		Changed: change.Edits() || change.Before.FromClient != change.After.FromClient,
	}, nil
}
