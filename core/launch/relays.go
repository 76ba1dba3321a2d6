package launch

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Relay is how a [Gated] entry starts Toolgate. What it does not say is empty.
type Relay struct {
	Program, Agent, Server, Home string
	// Wraps is set if it brings a command of its own, and so needs no stored server.
	Wraps bool
}

// Relays describes the entries that start Toolgate, by their [Entry.Name]. A file
// that [Workspace.Entries] refuses has none.
func (w Workspace) Relays() map[string]Relay {
	relays := map[string]Relay{}
	servers, _ := w.parse(w.Text)
	for _, s := range servers {
		if s.Gate == nil || s.Project != "" {
			continue
		}
		own := s.Gate
		if dashes := slices.Index(own, "--"); dashes >= 0 {
			own = own[:dashes]
		}
		program, _ := rawjson.Value(s.Entry.Reveal()).Get("command").Text()
		relays[s.Name] = Relay{
			Program: program, Agent: flag(own, "--agent"), Server: flag(own, "--server"), Home: flag(own, "--home"),
			Wraps: len(own) < len(s.Gate),
		}
	}
	return relays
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
