package sandbox

import (
	"path"
	"slices"
	"strings"
)

// placeVariables tell a program where to keep its own files, or how to reach the
// user's session. Without them it uses its private home.
const placeVariables = `XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME XDG_RUNTIME_DIR NPM_CONFIG_CACHE NPM_CONFIG_PREFIX
	UV_CACHE_DIR UV_TOOL_DIR UV_TOOL_BIN_DIR PIPX_HOME DENO_DIR GOPATH CARGO_HOME DISPLAY WAYLAND_DISPLAY XAUTHORITY ` + ProjectVariables

// environment leaves out the inherited variables that lead to hidden places, and
// gives the program its own home and temporary folder.
func (m machine) environment(layout Layout, temp string) (env []string) {
	own := strings.NewReplacer("$HOME", layout.home, "$TMPDIR", temp)
	added := []string{"HOME=" + layout.home, "TMPDIR=" + temp}
	for _, entry := range layout.env {
		added = append(added, own.Replace(entry))
	}
	for _, entry := range layout.Program.Env {
		name, value, _ := strings.Cut(entry, "=")
		hidden := path.IsAbs(value) && !strings.Contains(value, ":") && !layout.Rules.At(m.resolve(value)).Visible()
		switch inherited := value == m.Getenv(name) && !slices.Contains(layout.kept, name); {
		case !inherited:
			env = append(env, name+"="+m.expandHome(value))
		case name == "PATH", !hidden && !among(strings.ToUpper(name), placeVariables) && getenv(added, name) == "":
			env = append(env, entry)
		}
	}
	for _, entry := range added {
		if name, _, _ := strings.Cut(entry, "="); getenv(env, name) == "" {
			env = append(env, name+"="+getenv(added, name)) // the last of a name
		}
	}
	return env
}

// arguments spells out the user's home where "~" stands for it, and adds those of the server's profile.
func (m machine) arguments(layout Layout) []string {
	args := slices.Clone(layout.Program.Args)
	for i, arg := range args {
		flag, value, assigned := strings.Cut(arg, "=")
		if args[i] = m.expandHome(arg); assigned && strings.HasPrefix(flag, "-") {
			args[i] = flag + "=" + m.expandHome(value)
		}
	}
	return append(args, layout.args...)
}

func namesCertificates(variable string) bool {
	return among(strings.ToUpper(variable), `SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
		GIT_SSL_CAINFO PIP_CERT NPM_CONFIG_CAFILE DENO_CERT CODEX_CA_CERTIFICATE`)
}

func getenv(env []string, name string) (value string) {
	for _, entry := range env {
		if rest, found := strings.CutPrefix(entry, name+"="); found {
			value = rest
		}
	}
	return value
}
