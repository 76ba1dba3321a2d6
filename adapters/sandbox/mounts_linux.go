package sandbox

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/core/server/sandbox"
)

// secondMounts returns rules that close the other ways to what the rules
// protect, where a folder is mounted in two places.
func secondMounts(rules sandbox.Rules) (added sandbox.Rules) {
	mounts := readMounts()
	for _, rule := range rules {
		if rule.Access <= sandbox.Hidden || rule.Access == sandbox.ReadOnly && rule.Fixed {
			for _, alias := range aliases(mounts, rule.Path) {
				added = append(added, sandbox.Rule{Path: alias, Access: rule.Access, Hook: rule.Hook})
			}
		}
	}
	return added
}

// mount shows the folder root of a device at point.
type mount struct{ device, root, point string }

func readMounts() (mounts []mount) {
	text, _ := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	for line := range strings.Lines(string(text)) {
		if fields := strings.SplitN(line, " ", 6); len(fields) == 6 {
			mounts = append(mounts, mount{fields[2], unescape(fields[3]), unescape(fields[4])})
		}
	}
	return mounts
}

func aliases(mounts []mount, path string) (found []string) {
	var own mount
	for _, m := range mounts {
		if len(m.point) >= len(own.point) && sandbox.Contains(m.point, path) {
			own = m
		}
	}
	onDevice := filepath.Join(own.root, strings.TrimPrefix(path, own.point))
	for _, m := range mounts {
		if m.device != own.device || !sandbox.Contains(m.root, onDevice) {
			continue
		}
		if alias := filepath.Join(m.point, strings.TrimPrefix(onDevice, m.root)); alias != path && sameFile(alias, path) {
			found = append(found, alias)
		}
	}
	return found
}

func sameFile(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Lstat(a, &first) == nil && unix.Lstat(b, &second) == nil && first.Dev == second.Dev && first.Ino == second.Ino
}
