package runtimes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/core/rawjson"
)

// antigravity is not patient: no setting is known for certain to lift its 180 seconds a call.
func antigravity(host Host) program {
	return program{host: host, command: "agy", variables: "ANTIGRAVITY_* AGY_* GEMINI_API_KEY", configure: configureAntigravity}
}

func configureAntigravity(s *setup) error {
	folder := filepath.Join(".gemini", "antigravity-cli")
	settings, err := s.ownSettings(s.host.UserHome, folder, "settings.json")
	if err != nil {
		return err
	}
	allowed := settings.Get("permissions").Get("allow").Elements()
	for _, name := range s.Servers {
		allowed = append(allowed, rawjson.String("mcp("+name+"/*)"))
	}
	// Nothing but the home moves the user's own servers out of its sight.
	s.setenv("HOME", s.Paths.State)
	s.setenv("USERPROFILE", s.Paths.State)
	s.link(s.host.UserHome, s.Paths.State, ".gitconfig")
	own, _ := os.ReadDir(filepath.Join(s.host.UserHome, folder))
	for _, file := range own {
		if name := filepath.Join(folder, file.Name()); !file.IsDir() && (strings.Contains(file.Name(), "token") || strings.Contains(file.Name(), "auth")) {
			err = errors.Join(err, s.borrowLogin(filepath.Join(s.host.UserHome, name), name))
		}
	}
	s.add("--print-timeout", s.ToolTimeout.String()) // its default ends the whole run after five minutes
	s.addModel()
	return errors.Join(
		err, writeAntigravityEntries(s), s.promptAsArgument("-p"),
		write(s.state(folder, "settings.json"), set(settings, "permissions.allow", rawjson.Array(allowed...)).Value()),
	)
}

// writeAntigravityEntries replaces only entries of its own, and so refuses any other.
func writeAntigravityEntries(s *setup) error {
	name := filepath.Join(".agents", "mcp_config.json")
	config, err := s.workspaceSettings(name)
	if err != nil {
		return err
	}
	for _, m := range config.Get("mcpServers").Object() {
		words := []string{""} // Toolgate may have moved, so only the arguments count.
		for _, arg := range m.Value.Get("args").Elements() {
			word, _ := arg.Text()
			words = append(words, word)
		}
		if relay := s.host.CommandLine.Parse(words); relay == nil || !relay.Scoped {
			return fmt.Errorf("the server %.64q in %s would not be gated: move it to .mcp.json, or add it with `toolgate import`",
				m.Name(), filepath.Join(s.Agent.Workspace, name))
		}
	}
	var servers rawjson.Object
	for _, server := range s.Servers {
		servers = servers.With(server, s.entry(server).With("timeoutSeconds", rawjson.Int(int64(s.ToolTimeout.Seconds()))).Value())
	}
	text := jsontext.Value(config.With("mcpServers", servers.Value()).Value())
	if err := text.Indent(jsontext.WithIndent("  ")); err != nil {
		return err
	}
	return s.writeWithin(name, append(text, '\n'))
}
