package runtimes

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

func claude(host Host) program {
	return program{
		host: host, command: "claude", capabilities: ports.RuntimeCapabilities{ReadOnly: true, HonorsToolTimeout: true}, configure: configureClaude,
		envPatterns: `ANTHROPIC_* CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_* CLAUDE_CODE_DISABLE_* CLAUDE_CODE_MAX_* DISABLE_*
			AWS_BEARER_TOKEN_BEDROCK AWS_REGION CLOUD_ML_REGION API_TIMEOUT_MS ENABLE_TOOL_SEARCH MAX_THINKING_TOKENS MAX_MCP_OUTPUT_TOKENS`,
	}
}

func configureClaude(inv *invocation) error {
	var servers rawjson.Object
	var approved []string
	for i, name := range inv.uniqueNames(strings.Clone, "workspace", "computer-use", "claude-in-chrome", "ide") { // Claude Code reserves these names.
		servers = servers.With(name, inv.entryWithSocket(inv.Servers[i]).With("timeout", rawjson.Int(inv.ToolTimeout.Milliseconds())).Value())
		approved = append(approved, "mcp__"+name)
	}
	config := filepath.Join(inv.Paths.Shared, "mcp.json")
	inv.addArgs("-p", "--strict-mcp-config", "--mcp-config", config, "--no-session-persistence")
	inv.addModel()
	if inv.readOnly {
		tools := "Read,Glob,Grep,WebSearch"
		approved = append(approved, "WebSearch")
		if len(inv.Agent.Run.WebFetchHosts) > 0 {
			tools += ",WebFetch"
		}
		for _, host := range inv.Agent.Run.WebFetchHosts {
			approved = append(approved, "WebFetch(domain:"+host+")")
		}
		inv.addArgs("--tools", tools, "--permission-mode", "dontAsk", "--setting-sources", "user", "--settings", `{"disableAllHooks":true}`)
	} else {
		inv.addArgs("--permission-mode", "acceptEdits")
	}
	if len(approved) > 0 {
		inv.addArgs("--allowedTools", strings.Join(approved, ","))
	}
	inv.setenv("CLAUDE_CONFIG_DIR", inv.Paths.State)
	inv.setenv("MCP_TIMEOUT", strconv.Itoa(startTimeoutSeconds*1000))
	inv.setenv("DISABLE_AUTOUPDATER", "1")
	return errors.Join(
		inv.checkNoDollar(), writeFile(config, rawjson.Object{}.With("mcpServers", servers.Value()).Value()), copyClaudeSettings(inv), inv.promptOnStdin(),
	)
}

func copyClaudeSettings(inv *invocation) error {
	userDir := inv.host.userFolder("CLAUDE_CONFIG_DIR", ".claude")
	settings, err := inv.userSettings(userDir, "settings.json")
	if err != nil {
		return err
	}
	account, err := inv.userSettings(inv.host.userFolder("CLAUDE_CONFIG_DIR", ""), ".claude.json")
	if err != nil {
		return err
	}
	if inv.readOnly {
		denied := settings.Get("permissions").Get("deny")
		settings = setPath(keepOnly(settings, "model", "env", "apiKeyHelper"), "permissions.deny", denied)
	}
	settings, account = settings.Without("enabledPlugins"), keepOnly(account, "oauthAccount", "primaryApiKey")
	inv.linkUserFiles(userDir, inv.Paths.State, "CLAUDE.md", "agents", "commands", "skills")
	return errors.Join(
		writeFile(inv.statePath("settings.json"), settings.Value()), writeFile(inv.statePath(".claude.json"), account.Value()),
		inv.copyLogin(filepath.Join(userDir, ".credentials.json"), ".credentials.json"),
	)
}
