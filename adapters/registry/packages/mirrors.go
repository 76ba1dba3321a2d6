package packages

import (
	"cmp"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/server"
)

// mirrorVariables returns the variables that name the user's own registries for npm, uv,
// pip and Go, without any login. A confined program sees none of the user's
// settings, and would otherwise ask the public registry for a private name.
func mirrorVariables(environ []string, userHome string) []string {
	return slices.Concat(npmSettings(environ, userHome).registries().variables(), uvMirrors(environ, userHome), pipMirrors(environ, userHome), goMirrors(environ, userHome))
}

// WithMirrors adds the user's registries to a confined program's environment, in which its own
// settings stay. The program must be able to read the files that it returns.
func (f *Folder) WithMirrors(env []string) (_, readable []string, err error) {
	mirrors, readable, err := f.mirrors(f.Environ)
	return setenv(mirrors, env...), readable, err
}

// mirrors returns the variables that name the user's registries. npm's also go into a
// file, because a shell drops a variable with a name such as npm_config_@scope:registry.
func (f *Folder) mirrors(environ []string) (env, readable []string, err error) {
	env = mirrorVariables(environ, f.UserHome)
	if !slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, npmPrefix+"@") }) {
		return env, nil, nil
	}
	text := strings.Join(npmSettings(environ, f.UserHome).registries().entries(), "\n") + "\n"
	file := filepath.Join(f.Dir, ".settings", "npmrc-"+digest(text))
	if !exists(file) {
		err = files.Replace(file, []byte(text))
	}
	return append(env, npmPrefix+"globalconfig="+file), []string{file}, err
}

// isLogin reports whether a setting or a variable is part of a login.
func isLogin(name string) bool {
	name = strings.ToLower(name)
	return server.IsSecretName(name) || slices.ContainsFunc([]string{"_auth", "username", "password", "token"}, func(part string) bool { return strings.Contains(name, part) })
}

func readText(path string) string {
	text, _ := os.ReadFile(path) // A missing file sets nothing.
	text, _ = files.DecodeText(text)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
}

const npmPrefix = "npm_config_"

// settings are a tool's, by name.
type settings map[string]string

// npmSettings reads npm's variables, and its user's, global and built-in files, as npm does.
func npmSettings(environ []string, userHome string) settings {
	found := settings{}
	for _, entry := range environ {
		if name, value, _ := strings.Cut(entry, "="); value != "" && strings.HasPrefix(strings.ToLower(name), npmPrefix) {
			found[strings.ReplaceAll(strings.ToLower(name[len(npmPrefix):]), "_", "-")] = value
		}
	}
	path := func(text string) string {
		if rest, tilde := strings.CutPrefix(text, "~/"); tilde {
			return filepath.Join(userHome, rest)
		}
		return text
	}
	found.fill(readNpmrc(path(cmp.Or(found["userconfig"], filepath.Join(userHome, ".npmrc"))), environ))
	prefix, builtIn := getenv(environ, "PREFIX"), settings{}
	if node := onPath(environ, "node", "node.exe"); node != "" {
		prefix = cmp.Or(prefix, nodePrefix(node))
	}
	if npm := onPath(environ, "npm"); onWindows {
		builtIn = readNpmrc(filepath.Join(npm, "..", "node_modules", "npm", "npmrc"), environ)
	} else if npm != "" {
		builtIn = readNpmrc(filepath.Join(npm, "..", "..", "npmrc"), environ)
	}
	prefix = path(cmp.Or(found["prefix"], builtIn["prefix"], prefix, "/usr/local"))
	found.fill(readNpmrc(path(cmp.Or(found["globalconfig"], builtIn["globalconfig"], filepath.Join(prefix, "etc", "npmrc"))), environ))
	found.fill(builtIn)
	return found
}

// onPath returns the real path of the first file on PATH that has one of the names.
func onPath(environ []string, names ...string) string {
	for _, folder := range filepath.SplitList(getenv(environ, "PATH")) {
		for _, name := range names {
			if file := filepath.Join(folder, name); filepath.IsAbs(file) && exists(file) {
				file, _ = filepath.EvalSymlinks(file)
				return file
			}
		}
	}
	return ""
}

