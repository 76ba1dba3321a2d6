package server

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/secret"
)

// MinSecretLength is the length below which a value's shape does not show it to be a
// credential, and ordinary words would turn up in results by chance.
const MinSecretLength = 16

// MinPasswordLength is the length from which a value is a credential if its name or its place
// says so, and it is neither ordinary words nor a number.
const MinPasswordLength = 8

// shortestSensitive is that length for logs and errors. Below it, "true" and "false" are settings under any name.
const shortestSensitive = 6

// maxNesting bounds how far settings inside settings are followed.
const maxNesting = 8

// Secrets returns the credentials that Toolgate holds for the server, which must
// never reach an agent. It leaves out ordinary settings such as directories,
// package names and plain URLs, which results mention for good reasons.
func (r Record) Secrets() []secret.Text {
	return slices.DeleteFunc(r.credentials(MinPasswordLength), func(s secret.Text) bool {
		value := s.Reveal()
		scheme, _, _ := strings.Cut(value, " ")
		return len(value) < MinSecretLength && (IsPlain(value) || consistsOf(value, digits+".,:-") || isScheme(scheme))
	})
}

// Sensitive returns what to keep out of logs and errors, where a chance match
// does little harm: also short passwords, and a URL's whole path and query.
func (r Record) Sensitive() []secret.Text {
	found := r.credentials(shortestSensitive)
	if r.Remote != nil {
		found = append(found, r.Remote.ScrubbedTexts()...)
	}
	return found
}

// Searchable returns the credentials that a search of other files can tell from ordinary text.
func (r Record) Searchable() []secret.Text {
	return slices.DeleteFunc(r.credentials(MinPasswordLength), func(s secret.Text) bool { return len(s.Reveal()) < MinSecretLength && IsPlain(s.Reveal()) })
}

func (r Record) credentials(shortest int) []secret.Text {
	found := credentials{shortest: shortest}
	if remote := r.Remote; remote != nil {
		found.addWithScheme(remote.Token.Reveal())
		for _, s := range remote.OAuth.Secrets() {
			found.add(s.Reveal())
		}
		found.fromURL(remote.URL.Reveal(), 0)
		for _, h := range remote.AllHeaders() {
			if h.Secret || h.IsAuthorization() {
				found.addWithScheme(h.Value.Reveal())
			}
			found.fromSetting(h.Name, h.Value.Reveal(), 0)
			if h.IsAuthorization() {
				found.fromParameters(h.Value.Reveal())
			}
		}
	}
	if command := r.Command; command != nil {
		for _, value := range command.Declared {
			found.addWithScheme(value.Reveal())
		}
		for _, v := range command.Env {
			if v.Secret {
				found.addWithScheme(v.Value.Reveal())
			}
			found.fromSetting(v.Name, v.Value.Reveal(), 0)
		}
		args := make([]string, len(command.Args))
		for i, arg := range command.Args {
			args[i] = arg.Reveal()
		}
		found.fromArguments(args, 0)
	}
	live := r.live()
	found.fromLive(live, r.Filling)
	return slices.DeleteFunc(found.all, func(s secret.Text) bool { return live.IsOnlyReferences(s.Reveal()) })
}

type credentials struct {
	shortest int
	all      []secret.Text
}

func (c *credentials) add(value string) {
	text := secret.New(strings.TrimSpace(value))
	if len(text.Reveal()) >= c.shortest && !slices.ContainsFunc(c.all, text.Equal) {
		c.all = append(c.all, text)
	}
}

// addWithScheme also adds what follows a scheme such as "Bearer ", and the
// password that "Basic " encodes.
func (c *credentials) addWithScheme(value string) {
	c.add(value)
	words := strings.Fields(value)
	if len(words) != 2 || strings.Trim(words[0], alphanumeric+"-") != "" {
		return
	}
	c.add(words[1])
	if login, err := base64.StdEncoding.DecodeString(words[1]); err == nil && strings.EqualFold(words[0], "basic") {
		user, password, _ := strings.Cut(string(login), ":")
		c.add(password)
		if isRandom(user) {
			c.add(user)
		}
	}
}

// fromLive checks the defaults of live variables, and adds the secret values that were filled in, if any were.
func (c *credentials) fromLive(live Live, filling *Filling) {
	for _, v := range live.Variables {
		if v.Secret {
			c.addWithScheme(v.Default.Reveal())
		}
		c.fromSetting(v.Name, v.Default.Reveal(), 0)
	}
	if filling != nil {
		for _, value := range filling.secrets {
			c.addWithScheme(value.Reveal())
		}
	}
}

// fromParameters checks each NAME=VALUE of a header such as `Token token="...", user=ada`.
func (c *credentials) fromParameters(value string) {
	for parameter := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ' ' || r == ',' }) {
		if name, value, named := strings.Cut(parameter, "="); named {
			c.fromSetting(name, value, 1)
		}
	}
}

// fromArguments takes a flag as the name of the argument after it.
func (c *credentials) fromArguments(args []string, depth int) {
	flag := ""
	for _, arg := range args {
		if strings.HasPrefix(arg, "--") || strings.HasPrefix(flag, "--no-") || strings.HasPrefix(arg, "-") && !isRandom(arg) {
			flag = ""
		}
		c.fromSetting(flag, arg, depth)
		if flag = ""; strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") || isScheme(arg) {
			flag = arg
		}
	}
}

