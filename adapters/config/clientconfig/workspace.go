package clientconfig

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/ports"
)

const serversKey = "mcpServers"

// change returns a document's new text.
type change func(*jsonDocument) ([]byte, error)

// Check implements [ports.ClientConfig].
func (e *Editor) Check(_ context.Context, path, name string, entry ports.ClientEntry) error {
	_, err := e.checkPlan(path, maxFileSize, func(before []byte) ([]byte, error) { return plan(before, e.put(name, entry)) })
	return withPath(path, err)
}

// Put implements [ports.ClientConfig].
func (e *Editor) Put(ctx context.Context, path, name string, entry ports.ClientEntry) error {
	return withPath(path, e.edit(ctx, path, e.put(name, entry)))
}

// Delete implements [ports.ClientConfig].
func (e *Editor) Delete(ctx context.Context, path, name, agent string) error {
	return withPath(path, e.edit(ctx, path, func(d *jsonDocument) ([]byte, error) {
		if err := e.checkOwner(d, name, agent); err != nil {
			return nil, err
		}
		return d.edit(func(draft *textEdit) { draft.put([]string{serversKey, name}, nil) })
	}))
}

func (e *Editor) put(name string, entry ports.ClientEntry) change {
	return func(d *jsonDocument) ([]byte, error) {
		agent := e.commandLine.Parse(append([]string{entry.Command}, entry.Args...)).Agent
		if err := e.checkOwner(d, name, agent); err != nil {
			return nil, err
		}
		if member(d.servers, name) == nil && e.hasMergedEntry(d, agent) { // A second entry would offer each tool twice.
			return d.text, nil
		}
		return d.edit(func(draft *textEdit) { putEntry(draft, name, entry) })
	}
}

func (e *Editor) edit(ctx context.Context, path string, change change) error {
	return e.rewrite(ctx, path, maxFileSize, files.Replace, func(path string, before []byte) ([]byte, error) {
		after, err := plan(before, change)
		if err != nil || after == nil {
			return nil, err
		}
		if err := e.saveBackup(ctx, path, before); err != nil {
			return nil, fmt.Errorf("keep a backup: %w", err)
		}
		return after, nil
	})
}

// Sync brings an agent's entries into line with its servers, in one edit. The map has the entry
// of each server by its name. An entry whose server is gone is removed, and one that starts the
// wrong kind of relay is rewritten. A server without an entry gets one if isNew says so. A name
// that is taken is reported, and does not stop the rest.
func (e *Editor) Sync(ctx context.Context, path, agent string, entries map[string]ports.ClientEntry, isNew func(server string) bool) error {
	var taken error
	err := e.edit(ctx, path, func(d *jsonDocument) ([]byte, error) {
		taken = nil
		return d.edit(func(draft *textEdit) {
			reached := e.syncOwn(d, draft, agent, entries)
			merged := e.hasMergedEntry(d, agent)
			for _, name := range slices.Sorted(maps.Keys(entries)) {
				if reached[name] || !isNew(name) {
					continue
				}
				if err := e.checkOwner(d, name, agent); err != nil {
					taken = errors.Join(taken, err)
				} else if !merged || draft.get([]string{serversKey, name}) != nil {
					putEntry(draft, name, entries[name])
				}
			}
		})
	})
	return withPath(path, cmp.Or(err, taken))
}

// syncOwn removes or rewrites the entries that an agent has, and returns the servers that they name.
func (e *Editor) syncOwn(d *jsonDocument, draft *textEdit, agent string, entries map[string]ports.ClientEntry) (reached map[string]bool) {
	reached = map[string]bool{}
	for _, m := range members(d.servers) {
		name := stringOf(&m.Name)
		if e.checkOwner(d, name, agent) != nil {
			continue
		}
		args := arguments(&m.Value)
		server := e.commandLine.Parse(append([]string{""}, args...)).Server
		switch entry, stays := entries[server]; {
		case !stays:
			draft.put([]string{serversKey, name}, nil)
		case !slices.Contains(args, entry.Args[0]):
			putEntry(draft, name, entry)
		}
		reached[server] = true
	}
	return reached
}

// checkOwner returns nil if the name is free or this agent's.
func (e *Editor) checkOwner(d *jsonDocument, name, agent string) error {
	at, found := d.indexes[d.servers][name]
	if !found {
		return nil
	}
	entry := &members(d.servers)[at].Value
	var whose string
	switch its := e.commandLine.Parse(append([]string{""}, arguments(entry)...)); { // The program may have moved, so only the arguments count.
	case its == nil || !its.Stored || its.Agent == "" || its.Home == "":
		whose = "was not written by Toolgate, or its arguments were changed"
	case !sameFolder(its.Home, e.home):
		whose = fmt.Sprintf("belongs to the Toolgate home %q", its.Home)
	case its.Agent != agent:
		whose = fmt.Sprintf("belongs to agent %q", its.Agent)
	default:
		return nil
	}
	return fmt.Errorf("%w: the entry %q on line %d %s; use another name, or rename or remove that entry", ports.ErrForeignEntry, name, d.line(entry.StartOffset), whose)
}

// hasMergedEntry reports whether a document has the agent's merged entry.
func (e *Editor) hasMergedEntry(d *jsonDocument, agent string) bool {
	found, _ := manifest.Parse(d.text, manifest.Options{InUse: true, ParseRelay: e.commandLine.Parse}) // A file that does not parse has no such entry.
	return slices.ContainsFunc(found, func(s manifest.Server) bool {
		return s.Merges(agent) && s.Path[0] == serversKey && (s.Relay.Home == "" || sameFolder(s.Relay.Home, e.home))
	})
}

func sameFolder(a, b string) bool {
	if filepath.Clean(a) == filepath.Clean(b) {
		return true
	}
	resolvedA, errA := files.Resolve(a)
	resolvedB, errB := files.Resolve(b)
	return errA == nil && errB == nil && resolvedA == resolvedB
}

func parse(text []byte) (*jsonDocument, error) {
	d, err := parseJSON(text)
	if err != nil {
		return nil, leftAlone(err)
	}
	if _, err := d.checkObject(d.root, "the file"); err != nil {
		return nil, err
	}
	if d.servers = member(d.root, serversKey); d.servers != nil {
		d.indexes[d.servers], err = d.checkObject(d.servers, serversKey)
	}
	return d, err
}

// putEntry adds an entry, or updates its command and args.
func putEntry(draft *textEdit, name string, entry ports.ClientEntry) {
	path := []string{serversKey, name}
	draft.put(path, draft.get(path).Object().With("command", rawjson.String(entry.Command)).With("args", rawjson.Encode(entry.Args)).Value())
}

// edit returns the text with the edits that a function makes to its servers.
func (d *jsonDocument) edit(makeEdits func(draft *textEdit)) ([]byte, error) {
	draft, err := newTextEdit(jsonFormat{}, d.text, [][]string{{serversKey}})
	if err != nil {
		return nil, err
	}
	makeEdits(draft)
	return draft.verified()
}

// plan returns what to replace a file's content with, or nil to leave it.
func plan(before []byte, change change) ([]byte, error) {
	text, err := files.DecodeText(before)
	if err != nil {
		return nil, err
	}
	d, err := parse(text)
	if err != nil {
		return nil, err
	}
	after, err := change(d)
	if err != nil || bytes.Equal(after, d.text) {
		return nil, err
	}
	if len(after) > maxFileSize && len(after) > len(before) {
		return nil, tooLarge(maxFileSize)
	}
	return after, nil
}
