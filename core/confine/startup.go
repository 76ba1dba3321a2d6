package confine

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// The usual places whose commands or code run outside any sandbox. A client's
// folder is not taken whole, since servers that wrap the client write there.
const (
	systemStartup = `/etc /usr /boot /var/spool/cron`
	zshStartup    = `.zshenv .zprofile .zshrc .zlogin .zlogout`
	homeStartup   = `.profile .bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .bash_completion .oh-my-zsh
		.xprofile .xinitrc .xsession .xsessionrc .pam_environment .tmux.conf .vimrc .vim .emacs Library/LaunchAgents
		.gitconfig .ssh/authorized_keys .ssh/config .ssh/rc .npmrc .cargo/env .cargo/config.toml
		bin .local/lib .nvm .pyenv .rbenv .asdf .rustup .local/pipx/venvs
		.claude.json .claude/settings.json .claude/settings.local.json .claude/hooks .claude/plugins .claude/skills
		.claude/commands .claude/agents .claude/shell-snapshots .claude/local
		.codex/config.toml .codex/hooks.json .grok/config.toml .gemini/settings.json .gemini/extensions .codeium/windsurf/mcp_config.json
		.cursor/mcp.json .cursor/hooks.json .cursor/extensions .vscode/extensions`
	configStartup = `fish/config.fish fish/conf.d fish/functions nvim pip uv Code/User/mcp.json Code/User/settings.json
		Claude/claude_desktop_config.json`
	dataStartup    = `applications bash-completion dbus-1 claude fnm mise/installs pipx/venvs uv`
	projectStartup = `.mcp.json .cursor/mcp.json .vscode/mcp.json .vscode/tasks.json .claude/settings.json .claude/settings.local.json
		.claude/hooks .codex/config.toml .gemini/settings.json`
	repositoryStartup = `.git/config .git/hooks .husky`
)

// startup names the user's and the system's start-up files, and the installed programs.
func (h Host) startup() []string {
	return slices.Concat(
		strings.Fields(systemStartup), h.reserved(), h.installations(strings.Split(h.Getenv("PATH"), ":")),
		listed(h.UserHome, homeStartup), listed(cmp.Or(h.Getenv("ZDOTDIR"), h.UserHome), zshStartup),
		listed(h.configHome(), configStartup), listed(h.dataHome(), dataStartup),
	)
}

// reserved are the start-up folders that do no harm when empty. They are made
// if they are missing, since only what exists can be guarded.
func (h Host) reserved() []string {
	return slices.Concat(
		listed(h.configHome(), "autostart systemd environment.d git"), listed(h.dataHome(), "systemd"), listed(h.UserHome, ".local/bin"),
	)
}

// installations names the folders of a PATH, and the libraries beside them.
func (h Host) installations(folders []string) (paths []string) {
	for _, folder := range folders {
		folder = path.Clean(folder)
		if Holds(folder, h.UserHome) || path.Base(folder) == "pnpm" { // pnpm downloads into its folder
			continue
		}
		if paths = append(paths, folder); path.Base(folder) == "bin" {
			paths = append(paths, listed(path.Dir(folder), "lib libexec Cellar")...)
		}
	}
	return paths
}

// projectFiles names what a client or Git runs for someone who works in one of the folders.
func projectFiles(folders []string) (paths []string) {
	for _, folder := range folders {
		paths = append(paths, listed(folder, projectStartup)...)
		for ; path.IsAbs(folder) && folder != "/"; folder = path.Dir(folder) {
			paths = append(paths, listed(folder, repositoryStartup)...)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (h Host) configHome() string {
	return cmp.Or(h.Getenv("XDG_CONFIG_HOME"), below(h.UserHome, ".config"))
}

func (h Host) dataHome() string {
	return cmp.Or(h.Getenv("XDG_DATA_HOME"), below(h.UserHome, ".local/share"))
}

// listed gives the paths in a folder that a text names.
func listed(folder, names string) []string {
	return eachBelow([]string{folder}, strings.Fields(names)...)
}
