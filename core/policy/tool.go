package policy

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// Tool is what the gate knows of a tool. One that its server does not list has
// no hints.
type Tool struct {
	Server, Name string
	Hints        Hints
	// Held is set while the tool's definition awaits a person's review.
	Held bool
	// Lookalike is set for a name that the server does not list, but that a lenient
	// server could take for one that it does.
	Lookalike bool
}

// Hints are a server's claims about a tool.
type Hints struct{ ReadOnly, Destructive bool }

// Stricter combines two sets of hints, taking the more cautious claim of each pair.
func (h Hints) Stricter(other Hints) Hints {
	return Hints{ReadOnly: h.ReadOnly && other.ReadOnly, Destructive: h.Destructive || other.Destructive}
}

// HintsOf reads the annotations of a tool's definition. Only true counts.
func HintsOf(tool rawjson.Object) Hints {
	annotations := tool.Get("annotations").Object()
	return Hints{
		ReadOnly:    annotations.Get("readOnlyHint").IsTrue(),
		Destructive: annotations.Get("destructiveHint").IsTrue(),
	}
}

// EveryTool in place of a tool's name selects all of a server's tools.
const EveryTool = "*"

// Selector names one tool of a server, or [EveryTool].
type Selector struct{ Server, Tool string }

// ParseSelector reads "server.tool", "mcp__server__tool" or "server.*". It
// refuses a selector that could never match.
func ParseSelector(text string) (Selector, error) {
	rest, joined := strings.CutPrefix(strings.TrimSpace(text), "mcp__")
	separator := "."
	if joined {
		separator = "__"
	}
	name, tool, _ := strings.Cut(rest, separator)
	s := Selector{Server: strings.TrimSpace(name), Tool: strings.TrimSpace(tool)}
	switch {
	case s.Tool == "":
		return Selector{}, errors.New(`name a server and a tool, as in "server.tool", "mcp__server__tool" or "server.*"`)
	case strings.Contains(s.Server, "*"), s.Tool != EveryTool && strings.Contains(s.Tool, "*"):
		return Selector{}, errors.New(`"*" stands only for all tools of one server, as in "server.*"; name each tool, or select by effect`)
	case strings.ContainsFunc(s.Tool, func(c rune) bool { return !unicode.IsPrint(c) }):
		return Selector{}, errors.New("the tool's name holds an invisible character; type it again")
	}
	if err := server.CheckName("server", s.Server); err != nil {
		return Selector{}, err
	}
	if joined && s.Tool[0] == '_' {
		return Selector{}, fmt.Errorf("three underscores are ambiguous; write %q or %q", s, Selector{s.Server + "_", s.Tool[1:]})
	}
	return s, nil
}

func (s Selector) String() string { return s.Server + "." + s.Tool }

// Matches reports whether s selects this tool.
func (s Selector) Matches(server, tool string) bool { return s.match(server, tool) == yes }

// match returns doubt for a name in another letter case, because a server may take it for the
// tool.
func (s Selector) match(server, tool string) truth {
	if s.Tool == EveryTool {
		tool = EveryTool
	}
	switch {
	case s.Tool == tool && s.Server == server:
		return yes
	case strings.EqualFold(s.Tool, tool) && strings.EqualFold(s.Server, server):
		return doubt
	}
	return no
}
