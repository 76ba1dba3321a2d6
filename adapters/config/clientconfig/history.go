package clientconfig

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// History implements [ports.ClientFile].
func (f *File) History(ctx context.Context) (history ports.SetupHistory, err error) {
	writes, err := f.journal(ctx)
	history.Written = len(writes) > 0
	written := map[string]rawjson.Value{}
	for _, w := range writes {
		for _, s := range w.Swaps {
			before, after := rawjson.Value(s.Before), rawjson.Value(s.After)
			if len(before) == 0 || len(after) == 0 {
				history.Added = slices.DeleteFunc(history.Added, func(added []string) bool { return slices.Equal(added, s.Path) })
			}
			history.Gated = f.withSwap(history.Gated, s, written[s.name()])
			written[s.name()] = after
			switch {
			case w.Client != "" || len(after) == 0:
			case len(before) == 0:
				history.Added = append(history.Added, s.Path)
			case !sameArguments(before, after):
				if relay := f.relayOf(after); relay != nil {
					history.Taken = append(history.Taken, *relay)
				}
			}
		}
	}
	return history, err
}

// withSwap returns the gated entries as they are after a swap. Previous is what set-up had last written in its place.
func (f *File) withSwap(gated []ports.GatedEntry, s changedEntry, previous rawjson.Value) []ports.GatedEntry {
	entry := ports.GatedEntry{Path: s.Path}
	if at := slices.IndexFunc(gated, func(e ports.GatedEntry) bool { return slices.Equal(e.Path, s.Path) }); at >= 0 {
		entry = gated[at]
		gated = slices.Delete(gated, at, at+1)
	}
	relay := f.relayOf(s.After)
	if relay == nil {
		return gated
	}
	if entry.Relay = *relay; len(s.Before) > 0 && f.relayOf(s.Before) == nil {
		entry.Was = secret.New(string(s.Before))
	} else if !entry.Was.IsZero() && len(s.Before) > 0 && sameArguments(s.Before, previous) { // An undo keeps what the user has added to the gated entry.
		entry.Was = secret.New(string(reverted(s.Before, rawjson.Value(entry.Was.Reveal()), previous)))
	}
	if project := filepath.FromSlash(ports.ProjectOfEntry(s.Path)); project != "" && !exists(project) {
		entry.GoneProject = project
	}
	return append(gated, entry)
}

// relayOf returns the relay that an entry starts, if it starts one.
func (f *File) relayOf(entry rawjson.Value) *manifest.Relay {
	for _, value := range slices.Concat(entry.Get("command").Elements(), []rawjson.Value{entry.Get("command"), entry.Get("cmd"), entry.Get("transport", "command")}) {
		if program, isText := value.Text(); isText {
			return f.editor.commandLine.Parse(append([]string{program}, argumentsOf(entry)...))
		}
	}
	return nil
}

// Written implements [ports.Clients].
func (m *Machine) Written(ctx context.Context) (found []ports.ClientFile, err error) {
	var all [][]journalEntry
	err = m.editor.vault.View(ctx, func(tx vault.Tx) (err error) {
		all, err = journals.List(tx, "")
		return err
	})
	for _, writes := range all {
		if at := slices.IndexFunc(writes, func(w journalEntry) bool { return w.Client != "" }); at >= 0 {
			file, err := m.fileAt(writes[at].Client, writes[at].Path)
			if err != nil {
				return nil, err
			}
			found = append(found, asFound(file))
		}
	}
	return found, err
}
