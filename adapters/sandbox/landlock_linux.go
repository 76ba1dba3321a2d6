package sandbox

import (
	"encoding/binary"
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
	// versionRefer is that of Linux 5.19. Before it, no file could be moved to another folder.
	versionRefer = 2
	// versionTruncate is that of Linux 6.2. Before it, any of the user's files could be emptied.
	versionTruncate = 3
	versionSockets  = 9
)

const (
	readRights  = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir | ll.AccessFSResolveUnix
	writeRights = readRights | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSRefer | ll.AccessFSRemoveDir | ll.AccessFSRemoveFile |
		ll.AccessFSMakeDir | ll.AccessFSMakeReg | ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeSym | ll.AccessFSIoctlDev
	// fileRights are the rights that apply to anything but a folder.
	fileRights = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev | ll.AccessFSResolveUnix
	// guardedRights are those that a program lacks where the guard writes in its place.
	guardedRights = ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSRefer | ll.AccessFSMakeDir | ll.AccessFSMakeReg | ll.AccessFSMakeFifo | ll.AccessFSMakeSym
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

// canGuardHooks is false where Yama lets no process read another's system calls.
func canGuardHooks() bool {
	return landlockVersion() >= versionRefer && readSetting("/proc/sys/kernel/yama/ptrace_scope") != "3"
}

// allowWrites adds the steps that let a program whose hooks are guarded write to some paths by itself.
func (s *steps) allowWrites(paths []string) {
	for _, path := range paths {
		rights := guardedRights & supported().HandledAccessFS
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			rights &= fileRights
		}
		*s = append(*s, sandboxinit.Step{Op: sandboxinit.AllowAccess, Text: path, Target: string(binary.LittleEndian.AppendUint64(nil, uint64(rights)))})
	}
}

// supported returns all that this kernel's Landlock can restrict.
func supported() landlock.Config {
	versions := []landlock.Config{{}, landlock.V1, landlock.V2, landlock.V3, landlock.V4, landlock.V5, landlock.V6, landlock.V7, landlock.V8, landlock.V9}
	return versions[min(landlockVersion(), len(versions)-1)]
}

// ruleset returns the rules as a file for the init process, or nil if they restrict nothing.
func ruleset(config landlock.Config, rules ...landlock.Rule) (*os.File, error) {
	descriptor, _, err := config.NewRulesetFD(rules...)
	if err != nil || descriptor < 0 {
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), "landlock"), nil
}

// scopes returns the scope that blocks abstract sockets, unless the spec allows them. No mount can hide those.
func scopes(spec sandbox.Spec) (closed landlock.ScopedSet) {
	if !spec.AbstractSockets {
		closed = supported().Scoped & ll.ScopeAbstractUnixSocket
	}
	return closed
}

func (p *Process) startUnderLandlock(cmd *exec.Cmd, spawn Spawn) error {
	p.Layout.GuardHooks = false
	var options egress.Options
	if landlockVersion() < versionSockets || p.Layout.Network.Limited {
		options.Sockets = func(path string) bool { return p.Layout.Rules.At(path).Visible() }
	}
	guard, err := p.newGuard(options)
	if err != nil {
		return explainFilterError(err, p.Layout)
	}
	config := landlock.Config{HandledAccessFS: supported().HandledAccessFS, Scoped: scopes(p.Layout.Spec) | supported().Scoped&ll.ScopeSignal}
	rules, err := ruleset(config, landlockRules(&p.Layout)...)
	if err != nil {
		return setUpFailed(err)
	}
	command, control, err := initCommand(cmd, rules)
	if err != nil {
		return setUpFailed(errors.Join(err, rules.Close()))
	}
	defer control.Close()
	own := len(command.Env)
	p.Process, err = spawn(command)
	if closeFiles(command.ExtraFiles); err != nil {
		return setUpFailed(err)
	}
	program := p.Layout.Program
	// Spawn adds a variable by which it recognises the program's descendants.
	program.Env = slices.Concat(program.Env, command.Env[own:])
	control.guard = guard
	if err := control.runSteps(startSteps(program, true, guard, sandboxinit.ExecProgram)); err != nil {
		p.Process.End(0)
		return explainFilterError(err, p.Layout)
	}
	return nil
}

