package runtimes

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

func codex(host Host) program {
	return program{
		host: host, command: "codex", abilities: ports.RuntimeCapabilities{ReadOnly: true, HonorsToolTimeout: true}, configure: configureCodex,
		variables: "OPENAI_* CODEX_API_KEY CODEX_CA_CERTIFICATE",
	}
}

func configureCodex(s *setup) error {
	own := s.host.own("CODEX_HOME", ".codex")
	config, err := s.ownSettings(own, "config.toml")
	if err != nil {
		return err
	}
	system, err := s.ownSettings("/etc/codex/config.toml")
	if err != nil {
		return err
	}
	provider, _ := config.Get("model_provider").Text()
	if key, named := config.Get("model_providers").Get(provider, "env_key").Text(); named {
		s.env = append(s.env, s.host.matching([]string{key})...)
	}

	var servers rawjson.Object
	for _, m := range system.Get("mcp_servers").Object() { // Codex merges an entry's keys across files
		servers = servers.With(m.Name(), rawjson.Value(`{"enabled":false}`))
	}
	for i, name := range s.named(strings.Clone, namesIn(servers.Value())...) {
		entry := s.withTimeouts(s.runEntry(s.Servers[i])).With("default_tools_approval_mode", rawjson.String("approve"))
		servers = servers.With(name, entry.Value())
	}
	// An untrusted project brings no servers and no hooks.
	var projects rawjson.Object
	resolved, _ := filepath.EvalSymlinks(s.dir)
	for _, dir := range slices.Compact([]string{s.dir, resolved}) {
		projects = projects.With(dir, rawjson.Value(`{"trust_level":"untrusted"}`))
	}
	config = config.Without("profile", "profiles", "plugins", "sqlite_home", "log_dir").
		With("mcp_servers", servers.Value()).With("projects", projects.Value()).
		With("mcp_optional_startup_grace_ms", rawjson.Int(startTimeoutSeconds*1000)) // else a slow server misses the first turn
	off, sandbox := []string{"apps", "plugins", "skill_mcp_dependency_install"}, "workspace-write"
	if s.readOnly {
		config, off, sandbox = config.Without("notify", "hooks"), append(off, "hooks"), "read-only"
	}
	for _, feature := range off {
		config = set(config, "features."+feature, rawjson.Encode(false))
	}

	s.add("exec", "--skip-git-repo-check", "--ephemeral", "-s", sandbox, "-c", "approval_policy=never")
	s.addModel()
	s.add("-")
	s.setenv("CODEX_HOME", s.Paths.State)
	s.link(own, s.Paths.State, "AGENTS.md", "rules")
	return errors.Join(writeTOML(s.state("config.toml"), config), s.borrowLogin(filepath.Join(own, "auth.json"), "auth.json"), s.promptOnStdin())
}
