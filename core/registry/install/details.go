package install

import (
	"cmp"
	"context"

	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Details is what an administrator may see of a stored server. It holds no secret.
type Details struct {
	server.Summary
	server.Masked
	// Everywhere is [server.Record.Everywhere].
	Everywhere bool `json:"everywhere"`
	// Listed is the server's name in the registry, if it was installed from there.
	Listed string `json:"registry_name,omitzero"`

	// The rest is set for a local server.
	Package     *PackageInUse `json:"package,omitzero"`
	Confinement *Confinement  `json:"confinement,omitzero"`
	// Data names the folders and files that hold what it has saved.
	Data []string `json:"data,omitempty"`
}

// PackageInUse is the package or image that a local server runs.
type PackageInUse struct {
	Name string `json:"name"`
	// Version is the installed one if Locked is set. Otherwise it is what the command asks for, and may be empty.
	Version string `json:"version,omitzero"`
	Locked  bool   `json:"locked"`
}

// String describes the package for a person.
func (p PackageInUse) String() string {
	if p.Locked {
		return p.Name + " " + p.Version + " (locked)"
	}
	return p.Name + " " + cmp.Or(p.Version, "in any version") + " (not locked)"
}

// DataPlaces says for a person where a local server's data is, or will be.
func (d Details) DataPlaces() []string {
	switch reach := d.Confinement.Reach; {
	case len(d.Data) > 0:
		return d.Data
	case reach.Container:
		return []string{"in its container, and in what that mounts"}
	case reach.Home == "" || reach.Unconfined:
		return []string{"wherever it saves it"}
	default:
		return []string{"none yet; its private home is " + reach.Home}
	}
}

// Details returns a stored server, and what may be shown of it.
func (s *Servers) Details(ctx context.Context, id server.ID) (record server.Record, d Details, err error) {
	err = s.config.Vault.View(ctx, func(tx vault.Tx) (err error) {
		if record, err = vault.Server(tx, id); err != nil {
			return err
		}
		from, _, _ := sources.Get(tx, record.OwnerID().Key()) // A damaged source must not hide the rest.
		record, d.Listed = WithAuthor(tx, record), from.Spec.Candidate.Origin.Server
		d.Summary = completed(tx, record, record.Summary())
		d.SharedWith = vault.Servers.SharedWith(tx, id)
		return nil
	})
	if err != nil {
		return record, d, err
	}
	d.Masked, d.Everywhere = scan.Masked(record), record.Everywhere()
	if command := record.Command; command != nil {
		if asked := scan.PackageOf(record); asked.Name != "" {
			d.Package = &PackageInUse{Name: asked.Name, Version: asked.Version}
		}
		if launch, ok := scan.ParseLauncherCommand(command); ok && d.Package != nil && command.Package.Request == launch.Digest() && command.Package.Lock != "" {
			d.Package.Version, d.Package.Locked = command.Package.Version, true
		}
		d.Confinement = &Confinement{command.Limits, s.Planner.Reach(record)}
		if s.config.Homes != nil {
			d.Data = s.config.Homes.DataPaths(record)
		}
	}
	return record, d, nil
}
