package sandbox

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/adapters/internal/egress"
	"github.com/toolgate/toolgate/adapters/internal/sandboxinit"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

func (p *Process) start(cmd *exec.Cmd, o Options) error {
	o.Spec.GuardHooks = o.Spec.GuardHooks && canGuardHooks()
	// The init process does nothing until it gets its steps, so it starts while those are worked out.
	n, err := startInitFor(cmd, o.Spec)
	if unprepared := p.prepare(cmd, o); unprepared != nil {
		if err == nil {
			n.kill()
		}
		return unprepared
	}
	p.Layout.Rules.Narrow(aliasRules(p.Layout.Rules)...)
	if err == nil {
		err = p.startInNamespaces(cmd, n, o.Host)
	}
	// Landlock alone lets Git save its config, so there is nothing to watch then.
	if err == nil && o.Spec.WatchGit {
		p.watchGit()
	}
	// Landlock cannot stand in for an unconfined spec, which hides one folder and allows all else.
	if !errors.Is(err, sandbox.ErrUnavailable) || o.Spec.Unconfined {
		return err
	}
	if missing := checkLandlock(); missing != nil {
		return fmt.Errorf("%w, and %w", err, missing)
	}
	p.Weaker = unavailableReason(err)
	return p.startUnderLandlock(cmd, o.Spawn)
}

func check() (weaker, err error) {
	if err = checkNamespaces(); !errors.Is(err, sandbox.ErrUnavailable) {
		return nil, err
	}
	if missing := checkLandlock(); missing != nil {
		return nil, fmt.Errorf("%w, and %w", err, missing)
	}
	return unavailableReason(err), nil
}

// unavailableReason returns the reason that an error of [unavailable] gives.
func unavailableReason(err error) error {
	return errors.New(strings.TrimPrefix(err.Error(), sandbox.ErrUnavailable.Error()+": "))
}

// controlSocket is Toolgate's end of the socket to the sandbox's init process. When it closes, that
// process assumes that Toolgate has died and ends the program.
type controlSocket struct {
	*net.UnixConn
	// guard answers for the program's seccomp filter, if it has one.
	guard *egress.Guard
}

// initCommand returns the command that runs the sandbox's init process on cmd's streams. It passes on
// the Landlock ruleset, unless that is nil. The caller closes the command's ExtraFiles.
func initCommand(cmd *exec.Cmd, rules *os.File) (*exec.Cmd, *controlSocket, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	socket, _ := conn.(*net.UnixConn)
	// The init process is privileged during set-up, so it gets none of the program's environment, which
	// could hold LD_PRELOAD.
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{sandboxinit.Name}, Env: []string{"GOMAXPROCS=1", "GORACE=atexit_sleep_ms=0"}, Dir: "/",
		Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr, WaitDelay: cmd.WaitDelay, ExtraFiles: []*os.File{theirs, rules},
	}, &controlSocket{UnixConn: socket}, nil
}

func closeFiles(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// newGuard returns nil if the program needs no filter.
func (p *Process) newGuard(o egress.Options) (*egress.Guard, error) {
	if p.Layout.Network.Limited {
		o.Allows, o.Environ = p.Layout.Network.Allows, p.Layout.Program.Env
		o.Refused = func(host string) { p.Refusals.Add(sandbox.Refusal{Host: host}) }
	} else if o.Sockets == nil && o.Hooks == nil {
		return nil, nil
	}
	guard, err := egress.New(o)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoHostFilter, err)
	}
	p.cleanups = append(p.cleanups, guard.Close)
	return guard, nil
}

// startSteps returns the last steps, which drop the privileges and start the program with op.
func startSteps(program sandbox.Program, restrict bool, guard *egress.Guard, op sandboxinit.Op) (s steps) {
	env := program.Env
	if guard != nil {
		// Of two entries with one name, the later wins.
		env = (&exec.Cmd{Env: slices.Concat(env, guard.Env())}).Environ()
	}
	s.add(sandboxinit.Chdir, program.Dir)
	s.add(sandboxinit.AddArg, program.Args...)
	s.add(sandboxinit.AddEnv, env...)
	s.add(sandboxinit.DropPrivileges, "the program")
	if restrict {
		s.add(sandboxinit.ApplyLandlock, "the program")
	}
	if guard != nil && op == sandboxinit.ExecProgram {
		s.add(sandboxinit.AdoptOrphans, "the program")
	}
	if guard != nil {
		s = append(s, sandboxinit.Step{Op: sandboxinit.InstallSeccomp, Text: "its connections", Target: string(guard.Filter())})
	}
	s.add(op, program.Path)
	return s
}

// runSteps sends the steps to the init process, and waits until they have succeeded or one has failed.
func (l *controlSocket) runSteps(all steps) error {
	if _, err := l.Write(sandboxinit.Encode(all)); err != nil {
		return setUpFailed(fmt.Errorf("its first process ended early: %w", err))
	}
	index, errno, err := l.report()
	switch {
	case errors.Is(err, io.EOF) && all[len(all)-1].Op == sandboxinit.ExecProgram:
		return nil
	case err != nil:
		return setUpFailed(fmt.Errorf("its first process ended early: %w", err))
	case errno == 0:
		return nil
	}
	step := all[index]
	failure := &fs.PathError{Op: string(step.Op), Path: step.Text, Err: errno}
	switch step.Op {
	case sandboxinit.StartChild, sandboxinit.ExecProgram:
		return failure
	case sandboxinit.InstallSeccomp:
		return fmt.Errorf("%w: %w", errNoHostFilter, failure)
	// These steps are the same for every spec, so the system is the cause.
	case sandboxinit.StopPropagation, sandboxinit.NewRoot, sandboxinit.MountProc:
		return setUpFailed(explainNamespaceError(failure))
	}
	return setUpFailed(failure)
}

// report reads the outcome of the steps. A filter's listener may come first.
func (l *controlSocket) report() (index uint32, errno syscall.Errno, err error) {
	report, rights := make([]byte, 8), make([]byte, unix.CmsgSpace(4))
	n, size, _, _, err := l.ReadMsgUnix(report, rights)
	if err != nil || n < len(report) {
		return 0, 0, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	if size == 0 {
		return binary.LittleEndian.Uint32(report), syscall.Errno(binary.LittleEndian.Uint32(report[4:])), nil
	}
	messages, err := unix.ParseSocketControlMessage(rights[:size])
	if err != nil {
		return 0, 0, err
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, 0, err
	}
	go l.guard.Serve(os.NewFile(uintptr(descriptors[0]), "seccomp"))
	return l.report()
}
