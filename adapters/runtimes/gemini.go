package runtimes

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

func gemini(host Host) program {
	return program{
		host: host, command: "gemini", capabilities: ports.RuntimeCapabilities{ReadOnly: true, HonorsToolTimeout: true}, configure: configureGemini,
		envPatterns: "GEMINI_API_KEY* GEMINI_MODEL GOOGLE_API_KEY GOOGLE_GENAI_* GOOGLE_*_BASE_URL GOOGLE_CLOUD_PROJECT* GOOGLE_CLOUD_LOCATION",
	}
}

// configureGemini writes user settings, because Gemini CLI ignores system settings unless root owns
// them.
func configureGemini(inv *invocation) error {
	userDir := filepath.Join(inv.host.userFolder("GEMINI_CLI_HOME", ""), ".gemini")
	settings, err := inv.userSettings(userDir, "settings.json")
	if err != nil {
		return err
	}
	var project rawjson.Object
	if inv.readOnly {
		// Gemini CLI starts servers only in a folder that it trusts, and then runs that folder's hooks
		// too. So it starts in the run's folder, and gets the workspace as an additional one.
		inv.dir = inv.Paths.Shared
		inv.addArgs("--include-directories", inv.Agent.Workspace, "--approval-mode", "default")
		settings = keepOnly(settings, "general", "model", "privacy", "telemetry", "security")
		settings = setPath(settings, "tools.core", rawjson.Encode([]string{"read_file", "list_directory", "glob", "grep_search", "google_web_search"}))
		for _, off := range []string{"hooksConfig.enabled", "skills.enabled", "experimental.enableAgents"} {
			settings = setPath(settings, off, rawjson.Encode(false))
		}
	} else if project, err = inv.workspaceSettings(filepath.Join(".gemini", "settings.json")); err != nil {
		return err
	} else {
		inv.addArgs("--approval-mode", "auto_edit")
	}
	if project.Get("mcp").Get("serverCommand") != nil {
		return errors.New("mcp.serverCommand in the workspace's .gemini/settings.json cannot be gated: move that server to .mcp.json")
	}

	// An entry in the workspace's settings would override ours of the same name, and Gemini CLI's
	// policies misread "_" in a server's name.
	names := inv.uniqueNames(strings.NewReplacer("_", "-").Replace, namesIn(project.Get("mcpServers"))...)
	var servers rawjson.Object
	allowed := settings.Get("tools").Get("allowed").Elements() // Once tools.core is set, an entry's trust setting is not enough.
	for i, name := range names {
		entry := inv.entryWithSocket(inv.Servers[i]).With("timeout", rawjson.Int(inv.ToolTimeout.Milliseconds())).With("trust", rawjson.Encode(true))
		servers = servers.With(name, entry.Value())
		allowed = append(allowed, rawjson.String("mcp_"+name+"_*"))
	}
	settings = setPath(settings, "tools.allowed", rawjson.Array(allowed...))
	if len(names) == 0 { // An empty list would allow every server, so it gets a name that no server has.
		names = []string{filepath.Base(filepath.Dir(inv.Paths.State))}
	}
	settings = setPath(settings.Without("mcp").With("mcpServers", servers.Value()), "general.enableAutoUpdate", rawjson.Encode(false))

	inv.addArgs("--allowed-mcp-server-names", strings.Join(names, ","), "--extensions", "none")
	inv.addModel()
	inv.answer.errorPrefix = "[ERROR] "
	inv.setenv("GEMINI_CLI_HOME", inv.Paths.State)
	inv.setenv("GEMINI_CLI_TRUST_WORKSPACE", "true")
	err = errors.Join(inv.checkNoDollar(), writeFile(inv.statePath(".gemini", "settings.json"), settings.Value()), inv.promptOnStdin())
	inv.linkUserFiles(userDir, inv.statePath(".gemini"), "GEMINI.md", "policies", "skills")
	for _, name := range []string{"oauth_creds.json", "google_accounts.json", ".env"} {
		err = errors.Join(err, inv.copyLogin(filepath.Join(userDir, name), filepath.Join(".gemini", name)))
	}
	return err
}