var npmVariable = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{([^${}?]+)\??\}`)
})

func readNpmrc(path string, environ []string) settings {
	found := settings{}
	if !filepath.IsAbs(path) { // A relative path would lead into a project.
		return found
	}
	plain := func(text string) string {
		if text = strings.TrimSpace(text); len(text) > 1 && strings.ContainsAny(text[:1], `"'`) && text[0] == text[len(text)-1] {
			text = text[1 : len(text)-1]
		} else if comment := strings.IndexAny(text, ";#"); comment >= 0 {
			text = strings.TrimSpace(text[:comment])
		}
		return npmVariable().ReplaceAllStringFunc(text, func(reference string) string {
			return cmp.Or(getenv(environ, strings.Trim(reference, "${}?")), reference)
		})
	}
	for line := range strings.Lines(readText(path)) {
		if strings.HasPrefix(line, "[") { // npm reads nothing in a section.
			break
		}
		if name, value, ok := strings.Cut(line, "="); ok && plain(name) != "" {
			found[plain(name)] = plain(value)
		}
	}
	return found
}

// fill adds the settings of a file with lower priority.
func (s settings) fill(from settings) {
	for name, value := range from {
		if _, set := s[name]; !set {
			s[name] = value
		}
	}
}

// only returns some of the settings, without logins.
func (s settings) only(wanted func(name string) bool) settings {
	found := settings{}
	for name, value := range s {
		if wanted(name) && value != "" {
			found[name] = server.WithoutLogin(value)
		}
	}
	return found
}

func (s settings) registries() settings {
	return s.only(func(name string) bool {
		return name == "registry" || strings.HasPrefix(name, "@") && strings.HasSuffix(name, ":registry")
	})
}

// registryOf returns the registry that the settings name for a package, if any.
func (s settings) registryOf(name string) string {
	scope, _, _ := strings.Cut(name, "/")
	return cmp.Or(s[scope+":registry"], s[strings.ReplaceAll(scope, "_", "-")+":registry"], s["registry"])
}

func (s settings) entries() (entries []string) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		entries = append(entries, name+"="+s[name])
	}
	return entries
}

func (s settings) variables() (env []string) {
	for _, entry := range s.entries() {
		name, value, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, "@") {
			name = strings.ReplaceAll(name, "-", "_")
		}
		env = append(env, npmPrefix+name+"="+value)
	}
	return env
}

// configDir is where uv and pip look for the user's settings.
func configDir(environ []string, userHome string) string {
	if onWindows {
		return getenv(environ, "APPDATA")
	}
	return cmp.Or(getenv(environ, "XDG_CONFIG_HOME"), filepath.Join(userHome, ".config"))
}

// systemConfigs returns a file's places among the system's settings, in order of priority.
func systemConfigs(environ []string, file string) (paths []string) {
	if onWindows {
		return []string{filepath.Join(getenv(environ, "PROGRAMDATA"), file)}
	}
	for _, dir := range filepath.SplitList(cmp.Or(getenv(environ, "XDG_CONFIG_DIRS"), "/etc/xdg")) {
		paths = append(paths, filepath.Join(dir, file))
	}
	return append(paths, filepath.Join("/etc", file))
}

type uvIndexes struct {
	IndexURL      string   `toml:"index-url"`
	ExtraIndexURL []string `toml:"extra-index-url"`
	NoIndex       bool     `toml:"no-index"`
	Index         []struct {
		URL               string
		Default, Explicit bool
	}
}

// noIndex is an address that cannot be reached, for a user whose uv may ask no index at all.
const noIndex = "file:///no-index"

