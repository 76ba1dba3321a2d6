package tomlconfig

import (
	"path/filepath"

	"github.com/toolgate/toolgate/core/agent"
)

func (a *Agents) readIsolation(root node) agent.Isolation {
	return agent.Isolation{
		Off:      word(root.get("isolation"), "required", "none") == "none",
		Writable: each(root.get("writable"), a.pathReader("writable")),
		Readable: each(root.get("readable"), a.pathReader("readable")),
	}
}

func (a *Agents) pathReader(key string) func(node) string {
	return func(n node) string {
		folder, err := expandTilde(n.text())
		n.check(err)
		home, err := filepath.Abs(a.home)
		n.check(err)
		if !filepath.IsAbs(folder) {
			n.fail(`%s takes absolute paths, or ones that start with "~/"`, key)
		} else if holds(home, folder) {
			n.fail("%s names part of Toolgate's home, which holds the key and the agent's rules; choose a folder outside it", key)
		}
		return filepath.Clean(folder)
	}
}
