package sandboxinit

import (
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	lineDescriptor  = 3
	rulesDescriptor = 4
	reportSize      = 8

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
		serve(os.NewFile(lineDescriptor, "toolgate"))
	}
	syscall.Exit(0) // the end of PID 1 kills all that is left in the namespace
}

// serve carries out the steps, and reports how the program ends.
func serve(line *os.File) {
	w := warden{taken: map[string]int{}, null: "/dev/null"}
	for i, step := range receive(line) {
		if step.Op == Run { // the signals that PID 1 passes on are meant for the program
			signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
		}
		if err := w.do(step); err != nil {
			errno, isErrno := err.(syscall.Errno) //nolint:errorlint // the steps wrap nothing
			if !isErrno {
				errno = syscall.EIO
			}
			_, _ = line.Write(appendNumber(appendNumber(nil, i), int(errno)))
			return
		}
	}
	closeStreams()
	_, _ = line.Write(make([]byte, reportSize))
	if w.program != 0 {
		_, status := wait(w.program)
		_, _ = line.Write(appendNumber(nil, int(status)))
	}
}

// closeStreams lets the other ends see it when the program closes them.
func closeStreams() {
	for stream := range 3 {
		_ = syscall.Close(stream)
	}
}

// supervise starts the second process, passes signals on, and collects orphans until no process is left.
func supervise() {
	_ = prctl(syscall.PR_SET_DUMPABLE, 0) // this process keeps its privileges, so nobody may look into it
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	second, err := syscall.ForkExec("/proc/self/exe", os.Args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2, lineDescriptor}})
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
		waitForClose(lineDescriptor)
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

// signalAll reaches the PID namespace of which we are the first process, and no further.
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

// receive reads what [Encode] wrote.
func receive(line io.Reader) (steps []Step) {
	number := func(b []byte) int { return int(b[0]) | int(b[1])<<8 | int(b[2])<<16 | int(b[3])<<24 }
	head := make([]byte, 4)
	if _, err := io.ReadFull(line, head); err != nil {
		return nil
	}
	body := make([]byte, number(head))
	if _, err := io.ReadFull(line, body); err != nil {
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
