package install

import (
	"context"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Confinement is what the user has decided about a local server, and what it is given as a result.
type Confinement struct {
	Limits server.Limits `json:"limits"`
	Reach  sandbox.Reach `json:"reach"`
}

// Confinement returns that of a stored server.
func (in *Installer) Confinement(ctx context.Context, id server.ID) (Confinement, error) {
	record, err := in.localServer(ctx, id)
	if err != nil {
		return Confinement{}, err
	}
	return Confinement{record.Command.Limits, in.Reach(record)}, nil
}

func (in *Installer) localServer(ctx context.Context, id server.ID) (record server.Record, err error) {
	err = in.Vault.View(ctx, func(tx vault.Tx) (err error) {
		if record, err = vault.Server(tx, id); err == nil {
			record = WithAuthor(tx, record)
		}
		return err
	})
	if err == nil && record.Command == nil {
		err = fmt.Errorf("%s is a remote server, and only a local one is confined", id.Name)
	}
	return record, err
}

// ConfineOptions says how to change a server's limits.
type ConfineOptions struct {
	Limits server.Limits
	// Add keeps what the server has, where Limits would replace it.
	Add bool
	// Probe, if set, must accept the server under its new limits before they are stored.
	Probe func(server.Record) error
	By    string
}

// Confine changes a local server's limits, leaves all else as it was installed, and returns what held before too.
func (in *Installer) Confine(ctx context.Context, id server.ID, change ConfineOptions) (before, after Confinement, err error) {
	record, err := in.localServer(ctx, id)
	if err == nil {
		err = record.CheckOwn()
	}
	if err != nil {
		return before, after, err
	}
	before = Confinement{record.Command.Limits, in.Reach(record)}
	limits, read := change.Limits, record.Updated
	if change.Add {
		kept := before.Limits
		if before.Reach.Network.FromProfile && len(limits.AllowHosts) > 0 {
			kept.AllowHosts = before.Reach.Network.Hosts
		}
		limits = kept.With(limits)
	}
	record.Command.Limits, record.Updated = limits, in.Now()
	if err := CheckLimits(record.Command); err != nil {
		return before, after, problem.InField("limits", err)
	}
	after = Confinement{limits, in.Reach(record)}
	for _, name := range slices.Concat(change.Limits.Folders, change.Limits.ReadFolders) {
		if slices.Contains(after.Reach.Missing, name) {
			return before, after, problem.InField("limits", fmt.Errorf("%s does not exist", name))
		}
	}
	if change.Probe != nil {
		if err := change.Probe(record); err != nil {
			return before, after, err
		}
	}
	event := auditOf(audit.ServerConfined, record, change.By)
	event.Detail = "files: " + after.Reach.Files() + ". Network: " + after.Reach.Network.String()
	return before, after, in.save(ctx, &record, nil, event, func(tx vault.Tx) error {
		stored, err := vault.Server(tx, id)
		if err == nil && !stored.Updated.Equal(read) {
			err = fmt.Errorf("server %s was changed meanwhile: try again", id.Name)
		}
		return err
	})
}

// CheckLimits returns an error for limits that are malformed, or that could not hold for the command.
func CheckLimits(command *server.Command) error {
	if err := command.Limits.Check(); err != nil {
		return err
	}
	_, err := sandbox.InContainer(command)
	return err
}

// WithAuthor is [WithAuthor] outside a transaction. It reads the store only if it must.
func (ro *Roster) WithAuthor(ctx context.Context, record server.Record) (_ server.Record, err error) {
	if record.Command.Author == "" {
		err = ro.Vault.View(ctx, func(tx vault.Tx) error {
			record = WithAuthor(tx, record)
			return nil
		})
	}
	return record, err
}

// WithAuthor completes a record of store format 1, which does not say who wrote its
// command. A server that was kept to its folders then is not given a project now.
func WithAuthor(tx vault.Tx, record server.Record) server.Record {
	if record.Command == nil || record.Command.Author != "" {
		return record
	}
	record.Command = new(*record.Command)
	record.Command.Author = server.User
	if from, found, err := sources.Get(tx, record.OwnerID().Key()); found || err != nil {
		if from.Plan.attribute(record.Command); err != nil { // where it came from cannot be read, so it gets the least
			record.Command.Author = server.Publisher
		}
	}
	if limits := &record.Command.Limits; limits.Project == nil && len(slices.Concat(limits.Folders, limits.ReadFolders)) > 0 {
		limits.Project = new(false)
	}
	return record
}
