package tomlconfig

import "github.com/toolgate/toolgate/core/config"

const inAutopilot section = "under [autopilot]"

var autopilotKeys = []string{"none"}

func readAutopilot(node, *config.Autopilot) {}
