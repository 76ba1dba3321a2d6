// Package manifest reads servers from the files that describe them: clients'
// configs in JSON, TOML or YAML, server.json, and the fenced snippets of a README.
//
// A file that can be read gives every server in it, each with a candidate or a
// named obstacle. Nothing is judged here: a candidate must still be scanned. A
// file reaches the user's environment and folders only through [Options.Local].
// No error, note or obstacle quotes a value.
package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/store/configtext"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	// MaxSize is the largest JSON text. It leaves room for ~/.claude.json, which also holds Claude Code's state.
	MaxSize = 32 << 20
	// MaxTextSize is the largest text in TOML, YAML or Markdown, and the largest that is fetched.
	MaxTextSize = 2 << 20

	maxServers   = 1000
	maxEntrySize = 64 << 10
	maxInputs    = 256
)

// The obstacles that only a client's entry can have.
const (
	Disabled           registry.Reason = "disabled"
	AlreadyGated       registry.Reason = "already_toolgate"
	invalidEntry       registry.Reason = "invalid_entry"
	unsupportedSetting registry.Reason = "unsupported_setting"
	unknownProgram     registry.Reason = "unknown_program"
	needsFiles         registry.Reason = "needs_files"
)

// ErrNoServers means that a text could be read, and describes no server.
var ErrNoServers = errors.New("it describes no MCP server: expected are a client's config, a server.json, or a README with one of them in a fenced block")

// Syntax says which references to variables a client expands.
type Syntax int

// The syntaxes. With the zero Syntax, it is guessed from the content.
const (
	Verbatim Syntax = iota + 1 // No reference is expanded.
	Braces                     // ${NAME}, ${NAME:-default}, ${env:NAME}, ${input:id}
	Dollars                    // These and $NAME, as Gemini CLI does. Its rules for switched-off servers then apply too.
	Copilot                    // These, and a value in env that is a variable's bare name, as GitHub Copilot CLI does.
	OpenCode                   // Only {env:NAME} and {file:PATH}
	Continue                   // Only ${{ secrets.NAME }}
)

// Options say what is known about a file besides its content.
type Options struct {
	Syntax Syntax
	// InUse marks a config that a client runs today. A value in it that looks
	// like a placeholder is what the server gets, and so is kept.
	InUse bool
	// FillsIn gives the variables of a config in use their present values, for a caller that starts
	// its servers in the client's place. Otherwise they stay live.
	FillsIn bool
	// Withheld has patterns, with spaces between them, for the variables that the client does not expand for a remote server.
	Withheld string
	// Local is nil unless the file is on the user's disk.
	Local *LocalFile
	// ServerMaps are paths of keys that lead to maps of servers, besides those that well-known clients use.
	ServerMaps [][]string
	// ParseRelay recognises a command that starts Toolgate. Without it, such an entry is read like any other.
	ParseRelay func(words []string) *Relay
	// Wording words the remedies in notes and obstacles. Nil gives the advice alone.
	Wording problem.Wording
}

// LocalFile describes where a file lies on the user's disk, and gives access to what is around it.
type LocalFile struct {
	// Dir holds the file, which is called Name. Workspace is the project that it belongs to, if any.
	Dir, Name, Workspace, Home string
	Getenv                     func(name string) string
	Exists                     func(path string) bool
	// Read returns the text of another of the client's files, or nothing if it is missing.
	Read func(path string) (string, error)
}

// Server is one server of a file.
type Server struct {
	registry.Candidate
	// ID is unique in the file. It is the server's name, or NAME@1, NAME@2 and so on
	// if several servers have that name in any letter case.
	ID string
	// Path leads to its entry in a client's config, and ends in its name there.
	Path []string
	// Entry is that entry, as JSON.
	Entry secret.Text
	// Project is the folder that an entry of ~/.claude.json is limited to.
	Project string
	// Committed is nil unless it is from a project's file that set-up does not edit.
	Committed *Committed
	// FromLocalFile is set if it is from a config on the user's disk.
	FromLocalFile bool
	// Relay is nil unless the entry already starts Toolgate.
	Relay *Relay
	// Values are those that were found in the environment, except for live inputs.
	Values registry.Values
	// Passed are the live variables that the client gives the server only because its entry says so.
	Passed []PassedVariable
	// NotLive has a sentence for each variable that the client expands, and whose present value must be stored.
	NotLive []string
	// InProgram has the present values of the variables that were filled into its program.
	InProgram registry.Values
	// ClientTools is the filter that a config in use goes on applying by itself. Tools then has only what
	// the entry's command leaves out.
	ClientTools policy.Filter
	// LostSettings names the settings without which the server behaves differently.
	LostSettings []string
	// Alternatives are other ways to run or reach the same server. Way is the label of this one among them.
	Way          string
	Alternatives []Server

	emptyByDefault []string // These inputs give an empty text if they have no value.
}

