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
		host: host, command: "gemini", abilities: ports.RuntimeCapabilities{ReadOnly: true, HonorsToolTimeout: true}, configure: configureGemini,
		variables: "GEMINI_API_KEY* GEMINI_MODEL GOOGLE_API_KEY GOOGLE_GENAI_* GOOGLE_*_BASE_URL GOOGLE_CLOUD_PROJECT* GOOGLE_CLOUD_LOCATION",
	}
}

// configureGemini writes user settings: system ones are skipped unless root owns them.
func configureGemini(s *setup) error {
	own := filepath.Join(s.host.own("GEMINI_CLI_HOME", ""), ".gemini")
	settings, err := s.ownSettings(own, "settings.json")
	if err != nil {
		return err
	}
	var project rawjson.Object
	if s.readOnly {
		// It starts servers only in a folder that it trusts, and then runs that
		// folder's hooks too. So it starts in the run's, with the workspace beside it.
		s.dir = s.Paths.Shared
		s.add("--include-directories", s.Agent.Workspace, "--approval-mode", "default")
		settings = only(settings, "general", "model", "privacy", "telemetry", "security")
		settings = set(settings, "tools.core", rawjson.Encode([]string{"read_file", "list_directory", "glob", "grep_search", "google_web_search"}))
		for _, off := range []string{"hooksConfig.enabled", "skills.enabled", "experimental.enableAgents"} {
			settings = set(settings, off, rawjson.Encode(false))
		}
	} else if project, err = s.workspaceSettings(filepath.Join(".gemini", "settings.json")); err != nil {
		return err
	} else {
		s.add("--approval-mode", "auto_edit")
	}
	if project.Get("mcp").Get("serverCommand") != nil {
		return errors.New("mcp.serverCommand in the workspace's .gemini/settings.json cannot be gated: move that server to .mcp.json")
	}

	// The workspace's entries win by name, and its policies misread "_".
	names := s.named(strings.NewReplacer("_", "-").Replace, namesIn(project.Get("mcpServers"))...)
	var servers rawjson.Object
	allowed := settings.Get("tools").Get("allowed").Elements() // tools.core outranks an entry's trust
	for i, name := range names {
		entry := s.runEntry(s.Servers[i]).With("timeout", rawjson.Int(s.ToolTimeout.Milliseconds())).With("trust", rawjson.Encode(true))
		servers = servers.With(name, entry.Value())
		allowed = append(allowed, rawjson.String("mcp_"+name+"_*"))
	}
	settings = set(settings, "tools.allowed", rawjson.Array(allowed...))
	if len(names) == 0 { // an empty list allows all
		names = []string{filepath.Base(filepath.Dir(s.Paths.State))}
	}
	settings = set(settings.Without("mcp").With("mcpServers", servers.Value()), "general.enableAutoUpdate", rawjson.Encode(false))

	s.add("--allowed-mcp-server-names", strings.Join(names, ","), "--extensions", "none")
	s.addModel()
	s.setenv("GEMINI_CLI_HOME", s.Paths.State)
	s.setenv("GEMINI_CLI_TRUST_WORKSPACE", "true")
	err = errors.Join(s.checkLiteral(), write(s.state(".gemini", "settings.json"), settings.Value()), s.promptOnStdin())
	s.link(own, s.state(".gemini"), "GEMINI.md", "policies", "skills")
	for _, name := range []string{"oauth_creds.json", "google_accounts.json", ".env"} {
		err = errors.Join(err, s.borrowLogin(filepath.Join(own, name), filepath.Join(".gemini", name)))
	}
	return err
}
