package tomlconfig

import "github.com/toolgate/toolgate/core/config"

const inEvents section = "under [mcp_events]"

var eventsKeys = []string{"none"}

func readEvents(node, *config.Events) {}
