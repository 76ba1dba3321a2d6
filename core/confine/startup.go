package confine

import "strings"

// These are the usual places from which a shell, the desktop, Git, sshd or an MCP
// client takes commands. ~/.claude.json is not among them: its client replaces it
// at every start, which would lift the cover.
const (
	userStartup = `.profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .zshenv .zprofile .zshrc .zlogin
		.config/fish/config.fish .config/fish/conf.d .config/autostart .config/systemd .config/environment.d Library/LaunchAgents
		.gitconfig .config/git/config .ssh/authorized_keys .ssh/config .ssh/rc
		.claude/settings.json .codex/config.toml .gemini/settings.json .cursor/mcp.json .codeium/windsurf/mcp_config.json
		.config/Code/User/mcp.json .config/Claude/claude_desktop_config.json`
	projectStartup = `.mcp.json .cursor/mcp.json .vscode/mcp.json .claude/settings.json .claude/settings.local.json
		.codex/config.toml .gemini/settings.json`
)

// UserStartup names the files in a user's home folder whose commands run outside any sandbox.
func UserStartup(home string) []string {
	return eachBelow([]string{home}, strings.Fields(userStartup)...)
}

// ProjectStartup names the files from which a client that is opened in one of the folders takes commands.
func ProjectStartup(folders ...string) []string {
	return eachBelow(folders, strings.Fields(projectStartup)...)
}
