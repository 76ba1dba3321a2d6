package install

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// callTime is how long a client should wait for a call after it has been approved.
const callTime = 10 * time.Minute

// changesFile reports whether applying steps would change the file, or why it would fail.
func (s *Setup) changesFile(ctx context.Context, steps []SetupStep) (bool, error) {
	entries, err := s.entries(steps)
	if err != nil {
		return false, err
	}
	return s.File.WouldChange(ctx, entries)
}

// Apply stores the servers that [Setup.Try] has passed, notes in their steps what
// became of them, and then writes the file. It refuses if the file's entries or the
// agent's servers have changed since the review. It returns the keys of the entries
// whose secrets are also elsewhere in the file.
func (s *Setup) Apply(ctx context.Context, p SetupPlan, by string) (exposed []string, err error) {
	found, stored, err := s.current(ctx)
	if err := cmp.Or(err, plan.New(p.Changes, basisOf(found, stored)).Check(p.Digest)); err != nil {
		return nil, err
	}
	steps := p.Steps
	for i := range steps {
		if step := &steps[i]; step.Action == TakeOver && !step.repeats() {
			if err := s.store(ctx, step, by); err != nil {
				return nil, fmt.Errorf("store %s: %w\nThe client's config is as it was", step.Key, err)
			}
		}
	}
	entries, err := s.entries(steps)
	if err == nil {
		err = s.File.Write(ctx, entries)
	}
	if err != nil {
		return nil, err
	}
	text, err := s.File.Read(ctx)
	for _, entry := range entries {
		for _, found := range entry.Secrets {
			if bytes.Contains(text, []byte(found.Reveal())) && !slices.Contains(exposed, entry.Name) {
				exposed = append(exposed, entry.Name)
			}
		}
	}
	return exposed, err
}

func (s *Setup) store(ctx context.Context, step *SetupStep, by string) (err error) {
	var installed Result
	if step.Stored != nil {
		installed.Record = *step.Stored
	} else if installed, err = s.Importer.Servers.Installer.Install(ctx, step.Spec, Options{By: by, NoProbe: true, Listing: step.Probe}); err != nil {
		return err
	}
	if installed.Record.Usable() != nil {
		step.Unconnected = s.Importer.Connect(ctx, step.ImportItem, &installed.Record) != nil
	}
	if installed.Record.Command != nil { // It may have run without Toolgate since its private home was made, so its data is imported again.
		step.DataNotes, err = s.Importer.Servers.config.Homes.Import(ctx, installed.Record)
	}
	return err
}

func (s *Setup) entries(steps []SetupStep) (entries []ports.EntryChange, err error) {
	for _, step := range steps {
		entry := ports.EntryChange{
			Name: step.Key, Drop: step.Action == DropEntry, Path: step.Path, Was: step.Entry, Secrets: secretsOf(step), Timeout: s.ApprovalTTL + callTime,
		}
		switch step.Action {
		case LeaveAlone:
			continue
		case TakeOver, AddEntry, KeepEntry:
			start, err := EntryOf(s.Importer.Servers.config.CommandLine, step.Spec.ID, step.Command != nil || step.Stored != nil && step.Stored.Command != nil)
			if err != nil {
				return nil, err
			}
			entry.ClientEntry = start.ClientEntry
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Undone says what an undo did to the file and to the servers' data.
type Undone struct {
	ports.UndoResult
	// Notes say, by the name of a restored entry, where its server's data is.
	Notes map[string][]string
}

// Undo puts the file's entries back, and moves each local server's data to where it looks when it runs
// without Toolgate. With dryRun it only says what that would do.
//
// The data is moved first, so that after a crash, running again finishes the job.
func (s *Setup) Undo(ctx context.Context, dryRun bool) (Undone, error) {
	planned, err := s.File.Undo(ctx, true)
	if err != nil {
		return Undone{}, err
	}
	undone := Undone{UndoResult: planned, Notes: map[string][]string{}}
	entries, _ := s.File.Servers(ctx, s.Options) // If they cannot be read, each server is looked for under its entry's name.
	servers := s.Importer.Servers
	var done []server.ID
	for _, name := range planned.Restored {
		for _, id := range s.serversOf(name, entries) {
			if id.Check() == nil && !slices.Contains(done, id) {
				done = append(done, id)
				undone.Notes[name] = append(undone.Notes[name], servers.config.Homes.Export(servers.Records.recordOrID(ctx, id), dryRun)...)
			}
		}
	}
	if !dryRun {
		undone.UndoResult, err = s.File.Undo(ctx, false)
	}
	return undone, err
}

// serversOf returns the servers that the entries of one name start, in all projects.
func (s *Setup) serversOf(name string, entries []manifest.Server) (ids []server.ID) {
	for _, entry := range entries {
		if relay := entry.Relay; relay != nil && relay.Stored && relay.Home == s.Importer.Servers.config.Home && entry.Path[len(entry.Path)-1] == name {
			ids = append(ids, server.ID{Agent: relay.Agent, Name: relay.Server})
		}
	}
	if ids == nil { // The entry was dropped along with its server.
		return []server.ID{{Agent: s.Importer.Agent, Name: name}}
	}
	return ids
}
