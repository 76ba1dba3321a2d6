package home

import (
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vet"
)

// Installer returns what installs, upgrades and takes requests.
func (h *Home) Installer() *install.Installer {
	userHome, _ := os.UserHomeDir() // without it, the scan still knows where homes usually are
	return &install.Installer{
		Roster: h.Roster, Machine: vet.Machine{UserHome: userHome, ToolgateHome: h.Dir}, Dial: h.dialUnstored, Locks: h.Store,
		Anchor:   func(command server.Command) (server.Command, error) { return stdio.Anchor(command, os.Environ()) },
		DataFile: h.dataFile,
	}
}

// dataFile is in the workspace, since isolation hides the rest of the home from a server.
func (h *Home) dataFile(id server.ID) string {
	workspace := filepath.Join(h.Dir, "workspaces", id.Agent) // for the default agent, before its first use
	if owner, err := h.Agents.Get(id.Agent); err == nil {
		workspace = owner.Workspace
	}
	return filepath.Join(workspace, ".toolgate-"+id.Name+".jsonl")
}
