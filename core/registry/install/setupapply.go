package install

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// callTime is how long a client should wait for a call after it has been approved.
const callTime = 10 * time.Minute

// checkFiles notes in each file whether its steps would change it, or why that would fail.
func (s *Setup) checkFiles(ctx context.Context, p *SetupPlan) {
	for _, file := range p.Files {
		if file.Problem != nil {
			continue
		}
		entries, err := s.entries(file.Steps)
		if file.Changes = false; err == nil && len(entries) > 0 {
			file.Changes, err = file.file.WouldChange(ctx, entries)
		}
		if err != nil {
			file.Problem, file.Changes = err, false
		}
	}
}

// Apply carries out a plan that a person has agreed to. It tries the servers that were waiting for their
// consent, stores those that work, and then writes the files. One that cannot be written gets a problem and
// does not stop the others. Apply refuses if the entries or the agent's servers have changed since the review.
func (s *Setup) Apply(ctx context.Context, p *SetupPlan, by string) error {
	if err := s.checkCurrent(ctx, p); err != nil {
		return err
	}
	if err := s.tryAll(ctx, p, func(planned *SetupServer) bool { return planned.Consent != nil }); err != nil {
		return err
	}
	if slices.ContainsFunc(p.Servers, func(planned *SetupServer) bool { return planned.Consent != nil && planned.Failure != nil }) {
		s.checkFiles(ctx, p)
	}
	for _, planned := range p.Servers {
		if planned.Failure == nil && slices.ContainsFunc(planned.steps, func(step *SetupStep) bool { return step.Action == TakeOver }) {
			if err := s.store(ctx, planned, by); err != nil {
				return fmt.Errorf("store %s: %w\nThe clients' configs are as they were", planned.Spec.ID.Name, err)
			}
		}
	}
	s.changeStored(ctx, p, by)
	s.Importer.Servers.Packages.sweep(ctx)
	var failed error
	for _, file := range p.Files {
		if file.Changes {
			file.Problem = s.write(ctx, file)
			failed = errors.Join(failed, file.Problem)
		}
	}
	if failed != nil {
		return problem.New(problem.Unavailable, "not every config was changed: %w", failed).With(problem.Advise("run the set-up again to finish it"))
	}
	s.findCopies(ctx, p)
	for _, hidden := range p.HiddenData {
		if err := s.giveHiddenData(ctx, hidden, by); err != nil {
			return fmt.Errorf("the configs are changed, but %s was not given its data: %w", hidden.Server, err)
		}
	}
	for _, name := range p.Restricted {
		if err := s.restrict(ctx, name); err != nil {
			return fmt.Errorf("the configs are changed, but %s is still offered everywhere: %w", name, err)
		}
	}
	return nil
}

func (s *Setup) checkCurrent(ctx context.Context, p *SetupPlan) error {
	var now setupBasis
	stored, err := s.Importer.Servers.Records.List(ctx, s.Importer.Agent)
	now.addServers(stored)
	for _, file := range p.Files {
		entries, _ := s.entriesOf(ctx, file.file) // One that can no longer be read has lost its entries.
		now.addEntries(entries)
	}
	return cmp.Or(err, plan.New(p.Changes, now).Check(p.Digest))
}

func (s *Setup) store(ctx context.Context, planned *SetupServer, by string) (err error) {
	var installed Result
	options := Options{By: by, NoProbe: true, Listing: planned.Probe, fromClient: !planned.inWorkspace, noSweep: true, replaces: planned.Replaces}
	if err := s.moveHome(planned); err != nil {
		return err
	}
	if planned.inherited != nil { // The rules come first, so that no call gets past them.
		inherit := func(owner *agent.Agent) (agent.Amendment, error) { return planned.inheritance(owner), nil }
		if err := s.Importer.Servers.Settings.Amend(ctx, s.Importer.Agent, by, inherit); err != nil {
			return err
		}
	}
	if planned.Stored != nil {
		installed.Record = *planned.Stored
	} else if installed, err = s.Importer.Servers.Installer.Install(ctx, planned.Spec, options); err != nil {
		return err
	}
	if needsConnecting(installed.Record) && planned.Remote != nil {
		planned.Unconnected = s.Importer.Connect(ctx, planned.ImportItem, &installed.Record) != nil
	}
	// It may have run without Toolgate since its private home was made, so its data is imported again.
	if homes := s.Importer.Servers.config.Homes; homes != nil && installed.Record.Command != nil {
		planned.DataNotes, err = homes.Import(ctx, installed.Record)
	}
	return err
}

