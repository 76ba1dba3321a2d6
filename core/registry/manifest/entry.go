package manifest

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
)

const urlKeys = "httpUrl serverUrl url"

// reading is one entry on its way to a server.
type reading struct {
	file
	Server
	entry rawjson.Value
	// expanded counts the bytes that were turned into templates.
	expanded int
}

func (f file) readEntry(name string, entry rawjson.Value) Server {
	r := &reading{file: f, entry: entry}
	r.Name, r.Project, r.FromLocalFile = registry.SanitizeName(name), f.project, f.Local != nil
	if where := f.switchedOff(name, entry); where != "" {
		r.refuse(Disabled, "it is switched off in "+where)
	}
	if len(entry) > maxEntrySize {
		r.refuse(registry.TooLarge, fmt.Sprintf("its entry is larger than %d KiB", maxEntrySize>>10))
	} else if _, err := rawjson.Parse(entry); err != nil {
		r.refuse(InvalidEntry, "its entry has the same key twice, or text that is not UTF-8")
	} else {
		r.read()
		r.noteToolFilter()
	}
	return r.Server
}

// overgrown refuses an entry whose references multiply.
func (r *reading) overgrown() bool {
	over := len(r.Inputs)+len(r.settings) > maxInputs || r.expanded > 2*maxEntrySize
	if over {
		r.refuse(registry.TooLarge, fmt.Sprintf("it has more than %d inputs, or its variables expand beyond %d KiB", maxInputs, 2*maxEntrySize>>10))
	}
	return over
}

func (r *reading) read() {
	r.checkSettings()
	r.readToolFilter()
	var url string
	for key := range strings.FieldsSeq(urlKeys) {
		url = cmp.Or(url, strings.TrimSpace(text(r.entry.Get(key))))
	}
	kind := first(r.entry.Get("type"), r.entry.Get("transportType"), r.entry.Get("transport"))
	words := r.words()
	switch {
	case kind.Is("ws") || kind.Is("websocket") || kind.Is("sdk") || strings.HasPrefix(url, "ws") || r.entry.Get("tcp") != nil:
		r.refuse(registry.UnsupportedTransport, "Toolgate speaks stdio, Streamable HTTP and SSE, and this server none of them")
	case url != "" && (len(words) == 0 || remoteTypes(kind)):
		r.readRemote(url)
	case len(words) == 0 && hasAny(r.entry, urlKeys):
		r.refuse(registry.InvalidURL, "its URL is empty: fill it in, or use `toolgate connect NAME URL`")
	case len(words) == 0:
		r.refuse(registry.NothingToRun, "its entry has neither a command nor a URL")
	case isGate(words):
		r.Gate = words[1:]
		r.refuse(AlreadyGated, "it already starts Toolgate")
	default:
		if args, found := mcpRemoteArguments(words); found {
			r.readMCPRemote(args)
		} else {
			r.readCommand(words)
		}
	}
}

func remoteTypes(kind rawjson.Value) bool {
	name := strings.ToLower(text(kind))
	return name == "sse" || name == "remote" || strings.HasSuffix(name, "http")
}

// checkSettings names what only the client can do for a server.
func (r *reading) checkSettings() {
	for _, setting := range [...]struct{ key, why string }{
		{"envFile", "Toolgate reads no file of variables; put them in env"},
		{"headersHelper", "Toolgate runs no command for headers; give them with `toolgate connect --header`"},
		{"http_headers_helper", "Toolgate runs no command for headers; give them with `toolgate connect --header`"},
		{"targetServiceAccount", "Toolgate does not sign in with Google's credentials"},
	} {
		if text(r.entry.Get(setting.key)) != "" {
			r.refuse(UnsupportedSetting, setting.key+" cannot carry over: "+setting.why)
		}
	}
	if r.entry.Get("authProviderType").Is("google_credentials") {
		r.refuse(UnsupportedSetting, "authProviderType cannot carry over: Toolgate does not sign in with Google's credentials")
	}
	if r.entry.Get("sandboxEnabled").IsTrue() {
		r.lose("sandboxEnabled", "the sandbox is the client's")
	}
	if r.entry.Get("experimental_environment").Is("remote") {
		r.lose("experimental_environment", "Toolgate runs a server on this machine")
	}
}
