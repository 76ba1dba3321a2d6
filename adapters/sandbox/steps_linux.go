package sandbox

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/egress"
	"github.com/toolgate/toolgate/adapters/internal/sandboxinit"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// steps are the warden's orders.
type steps []sandboxinit.Step

func (s *steps) add(op sandboxinit.Op, paths ...string) {
	for _, path := range paths {
		*s = append(*s, sandboxinit.Step{Op: op, Text: path})
	}
}

// arrange returns the steps that turn a copy of our mounts into the layout.
func arrange(l sandbox.Layout) (s steps) {
	var rules sandbox.Rules
	for _, rule := range l.Rules.Ordered() {
		// A needless mount does harm: no file can be renamed across it.
		around := l.Rules.Around(rule.Path)
		if rule.Path != "/" && (rule.Access == sandbox.Private || rule.Access != around && max(rule.Access, around) > sandbox.Hidden) {
			rules = append(rules, rule)
		}
	}
	ownDevices := !l.Rules.At("/dev").Visible()
	s.add(sandboxinit.Detach, "/")
	for _, rule := range rules {
		if rule.Access.Visible() {
			s.add(sandboxinit.Take, rule.Path)
		}
	}
	pins := slices.DeleteFunc(slices.Clone(l.Pins), func(pin string) bool { // a rule's own mount is pin enough
		return slices.ContainsFunc(rules, func(rule sandbox.Rule) bool { return rule.Path == pin })
	})
	var covers []string
	switch root := l.Rules.At("/"); {
	case !root.Visible():
		s.add(sandboxinit.NewRoot, "/")
		covers = []string{"/"}
	case len(pins) > 0:
		s.add(sandboxinit.Stash, "/")
	}
	s.add(sandboxinit.Pin, pins...)
	if l.Rules.At("/") == sandbox.ReadOnly {
		s.add(sandboxinit.Freeze, "/")
	}
	covers = append(covers, s.mount(l, rules)...)
	for _, folder := range []string{"/tmp", l.Program.Dir} { // a write to the first should fail as forbidden, not as missing
		if folder != "" && !l.Rules.At(folder).Visible() {
			s.makeRoom(l, folder, true)
		}
	}
	if ownDevices {
		s.addDevices(l)
	}
	if l.Network.Limited {
		s.add(sandboxinit.Loopback, "lo")
		s.replaceResolver(l)
	}
	s.add(sandboxinit.Seal, covers...)

	s.add(sandboxinit.Proc, "/proc")
	if len(l.Pins) > 0 {
		s.add(sandboxinit.NoNesting, "/proc/sys/user/max_mnt_namespaces")
	}
	if os.Geteuid() == 0 { // these ask for no capability, only for the user id
		s.add(sandboxinit.Shield, "/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")
	}
	return s
}

// mount returns the covers that it has made, to be sealed once nothing more is made in them.
func (s *steps) mount(l sandbox.Layout, rules sandbox.Rules) (covers []string) {
	for _, rule := range rules {
		info, err := os.Stat(rule.Path)
		isFolder := err == nil && info.IsDir()
		if !l.Rules.Around(rule.Path).Visible() {
			s.makeRoom(l, rule.Path, isFolder)
		}
		switch {
		case rule.Access == sandbox.Writable:
			s.add(sandboxinit.Place, rule.Path)
		case rule.Access == sandbox.ReadOnly:
			s.add(sandboxinit.Place, rule.Path)
			s.add(sandboxinit.Freeze, rule.Path)
		case !isFolder:
			s.add(sandboxinit.Blank, rule.Path)
		default:
			s.add(sandboxinit.Cover, rule.Path)
			if rule.Access != sandbox.Private {
				covers = append(covers, rule.Path)
			}
		}
	}
	for _, link := range l.Links {
		s.link(l, link)
	}
	return covers
}

func (s *steps) link(l sandbox.Layout, link sandbox.Link) {
	s.makeRoom(l, filepath.Dir(link.Path), true)
	*s = append(*s, sandboxinit.Step{Op: sandboxinit.Link, Text: link.Path, Target: link.Target})
}

// addDevices gives the program terminals of its own, and the usual links.
func (s *steps) addDevices(l sandbox.Layout) {
	s.makeRoom(l, "/dev/pts", true)
	s.add(sandboxinit.Terminals, "/dev/pts")
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	} {
		s.link(l, sandbox.Link{Path: "/dev/" + name, Target: target})
	}
}

// replaceResolver has the program's lookups go to the guard of its connections.
func (s *steps) replaceResolver(l sandbox.Layout) {
	const own = "/dev/resolv.conf"
	if settings, err := filepath.EvalSymlinks("/etc/resolv.conf"); err == nil && l.Rules.At(settings).Visible() && !l.Rules.At("/dev").Visible() {
		*s = append(*s, sandboxinit.Step{Op: sandboxinit.File, Text: own, Target: egress.ResolvConf}, sandboxinit.Step{Op: sandboxinit.Show, Text: settings, Target: own})
	}
}

// makeRoom makes a path inside a cover.
func (s *steps) makeRoom(l sandbox.Layout, path string, isFolder bool) {
	if parent := filepath.Dir(path); parent != "/" && !l.Rules.At(parent).Visible() {
		s.makeRoom(l, parent, true)
	}
	if isFolder {
		s.add(sandboxinit.Folder, path)
	} else {
		s.add(sandboxinit.File, path)
	}
}