// fromSetting decides by its name, which may be empty, and by its shape whether a value is a credential.
func (c *credentials) fromSetting(name, value string, depth int) {
	value = strings.Trim(value, " \t\r\n\"'")
	if len(value) < c.shortest || depth > maxNesting || isPath(value) || isUnfilled(value) {
		return
	}
	if document, err := rawjson.Parse([]byte(value)); err == nil && (document.IsObject() || document.IsArray()) {
		c.fromJSON(name, document, depth+1)
		return
	}
	if password := driverPassword(value); !strings.Contains(password, "${") {
		c.add(password)
	}
	words := strings.Fields(value)
	switch {
	case isURL(value):
		c.fromURL(value, depth+1)
	case IsSecretName(name), len(words) == 2 && isScheme(words[0]), strings.Contains(value, "PRIVATE KEY-----"):
		c.addWithScheme(value)
		c.fromParts(value, depth+1)
	case c.fromParts(value, depth+1):
	case len(value) >= MinSecretLength && isRandom(value) && !isIdentifier(name, value):
		c.add(value)
	}
}

// driverPassword returns the password in an address that is no URL: user:password@tcp(host)/name
// for MySQL, or jdbc:oracle:thin:user/password@host. For any other text it returns "".
func driverPassword(text string) (password string) {
	at := strings.LastIndexByte(text, '@')
	switch {
	case at < 0:
	case strings.HasPrefix(text, "jdbc:oracle:"):
		_, password, _ = strings.Cut(text[:at], "/")
	case strings.HasPrefix(text[at:], "@tcp("), strings.HasPrefix(text[at:], "@unix("):
		_, password, _ = strings.Cut(text[:at], ":")
	}
	return password
}

// fromParts looks inside a value that holds further settings: NAME=value,
// "Name: value", a connection string, a list or a command line. It reports
// whether the value is of such a form.
func (c *credentials) fromParts(value string, depth int) bool {
	if strings.Contains(value, ";") {
		for part := range strings.SplitSeq(value, ";") {
			c.fromSetting("", part, depth)
		}
		return true
	}
	if at := strings.IndexAny(value, "=:"); at > 0 && isName(value[:at]) && !isPadding(value[at:]) {
		c.fromSetting(value[:at], value[at+1:], depth)
		if !strings.ContainsAny(value, " ,") {
			return true
		}
	}
	words := strings.FieldsFunc(value, func(r rune) bool { return r == ' ' || r == ',' || r == '\n' })
	if len(words) > 1 {
		c.fromArguments(words, depth)
	}
	return len(words) > 1
}

func (c *credentials) fromJSON(name string, v rawjson.Value, depth int) {
	if depth > maxNesting {
		return
	}
	if text, ok := v.Text(); ok {
		c.fromSetting(name, text, depth)
	}
	for _, m := range v.Object() {
		c.fromJSON(m.Name(), m.Value, depth+1)
	}
	for _, element := range v.Elements() {
		c.fromJSON(name, element, depth+1)
	}
}

// fromURL takes the address apart by hand, since url.Parse refuses many a
// connection string that a database driver accepts.
func (c *credentials) fromURL(address string, depth int) {
	scheme, rest, _ := strings.Cut(address, "://")
	web := slices.Contains([]string{"http", "https", "ws", "wss"}, strings.ToLower(scheme))
	rest = c.fromLogin(rest, web)
	location, query := rest, ""
	if at := strings.IndexAny(rest, "?;#"); at >= 0 {
		location, query = rest[:at], rest[at+1:]
	}
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return strings.ContainsRune("&;#", r) }) {
		name, value, named := strings.Cut(pair, "=")
		if !named {
			name, value = "", pair
		}
		c.fromSetting(name, unescaped(value), depth+1)
	}
	if !web {
		return // the path names a database, a file or a commit
	}
	segments := strings.Split(location, "/")
	for i := 1; i < len(segments); i++ {
		segment, announced := unescaped(segments[i]), slices.Contains([]string{"s", "key", "token", "secret"}, segments[i-1])
		if (announced || isKeyLike(segment) || hasRandomWord(segment)) && len(segment) >= MinSecretLength && !isUnfilled(segment) {
			c.add(segment)
		}
	}
}

// fromLogin takes "user:password@" off the front of what follows a URL's scheme.
func (c *credentials) fromLogin(rest string, web bool) string {
	authority := rest
	if end := strings.IndexAny(rest, "/?"); end >= 0 && (web || strings.Contains(rest[:end], "@")) {
		authority = rest[:end]
	}
	at := strings.LastIndexByte(authority, '@')
	if at < 0 {
		return rest
	}
	user, password, _ := strings.Cut(rest[:at], ":")
	if isRandom(user) {
		c.add(user)
	}
	if password != "" && len(unescaped(password)) < MinSecretLength {
		host, _, _ := strings.Cut(rest[at:], "/")
		c.add(rest[:at] + host) // the password alone is too short to search for, but not with its user and host
	}
	if len(unescaped(password)) >= c.shortest && !isUnfilled(password) {
		c.add(password)
		c.add(unescaped(password))
	}
	return rest[at+1:]
}

func unescaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
