package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// AddOptions say how to add a command.
type AddOptions struct {
	// By is the person who acts, for the audit log.
	By string
	// Digest, if set, is that of the plan which the person has agreed to.
	Digest string
	// Probe, if set, must accept the server before it is stored. Without it, the
	// server's package is not installed until its first start.
	Probe func(server.Record) error
	// BeforeSave, if set, is called once the server has been accepted. Its error keeps the earlier one.
	BeforeSave func() error
}

// PlanAdd returns what [Installer.Add] would add, replace and delete.
func (in *Installer) PlanAdd(ctx context.Context, id server.ID, command server.Command) (planned plan.Plan, err error) {
	trust, err := in.settings.AllTrustIn(ctx, id)
	if err != nil {
		return planned, err
	}
	err = in.vault.View(ctx, func(tx vault.Tx) error {
		earlier, err := replaceable(tx, id)
		var granted []plan.Item
		if runsOther(earlier, command) {
			granted = trust
		}
		planned = plan.ForServer(earlier, server.Record{ID: id, Command: &command}, granted...)
		return err
	})
	return planned, err
}

// runsOther reports whether a stored server runs another program or other arguments than the command.
func runsOther(stored server.Record, command server.Command) bool {
	return stored.Command != nil && !slices.Equal(stored.Command.Words(), command.Words())
}

// replaceable returns the server whose place a new command takes, which is zero if the name is free.
func replaceable(tx vault.Tx, id server.ID) (server.Record, error) {
	earlier, found, err := vault.Servers.Get(tx, id.Key())
	switch {
	case err != nil:
	case !found:
		err = vault.Servers.CheckNameFree(tx, id)
	case earlier.Owner != "":
		err = earlier.CheckOwn()
	case earlier.Remote != nil:
		err = problem.New(problem.Conflict, "server %s is remote", id.Name).With(freeTheName(id)...)
	}
	return earlier, problem.InField("name", err)
}

// Add stores a command that an administrator has typed, or replaces one, and writes its entry.
func (in *Installer) Add(ctx context.Context, id server.ID, command server.Command, o AddOptions) (added Result, err error) {
	if added.Entry, err = in.entries.Prepare(ctx, id, true); err != nil {
		return Result{}, err
	}
	checkPlan := func() error {
		planned, err := in.PlanAdd(ctx, id, command)
		added.Changes = planned.Changes
		return cmp.Or(err, planned.Check(o.Digest))
	}
	if err := checkPlan(); err != nil {
		return Result{}, err
	}
	now := in.now()
	record := server.Record{ID: id, Status: server.Local, Created: now, Updated: now, Command: &command}
	earlier := in.recordOrID(ctx, id)
	if earlier.Command != nil {
		record.Created, record.FromClient = earlier.Created, earlier.FromClient
	}
	if err := in.packages.prepare(ctx, record, o.Probe != nil); err != nil {
		return Result{}, fmt.Errorf("%w: %w", ErrNoStart, err)
	}
	if o.Probe != nil {
		if err := o.Probe(record); err != nil {
			return Result{}, err
		}
	}
	if err := checkPlan(); err != nil { // A first start can take minutes.
		return Result{}, err
	}
	if o.BeforeSave != nil {
		if err := o.BeforeSave(); err != nil {
			return Result{}, err
		}
	}
	if err := in.settings.dropSource(ctx, id); err != nil {
		return Result{}, err
	}
	if runsOther(earlier, command) {
		if _, err := in.settings.EndTrust(ctx, id); err != nil {
			return Result{}, err
		}
	}
	err = in.save(ctx, &record, nil, auditOf(audit.ServerAdded, record, o.By), func(tx vault.Tx) error {
		stored, err := replaceable(tx, id)
		if err == nil && o.Digest != "" && !stored.Updated.Equal(earlier.Updated) {
			err = plan.ErrStale
		}
		return err
	})
	if err != nil {
		return Result{}, err
	}
	added.Record, added.Listed = record, o.Probe != nil
	if runsOther(earlier, command) && !added.Listed {
		err = in.lister.pins.ForgetListing(ctx, id)
	}
	return added, errors.Join(err, in.entries.Write(ctx, added.Entry))
}
