package install

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// Undone says what an undo did to the file and to the servers' data.
type Undone struct {
	ports.UndoResult
	// Notes say, by the name of a restored entry, where its server's data is.
	Notes map[string][]string
}

// Undo puts the file's entries back, and each local server's data where it looks
// when it runs without Toolgate. With dryRun it only says what that would do.
//
// The data goes first, so that after a crash, running again finishes the job.
func (s *Setup) Undo(ctx context.Context, dryRun bool) (Undone, error) {
	planned, err := s.File.Undo(ctx, true)
	if err != nil {
		return Undone{}, err
	}
	undone := Undone{UndoResult: planned, Notes: map[string][]string{}}
	entries, _ := s.File.Servers(ctx, s.Options) // without them, each server is looked for under its entry's name
	installs := s.Importer.Installs
	var done []server.ID
	for _, name := range planned.Restored {
		for _, id := range s.serversOf(name, entries) {
			if id.Check() == nil && !slices.Contains(done, id) {
				done = append(done, id)
				undone.Notes[name] = append(undone.Notes[name], installs.Homes.Export(installs.RecordOrID(ctx, id), dryRun)...)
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
		if relay := entry.Relay; relay != nil && relay.Stored && relay.Home == s.Importer.Installs.Home && entry.Path[len(entry.Path)-1] == name {
			ids = append(ids, server.ID{Agent: relay.Agent, Name: relay.Server})
		}
	}
	if ids == nil { // the entry was dropped along with its server
		return []server.ID{{Agent: s.Importer.Agent, Name: name}}
	}
	return ids
}
