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
	return program{host: host, command: "grok", abilities: ports.RuntimeCapabilities{HonorsToolTimeout: true}, variables: "XAI_* GROK_*", configure: configureGrok}
}

func configureGrok(s *setup) error {
	own := s.host.own("GROK_HOME", ".grok")
	config, err := s.ownSettings(own, "config.toml")
	if err != nil {
		return err
	}
	others, err := grokWouldLoad(s)
	if err != nil {
		return err
	}
	var servers rawjson.Object
	for _, name := range others {
		servers = servers.With(name, s.switchedOff())
	}
	for _, name := range s.Servers {
		servers = servers.With(name, s.withTimeouts(s.entry(name)).Value())
		s.add("--allow", "MCPTool("+name+"__*)")
	}
	s.addModel()
	s.setenv("GROK_HOME", s.Paths.State)
	s.setenv("GROK_CLAUDE_MCPS_ENABLED", "false")
	s.setenv("GROK_CURSOR_MCPS_ENABLED", "false")
	if err := s.checkLiteral(); err != nil {
		return err
	}
	return errors.Join(
		writeGrokEntries(s, servers), writeTOML(s.state("config.toml"), config.Without("mcp_servers", "plugins")),
		s.borrowLogin(filepath.Join(own, "auth.json"), "auth.json"), s.promptAsArgument("-p"),
	)
}

// grokWouldLoad names the servers of the files from the workspace up to its repository's root.
func grokWouldLoad(s *setup) ([]string, error) {
	names := slices.Clone(s.Entries)
	for i, dir := range upToRepository(s.Agent.Workspace) {
		for _, name := range []string{".mcp.json", filepath.Join(".cursor", "mcp.json"), filepath.Join(".grok", "config.toml")} {
			if i == 0 && filepath.Ext(name) == ".toml" {
				continue
			}
			text, err := ReadWithin(dir, name)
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

// writeGrokEntries leaves all that a person wrote, and so refuses a server of theirs.
func writeGrokEntries(s *setup, servers rawjson.Object) error {
	name := filepath.Join(".grok", "config.toml")
	file := filepath.Join(s.Agent.Workspace, name)
	text, err := ReadWithin(s.Agent.Workspace, name)
	if err != nil {
		return err
	}
	if before, rest, found := bytes.Cut(text, []byte(blockStart)); found {
		if _, after, closed := bytes.Cut(rest, []byte(blockEnd)); closed {
			text = slices.Concat(before, bytes.TrimLeft(after, "\r\n"))
		}
	}
	theirs, err := parseSettings(file, text)
	if err != nil {
		return err
	}
	for _, m := range theirs.Get("mcp_servers").Object() {
		if string(m.Value.Get("enabled")) != "false" || slices.Contains(s.Servers, m.Name()) {
			return fmt.Errorf("the server %.64q in %s would not be gated: move it to .mcp.json, or add it with `toolgate import`", m.Name(), file)
		}
		servers = servers.Without(m.Name())
	}
	block, err := encodeTOML(rawjson.Object{}.With("mcp_servers", servers.Value()))
	if err != nil {
		return err
	}
	block = bytes.TrimPrefix(block, []byte("[mcp_servers]\n")) // a table may be opened only once
	text = fmt.Appendf(nil, "%s\n%s\n%s%s\n", bytes.TrimRight(text, "\r\n"), blockStart, block, blockEnd)
	if _, err := parseSettings(file, text); err != nil {
		return err
	}
	return s.writeWithin(name, text)
}
