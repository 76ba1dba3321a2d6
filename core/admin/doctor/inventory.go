package doctor

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// EntryState says whether the calls of a client's entry pass the gate.
type EntryState string

// The states.
const (
	// Gated starts Toolgate under an agent's rules. Its server or its program may be gone, which [Doctor.Check] reports.
	Gated EntryState = "gated"
	// Ungated reaches a server without those rules.
	Ungated EntryState = "ungated"
	// SwitchedOff is not used by its client.
	SwitchedOff EntryState = "switched_off"
)

// Entry is one server in a client's config.
type Entry struct {
	// ClientPlace also has a Project if the user's own config limits the entry to one.
	ports.ClientPlace
	// Name is the entry's name in the file, and may be any text.
	Name  string     `json:"name"`
	State EntryState `json:"state"`
	// Plugin names the client's plugin that brings the entry, if one does.
	Plugin string `json:"plugin,omitzero"`
	// Serves is the stored server of this home that a gated entry starts, if any. For the merged view it has only the agent.
	Serves server.ID `json:"-"`

	read          manifest.Server
	disablePlugin []string
}

// Inventory is what the clients on the user's machine have, for the user and for the present project.
type Inventory struct {
	Entries []Entry
	// Read are the configs that Entries come from, and Unread those whose entries are not known.
	Read   []ports.ClientPlace
	Unread []UnreadConfig
}

// UnreadConfig is a client's config that could not be read.
type UnreadConfig struct {
	ports.ClientPlace
	Err error
}

// Inventory reads every client's config and plugins. It is empty if the doctor has no Clients.
func (d *Doctor) Inventory(ctx context.Context) (inventory Inventory) {
	if d.Clients == nil {
		return inventory
	}
	files, _ := d.Clients.Files("") // Only a client's name can be wrong.
	for _, file := range slices.Concat(files, d.projectOnlyFiles(ctx, files)) {
		servers, err := file.Servers(ctx, manifest.Options{Wording: d.Wording})
		if err != nil {
			inventory.Unread = append(inventory.Unread, UnreadConfig{file.Place(), err})
			continue
		}
		inventory.Read = append(inventory.Read, file.Place())
		for _, s := range servers {
			inventory.Entries = append(inventory.Entries, d.entryOf(file.Place(), s))
		}
	}
	for _, plugin := range d.Clients.Plugins() {
		if plugin.Err != nil {
			inventory.Unread = append(inventory.Unread, UnreadConfig{plugin.ClientPlace, plugin.Err})
		}
		for _, s := range plugin.Servers {
			e := d.entryOf(plugin.ClientPlace, s)
			e.Plugin, e.disablePlugin = plugin.Name, plugin.Disable
			inventory.Entries = append(inventory.Entries, e)
		}
	}
	return inventory
}

// projectOnlyFiles returns the present project's configs of the clients that have been
// set up, and that are not among those found because they have no config of the user's own.
func (d *Doctor) projectOnlyFiles(ctx context.Context, found []ports.ClientFile) (more []ports.ClientFile) {
	seen := map[string]bool{"": true}
	for _, file := range found {
		seen[file.Place().Client] = true
	}
	written, _ := d.Clients.Written(ctx) // The check of the store reports why it cannot be read.
	for _, file := range written {
		if client := file.Place().Client; !seen[client] {
			seen[client] = true
			files, _ := d.Clients.Files(client) // Only a client's name can be wrong.
			more = append(more, slices.DeleteFunc(files, func(f ports.ClientFile) bool { return f.Place().Project == "" })...)
		}
	}
	return more
}

func (d *Doctor) entryOf(place ports.ClientPlace, s manifest.Server) Entry {
	place.Project = cmp.Or(s.Project, place.Project)
	e := Entry{ClientPlace: place, Name: s.Path[len(s.Path)-1], State: Gated, read: s}
	switch r := s.Relay; {
	case s.Obstacle.Reason == manifest.Disabled, s.Obstacle.Reason == registry.NothingToRun:
		e.State = SwitchedOff
	case r == nil, bridgesURL(r) && (r.Agent == "" || r.Server == ""): // Rules apply to a URL only under both names.
		e.State = Ungated
	case r.Wraps, filepath.IsAbs(r.Home) && r.Home != d.Paths.Home && !d.Disk.Same(r.Home, d.Paths.Home):
	default:
		e.Serves = server.ID{Agent: cmp.Or(r.Agent, agent.Default), Name: r.Server}
	}
	return e
}

func bridgesURL(r *manifest.Relay) bool { return !r.Stored && !r.Merged && !r.Wraps && !r.Scoped }

// Using returns the entries through which a client reaches a stored server.
func (i Inventory) Using(record server.Record) (entries []Entry) {
	for _, e := range i.Entries {
		if e.Serves == record.ID || e.Serves == (server.ID{Agent: record.Agent}) && record.Everywhere() {
			entries = append(entries, e)
		}
	}
	return entries
}

// Projects returns a project for each stored server that only projects' entries start. Only the user's
// own configs count, since any clone's file can name a stored server.
func (i Inventory) Projects() map[server.ID]string {
	projects := map[server.ID]string{}
	for _, e := range i.Entries {
		if !slices.ContainsFunc(i.Read, func(file ports.ClientPlace) bool { return file.Path == e.Path && file.Project == "" }) {
			continue
		}
		if _, seen := projects[e.Serves]; !seen || e.Project == "" {
			projects[e.Serves] = e.Project
		}
	}
	return projects
}

// Titles returns the clients whose configs were read, each once.
func (i Inventory) Titles() (titles []string) {
	for _, place := range i.Read {
		if !slices.Contains(titles, place.Title) {
			titles = append(titles, place.Title)
		}
	}
	return titles
}
