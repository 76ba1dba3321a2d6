package runtimes

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

// These lines enclose Toolgate's part of a workspace's .grok/config.toml.
const (
	blockStart = "# toolgate run rewrites what follows"
	blockEnd   = "# end of toolgate's entries"
)

func grok(host Host) program {
	return program{host: host, command: "grok", capabilities: ports.RuntimeCapabilities{HonorsToolTimeout: true}, envPatterns: "XAI_* GROK_*", configure: configureGrok}
}

func configureGrok(inv *invocation) error {
	userDir := inv.host.userFolder("GROK_HOME", ".grok")
	config, err := inv.userSettings(userDir, "config.toml")
	if err != nil {
		return err
	}
	others, err := grokInheritedServers(inv)
	if err != nil {
		return err
	}
	var servers rawjson.Object
	for _, name := range others {
		servers = servers.With(name, inv.disabledEntry())
	}
	for _, name := range inv.Servers {
		servers = servers.With(name, inv.withTimeouts(inv.entry(name)).Value())
		inv.addArgs("--allow", "MCPTool("+name+"__*)")
	}
	inv.addModel()
	inv.setenv("GROK_HOME", inv.Paths.State)
	inv.setenv("GROK_CLAUDE_MCPS_ENABLED", "false")
	inv.setenv("GROK_CURSOR_MCPS_ENABLED", "false")
	if err := inv.checkNoDollar(); err != nil {
		return err
	}
	return errors.Join(
		writeGrokEntries(inv, servers), writeTOML(inv.statePath("config.toml"), config.Without("mcp_servers", "plugins")),
		inv.copyLogin(filepath.Join(userDir, "auth.json"), "auth.json"), inv.promptAsArgument("-p"),
	)
}

// grokInheritedServers returns the names of the servers that Grok would load from the folders between
// the workspace and the root of its repository.
func grokInheritedServers(inv *invocation) ([]string, error) {
	names := slices.Clone(inv.Entries)
	for i, dir := range upToRepository(inv.Agent.Workspace) {
		for _, name := range []string{".mcp.json", filepath.Join(".cursor", "mcp.json"), filepath.Join(".grok", "config.toml")} {
			if i == 0 && filepath.Ext(name) == ".toml" {
				continue
			}
			text, err := ReadFileWithin(dir, name)
			if err != nil {
				return nil, err
			}
			settings, err := parseSettings(filepath.Join(dir, name), text)
			if err != nil {
				return nil, err
			}
			names = slices.Concat(names, namesIn(settings.Get("mcpServers")), namesIn(settings.Get("mcp_servers")))
		}
	}
	return names, nil
}

// upToRepository returns dir and its parents up to the root of its repository, or only dir if it is in
// none.
func upToRepository(dir string) (dirs []string) {
	for ; ; dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dirs
		} else if dir == filepath.Dir(dir) {
			return dirs[:1]
		}
	}
}

// writeGrokEntries rewrites Toolgate's block in the workspace's file, and keeps all that a person
// wrote. It refuses a file in which they have enabled a server.
func writeGrokEntries(inv *invocation, servers rawjson.Object) error {
	name := filepath.Join(".grok", "config.toml")
	file := filepath.Join(inv.Agent.Workspace, name)
	text, err := ReadFileWithin(inv.Agent.Workspace, name)
	if err != nil {
		return err
	}
	if before, rest, found := bytes.Cut(text, []byte(blockStart)); found {
		if _, after, closed := bytes.Cut(rest, []byte(blockEnd)); closed {
			text = slices.Concat(before, bytes.TrimLeft(after, "\r\n"))
		}
	}
	existing, err := parseSettings(file, text)
	if err != nil {
		return err
	}
	for _, m := range existing.Get("mcp_servers").Object() {
		if string(m.Value.Get("enabled")) != "false" || slices.Contains(inv.Servers, m.Name()) {
			return inv.ungatedServer(m.Name(), file)
		}
		servers = servers.Without(m.Name())
	}
	block, err := encodeTOML(rawjson.Object{}.With("mcp_servers", servers.Value()))
	if err != nil {
		return err
	}
	block = bytes.TrimPrefix(block, []byte("[mcp_servers]\n")) // TOML allows a table's header only once.
	text = fmt.Appendf(nil, "%s\n%s\n%s%s\n", bytes.TrimRight(text, "\r\n"), blockStart, block, blockEnd)
	if _, err := parseSettings(file, text); err != nil {
		return err
	}
	return inv.writeToWorkspace(name, text)
}
