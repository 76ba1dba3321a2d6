package server

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/core/store/secret"
)

// Mask stands for a value, or a part of one, that is or may be secret.
const Mask = "[secret]"

// Setting is a variable or a header, with its value masked.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Masked is how a server is started or reached, as an administrator may see it. Only what is
// evidently harmless is readable: flags, ordinary words, small numbers, hosts and paths.
type Masked struct {
	// Command is the program and its arguments, so an argument's number is its index.
	Command []string  `json:"command,omitempty"`
	Env     []Setting `json:"env,omitempty"`
	Dir     string    `json:"dir,omitzero"`
	URL     string    `json:"url,omitzero"`
	Headers []Setting `json:"headers,omitempty"`
	// Defaults are those of the live variables.
	Defaults []Setting `json:"defaults,omitempty"`
	// Hidden has what the masks stand for, and the record's other secrets.
	Hidden []secret.Text `json:"-"`
}

// Masked returns the record's settings without their secrets. The harmless arguments, such as the name
// of its package, are shown unless they hold a known secret.
func (r Record) Masked(harmless ...string) (shown Masked) {
	m := masker{known: r.credentials(shortestSensitive), harmless: harmless, live: r.live()}
	if c := r.Command; c != nil {
		m.known = slices.Concat(m.known, c.Declared)
		m.harmless = append(m.harmless, c.Program)
		shown.Command, shown.Dir = m.words(c.Words(), 0), c.Dir
		for _, v := range c.Env {
			shown.Env = append(shown.Env, m.setting(v.Name, v.Value, v.Secret))
		}
	}
	if remote := r.Remote; remote != nil {
		if !remote.URL.IsZero() {
			shown.URL = m.url(remote.URL.Reveal())
		}
		for _, h := range remote.Headers {
			shown.Headers = append(shown.Headers, m.setting(h.Name, h.Value, h.Secret))
		}
		for _, h := range remote.HeaderCommand.Printed {
			shown.Headers = append(shown.Headers, m.setting(h.Name, h.Value, true))
		}
	}
	for _, v := range r.LiveVariables() {
		if v.IfUnset == UseDefault {
			shown.Defaults = append(shown.Defaults, m.setting(v.Name, v.Default, v.Secret || m.feedsSecret(r, v)))
		}
	}
	shown.Hidden = slices.Concat(r.Sensitive(), m.hidden)
	return shown
}

type masker struct {
	known, hidden []secret.Text
	harmless      []string
	live          Live
}

func (m *masker) hide(text string) string {
	if len(text) >= shortestSensitive {
		m.hidden = append(m.hidden, secret.New(text))
	}
	return Mask
}

// hideNamed is [masker.hide] for a value that is secret by its name, however short. A short one
// would turn up by chance, so it is looked for behind its name, and alone only if it is no word.
func (m *masker) hideNamed(name, text string) string {
	if name = strings.TrimSpace(name); len(text) >= shortestSensitive {
		return m.hide(text)
	}
	for _, between := range []string{"=", " ", ": ", `":"`, `": "`, ": '", "': '"} {
		m.hidden = append(m.hidden, secret.New(name+between+text))
	}
	if len(name) > len("-x") && strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		m.hidden = append(m.hidden, secret.New(text))
	}
	return Mask
}

// checked returns a text that has been masked by its shape, unless that has left a known secret in it.
func (m *masker) checked(text string) string {
	for _, s := range m.known {
		if !s.IsZero() && len(m.live.In(s.Reveal())) == 0 && strings.Contains(strings.ReplaceAll(text, Mask, "\x00"), s.Reveal()) {
			text = strings.ReplaceAll(text, s.Reveal(), Mask)
		}
	}
	return text
}

// feedsSecret reports whether a live variable's default would be masked in a place where the variable is used.
func (m *masker) feedsSecret(r Record, v LiveVariable) bool {
	filled := r.mapTexts(Live{}, strings.NewReplacer(Reference(v.Name), v.Default.Reveal()).Replace)
	hidden := filled.Masked(m.harmless...).Hidden
	return slices.ContainsFunc(hidden, func(s secret.Text) bool { return strings.Contains(s.Reveal(), v.Default.Reveal()) })
}

func (m *masker) setting(name string, value secret.Text, declared bool) Setting {
	if declared && !value.IsZero() && !m.live.IsOnlyReferences(value.Reveal()) {
		return Setting{name, m.hideNamed(name, value.Reveal())}
	}
	return Setting{name, m.checked(m.value(name, value.Reveal(), 0))}
}

