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

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/adapters/internal/exit"
	"github.com/toolgate/toolgate/adapters/internal/warden"
	"github.com/toolgate/toolgate/core/confine"
	"github.com/toolgate/toolgate/ports"
)

// process is a program under its warden, whose end is the end of all in the namespace.
type process struct {
	warden *exec.Cmd
	line   *os.File // to the warden, which takes its closing for our death
	exit   ports.Exit
	exited chan struct{}
}

func start(cmd *exec.Cmd, profile confine.Profile, _ Spawn) (ports.Process, error) {
	p, err := startWarden(cmd, profile)
	if err != nil {
		return nil, setUpFailed(err)
	}
	layout, err := lay(cmd, profile) // while the warden starts up
	if err != nil {
		p.abandon()
		return nil, setUpFailed(err)
	}
	orders := arrange(layout)
	orders.run(cmd)
	if err := p.order(orders); err != nil {
		p.abandon()
		return nil, err
	}
	go p.await()
	return p, nil
}

func check() error {
	profile := confine.Profile{Strict: true, Dir: "/"}
	p, err := startWarden(&exec.Cmd{}, profile)
	if err != nil {
		return err
	}
	defer p.abandon()
	return p.order(arrange(confine.Layout{Profile: profile}))
}

func startWarden(cmd *exec.Cmd, profile confine.Profile) (*process, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	_ = unix.SetNonblock(pair[0], true) // so that waiting takes no thread
	ours, theirs := os.NewFile(uintptr(pair[0]), "warden"), os.NewFile(uintptr(pair[1]), "warden")
	defer theirs.Close()
	// The warden is privileged until it has done its work, so it gets none of the
	// program's environment, where LD_PRELOAD could be.
	p := &process{line: ours, exited: make(chan struct{}), warden: &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{warden.Name}, Env: []string{"GOMAXPROCS=1", "GORACE=atexit_sleep_ms=0"}, Dir: "/",
		Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr, WaitDelay: cmd.WaitDelay,
		ExtraFiles: []*os.File{theirs}, SysProcAttr: namespaces(profile),
	}}
	if err := p.warden.Start(); err != nil {
		_ = ours.Close()
		return nil, explainRefusal(err)
	}
	return p, nil
}

func namespaces(profile confine.Profile) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID}
	if profile.NoNetwork {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	if profile.Strict {
		attr.Cloneflags |= unix.CLONE_NEWIPC
	}
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 && canBeAnyone() { // root goes on seeing who owns what
		attr.UidMappings, attr.GidMappings = everyID("/proc/self/uid_map"), everyID("/proc/self/gid_map")
		attr.GidMappingsEnableSetgroups = setting("/proc/self/setgroups") == "allow"
		return attr
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP, unix.CAP_NET_ADMIN, unix.CAP_SYS_RESOURCE}
	return attr
}

func canBeAnyone() bool {
	const needed = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&needed == needed
}

// everyID maps each id that we have to itself.
func everyID(file string) (ranges []syscall.SysProcIDMap) {
	for line := range strings.Lines(setting(file)) {
		var first, outside, size uint32
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ranges = append(ranges, syscall.SysProcIDMap{ContainerID: int(first), HostID: int(first), Size: int(min(uint(size), ^uint(0)>>1))})
		}
	}
	return ranges
}

// order hands the warden its steps and waits for the outcome.
func (p *process) order(orders steps) error {
	_, err := p.line.Write(warden.Encode(orders))
	var report struct{ Step, Errno uint32 }
	if err == nil {
		err = binary.Read(p.line, binary.LittleEndian, &report)
	}
	if err != nil {
		return setUpFailed(fmt.Errorf("its first process ended early: %w", err))
	}
	if report.Errno == 0 {
		return nil
	}
	step, errno := orders[report.Step], syscall.Errno(report.Errno)
	failure := &fs.PathError{Op: string(step.Op), Path: step.Text, Err: errno}
	switch step.Op {
	case warden.Run:
		return failure
	case warden.Detach, warden.Proc: // these do not depend on the profile
		return setUpFailed(explainRefusal(failure))
	}
	return setUpFailed(failure)
}

func (p *process) abandon() {
	_ = p.warden.Process.Kill()
	_ = p.warden.Wait()
	_ = p.line.Close()
}

func (p *process) await() {
	status := syscall.WaitStatus(syscall.SIGKILL) // the program's fate if the warden dies first
	_ = binary.Read(p.line, binary.LittleEndian, &status)
	p.exit = exit.Of(status)
	close(p.exited)
}

func (p *process) Wait() ports.Exit {
	<-p.exited
	return p.exit
}

func (p *process) End(grace time.Duration) {
	_ = p.warden.Process.Signal(syscall.SIGTERM)
	deadline := time.AfterFunc(grace, func() { _ = p.warden.Process.Kill() })
	defer deadline.Stop()
	_ = p.warden.Wait()
	<-p.exited
	_ = p.line.Close()
}

// explainRefusal tells a system that allows no sandbox from one that is short
// of something, which a program could bring about in order to start without one.
func explainRefusal(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	forbidden := errno == syscall.EPERM || errno == syscall.EACCES
	switch {
	case errno == syscall.ENOSPC:
		for _, kind := range []string{"user", "mnt", "pid"} {
			if name := "max_" + kind + "_namespaces"; setting("/proc/sys/user/"+name) == "0" {
				return unavailable("the sysctl user." + name + " is 0; raise it, unless this is already inside a sandbox")
			}
		}
	case errno == syscall.ENOSYS, errno == syscall.EINVAL:
		return unavailable("it takes Linux 5.12 or later, with user namespaces")
	case errno == syscall.ENOENT && errors.Is(unix.Access("/proc/self/exe", unix.F_OK), fs.ErrNotExist):
		return unavailable("/proc is not mounted")
	case forbidden && setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return unavailable("AppArmor restricts user namespaces; give the toolgate binary a profile with the rule \"userns,\"")
	case forbidden && setting("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return unavailable("the sysctl kernel.unprivileged_userns_clone is 0; set it to 1")
	case forbidden:
		return unavailable(fmt.Sprintf("the system forbids user namespaces or mounts in them, as most containers do (%v); allow them, or run Toolgate outside", err))
	}
	return err
}

func setting(file string) string {
	text, _ := os.ReadFile(file)
	return strings.TrimSpace(string(text))
}
