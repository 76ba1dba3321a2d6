package home

import (
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vet"
)

// Installs returns the desk for installs, upgrades and requests.
func (h *Home) Installs() *install.Desk {
	userHome, _ := os.UserHomeDir() // without it, the scan still knows where homes usually are
	return &install.Desk{
		Installer: h.Installer, Machine: vet.Machine{UserHome: userHome, ToolgateHome: h.Dir}, Dial: h.dial, Locks: h.Store,
		Anchor: func(command server.Command) (server.Command, error) { return stdio.Anchor(command, os.Environ()) },
		DataFile: func(id server.ID) string {
			return filepath.Join(filepath.Dir(h.Agents.Path(id.Agent)), id.Name+".jsonl")
		},
	}
}