// words masks a command line, in which a flag names the word after it.
func (m *masker) words(words []string, depth int) []string {
	shown, name := make([]string, len(words)), ""
	for i, word := range words {
		switch flag := isFlag(word); {
		case slices.Contains(m.harmless, word) && !strings.ContainsAny(word, "=?") && !HasLogin(word):
			shown[i], name = word, ""
		case flag && (strings.HasPrefix(word, "--") || len(word) == len("-x") || !mayNameSecret(name)):
			if shown[i], name = word, word; strings.HasPrefix(word, "--no-") {
				name = ""
			}
		case strings.HasPrefix(word, "-") && !strings.Contains(word, "=") && !consistsOf(word, digits+"-."):
			shown[i], name = m.hide(word), ""
		default:
			if shown[i], name = m.value(name, word, depth), ""; isScheme(word) || consistsOf(word, "abcdefghijklmnopqrstuvwxyz") {
				name = word // It may announce a secret, as in "password WORD".
			}
		}
		shown[i] = m.checked(shown[i])
	}
	return shown
}

// isFlag does not accept a flag with a value joined to it, as in -pPASSWORD.
func isFlag(word string) bool {
	name, dashed := strings.CutPrefix(word, "-")
	if long, isLong := strings.CutPrefix(name, "-"); isLong && dashed {
		return long == "" || isName(long)
	}
	return dashed && (len(name) <= len("port") && consistsOf(name, alphanumeric) || IsPlain(name) && (name[0] != 'p' || IsSecretName(name)))
}

// mayNameSecret is [IsSecretName] with the names that only sometimes stand for one.
func mayNameSecret(name string) bool {
	doubtful := strings.Fields("basic code creds hash license licence mnemonic nonce otp passcode pepper pgpass phrase pin psk salt seed session sid totp")
	words := nameWords(name)
	return IsSecretName(name) || slices.Contains(strings.Fields("-a -k -p -P -s -t -w"), name) || len(words) > 0 && slices.Contains(doubtful, words[len(words)-1])
}

