package confine

import (
	"slices"
	"strings"
)

// The usual places of keys and logins. Clients' lists of servers hold keys too.
// A runtime needs none of its own here: it is given a copy.
const (
	homeCredentials = `.ssh .gnupg .password-store .netrc .git-credentials .pgpass .my.cnf .vault-token .bash_history .zsh_history
		.aws .azure .kube .oci .docker/config.json .terraform.d/credentials.tfrc.json
		.npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties
		.mcp-auth .claude.json .claude/.credentials.json .codex/auth.json .codex/config.toml .cursor/mcp.json
		.grok/auth.json .grok/config.toml .gemini/oauth_creds.json .gemini/settings.json .gemini/.env .codeium/windsurf/mcp_config.json
		.mozilla .thunderbird Library/Cookies`
	configCredentials = `gcloud gh glab-cli hub git/credentials doctl op rclone sops containers/auth.json github-copilot
		Claude Code/User/mcp.json google-chrome chromium BraveSoftware microsoft-edge`
	dataCredentials = `keyrings kwalletd`
	// movedCredentials are the variables that put one of them elsewhere.
	movedCredentials = `SSH_AUTH_SOCK GNUPGHOME AWS_SHARED_CREDENTIALS_FILE CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS
		AZURE_CONFIG_DIR KUBECONFIG GH_CONFIG_DIR`
)

func (h Host) credentials() []string {
	paths := slices.Concat(listed(h.UserHome, homeCredentials), listed(h.configHome(), configCredentials), listed(h.dataHome(), dataCredentials))
	for name := range strings.FieldsSeq(movedCredentials) {
		paths = append(paths, strings.Split(h.Getenv(name), ":")...)
	}
	return paths
}
