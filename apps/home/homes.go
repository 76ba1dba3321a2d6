package home

import (
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/adapters/sandbox/homes"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// Homes returns the private home folders of the local servers and the runtimes.
func (h *Home) Homes() homes.Homes {
	all := homes.Homes{Dir: h.Dir, Getenv: os.Getenv, Workspace: h.workspace, Locks: h.Store}
	all.UserHome, _ = os.UserHomeDir() // an account without these has no data in them
	all.Cache, _ = os.UserCacheDir()
	return all
}

func (h *Home) workspace(agent string) string {
	if owner, err := h.Agents.Get(agent); err == nil {
		return owner.Workspace
	}
	return filepath.Join(h.Dir, "workspaces", agent) // for the default agent, before its first use
}

// withDataFile starts a local server. If it keeps its data in one file, it is
// pointed to that file in its home, and its calls take turns.
func (h *Home) withDataFile(record server.Record, start func(server.Record) (ports.Connection, error)) (ports.Connection, error) {
	file, err := h.Homes().DataFile(record)
	if err != nil {
		return nil, err
	} else if file == nil {
		return start(record)
	}
	record.Command = file.Command(*record.Command)
	conn, err := start(record)
	if err != nil {
		return nil, err
	}
	return sandbox.SerializeCalls(conn, file, h.Store), nil
}
