package runtimes

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/core/rawjson"
)

// antigravity lacks HonorsToolTimeout, because no setting is known to lift its limit of 180 seconds
// for a call.
func antigravity(host Host) program {
	return program{host: host, command: "agy", envPatterns: "ANTIGRAVITY_* AGY_* GEMINI_API_KEY", configure: configureAntigravity}
}

func configureAntigravity(inv *invocation) error {
	folder := filepath.Join(".gemini", "antigravity-cli")
	settings, err := inv.userSettings(inv.host.UserHome, folder, "settings.json")
	if err != nil {
		return err
	}
	allowed := settings.Get("permissions").Get("allow").Elements()
	for _, name := range inv.Servers {
		allowed = append(allowed, rawjson.String("mcp("+name+"/*)"))
	}
	// Only a different HOME keeps it from loading the user's own servers.
	inv.setenv("HOME", inv.Paths.State)
	inv.setenv("USERPROFILE", inv.Paths.State)
	inv.linkUserFiles(inv.host.UserHome, inv.Paths.State, ".gitconfig")
	userFiles, _ := os.ReadDir(filepath.Join(inv.host.UserHome, folder))
	for _, file := range userFiles {
		if name := filepath.Join(folder, file.Name()); !file.IsDir() && (strings.Contains(file.Name(), "token") || strings.Contains(file.Name(), "auth")) {
			err = errors.Join(err, inv.copyLogin(filepath.Join(inv.host.UserHome, name), name))
		}
	}
	inv.addArgs("--print-timeout", inv.ToolTimeout.String()) // The default ends the whole run after five minutes.
	inv.addModel()
	return errors.Join(
		err, writeAntigravityEntries(inv), inv.promptAsArgument("-p"),
		writeFile(inv.statePath(folder, "settings.json"), setPath(settings, "permissions.allow", rawjson.Array(allowed...)).Value()),
	)
}

// writeAntigravityEntries replaces Toolgate's entries in the workspace's file. It refuses a file that
// has any other entry.
func writeAntigravityEntries(inv *invocation) error {
	name := filepath.Join(".agents", "mcp_config.json")
	config, err := inv.workspaceSettings(name)
	if err != nil {
		return err
	}
	for _, m := range config.Get("mcpServers").Object() {
		words := []string{""} // Toolgate may have moved, so only the arguments count.
		for _, arg := range m.Value.Get("args").Elements() {
			word, _ := arg.Text()
			words = append(words, word)
		}
		if relay := inv.host.CommandLine.Parse(words); relay == nil || !relay.Scoped {
			return inv.ungatedServer(m.Name(), filepath.Join(inv.Agent.Workspace, name))
		}
	}
	var servers rawjson.Object
	for _, server := range inv.Servers {
		servers = servers.With(server, inv.entry(server).With("timeoutSeconds", rawjson.Int(int64(inv.ToolTimeout.Seconds()))).Value())
	}
	text := jsontext.Value(config.With("mcpServers", servers.Value()).Value())
	if err := text.Indent(jsontext.WithIndent("  ")); err != nil {
		return err
	}
	return inv.writeToWorkspace(name, append(text, '\n'))
}
