package clientconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/configtext"
	"github.com/toolgate/toolgate/ports"
)

// Plugins implements [ports.Clients]. It knows those of Claude Code.
func (m *Machine) Plugins() (plugins []ports.ClientPlugin) {
	client, _ := FindClient("claude-code") // The name is in the table.
	own := cmp.Or(m.system.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(m.system.Home, ".claude"))
	index := filepath.Join(cmp.Or(m.system.Getenv("CLAUDE_CODE_PLUGIN_CACHE_DIR"), filepath.Join(own, "plugins")), "installed_plugins.json")
	place := ports.ClientPlace{Client: client.Name, Title: client.Title, Path: index}
	installed, err := readJSON(index)
	if err != nil {
		return []ports.ClientPlugin{{ClientPlace: place, Err: err}}
	} else if len(installed.Get("plugins").Object()) == 0 {
		return nil
	}
	settings := []string{filepath.Join(own, "settings.json")}
	for _, project := range slices.Backward(m.system.projects()) {
		settings = append(settings, filepath.Join(project, ".claude", "settings.json"), filepath.Join(project, ".claude", "settings.local.json"))
	}
	enabled := map[string]bool{}
	for _, path := range settings { // A later file outranks an earlier one.
		document, err := readJSON(path)
		if err != nil {
			place := place
			place.Path = path
			plugins = append(plugins, ports.ClientPlugin{ClientPlace: place, Err: err})
		}
		for _, plugin := range document.Get("enabledPlugins").Object() {
			enabled[plugin.Name()] = plugin.Value.IsTrue() || plugin.Value.IsArray()
		}
	}
	switchedOff := sync.OnceValue(func() []rawjson.Value {
		state, _ := readJSON(client.Path(m.system)) // The error is reported for the file's own entries.
		projects := m.system.projects()
		if len(projects) == 0 {
			return nil
		}
		return state.Get("projects", filepath.ToSlash(projects[len(projects)-1]), "disabledMcpServers").Elements()
	})
	for _, member := range installed.Get("plugins").Object() {
		if !enabled[member.Name()] {
			continue
		}
		installation := m.installationHere(member.Value)
		plugin := ports.ClientPlugin{ClientPlace: place, Name: member.Name(), Disable: []string{"claude", "plugin", "disable", member.Name()}}
		if plugin.Path, _ = installation.Get("installPath").Text(); plugin.Path == "" {
			continue
		}
		plugin.Servers, plugin.Err = m.pluginServers(plugin.Path, installation)
		name, _, _ := strings.Cut(plugin.Name, "@")
		plugin.Servers = slices.DeleteFunc(plugin.Servers, func(s manifest.Server) bool {
			return slices.ContainsFunc(switchedOff(), func(off rawjson.Value) bool { return off.Is("plugin:" + name + ":" + s.Path[len(s.Path)-1]) })
		})
		plugins = append(plugins, plugin)
	}
	return plugins
}

// installationHere picks among a plugin's installations: the present project's, or else the first.
// Before version 2 of the file, a plugin had one installation and no list.
func (m *Machine) installationHere(installations rawjson.Value) rawjson.Value {
	list := installations.Elements()
	if len(list) == 0 {
		return installations
	}
	return list[max(0, slices.IndexFunc(list, func(installation rawjson.Value) bool {
		project, _ := installation.Get("projectPath").Text()
		return slices.Contains(m.system.projects(), project)
	}))]
}

// pluginServers returns the servers in a plugin's .mcp.json, its manifest and its marketplace's entry.
// The last two have a map of servers, the path of a file with one, or a list of these.
func (m *Machine) pluginServers(dir string, installation rawjson.Value) ([]manifest.Server, error) {
	described, err := readJSON(filepath.Join(dir, ".claude-plugin", "plugin.json"))
	if err != nil {
		return nil, err
	}
	sources := []rawjson.Value{rawjson.String(".mcp.json")}
	for _, declared := range []rawjson.Value{described.Get("mcpServers"), installation.Get("entryDeclarations", "mcpServers")} {
		sources = append(append(sources, declared), declared.Elements()...)
	}
	var entries rawjson.Object
	for _, source := range sources {
		if path, isPath := source.Text(); isPath {
			if !filepath.IsLocal(path) || filepath.Ext(path) != ".json" {
				return nil, errors.New("it has servers in a bundle, or outside its folder")
			} else if source, err = readJSON(filepath.Join(dir, path)); err != nil {
				return nil, err
			}
		}
		if wrapped := source.Get(serversKey); wrapped != nil {
			source = wrapped
		}
		entries = append(entries, source.Object()...)
	}
	servers, err := manifest.Parse(rawjson.Object{}.With(serversKey, entries.Value()).Value(),
		manifest.Options{Syntax: manifest.Braces, InUse: true, ParseRelay: m.editor.commandLine.Parse})
	if errors.Is(err, manifest.ErrNoServers) {
		return nil, nil
	}
	return servers, err
}

// readJSON returns nil for a file that is missing or empty.
func readJSON(path string) (rawjson.Value, error) {
	text, err := read(path, manifest.MaxSize)
	if err == nil {
		text, err = files.DecodeText(text)
	}
	var document rawjson.Value
	if err == nil && len(bytes.TrimSpace(text)) > 0 {
		document, err = configtext.JSON(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return document, nil
}