// Relay describes a command line that starts Toolgate for a client. What the line does not say is empty.
type Relay struct {
	Program, Agent, Server, Home string
	// Stored is set if it names a stored server, and nothing else to start or reach.
	Stored bool
	// Merged is set if it names no server and no URL, and so serves all of its agent's servers.
	Merged bool
	// Scoped is set if it only connects to the run that it is part of.
	Scoped bool
	// Wraps is set if it brings a command of its own, and so needs no stored server.
	// Command is that command, if the relay would start it.
	Wraps   bool
	Command []string
}

// Merges reports whether the entry is switched on and starts that agent's merged view.
func (s Server) Merges(name string) bool {
	return s.Obstacle.Reason == AlreadyGated && s.Relay.Merged && cmp.Or(s.Relay.Agent, agent.Default) == name
}

// Parse returns the servers in a UTF-8 text. It detects the format from the content.
func Parse(text []byte, options Options) ([]Server, error) {
	if len(text) > MaxSize {
		return nil, tooLarge(MaxSize)
	}
	servers, err := parse(bytes.TrimPrefix(text, []byte("\ufeff")), options)
	switch {
	case err != nil:
		return nil, err
	case len(servers) == 0:
		return nil, ErrNoServers
	}
	AssignIDs(servers)
	return servers, nil
}

// AssignIDs gives the servers, which may come from several files, IDs that are unique among them.
func AssignIDs(servers []Server) {
	total, seen := map[string]int{}, map[string]int{}
	for _, s := range servers {
		total[strings.ToLower(s.Name)]++
	}
	for i := range servers {
		s, name := &servers[i], strings.ToLower(servers[i].Name)
		seen[name]++
		if s.ID = s.Name; total[name] > 1 {
			s.ID = fmt.Sprintf("%s@%d", s.Name, seen[name])
		}
		for j := range s.Alternatives {
			s.Alternatives[j].ID = s.ID
		}
	}
}

func parse(text []byte, options Options) ([]Server, error) {
	document, notJSON := configtext.JSON(text)
	switch {
	case notJSON == nil:
		return readDocument(document, options)
	case len(text) > MaxTextSize && startsLikeJSON(text):
		return nil, notJSON
	case len(text) > MaxTextSize:
		return nil, tooLarge(MaxTextSize)
	}
	document, notTOML := configtext.TOML(text)
	if notTOML == nil {
		return readDocument(document, options)
	}
	var notYAML error
	if looksLikeYAML(text) {
		if document, notYAML = configtext.YAML(text); notYAML == nil && document.IsObject() {
			if servers, err := readDocument(document, options); len(servers) > 0 || err != nil {
				return servers, err
			}
		}
	}
	if snippets := fencedBlocks(string(text)); len(snippets) > 0 {
		return readSnippets(snippets, options)
	}
	switch fragment, err := configtext.JSON(addBraces(text)); {
	case err == nil:
		return readDocument(fragment, options)
	case startsLikeJSON(text):
		return nil, notJSON
	case notYAML != nil:
		return nil, notYAML
	case bytes.Contains(text, []byte("mcp_servers")):
		return nil, notTOML
	}
	return nil, nil
}

func startsLikeJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) > 0 && bytes.ContainsAny(text[:1], `{/"`)
}

// addBraces completes members that were copied without the braces around them.
func addBraces(text []byte) []byte { return fmt.Appendf(nil, "{%s\n}", text) }

func tooLarge(limit int) error {
	return fmt.Errorf("it is larger than %d MiB; check that it is the right file", limit>>20)
}

var errTooMany = fmt.Errorf("it describes more than %d servers; split it", maxServers)

func (s *Server) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// refuse marks the server as not installable. Only the first reason is kept.
func (s *Server) refuse(reason registry.Reason, detail string) {
	if s.Installable() {
		s.Obstacle = registry.Obstacle{Reason: reason, Detail: detail}
	}
}

func (s *Server) loseSetting(setting, advice string) {
	s.LostSettings = append(s.LostSettings, setting)
	s.note("%s does not carry over: %s", setting, advice)
}
