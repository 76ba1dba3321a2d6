package agent_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
)

func TestOnlyNamedToolsGetValuesBack(t *testing.T) {
	r := agent.Redaction{RestoreTools: []policy.Selector{{Server: "files", Tool: "write"}, {Server: "notes", Tool: "*"}}}
	for tool, want := range map[[2]string]bool{
		{"files", "write"}: true, {"notes", "save"}: true,
		{"files", "Write"}: false, {"files", "*"}: false, {"mail", "write"}: false,
	} {
		if got := r.Restores(tool[0], tool[1]); got != want {
			t.Errorf("Restores%q = %t", tool, got)
		}
	}
}
