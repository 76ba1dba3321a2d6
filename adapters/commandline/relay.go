package commandline

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
)

const (
	programName = "toolgate"

	bridge = "bridge"
	proxy  = "proxy"

	agentFlag  = "--agent"
	serverFlag = "--server"
	homeFlag   = "--home"
	scopedFlag = "--spawn-scoped"
)

// Relays writes and reads the command lines with which a client starts a relay. It implements [ports.CommandLine].
type Relays struct {
	Home string
	// Locate, if set, finds the program in place of [Relays.Program]'s own way.
	Locate func() (string, error)
}

// ServerArgs implements [ports.CommandLine].
func (r Relays) ServerArgs(id server.ID, local bool) []string {
	command := bridge
	if local {
		command = proxy
	}
	return []string{command, agentFlag, id.Agent, serverFlag, id.Name, homeFlag, r.Home}
}

// RunArgs implements [ports.CommandLine].
func (Relays) RunArgs(name string) []string { return []string{proxy, scopedFlag, serverFlag, name} }

// Parse implements [ports.CommandLine]. It goes by the arguments too, since the program may have any name.
func (Relays) Parse(words []string) *manifest.Relay {
	if len(words) == 0 {
		return nil
	}
	r, args := &manifest.Relay{Program: words[0]}, words[1:]
	if dashes := slices.Index(args, "--"); dashes >= 0 {
		if r.Wraps = true; slices.Contains(args[:dashes], proxy) {
			r.Command = args[dashes+1:]
		}
		args = args[:dashes]
	}
	flags := map[string]*string{agentFlag: &r.Agent, serverFlag: &r.Server, homeFlag: &r.Home}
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
	if !slices.Contains(rest, bridge) && !slices.Contains(rest, proxy) {
		return nil
	}
	if r.Scoped = slices.Contains(rest, scopedFlag); len(rest) == 1 && !r.Wraps {
		r.Merged, r.Stored = rest[0] == bridge && r.Server == "", r.Server != ""
	}
	if manifest.ProgramName(r.Program) == programName || r.Scoped || r.Agent != "" && r.Home != "" && (r.Server != "" || r.Merged) {
		return r
	}
	return nil
}
