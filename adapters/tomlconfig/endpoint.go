package tomlconfig

import (
	"time"

	"github.com/toolgate/toolgate/core/config"
)

const inEndpoint section = "under [endpoint]"

var endpointKeys = []string{"idle_timeout", "max_local_servers", "max_sessions"}

func readEndpoint(table node, e *config.Endpoint) {
	e.IdleTimeout = table.get("idle_timeout").duration(e.IdleTimeout, time.Millisecond)
	e.MaxLocalServers = table.get("max_local_servers").integer(e.MaxLocalServers, 1, maxCount)
	e.MaxSessions = table.get("max_sessions").integer(e.MaxSessions, 1, maxCount)
}
