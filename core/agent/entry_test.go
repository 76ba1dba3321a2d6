package agent_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/agent"
)

func TestAgentMayUseOnlyItsOwnEntries(t *testing.T) {
	for running, allowed := range map[string]bool{"": true, "nova": true, "Nova": false, agent.Default: false} {
		if err := agent.CheckEntry(running, "nova"); (err == nil) != allowed {
			t.Errorf("running as %q: %v", running, err)
		}
	}
}
