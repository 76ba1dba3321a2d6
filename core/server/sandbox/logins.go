package sandbox

import (
	"cmp"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// These are the usual places of keys and logins. A server sees only what it was given,
// so the lists only decide when a person is asked, and what is hidden inside a given folder.
const (
	homeLogins = `.ssh .gnupg .password-store .netrc .git-credentials .pgpass .my.cnf .vault-token .bash_history .zsh_history
		.aws .azure .kube .oci .docker/config.json .terraform.d/credentials.tfrc.json
		.npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties
		.mcp-auth .claude.json .claude/.credentials.json .claude/backups .codex/auth.json .codex/config.toml .cursor/mcp.json
		.claude/.credentials.json.before-toolgate .codex/auth.json.before-toolgate
		.copilot .cline Documents/Cline/Hooks .continue .kiro .opencode/opencode.json .opencode/opencode.jsonc .vscode-server/data .cursor-server/data
		.grok .gemini .codeium .mozilla .thunderbird .var snap Library/Cookies Library/Keychains`
	configLogins = `gcloud gh glab-cli hub git/credentials doctl op rclone sops containers/auth.json github-copilot
		Claude opencode goose zed devin google-chrome Google chromium BraveSoftware microsoft-edge Firefox`
	dataLogins = `keyrings kwalletd opencode/auth.json opencode/mcp-auth.json opencode/opencode.db kiro-cli`
	// editors keep servers, and their extensions' logins, in their folder "User" among the settings. Commas separate them.
	editors = `Code,Code - Insiders,VSCodium,Cursor,Windsurf,Devin,Kiro`
	// loginVariables put one of them elsewhere.
	loginVariables = `GNUPGHOME AWS_SHARED_CREDENTIALS_FILE CLOUDSDK_CONFIG AZURE_CONFIG_DIR KUBECONFIG GH_CONFIG_DIR DOCKER_CONFIG
		CODEX_HOME CLAUDE_CONFIG_DIR COPILOT_HOME CLINE_DIR CLINE_DATA_DIR CLINE_MCP_SETTINGS_PATH CONTINUE_GLOBAL_DIR KIRO_HOME
		GOOSE_PATH_ROOT OPENCODE_CONFIG OPENCODE_CONFIG_DIR`
	// registrySettings are the system's files that may hold the login for a package registry.
	registrySettings = `/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc /opt/homebrew/etc/npmrc /etc/pip.conf /etc/uv/uv.toml`
)

var registryLogin = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`_auth|_password|://[^/\s]+@`) })

// Reason says why a path is given only once the user has agreed to that very path.
type Reason string

// The reasons. Each completes a sentence that starts with the path.
const (
	WholeHome     Reason = "holds the whole home folder"
	Logins        Reason = "holds logins"
	Sockets       Reason = "holds the sockets of other programs"
	Display       Reason = "lets it open windows, and also watch and type into yours"
	NewLink       Reason = "is reached through a link that a server or a checkout could have made"
	BesideAFile   Reason = "is where its database needs to make a journal, and holds much else: move the database to a folder of its own"
	OwnData       Reason = "seems to hold its data or settings"
	displayFolder        = "/tmp/.X11-unix"
)

func (m hostView) logins() []string {
	home := func(name string) string { return path.Join(m.UserHome, name) }
	paths := slices.Concat(pathsIn(m.UserHome, homeLogins), pathsIn(cmp.Or(m.Getenv("XDG_DATA_HOME"), home(".local/share")), dataLogins))
	settings := []string{cmp.Or(m.Getenv("XDG_CONFIG_HOME"), home(".config"))}
	if support := m.UserHome + "/Library/Application Support"; m.exists(support) {
		settings, paths = append(settings, support), append(paths, path.Join(support, "kiro-cli"))
	}
	for _, folder := range settings {
		paths = append(paths, pathsIn(folder, configLogins)...)
		for editor := range strings.SplitSeq(editors, ",") {
			paths = append(paths, path.Join(folder, editor, "User"))
		}
	}
	for name := range strings.FieldsSeq(loginVariables) {
		paths = append(paths, strings.Split(m.Getenv(name), ":")...)
	}
	return slices.DeleteFunc(paths, func(name string) bool { return !path.IsAbs(name) })
}

