package stdio

import (
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

const onWindows = runtime.GOOS == "windows"

// inherited names the variables that a child gets from us. No pattern matches a tool's whole
// prefix, because tools also keep tokens there, such as MISE_GITHUB_TOKEN.
const inherited = `
	PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LANGUAGE LC_* __CF_USER_TEXT_ENCODING
	XDG_*_HOME XDG_*_DIRS XDG_RUNTIME_DIR DISPLAY WAYLAND_DISPLAY XAUTHORITY
	LD_LIBRARY_PATH NIX_LD NIX_LD_LIBRARY_PATH LOCALE_ARCHIVE

	PATHEXT COMSPEC SYSTEMROOT SYSTEMDRIVE WINDIR OS TEMP TMP USERNAME USERDOMAIN USERPROFILE
	HOMEDRIVE HOMEPATH APPDATA LOCALAPPDATA PROGRAMDATA ALLUSERSPROFILE PROGRAMFILES* PROGRAMW6432
	COMMONPROGRAMFILES* PROCESSOR_ARCHITECTURE NUMBER_OF_PROCESSORS PSMODULEPATH

	HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY
	SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA
	REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT NPM_CONFIG_CAFILE UV_NATIVE_TLS DENO_CERT

	NVM_DIR NVM_BIN NVM_HOME NVM_SYMLINK FNM_DIR VOLTA_HOME PNPM_HOME COREPACK_HOME BUN_INSTALL DENO_DIR
	ASDF_DIR ASDF_*_DIR ASDF_*_VERSION ASDF_CONFIG_FILE MISE_*_DIR MISE_*_VERSION MISE_*CONFIG_FILE MISE_ENV
	NODENV_ROOT NODENV_VERSION PYENV_ROOT PYENV_VERSION RBENV_ROOT RBENV_VERSION VIRTUAL_ENV CONDA_PREFIX
	NPM_CONFIG_CACHE NPM_CONFIG_PREFIX UV_*_DIR PIPX_HOME PLAYWRIGHT_BROWSERS_PATH
	JAVA_HOME DOTNET_ROOT GOROOT GOPATH CARGO_HOME RUSTUP_HOME GOMODCACHE
	DOCKER_HOST DOCKER_CONTEXT DOCKER_TLS_VERIFY DOCKER_CERT_PATH DOCKER_CONFIG ` + sandbox.ProjectVariables

// mirrors names the variables that select a package registry. They are inherited without their
// logins. Without them, a launcher would look for a company's private package in the public registry.
const mirrors = `NPM_CONFIG_*REGISTRY PIP_*INDEX_URL UV_*INDEX_URL UV_*INDEX GOPROXY GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB`

// environment is a list of NAME=value.
type environment struct {
	entries  []string
	foldCase bool // as on Windows, where Path is PATH
}

// inherit picks what a child may have of our environment.
func inherit(environ []string, foldCase bool) *environment {
	env := &environment{entries: []string{}, foldCase: foldCase} // os/exec takes nil for "everything"
	patterns, mirrorPatterns := strings.Fields(inherited), strings.Fields(mirrors)
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		upper := strings.ToUpper(name) // lower-case names such as https_proxy are just as common
		named := func(pattern string) bool { return matches(pattern, upper) }
		if slices.ContainsFunc(patterns, named) {
			env.set(name, value)
		} else if slices.ContainsFunc(mirrorPatterns, named) {
			env.set(name, server.WithoutLogin(value))
		}
	}
	return env
}

func matches(pattern, name string) bool {
	if name == "" || pattern[0] != name[0] {
		return false
	}
	matched, _ := path.Match(pattern, name) // the patterns are constants
	return matched
}

// addOwn sets the server's own values, and reports whether PATH is among them.
func (e *environment) addOwn(variables []server.Variable) (setsPath bool) {
	for _, v := range variables {
		e.set(v.Name, v.Value.Reveal())
		setsPath = setsPath || e.same(v.Name, "PATH")
	}
	return setsPath
}

func (e *environment) get(name string) string {
	for _, entry := range e.entries {
		if found, value, _ := strings.Cut(entry, "="); e.same(found, name) {
			return value
		}
	}
	return ""
}

func (e *environment) set(name, value string) {
	e.entries = append(slices.DeleteFunc(e.entries, func(entry string) bool {
		found, _, _ := strings.Cut(entry, "=")
		return e.same(found, name)
	}), name+"="+value)
}

func (e *environment) same(a, b string) bool { return a == b || e.foldCase && strings.EqualFold(a, b) }

// InheritedEnv returns what any child may have of Toolgate's environment environ.
func InheritedEnv(environ []string) []string { return inherit(environ, onWindows).entries }