func (s *Setup) write(ctx context.Context, file *SetupFile) error {
	entries, err := s.entries(file.Steps)
	if err == nil {
		err = file.file.Write(ctx, entries)
	}
	if err != nil {
		return err
	}
	text, err := file.file.Read(ctx)
	for _, entry := range entries {
		if slices.ContainsFunc(entry.Secrets, func(found secret.Text) bool { return bytes.Contains(text, []byte(found.Reveal())) }) {
			file.Exposed = append(file.Exposed, entry.Name)
		}
	}
	return err
}

func (s *Setup) entries(steps []*SetupStep) (entries []ports.EntryChange, err error) {
	for _, step := range steps {
		entry := ports.EntryChange{
			Name: step.Key, Path: step.Path, Was: step.Entry, Committed: step.Committed, Secrets: secretsOf(step), Timeout: s.ApprovalTTL + callTime,
		}
		switch step.Action {
		case LeaveAlone:
			continue
		case DropEntry, TakeBack, DropPrivate, DropMoved:
			entry.Drop = true
		case TakeOver, AddEntry, KeepEntry:
			start, err := EntryOf(s.Importer.Servers.config.CommandLine, step.Spec.ID, step.Command != nil || step.Stored != nil && step.Stored.Command != nil)
			if err != nil {
				return nil, err
			}
			entry.ClientEntry, entry.Pass, entry.Unset = start.ClientEntry, step.passedOn(), step.unset
		case KeepMerged:
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Undone says what an undo did to one file and to its servers' data.
type Undone struct {
	ports.ClientPlace
	ports.UndoResult
	// Notes say, by the name of a restored entry, where its server's data is, and what it lacks of the stored server.
	Notes map[string][]string `json:"notes,omitempty"`
}

// Undo puts back the entries of every config that the request covers, and moves each local server's data to
// where it looks when it runs without Toolgate. With dryRun it only says what that would do. A file
// that fails does not stop the others.
//
// The data is moved first, so that after a crash, running again finishes the job.
func (s *Setup) Undo(ctx context.Context, req SetupRequest, dryRun bool) (all []Undone, failed error) {
	files, err := s.Files(req)
	if err != nil {
		return nil, err
	}
	if req.File == "" {
		written, err := s.Clients.Written(ctx)
		failed, files = err, append(files, written...)
	}
	seen, moved := map[string]bool{}, map[server.ID]bool{}
	for _, file := range files {
		place := file.Place()
		if seen[place.Path] || req.Client != "" && place.Client != req.Client {
			continue
		}
		seen[place.Path] = true
		history, err := file.History(ctx)
		if history.Written {
			var undone Undone
			if undone, err = s.undoFile(ctx, file, moved, dryRun); err == nil {
				all = append(all, undone)
			}
		}
		failed = errors.Join(failed, err)
	}
	if all == nil && failed == nil {
		return nil, problem.New(problem.NotFound, "this home holds no backup of such a config, so there is nothing to undo")
	}
	return all, failed
}

func (s *Setup) undoFile(ctx context.Context, file ports.ClientFile, moved map[server.ID]bool, dryRun bool) (undone Undone, err error) {
	undone = Undone{ClientPlace: file.Place(), Notes: map[string][]string{}}
	if undone.UndoResult, err = file.Undo(ctx, true); err != nil {
		return undone, err
	}
	servers, started := s.Importer.Servers, map[string][]server.ID{}
	entries, unreadable := s.entriesOf(ctx, file)
	for _, entry := range entries {
		if relay, key := entry.Relay, ports.EntryLabel(entry.Path); relay != nil && relay.Stored && relay.Home == servers.config.Home {
			started[key] = append(started[key], server.ID{Agent: relay.Agent, Name: relay.Server})
		}
	}
	outdated, err := s.noteRestored(ctx, file, undone.Restored, dryRun)
	if err != nil {
		return undone, err
	}
	for name, note := range outdated {
		undone.Notes[name] = append(undone.Notes[name], note)
	}
	for _, name := range undone.Restored {
		ids := started[name]
		key, _, _ := strings.Cut(name, " (in ")
		// An entry that was dropped along with its server, or that cannot be read, most likely had the server's name.
		if guess := (server.ID{Agent: s.Importer.Agent, Name: key}); ids == nil && (unreadable != nil || servers.Records.recordOrID(ctx, guess).Status == "") {
			ids = append(ids, guess)
		}
		for _, id := range ids {
			if servers.config.Homes != nil && id.Check() == nil && !moved[id] {
				moved[id] = true
				undone.Notes[name] = append(undone.Notes[name], servers.config.Homes.Export(servers.Records.recordOrID(ctx, id), dryRun)...)
			}
		}
	}
	if !dryRun {
		undone.UndoResult, err = file.Undo(ctx, false)
	}
	return undone, err
}
