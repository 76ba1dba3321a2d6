package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"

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
	var rules []confine.Rule
	for _, rule := range l.Ordered() {
		// A needless mount does harm: no file can be renamed across it.
		around := l.Around(rule.Path)
		if rule.Path == "/" || rule.Access == confine.Private || rule.Access != around && max(rule.Access, around) > confine.Hidden {
			rules = append(rules, rule)
		}
	}
	s.add(warden.Detach, "/")
	for _, rule := range rules {
		if rule.Access.Visible() && rule.Path != "/" {
			s.add(warden.Take, rule.Path)
		}
	}
	pins := slices.DeleteFunc(slices.Clone(l.Pins), func(pin string) bool { // a rule's own mount is pin enough
		return slices.ContainsFunc(rules, func(rule confine.Rule) bool { return rule.Path == pin })
	})
	if len(pins) > 0 {
		s.add(warden.Stash, "/")
		s.add(warden.Pin, pins...)
	}
	if l.At("/") == confine.ReadOnly {
		s.add(warden.Freeze, "/")
	}
	s.mount(l, rules)

	s.add(warden.Proc, "/proc")
	if len(l.Pins) > 0 {
		s.add(warden.NoNesting, "/proc/sys/user/max_mnt_namespaces")
	}
	if os.Geteuid() == 0 { // these ask for no capability, only for the user id
		s.add(warden.Shield, "/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")
	}
	if l.Strict {
		s.add(warden.Terminals, "/dev/pts")
	}
	if l.NoNetwork {
		s.add(warden.Loopback, "lo")
	}
	if l.NoAbstractSockets {
		s.add(warden.Scope, "abstract sockets")
	}
	s.add(warden.Enter, l.Dir)
	return s
}

func (s *steps) mount(l confine.Layout, rules []confine.Rule) {
	var covers []string
	for _, rule := range rules {
		info, err := os.Stat(rule.Path)
		isFolder := err == nil && info.IsDir()
		if !l.Around(rule.Path).Visible() {
			s.makeRoom(l, rule.Path, isFolder)
		}
		switch {
		case rule.Path == "/":
		case rule.Access == confine.Private && l.Around(rule.Path) == confine.Private: // it only has to exist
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
		s.makeRoom(l, filepath.Dir(link.Path), true)
		*s = append(*s, warden.Step{Op: warden.Link, Text: link.Path, Target: link.Target})
	}
	s.add(warden.Seal, covers...)
}

// makeRoom makes a path inside a cover.
func (s *steps) makeRoom(l confine.Layout, path string, isFolder bool) {
	if parent := filepath.Dir(path); !l.Around(parent).Visible() {
		s.makeRoom(l, parent, true)
	}
	if isFolder {
		s.add(warden.Folder, path)
	} else {
		s.add(warden.File, path)
	}
}

func (s *steps) run(cmd *exec.Cmd) {
	s.add(warden.Arg, cmd.Args...)
	s.add(warden.Env, cmd.Environ()...)
	s.add(warden.Disarm, "the program")
	s.add(warden.Run, programPath(cmd))
}
