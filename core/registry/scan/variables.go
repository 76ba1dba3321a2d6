package scan

import (
	"strings"

	"github.com/toolgate/toolgate/core/server"
)

const (
	// LD_ is spelled out, because LaunchDarkly's settings start with it too.
	loadsCode = `LD_PRELOAD* LD_AUDIT* LD_DEBUG* LD_PROFILE* LD_ORIGIN_PATH DYLD_* GCONV_PATH GLIBC_TUNABLES NIX_LD*
		OPENSSL_CONF OPENSSL_ENGINES OPENSSL_MODULES NODE_OPTIONS NODE_REPL_EXTERNAL_MODULE BUN_OPTIONS BUN_INSPECT* BUN_BE_BUN
		ELECTRON_RUN_AS_NODE ESBUILD_BINARY_PATH PYTHONSTARTUP PYTHONINSPECT PYTHONBREAKPOINT PYTHON_PRESITE
		PERL5OPT PERL5DB RUBYOPT LUA_INIT* PHPRC PHP_INI_SCAN_DIR JAVA_TOOL_OPTIONS _JAVA_OPTIONS JDK_JAVA_OPTIONS
		DOTNET_STARTUP_HOOKS DOTNET_ADDITIONAL_DEPS CORECLR_* COR_PROFILER* BASH_ENV BASH_FUNC_* SHELLOPTS BASHOPTS PS4 IFS
		PROMPT_COMMAND ZDOTDIR COMSPEC GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS GIT_EXEC_PATH GIT_CONFIG* GIT_PROXY_COMMAND
		GIT_EXTERNAL_DIFF GIT_TEMPLATE_DIR SSH_ASKPASS RUSTC_WRAPPER GOFLAGS`
	// These choose where code is found. Inside a container they are harmless, since
	// they only choose among the image's own files.
	findsCode = `PATH PATHEXT LD_LIBRARY_PATH* NODE_PATH NODE_COMPILE_CACHE PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONEXECUTABLE
		PYTHONPYCACHEPREFIX PYTHONPLATLIBDIR PERL5LIB PERLLIB RUBYLIB GEM_HOME GEM_PATH LUA_PATH* LUA_CPATH* CLASSPATH PSMODULEPATH`
	choosesPackages = `NPM_CONFIG_* PNPM_CONFIG_* YARN_* COREPACK_* BUN_CONFIG_* BUN_INSTALL* UV_* PIP_* PIPX_*
		JSR_URL DENO_DIR GOPROXY GONOSUMDB GOSUMDB CARGO_REGISTRIES_*`
	harmless = `NPM_CONFIG_YES NPM_CONFIG_LOGLEVEL NPM_CONFIG_UPDATE_NOTIFIER NPM_CONFIG_FUND NPM_CONFIG_AUDIT NPM_CONFIG_PROGRESS
		UV_THREADPOOL_SIZE UV_HTTP_TIMEOUT UV_LINK_MODE UV_NATIVE_TLS UV_NO_PROGRESS UV_NO_CACHE UV_COMPILE_BYTECODE UV_PRERELEASE
		PIP_DISABLE_PIP_VERSION_CHECK PIP_NO_CACHE_DIR`
	movesSettings = `HOME USERPROFILE APPDATA LOCALAPPDATA XDG_CONFIG_HOME XDG_CONFIG_DIRS XDG_CACHE_HOME XDG_DATA_HOME PREFIX DESTDIR`
	changesTrust  = `NODE_EXTRA_CA_CERTS SSL_CERT_FILE SSL_CERT_DIR NVM_* VOLTA_* ASDF_* MISE_* FNM_* NODENV_*`
	// Isolation leaves a server the sockets that these name.
	opensSockets  = `DOCKER_HOST CONTAINER_HOST DBUS_SESSION_BUS_ADDRESS DBUS_SYSTEM_BUS_ADDRESS`
	choosesEngine = `DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG CONTAINER_HOST CONTAINER_CONNECTION CONTAINERS_* CONTAINERD_*`
)

// variable checks a variable that the command sets on this machine.
func (s *scanner) variable(v server.Variable) {
	s.variables = append(s.variables, v)
	name, value := canonical(v.Name), v.Value.Reveal()
	switch {
	case name == "" || strings.ContainsAny(name, "=\x00"):
		s.block(Unreadable, "a variable has no valid name")
	case inList(name, harmless):
	case inList(name, loadsCode), name == "PYTHONWARNINGS" && strings.Contains(value, "."): // Python imports the module of a warning category.
		s.block(LoaderVariable, "the variable %s loads code into the server or its launcher", listedAs(name, loadsCode))
	case inList(name, findsCode):
		s.block(LoaderVariable, "the variable %s changes where programs and libraries are found", listedAs(name, findsCode))
	case inList(name, choosesPackages):
		s.block(PackageSource, "the variable %s can change where packages come from", listedAs(name, choosesPackages))
	case inList(name, opensSockets):
		s.block(Privilege, "the variable %s opens a socket through which programs can be started outside the server's isolation", name)
	case inList(name, movesSettings):
		s.warn(PackageSource, "the variable %s changes where the launcher reads its settings", name)
	case name == "NODE_TLS_REJECT_UNAUTHORIZED" && value != "1":
		s.warn(PackageSource, "the variable %s switches certificate checks off", name)
	case inList(name, changesTrust):
		s.uncertain = true
	}
}

// canonical spells a name as Windows and npm, which ignore case, would read it.
func canonical(name string) string {
	return strings.ReplaceAll(strings.ToUpper(strings.TrimSpace(name)), "-", "_")
}

// listedAs returns the item of a list that matches name. Messages show that, since
// the rest of the name may be any text.
func listedAs(name, list string) string {
	for item := range strings.FieldsSeq(list) {
		if inList(name, item) && item != name+"*" {
			return item
		}
	}
	return name
}
