package sandbox

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/egress"
	"github.com/toolgate/toolgate/adapters/internal/warden"
	"github.com/toolgate/toolgate/core/confine"
)

// steps are the warden's orders.
type steps []warden.Step

func (s *steps) add(op warden.Op, paths ...string) {
	for _, path := range paths {
		*s = append(*s, warden.Step{Op: op, Text: path})
	}
}

// arrange returns the steps that turn a copy of our mounts into the layout.
func arrange(l confine.Layout) (s steps) {
	var rules confine.Rules
	for _, rule := range l.Rules.Ordered() {
		// A needless mount does harm: no file can be renamed across it.
		around := l.Rules.Around(rule.Path)
		if rule.Path != "/" && (rule.Access == confine.Private || rule.Access != around && max(rule.Access, around) > confine.Hidden) {
			rules = append(rules, rule)
		}
	}
	ownDevices := !l.Rules.At("/dev").Visible()
	s.add(warden.Detach, "/")
	for _, rule := range rules {
		if rule.Access.Visible() {
			s.add(warden.Take, rule.Path)
		}
	}
	pins := slices.DeleteFunc(slices.Clone(l.Pins), func(pin string) bool { // a rule's own mount is pin enough
		return slices.ContainsFunc(rules, func(rule confine.Rule) bool { return rule.Path == pin })
	})
	var covers []string
	switch root := l.Rules.At("/"); {
	case !root.Visible():
		s.add(warden.NewRoot, "/")
		covers = []string{"/"}
	case len(pins) > 0:
		s.add(warden.Stash, "/")
	}
	s.add(warden.Pin, pins...)
	if l.Rules.At("/") == confine.ReadOnly {
		s.add(warden.Freeze, "/")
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
		s.add(warden.Loopback, "lo")
		s.replaceResolver(l)
	}
	s.add(warden.Seal, covers...)

	s.add(warden.Proc, "/proc")
	if len(l.Pins) > 0 {
		s.add(warden.NoNesting, "/proc/sys/user/max_mnt_namespaces")
	}
	if os.Geteuid() == 0 { // these ask for no capability, only for the user id
		s.add(warden.Shield, "/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")
	}
	return s
}

// mount returns the covers that it has made, to be sealed once nothing more is made in them.
func (s *steps) mount(l confine.Layout, rules confine.Rules) (covers []string) {
	for _, rule := range rules {
		info, err := os.Stat(rule.Path)
		isFolder := err == nil && info.IsDir()
		if !l.Rules.Around(rule.Path).Visible() {
			s.makeRoom(l, rule.Path, isFolder)
		}
		switch {
		case rule.Access == confine.Writable:
			s.add(warden.Place, rule.Path)
		case rule.Access == confine.ReadOnly:
			s.add(warden.Place, rule.Path)
			s.add(warden.Freeze, rule.Path)
		case !isFolder:
			s.add(warden.Blank, rule.Path)
		default:
			s.add(warden.Cover, rule.Path)
			if rule.Access != confine.Private {
				covers = append(covers, rule.Path)
			}
		}
	}
	for _, link := range l.Links {
		s.link(l, link)
	}
	return covers
}

func (s *steps) link(l confine.Layout, link confine.Link) {
	s.makeRoom(l, filepath.Dir(link.Path), true)
	*s = append(*s, warden.Step{Op: warden.Link, Text: link.Path, Target: link.Target})
}

// addDevices gives the program terminals of its own, and the usual links.
func (s *steps) addDevices(l confine.Layout) {
	s.makeRoom(l, "/dev/pts", true)
	s.add(warden.Terminals, "/dev/pts")
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	} {
		s.link(l, confine.Link{Path: "/dev/" + name, Target: target})
	}
}

// replaceResolver has the program's lookups go to the guard of its connections.
func (s *steps) replaceResolver(l confine.Layout) {
	const own = "/dev/resolv.conf"
	if settings, err := filepath.EvalSymlinks("/etc/resolv.conf"); err == nil && l.Rules.At(settings).Visible() && !l.Rules.At("/dev").Visible() {
		*s = append(*s, warden.Step{Op: warden.File, Text: own, Target: egress.ResolvConf}, warden.Step{Op: warden.Show, Text: settings, Target: own})
	}
}

// makeRoom makes a path inside a cover.
func (s *steps) makeRoom(l confine.Layout, path string, isFolder bool) {
	if parent := filepath.Dir(path); parent != "/" && !l.Rules.At(parent).Visible() {
		s.makeRoom(l, parent, true)
	}
	if isFolder {
		s.add(warden.Folder, path)
	} else {
		s.add(warden.File, path)
	}
}
