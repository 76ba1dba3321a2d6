package sandboxinit

import (
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	controlDescriptor  = 3
	landlockDescriptor = 4
	reportSize         = 8

	// orphanGrace is the time from SIGTERM to SIGKILL once Toolgate has died.
	orphanGrace = time.Second
)

// During init the goroutine stays on the main thread, whose privileges the program inherits.
func init() {
	switch {
	case len(os.Args) != 1 || os.Args[0] != Name:
		return
	case os.Getpid() == 1:
		supervise()
	default:
		runSteps(os.NewFile(controlDescriptor, "toolgate"))
	}
	syscall.Exit(0) // When PID 1 exits, Linux kills whatever is left in the namespace.
}

// runSteps carries out the steps, and reports how the program ends.
func runSteps(control *os.File) {
	s := state{cloned: map[string]int{}, devNull: "/dev/null"}
	for i, step := range decode(control) {
		// The signals that PID 1 forwards are meant for the program, and must not end its parent.
		if step.Op == StartChild {
			signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
		}
		if err := s.do(step); err != nil {
			errno, isErrno := err.(syscall.Errno) //nolint:errorlint // the steps wrap nothing
			if !isErrno {
				errno = syscall.EIO
			}
			_, _ = control.Write(appendNumber(appendNumber(nil, i), int(errno)))
			return
		}
	}
	closeStreams()
	_, _ = control.Write(make([]byte, reportSize))
	if s.program != 0 {
		_, status := wait(s.program)
		_, _ = control.Write(appendNumber(nil, int(status)))
	}
}

// closeStreams closes this process's standard streams, so that their other ends notice when the
// program closes its own.
func closeStreams() {
	for stream := range 3 {
		_ = syscall.Close(stream)
	}
}

// supervise starts the second process, passes signals on, and collects orphans until no process is left.
func supervise() {
	_ = prctl(syscall.PR_SET_DUMPABLE, 0) // This process keeps its privileges, so nobody may trace it.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	second, err := syscall.ForkExec("/proc/self/exe", os.Args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2, controlDescriptor}})
	if err != nil {
		return
	}
	closeStreams()
	go func() {
		for received := range signals {
			if number, ok := received.(syscall.Signal); ok {
				signalAll(number)
			}
		}
	}()
	go func() {
		waitForClose(controlDescriptor)
		signalAll(syscall.SIGTERM)
		time.Sleep(orphanGrace)
		syscall.Exit(0)
	}()
	for {
		if pid, status := wait(-1); pid < 0 || pid == second && status != 0 {
			return
		}
	}
}

// signalAll signals every other process in the PID namespace. Only PID 1 may call it.
func signalAll(number syscall.Signal) { _ = syscall.Kill(-1, number) }

// wait returns a negative id if there is no such child.
func wait(child int) (pid int, status syscall.WaitStatus) {
	for {
		pid, err := syscall.Wait4(child, &status, syscall.WALL, nil)
		if err != syscall.EINTR {
			return pid, status
		}
	}
}

// decode reads what [Encode] wrote.
func decode(control io.Reader) (steps []Step) {
	number := func(b []byte) int { return int(b[0]) | int(b[1])<<8 | int(b[2])<<16 | int(b[3])<<24 }
	head := make([]byte, 4)
	if _, err := io.ReadFull(control, head); err != nil {
		return nil
	}
	body := make([]byte, number(head))
	if _, err := io.ReadFull(control, body); err != nil {
		return nil
	}
	next := func() string {
		text := body[4 : 4+number(body)]
		body = body[4+len(text):]
		return string(text)
	}
	for len(body) > 0 {
		steps = append(steps, Step{Op(next()), next(), next()})
	}
	return steps
}
