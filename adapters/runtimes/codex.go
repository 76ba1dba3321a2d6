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
		host: host, command: "codex", capabilities: ports.RuntimeCapabilities{ReadOnly: true, HonorsToolTimeout: true}, configure: configureCodex,
		envPatterns: "OPENAI_* CODEX_API_KEY CODEX_CA_CERTIFICATE",
	}
}

func configureCodex(inv *invocation) error {
	userDir := inv.host.userFolder("CODEX_HOME", ".codex")
	config, err := inv.userSettings(userDir, "config.toml")
	if err != nil {
		return err
	}
	system, err := inv.userSettings("/etc/codex/config.toml")
	if err != nil {
		return err
	}
	provider, _ := config.Get("model_provider").Text()
	if key, named := config.Get("model_providers").Get(provider, "env_key").Text(); named {
		inv.env = append(inv.env, inv.host.matchingEnv([]string{key})...)
	}

	var servers rawjson.Object
	for _, m := range system.Get("mcp_servers").Object() { // Codex merges an entry's keys across files, so each of the system's servers is disabled by name.
		servers = servers.With(m.Name(), rawjson.Value(`{"enabled":false}`))
	}
	for i, name := range inv.uniqueNames(strings.Clone, namesIn(servers.Value())...) {
		entry := inv.withTimeouts(inv.entryWithSocket(inv.Servers[i])).With("default_tools_approval_mode", rawjson.String("approve"))
		servers = servers.With(name, entry.Value())
	}
	// Codex loads no servers and no hooks from an untrusted project.
	var projects rawjson.Object
	resolved, _ := filepath.EvalSymlinks(inv.dir)
	for _, dir := range slices.Compact([]string{inv.dir, resolved}) {
		projects = projects.With(dir, rawjson.Value(`{"trust_level":"untrusted"}`))
	}
	config = config.Without("profile", "profiles", "plugins", "sqlite_home", "log_dir").
		With("mcp_servers", servers.Value()).With("projects", projects.Value()).
		With("mcp_optional_startup_grace_ms", rawjson.Int(startTimeoutSeconds*1000)) // Without this, a slow server misses the first turn.
	off, sandbox := []string{"apps", "plugins", "skill_mcp_dependency_install"}, "workspace-write"
	if inv.readOnly {
		config, off, sandbox = config.Without("notify", "hooks"), append(off, "hooks"), "read-only"
	}
	for _, feature := range off {
		config = setPath(config, "features."+feature, rawjson.Encode(false))
	}

	inv.addArgs("exec", "--skip-git-repo-check", "--ephemeral", "-s", sandbox, "-c", "approval_policy=never")
	inv.addModel()
	inv.addArgs("-")
	inv.setenv("CODEX_HOME", inv.Paths.State)
	inv.linkUserFiles(userDir, inv.Paths.State, "AGENTS.md", "rules")
	return errors.Join(writeTOML(inv.statePath("config.toml"), config), inv.copyLogin(filepath.Join(userDir, "auth.json"), "auth.json"), inv.promptOnStdin())
}