// needsAgreement returns why the user must agree to a path, or "" if it may be given without asking.
func (m hostView) needsAgreement(name string) Reason {
	end := m.resolve(name)
	switch {
	case Contains(end, m.resolve(m.UserHome)), end == "/":
		return WholeHome
	case Contains(end, "/run"), end == "/dev", end == "/proc", end == m.resolve(m.Getenv("XDG_RUNTIME_DIR")), path.Dir(end) == "/run/user":
		return Sockets
	case Contains(m.resolve(displayFolder), end):
		return Display
	}
	for _, login := range m.logins() {
		// A folder such as ~/.config holds more logins than any list knows of. A project that holds one does not count.
		settings := Contains(name, login) && (Contains(m.UserHome+"/Library", name) || strings.HasPrefix(name, m.UserHome+"/."))
		if settings || Contains(login, name) || Contains(m.resolve(login), end) {
			return Logins
		}
	}
	return ""
}

// namesHomeOrLogins reports whether a path, read as text, names the home folder or a place of logins.
func (m hostView) namesHomeOrLogins(name string) bool {
	return Contains(name, m.UserHome) || slices.ContainsFunc(m.logins(), func(login string) bool { return Contains(login, name) || Contains(name, login) })
}

// hideLogins returns the rules that keep logins hidden inside the folders that
// were given. In the home folder itself that is every name with a leading dot.
func (m hostView) hideLogins(given []string) Rules {
	hidden := append(m.logins(), m.Getenv("SSH_AUTH_SOCK"), m.Getenv("GOOGLE_APPLICATION_CREDENTIALS"))
	ends := m.resolveAll(given)
	if slices.Contains(ends, m.resolve(m.UserHome)) {
		entries, _ := m.list(m.UserHome) // what we cannot list, the program cannot either
		for _, e := range entries {
			if e.Name()[0] == '.' || e.Name() == "Library" {
				hidden = append(hidden, path.Join(m.UserHome, e.Name()))
			}
		}
	}
	for name := range strings.FieldsSeq(registrySettings) {
		if text, _ := fs.ReadFile(m.Files, fsPath(name)); len(text) > 0 && registryLogin().Match(text) {
			hidden = append(hidden, name)
		}
	}
	return m.hideUnlessGiven(hidden, ends)
}

// hideRootsFiles returns the rules that keep a program of root's from the settings that only root may read.
func (m hostView) hideRootsFiles(given []string) Rules {
	if !m.Root {
		return nil
	}
	return m.hideUnlessGiven(m.unreadableToOthers(m.resolve("/etc")), m.resolveAll(given))
}

func (m hostView) hideUnlessGiven(hidden, ends []string) (rules Rules) {
	hidden = slices.DeleteFunc(hidden, func(name string) bool { return slices.Contains(ends, m.resolve(name)) })
	rules.add(Rule{Access: Hidden, Fixed: true, AtMost: true}, hidden...)
	return rules
}

func (m hostView) resolveAll(names []string) (ends []string) {
	for _, name := range names {
		ends = append(ends, m.resolve(name))
	}
	return ends
}

// unreadableToOthers lists what only root may read in a folder, such as /etc/shadow and the host's keys.
func (m hostView) unreadableToOthers(folder string) (paths []string) {
	entries, _ := m.list(folder)
	for _, e := range entries {
		if e.Type()&fs.ModeSymlink != 0 {
			continue
		}
		name := path.Join(folder, e.Name())
		switch info, err := e.Info(); {
		case err != nil:
		case info.Mode()&0o004 == 0:
			paths = append(paths, name)
		case e.IsDir():
			paths = append(paths, m.unreadableToOthers(name)...)
		}
	}
	return paths
}
