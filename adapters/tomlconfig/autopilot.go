package tomlconfig

import (
	"github.com/toolgate/toolgate/core/config"
	"github.com/toolgate/toolgate/core/policy"
)

const inAutopilot section = "under [autopilot]"

var autopilotKeys = []string{"max_runs", "max_waiting", "firings_per_minute"}

func readAutopilot(n node, a *config.Autopilot) {
	a.MaxRuns = n.get("max_runs").integer(a.MaxRuns, 1, 256)
	a.MaxWaiting = n.get("max_waiting").integer(a.MaxWaiting, 1, 100_000)
	a.FiringsPerMinute = n.get("firings_per_minute").integer(a.FiringsPerMinute, 1, 10_000)
}

// ParseConditions reads what follows "when =" in a rule of agent.toml.
func ParseConditions(text string) (policy.Conditions, error) {
	doc := document{path: "when", schema: schema{topLevel: {"when"}, inCondition: agentSchema()[inCondition]}}
	conditions := readConditions(doc.parse("when = " + text).get("when"))
	return conditions, doc.err
}
