package launch_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/automation/launch"
)

func TestOnlyABridgeWithNoServerAndNoURLIsTheMergedView(t *testing.T) {
	workspace := launch.Workspace{Text: []byte(`{"mcpServers": {
		"all": {"command": "toolgate", "args": ["bridge", "--agent", "nova", "--home=/h"]},
		"one": {"command": "toolgate", "args": ["bridge", "--server", "bridge"]},
		"url": {"command": "toolgate", "args": ["bridge", "https://depot.test/mcp"]},
		"other": {"command": "other", "args": ["bridge"]}}}`)}
	entries, err := workspace.Entries()
	var merged []string
	for _, entry := range entries {
		if entry.Relay != nil && entry.Relay.Merged {
			merged = append(merged, entry.Name)
		}
	}
	if diff := cmp.Diff([]string{"all"}, merged); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}
