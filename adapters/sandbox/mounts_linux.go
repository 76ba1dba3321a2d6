package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/adapters/internal/egress"
	"github.com/toolgate/toolgate/adapters/internal/sandboxinit"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// steps are what the sandbox's init process is to do, in order.
type steps []sandboxinit.Step

func (s *steps) add(op sandboxinit.Op, paths ...string) {
	for _, path := range paths {
		*s = append(*s, sandboxinit.Step{Op: op, Text: path})
	}
}

// mountSteps returns the steps that turn a copy of Toolgate's mounts into the layout.
func mountSteps(l sandbox.Layout) (s steps) {
	var rules sandbox.Rules
	for _, rule := range l.Rules.Ordered() {
		// A needless mount does harm: no file can be renamed across it.
		around := l.Rules.Around(rule.Path)
		if rule.Path != "/" && (rule.Access == sandbox.Private || rule.Access != around && max(rule.Access, around) > sandbox.Hidden) {
			rules = append(rules, rule)
		}
	}
	ownDevices := !l.Rules.At("/dev").Visible()
	s.add(sandboxinit.StopPropagation, "/")
	for _, rule := range rules {
		if rule.Access.Visible() {
			s.add(sandboxinit.CloneTree, rule.Path)
		}
	}
	// A path that a rule mounts is already pinned by that.
	pins := slices.DeleteFunc(slices.Clone(l.Pins), func(pin string) bool {
		return slices.ContainsFunc(rules, func(rule sandbox.Rule) bool { return rule.Path == pin })
	})
	var tmpfsMounts []string
	switch root := l.Rules.At("/"); {
	case !root.Visible():
		s.add(sandboxinit.NewRoot, "/")
		tmpfsMounts = []string{"/"}
	case len(pins) > 0:
		s.add(sandboxinit.BindOldRoot, "/")
	}
	s.add(sandboxinit.Pin, pins...)
	if l.Rules.At("/") == sandbox.ReadOnly {
		s.add(sandboxinit.ReadOnlyTree, "/")
	}
	tmpfsMounts = append(tmpfsMounts, s.mount(l, rules)...)
	// A write to /tmp should fail as forbidden, not as missing.
	for _, folder := range []string{"/tmp", l.Program.Dir} {
		if folder != "" && !l.Rules.At(folder).Visible() {
			s.makeMountPoint(l, folder, true)
		}
	}
	if ownDevices {
		s.addDevices(l)
	}
	if l.Network.Limited {
		s.add(sandboxinit.BringUp, "lo")
		s.replaceResolver(l)
	}
	s.add(sandboxinit.ReadOnlyMount, tmpfsMounts...)

	s.add(sandboxinit.MountProc, "/proc")
	if len(l.Pins) > 0 {
		s.add(sandboxinit.ForbidNesting, "/proc/sys/user/max_mnt_namespaces")
	}
	if os.Geteuid() == 0 { // Root can write these without any capability.
		s.add(sandboxinit.BindReadOnly, "/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")
	}
	return s
}

// mount adds the mounts of the rules. It returns the empty folders that hide something, which must be
// made read-only once all mount points in them exist.
func (s *steps) mount(l sandbox.Layout, rules sandbox.Rules) (tmpfsMounts []string) {
	for _, rule := range rules {
		info, err := os.Stat(rule.Path)
		isFolder := err == nil && info.IsDir()
		if !l.Rules.Around(rule.Path).Visible() {
			s.makeMountPoint(l, rule.Path, isFolder)
		}
		switch {
		case rule.Access == sandbox.Writable:
			s.add(sandboxinit.AttachTree, rule.Path)
		case rule.Access == sandbox.ReadOnly:
			s.add(sandboxinit.AttachTree, rule.Path)
			s.add(sandboxinit.ReadOnlyTree, rule.Path)
		case !isFolder:
			s.add(sandboxinit.MaskFile, rule.Path)
		default:
			s.add(sandboxinit.MountTmpfs, rule.Path)
			if rule.Access != sandbox.Private {
				tmpfsMounts = append(tmpfsMounts, rule.Path)
			}
		}
	}
	for _, link := range l.Links {
		s.link(l, link)
	}
	return tmpfsMounts
}

func (s *steps) link(l sandbox.Layout, link sandbox.Link) {
	s.makeMountPoint(l, filepath.Dir(link.Path), true)
	*s = append(*s, sandboxinit.Step{Op: sandboxinit.MakeLink, Text: link.Path, Target: link.Target})
}

// addDevices gives the program terminals of its own, and the usual links.
func (s *steps) addDevices(l sandbox.Layout) {
	s.makeMountPoint(l, "/dev/pts", true)
	s.add(sandboxinit.MountTerminals, "/dev/pts")
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	} {
		s.link(l, sandbox.Link{Path: "/dev/" + name, Target: target})
	}
}

// replaceResolver replaces /etc/resolv.conf, so that the program's DNS queries go to the egress guard.
func (s *steps) replaceResolver(l sandbox.Layout) {
	const own = "/dev/resolv.conf"
	if settings, err := filepath.EvalSymlinks("/etc/resolv.conf"); err == nil && l.Rules.At(settings).Visible() && !l.Rules.At("/dev").Visible() {
		*s = append(*s, sandboxinit.Step{Op: sandboxinit.MakeFile, Text: own, Target: egress.ResolvConf}, sandboxinit.Step{Op: sandboxinit.BindFile, Text: settings, Target: own})
	}
}

// makeMountPoint creates a path, with its parents, inside the empty folder that hides the real one.
func (s *steps) makeMountPoint(l sandbox.Layout, path string, isFolder bool) {
	if parent := filepath.Dir(path); parent != "/" && !l.Rules.At(parent).Visible() {
		s.makeMountPoint(l, parent, true)
	}
	if isFolder {
		s.add(sandboxinit.MakeFolder, path)
	} else {
		s.add(sandboxinit.MakeFile, path)
	}
}

// aliasRules returns rules that also protect the other paths of a protected file, for when a folder is
// mounted in two places.
func aliasRules(rules sandbox.Rules) (added sandbox.Rules) {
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

// mount is a line of mountinfo: the folder root of a device is mounted at point.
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

// aliases returns the other paths at which the same file is mounted.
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
