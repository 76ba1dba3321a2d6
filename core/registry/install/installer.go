package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/relay/merge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Options say how to install.
type Options struct {
	// By is the person who acts, for the audit log.
	By string
	// NoProbe saves a local server without starting it once.
	NoProbe bool
	// Offer is kept in place of that start's, for a person who has been shown its tools.
	Offer gate.Probe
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

// Install scans a plan again, starts a local server once, and stores it with its
// values sealed, its entry and, if it is one of the catalogue's, its settings. A
// hosted server is not contacted: it is stored disconnected. After an error
// nothing is stored, unless the outcome has a record.
func (in *Installer) Install(ctx context.Context, plan Spec, o Options) (Result, error) {
	return in.install(ctx, plan, o, func(vault.Tx) error { return nil })
}

// install runs also in the transaction that stores the server.
func (in *Installer) install(ctx context.Context, plan Spec, o Options, also func(vault.Tx) error) (Result, error) {
	record, err := in.prepare(&plan, "", o.NoProbe)
	if err != nil {
		return Result{}, err
	}
	unlock, err := in.lockName(ctx, plan.ID)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	free := func(tx vault.Tx) error {
		if isTaken(tx, plan.ID) {
			return errTaken(plan.ID)
		}
		return nil
	}
	if err := in.Vault.View(ctx, free); err != nil {
		return Result{}, err
	}
	entry, err := in.entryFor(ctx, plan)
	if err != nil {
		return Result{}, err
	}
	offer := o.Offer
	listed := record.Command != nil && !o.NoProbe
	if record.Command != nil { // tools that a person was shown came from a version that is here already
		if err := in.preparePackage(ctx, record, listed || offer.Tools != nil); err != nil {
			return Result{}, fmt.Errorf("%w: %w", ErrNoStart, err)
		}
	}
	if listed {
		if offer, err = in.peek(ctx, record); err != nil {
			return Result{}, err
		}
	}
	// Nothing of an earlier namesake, whose removal may have been cut short, passes to this one.
	if err := in.forgetSource(ctx, plan.ID); err != nil {
		return Result{}, err
	}
	if err := in.restrict(ctx, plan, o.By); err != nil {
		return Result{}, err
	}
	record.Created = in.Now()
	record.Updated = record.Created
	err = in.save(ctx, &record, &source{Plan: plan, Saved: record.Updated}, auditOf(audit.ServerInstalled, record, o.By), func(tx vault.Tx) error {
		if err := free(tx); err != nil {
			return err
		}
		return errors.Join(vault.Remove(tx, plan.ID), also(tx))
	})
	if err != nil {
		return Result{}, err
	}

	ctx = context.WithoutCancel(ctx) // the rest is quick, and the server is not whole without it
	err = in.grant(ctx, plan, func(string) bool { return true })
	if listed || offer.Tools != nil {
		err = errors.Join(err, in.pin(ctx, plan.ID, offer.Tools))
		merge.SaveInstructions(ctx, in.Vault, in.Agents, record, offer.Instructions)
	}
	if !plan.NoEntry {
		err = errors.Join(err, in.WriteEntry(ctx, entry))
	}
	if err != nil {
		err = fmt.Errorf("server %s is stored, but not all that belongs to it; remove it and install it again: %w", plan.ID.Name, err)
	}
	return Result{Entry: entry, Record: record, Listed: listed}, err
}

// prepare trusts no earlier scan, since a caller can change a plan. A server
// that is not to be started now may have a program that is installed later. It
// runs in dir, if that is set.
func (in *Installer) prepare(plan *Spec, dir string, noProbe bool) (record server.Record, err error) {
	if plan.Scan, err = Scan(plan.Candidate, plan.Values, in.Machine); err != nil {
		return record, err
	}
	if err := errors.Join(plan.ID.Check(), plan.Err()); err != nil {
		return record, err
	}
	if record, err = plan.resolve(); err != nil || record.Command == nil {
		return record, err
	}
	record.Command.Dir = cmp.Or(dir, record.Command.Dir)
	switch anchored, err := in.Anchor(*record.Command); {
	case err == nil:
		record.Command = &anchored
	case !noProbe:
		return record, fmt.Errorf("%w: %w", ErrNoStart, err)
	}
	return record, nil
}

func (in *Installer) lockName(ctx context.Context, id server.ID) (unlock func(), err error) {
	return in.Locks.Lock(ctx, "install/"+strings.ToLower(id.Key()))
}

func (in *Installer) entryFor(ctx context.Context, plan Spec) (Entry, error) {
	local := plan.Candidate.Command != nil
	if !plan.NoEntry {
		return in.PlanEntry(ctx, plan.ID, local)
	}
	if _, err := in.Agent(plan.ID.Agent); err != nil {
		return Entry{}, err
	}
	return in.EntryOf(plan.ID, local)
}

func auditOf(event audit.Event, record server.Record, by string) audit.Record {
	entry := audit.Record{Event: event, Agent: record.Agent, Server: record.Name, By: by}
	if record.Remote != nil {
		entry.Host = record.Remote.Host()
	}
	return entry
}
