package launch

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
)

// Relay is how a [Gated] entry starts Toolgate. What it does not say is empty.
type Relay struct {
	Program, Agent, Server, Home string
	// Wraps is set if it brings a command of its own, and so needs no stored server.
	Wraps bool
	// Merged is set for a bridge with no server and no URL, which serves all of an agent's servers.
	Merged bool
}

// relayOf returns nil unless the entry is known to start Toolgate.
func relayOf(s manifest.Server) *Relay {
	if s.Gate == nil {
		return nil
	}
	own := s.Gate
	if dashes := slices.Index(own, "--"); dashes >= 0 {
		own = own[:dashes]
	}
	program, _ := rawjson.Value(s.Entry.Reveal()).Get("command").Text()
	return &Relay{
		Program: program, Agent: flag(own, "--agent"), Server: flag(own, "--server"), Home: flag(own, "--home"),
		Wraps: len(own) < len(s.Gate), Merged: isMerged(s.Gate),
	}
}

func isMerged(words []string) bool {
	var rest []string
	for i := 0; i < len(words); i++ {
		switch name, _, joined := strings.Cut(words[i], "="); {
		case name != "--agent" && name != "--home":
			rest = append(rest, words[i])
		case !joined:
			i++
		}
	}
	return len(rest) > 0 && slices.Index(rest, "bridge") == len(rest)-1
}

func flag(words []string, name string) string {
	for i, word := range words {
		if value, joined := strings.CutPrefix(word, name+"="); joined {
			return value
		}
		if word == name && i+1 < len(words) {
			return words[i+1]
		}
	}
	return ""
}
