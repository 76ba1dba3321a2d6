package install

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// borrowed is a borrower's plan: enough to find the catalogue's settings, and none of the values.
func (p Spec) borrowed(id server.ID) Spec {
	return Spec{ID: id, Scan: scan.Report{Package: p.Scan.Package}}
}

// grantBorrowers writes the catalogue's settings for the owner's package into each
// borrower's own file. Without them a tool could count as milder than it is.
func (ro *Roster) grantBorrowers(ctx context.Context, id server.ID, borrowers []string, wanted func(tool string) bool) error {
	lent, _, err := ro.source(ctx, id)
	if _, found := catalogue.ForPackage(lent.Plan.Scan.Package); !found {
		return err
	}
	for _, name := range borrowers {
		plan := lent.Plan.borrowed(server.ID{Agent: name, Name: id.Name})
		failure := ro.Vault.Update(ctx, func(tx vault.Tx) error { return setPlan(tx, plan) })
		if failure == nil {
			failure = ro.grant(ctx, plan, wanted)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// forgetBorrowedSources takes the catalogue's settings from a server's borrowers, before it becomes another command.
func (ro *Roster) forgetBorrowedSources(ctx context.Context, id server.ID) error {
	borrowers, err := ro.Borrowers(ctx, id)
	for _, name := range borrowers {
		err = errors.Join(err, ro.forgetSource(ctx, server.ID{Agent: name, Name: id.Name}))
	}
	return err
}

// moveSource gives the heir the plan to upgrade from. Each keeps the note of what was written into its own file.
func moveSource(tx vault.Tx, from, to server.ID) error {
	old, found, err := sources.Get(tx, from.Key())
	if err != nil || !found {
		return err
	}
	heir, _, err := sources.Get(tx, to.Key())
	heir.Plan, heir.Saved = old.Plan, old.Saved
	heir.Plan.ID = to
	return errors.Join(err, sources.Put(tx, to.Key(), heir), setPlan(tx, old.Plan.borrowed(from)))
}

func setPlan(tx vault.Tx, plan Spec) error {
	from, _, err := sources.Get(tx, plan.ID.Key())
	from.Plan = plan
	return errors.Join(err, sources.Put(tx, plan.ID.Key(), from))
}
