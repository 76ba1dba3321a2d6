package launch

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// Workspace is a workspace's .mcp.json, with what is needed to interpret it.
type Workspace struct {
	// Text is the file as UTF-8, and empty if there is none.
	Text          []byte
	Dir, UserHome string
	// Environ has the only variables that the file may expand.
	Environ []string
	// ParseRelay is as in [manifest.Options].
	ParseRelay func(words []string) *manifest.Relay
}

// Kind says whether an entry passes through the gate.
type Kind string

// The kinds of entry.
const (
	// Gated already starts Toolgate.
	Gated Kind = "gated"
	// Ungated starts a program, which only a run puts behind the gate.
	Ungated Kind = "ungated"
	// Remote names a URL, and is left out of every run.
	Remote Kind = "remote"
	// Inactive is disabled, or has neither a command nor a URL.
	Inactive Kind = "inactive"
)

// Entry is one server of a workspace's .mcp.json.
type Entry struct {
	// Name is a valid server name. Written is the one in the file, and may be any text.
	Name, Written string
	Kind          Kind
	// Relay is nil unless the entry starts Toolgate.
	Relay *manifest.Relay
	// Command is what a run may start for the entry. For a Toolgate proxy, it is the command that the
	// proxy wraps. If it is nil, Obstacle says why.
	Command  *server.Command
	Obstacle string
}

// Entries returns the file's entries in their order.
func (w Workspace) Entries() (entries []Entry, err error) {
	servers, err := w.Servers()
	for _, s := range servers {
		entries = append(entries, w.entry(s))
	}
	return entries, err
}

// Servers returns the file's entries as they are written.
func (w Workspace) Servers() ([]manifest.Server, error) {
	if len(bytes.TrimSpace(w.Text)) == 0 {
		return nil, nil
	}
	servers, err := w.parse(w.Text)
	if err != nil {
		return nil, fmt.Errorf("correct the .mcp.json in %s: %w", w.Dir, err)
	}
	return slices.DeleteFunc(servers, func(s manifest.Server) bool { return len(s.Path) == 0 || s.Project != "" }), nil
}

func (w Workspace) parse(text []byte) ([]manifest.Server, error) {
	document, err := configtext.JSON(text)
	if err != nil {
		return nil, err
	}
	if servers := document.Get("mcpServers"); !document.IsObject() || !servers.IsObject() && !servers.IsNull() {
		return nil, errors.New(`it must be an object, and so must its "mcpServers"`)
	}
	servers, err := manifest.Parse(text, manifest.Options{Syntax: manifest.Braces, InUse: true, FillsIn: true, ParseRelay: w.ParseRelay, Local: &manifest.LocalFile{
		Dir: w.Dir, Workspace: w.Dir, Home: w.UserHome, Getenv: w.getenv, Exists: func(string) bool { return false },
	}})
	if errors.Is(err, manifest.ErrNoServers) {
		return nil, nil
	}
	return servers, err
}

func (w Workspace) getenv(name string) string {
	for _, entry := range w.Environ {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (w Workspace) entry(s manifest.Server) Entry {
	e := Entry{Name: s.Name, Written: s.Path[len(s.Path)-1], Kind: kindOf(s), Relay: s.Relay}
	if e.Kind == Gated {
		s = w.unwrap(s)
	}
	switch kind := kindOf(s); {
	case kind == Gated:
		e.Obstacle = "it starts Toolgate, but not for one of this agent's servers"
	case !s.Installable():
		e.Obstacle = s.Obstacle.Detail
	case kind != Ungated:
		e.Obstacle = "it names a URL"
	default:
		record, err := s.CandidateFor(s.Values).Resolve(s.Values)
		if e.Command = record.Command; err != nil {
			e.Command, e.Obstacle = nil, err.Error()+" (env under [run] in agent.toml passes a variable on)"
		}
	}
	return e
}

func kindOf(s manifest.Server) Kind {
	written := rawjson.Value(s.Entry.Reveal())
	hasURL := written.Get("url") != nil || written.Get("httpUrl") != nil || written.Get("serverUrl") != nil
	switch {
	case s.Obstacle.Reason == manifest.Disabled:
		return Inactive
	case s.Relay != nil:
		return Gated
	case s.Command != nil:
		return Ungated
	case s.Remote != nil || hasURL:
		return Remote
	}
	return Inactive
}

// unwrap returns the server that a relay's own command would start, so that a run gates it only once.
// It returns any other server unchanged.
func (w Workspace) unwrap(s manifest.Server) manifest.Server {
	var words []rawjson.Value
	for _, word := range s.Relay.Command {
		words = append(words, rawjson.String(word))
	}
	if len(words) == 0 {
		return s
	}
	entry := rawjson.Value(s.Entry.Reveal()).Object().With("command", words[0]).With("args", rawjson.Array(words[1:]...))
	inner, err := w.parse(rawjson.Object{}.With("mcpServers", rawjson.Object{}.With(s.Name, entry.Value()).Value()).Value())
	if err != nil || len(inner) != 1 {
		return s
	}
	return inner[0]
}
