package clientconfig

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/ports"
)

// checkOwner returns nil if the name is free or this agent's.
func (e *Editor) checkOwner(d *document, name, agent string) error {
	entry := member(d.servers, name)
	if entry == nil {
		return nil
	}
	var whose string
	switch its := manifest.ReadRelay(arguments(entry)); {
	case !its.Stored || its.Agent == "" || its.Home == "":
		whose = "was not written by Toolgate, or its arguments were changed"
	case !sameFolder(its.Home, e.home):
		whose = fmt.Sprintf("belongs to the Toolgate home %q", its.Home)
	case its.Agent != agent:
		whose = fmt.Sprintf("belongs to agent %q", its.Agent)
	default:
		return nil
	}
	return fmt.Errorf("%w: the entry %q on line %d %s; use another name, or rename or remove that entry", ports.ErrForeignEntry, name, d.line(entry.StartOffset), whose)
}

// servesAll reports whether a document has the agent's merged entry.
func (e *Editor) servesAll(d *document, agent string) bool {
	found, _ := manifest.Parse(d.text, manifest.Options{InUse: true}) // a file without servers has none
	return slices.ContainsFunc(found, func(s manifest.Server) bool {
		home := manifest.ReadRelay(s.Gate).Home
		return s.Merges(agent) && s.Path[0] == serversKey &&
			(home == "" || sameFolder(home, e.home))
	})
}

func sameFolder(a, b string) bool {
	resolvedA, errA := files.Resolve(a)
	resolvedB, errB := files.Resolve(b)
	return filepath.Clean(a) == filepath.Clean(b) || errA == nil && errB == nil && resolvedA == resolvedB
}
