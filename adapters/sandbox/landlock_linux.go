package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/toolgate/toolgate/adapters/internal/egress"
	"github.com/toolgate/toolgate/adapters/internal/sandboxinit"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// The first versions of Landlock that can do these things.
const (
	// versionTruncate is that of Linux 6.2. Before it, any of the user's files could be emptied.
	versionTruncate = 3
	versionSockets  = 9
)

const (
	readRights  = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir | ll.AccessFSResolveUnix
	writeRights = readRights | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSRefer | ll.AccessFSRemoveDir | ll.AccessFSRemoveFile |
		ll.AccessFSMakeDir | ll.AccessFSMakeReg | ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeSym | ll.AccessFSIoctlDev
	// fileRights are those that mean something for what is no folder.
	fileRights = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev | ll.AccessFSResolveUnix
	// sharedMemoryRights let a program make and use its own shared memory, but not list others'.
	sharedMemoryRights = ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSMakeReg | ll.AccessFSRemoveFile
)

// landlockVersion is 0 where there is no Landlock.
var landlockVersion = func() int {
	version, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	return version
}

func checkLandlock() error {
	if landlockVersion() < versionTruncate {
		return errors.New("there is no Landlock, which takes Linux 6.2 or later")
	}
	return nil
}

// supported returns all that this kernel's Landlock can restrict.
func supported() landlock.Config {
	versions := []landlock.Config{{}, landlock.V1, landlock.V2, landlock.V3, landlock.V4, landlock.V5, landlock.V6, landlock.V7, landlock.V8, landlock.V9}
	return versions[min(landlockVersion(), len(versions)-1)]
}

// ruleset returns the rules for the warden, or nil if they restrict nothing.
func ruleset(config landlock.Config, rules ...landlock.Rule) (*os.File, error) {
	descriptor, _, err := config.NewRulesetFD(rules...)
	if err != nil || descriptor < 0 {
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), "landlock"), nil
}

// scopes closes the abstract sockets, which no mount can hide.
func scopes(layout sandbox.Layout) (closed landlock.ScopedSet) {
	if !layout.AbstractSockets {
		closed = supported().Scoped & ll.ScopeAbstractUnixSocket
	}
	return closed
}

func (p *Process) startUnderLandlock(cmd *exec.Cmd, spawn Spawn) error {
	var options egress.Options
	if landlockVersion() < versionSockets || p.Layout.Network.Limited {
		options.Sockets = func(path string) bool { return p.Layout.Rules.At(path).Visible() }
	}
	guard, err := p.newGuard(options)
	if err != nil {
		return withoutFilter(err, p.Layout)
	}
	config := landlock.Config{HandledAccessFS: supported().HandledAccessFS, Scoped: scopes(p.Layout) | supported().Scoped&ll.ScopeSignal}
	rules, err := ruleset(config, allowances(&p.Layout)...)
	if err != nil {
		return setUpFailed(err)
	}
	command, line, err := newWarden(cmd, rules)
	if err != nil {
		return setUpFailed(errors.Join(err, rules.Close()))
	}
	defer line.Close()
	own := len(command.Env)
	p.Process, err = spawn(command)
	if closeFiles(command.ExtraFiles); err != nil {
		return setUpFailed(err)
	}
	program := p.Layout.Program
	program.Env = slices.Concat(program.Env, command.Env[own:]) // spawn knows descendants by a variable
	line.guard = guard
	if err := line.order(launch(program, true, guard, sandboxinit.Become)); err != nil {
		p.Process.End(0)
		return withoutFilter(err, p.Layout)
	}
	return nil
}

// withoutFilter turns the lack of a seccomp filter into the lack of a sandbox, if the
// program could otherwise have Docker or the session bus start something outside.
func withoutFilter(err error, layout sandbox.Layout) error {
	if errors.Is(err, errNoHostFilter) && !layout.Network.Limited {
		return unavailable("there are no user namespaces, and this kernel's Landlock cannot hide sockets")
	}
	return err
}

// allowances turns a layout into Landlock's rules, which can only allow.
func allowances(layout *sandbox.Layout) []landlock.Rule {
	a := allower{layout: layout, known: supported().HandledAccessFS}
	a.rules = slices.DeleteFunc(layout.Rules.Ordered(), func(rule sandbox.Rule) bool { return rule.Hook })
	a.allow("/proc", readRights) // it still keeps the program from other processes' memory and environment
	for _, rule := range a.rules {
		switch {
		case rule.Path == "/dev/tty": // without a session of its own, that is the user's terminal
		case rule.Access.Visible():
			a.open(rule.Path, rule.Access)
		case rule.Access == sandbox.Private && rule.Path == "/dev/shm" && !a.holdsLess(rule.Path, sandbox.Private):
			a.allow(rule.Path, sharedMemoryRights)
		}
	}
	for _, folder := range layout.Listed {
		a.allow(folder, ll.AccessFSReadDir)
	}
	layout.Rules = slices.Clone(a.rules)
	for i, rule := range layout.Rules {
		if rule.Access == sandbox.Private {
			layout.Rules[i].Access = sandbox.Hidden
		}
	}
	return a.allowed
}

type allower struct {
	layout  *sandbox.Layout
	rules   sandbox.Rules
	known   landlock.AccessFSSet
	allowed []landlock.Rule
}

// holdsLess reports whether a rule gives less than access to something in a folder.
func (a *allower) holdsLess(folder string, access sandbox.Access) bool {
	return slices.ContainsFunc(a.rules, func(rule sandbox.Rule) bool {
		return rule.Access < access && rule.Path != folder && sandbox.Contains(folder, rule.Path)
	})
}

// open allows access to a path. If something below it must have less, it opens
// the other entries one by one, and the folder itself takes no new ones.
func (a *allower) open(path string, access sandbox.Access) {
	if !a.holdsLess(path, access) {
		a.allow(path, map[sandbox.Access]landlock.AccessFSSet{sandbox.ReadOnly: readRights, sandbox.Writable: writeRights}[access])
		return
	}
	if a.allow(path, ll.AccessFSReadDir); access == sandbox.Writable {
		a.layout.NoNewFiles = append(a.layout.NoNewFiles, path)
	}
	entries, _ := os.ReadDir(path) // what we cannot list stays closed
	for _, entry := range entries {
		inner := filepath.Join(path, entry.Name())
		if entry.Type()&fs.ModeSymlink == 0 && !slices.ContainsFunc(a.rules, func(rule sandbox.Rule) bool { return rule.Path == inner }) {
			a.open(inner, access)
		}
	}
}

func (a *allower) allow(path string, rights landlock.AccessFSSet) {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return
	}
	if info.Mode()&fs.ModeCharDevice != 0 { // as under a read-only mount, a device can be used
		rights = writeRights
	}
	if !info.IsDir() {
		rights &= fileRights
	}
	a.allowed = append(a.allowed, landlock.PathAccess(rights&a.known, path).IgnoreIfMissing())
}
