package tomlconfig

import "github.com/toolgate/toolgate/core/agent"

const inLimits section = "under [limits]"

var limitsKeys = []string{"none"}

func readLimits(node) agent.Limits { return agent.Limits{} }
