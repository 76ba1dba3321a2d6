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
	if err := p.prepare(cmd, o); err != nil {
		return err
	}
	p.Layout.Rules.Narrow(secondMounts(p.Layout.Rules)...)
	err := p.startInNamespaces(cmd)
	if err == nil && o.Spec.WatchGit { // under Landlock, Git's changes are saved
		p.watchGit()
	}
	if !errors.Is(err, sandbox.ErrUnavailable) || o.Spec.Unconfined { // Landlock cannot hide one folder and allow all else
		return err
	}
	if missing := checkLandlock(); missing != nil {
		return fmt.Errorf("%w, and %w", err, missing)
	}
	p.Weaker = withoutNamespaces(err)
	return p.startUnderLandlock(cmd, o.Spawn)
}

func check() (weaker, err error) {
	if err = checkNamespaces(); !errors.Is(err, sandbox.ErrUnavailable) {
		return nil, err
	}
	if missing := checkLandlock(); missing != nil {
		return nil, fmt.Errorf("%w, and %w", err, missing)
	}
	return withoutNamespaces(err), nil
}

// withoutNamespaces keeps only the reason of an error that says that isolation is unavailable.
func withoutNamespaces(err error) error {
	return errors.New(strings.TrimPrefix(err.Error(), sandbox.ErrUnavailable.Error()+": "))
}

// line is Toolgate's end of the socket to a warden, which takes its closing for Toolgate's death.
type line struct {
	*net.UnixConn
	// guard answers for the program's seccomp filter, if it has one.
	guard *egress.Guard
}

// newWarden returns the command that runs a warden on cmd's streams, with the
// Landlock rules in a file if that is not nil. The caller closes its ExtraFiles.
func newWarden(cmd *exec.Cmd, rules *os.File) (*exec.Cmd, *line, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "warden"), os.NewFile(uintptr(pair[1]), "warden")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	socket, _ := conn.(*net.UnixConn)
	// The warden is privileged until it has done its work, so it gets none of the
	// program's environment, where LD_PRELOAD could be.
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{sandboxinit.Name}, Env: []string{"GOMAXPROCS=1", "GORACE=atexit_sleep_ms=0"}, Dir: "/",
		Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr, WaitDelay: cmd.WaitDelay, ExtraFiles: []*os.File{theirs, rules},
	}, &line{UnixConn: socket}, nil
}

func closeFiles(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// newGuard returns nil if the program's connections need no filter.
func (p *Process) newGuard(o egress.Options) (*egress.Guard, error) {
	if p.Layout.Network.Limited {
		o.Allows, o.Environ = p.Layout.Network.Allows, p.Layout.Program.Env
		o.Refused = func(host string) { p.Refusals.Add(sandbox.Refusal{Host: host}) }
	} else if o.Sockets == nil {
		return nil, nil
	}
	guard, err := egress.New(o)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoHostFilter, err)
	}
	p.cleanups = append(p.cleanups, guard.Close)
	return guard, nil
}

// launch returns the last steps, which take the privileges away and start the program by the operation named.
func launch(program sandbox.Program, restrict bool, guard *egress.Guard, op sandboxinit.Op) (s steps) {
	env := program.Env
	if guard != nil {
		env = (&exec.Cmd{Env: slices.Concat(env, guard.Env())}).Environ() // the later entry of a name wins
	}
	s.add(sandboxinit.Enter, program.Dir)
	s.add(sandboxinit.Arg, program.Args...)
	s.add(sandboxinit.Env, env...)
	s.add(sandboxinit.Disarm, "the program")
	if restrict {
		s.add(sandboxinit.Restrict, "the program")
	}
	if guard != nil && op == sandboxinit.Become {
		s.add(sandboxinit.Adopt, "the program")
	}
	if guard != nil {
		s = append(s, sandboxinit.Step{Op: sandboxinit.Filter, Text: "its connections", Target: string(guard.Filter())})
	}
	s.add(op, program.Path)
	return s
}

// order hands the warden its steps and waits for the outcome.
func (l *line) order(orders steps) error {
	if _, err := l.Write(sandboxinit.Encode(orders)); err != nil {
		return setUpFailed(fmt.Errorf("its first process ended early: %w", err))
	}
	index, errno, err := l.report()
	switch {
	case errors.Is(err, io.EOF) && orders[len(orders)-1].Op == sandboxinit.Become:
		return nil
	case err != nil:
		return setUpFailed(fmt.Errorf("its first process ended early: %w", err))
	case errno == 0:
		return nil
	}
	step := orders[index]
	failure := &fs.PathError{Op: string(step.Op), Path: step.Text, Err: errno}
	switch step.Op {
	case sandboxinit.Run, sandboxinit.Become:
		return failure
	case sandboxinit.Filter:
		return fmt.Errorf("%w: %w", errNoHostFilter, failure)
	case sandboxinit.Detach, sandboxinit.NewRoot, sandboxinit.Proc: // these do not depend on the spec
		return setUpFailed(explainRefusal(failure))
	}
	return setUpFailed(failure)
}

// report reads the outcome of the steps. A filter's listener may come first.
func (l *line) report() (index uint32, errno syscall.Errno, err error) {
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
