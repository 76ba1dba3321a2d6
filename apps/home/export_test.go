package home

import "github.com/toolgate/toolgate/adapters/web"

// Routes lists the pages that are mounted.
func (g *Gateway) Routes() []web.Route { return g.server.Routes() }