var indexName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[\w.-]+=`)
})

func uvMirrors(environ []string, userHome string) []string {
	main := cmp.Or(getenv(environ, "UV_DEFAULT_INDEX"), getenv(environ, "UV_INDEX_URL"))
	extra := strings.Fields(getenv(environ, "UV_INDEX") + " " + getenv(environ, "UV_EXTRA_INDEX_URL"))
	paths := append([]string{filepath.Join(configDir(environ, userHome), "uv", "uv.toml")}, systemConfigs(environ, "uv/uv.toml")...)
	if file := getenv(environ, "UV_CONFIG_FILE"); file != "" {
		paths = []string{file}
	}
	for _, path := range paths {
		var file struct {
			uvIndexes
			Pip uvIndexes
		}
		if _, err := toml.Decode(readText(path), &file); err != nil || file.NoIndex { // uv itself stops at a faulty file.
			main = cmp.Or(main, noIndex)
		}
		for _, index := range file.Index {
			if index.Default {
				main = cmp.Or(main, index.URL)
			} else if !index.Explicit {
				extra = append(extra, index.URL)
			}
		}
		main, extra = cmp.Or(main, file.IndexURL, file.Pip.IndexURL), slices.Concat(extra, file.ExtraIndexURL, file.Pip.ExtraIndexURL)
	}
	// These two variables have the lowest priority, so a command's own options and
	// variables still decide. They do not accept an index's name.
	for i, index := range extra {
		extra[i] = indexName().ReplaceAllString(index, "")
	}
	return indexVariables(environ, userHome, "UV_INDEX_URL", indexName().ReplaceAllString(main, ""), "UV_EXTRA_INDEX_URL", extra)
}

// indexVariables returns the variables for a main index and extra ones. If there
// is no main index, an extra one that needs a login becomes it. Without the login
// that index may deny having a package, and the public index would be asked next.
func indexVariables(environ []string, userHome, mainName, main, extraName string, extra []string) (env []string) {
	for i, index := range extra {
		if extra[i] = server.WithoutLogin(index); main == "" && (extra[i] != index || hasLogin(environ, userHome, index)) {
			main = index
		}
	}
	if main != "" {
		env = append(env, mainName+"="+server.WithoutLogin(main))
	}
	if len(extra) > 0 {
		env = append(env, extraName+"="+strings.Join(extra, " "))
	}
	return env
}

// hasLogin reports whether the user may have a login for an index, apart from its address.
func hasLogin(environ []string, userHome, index string) bool {
	u, err := url.Parse(index)
	netrc := strings.Fields(readText(cmp.Or(getenv(environ, "NETRC"), filepath.Join(userHome, ".netrc"))))
	return err != nil || slices.Contains(netrc, u.Hostname()) || slices.ContainsFunc(environ, func(entry string) bool {
		name := variableName(entry)
		return strings.HasPrefix(name, "UV_INDEX_") && isLogin(name) || strings.HasSuffix(name, "_KEYRING_PROVIDER")
	})
}

func pipMirrors(environ []string, userHome string) []string {
	file := "pip.conf"
	if onWindows {
		file = "pip.ini"
	}
	paths := []string{getenv(environ, "PIP_CONFIG_FILE"), filepath.Join(configDir(environ, userHome), "pip", file)}
	if runtime.GOOS == "darwin" {
		paths = append(paths, filepath.Join(userHome, "Library/Application Support/pip", file))
	}
	main, extra := getenv(environ, "PIP_INDEX_URL"), getenv(environ, "PIP_EXTRA_INDEX_URL")
	for _, path := range slices.Concat(paths, []string{filepath.Join(userHome, ".pip", file), "/etc/pip.conf"}, systemConfigs(environ, "pip/"+file)) {
		found := readPipConf(path)
		main = cmp.Or(main, found["[install]index-url"], found["[global]index-url"])
		extra = cmp.Or(extra, found["[install]extra-index-url"], found["[global]extra-index-url"])
	}
	return indexVariables(environ, userHome, "PIP_INDEX_URL", strings.TrimSpace(main), "PIP_EXTRA_INDEX_URL", strings.Fields(extra))
}

// readPipConf names each setting by its section and its key.
func readPipConf(path string) settings {
	found := settings{}
	var section, name string
	for line := range strings.Lines(readText(path)) {
		text := strings.TrimSpace(line)
		switch at := strings.IndexAny(text, "=:"); {
		case text == "" || strings.ContainsAny(text[:1], "#;"):
		case text[0] == '[':
			section = text
		case at < 0 || strings.HasPrefix(text[at:], "://"):
			found[name] += " " + text
		default:
			name = section + strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text[:at])), "_", "-")
			found[name] = text[at+1:]
		}
	}
	return found
}

// goMirrors also has the settings that keep private modules from the public proxy and checksum database.
func goMirrors(environ []string, userHome string) (env []string) {
	dir := configDir(environ, userHome)
	if runtime.GOOS == "darwin" {
		dir = filepath.Join(userHome, "Library/Application Support")
	}
	written := strings.Split(readText(cmp.Or(getenv(environ, "GOENV"), filepath.Join(dir, "go", "env"))), "\n")
	for _, name := range []string{"GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB"} {
		if value := cmp.Or(getenv(environ, name), getenv(written, name)); value != "" {
			env = append(env, name+"="+server.WithoutLogin(value))
		}
	}
	return env
}
