package sandbox

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

const (
	// maxPath is the longest path that any system takes.
	maxPath = 4096
	// maxValues bounds what is read out of one JSON document.
	maxValues = 256
	// readVariables name what a program only reads.
	readVariables = `PATH NODE_PATH PYTHONPATH PYTHONHOME CLASSPATH LD_LIBRARY_PATH JAVA_HOME`
	// addressOptions name files in the addresses of PostgreSQL, MySQL and MongoDB.
	addressOptions = `host socket socketPath unix_socket sslrootcert sslcert sslkey tlsCAFile tlsCertificateKeyFile`
)

// setting is an argument of a command, or the value of one of its variables.
type setting struct{ variable, text string }

// settingsOf returns the parts of a command that the user wrote, except for one variable.
func settingsOf(command *server.Command, except string) (settings []setting) {
	if command.Author == server.Publisher {
		for _, value := range command.Typed {
			for text := range strings.FieldsFuncSeq(value.Reveal(), func(r rune) bool { return r == 0 || r == '\n' || r == '\r' }) {
				if text != command.Getenv(except) {
					settings = append(settings, setting{text: text})
				}
			}
		}
		return settings
	}
	for _, arg := range command.Args {
		settings = append(settings, setting{text: arg.Reveal()})
	}
	for _, v := range command.Env {
		if v.Name != except {
			settings = append(settings, setting{v.Name, v.Value.Reveal()})
		}
	}
	return settings
}

// values returns the texts that a setting may be meant as: itself, what follows
// the "=" of a flag, and the strings of a JSON document.
func (s setting) values() []string {
	if document, err := rawjson.Parse([]byte(s.text)); err == nil && (document.IsObject() || document.IsArray()) {
		return textsIn(document, nil)
	}
	if name, value, found := strings.Cut(s.text, "="); found && !strings.Contains(name, "://") {
		return []string{s.text, value}
	}
	return []string{s.text}
}

func textsIn(v rawjson.Value, texts []string) []string {
	if len(texts) >= maxValues {
		return texts
	}
	if text, ok := v.Text(); ok {
		return append(texts, text)
	}
	for _, m := range v.Object() {
		texts = textsIn(m.Value, texts)
	}
	for _, element := range v.Elements() {
		texts = textsIn(element, texts)
	}
	return texts
}

// pathsNamed returns the paths that a setting may name, which need not exist.
// A list such as "a:b" counts only if the whole is no file's name. Of a command
// line, as after "sh -c", only the programs count.
func (m hostView) pathsNamed(s setting, here string) (paths []string) {
	for _, value := range s.values() {
		paths = append(paths, m.pathsInAddress(value)...)
		whole := m.asPath(value, here)
		if !strings.Contains(value, "/") && value != "~" && value != "." && s.variable != "" && !isDatabase(value) {
			continue // a variable's "test" or "debug" is no folder, even if there is one of that name
		}
		if paths = append(paths, whole); m.exists(whole) || strings.Contains(value, "://") {
			continue
		}
		commandLine := strings.Contains(strings.ReplaceAll(value, ", ", ","), " ")
		for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(":,; \"'", r) }) {
			if name := m.asPath(part, ""); part != value && len(part) > 1 && (!commandLine || isScript(name) || m.isProgram(name)) {
				paths = append(paths, name)
			}
		}
	}
	return slices.DeleteFunc(paths, func(name string) bool { return name == "" })
}

// pathsInAddress returns the socket and the certificates in a database's address,
// such as postgresql:///shop?host=/run/postgresql.
func (m hostView) pathsInAddress(address string) (paths []string) {
	_, rest, found := strings.Cut(address, "://")
	if !found {
		return nil
	}
	rest, query, _ := strings.Cut(rest, "?")
	host, _, _ := strings.Cut(rest[strings.LastIndex(rest, "@")+1:], "/")
	host, _, _ = strings.Cut(host, ":")
	options, _ := url.ParseQuery(query + "&host=" + host) // it keeps those that it can read
	for name := range strings.FieldsSeq(addressOptions) {
		for _, value := range options[name] {
			paths = append(paths, m.asPath(value, ""))
		}
	}
	return paths
}

// asPath reads a text as a path, or as the URL of a file, a socket or a database
// file. It returns nothing for a relative path if here is empty.
func (m hostView) asPath(text, here string) string {
	if scheme, rest, found := strings.Cut(text, ":"); found && inList(scheme, "file unix sqlite sqlite3 duckdb") {
		rest, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimPrefix(rest, "//"), "path="), "?")
		if scheme == "unix" {
			rest, _, _ = strings.Cut(rest, ",")
		}
		if text = rest; strings.HasPrefix(text, "/./") {
			text = text[1:]
		}
		if plain, err := url.PathUnescape(text); err == nil {
			text = plain
		}
	}
	switch text = m.expandHome(text); {
	case text == "", len(text) > maxPath, strings.Contains(text, "://"):
		return ""
	case path.IsAbs(text):
		return path.Clean(text)
	case here == "":
		return ""
	}
	return path.Join(here, text)
}

// expandHome reads a leading "~" as the user's home, which the program would take for its own.
func (m hostView) expandHome(text string) string {
	if m.UserHome != "" && (text == "~" || strings.HasPrefix(text, "~/")) {
		return m.UserHome + text[1:]
	}
	return text
}

func isDatabase(name string) bool { return inList(path.Ext(name), ".db .sqlite .sqlite3 .duckdb") }

// hostsNamed returns the hosts of the URLs among the settings, and the values of variables such as PGHOST.
func hostsNamed(settings []setting) (hosts []string) {
	for _, s := range settings {
		for _, value := range s.values() {
			host := ""
			if u, err := url.Parse(value); err == nil && u.Host != "" {
				host = u.Host
			} else if strings.HasSuffix(s.variable, "HOST") {
				host = value
			}
			_, _, err := server.ParseHost(host)
			if err == nil && !strings.Contains(host, "*") && !strings.HasSuffix(strings.ToUpper(s.variable), "_PROXY") {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}
