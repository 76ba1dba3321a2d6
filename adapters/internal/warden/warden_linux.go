package warden

import (
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// orphanGrace is the time from SIGTERM to SIGKILL once Toolgate has died.
const orphanGrace = time.Second

// During init the goroutine stays on the main thread, whose privileges the program inherits.
func init() {
	if len(os.Args) == 1 && os.Args[0] == Name && os.Getpid() == 1 {
		serve(os.NewFile(3, "toolgate"))
		syscall.Exit(0) // which kills all that is left in the namespace
	}
}

func serve(line *os.File) {
	w := warden{taken: map[string]int{}}
	for i, step := range receive(line) {
		if err := w.do(step); err != nil {
			errno, isErrno := err.(syscall.Errno) //nolint:errorlint // the steps wrap nothing
			if !isErrno {
				errno = syscall.EIO
			}
			_, _ = line.Write(appendNumber(appendNumber(nil, i), int(errno)))
			return
		}
	}
	for stream := range 3 { // the other ends must see the program close them
		_ = syscall.Close(stream)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	_, _ = line.Write(make([]byte, 8))
	go func() {
		for received := range signals {
			if number, ok := received.(syscall.Signal); ok {
				signalAll(number)
			}
		}
	}()
	go func() {
		_, _ = line.Read(make([]byte, 1))
		signalAll(syscall.SIGTERM)
		time.Sleep(orphanGrace)
		syscall.Exit(0)
	}()
	reap(w.program, line)
}

// signalAll reaches the PID namespace of which we are the first process, and no further.
func signalAll(number syscall.Signal) { _ = syscall.Kill(-1, number) }

// reap collects the program and every orphan, until none is left.
func reap(program int, line *os.File) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WALL, nil)
		if err == syscall.ECHILD {
			return
		}
		if pid == program {
			_, _ = line.Write(appendNumber(nil, int(status)))
			program = 0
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
