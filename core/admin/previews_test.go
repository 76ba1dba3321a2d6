package admin

import (
	"slices"
	"strings"
	"testing"
)

// withoutPreview says why each changing method needs no preview.
var withoutPreview = map[string]string{
	"its use case checks a digest of its own": `agents.remove servers.add servers.remove servers.unshare servers.upgrade servers.connect mcp.remote_connect
		mcp.remote_disconnect mcp.import.install policy.replace_file setup.apply setup.undo`,
	"it only adds, and refuses or keeps what is there": `agents.add users.add tokens.create servers.share mcp.registry_install mcp.install_request
		mcp.events_subscribe keys.add backup.write setup.backups`,
	"it acts on an id that stands for one thing for good": `approvals.decide approvals.revoke tokens.revoke mcp.install_request.decide mcp.remote_complete
		mcp.events_unsubscribe mcp.events_rotate tools.review tools.review_by_name runs.stop
		mcp.events_retry autopilot.retry`,
	"it sets a state that can be set back, and loses nothing": `agents.pause agents.resume policy.trust servers.hand_over servers.disable servers.enable`,
	"it stores no setting":      `tools.call tools.refresh approvals.test_webhook runs.start`,
	"it needs the old value":    `account.change_password`,
	"it keeps what it replaces": `keys.rotate`,
}

func TestEveryChangingMethodHasAPreviewOrAReason(t *testing.T) {
	var excused []string
	for _, names := range withoutPreview {
		excused = append(excused, strings.Fields(names)...)
	}
	for _, m := range table {
		if isExcused := slices.Contains(excused, m.Name()); m.Changes() && m.TakesDigest() == isExcused {
			t.Errorf("%s must either have a preview or be in withoutPreview", m.Name())
		}
		excused = slices.DeleteFunc(excused, func(name string) bool { return name == m.Name() })
	}
	if len(excused) > 0 {
		t.Errorf("these are not methods: %v", excused)
	}
}
