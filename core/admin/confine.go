package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

func (c call) confinement(ctx context.Context, p OfServer) (install.Confinement, error) {
	return c.Installer.Confinement(ctx, p.id())
}

// Confine changes what a local server may reach.
type Confine struct {
	OfServer
	Limits server.Limits `json:"limits"`
	// Add keeps what the server has. Without it, Limits replace the old ones.
	Add bool `json:"add"`
	// NoProbe saves them without starting the server once.
	NoProbe bool `json:"no_probe"`
}

// Confined is a server's new confinement, and the one that it replaces.
type Confined struct {
	install.Confinement
	Before install.Confinement `json:"before"`
}

func (c call) confine(ctx context.Context, p Confine) (done Confined, err error) {
	if err := checkLimits(p.Limits); err != nil {
		return done, err
	}
	change := install.ConfineOptions{Limits: p.Limits, Add: p.Add, By: c.caller.Name}
	if !p.NoProbe {
		change.Probe = func(record server.Record) error { return c.probe(ctx, record) }
	}
	done.Before, done.Confinement, err = c.Installer.Confine(ctx, p.id(), change)
	return done, err
}

// probe starts a local server that is not stored yet, or not as it is here.
func (c call) probe(ctx context.Context, record server.Record) error {
	config, err := c.Gate(record.ID, &record)
	if err != nil {
		return err
	}
	if err := gate.RefreshTools(ctx, config); err != nil {
		return fmt.Errorf("%w: %w", install.ErrNoStart, err)
	}
	return nil
}

func checkLimits(limits server.Limits) error {
	for _, folder := range slices.Concat(limits.Folders, limits.ReadFolders) {
		if err := checkAbsolute("limits", cmp.Or(folder, ".")); err != nil {
			return err
		}
	}
	return problem.InField("limits", limits.Check())
}
