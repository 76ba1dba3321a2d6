package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Installer stores new servers: those of a [Spec], and commands that an administrator has typed.
type Installer struct {
	writer
	planner  *Planner
	lister   *lister
	settings *Settings
	entries  *Entries
}

// Options say how to install.
type Options struct {
	// By is the person who acts, for the audit log.
	By string
	// NoProbe saves a local server without starting it once.
	NoProbe bool
	// Listing, with NoProbe, is the result of an earlier start whose tools a person has been shown. It is
	// pinned.
	Listing gate.Probe
	// replaces is the server whose command or address this one changes. All else that belongs to that stays.
	replaces *server.Record

	// fromClient is described at [server.Record]. With noSweep the caller deletes the unused packages, once for many servers.
	fromClient, noSweep bool
}

// Result is an installed server.
type Result struct {
	// Entry is what a client starts. Its File is empty if the order had NoEntry.
	Entry  Entry
	Record server.Record
	// Listed is set if the server was started, and its tools are pinned and stored.
	Listed bool
	// Changes say what an added command has replaced.
	Changes plan.Changes
}

// ErrNoStart is wrapped by the error of a server that was started and did not list its tools.
var ErrNoStart = errors.New("the server did not start")

// Install scans a spec again and starts a local server once. It then stores the server with its values
// sealed, and writes its entry and, for one of the catalogue's, its tools' effects. A remote server is not
// contacted, and is stored as disconnected. After an error nothing is stored, unless the result has a
// record.
func (in *Installer) Install(ctx context.Context, spec Spec, o Options) (Result, error) {
	return in.install(ctx, spec, o, func(vault.Tx) error { return nil })
}

// install calls the function also in the transaction that stores the server.
func (in *Installer) install(ctx context.Context, spec Spec, o Options, also func(vault.Tx) error) (Result, error) {
	record, err := in.planner.recordFor(&spec, "", o.NoProbe)
	if err != nil {
		return Result{}, err
	}
	unlock, err := in.lockName(ctx, spec.ID)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	free := func(tx vault.Tx) error { return o.checkPlace(tx, spec) }
	if err := in.vault.View(ctx, free); err != nil {
		return Result{}, err
	}
	entry, err := in.entries.prepareFor(ctx, spec)
	if err != nil {
		return Result{}, err
	}
	listing := o.Listing
	listed := record.Command != nil && !o.NoProbe
	if record.Command != nil { // The tools that a person was shown came from the version that is installed, so it is locked now.
		if err := in.packages.prepare(ctx, record, listed || listing.Tools != nil); err != nil {
			return Result{}, fmt.Errorf("%w: %w", ErrNoStart, err)
		}
	}
	if listed {
		if listing, err = in.lister.probe(ctx, record); err != nil {
			return Result{}, err
		}
	}
	// An earlier server of this name may have been only partly removed. Nothing of it passes to this one.
	if o.replaces == nil {
		if err := in.settings.dropSource(ctx, spec.ID); err != nil {
			return Result{}, err
		}
	}
	if err := in.settings.writeToolFilter(ctx, spec, o.By); err != nil {
		return Result{}, err
	}
	record.Created = in.now()
	if record.Updated, record.FromClient = record.Created, o.fromClient; o.replaces != nil {
		record.Created = o.replaces.Created
	}
	write := in.writer
	write.noSweep = o.noSweep
	err = write.save(ctx, &record, &source{Spec: spec, Saved: record.Updated}, auditOf(audit.ServerInstalled, record, o.By), func(tx vault.Tx) error {
		if err := free(tx); err != nil || o.replaces != nil {
			return err
		}
		return errors.Join(vault.Remove(tx, spec.ID), also(tx))
	})
	if err != nil {
		return Result{}, err
	}

	ctx = context.WithoutCancel(ctx) // The rest is quick, and the server would be incomplete without it.
	err = in.pinListing(ctx, record, listing, listed)
	if !spec.NoEntry {
		err = errors.Join(err, in.entries.Write(ctx, entry))
	}
	if err != nil {
		err = fmt.Errorf("server %s is stored, but not all that belongs to it; remove it and install it again: %w", spec.ID.Name, err)
	}
	return Result{Entry: entry, Record: record, Listed: listed}, err
}

// pinListing pins what a new server has listed, just now or in a trial. With a stand-in for a value
// it may have described its tools differently, so they are then pinned at first use.
func (in *Installer) pinListing(ctx context.Context, record server.Record, listing gate.Probe, justListed bool) error {
	if !justListed && (listing.Tools == nil || len(in.planner.variables.unset(record)) > 0) {
		return nil
	}
	err := in.lister.pin(ctx, record.ID, listing.Tools)
	in.lister.saveInstructions(ctx, record, listing.Instructions)
	return err
}

// checkPlace returns an error unless a spec's name is free, or is still that of the server which it replaces.
func (o Options) checkPlace(tx vault.Tx, spec Spec) error {
	if o.replaces != nil {
		record, err := vault.Server(tx, spec.ID)
		if err == nil && !record.Updated.Equal(o.replaces.Updated) {
			err = fmt.Errorf("server %s was changed meanwhile: try again", record.Name)
		}
		return cmp.Or(err, record.CheckOwn())
	}
	if isTaken(tx, spec.ID) {
		return errTaken(spec.ID)
	}
	return nil
}

// Tools starts or contacts a spec's server once, and returns its tools and instructions. It stores
// nothing.
func (in *Installer) Tools(ctx context.Context, spec Spec) (gate.Probe, error) {
	variables := in.planner.variables.of(spec.Candidate)
	record, err := in.planner.recordFor(&spec, "", false)
	if err := cmp.Or(err, variables.checkTriable(record)); err != nil {
		return gate.Probe{}, err
	}
	if record.Command != nil {
		if err := in.packages.prepare(ctx, record, true); err != nil {
			return gate.Probe{}, fmt.Errorf("%w: %w", ErrNoStart, err)
		}
	}
	listing, err := in.lister.probe(ctx, variables.forTrial(record))
	return listing, variables.explainUnset(record, err)
}
