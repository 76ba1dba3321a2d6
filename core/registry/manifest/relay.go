package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
)

// Relay is what the arguments of an entry that starts Toolgate say. What they do not say is empty.
type Relay struct {
	Agent, Server, Home string
	// Wraps is set if it brings a command of its own, and so needs no stored server.
	Wraps bool
	// Merged is set for a bridge with no server and no URL, which serves all of its agent's.
	Merged bool
	// Stored is set if it names a stored server, and nothing else to start or reach.
	Stored bool
}

// ReadRelay reads the arguments after the program.
func ReadRelay(args []string) (r Relay) {
	if dashes := slices.Index(args, "--"); dashes >= 0 {
		args, r.Wraps = args[:dashes], true
	}
	flags := map[string]*string{"--agent": &r.Agent, "--server": &r.Server, "--home": &r.Home}
	var rest []string
	for i := 0; i < len(args); i++ {
		switch name, value, joined := strings.Cut(args[i], "="); {
		case flags[name] == nil:
			rest = append(rest, args[i])
		case joined:
			*flags[name] = value
		case i+1 < len(args):
			i++
			*flags[name] = args[i]
		}
	}
	if len(rest) == 1 && !r.Wraps {
		r.Merged = rest[0] == "bridge" && r.Server == ""
		r.Stored = (rest[0] == "bridge" || rest[0] == "proxy") && r.Server != ""
	}
	return r
}

// Merges reports whether the entry is switched on and starts that agent's merged view.
func (s Server) Merges(name string) bool {
	r := ReadRelay(s.Gate)
	return s.Obstacle.Reason == AlreadyGated && r.Merged && cmp.Or(r.Agent, agent.Default) == name
}

// isGate goes by the arguments too, since the binary may have any name.
func isGate(words []string) bool {
	r := ReadRelay(words[1:])
	relays := slices.Contains(words, "bridge") || slices.Contains(words, "proxy")
	return relays && (programName(words[0]) == "toolgate" || r.Agent != "" && r.Home != "" && (r.Server != "" || r.Merged))
}
