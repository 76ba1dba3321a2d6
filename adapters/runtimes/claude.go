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
		host: host, command: "claude", abilities: ports.RuntimeCapabilities{ReadOnly: true, HonorsToolTimeout: true}, configure: configureClaude,
		variables: `ANTHROPIC_* CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_* CLAUDE_CODE_DISABLE_* CLAUDE_CODE_MAX_* DISABLE_*
			AWS_BEARER_TOKEN_BEDROCK AWS_REGION CLOUD_ML_REGION API_TIMEOUT_MS ENABLE_TOOL_SEARCH MAX_THINKING_TOKENS MAX_MCP_OUTPUT_TOKENS`,
	}
}

func configureClaude(s *setup) error {
	var servers rawjson.Object
	var approved []string
	for i, name := range s.named(strings.Clone, "workspace", "computer-use", "claude-in-chrome", "ide") { // these it reserves
		servers = servers.With(name, s.runEntry(s.Servers[i]).With("timeout", rawjson.Int(s.ToolTimeout.Milliseconds())).Value())
		approved = append(approved, "mcp__"+name)
	}
	config := filepath.Join(s.Paths.Shared, "mcp.json")
	s.add("-p", "--strict-mcp-config", "--mcp-config", config, "--no-session-persistence")
	s.addModel()
	if s.readOnly {
		tools := "Read,Glob,Grep,WebSearch"
		approved = append(approved, "WebSearch")
		if len(s.Agent.Run.WebFetchHosts) > 0 {
			tools += ",WebFetch"
		}
		for _, host := range s.Agent.Run.WebFetchHosts {
			approved = append(approved, "WebFetch(domain:"+host+")")
		}
		s.add("--tools", tools, "--permission-mode", "dontAsk", "--setting-sources", "user", "--settings", `{"disableAllHooks":true}`)
	} else {
		s.add("--permission-mode", "acceptEdits")
	}
	if len(approved) > 0 {
		s.add("--allowedTools", strings.Join(approved, ","))
	}
	s.setenv("CLAUDE_CONFIG_DIR", s.Paths.State)
	s.setenv("MCP_TIMEOUT", strconv.Itoa(startTimeoutSeconds*1000))
	s.setenv("DISABLE_AUTOUPDATER", "1")
	return errors.Join(
		s.checkLiteral(), write(config, rawjson.Object{}.With("mcpServers", servers.Value()).Value()), carryClaudeSettings(s), s.promptOnStdin(),
	)
}

func carryClaudeSettings(s *setup) error {
	own := s.host.own("CLAUDE_CONFIG_DIR", ".claude")
	settings, err := s.ownSettings(own, "settings.json")
	if err != nil {
		return err
	}
	account, err := s.ownSettings(s.host.own("CLAUDE_CONFIG_DIR", ""), ".claude.json")
	if err != nil {
		return err
	}
	if s.readOnly {
		denied := settings.Get("permissions").Get("deny")
		settings = set(only(settings, "model", "env", "apiKeyHelper"), "permissions.deny", denied)
	}
	settings, account = settings.Without("enabledPlugins"), only(account, "oauthAccount", "primaryApiKey")
	s.link(own, s.Paths.State, "CLAUDE.md", "agents", "commands", "skills")
	return errors.Join(
		write(s.state("settings.json"), settings.Value()), write(s.state(".claude.json"), account.Value()),
		s.borrowLogin(filepath.Join(own, ".credentials.json"), ".credentials.json"),
	)
}
