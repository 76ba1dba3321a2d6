package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/landlock-lsm/go-landlock/landlock"
	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/adapters/internal/egress"
	"github.com/toolgate/toolgate/adapters/internal/exit"
	"github.com/toolgate/toolgate/adapters/internal/sandboxinit"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// namespaced is a program in namespaces of its own. When its init process ends, so does every process in them.
type namespaced struct {
	initCmd *exec.Cmd
	control *controlSocket
	// hasRuleset is set if the init process has been given a Landlock ruleset.
	hasRuleset bool
	exit       ports.Exit
	exited     chan struct{}
}

// startInNamespaces has the init process n start the program, or else ends it.
func (p *Process) startInNamespaces(cmd *exec.Cmd, n *namespaced, host sandbox.Host) error {
	options := egress.Options{OwnNetwork: true}
	if p.Layout.GuardHooks {
		options.Hooks, options.Root = host.HookGuard(p.Layout), fmt.Sprintf("/proc/%d/root", n.initCmd.Process.Pid)
		options.Hooks.Refused = p.Refusals.Add
	}
	guard, err := p.newGuard(options)
	if err == nil {
		err = p.enterNamespaces(n, guard)
	} else {
		n.kill()
	}
	// With no allowed hosts, the empty network namespace is enough. The filter would only have reported the refusals.
	if errors.Is(err, errNoHostFilter) && len(p.Layout.Network.Hosts) == 0 {
		p.Layout.GuardHooks = false
		if n, err = startInitFor(cmd, p.Layout.Spec); err == nil {
			err = p.enterNamespaces(n, nil)
		}
	}
	return err
}

// startInitFor starts the init process for a program, with the Landlock ruleset that its spec needs.
func startInitFor(cmd *exec.Cmd, spec sandbox.Spec) (*namespaced, error) {
	config := landlock.Config{Scoped: scopes(spec)}
	if spec.GuardHooks {
		config.HandledAccessFS = guardedRights & supported().HandledAccessFS
	}
	rules, err := ruleset(config)
	if err != nil {
		return nil, setUpFailed(err)
	}
	n, err := startInit(cmd, spec, rules)
	if err != nil {
		return nil, setUpFailed(err)
	}
	return n, nil
}

func (p *Process) enterNamespaces(n *namespaced, guard *egress.Guard) error {
	n.control.guard = guard
	all := mountSteps(p.Layout)
	if p.Layout.GuardHooks {
		all.allowWrites(guard.Hooks.Unguarded)
	}
	if err := n.control.runSteps(append(all, startSteps(p.Layout.Program, n.hasRuleset, guard, sandboxinit.StartChild)...)); err != nil {
		n.kill()
		return err
	}
	go n.readExit()
	p.Process = n
	return nil
}

func checkNamespaces() error {
	n, err := startInit(&exec.Cmd{}, sandbox.Spec{}, nil)
	if err != nil {
		return err
	}
	defer n.kill()
	return n.control.runSteps(mountSteps(sandbox.Layout{}))
}

func startInit(cmd *exec.Cmd, spec sandbox.Spec, rules *os.File) (*namespaced, error) {
	command, control, err := initCommand(cmd, rules)
	if err != nil {
		return nil, errors.Join(err, rules.Close())
	}
	defer closeFiles(command.ExtraFiles)
	command.SysProcAttr = namespaces(spec)
	if err := command.Start(); err != nil {
		_ = control.Close()
		return nil, explainNamespaceError(err)
	}
	return &namespaced{initCmd: command, control: control, hasRuleset: rules != nil, exited: make(chan struct{})}, nil
}

func namespaces(spec sandbox.Spec) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID}
	if spec.Network.Limited {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	if !spec.Unconfined {
		attr.Cloneflags |= unix.CLONE_NEWIPC
	}
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 && canMapAllIDs() { // Root gets all ids, so that it still sees who owns each file.
		attr.UidMappings, attr.GidMappings = identityMap("/proc/self/uid_map"), identityMap("/proc/self/gid_map")
		attr.GidMappingsEnableSetgroups = readSetting("/proc/self/setgroups") == "allow"
		return attr
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP, unix.CAP_NET_ADMIN, unix.CAP_SYS_RESOURCE}
	return attr
}

func canMapAllIDs() bool {
	const needed = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&needed == needed
}

// identityMap maps each id in a uid_map or gid_map file to itself.
func identityMap(file string) (ranges []syscall.SysProcIDMap) {
	for line := range strings.Lines(readSetting(file)) {
		var first, outside, size uint32
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ranges = append(ranges, syscall.SysProcIDMap{ContainerID: int(first), HostID: int(first), Size: int(min(uint(size), ^uint(0)>>1))})
		}
	}
	return ranges
}

func (n *namespaced) kill() {
	_ = n.initCmd.Process.Kill()
	_ = n.initCmd.Wait()
	_ = n.control.Close()
}

func (n *namespaced) readExit() {
	status := syscall.WaitStatus(syscall.SIGKILL) // This stands if the init process dies before it reports.
	_ = binary.Read(n.control, binary.LittleEndian, &status)
	n.exit = exit.Of(status)
	close(n.exited)
}

func (n *namespaced) Wait() ports.Exit {
	<-n.exited
	return n.exit
}

func (n *namespaced) End(grace time.Duration) {
	_ = n.initCmd.Process.Signal(syscall.SIGTERM)
	deadline := time.AfterFunc(grace, func() { _ = n.initCmd.Process.Kill() })
	defer deadline.Stop()
	_ = n.initCmd.Wait()
	<-n.exited
	_ = n.control.Close()
}

// explainNamespaceError reports the sandbox as unavailable only if the system forbids namespaces. A
// mere shortage stays an ordinary error, since a program could cause one in order to be started
// without a sandbox.
func explainNamespaceError(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	forbidden := errno == syscall.EPERM || errno == syscall.EACCES
	switch {
	case errno == syscall.ENOSPC:
		for _, kind := range []string{"user", "mnt", "pid"} {
			if name := "max_" + kind + "_namespaces"; readSetting("/proc/sys/user/"+name) == "0" {
				return unavailable("the sysctl user." + name + " is 0; raise it, unless this is already inside a sandbox")
			}
		}
	case errno == syscall.ENOSYS, errno == syscall.EINVAL:
		return unavailable("it takes Linux 5.12 or later, with user namespaces")
	case errno == syscall.ENOENT && errors.Is(unix.Access("/proc/self/exe", unix.F_OK), fs.ErrNotExist):
		return unavailable("/proc is not mounted")
	case forbidden && readSetting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return unavailable("AppArmor restricts user namespaces; give Toolgate's binary a profile with the rule \"userns,\"")
	case forbidden && readSetting("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return unavailable("the sysctl kernel.unprivileged_userns_clone is 0; set it to 1")
	case forbidden:
		return unavailable(fmt.Sprintf("the system forbids user namespaces or mounts in them, as most containers do (%v); allow them, or run Toolgate outside", err))
	}
	return err
}

func readSetting(file string) string {
	text, _ := os.ReadFile(file)
	return strings.TrimSpace(string(text))
}