// value masks the value of a flag, a variable or a header. The name may be empty.
func (m *masker) value(name, text string, depth int) string {
	const longestPort = len("65535:65535")
	key, rest, assigned := strings.Cut(text, "=")
	header, content, isHeader := strings.Cut(text, ": ")
	switch {
	case text == "", m.live.IsOnlyReferences(text), slices.Contains(strings.Fields("true false none stdio http sse"), text):
		return text
	case name == "-p" && len(text) <= longestPort && consistsOf(text, digits+":") && IsPlain(text):
		return text
	case mayNameSecret(name):
		return m.hideNamed(name, text)
	case depth > maxNesting, strings.ContainsAny(text[:1], "{[\"'"), strings.ContainsAny(text, "\r\n"):
		return m.hide(text)
	case isURL(text):
		return m.url(text)
	case len(text) > len("C:") && isPath(text) && !strings.ContainsAny(text, "=;?") && !HasLogin(text):
		return m.maskParts(text, `/\`, func(part string) bool { return !isKeyLike(part) })
	case isHeader && isName(header):
		return header + ": " + m.value(header, content, depth+1)
	case strings.Contains(text, ";"):
		return m.connectionString(text, depth+1)
	case strings.Contains(text, " "):
		return m.commandLine(text, depth+1)
	case assigned && isName(key) && !isPadding(text[len(key):]):
		return key + "=" + m.value(key, rest, depth+1)
	case isHarmless(text):
		return text
	}
	return m.hide(text)
}

// isHarmless is [IsPlain] with the names of hosts and files, and without a login such as scott/tiger@db.
func isHarmless(text string) bool {
	if before, _, found := strings.Cut(text, "@"); found && strings.Contains(before, "/") {
		return false
	}
	name, port, _ := strings.Cut(text, ":")
	ending := strings.TrimPrefix(path.Ext(name), ".")
	isHostOrFile := len(ending) >= len("py") && len(ending) <= len("local") && consistsOf(ending, "abcdefghijklmnopqrstuvwxyz") &&
		consistsOf(name, alphanumeric+"-_./") && consistsOf(port, digits) && len(port) <= len("65535")
	return IsPlain(text) || isHostOrFile && !isKeyLike(text)
}

// maskParts masks those parts between separators that may not be shown.
func (m *masker) maskParts(text, separators string, mayShow func(part string) bool) string {
	var shown strings.Builder
	for text != "" {
		end := strings.IndexAny(text, separators)
		if end < 0 {
			end = len(text)
		}
		if part := text[:end]; part == "" || m.live.IsOnlyReferences(part) || mayShow(part) {
			shown.WriteString(part)
		} else {
			shown.WriteString(m.hide(part))
		}
		shown.WriteString(text[end:min(end+1, len(text))])
		text = text[min(end+1, len(text)):]
	}
	return shown.String()
}

// quotes may join several parts of a list into one value, so nothing is shown after the first mask in a list that has them.
const quotes = "\"'`{(\\"

func (m *masker) connectionString(text string, depth int) string {
	parts, whole := strings.Split(text, ";"), ""
	for i, part := range parts {
		switch name, value, assigned := strings.Cut(part, "="); {
		case assigned && isName(strings.ReplaceAll(name, " ", "")):
			parts[i], whole = name+"="+m.value(name, value, depth), value
		case part != "": // It may be the rest of a value that has a semicolon in it.
			whole += ";" + part
			m.hide(strings.TrimPrefix(whole, ";"))
			parts[i] = m.hide(part)
		}
		if strings.Contains(parts[i], Mask) && strings.ContainsAny(part, quotes) {
			m.hide(text)
			return strings.Join(parts[:i+1], ";")
		}
	}
	return strings.Join(parts, ";")
}

// commandLine masks words with spaces between them. Without a flag or a setting among them they may be a passphrase.
func (m *masker) commandLine(text string, depth int) string {
	words := strings.Fields(text)
	if !slices.ContainsFunc(words, func(word string) bool { return isFlag(word) || strings.Contains(word, "=") || isURL(word) }) {
		return m.hide(text)
	}
	shown := m.words(words, depth)
	for i := 1; i < len(shown); i++ {
		switch name, _, assigned := strings.Cut(words[i], "="); {
		case !strings.HasSuffix(shown[i-1], Mask):
		case strings.ContainsAny(text, quotes):
			m.hide(text)
			return strings.Join(shown[:i], " ")
		case !isFlag(name) && (!assigned || !isName(name)): // The secret may go on after a space.
			m.hide(words[i-1] + " " + words[i])
			shown[i] = m.hide(words[i])
		}
	}
	return strings.Join(shown, " ")
}

// url takes the address apart by hand, like [credentials.fromURL]. Of a web address's path and query it shows only
// the words that many servers have there. The path of another address names a database or a file.
func (m *masker) url(address string) string {
	scheme, rest, found := strings.Cut(address, "://")
	shown := scheme + "://"
	if origin, _ := cutBefore(address, "/?#"); m.live.IsOnlyReferences(origin) {
		scheme, rest, shown = "https", address, ""
	} else if !found || isKeyLike(scheme) {
		return m.hide(address)
	}
	web := strings.Contains(strings.ToLower(scheme), "http") || strings.HasPrefix(strings.ToLower(scheme), "ws")
	authority := rest
	if end := strings.IndexAny(rest, "/?#"); web && end >= 0 {
		authority = rest[:end]
	}
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		if strings.ContainsAny(rest[:at], "?;=") { // Where the login ends is in doubt.
			return shown + m.hide(rest)
		}
		shown, rest = shown+m.login(rest[:at])+"@", rest[at+1:]
	}
	location, query := cutBefore(rest, "?;#")
	host, route := cutBefore(location, "/")
	if _, port, _ := strings.Cut(host[strings.LastIndexByte(host, ']')+1:], ":"); !m.live.IsOnlyReferences(port) && !strings.Contains(port, ",") && !consistsOf(port, digits) {
		return shown + m.hide(rest)
	}
	shown += m.maskParts(host, ".:,", func(label string) bool { return !isKeyLike(label) })
	shown += m.maskParts(route, "/", func(segment string) bool {
		isVersion := len(segment) <= len("v10") && segment[0] == 'v' && consistsOf(segment[1:], digits)
		return isVersion || slices.Contains(strings.Fields("api mcp sse http stream graphql rest rpc"), segment) || !web && isHarmless(segment)
	})
	return m.checked(shown + m.query(query, web))
}

func cutBefore(text, separators string) (before, rest string) {
	if at := strings.IndexAny(text, separators); at >= 0 {
		return text[:at], text[at:]
	}
	return text, ""
}

// login shows a user's name only beside a password, since it may be a token itself.
func (m *masker) login(text string) string {
	user, password, _ := strings.Cut(text, ":")
	switch {
	case m.live.IsOnlyReferences(text):
		return text
	case password == "" || !m.live.IsOnlyReferences(user) && !IsPlain(user):
		return m.hide(text)
	case m.live.IsOnlyReferences(password):
		return text
	}
	return user + ":" + m.hide(password)
}

// query masks parameters, each of which has its separator before it.
func (m *masker) query(text string, web bool) (shown string) {
	for text != "" {
		parameter, rest := cutBefore(text[1:], "&;#")
		switch name, value, assigned := strings.Cut(parameter, "="); {
		case !assigned || !isName(name) || isPadding(parameter[len(name):]):
			parameter = m.hide(parameter)
		case web && !m.live.IsOnlyReferences(value):
			parameter = name + "=" + m.hide(value)
		default:
			parameter = name + "=" + m.value(name, value, maxNesting)
		}
		if shown, text = shown+text[:1]+parameter, rest; strings.HasSuffix(parameter, Mask) && strings.ContainsAny(rest, "\"'}") && !strings.Contains(rest, "${") { // A quoted value may go on.
			return shown
		}
	}
	return shown
}
