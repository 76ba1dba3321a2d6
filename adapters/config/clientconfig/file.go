package clientconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/ports"
)

// File is one client's config. It implements [ports.ClientFile].
type File struct {
	editor *Editor
	client Client
	system System
	// project is empty for the user's own config.
	path, project string
	env           map[string]string
}

// Place implements [ports.ClientFile].
func (f *File) Place() ports.ClientPlace {
	return ports.ClientPlace{Client: f.client.Name, Title: f.client.Title, Path: f.path, Project: f.project}
}

// Read implements [ports.ClientFile].
func (f *File) Read(context.Context) ([]byte, error) {
	d, err := f.open(func(content []byte) []byte { return content })
	if err != nil {
		return nil, err
	}
	return d.masked.restore(d.text), nil
}

// open parses the part of the file that keep returns.
func (f *File) open(keep func(content []byte) []byte) (*textEdit, error) {
	content, err := read(f.path, manifest.MaxSize)
	if err != nil {
		return nil, withPath(f.path, err)
	}
	d, err := f.startEdit(keep(content), nil)
	return d, withPath(f.path, err)
}

func (f *File) startEdit(content []byte, paths [][]string) (*textEdit, error) {
	text, err := files.DecodeText(content)
	if err != nil {
		return nil, err
	}
	d, err := newTextEdit(f.client.format, text, paths)
	if err != nil {
		return nil, leftAlone(err)
	}
	return d, nil
}

// Servers implements [ports.ClientFile].
func (f *File) Servers(_ context.Context, options manifest.Options) ([]manifest.Server, error) {
	d, err := f.open(f.client.withoutState)
	if err != nil {
		return nil, err
	}
	options.Local = f.system.localFile(f.path, f.project)
	options.Local.Getenv = f.client.variables(f.system)
	options.InUse, options.Syntax, options.ParseRelay = true, f.client.syntax, f.editor.commandLine.Parse
	options.Withheld = f.client.withheld
	options.ServerMaps = slices.DeleteFunc(slices.Clone(f.client.serverMaps), func(path []string) bool { return slices.Contains(path, "*") })
	servers, err := manifest.Parse(d.masked.restore(d.says), options)
	if errors.Is(err, manifest.ErrNoServers) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if len(servers) == 1 && len(servers[0].Path) <= 1 && f.client.Name == "continue" { // Continue also reads a file that is only an entry.
		return nil, problem.New(problem.Invalid, "the file is a single entry, and Toolgate gates only those that have a name").With(
			problem.Advise(`put the entry into {"mcpServers": {"NAME": ...}}, which Continue reads too, and run set-up again`))
	}
	if servers = slices.DeleteFunc(servers, func(s manifest.Server) bool { return !f.isServerPath(s.Path) }); len(servers) == 0 {
		return nil, problem.New(problem.Invalid, "the file's servers are not where this client's config has them").With(
			problem.Advise("name the right client"), problem.Do("import the file", problem.ImportServers, "", "FILE"))
	}
	return servers, nil
}

// isServerPath reports whether the client looks for a server at a path of keys.
func (f *File) isServerPath(path []string) bool {
	return len(path) > 0 && slices.ContainsFunc(f.client.serverMaps, func(pattern []string) bool {
		return slices.EqualFunc(pattern, path[:len(path)-1], func(want, key string) bool { return want == "*" || want == key })
	})
}

// WouldChange implements [ports.ClientFile].
func (f *File) WouldChange(_ context.Context, entries []ports.EntryChange) (bool, error) {
	changes, err := f.editor.checkPlan(f.path, manifest.MaxSize, func(before []byte) ([]byte, error) {
		after, _, err := f.apply(before, entries)
		return after, err
	})
	return changes, withPath(f.path, err)
}

// Write implements [ports.ClientFile].
func (f *File) Write(ctx context.Context, entries []ports.EntryChange) error {
	save := func(path string, content []byte) error { return files.ReplaceUsers(path, content, fs.ModePerm) }
	return withPath(f.path, f.editor.rewrite(ctx, f.path, manifest.MaxSize, save, func(path string, before []byte) ([]byte, error) {
		after, swaps, err := f.apply(before, entries)
		if err != nil || after == nil {
			return nil, err
		}
		return after, f.record(ctx, path, before, after, swaps)
	}))
}

// apply returns the new content, or nil if there is nothing to change.
func (f *File) apply(content []byte, entries []ports.EntryChange) (after []byte, swaps []changedEntry, err error) {
	paths := slices.Clone(f.client.serverMaps)
	for _, entry := range entries {
		if entry.Path != nil {
			paths = append(paths, entry.Path)
		}
	}
	d, err := f.startEdit(content, paths)
	if err != nil {
		return nil, nil, err
	}
	newIn := f.mapFor(d.says)
	for _, entry := range entries {
		path := entry.Path
		if path == nil {
			path = append(slices.Clone(newIn), entry.Name)
		}
		old := d.get(path)
		if was := entry.Was.Reveal(); was == "" && old != nil || was != "" && !same(old, rawjson.Value(was)) {
			return nil, nil, fmt.Errorf("its entry %q has just been changed, or is there twice, so the file was left as it is; try again", entry.Name)
		}
		swap := f.swapFor(path, old, entry)
		if same(old, swap.After) {
			continue
		}
		d.scrub(path, entry.Secrets)
		d.put(path, swap.After)
		swaps = append(swaps, swap)
	}
	if swaps == nil {
		return nil, nil, nil
	} else if content == nil && f.client.mustExist {
		return nil, nil, fmt.Errorf("it does not exist yet; have %s make it, then try again", f.client.Title)
	}
	after, err = d.verified()
	return after, swaps, err
}

// mapFor returns where a new entry goes.
func (f *File) mapFor(root rawjson.Value) []string {
	for _, path := range f.client.serverMaps {
		if root.Get(path...) != nil {
			return path
		}
	}
	if path, found := f.client.newMapIn[filepath.Base(f.path)]; found {
		return path
	}
	return f.client.serverMaps[0]
}
