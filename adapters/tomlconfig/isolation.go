package tomlconfig

import (
	"path/filepath"

	"github.com/toolgate/toolgate/core/agent"
)

func (a *Agents) readIsolation(root node) agent.Isolation {
	return agent.Isolation{
		Off:      word(root.get("isolation"), "required", "none") == "none",
		Writable: each(root.get("writable"), a.readWritable),
	}
}

func (a *Agents) readWritable(n node) string {
	folder, err := expandTilde(n.text())
	n.check(err)
	home, err := filepath.Abs(a.home)
	n.check(err)
	if !filepath.IsAbs(folder) {
		n.fail(`writable takes absolute paths, or ones that start with "~/"`)
	} else if holds(home, folder) {
		n.fail("writable names part of Toolgate's home, where the agent could edit its rules; choose a folder outside it")
	}
	return filepath.Clean(folder)
}
