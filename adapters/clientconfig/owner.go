package clientconfig

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/ports"
)

// owner reads the arguments of an entry that Toolgate wrote.
func owner(args []string) (agent, home string, ours bool) {
	if len(args) != 7 || args[0] != "bridge" && args[0] != "proxy" {
		return "", "", false
	}
	flags := map[string]string{}
	for pair := range slices.Chunk(args[1:], 2) {
		flags[pair[0]] = pair[1]
	}
	agent, home = flags["--agent"], flags["--home"]
	return agent, home, agent != "" && home != "" && flags["--server"] != ""
}

// checkOwner returns nil if the name is free or this agent's.
func (e *Editor) checkOwner(d *document, name, agent string) error {
	entry := member(d.servers, name)
	if entry == nil {
		return nil
	}
	var whose string
	switch itsAgent, itsHome, ours := owner(arguments(entry)); {
	case !ours:
		whose = "was not written by Toolgate, or its arguments were changed"
	case !sameFolder(itsHome, e.home):
		whose = fmt.Sprintf("belongs to the Toolgate home %q", itsHome)
	case itsAgent != agent:
		whose = fmt.Sprintf("belongs to agent %q", itsAgent)
	default:
		return nil
	}
	return fmt.Errorf("%w: the entry %q on line %d %s; use another name, or rename or remove that entry", ports.ErrForeignEntry, name, d.line(entry.StartOffset), whose)
}

func sameFolder(a, b string) bool {
	resolvedA, errA := files.Resolve(a)
	resolvedB, errB := files.Resolve(b)
	return filepath.Clean(a) == filepath.Clean(b) || errA == nil && errB == nil && resolvedA == resolvedB
}
