package home

import (
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/ports"
)

// Routes lists the pages that are mounted.
func (g *Gateway) Routes() []web.Route { return g.server.Routes() }

// The parts that tests fill or look into directly.

func (h *Home) Accounts() *accounts.Directory { return h.storage.accounts() }
func (h *Home) Launcher() *launch.Launcher    { return h.automation.launcher() }
func (h *Home) Inbox() *inbox.Inbox           { return h.gates.inbox }

func (h *Home) Registry() (ports.Registry, error) { return h.network.registry(h.Config.Registry.URL) }