// explainFilterError reports a missing seccomp filter as a missing sandbox if the filter was needed to
// hide sockets. Without it, the program could ask Docker or the session bus to start something
// outside.
func explainFilterError(err error, layout sandbox.Layout) error {
	if errors.Is(err, errNoHostFilter) && !layout.Network.Limited {
		return unavailable("there are no user namespaces, and this kernel's Landlock cannot hide sockets")
	}
	return err
}

// landlockRules turns a layout into Landlock's rules, which can only allow.
func landlockRules(layout *sandbox.Layout) []landlock.Rule {
	b := ruleBuilder{layout: layout, known: supported().HandledAccessFS}
	b.rules = slices.DeleteFunc(layout.Rules.Ordered(), func(rule sandbox.Rule) bool { return rule.Hook })
	// Landlock still keeps the program from other processes' memory and environment.
	b.allow("/proc", readRights)
	for _, rule := range b.rules {
		switch {
		// The program has no session of its own, so that would be the user's terminal.
		case rule.Path == "/dev/tty":
		case rule.Access.Visible():
			b.open(rule.Path, rule.Access)
		case rule.Access == sandbox.Private && rule.Path == "/dev/shm" && !b.restrictsBelow(rule.Path, sandbox.Private):
			b.allow(rule.Path, sharedMemoryRights)
		}
	}
	for _, folder := range layout.Listed {
		b.allow(folder, ll.AccessFSReadDir)
	}
	layout.Rules = slices.Clone(b.rules)
	for i, rule := range layout.Rules {
		if rule.Access == sandbox.Private {
			layout.Rules[i].Access = sandbox.Hidden
		}
	}
	return b.allowed
}

// ruleBuilder collects the Landlock rules for a layout.
type ruleBuilder struct {
	layout  *sandbox.Layout
	rules   sandbox.Rules
	known   landlock.AccessFSSet
	allowed []landlock.Rule
}

// restrictsBelow reports whether a rule gives less than access to something in a folder.
func (b *ruleBuilder) restrictsBelow(folder string, access sandbox.Access) bool {
	return slices.ContainsFunc(b.rules, func(rule sandbox.Rule) bool {
		return rule.Access < access && rule.Path != folder && sandbox.Contains(folder, rule.Path)
	})
}

// open allows access to a path. If something below it must have less access, open allows the other
// entries one by one instead, and no new entry can be made in the folder itself.
func (b *ruleBuilder) open(path string, access sandbox.Access) {
	if !b.restrictsBelow(path, access) {
		b.allow(path, map[sandbox.Access]landlock.AccessFSSet{sandbox.ReadOnly: readRights, sandbox.Writable: writeRights}[access])
		return
	}
	if b.allow(path, ll.AccessFSReadDir); access == sandbox.Writable {
		b.layout.NoNewFiles = append(b.layout.NoNewFiles, path)
	}
	entries, _ := os.ReadDir(path) // A folder that cannot be listed stays closed.
	for _, entry := range entries {
		inner := filepath.Join(path, entry.Name())
		if entry.Type()&fs.ModeSymlink == 0 && !slices.ContainsFunc(b.rules, func(rule sandbox.Rule) bool { return rule.Path == inner }) {
			b.open(inner, access)
		}
	}
}

func (b *ruleBuilder) allow(path string, rights landlock.AccessFSSet) {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return
	}
	// A device can be written even under a read-only mount, and so it can here.
	if info.Mode()&fs.ModeCharDevice != 0 {
		rights = writeRights
	}
	if !info.IsDir() {
		rights &= fileRights
	}
	b.allowed = append(b.allowed, landlock.PathAccess(rights&b.known, path).IgnoreIfMissing())
}
